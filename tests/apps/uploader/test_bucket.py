"""Uploads through Google's client to the emulator, with no right but that of creating objects."""

import socket
import time

import pytest
from google.api_core.exceptions import Forbidden, PreconditionFailed
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cytotriage.apps.uploader import resuming
from cytotriage.apps.uploader.destination import StoreDestination
from cytotriage.common.errors import TransientError
from cytotriage.runtime.storage.bucket_store import BucketStore
from tests.apps.uploader.lab import sha256, wait_until
from tests.emulator import Fault

CHUNK_BYTES = 256 << 10


@pytest.fixture(autouse=True)
def small_chunks_and_short_waits(monkeypatch):
    monkeypatch.setattr(resuming, "MAX_CHUNK_BYTES", CHUNK_BYTES)
    monkeypatch.setattr(resuming, "_RETRY_DELAYS_S", (0.001,) * 4)


@pytest.fixture
def path(cloud_lab, large_slide):
    (cloud_lab.folder / "a.ndpi").write_bytes(large_slide)
    return cloud_lab.folder / "a.ndpi"


def upload_all(lab, **changes):
    with lab.uploader(**changes) as uploader:
        uploader.poll()
        wait_until(lambda: not uploader.backlog.pending(), uploader.poll)


@pytest.mark.parametrize(
    ("fault", "most_copies"),
    [
        (Fault("unavailable", count=7, after=2, kind="upload_chunk"), 2),
        (Fault("unavailable", count=2, kind="upload_start"), 1),
        (Fault("unavailable", count=2, kind="upload_multipart"), 1),
        (Fault("reply_dropped", kind="upload_chunk"), 1),
        (Fault("reply_dropped", count=1, kind="upload_start"), 1),
        (Fault("reply_dropped", count=1, kind="upload_multipart"), 1),
        (Fault("upload_corrupted", count=1, after=2), 2),
        (Fault("upload_corrupted", count=1, kind="upload_multipart"), 1),
        (Fault("session_expired", count=1, after=3), 2),
        (Fault("session_gone", count=1, after=3), 2),
    ],
    ids=lambda value: f"{value.name}-{value.kind}" if isinstance(value, Fault) else "",
)
def test_each_fault_ends_in_one_true_copy(cloud_lab, emulator, cloud, path, fault, most_copies):
    emulator.set_faults(fault)
    upload_all(cloud_lab)
    stats = emulator.stats()
    assert stats.faults_fired[fault.name]
    assert len(stats.objects_created[cloud.bucket]) == 3  # the file, its manifest and its notice
    assert stats.traffic(kind="upload_chunk").bytes_in <= most_copies * path.stat().st_size
    assert all(kind.startswith("upload_") for _, kind in stats.calls)
    assert [manifest.sha256 for manifest in cloud_lab.manifests()] == [sha256(path)]


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 1000))
def test_any_mix_of_faults_ends_in_one_true_copy(cloud_lab, emulator, large_slide, seed):
    (path := cloud_lab.folder / f"{seed}.ndpi").write_bytes(large_slide)
    emulator.set_faults(seed=seed, unavailable=0.1, reply_dropped=0.1, upload_corrupted=0.03, session_gone=0.03)
    upload_all(cloud_lab)
    emulator.set_faults()
    assert [manifest.sha256 for manifest in cloud_lab.manifests() if manifest.file == path.name] == [sha256(path)]


@pytest.mark.parametrize("rights_first", [0, 1], ids=["412", "403"])
def test_an_object_that_exists_is_done_even_if_its_session_is_lost(
    cloud_lab, emulator, path, monkeypatch, rights_first
):
    emulator.set_faults(Fault("upload_corrupted", kind="upload_multipart"))
    assert not cloud_lab.poll()
    emulator.set_faults(Fault("reply_dropped", count=1, kind="upload_multipart"), rights_first=rights_first)
    monkeypatch.setattr("cytotriage.apps.uploader.journal.Journal.read_session", lambda *_: None)
    assert len(cloud_lab.poll()) == 1
    assert emulator.stats().traffic(kind="upload_chunk").bytes_in == path.stat().st_size


@pytest.mark.parametrize("lacking", ["storage.objects.create", "storage.objects.create, storage.objects.delete", ""])
def test_no_other_403_passes_for_an_object_that_exists(cloud, lacking):
    store = BucketStore(cloud.bucket)
    with pytest.raises(TransientError, match="403"), store.creating():
        raise Forbidden(f"Permission '{lacking}' denied on resource (or it may not exist).")


