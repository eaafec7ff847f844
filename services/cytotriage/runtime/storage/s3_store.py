"""An S3 bucket as object storage, at Amazon or on any compatible server. The AWS_* variables configure the client."""

import base64
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

import boto3
import google_crc32c
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    NoCredentialsError,
    ResponseStreamingError,
)

from cytotriage.common.errors import CytotriageError, Refusal, RefusedError, TransientError, require
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.store import ONLY_GENERATION, STREAMED_BYTES, ObjectInfo, corrupted, missing
from cytotriage.runtime.storage.uploads import Chunk, SessionLostError, Upload, UploadProgress

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

_CONFIG = Config(
    # Retries and timeouts are short, because a failed task is tried again, and a worker must be able to stop.
    retries={"mode": "standard", "total_max_attempts": 4},
    connect_timeout=5,
    read_timeout=30,
    max_pool_connections=32,
    # Every server checks Content-MD5, and many lack Amazon's newer checksums.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    # The signature covers Content-MD5. Signing the body as well would read it twice, against the rate limit.
    s3={"payload_signing_enabled": False},
)
_PART_BYTES = 8 << 20  # S3 demands at least 5 MiB
_MAX_PARTS = 10_000
_DOWNLOAD_ATTEMPTS = 3
_CRC32C = "crc32c"
"""The key, in an object's metadata, of the checksum against which its downloads are checked."""
_NO_CREDENTIALS = "No S3 credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."


