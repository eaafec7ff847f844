"""A Cloud Storage bucket as object storage."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import google_crc32c
from google.api_core.exceptions import Forbidden, NotFound, PreconditionFailed, RetryError
from google.auth.exceptions import DefaultCredentialsError
from google.cloud.storage import Blob, Client
from google.cloud.storage.retry import DEFAULT_RETRY

from cytotriage.common.errors import CytotriageError, Refusal, RefusedError, TransientError
from cytotriage.runtime.storage.store import STREAMED_BYTES, ObjectInfo, missing

# Retries and timeouts are short, because a failed task is tried again, and a worker must be able to stop.
RETRY_AND_TIMEOUT = {"retry": DEFAULT_RETRY.with_delay(initial=0.1, maximum=2).with_timeout(8), "timeout": (5, 30)}
# Otherwise the client reads a reply 8 KiB at a time.
_WHOLE_REPLY = {"single_shot_download": True}
BINARY = "application/octet-stream"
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

    def create(self, name: str, content: bytes) -> None:
        blob = self.bucket.blob(name)
        blob.crc32c = encoded_crc32c(google_crc32c.value(content))  # so that the server refuses a corrupted copy
        with self.creating():
            blob.upload_from_string(content, BINARY, if_generation_match=0, checksum=None, **RETRY_AND_TIMEOUT)

    def copy_in(self, name: str, source: Path) -> None:
        with self.creating():
            blob = self.bucket.blob(name, STREAMED_BYTES)
            blob.upload_from_filename(str(source), BINARY, if_generation_match=0, **RETRY_AND_TIMEOUT)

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
                if not says_object_exists(error.response):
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
            reason = error_reason(reply) or type(cause).__name__
            raise TransientError(f"The bucket {self.bucket.name} failed ({code}{reason}).") from None

    def _load_metadata(self, name: str) -> Blob:
        blob = self.bucket.blob(name)
        with self.translated(name):
            blob.reload(**RETRY_AND_TIMEOUT)
        return blob

    def _require_intact(self, blob: Blob, crc32c: int) -> None:
        """Checks a download's CRC32C. The client checks neither ranges nor a download that it has resumed."""
        if blob.crc32c != encoded_crc32c(crc32c):
            raise TransientError(f"A download from the bucket {self.bucket.name} was corrupted on its way.")


def says_object_exists(reply: Any) -> bool:
    """Returns whether a 412 means that the object exists. Google also answers 412 when a policy forbids a request."""
    return error_reason(reply) == "conditionNotMet"


def error_reason(reply: Any) -> str:
    """Returns Google's code for a failed request, or nothing. The message beside it may hold a secret address."""
    try:
        reason: str = reply.json()["error"]["errors"][0]["reason"]
        return reason if reason.isalnum() else ""
    except (AttributeError, LookupError, TypeError, ValueError):
        return ""


def encoded_crc32c(value: int) -> str:
    return base64.b64encode(value.to_bytes(4, "big")).decode()
