"""`upload --server`, from a scanner's folder through the API into each kind of store."""

import hashlib
import socket
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import google_crc32c
import pytest
from sqlalchemy import select

from cytotriage.apps.api.server import start_api
from cytotriage.apps.uploader import resuming
from cytotriage.apps.uploader.server_destination import ServerDestination
from cytotriage.cases import users
from cytotriage.cases.db.case_tables import Scanner
from cytotriage.cases.db.review_tables import AuditEvent
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.runtime.settings import WebSettings
from cytotriage.runtime.storage.manifest import MANIFESTS, SLIDES, new_id, to_json
from cytotriage.runtime.storage.opening import open_store
from cytotriage.runtime.storage.uploads import MAX_CHUNK_BYTES, SESSION_HEADER
from tests.admin.installation.conftest import run
from tests.apps.api.receiver import Receiver
from tests.apps.uploader.lab import PIXELS, sha256
from tests.apps.uploader.lab import Lab as ScannerPc
from tests.manual.pages import to_run
from tests.manual.terminal import Terminal
from tests.pipeline.conftest import embedded_only
from tests.pipeline.rig import Rig
from tests.slides.builders import dicom, picture
from tests.stack.servers import free_port
from tests.stack.uploads import manifest_of

CHUNK_BYTES = 256 << 10


@pytest.fixture
def agent(lab, monkeypatch):
    client = lab.user("s360", "agent")
    monkeypatch.setenv("CYTOTRIAGE_TOKEN", client.token)
    return client


