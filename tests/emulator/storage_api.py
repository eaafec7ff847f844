"""Cloud Storage's JSON API. Each kind of call is answered by the method of that name."""

import base64
import json
import re
from dataclasses import replace
from pathlib import Path

from tests.emulator.buckets import Bucket, NewObject, StorageError, StoredObject, forbidden, invalid, not_found
from tests.emulator.faults import Call, FaultPlan, with_flipped_byte
from tests.emulator.notifications import Notifier
from tests.emulator.routes import find_route, split_upload
from tests.emulator.stats import Recorder
from tests.emulator.uploads import Upload
from tests.emulator.web import FileSlice, Reply, Request

MAX_PAGE_OBJECTS = 1000
BUCKET_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]")
CONTENT_RANGE = re.compile(r"bytes (?:\*|(?P<first>\d+)-(?P<last>\d+))/(?:\*|(?P<total>\d+))")


class StorageApi:
    def __init__(self, folder: Path, notifier: Notifier, faults: FaultPlan, recorder: Recorder):
        self._folder = folder
        self._notifier = notifier
        self._faults = faults
        self._recorder = recorder
        self._buckets: dict[str, Bucket] = {}
        self._sessions: dict[str, Upload] = {}

    def answer(self, request: Request) -> Reply:
        call = Call("unknown", "")
        try:
            call, permission = self._identify(request)
            if self._faults.fires("policy_violated", call):
                raise StorageError(412, "orgPolicyConstraintFailed", "Request violates an organization policy.")
            if self._faults.fires("unavailable", call):
                raise StorageError(503, "backendError", "We encountered an internal error. Please try again.")
            if permission and permission not in request.permissions:
                raise forbidden(permission)
            reply = getattr(self, f"_{call.kind}")(request, call)
            reply.is_dropped = not reply.is_cut and bool(self._faults.fires("reply_dropped", call))
        except StorageError as error:
            reply = Reply.json(error.to_json(), error.status)
        except ValueError as error:
            reply = Reply.json(invalid(str(error)).to_json(), 400)
        self._recorder.call_answered(call, len(request.body), reply.sent_bytes)
        return reply

    def _identify(self, request: Request) -> tuple[Call, str | None]:
        route, bucket, name = find_route(request)
        kind = "upload_status" if route.kind == "upload_chunk" and not request.body else route.kind
        if kind in ("upload_start", "upload_multipart"):
            name = request.text("name") or split_upload(request)[0].get("name", "")
        elif kind in ("upload_chunk", "upload_status", "upload_cancel"):
            name = self._session(request).new.name
        elif kind == "list":
            name = request.text("prefix")
        return Call(kind, bucket, name, request.method), route.permission

    def _bucket(self, call: Call) -> Bucket:
        if call.bucket not in self._buckets:
            raise not_found(f"bucket: {call.bucket}")
        return self._buckets[call.bucket]

    def _session(self, request: Request) -> Upload:
        if request.text("upload_id") not in self._sessions:
            raise not_found("upload")
        return self._sessions[request.text("upload_id")]

    def _on_change(self, bucket: Bucket, went: StoredObject | None, came: StoredObject | None) -> None:
        if came:
            self._recorder.object_created(bucket.name, came.name)
        self._notifier.announce(bucket, went, came)

    def _bucket_create(self, request: Request, call: Call) -> Reply:
        bucket = Bucket(json.loads(request.body).get("name", ""), self._on_change)
        if not BUCKET_NAME.fullmatch(bucket.name):
            raise invalid(f"Invalid bucket name: '{bucket.name}'")
        if self._buckets.setdefault(bucket.name, bucket) is not bucket:
            raise StorageError(409, "conflict", "You already own this bucket.")
        return Reply.json(bucket.to_json())

    def _bucket_get(self, request: Request, call: Call) -> Reply:
        return Reply.json(self._bucket(call).to_json())

    def _notification_create(self, request: Request, call: Call) -> Reply:
        return Reply.json(self._notifier.add_config(self._bucket(call), json.loads(request.body)))

    def _notification_list(self, request: Request, call: Call) -> Reply:
        return Reply.json({"kind": "storage#notifications", "items": self._bucket(call).notification_configs})

    def _test_permissions(self, request: Request, call: Call) -> Reply:
        self._bucket(call)
        held = [asked for asked in request.query.get("permissions", []) if asked in request.permissions]
        return Reply.json({"kind": "storage#testIamPermissionsResponse"} | ({"permissions": held} if held else {}))

    def _upload_multipart(self, request: Request, call: Call) -> Reply:
        upload, content = self._begin_upload(request, call, total_bytes=None)
        upload.receive(0, self._after_transit(content, call), len(content), _crc32c_header(request))
        return Reply.json(upload.stored.to_json())

    def _upload_start(self, request: Request, call: Call) -> Reply:
        upload, _ = self._begin_upload(request, call, _optional_int(request.headers.get("X-Upload-Content-Length")))
        self._sessions[upload.id] = upload
        url = f"http://{request.headers['Host']}{request.path}?uploadType=resumable&upload_id={upload.id}"
        return Reply(200, headers={"Location": url})

    def _begin_upload(self, request: Request, call: Call, total_bytes: int | None) -> tuple[Upload, bytes]:
        if not call.object_name:
            raise invalid("An object needs a name.")
        resource, content_type, content = split_upload(request)
        new = NewObject(
            name=call.object_name,
            content_type=resource.get("contentType") or content_type or "application/octet-stream",
            metadata=resource.get("metadata"),
            crc32c=resource.get("crc32c"),
            if_generation_match=request.number("ifGenerationMatch"),
            may_overwrite="storage.objects.delete" in request.permissions,
            are_rights_first=bool(self._faults.fires("rights_first", call)),
        )
        return Upload(self._folder, self._bucket(call), new, total_bytes), content

    def _upload_chunk(self, request: Request, call: Call) -> Reply:
        upload = self._session(request)
        if upload.is_open and self._faults.fires("session_expired", call):
            upload.fail(not_found("upload"))
        if upload.is_open and self._faults.fires("session_gone", call):
            upload.fail(StorageError(410, "gone", "The upload session is no longer valid."))
        offset, total_bytes = _place_of_chunk(request)
        is_fresh = upload.is_open and offset + len(request.body) // 2 >= upload.received_bytes
        chunk = self._after_transit(request.body, call) if is_fresh else request.body
        upload.receive(offset, chunk, total_bytes, _crc32c_header(request))
        if upload.stored:
            return Reply.json(upload.stored.to_json())
        return Reply(308, headers={"Range": f"bytes=0-{upload.received_bytes - 1}"} if upload.received_bytes else {})

    _upload_status = _upload_chunk

    def _upload_cancel(self, request: Request, call: Call) -> Reply:
        cancelled = StorageError(499, "clientClosedRequest", "The upload was cancelled.")
        self._session(request).fail(cancelled)
        raise cancelled

    def _after_transit(self, content: bytes, call: Call) -> bytes:
        return with_flipped_byte(content) if content and self._faults.fires("upload_corrupted", call) else content

    def _object_get(self, request: Request, call: Call) -> Reply:
        return Reply.json(self._bucket(call).find(call.object_name, *_generations(request)).to_json())

    def _delete(self, request: Request, call: Call) -> Reply:
        self._bucket(call).delete(call.object_name, *_generations(request))
        return Reply(204)

    def _list(self, request: Request, call: Call) -> Reply:
        limit = min(request.number("maxResults") or MAX_PAGE_OBJECTS, MAX_PAGE_OBJECTS)
        first_name = max(request.text("startOffset"), base64.urlsafe_b64decode(request.text("pageToken")).decode())
        found = self._bucket(call).list(request.text("prefix"), first_name, limit + 1)
        page = {"kind": "storage#objects"}
        if found:
            page["items"] = [stored.to_json() for stored in found[:limit]]
        if len(found) > limit:
            page["nextPageToken"] = base64.urlsafe_b64encode(found[limit].name.encode()).decode()
        return Reply.json(page)

    def _download(self, request: Request, call: Call) -> Reply:
        stored, file = self._bucket(call).open(call.object_name, *_generations(request))
        headers = {
            "Content-Type": stored.content_type,
            "X-Goog-Generation": str(stored.generation),
            "X-Goog-Metageneration": "1",
            "X-Goog-Hash": f"crc32c={stored.crc32c}",
            "X-Goog-Stored-Content-Length": str(stored.size_bytes),
            "X-Goog-Stored-Content-Encoding": "identity",
        }
        reply = Reply(200, FileSlice(file, 0, stored.size_bytes), headers)
        if (wanted := _wanted_range(request, stored.size_bytes)) is not None:
            if not wanted:
                file.close()
                raise StorageError(416, "requestedRangeNotSatisfiable", "The requested range cannot be satisfied.")
            headers["Content-Range"] = f"bytes {wanted[0]}-{wanted[-1]}/{stored.size_bytes}"
            reply = Reply(206, FileSlice(file, wanted[0], len(wanted)), headers)
        if reply.body and self._faults.fires("download_cut", call):
            return replace(reply, is_cut=True)
        if reply.body and self._faults.fires("download_flipped", call):
            with file:
                file.seek(reply.body.offset)
                return replace(reply, body=with_flipped_byte(file.read(len(reply.body))))
        return reply


