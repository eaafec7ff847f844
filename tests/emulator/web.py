"""HTTP/1.1 on loopback, with keep-alive, and replies that can be sent from a file, cut short or withheld."""

import contextlib
import json
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import BinaryIO
from urllib.parse import parse_qs, urlsplit

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: Message
    body: bytes
    permissions: frozenset[str]  # the port stands for the caller's identity
    target: str = ""  # the path and query, as they were sent

    def text(self, parameter: str) -> str:
        return self.query.get(parameter, [""])[0]

    def number(self, parameter: str) -> int | None:
        return int(self.text(parameter)) if parameter in self.query else None


@dataclass(frozen=True)
class FileSlice:
    file: BinaryIO
    offset: int
    size_bytes: int

    def __len__(self) -> int:
        return self.size_bytes


@dataclass
class Reply:
    status: int
    body: bytes | FileSlice = b""
    headers: dict[str, str] = field(default_factory=dict)
    is_cut: bool = False
    is_dropped: bool = False

    @classmethod
    def json(cls, content: dict, status: int = 200) -> "Reply":
        return cls(status, json.dumps(content).encode(), {"Content-Type": "application/json; charset=UTF-8"})

    @property
    def sent_bytes(self) -> int:
        if self.is_dropped:
            return 0
        return len(self.body) // 2 if self.is_cut else len(self.body)


class WebServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(
        self, port: int, permissions: frozenset[str], answer: Callable[[Request], Reply], host: str = LOOPBACK
    ):
        super().__init__((host, port), _Handler)
        self.permissions = permissions
        self.answer = answer
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # tests kill clients on purpose
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle(self):
        body = self._read_body()
        url = urlsplit(self.path)
        query, permissions = parse_qs(url.query), self.server.permissions
        request = Request(self.command, url.path, query, self.headers, body, permissions, self.path)
        self._send(self.server.answer(request))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _handle  # noqa: N815

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self._read_exactly(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size_bytes := int(self.rfile.readline().strip() or b"0", 16):
            pieces.append(self._read_exactly(size_bytes))
            self._read_exactly(len(b"\r\n"))
        self._read_exactly(len(b"\r\n"))
        return b"".join(pieces)

    def _read_exactly(self, size_bytes: int) -> bytes:
        content = self.rfile.read(size_bytes)
        if len(content) < size_bytes:
            raise ConnectionAbortedError
        return content

    def _send(self, reply: Reply) -> None:
        self.close_connection |= reply.is_cut or reply.is_dropped
        from_file = isinstance(reply.body, FileSlice)
        with reply.body.file if from_file else contextlib.nullcontext():
            if reply.is_dropped:
                return
            self.send_response(reply.status)
            for name, value in ({"Content-Length": str(len(reply.body))} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            if not reply.sent_bytes:
                return
            if from_file:
                self.connection.sendfile(reply.body.file, reply.body.offset, reply.sent_bytes)
            else:
                self.wfile.write(reply.body[: reply.sent_bytes])

    def log_request(self, code="-", size="-"):
        """A session's URL is a credential, and the stats say more than a log would."""