@pytest.fixture
def pc(lab, agent, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(resuming, "MAX_CHUNK_BYTES", CHUNK_BYTES)
    monkeypatch.setattr(resuming, "_RETRY_DELAYS_S", (0.001,))
    return ScannerPc(tmp_path_factory.mktemp("pc"), lab.rig.slides, ServerDestination(lab.url))


def resumes_after_a_restart(lab, pc, monkeypatch, path):
    """The link breaks after the first chunk, and then the uploader starts anew. No byte may be sent twice."""
    send, sent = ServerDestination.continue_upload, []

    def send_and_count(destination, upload, session, chunk):
        if is_broken and sum(sent):
            raise TransientError("The link is down.")
        sent.append(len(chunk.content))
        return send(destination, upload, session, chunk)

    monkeypatch.setattr(ServerDestination, "continue_upload", send_and_count)
    is_broken = True
    assert not pc.poll(patience_s=0)
    assert 0 < sum(sent) < path.stat().st_size
    is_broken = False
    assert [manifest.sha256 for manifest in pc.poll(patience_s=0)] == [sha256(path)]
    assert sum(sent) == path.stat().st_size
    lab.rig.reconciler.find_new_uploads()
    assert [scan["file"] for scan in lab.rig.scans().values()] == [path.name]


def test_an_upload_resumes_where_it_broke_off(lab, pc, monkeypatch):
    resumes_after_a_restart(lab, pc, monkeypatch, pc.scan(pixels=picture(2048, 1024, grain_px=2)))


class TestOnS3:
    @pytest.fixture
    def rig(self, rig, s3_cloud):
        return Rig(rig.database, open_store(f"s3://{s3_cloud.bucket}"), rig.work, rig.copies)

    @embedded_only
    def test_an_upload_resumes_in_the_parts_that_s3_demands(self, lab, pc, monkeypatch):
        (path := pc.folder / "a.ndpi").write_bytes(b"not a slide" * 800_000)
        resumes_after_a_restart(lab, pc, monkeypatch, path)


@embedded_only
def test_a_slide_of_many_files_and_a_heartbeat_arrive_and_the_sender_is_audited(lab, pc):
    dicom(pc.folder / "a.dcm", PIXELS)
    dicom(pc.folder / "b.dcm", PIXELS[::2, ::2], downsample=2)
    with pc.uploader() as uploader:
        uploader.poll()
        uploader.send_heartbeat()
    assert [len(manifest.files) for manifest in pc.poll()] == [2]
    with lab.rig.database.reading() as session:
        assert session.execute(select(Scanner.name, Scanner.pending_slides)).all() == [("s360", 0)]
        senders = session.execute(select(AuditEvent.actor, AuditEvent.scan_id).filter_by(action="submit_slide"))
        assert senders.all() == [("s360", *pc.scans())]


@embedded_only
def test_an_upload_that_the_server_has_discarded_starts_again(lab, pc, monkeypatch):
    path, send = pc.scan(pixels=picture(2048, 1024, grain_px=2)), ServerDestination.continue_upload

    def discard_once(destination, upload, session, chunk):
        if chunk.start:
            monkeypatch.setattr(ServerDestination, "continue_upload", send)
            lab.rig.slides.discard_unfinished(float("inf"))
        return send(destination, upload, session, chunk)

    monkeypatch.setattr(ServerDestination, "continue_upload", discard_once)
    assert [manifest.sha256 for manifest in pc.poll()] == [sha256(path)]


@embedded_only
def test_bad_requests_store_nothing(lab, agent, tiny):
    scan_id, crc32c = new_id(), google_crc32c.value(b"right")
    url, file = f"{lab.url}/uploads/{scan_id}", {"size_bytes": 5, "crc32c": crc32c}
    headers = {SESSION_HEADER: agent.http.post(f"{url}/0", params=file).json()["session"]}

    def put(content, place=f"{url}/0", **changes):
        parameters = file | {"start": 0, "chunk_crc32c": crc32c} | changes
        return agent.http.put(place, content, params=parameters, headers=headers)

    for reply, cause in [
        (put(b"wrong"), "corrupted on its way"),
        (put(b"wrong", chunk_crc32c=google_crc32c.value(b"wrong")), "wrong checksum"),
        (put(b"right", start=1), "beyond its file"),
        (put(b"right", start=-1), "start: "),
        (put(b"right", f"{url}/1000"), "index: "),
        (put(b"right", f"{lab.url}/uploads/{'g' * 32}/0"), "scan_id: "),
        (put(b"right", size_bytes=10**11), "at most 50 GB"),
        (put(bytes(MAX_CHUNK_BYTES + 1)), "at most 16,777,216 bytes"),
        (agent.http.put(url, to_json(manifest_of(tiny))), "File 0 of the scan has not arrived"),
        (agent.http.put(url, b"junk"), "not the JSON"),
    ]:
        assert (reply.status_code // 100, cause in reply.json()["message"]) == (4, True), reply.text
    assert lab.rig.slides.names(SLIDES) + lab.rig.slides.names(MANIFESTS) == []


@embedded_only
def test_a_recorded_scan_takes_no_other_file_or_manifest(lab, agent, tiny):
    scan_id = lab.rig.upload(tiny)
    before = hashlib.sha256(lab.rig.slides.read(MANIFESTS + scan_id)).digest(), lab.rig.slides.names(SLIDES)
    url = f"{lab.url}/uploads/{scan_id}"
    assert agent.http.post(f"{url}/1", params={"size_bytes": 0, "crc32c": 0}).json() == {"session": None}
    assert agent.http.put(url, to_json(manifest_of(tiny, accession="OTHER"))).ok
    (another := manifest_of(tiny)).sha256 = "0" * 64
    assert "Another slide has this scan's id" in agent.http.put(url, to_json(another)).json()["message"]
    assert (hashlib.sha256(lab.rig.slides.read(MANIFESTS + scan_id)).digest(), lab.rig.slides.names(SLIDES)) == before


@embedded_only
def test_a_wrong_token_is_named_and_the_slide_goes_once_it_is_right(lab, pc, monkeypatch):
    pc.scan()
    monkeypatch.setenv("CYTOTRIAGE_TOKEN", "cyt_secret")
    right, pc.destination = pc.destination, ServerDestination(lab.url)
    with pc.uploader() as uploader:
        uploader.poll()
        error = uploader.backlog.pending()[0].last_error
        assert (uploader.problem(), "CYTOTRIAGE_TOKEN" in error, "secret" in error) == ("upload_failing", True, False)
    assert "wrong, expired or revoked" in run("doctor", "--server", lab.url, status=1)
    pc.destination = right
    assert len(pc.poll()) == 1


@embedded_only
def test_https_needs_a_certificate_that_the_pc_trusts(rig, tmp_path_factory, monkeypatch):
    root = tmp_path_factory.mktemp("pc")
    with ExitStack() as stack:
        stack.enter_context(Receiver()).use_tls(certificate := root / "with-key.pem")
        web = WebSettings(port=free_port(), tls_cert=certificate)
        start_api(stack, web, rig.database, rig.slides, rig.copies, None)
        with rig.database.writing() as session:
            users.set_user(session, "test", "s360", ["agent"])
            monkeypatch.setenv("CYTOTRIAGE_TOKEN", users.create_token(session, "test", "s360", "", 1)[1])
        pc = ScannerPc(root, rig.slides, ServerDestination(web.url))
        with pytest.raises(TransientError, match="set REQUESTS_CA_BUNDLE"):
            pc.destination.user()
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        path = pc.scan()
        assert [manifest.sha256 for manifest in pc.poll()] == [sha256(path)]


def test_a_server_out_of_reach_is_named_with_the_cause(monkeypatch, tmp_path):
    monkeypatch.setenv("CYTOTRIAGE_TOKEN", "cyt_a")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        destination = ServerDestination(f"https://127.0.0.1:{not_listening.getsockname()[1]}")
        with pytest.raises(TransientError, match=r"cannot be reached \(Connection refused\)"):
            destination.user()
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "mistyped.pem"))
        with pytest.raises(TransientError, match=r"CA certificate.*mistyped\.pem"):
            destination.user()


