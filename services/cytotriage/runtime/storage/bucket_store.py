"""A Cloud Storage bucket as object storage."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import google_crc32c
import requests
from google.api_core.exceptions import Forbidden, NotFound, PreconditionFailed, RetryError
from google.auth.exceptions import DefaultCredentialsError
from google.cloud.storage import Blob, Client
from google.cloud.storage.retry import DEFAULT_RETRY

from cytotriage.common.errors import CytotriageError, Refusal, RefusedError, TransientError
from cytotriage.runtime.storage.store import STREAMED_BYTES, ObjectInfo, corrupted, missing
from cytotriage.runtime.storage.uploads import Chunk, SessionLostError, Upload, UploadProgress

# Retries and timeouts are short, because a failed task is tried again, and a worker must be able to stop.
RETRY_AND_TIMEOUT = {"retry": DEFAULT_RETRY.with_delay(initial=0.1, maximum=2).with_timeout(8), "timeout": (5, 30)}
# Otherwise the client reads a reply 8 KiB at a time.
_WHOLE_REPLY = {"single_shot_download": True}
_CHUNK_TIMEOUTS_S = 20, 60
_RESUME_INCOMPLETE = 308
# The server found the wrong checksum (400), or the session is revoked, expired, lost, forbidden or cancelled.
_START_AGAIN = (400, 401, 403, 404, 410, 412, 499)
_BINARY = "application/octet-stream"
NO_CREDENTIALS = "Google's credentials were not found. Set GOOGLE_APPLICATION_CREDENTIALS, or use Workload Identity."


class BucketStore:
    def __init__(self, bucket: str) -> None:
        # Otherwise the client asks for the bucket's metadata, to label traces. Our accounts may not read that.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        try:
            # With STORAGE_EMULATOR_HOST set, the client uses anonymous credentials.
            self.bucket = Client(project=None).bucket(bucket.removeprefix("gs://").strip("/"))
        except DefaultCredentialsError:
            raise RefusedError(Refusal.BAD_INPUT, NO_CREDENTIALS) from None
        except (ValueError, IndexError):
            raise RefusedError(Refusal.BAD_INPUT, f"{bucket!r} is not the name of a bucket. Check it.") from None
        self.address: str = self.bucket.name
        self._anonymous = requests.Session()  # an upload's session is itself the credential

    def identify(self) -> str:
        return f"{os.environ.get('STORAGE_EMULATOR_HOST', 'gs:/')}/{self.address}"

    def create(self, name: str, content: bytes) -> None:
        blob = self.bucket.blob(name)
        blob.crc32c = _encoded_crc32c(google_crc32c.value(content))  # so that the server refuses a corrupted copy
        with self.creating():
            blob.upload_from_string(content, _BINARY, if_generation_match=0, checksum=None, **RETRY_AND_TIMEOUT)

    def copy_in(self, name: str, source: Path) -> None:
        with self.creating():
            blob = self.bucket.blob(name, STREAMED_BYTES)
            blob.upload_from_filename(str(source), _BINARY, if_generation_match=0, **RETRY_AND_TIMEOUT)

    def start_upload(self, upload: Upload) -> str | None:
        blob = self.bucket.blob(upload.name)
        # The server checks it. The client's own check would come after the object is announced, and try to delete it.
        blob.crc32c = _encoded_crc32c(upload.crc32c)
        with self.creating():
            url: str = blob.create_resumable_upload_session(
                _BINARY, upload.size_bytes, if_generation_match=0, checksum=None, **RETRY_AND_TIMEOUT
            )
            return url
        return None

    def continue_upload(self, upload: Upload, session: str, chunk: Chunk) -> UploadProgress:
        place = f"{chunk.start}-{chunk.start + len(chunk.content) - 1}" if chunk.content else "*"
        with self.translated():
            reply = self._anonymous.put(
                # Only the session's query is used. The API takes sessions from callers, who must not choose the host.
                f"{self.bucket.client.api_endpoint}/upload/storage/v1/b/{self.address}/o?{urlsplit(session).query}",
                chunk.open() if chunk.content else b"",
                headers={"Content-Range": f"bytes {place}/{upload.size_bytes}"},
                timeout=_CHUNK_TIMEOUTS_S,
                allow_redirects=False,
            )
        status = reply.status_code
        exists = status == HTTPStatus.PRECONDITION_FAILED and _says_object_exists(reply)
        if exists or status in (HTTPStatus.OK, HTTPStatus.CREATED):
            return UploadProgress(upload.size_bytes, is_finished=True)
        if status != _RESUME_INCOMPLETE:
            kind = SessionLostError if status in _START_AGAIN else TransientError
            raise kind(f"The bucket {self.address} failed ({f'HTTP {status} {_error_reason(reply)}'.strip()}).")
        last_byte = reply.headers.get("Range", "").partition("-")[2]
        return UploadProgress(int(last_byte) + 1 if last_byte.isdecimal() else 0)

    def stat(self, name: str) -> ObjectInfo:
        blob = self._load_metadata(name)
        return ObjectInfo(blob.size, blob.generation, blob.time_created.timestamp())

    def read(self, name: str) -> bytes:
        blob = self.bucket.blob(name)
        with self.translated(name):
            content: bytes = blob.download_as_bytes(checksum=None, **_WHOLE_REPLY, **RETRY_AND_TIMEOUT)
        self._require_intact(blob, google_crc32c.value(content))
        return content

    def stream(self, name: str) -> Iterator[bytes]:
        blob, crc32c = self._load_metadata(name), 0
        for offset in range(0, blob.size, STREAMED_BYTES):
            yield (chunk := self.read_range(name, blob.generation, offset, STREAMED_BYTES))
            crc32c = google_crc32c.extend(crc32c, chunk)
        self._require_intact(blob, crc32c)

    def read_range(self, name: str, generation: int, offset: int, length: int) -> bytes:
        blob, last = self.bucket.blob(name, generation=generation), offset + length - 1
        with self.translated(name):
            return bytes(
                blob.download_as_bytes(start=offset, end=last, checksum=None, **_WHOLE_REPLY, **RETRY_AND_TIMEOUT)
            )

    def names(self, prefix: str, *, start: str = "", limit: int | None = None) -> list[str]:
        with self.translated():
            blobs = self.bucket.list_blobs(
                limit,
                prefix=prefix,
                start_offset=start or None,
                fields="items(name),nextPageToken",
                **RETRY_AND_TIMEOUT,
            )
            return [blob.name for blob in blobs]

    def delete(self, name: str) -> None:
        with self.translated(), suppress(NotFound):
            self.bucket.delete_blob(name, **RETRY_AND_TIMEOUT)

    def discard_unfinished(self, started_before: float, prefixes: tuple[str, ...] = ("",)) -> None:
        """Does nothing: Google discards an unfinished upload after a week."""

    @contextmanager
    def creating(self) -> Iterator[None]:
        """Wraps the creation of an object, and ignores the error that means that it already exists.

        That error may be a failed precondition or a missing permission to delete: Google does not say which it checks
        first. It demands the permission to delete only if there is an object to replace.
        """
        with self.translated():
            try:
                yield
            except PreconditionFailed as error:
                if not _says_object_exists(error.response):
                    raise
            except Forbidden as error:
                if "storage.objects.delete" not in str(error) or "storage.objects.create" in str(error):
                    raise

    @contextmanager
    def translated(self, wanted: str | None = None) -> Iterator[None]:
        """Turns the client's errors into ours. They come from five libraries, and may quote a secret upload URL."""
        try:
            yield
        except CytotriageError:
            raise
        except Exception as error:
            if wanted and isinstance(error, NotFound):
                raise missing(wanted) from None
            cause = error.cause if isinstance(error, RetryError) else error
            reply = getattr(cause, "response", None)
            status = getattr(cause, "code", None) or getattr(reply, "status_code", None)
            code = f"{status:d} " if isinstance(status, int) else ""
            reason = _error_reason(reply) or type(cause).__name__
            raise TransientError(f"The bucket {self.address} failed ({code}{reason}).") from None

    def _load_metadata(self, name: str) -> Blob:
        blob = self.bucket.blob(name)
        with self.translated(name):
            blob.reload(**RETRY_AND_TIMEOUT)
        return blob

    def _require_intact(self, blob: Blob, crc32c: int) -> None:
        """Checks a download's CRC32C. The client checks neither ranges nor a download that it has resumed."""
        if blob.crc32c != _encoded_crc32c(crc32c):
            raise corrupted(self.address)


def _says_object_exists(reply: Any) -> bool:
    """Returns whether a 412 means that the object exists. Google also answers 412 when a policy forbids a request."""
    return _error_reason(reply) == "conditionNotMet"


def _error_reason(reply: Any) -> str:
    """Returns Google's code for a failed request, or nothing. The message beside it may hold a secret address."""
    try:
        reason: str = reply.json()["error"]["errors"][0]["reason"]
        return reason if reason.isalnum() else ""
    except (AttributeError, LookupError, TypeError, ValueError):
        return ""


def _encoded_crc32c(value: int) -> str:
    return base64.b64encode(value.to_bytes(4, "big")).decode()
