"""The uploader as a service: bursts, bad files, a share that goes away, heartbeats and stopping."""

import errno
import os
import threading

import pytest

from cytotriage.apps.uploader import upload_worker
from cytotriage.slides import source
from tests.apps.uploader.lab import PIXELS, wait_until
from tests.slides.builders import cut, dicom, picture


def test_a_burst_goes_oldest_first(lab):
    content = lab.scan("0.ndpi", picture(256, 64)).read_bytes()
    for index in range(1000):
        (path := lab.folder / f"{index}.ndpi").write_bytes(content)
        os.utime(path, (0, 10_000 - index))
    lab.poll()
    scans = lab.scans()
    order = [scans[name.rpartition("/")[2]].file for name in lab.created if name.startswith("inbox/")]
    assert order == [f"{index}.ndpi" for index in reversed(range(1000))]


def test_odd_names_links_and_junk(lab):
    names = ["é 宫颈 #1 100%.NDPI", "line\nbreak.ndpi", os.fsdecode(b"\xff/M\xfcller.ndpi")]
    for name in [*names, ".hidden/a.ndpi", "._a.ndpi", "a.ndpi.part"]:
        lab.scan(name)
    (lab.folder / "loop").symlink_to(lab.folder)
    (lab.folder / "dangling.ndpi").symlink_to("nowhere")
    os.mkfifo(lab.folder / "pipe.ndpi")
    lab.poll()
    assert {manifest.file for manifest in lab.poll()} == {*names[:2], r"\udcff/M\udcfcller.ndpi"}
    assert len(lab.scans()) == 3


def test_a_read_that_hangs_holds_up_neither_other_slides_nor_the_stop(lab, monkeypatch, skip_ahead):
    os.utime(lab.scan("stuck.ndpi"), (0, 0))
    cut(lab.scan("bad.ndpi"), 100)
    lab.scan("good.ndpi")
    released, open_shared = threading.Event(), source.open_shared
    monkeypatch.setattr(
        source, "open_shared", lambda path: (path.stem != "stuck" or released.wait()) and open_shared(path)
    )
    try:
        with lab.running(patience_s=10_000) as uploader:
            assert [manifest.file for manifest in wait_until(lab.manifests)] == ["good.ndpi"]
            assert uploader.stalled() is None
            skip_ahead(400)
            assert "stuck" in uploader.stalled()
            wait_until(lambda: any(beat.problem == "stalled" for beat in lab.heartbeats()))
    finally:
        released.set()


@pytest.mark.parametrize("error", [PermissionError(errno.EACCES, "locked"), OSError(errno.EIO, "lost")])
def test_a_file_that_cannot_be_read_is_kept_waiting_and_never_refused(lab, monkeypatch, skip_ahead, error):
    lab.scan()
    dicom(lab.folder / "1", PIXELS)

    def fail(path):
        raise error

    with lab.uploader() as uploader:
        with monkeypatch.context() as patch:
            patch.setattr(source, "open_shared", fail)
            uploader.poll()
            assert uploader.problem() is None
            skip_ahead(1000)
            uploader.poll()
            assert (uploader.problem(), len(uploader.backlog.pending()), lab.created) == ("file_unreadable", 2, [])
        skip_ahead(60)
        uploader.poll()
        assert uploader.problem() is None
    assert [manifest.refusal.reason for manifest in lab.manifests()] == ["", ""]


def test_a_bug_that_one_slide_meets_is_reported_and_spares_the_rest(lab, monkeypatch):
    os.utime(lab.scan("a.ndpi"), (0, 0))
    lab.scan("b.ndpi")
    prepare_upload = upload_worker.prepare_upload
    monkeypatch.setattr(
        upload_worker,
        "prepare_upload",
        lambda origin, *rest: prepare_upload(origin, *rest) if origin.file == "b.ndpi" else 1 / 0,
    )
    with lab.uploader() as uploader:
        uploader.poll()
        assert (uploader.problem(), uploader.sent_scans) == ("internal_error", 1)


def test_a_share_that_goes_away_is_reported_and_nothing_is_sent_twice(lab):
    lab.scan()
    with lab.running(heartbeat_s=0.05) as uploader:
        wait_until(lambda: uploader.sent_scans)
        away = lab.folder.rename(lab.root / "away")
        wait_until(lambda: any(beat.problem == "folder_unreadable" for beat in lab.heartbeats()))
        assert uploader.stalled() is None
        away.rename(lab.folder)
        lab.scan("b.ndpi")
        wait_until(lambda: uploader.sent_scans == 2 and not uploader.problem())
    assert len(lab.poll()) == 2


def test_an_unreadable_subfolder_is_reported_and_its_slides_stay_pending(lab, monkeypatch, caplog):
    cut(lab.scan("private/a.ndpi"), 100)
    scandir = os.scandir

    def refusing(path):
        if os.fspath(path).endswith("private"):
            raise PermissionError(errno.EACCES, "denied")
        return scandir(path)

    with lab.uploader() as uploader, monkeypatch.context() as patch:
        uploader.poll()
        patch.setattr(os, "scandir", refusing)
        lab.scan("b.ndpi")
        uploader.poll()
        assert (uploader.problem(), uploader.sent_scans) == ("subfolder_unreadable", 1)
        assert len(uploader.backlog.pending()) == 1
    assert "left the folder" not in caplog.text


def test_a_slide_that_is_removed_unsent_is_warned_of_and_a_renamed_one_is_not(lab, caplog):
    path = lab.scan()
    with lab.uploader(quiet_s=100) as uploader:
        uploader.poll()
        path = path.rename(lab.folder / "b.ndpi")
        uploader.poll()
        assert "left the folder" not in caplog.text
        path.unlink()
        uploader.poll()
    assert "left the folder" in caplog.text


def test_heartbeats_go_on_during_a_long_upload_and_a_stop_ends_it_mid_file(lab, large_slide):
    (lab.folder / "a.ndpi").write_bytes(large_slide)
    with lab.running(max_mbit_per_s=0.1, heartbeat_s=0.05) as uploader:
        wait_until(lambda: any(entry.sent_bytes for entry in uploader.backlog.pending()))
        earlier = len(lab.heartbeats())
        wait_until(lambda: len(lab.heartbeats()) > earlier + 2)
    assert ("s360", 1, "") in {(beat.scanner, beat.pending_slides, beat.problem) for beat in lab.heartbeats()}
    assert not lab.store.names("slides/")
    assert len(lab.poll()) == 1
