"""Stands before a real S3 server, and gives its calls the emulator's faults and stats.

An S3 cluster has no events. An uploader's notice does their job, so the faults of events strike the notices, and the
stats count each notice and heartbeat as a message.
"""

import threading
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import parse_qs, unquote, urlsplit

from tests.emulator.faults import Call, FaultPlan, with_flipped_byte
from tests.emulator.stats import Recorder
from tests.emulator.web import LOOPBACK, Reply, Request

HEARTBEATS, NOTICES, MANIFESTS = "inbox/heartbeats/", "inbox/heartbeats/new/", "inbox/manifests/"
SUBSCRIPTION = ""
"""The key under which the stats count the notices and heartbeats that are not yet deleted."""
_UNAVAILABLE = b"<Error><Code>ServiceUnavailable</Code><Message>A fault of the test.</Message></Error>"
_OWN_HEADERS = ("connection", "date", "expect", "server", "transfer-encoding")


class S3Proxy:
    def __init__(self, port: int, faults: FaultPlan, recorder: Recorder):
        self._port, self._faults, self._recorder = port, faults, recorder
        self._messages: set[str] = set()

    def unacked(self) -> dict[str, int]:
        return {SUBSCRIPTION: len(self._messages)}

    def answer(self, request: Request) -> Reply:
        call = _call_of(request)
        if self._faults.fires("unavailable", call):
            return Reply(503, b"" if request.method == "HEAD" else _UNAVAILABLE)
        has_content = request.method == "PUT" and request.body
        if has_content and self._faults.fires("upload_corrupted", call):
            request = replace(request, body=with_flipped_byte(request.body))
        reply = self._strike_notice(request, call) or self._forward(request, call)
        if call.kind == "download" and reply.status in (200, 206) and reply.body:
            if self._faults.fires("download_flipped", call):
                reply.body = with_flipped_byte(reply.body)
            reply.is_cut = bool(self._faults.fires("download_cut", call))
        reply.is_dropped = bool(self._faults.fires("reply_dropped", call))
        self._recorder.call_answered(call, len(request.body), reply.sent_bytes)
        return reply

    def _strike_notice(self, request: Request, call: Call) -> Reply | None:
        if call.kind == "list" or not call.object_name.startswith(NOTICES):
            return None
        event = Call("event", call.bucket, MANIFESTS + call.object_name.removeprefix(NOTICES))
        if call.kind == "delete":  # a notice that stays is seen twice
            return Reply(204) if self._faults.fires("event_doubled", event) else None
        if self._faults.fires("event_dropped", event):
            return Reply(200)
        if fault := self._faults.fires("event_delayed", event):
            threading.Timer(fault.delay_s, self._forward, [request, call]).start()
            return Reply(200)
        return None

    def _forward(self, request: Request, call: Call) -> Reply:
        # The Host header stays the proxy's, since the signature covers it.
        headers = {name: value for name, value in request.headers.items() if name.lower() not in _OWN_HEADERS}
        with closing(HTTPConnection(LOOPBACK, self._port, timeout=60)) as connection:
            connection.request(request.method, request.target, request.body, headers)
            answer = connection.getresponse()
            headers = {name.title(): value for name, value in answer.getheaders() if name.lower() not in _OWN_HEADERS}
            reply = Reply(answer.status, answer.read(), headers)
        if reply.status == 200 and call.kind in ("upload_multipart", "upload_finish"):
            self._recorder.object_created(call.bucket, call.object_name)
            if call.object_name.startswith(HEARTBEATS):
                self._messages.add(call.object_name)
                self._recorder.message_published(call.bucket, {"objectId": call.object_name}, request.body)
        elif call.kind == "delete":
            self._messages.discard(call.object_name)
        return reply


def _call_of(request: Request) -> Call:
    """Describes a request as the call of Cloud Storage that does the same job, so that one fault fits both."""
    bucket, _, name = unquote(request.path).removeprefix("/").partition("/")
    query = parse_qs(urlsplit(request.target).query, keep_blank_values=True)
    if "uploadId" in query:
        kinds = {"PUT": "upload_chunk", "GET": "upload_status", "POST": "upload_finish", "DELETE": "upload_cancel"}
    elif name:
        kinds = {"PUT": "upload_multipart", "POST": "upload_start", "GET": "download", "HEAD": "object_get"}
    else:
        kinds = {"GET": "list", "PUT": "bucket_create", "HEAD": "bucket_get"}
    kind = kinds.get(request.method, "delete")
    return Call(kind, bucket, name, "POST" if kind == "upload_multipart" else request.method)
