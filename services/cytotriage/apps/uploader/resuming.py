"""Sends one file in chunks, from wherever an earlier attempt got to."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cytotriage.apps.uploader.payload import ChangedError, Payload
from cytotriage.common.errors import TransientError
from cytotriage.runtime.storage.uploads import (
    CHUNK_QUANTUM_BYTES,
    MAX_CHUNK_BYTES,
    Chunk,
    SessionLostError,
    Upload,
    UploadTarget,
)

# Under a rate limit, chunks are kept this short, so that a broken connection costs little.
_CHUNK_S = 4
_RETRY_DELAYS_S = (0.1, 0.3, 1, 2)


class Session(NamedTuple):
    """Reads and saves the session of one object's resumable upload."""

    read: Callable[[], str | None]
    save: Callable[[str | None], None]


def send_resumably(target: UploadTarget, name: str, payload: Payload, session: Session) -> None:
    upload = Upload(name, payload.checksums.size_bytes, payload.checksums.crc32c)
    furthest_bytes, delays_s = 0, list(_RETRY_DELAYS_S)
    while token := session.read() or _start(target, upload, session):
        try:
            for committed_bytes in _send_rest(target, upload, token, payload):
                if committed_bytes > furthest_bytes:
                    furthest_bytes, delays_s = committed_bytes, list(_RETRY_DELAYS_S)
            return
        except ChangedError:
            raise
        except TransientError as error:
            if isinstance(error, SessionLostError):
                session.save(None)
            if not delays_s:
                raise
            payload.watchdog.wait(delays_s.pop(0))


def _start(target: UploadTarget, upload: Upload, session: Session) -> str | None:
    session.save(token := target.start_upload(upload))
    return token


def _send_rest(target: UploadTarget, upload: Upload, token: str, payload: Payload) -> Iterator[int]:
    """Sends the remaining chunks, and yields the size that the target has committed after each request."""
    quanta = min(payload.throttle.bytes_per_s * _CHUNK_S, MAX_CHUNK_BYTES) // CHUNK_QUANTUM_BYTES
    own_chunk_bytes, chunk = max(1, int(quanta)) * CHUNK_QUANTUM_BYTES, Chunk()
    payload.watchdog.tick()
    while not (progress := target.continue_upload(upload, token, chunk)).is_finished:
        start = progress.committed_bytes
        if start >= upload.size_bytes or (chunk.content and start <= chunk.start):
            raise TransientError("The upload makes no progress.")
        yield start
        chunk = payload.chunk(start, min(start + (progress.chunk_bytes or own_chunk_bytes), upload.size_bytes))