@pytest.mark.parametrize("page", [b"<p>Sign in to the proxy</p>", b"{}"])
def test_another_servers_200_does_not_pass_for_success(monkeypatch, page):
    class Proxy(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(page)

    monkeypatch.setenv("CYTOTRIAGE_TOKEN", "cyt_a")
    with HTTPServer(("127.0.0.1", 0), Proxy) as server, pytest.raises(TransientError, match="not cytotriage's"):
        threading.Thread(target=server.handle_request).start()
        ServerDestination(f"http://127.0.0.1:{server.server_port}").create(MANIFESTS + new_id(), b"")


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("http://lab.example", "cyt_a", "https://"),
        ("https://lab.example/sign-in?link=1", "cyt_a", "address alone"),
        ("https://me:word@lab.example", "cyt_a", "address alone"),
        ("https://lab.example", "", "Set CYTOTRIAGE_TOKEN"),
    ],
)
def test_an_unsafe_address_or_a_missing_token_is_refused(monkeypatch, url, token, cause):
    monkeypatch.setenv("CYTOTRIAGE_TOKEN", token)
    with pytest.raises(RefusedError, match=cause):
        ServerDestination(url)


@embedded_only
def test_the_guide(lab, pc, agent, tmp_path, monkeypatch):
    monkeypatch.setattr("cytotriage.runtime.logs.configure_logging", lambda _: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    pc.scan()
    terminal = Terminal(pc.root)
    token = terminal.run(to_run("uploader.md", "access token"), {"/srv/cytotriage": str(tmp_path)})[-1].split()[0]
    ours = {"/mnt/scans": str(pc.folder), "https://cytotriage.example.org": lab.url, "cyt_...": token}
    ours["/var/lib/cytotriage"] = str(pc.root)
    said = terminal.run(to_run("uploader.md", "doctor --server"), ours, more={"--journal": "--once --quiet-s=0"})
    assert (said[-1], "warning" in said[-2], len(pc.manifests())) == ("Slides uploaded: 1. Left: 0.\n", False, 1)