@pytest.mark.parametrize("kind", ["upload_start", "upload_status", "upload_chunk", "upload_multipart"])
def test_a_slide_that_a_policy_refuses_with_412_is_not_taken_for_stored(cloud_lab, emulator, path, kind):
    emulator.set_faults(Fault("policy_violated", kind=kind))
    with cloud_lab.uploader() as uploader:
        uploader.poll()
        assert (uploader.sent_scans, uploader.problem()) == (0, "upload_failing")
        assert "412 orgPolicyConstraintFailed" in uploader.backlog.pending()[0].last_error
    emulator.set_faults()
    assert [manifest.sha256 for manifest in cloud_lab.poll()] == [sha256(path)]


def test_only_the_412_for_an_existing_object_ends_a_create_quietly(cloud, emulator, tmp_path):
    store, file = BucketStore(cloud.bucket), tmp_path / "file"
    file.write_bytes(bytes(9 << 20))  # too large for one request
    for create in lambda: store.create("a", b"a"), lambda: store.copy_in("b", file):
        emulator.set_faults(Fault("policy_violated"))
        with pytest.raises(TransientError, match="412 orgPolicyConstraintFailed"):
            create()
        emulator.set_faults()
        create(), create()
    with pytest.raises(TransientError, match="412"), store.creating():
        raise PreconditionFailed("A proxy gives no reason.")


def test_an_object_that_appears_during_its_upload_is_done(cloud_lab, emulator, path, monkeypatch):
    def start_and_lose_the_race(store, upload):
        url = start(store, upload)
        cloud_lab.store.copy_in(upload.name, path)
        return url

    start = BucketStore.start_upload
    monkeypatch.setattr(BucketStore, "start_upload", start_and_lose_the_race)
    assert [manifest.sha256 for manifest in cloud_lab.poll()] == [sha256(path)]


def test_an_empty_file_is_uploaded(cloud_lab):
    (cloud_lab.folder / "a.ndpi").touch()
    assert [manifest.refusal.reason for manifest in cloud_lab.poll(patience_s=0)] == ["empty_file"]


def test_a_missing_bucket_is_reported_and_the_slide_goes_to_the_right_one_later(cloud_lab, path):
    right, cloud_lab.destination = cloud_lab.destination, StoreDestination(BucketStore("no-such-bucket"))
    with cloud_lab.uploader() as uploader:
        uploader.poll()
        assert (uploader.problem(), uploader.stalled()) == ("upload_failing", None)
    cloud_lab.destination = right
    assert len(cloud_lab.poll()) == 1


def test_a_journal_keeps_buckets_apart(cloud_lab, emulator, cloud, path):
    cloud_lab.poll()
    cloud_lab.destination = StoreDestination(BucketStore(cloud.work_bucket))
    cloud_lab.poll()
    assert len(emulator.stats().objects_created[cloud.work_bucket]) == 3


def test_the_cap_holds_from_the_start_for_all_uploads_together(cloud_lab, emulator, large_slide):
    for name in "abc":
        (cloud_lab.folder / f"{name}.ndpi").write_bytes(large_slide)
    started_s, bytes_per_s = time.monotonic(), 2e6
    with cloud_lab.running(max_mbit_per_s=8 * bytes_per_s / 1e6) as uploader:

        def check_cap():
            received_bytes = emulator.stats().traffic(kind="upload_chunk").bytes_in
            assert received_bytes <= (time.monotonic() - started_s + 0.1) * bytes_per_s

        wait_until(lambda: uploader.sent_scans == 3, check_cap)


def test_requests_go_through_the_proxy_of_the_standard_variables(cloud_lab, emulator, path, monkeypatch):
    emulator.set_faults(Fault("unavailable", kind="upload_chunk"))
    assert not cloud_lab.poll()
    emulator.set_faults()
    with socket.socket() as deaf, monkeypatch.context() as patch, cloud_lab.uploader() as uploader:
        deaf.bind(("127.0.0.1", 0))
        patch.setenv("http_proxy", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        patch.setenv("no_proxy", "")
        patch.delenv("NO_PROXY", raising=False)
        uploader.poll()
        assert "ProxyError" in uploader.backlog.pending()[0].last_error
