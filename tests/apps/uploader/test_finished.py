"""When a slide counts as finished, and what becomes of one that never is."""

import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotriage.apps.uploader import upload_worker
from cytotriage.apps.uploader.destination import FolderDestination
from cytotriage.cases.db.case_tables import Scanner
from cytotriage.pipeline.backlog import uploader_status
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import HEARTBEATS
from tests.apps.uploader.lab import PIXELS, Lab, keeping_mtime, sha256
from tests.slides.builders import cut, ndpi, overwrite, pages, svs, tiff, zero_segment


def test_a_manifest_comes_last_and_describes_the_slide(lab):
    path = lab.scan("day 1/a.ndpi")
    before = path.stat()
    (manifest,) = lab.poll(mpp=0.5, specimen="anal")
    (scan_id,) = lab.scans()
    assert lab.created == [f"slides/{scan_id}/0", f"inbox/manifests/{scan_id}"]
    assert (manifest.scanner, manifest.file, manifest.files[0].name) == ("s360", "day 1/a.ndpi", "a.ndpi")
    assert (manifest.sha256, manifest.scanned_at.ToNanoseconds()) == (sha256(path), before.st_mtime_ns)
    assert (manifest.options.mpp, manifest.options.specimen, manifest.HasField("refusal")) == (0.5, "anal", False)
    assert list(lab.folder.rglob("*")) == [path.parent, path]
    assert path.stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("mtime_s", [-(10**9), 0, 2**33])
def test_quiet_is_timed_by_our_own_clock(lab, skip_ahead, mtime_s):
    path = lab.scan()
    with lab.uploader(quiet_s=100) as uploader:
        for step_s in range(3):
            os.utime(path, (0, mtime_s + step_s))
            uploader.poll()
            skip_ahead(60)
            uploader.poll()
        assert not lab.manifests()
        skip_ahead(60)
        uploader.poll()
    assert len(lab.manifests()) == 1


@pytest.mark.parametrize("write", [ndpi, svs])
def test_a_half_written_file_waits_through_a_pause(lab, write):
    path = write(lab.folder / f"a.{write.__name__}", PIXELS)
    whole = path.read_bytes()
    for length in 0, 10, len(whole) // 2, len(whole) - 20:
        path.write_bytes(whole[:length])
        assert not lab.poll()
    path.write_bytes(whole)
    assert [manifest.sha256 for manifest in lab.poll()] == [sha256(path)]


@pytest.mark.parametrize("page", range(4))
def test_zeros_in_any_level_or_plane_are_waited_for(lab, skip_ahead, page):
    path = ndpi(lab.folder / "a.ndpi", PIXELS, PIXELS, planes_z_um=(0, 2))
    whole = path.read_bytes()
    with lab.uploader() as uploader:
        zero_segment(path, 3, page)
        uploader.poll()
        with keeping_mtime(path):
            path.write_bytes(whole)
        assert not lab.manifests()
        skip_ahead(60)
        uploader.poll()
    assert [manifest.sha256 for manifest in lab.manifests()] == [sha256(path)]


@given(st.permutations(range(8)))
def test_a_preallocated_file_filled_in_any_order_goes_only_when_full(tmp_path_factory, order):
    root = tmp_path_factory.mktemp("lab")
    store = FolderStore(root / "store")
    lab = Lab(root, store, FolderDestination(store, lambda name: None))
    whole = (path := lab.scan()).read_bytes()
    path.write_bytes(bytes(len(whole)))
    step = -(-len(whole) // len(order))
    for part in order:
        assert not lab.poll()
        with keeping_mtime(path):
            overwrite(path, part * step, whole[part * step : (part + 1) * step])
    assert [manifest.sha256 for manifest in lab.poll()] == [sha256(path)]


def test_a_table_of_tiles_that_is_still_zeros_is_not_an_empty_slide(lab):
    path = tiff(lab.folder / "a.tif", PIXELS)
    for tag in [pages(path)[0].tags[code] for code in (324, 325)]:
        overwrite(path, tag.valueoffset, bytes(tag.valuebytecount))
    assert not lab.poll()


@pytest.mark.parametrize("resolution", [{"resolution": None, "resolutionunit": None}, {"resolution": (72, 72)}])
def test_a_bad_pixel_size_is_left_for_the_server_to_refuse(lab, resolution):
    tiff(lab.folder / "a.tif", PIXELS, **resolution)
    (manifest,) = lab.poll()
    assert not manifest.HasField("refusal")
    assert not manifest.options.HasField("mpp")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: zero_segment(path, 3), ""),
        (lambda path: cut(path, 5000), "truncated"),
        (lambda path: cut(path, 0), "empty_file"),
        (lambda path: path.write_text("notes"), "not_a_slide"),
    ],
)
def test_a_slide_that_never_becomes_whole_is_sent_in_the_end(lab, skip_ahead, spoil, reason):
    spoil(lab.scan())
    with lab.uploader(patience_s=900) as uploader:
        for _ in range(3):
            assert not lab.manifests()
            uploader.poll()
            skip_ahead(500)
        uploader.poll()
        assert not uploader.backlog.pending()
    assert [manifest.refusal.reason for manifest in lab.poll(patience_s=0)] == [reason]


def test_a_slide_that_stops_short_is_reported_after_a_minute_and_no_longer_once_whole(lab, skip_ahead, caplog):
    whole = (path := lab.scan()).read_bytes()
    cut(path, 5000)

    def reported_after(seconds):
        skip_ahead(seconds)
        uploader.poll()
        uploader.send_heartbeat()
        (beat,) = lab.heartbeats()
        lab.store.delete(*lab.store.names(HEARTBEATS))
        return uploader_status(Scanner(name="s360", heard_at=time.time(), problem=beat.problem, pending_slides=0))[0]

    with lab.uploader() as uploader:
        assert [*map(reported_after, (0, 40, 30, 100))] == ["ok", "ok", "warning", "warning"]
        assert (caplog.text.count("has stopped growing"), uploader.problem(), lab.manifests()) == (1, None, [])
        path.write_bytes(whole)
        assert (reported_after(0), len(lab.manifests())) == ("ok", 1)


def test_a_slide_that_is_completed_unseen_after_it_was_given_up_on_is_sent_again(lab):
    whole = (path := lab.scan()).read_bytes()
    path.write_bytes(bytes(len(whole)))
    lab.poll(patience_s=0)
    with keeping_mtime(path):
        path.write_bytes(whole)
    assert sorted(manifest.refusal.reason for manifest in lab.poll()) == ["", "truncated"]


def test_an_incomplete_slide_is_opened_less_and_less_often_and_at_last_never(lab, skip_ahead, monkeypatch):
    cut(lab.scan(), 5000)
    looks, inspect = [], upload_worker.inspect
    monkeypatch.setattr(upload_worker, "inspect", lambda *given: looks.append(1) or inspect(*given))
    with lab.uploader(poll_s=2, patience_s=50) as uploader:
        for _ in range(100):
            uploader.poll()
            skip_ahead(1)
        assert 5 < len(looks) < 15
        skip_ahead(2 * 86_400)
        looks.clear()
        uploader.poll()
    assert (len(lab.poll()), looks) == (1, [])
