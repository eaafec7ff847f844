"""`cytotriage upload` as a real process."""

import json
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import requests

from tests.apps.uploader.lab import sha256, wait_until
from tests.emulator import Fault
from tests.slides.builders import cut
from tests.stack.servers import free_port

MARKER = "Zq7Marker"
PROGRAM = [sys.executable, "-m", "cytotriage"]


def arguments(lab, *more):
    places = [lab.folder, "--bucket", lab.store.bucket.name, "--journal", lab.journal]
    return ["upload", *map(str, [*places, "--quiet-s", 0.1, "--poll-s", 0.05, *more])]


def run(*given, prelude=""):
    script = f"import sys; {prelude or 'pass'}; from cytotriage.cli import main; main()"
    return subprocess.run([sys.executable, "-c", script, *given], capture_output=True, text=True, timeout=100)


@contextmanager
def started(lab, *more):
    with subprocess.Popen([*PROGRAM, *arguments(lab, *more)], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_after_sigkill_the_upload_resumes_where_it_was(cloud_lab, emulator, cloud, large_slide):
    (path := cloud_lab.folder / "a.ndpi").write_bytes(large_slide)

    def received_bytes():
        return emulator.stats().traffic(kind="upload_chunk").bytes_in

    with started(cloud_lab, "--max-mbit-per-s", 1):
        before_bytes = wait_until(received_bytes)
    assert before_bytes < len(large_slide)
    assert run(*arguments(cloud_lab, "--once")).returncode == 0
    assert received_bytes() == len(large_slide)
    assert emulator.stats().traffic(kind="upload_start").requests == 1
    assert [manifest.sha256 for manifest in cloud_lab.manifests()] == [sha256(path)]


def test_sigterm_stops_it_cleanly_mid_file(cloud_lab, emulator, large_slide):
    (cloud_lab.folder / "a.ndpi").write_bytes(large_slide)
    with started(cloud_lab, "--max-mbit-per-s", 0.1) as process:
        wait_until(lambda: emulator.stats().traffic(kind="upload_status").requests)
        process.send_signal(signal.SIGTERM)
        assert process.wait(15) == 0
        assert [json.loads(line)["message"] for line in process.stderr] == ["watching", "uploading", "stopped"]
    assert len(cloud_lab.poll()) == 1


def test_with_the_journals_disk_full_nothing_is_sent_and_nothing_is_lost(cloud_lab, emulator):
    with started(cloud_lab, "--heartbeat-s", 0.1) as process:
        wait_until(cloud_lab.heartbeats)
        limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        cloud_lab.scan()
        (cloud_lab.folder / "notes.txt").write_text("notes")
        wait_until(lambda: any(beat.problem == "journal_unwritable" for beat in cloud_lab.heartbeats()))
        assert not emulator.stats().traffic(kind="upload_start").requests
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
        wait_until(cloud_lab.manifests)
    assert len(cloud_lab.poll()) == 1


def test_identity_is_in_no_log_metric_object_name_heartbeat_or_event(cloud_lab, emulator):
    cloud_lab.scan(f"{MARKER}/{MARKER}.ndpi", barcodes=[f"{MARKER}-1"], reference=MARKER)
    cut(cloud_lab.scan(f"{MARKER} cut.ndpi", reference=MARKER), 5000)
    (cloud_lab.folder / f"{MARKER}.vms").write_text(f"[Virtual Microscope Specimen]\nImageFile={MARKER}.jpg\n")
    (cloud_lab.folder / f"{MARKER}.dcm").write_text(MARKER)
    emulator.set_faults(Fault("reply_dropped", count=12, kind="upload_status"), Fault("session_gone", count=1))
    port = free_port()
    with started(cloud_lab, "--port", port, "--patience-s", 0.5, "--accession-pattern", "^zq7.*") as process:
        wait_until(lambda: len(cloud_lab.scans()) == 4)
        wait_until(lambda: requests.get(f"http://127.0.0.1:{port}/readyz").ok)
        metrics, alive = (requests.get(f"http://127.0.0.1:{port}/{path}") for path in ("metrics", "healthz"))
        process.send_signal(signal.SIGINT)
        log = process.communicate(timeout=15)[1]
    assert alive.ok
    assert 'cytotriage_uploader_failures_total{reason="upload_failing"}' in metrics.text
    assert {json.loads(line).get("scan") for line in log.splitlines()} == {None, *cloud_lab.scans()}
    assert any(MARKER.upper() in manifest.conflicting_accessions for manifest in cloud_lab.manifests())
    public = f"{log} {metrics.text} {emulator.stats()} {cloud_lab.heartbeats()}".lower()
    assert MARKER.lower() not in public
    assert "upload_id" not in public


def test_once_exits_with_1_while_a_slide_is_left_and_imports_nothing_heavy(cloud_lab):
    cloud_lab.scan("a.ndpi")
    cut(cloud_lab.scan("b.ndpi"), 5000)
    banned = "sys.modules.update(dict.fromkeys(['sqlalchemy', 'celery', 'tensorflow', 'onnxruntime']))"
    first = run(*arguments(cloud_lab, "--once"), prelude=banned)
    assert (first.returncode, first.stdout.splitlines()[0]) == (1, "Slides uploaded: 1. Left: 1.")
    assert "truncated" in first.stdout
    second = run(*arguments(cloud_lab, "--once", "--patience-s", 0))
    assert (second.returncode, second.stdout) == (0, "Slides uploaded: 1. Left: 0.\n")


def test_once_gives_up_on_a_bucket_that_does_not_exist(cloud_lab):
    for name in "abcde":
        cloud_lab.scan(f"{name}.ndpi")
    result = run(*arguments(cloud_lab, "--once", "--bucket", "no-such-bucket"))
    assert result.returncode == 1
    assert "no-such-bucket failed (404" in result.stdout


def test_a_dry_run_names_each_slide_and_writes_nothing(lab):
    lab.scan("C1.ndpi", barcodes=["C1"])
    lab.scan("C2.ndpi", barcodes=["C3"])
    cut(lab.scan("x.ndpi"), 5000)
    result = run("upload", lab.folder, "--dry-run", "--journal", lab.journal, "--accession-pattern", r"C\d")
    assert result.returncode == 2
    for expected in "accession C1, whole", "CONFLICT between C2, C3, whole", "no accession, NOT WHOLE":
        assert expected in result.stdout
    assert list(lab.root.iterdir()) == [lab.folder]


def test_mistakes_get_their_fix(cloud_lab):
    no_client = run(*arguments(cloud_lab), prelude="sys.modules['google.cloud.storage'] = None")
    no_bucket = run("upload", cloud_lab.folder, "--journal", cloud_lab.journal)
    no_folder = run("upload", cloud_lab.root / "typo", "--dry-run")
    for result, fix in (no_client, "cytotriage[upload]"), (no_bucket, "--bucket"), (no_folder, "Check the path"):
        assert result.returncode == 2
        assert fix in result.stderr
