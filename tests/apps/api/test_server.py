"""The web server with slow, silent and impatient clients."""

import asyncio
import gc
import socket
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import urlsplit

import grpc
import pytest
import requests

from cytotriage.apps.api.server import start_api
from cytotriage.apps.web import server
from cytotriage.apps.web.application import Application, ServiceRoutes
from cytotriage.cases import audit
from cytotriage.common.errors import RefusedError
from cytotriage.runtime.settings import WebSettings
from cytotriage.v1.scans_pb2 import SubmitSlideRequest
from tests.apps.api.lab import METHODS
from tests.apps.api.receiver import Receiver
from tests.apps.api.slow_link import SlowLink
from tests.pipeline.conftest import embedded_only
from tests.stack.servers import free_port

pytestmark = embedded_only
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
WAIT_S = 20


@pytest.fixture
def short_limits(monkeypatch):
    for name in "IDLE_S", "HEADERS_S", "STALLED_S":
        monkeypatch.setattr(server, name, 0.5)


@contextmanager
def channel_to(lab, round_trip_s=0):
    with (
        closing(SlowLink(urlsplit(lab.url).port, round_trip_s)) as link,
        grpc.insecure_channel(link.address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        yield channel, link


def signed_in(client):
    return {"metadata": [("authorization", f"Bearer {client.token}")], "timeout": WAIT_S}


def submit(channel, client, parts):
    return channel.stream_unary(METHODS["SubmitSlide"].path, SubmitSlideRequest.SerializeToString).future(
        parts, **signed_in(client)
    )


def zeros(mebibytes):
    return iter([SubmitSlideRequest(file_name="a.ndpi"), *[SubmitSlideRequest(chunk=bytes(1 << 20))] * mebibytes])


def connect(lab):
    return socket.create_connection(("127.0.0.1", urlsplit(lab.url).port), WAIT_S)


def read_until_closed(connection):
    with connection, suppress(ConnectionResetError):
        while connection.recv(1 << 16):
            pass


def assert_nothing_is_kept(lab, client):
    deadline = time.monotonic() + WAIT_S
    while any(lab.rig.copies.folder.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (client.ListScans()["scans"], [*lab.rig.copies.folder.iterdir()]) == ([], [])


def test_silent_connections_and_stalled_uploads_are_closed(short_limits, lab, tiny):
    agent, content = lab.user("lis", "agent", "reviewer"), tiny.read_bytes()
    upload = f"PUT /slides HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {agent.token}\r\nX-File-Name: a.ndpi\r\n"
    starts = [
        b"",
        b"GET /healthz HTTP/1.1\r\nHo",
        b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n",
        HTTP2_PREFACE,
        f"{upload}Content-Length: {len(content) + 1}\r\n\r\n".encode() + content,
    ]
    connections = [connect(lab) for _ in starts]
    for connection, start in zip(connections, starts, strict=True):
        connection.sendall(start)
    for connection in connections:
        read_until_closed(connection)
    assert_nothing_is_kept(lab, agent)


def test_a_reply_to_a_client_that_has_gone_is_not_logged_as_an_error(dialect, caplog):
    async def send(message):
        raise OSError("ASGI send called after the stream closed")

    scope = {"type": "http", "method": "GET", "path": "/healthz", "headers": []}
    asyncio.run(Application([ServiceRoutes(None, {})])(scope, None, send))
    assert caplog.records == []


def test_a_stalled_grpc_upload_is_ended_and_not_taken_for_whole(short_limits, lab, tiny):
    agent, ended = lab.user("lis", "agent", "reviewer"), threading.Event()

    def parts():
        yield SubmitSlideRequest(file_name="a.ndpi", chunk=tiny.read_bytes())
        ended.wait(WAIT_S)

    with channel_to(lab) as (channel, _):
        code = submit(channel, agent, parts()).code()
        ended.set()
    assert code not in (grpc.StatusCode.OK, grpc.StatusCode.DEADLINE_EXCEEDED)
    assert_nothing_is_kept(lab, agent)


def test_an_upload_does_not_wait_a_round_trip_for_each_64_kib(lab):
    """That would take 50 s here."""
    with channel_to(lab, round_trip_s=0.2) as (channel, _):
        assert submit(channel, lab.user("lis", "agent"), zeros(16)).details().startswith("a.ndpi: ")


def test_cancelled_and_refused_calls_leave_the_connection_open(lab):
    reviewer, stranger = lab.user("reviewer-1"), lab.user("gone")
    stranger.token = "cyt_wrong"
    with channel_to(lab, round_trip_s=0.02) as (channel, link):
        get_session = channel.unary_unary(METHODS["GetSession"].path)
        assert get_session(b"", **signed_in(reviewer))
        for _ in range(9):  # just under the server's limit of 200 in ten seconds
            calls = [get_session.future(b"", **signed_in(reviewer)) for _ in range(20)]
            time.sleep(0.01)
            for call in calls:
                call.cancel()
            assert get_session(b"", **signed_in(reviewer))
        assert submit(channel, stranger, zeros(16)).code() == grpc.StatusCode.UNAUTHENTICATED
        assert get_session(b"", **signed_in(reviewer))
    assert link.connections == 1


@pytest.fixture
def no_garbage_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    ("verb", "path", "token", "status"),
    [
        ("POST", METHODS["ListCases"].path, None, 429),  # refused partway through its body
        ("PUT", "/slides", None, 400),  # by its handler, for lack of a file name
        ("PUT", "/slides", "cyt_wrong", 401),
        ("POST", "/nothing", None, 404),
    ],
)
def test_a_request_refused_with_its_body_unread_does_not_hang(no_garbage_collection, lab, verb, path, token, status):
    client = lab.user("lis", "agent", "reviewer")
    headers = {"Authorization": f"Bearer {token or client.token}", "Content-Type": "application/json"}
    with requests.Session() as http:
        refused = http.request(verb, lab.url + path, data=bytes(48 << 20), headers=headers, timeout=WAIT_S)
        assert (refused.status_code, http.get(f"{lab.url}/healthz", timeout=WAIT_S).text) == (status, "ok\n")


def test_a_download_that_fails_midway_is_cut_off_and_its_error_is_not_quoted(capfd, lab, monkeypatch):
    def export(database):
        yield "first row\n"
        raise ValueError("C26-1")

    monkeypatch.setattr(audit, "export", export)
    with pytest.raises(requests.RequestException):
        lab.user("admin-1", "admin").http.get(f"{lab.url}/audit.csv")
    assert "C26-1" not in capfd.readouterr().err


def test_tls_is_served_and_a_bad_certificate_is_refused(capfd, rig, tmp_path):
    def start(certificate, key):
        web = WebSettings(port=free_port(), tls_cert=certificate, tls_key=key)
        start_api(stack, web, rig.database, rig.slides, rig.copies, None)
        return web.url

    (text := tmp_path / "text").write_text("no certificate")
    with ExitStack() as stack:
        stack.enter_context(Receiver()).use_tls(certificate := tmp_path / "with-key.pem")
        for files in (text, text), (certificate, text), (certificate, tmp_path / "missing"):
            with pytest.raises(RefusedError, match="must be a PEM certificate"):
                start(*files)
        assert requests.get(f"{start(certificate, None)}/healthz", verify=str(certificate)).text == "ok\n"
    assert capfd.readouterr().err == ""