def _generations(request: Request) -> tuple[int | None, int | None]:
    return request.number("generation"), request.number("ifGenerationMatch")


def _crc32c_header(request: Request) -> str | None:
    match = re.search(r"crc32c=([^,\s]+)", ",".join(request.headers.get_all("X-Goog-Hash", [])))
    return match and match[1]


def _optional_int(text: str | None) -> int | None:
    return int(text) if text else None


def _place_of_chunk(request: Request) -> tuple[int, int | None]:
    """The chunk's offset, and the object's size if the client knows it."""
    if "Content-Range" not in request.headers:
        return 0, len(request.body)
    match = CONTENT_RANGE.fullmatch(request.headers["Content-Range"])
    if not match:
        raise invalid("Failed to parse Content-Range header.")
    first, last = int(match["first"] or 0), int(match["last"] or -1)
    if last + 1 - first != len(request.body):
        raise invalid(f"There were {len(request.body)} bytes in the body, which Content-Range contradicts.")
    return first, _optional_int(match["total"])


def _wanted_range(request: Request, size_bytes: int) -> range | None:
    match = re.fullmatch(r"bytes=(?:(\d+)-(\d*)|-(\d+))", request.headers.get("Range", ""))
    if not match:
        return None
    first, last, tail_bytes = map(_optional_int, match.groups())
    if tail_bytes is not None:
        return range(max(size_bytes - tail_bytes, 0), size_bytes)
    if last is not None and last < first:
        return None  # HTTP has a malformed range ignored
    return range(first, size_bytes if last is None else min(last + 1, size_bytes))