class S3Store:
    def __init__(self, address: str) -> None:
        self._bucket = address.removeprefix("s3://").removesuffix("/")
        is_name = re.fullmatch(r"\w[\w.-]{1,254}", self._bucket, re.ASCII)
        require(is_name, f"{address!r} is not a bucket. Give s3://NAME, with the server in AWS_ENDPOINT_URL.")
        self.address = f"s3://{self._bucket}"
        # Otherwise a client without credentials would ask a metadata address that nobody configured.
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
        try:
            session = boto3.Session()
            require(session.get_credentials(), _NO_CREDENTIALS)
            self.client: S3Client = session.client("s3", config=_CONFIG)
        except (BotoCoreError, ValueError) as error:
            raise RefusedError(Refusal.BAD_INPUT, f"The S3 settings cannot be used: {error}") from None

    def identify(self) -> str:
        """Leaves out the server's address, so that a new name for the server does not send every slide again."""
        return self.address

    def create(self, name: str, content: bytes) -> None:
        with self._translated(), _ignoring("PreconditionFailed"):
            self.client.put_object(
                Bucket=self._bucket,
                Key=name,
                Body=content,
                ContentMD5=_md5(content),
                Metadata={_CRC32C: str(google_crc32c.value(content))},
                IfNoneMatch="*",
            )

    def copy_in(self, name: str, source: Path) -> None:
        folder = FolderStore(source.parent)
        if (size_bytes := folder.stat(source.name).size_bytes) <= _PART_BYTES:
            return self.create(name, folder.read(source.name))
        upload = Upload(name, size_bytes, reduce(google_crc32c.extend, folder.stream(source.name), 0))
        if session := self.start_upload(upload):
            for start in range(0, size_bytes, part_bytes := _part_bytes(upload)):
                content = folder.read_range(source.name, ONLY_GENERATION, start, part_bytes)
                progress = self.continue_upload(upload, session, Chunk(start, content))
            if not progress.is_finished:
                raise TransientError(f"{source} changed while it was being copied.")
        return None

    def start_upload(self, upload: Upload) -> str | None:
        if not upload.size_bytes:
            self.create(upload.name, b"")
        # A listing needs no right to read a slide, so a scanner's key can do without that.
        if self.names(upload.name, limit=1) == [upload.name]:
            return None
        with self._translated():
            metadata = {_CRC32C: str(upload.crc32c)}
            started = self.client.create_multipart_upload(Bucket=self._bucket, Key=upload.name, Metadata=metadata)
        return started["UploadId"]

    def continue_upload(self, upload: Upload, session: str, chunk: Chunk) -> UploadProgress:
        part_bytes, end = _part_bytes(upload), chunk.start + len(chunk.content)
        index, offset = divmod(chunk.start, part_bytes)
        if chunk.content and not offset and end == min(chunk.start + part_bytes, upload.size_bytes):
            with self._translated():
                self.client.upload_part(
                    Bucket=self._bucket,
                    Key=upload.name,
                    UploadId=session,
                    PartNumber=index + 1,
                    Body=chunk.open(),
                    ContentMD5=_md5(chunk.content),
                )
            if end < upload.size_bytes:
                return UploadProgress(end, chunk_bytes=part_bytes)
        return self._finish_if_whole(upload, session)

    def stat(self, name: str) -> ObjectInfo:
        with self._translated(name):
            head = self.client.head_object(Bucket=self._bucket, Key=name)
        return ObjectInfo(head["ContentLength"], ONLY_GENERATION, head["LastModified"].timestamp())

    def read(self, name: str) -> bytes:
        content, metadata = self._download(name)
        self._require_intact(metadata, google_crc32c.value(content))
        return content

    def stream(self, name: str) -> Iterator[bytes]:
        metadata: dict[str, str] = {}
        crc32c = 0
        for offset in range(0, self.stat(name).size_bytes, STREAMED_BYTES):
            chunk, metadata = self._download(name, Range=f"bytes={offset}-{offset + STREAMED_BYTES - 1}")
            yield chunk
            crc32c = google_crc32c.extend(crc32c, chunk)
        self._require_intact(metadata, crc32c)

    def read_range(self, name: str, generation: int, offset: int, length: int) -> bytes:
        return self._download(name, Range=f"bytes={offset}-{offset + length - 1}")[0]

    def names(self, prefix: str, *, start: str = "", limit: int | None = None) -> list[str]:
        # S3 lists the names after a given one. No name of ours lies between this one and `start`.
        before_start = start and f"{start[:-1]}{chr(ord(start[-1]) - 1)}~"
        with self._translated():
            pages = self.client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket,
                Prefix=prefix,
                StartAfter=before_start,
                PaginationConfig={"MaxItems": limit, "PageSize": limit} if limit else {},
            )
            return [each["Key"] for page in pages for each in page.get("Contents", [])]

    def delete(self, name: str) -> None:
        with self._translated():
            self.client.delete_object(Bucket=self._bucket, Key=name)

    def discard_unfinished(self, started_before: float, prefixes: tuple[str, ...] = ("",)) -> None:
        with self._translated():
            for page in self.client.get_paginator("list_multipart_uploads").paginate(Bucket=self._bucket):
                for each in page.get("Uploads", []):
                    if each["Initiated"].timestamp() < started_before and each["Key"].startswith(prefixes):
                        self._abort(each["Key"], each["UploadId"])

    def _finish_if_whole(self, upload: Upload, session: str) -> UploadProgress:
        part_bytes = _part_bytes(upload)
        with self._translated():
            pages = self.client.get_paginator("list_parts").paginate(
                Bucket=self._bucket, Key=upload.name, UploadId=session
            )
            tags = {part["PartNumber"]: part["ETag"] for page in pages for part in page.get("Parts", [])}
            numbers = range(1, -(-upload.size_bytes // part_bytes) + 1)
            if lacking := [number for number in numbers if number not in tags]:
                return UploadProgress((lacking[0] - 1) * part_bytes, chunk_bytes=part_bytes)
            with _ignoring("PreconditionFailed"):  # the object exists, and `discard_unfinished` deletes these parts
                self.client.complete_multipart_upload(
                    Bucket=self._bucket,
                    Key=upload.name,
                    UploadId=session,
                    MultipartUpload={"Parts": [{"PartNumber": number, "ETag": tags[number]} for number in numbers]},
                    IfNoneMatch="*",
                )
        return UploadProgress(upload.size_bytes, is_finished=True)

    def _abort(self, name: str, session: str) -> None:
        with _ignoring("NoSuchUpload"):
            self.client.abort_multipart_upload(Bucket=self._bucket, Key=name, UploadId=session)

    def _download(self, name: str, **options: str) -> tuple[bytes, dict[str, str]]:
        """Returns the bytes and the object's metadata. The client repeats a request, but not a reply that is cut."""

        def attempt() -> tuple[bytes, dict[str, str]]:
            reply = self.client.get_object(Bucket=self._bucket, Key=name, **options)  # type: ignore[arg-type]
            return reply["Body"].read(), {key.lower(): value for key, value in reply["Metadata"].items()}

        with self._translated(name):
            for _ in range(_DOWNLOAD_ATTEMPTS - 1):
                with suppress(IncompleteReadError, ResponseStreamingError):
                    return attempt()
            return attempt()

    def _require_intact(self, metadata: dict[str, str], crc32c: int) -> None:
        """Checks a download. An object that another tool copied into the bucket may have no checksum."""
        if metadata.get(_CRC32C, str(crc32c)) != str(crc32c):
            raise corrupted(self.address)

    @contextmanager
    def _translated(self, wanted: str | None = None) -> Iterator[None]:
        try:
            yield
        except CytotriageError:
            raise
        except NoCredentialsError:
            raise TransientError(_NO_CREDENTIALS) from None
        except ClientError as error:
            code, status = _code(error), error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", "")
            if wanted and code in ("NoSuchKey", "404"):  # the reply to a HEAD has no body, and so no code
                raise missing(wanted) from None
            kind = SessionLostError if code in ("NoSuchUpload", "InvalidPart") else TransientError
            cause = code if code.isdecimal() else f"{status} {code}"
            raise kind(f"The bucket {self.address} failed ({cause}).") from None
        except Exception as error:
            raise TransientError(f"The bucket {self.address} failed ({type(error).__name__}).") from None


@contextmanager
def _ignoring(code: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if _code(error) != code:
            raise


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


def _part_bytes(upload: Upload) -> int:
    return max(_PART_BYTES, -(-upload.size_bytes // _MAX_PARTS))


def _md5(content: bytes) -> str:
    return base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
