"""The routes of `upload --server`. They pass chunks on to the slide store, and keep nothing between requests."""

import time
from contextlib import suppress
from typing import Annotated, TypeVar

import google_crc32c
from connectrpc.code import Code
from connectrpc.errors import ConnectError
from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from cytotriage.apps.api.services import Context
from cytotriage.apps.api.services.scans import MAX_SLIDE_BYTES, TOO_LARGE
from cytotriage.apps.web.rpc import REQUEST_CONTEXT
from cytotriage.cases.db.case_tables import Scan
from cytotriage.cases.scans.recording import record_heartbeat
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.runtime.storage import manifest
from cytotriage.runtime.storage.store import StoredCopyError
from cytotriage.runtime.storage.uploads import (
    MAX_CHUNK_BYTES,
    SESSION_HEADER,
    Chunk,
    SessionLostError,
    Upload,
    UploadProgress,
)

_MAX_HEARTBEAT_BYTES = 4096
_Crc32c = Annotated[int, Field(ge=0, lt=2**32)]


class _ScanParameters(BaseModel):
    scan_id: str = Field(pattern=f"^{manifest.SCAN_ID.pattern}$")


class _FileParameters(_ScanParameters):
    index: int = Field(ge=0, lt=manifest.MAX_FILES)
    size_bytes: int = Field(ge=0)
    crc32c: _Crc32c

    def upload(self) -> Upload:
        require(self.size_bytes <= MAX_SLIDE_BYTES, TOO_LARGE, Refusal.TOO_LARGE)
        return Upload(manifest.slide_object(self.scan_id, self.index), self.size_bytes, self.crc32c)


class _ChunkParameters(_FileParameters):
    start: int = Field(ge=0)
    chunk_crc32c: _Crc32c


_Parameters = TypeVar("_Parameters", bound=_ScanParameters)


async def start_file(request: Request) -> Response:
    ctx, given = REQUEST_CONTEXT.get(), _parse(request, _FileParameters)

    def start() -> str | None:
        return None if _is_recorded(ctx, given.scan_id) else ctx.app.store.start_upload(given.upload())

    return JSONResponse({"session": await run_in_threadpool(start)})


async def continue_file(request: Request) -> Response:
    ctx: Context = REQUEST_CONTEXT.get()
    given = _parse(request, _ChunkParameters)
    require(session := request.headers.get(SESSION_HEADER, ""), f"Give the upload's session in {SESSION_HEADER}.")
    chunk = Chunk(given.start, await _body(request, MAX_CHUNK_BYTES))
    require(chunk.start + len(chunk.content) <= given.size_bytes, "The chunk ends beyond its file.")

    def store() -> UploadProgress:
        require(google_crc32c.value(chunk.content) == given.chunk_crc32c, "The chunk was corrupted on its way.")
        if _is_recorded(ctx, given.scan_id):
            return UploadProgress(given.size_bytes, is_finished=True)
        try:
            return ctx.app.store.continue_upload(given.upload(), session, chunk)
        except SessionLostError as error:
            raise RefusedError(Refusal.CONFLICT, f"{error} Start the file again.") from None

    return JSONResponse((await run_in_threadpool(store))._asdict())


async def finish_scan(request: Request) -> Response:
    scan_id, content = _parse(request, _ScanParameters).scan_id, await _body(request, manifest.MAX_MANIFEST_BYTES)
    await run_in_threadpool(_store_manifest, REQUEST_CONTEXT.get(), scan_id, content)
    return JSONResponse({"scan_id": scan_id})


async def receive_heartbeat(request: Request) -> Response:
    ctx, beat = REQUEST_CONTEXT.get(), manifest.parse_heartbeat(await _body(request, _MAX_HEARTBEAT_BYTES))

    def record() -> None:
        with ctx.app.database.writing() as session:
            record_heartbeat(session, beat, time.time())

    await run_in_threadpool(record)
    return JSONResponse({})


def _store_manifest(ctx: Context, scan_id: str, content: bytes) -> None:
    """Stores a manifest whose files have all arrived. The dispatcher then records the scan, as it does any other."""
    given, name = manifest.parse_manifest(content), manifest.MANIFESTS + scan_id
    with suppress(StoredCopyError):  # a scan's first manifest stands, so another slide under its id would be lost
        is_repeat = manifest.parse_manifest(ctx.app.store.read(name)).sha256 == given.sha256
        require(is_repeat, "Another slide has this scan's id. Send this one under a new id.")
    if _is_recorded(ctx, scan_id):
        return
    for index, file in enumerate(given.files):
        try:
            has_arrived = ctx.app.store.stat(manifest.slide_object(scan_id, index)).size_bytes == file.size_bytes
        except StoredCopyError:
            has_arrived = False
        require(has_arrived, f"File {index} of the scan has not arrived. Send it first.", Refusal.NOT_READY)
    ctx.audit("submit_slide", None, scan_id)
    manifest.create_with_notice(ctx.app.store, name, content)


def _is_recorded(ctx: Context, scan_id: str) -> bool:
    """Returns whether the scan is known. It then takes no more files, which its erasure might never delete."""
    with ctx.app.database.reading() as session:
        return session.get(Scan, scan_id) is not None


def _parse(request: Request, kind: type[_Parameters]) -> _Parameters:
    try:
        return kind.model_validate({**request.query_params, **request.path_params})
    except ValidationError as error:
        first = error.errors()[0]
        raise RefusedError(Refusal.BAD_INPUT, f"{first['loc'][0]}: {first['msg']}.") from None


async def _body(request: Request, max_bytes: int) -> bytes:
    content = bytearray()
    try:
        async for piece in request.stream():
            content += piece
            require(len(content) <= max_bytes, f"The request may have at most {max_bytes:,} bytes.", Refusal.TOO_LARGE)
    except ClientDisconnect:
        raise ConnectError(Code.CANCELED, "The request was cut off. Send it again.") from None
    return bytes(content)
