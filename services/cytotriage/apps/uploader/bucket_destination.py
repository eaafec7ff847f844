"""Resumable uploads to Cloud Storage, which need only the permission to create objects."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus

import requests

from cytotriage.apps.uploader.destination import Session
from cytotriage.apps.uploader.payload import Payload
from cytotriage.common.errors import TransientError
from cytotriage.runtime.storage.bucket_store import (
    BINARY,
    RETRY_AND_TIMEOUT,
    BucketStore,
    encoded_crc32c,
    error_reason,
    says_object_exists,
)

_CHUNK_QUANTUM_BYTES = 256 << 10
_MAX_CHUNK_BYTES = 16 << 20
# Under a rate limit, chunks are kept this short, so that a broken connection costs little.
_CHUNK_S = 4
_TIMEOUTS_S = 20, 60
_RETRY_DELAYS_S = (0.1, 0.3, 1, 2)
_RESUME_INCOMPLETE = 308
_DONE = (HTTPStatus.OK, HTTPStatus.CREATED)
# The server found the wrong checksum (400), or the session is revoked, expired, lost, forbidden or cancelled.
_START_AGAIN = (400, 401, 403, 404, 410, 412, 499)


class _BucketError(TransientError):
    """The bucket failed, rather than the file or the journal."""


class BucketDestination:
    def __init__(self, bucket: str) -> None:
        self._store = BucketStore(bucket)

    def identify(self) -> str:
        return f"{os.environ.get('STORAGE_EMULATOR_HOST', 'gs:/')}/{self._store.bucket.name}"

    def create(self, name: str, content: bytes) -> None:
        self._store.create(name, content)

    def upload(self, name: str, payload: Payload, session: Session) -> None:
        furthest_bytes, delays_s = 0, list(_RETRY_DELAYS_S)
        # The session URL is itself the credential, so these requests carry no other.
        with requests.Session() as http:
            while url := session.read() or self._start(name, payload, session):
                try:
                    for committed_bytes in self._send_rest(http, url, payload, session):
                        if committed_bytes > furthest_bytes:
                            furthest_bytes, delays_s = committed_bytes, list(_RETRY_DELAYS_S)
                    return
                except _BucketError:
                    if not delays_s:
                        raise
                    payload.watchdog.wait(delays_s.pop(0))

    def _start(self, name: str, payload: Payload, session: Session) -> str | None:
        """Starts an upload session and returns its URL, or None if the object already exists."""
        blob = self._store.bucket.blob(name)
        # The server checks it. The client's own check would come after the object is announced, and try to delete it.
        blob.crc32c = encoded_crc32c(payload.checksums.crc32c)
        url: str | None = None
        with self._store.creating():
            size_bytes = payload.checksums.size_bytes
            url = blob.create_resumable_upload_session(
                BINARY, size_bytes, if_generation_match=0, checksum=None, **RETRY_AND_TIMEOUT
            )
        session.save(url)
        return url

    def _send_rest(self, http: requests.Session, url: str, payload: Payload, session: Session) -> Iterator[int]:
        """Sends the remaining chunks, and yields the server's committed size after each request."""
        size_bytes = payload.checksums.size_bytes
        quanta = min(payload.throttle.bytes_per_s * _CHUNK_S, _MAX_CHUNK_BYTES) // _CHUNK_QUANTUM_BYTES
        chunk_bytes = max(1, int(quanta)) * _CHUNK_QUANTUM_BYTES
        chunk = _Chunk(payload, 0, 0)  # an empty chunk only asks how much has arrived
        while (reply := self._put(http, url, chunk)).status_code not in _DONE:
            if reply.status_code == HTTPStatus.PRECONDITION_FAILED and says_object_exists(reply):
                return
            if reply.status_code in _START_AGAIN:
                session.save(None)
            if reply.status_code != _RESUME_INCOMPLETE:
                raise self._failure(f"HTTP {reply.status_code} {error_reason(reply)}".strip())
            last_byte = reply.headers.get("Range", "").partition("-")[2]
            committed_bytes = int(last_byte) + 1 if last_byte.isdecimal() else 0
            if committed_bytes >= size_bytes or (len(chunk) and committed_bytes <= chunk.start):
                raise self._failure("no progress")
            yield committed_bytes
            chunk = _Chunk(payload, committed_bytes, min(committed_bytes + chunk_bytes, size_bytes))

    def _put(self, http: requests.Session, url: str, chunk: "_Chunk") -> requests.Response:
        chunk.payload.watchdog.tick()
        place = f"{chunk.start}-{chunk.end - 1}" if len(chunk) else "*"
        headers = {"Content-Range": f"bytes {place}/{chunk.payload.checksums.size_bytes}"}
        try:
            return http.put(url, chunk or b"", headers=headers, timeout=_TIMEOUTS_S, allow_redirects=False)
        except OSError as error:  # requests raises these, and their messages quote the secret URL
            raise self._failure(type(error).__name__) from None

    def _failure(self, cause: str) -> _BucketError:
        return _BucketError(f"The bucket {self._store.bucket.name} failed ({cause}).")


@dataclass(frozen=True)
class _Chunk:
    """A request body of known length. It is read while it is sent, so that the rate limit applies within it."""

    payload: Payload
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start

    def __iter__(self) -> Iterator[bytes]:
        return self.payload.pieces(self.start, self.end)
