"""Stored slides that stay open between requests, and what reading them costs."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from cytotriage.apps.tiler import Tiler
from cytotriage.cases.db.case_tables import Stage
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.detection.models.bundle import load_bundle
from cytotriage.pipeline import open_slides, stored_slides
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.open_slides import OpenSlides
from cytotriage.reports.pictures import crop_jpeg, label_jpeg, tile_jpeg
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import MANIFESTS, slide_object
from cytotriage.runtime.storage.store import StoredCopyError
from cytotriage.v1.upload_pb2 import Options
from tests.slides.builders import dicom, difference, ndpi, picture, read_all, svs, vms
from tests.stack.uploads import put_slide

PIXELS = picture(1024, 1024)


class WatchedStore(FolderStore):
    def __init__(self, root):
        super().__init__(root)
        self.openings, self.ranges, self.on_opening = 0, 0, lambda: None

    def stat(self, name):
        self.openings += name.endswith("/0")
        self.on_opening()
        return super().stat(name)

    def read_range(self, *arguments):
        self.ranges += 1
        return super().read_range(*arguments)

    def put(self, *paths, **fields):
        """Gives the scan's id and its manifest's checksum."""
        scan_id = put_slide(self, *paths, **fields)
        return scan_id, hashlib.sha256(self.read(MANIFESTS + scan_id)).hexdigest()


@pytest.fixture
def store(tmp_path):
    return WatchedStore(tmp_path / "store")


@pytest.fixture
def vms_files(tmp_path):
    return vms(tmp_path / "a.vms", PIXELS), tmp_path / "a.jpg", tmp_path / "a_map.jpg"


@pytest.fixture
def copies(tmp_path, vms_files):
    """With room for one slide."""
    with LocalCopies(tmp_path / "cache", sum(path.stat().st_size for path in vms_files)) as copies:
        yield copies


@pytest.fixture
def slides(store, copies, monkeypatch):
    monkeypatch.setattr(open_slides, "MAX_OPEN_SLIDES", 2)
    with OpenSlides(store, copies) as slides:
        yield slides


@pytest.fixture
def path(tmp_path):
    return ndpi(tmp_path / "a.ndpi", PIXELS)


def use(slides, scan, closed=None):
    with slides.get(*scan, None) as slide:
        assert difference(read_all(slide).pixels, PIXELS) < 4
        if closed is not None:
            slide.close = lambda: closed.append(scan)
        return slide


def test_thirty_requests_at_once_share_one_opening(store, slides, path):
    scan, arrived = store.put(path), threading.Barrier(31)
    may_open = threading.Event()
    store.on_opening = may_open.wait

    def request():
        arrived.wait()
        return use(slides, scan)

    with ThreadPoolExecutor(30) as pool:
        answers = [pool.submit(request) for _ in range(30)]
        arrived.wait()
        may_open.set()
    assert (len({answer.result() for answer in answers}), store.openings) == (1, 1)


def test_a_slow_opening_holds_up_no_other_slide(store, slides, path):
    ready, slow, started, may_open = store.put(path), store.put(path), threading.Event(), threading.Event()
    use(slides, ready)
    store.on_opening = lambda: started.set() or may_open.wait()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(use, slides, slow)
        started.wait()
        use(slides, ready)
        may_open.set()
    waiting.result()


def test_the_slide_used_longest_ago_is_closed_but_none_in_use(store, slides, path):
    held, old, new = (store.put(path) for _ in range(3))
    closed = []
    use(slides, held, closed)
    with slides.get(*held, None):
        for scan in old, new:
            use(slides, scan, closed)
        assert closed == [old]
        slides.close()
        assert closed == [old, new]
    assert closed == [old, new, held]


def test_idle_copies_give_way_and_many_threads_share_a_cache_for_one(store, slides, vms_files):
    scans = [store.put(*vms_files) for _ in range(3)]
    assert use(slides, scans[0]) is use(slides, scans[0])
    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(lambda scan: use(slides, scan), scans * 4))) == 12


def test_an_idle_copy_gives_way_to_a_tiler_too(store, slides, copies, vms_files):
    use(slides, store.put(*vms_files))
    with copies.copy_of("other", {"a": SimpleNamespace(size=1, read_at=lambda *_: b"a")}) as copy:
        assert copy.read_bytes() == b"a"


def test_without_a_pixel_size_there_is_a_label_but_no_crop_at_a_guessed_scale(store, slides, tmp_path):
    path = svs(tmp_path / "a.svs", PIXELS, barcode="C1", label=picture(64, 64))
    path.write_bytes(path.read_bytes().replace(b"|MPP", b"|XXX"))
    scan = store.put(path)
    with slides.get(*scan, None) as slide:
        assert slide.label().barcodes == ("C1",)
        assert label_jpeg(slide) and tile_jpeg(slide, 0, 9, 0, 0)
        with pytest.raises(RefusedError) as caught:
            crop_jpeg(slide, 0, 0, 0, 88)
    assert caught.value.reason is Refusal.MISSING_MPP
    with slides.get(*scan, 0.25) as slide:
        assert slide.info.mpp == 0.25
    with pytest.raises(RefusedError, match="outside"), slides.get(*scan, 7):
        pass


def test_a_failure_is_raised_and_not_remembered(store, slides, path):
    def outage():
        raise TransientError("Storage is away.")

    scan, store.on_opening = store.put(path), outage
    with pytest.raises(TransientError):
        use(slides, scan)
    store.on_opening = lambda: None
    use(slides, scan)
    with pytest.raises(StoredCopyError, match="not what was written"):
        use(slides, (scan[0], "0" * 64))
    with pytest.raises(RefusedError, match="cut short"):
        use(slides, store.put(path, refusal={"reason": "truncated", "message": "It is cut short."}))


def test_a_slide_whose_object_was_lost_is_opened_afresh(store, slides, tmp_path):
    path = ndpi(tmp_path / "large.ndpi", picture(2048, 1024, grain_px=4))
    scan = store.put(path)
    with pytest.raises(StoredCopyError), slides.get(*scan, None) as slide:
        store.delete(slide_object(scan[0], 0))
        read_all(slide)
    store.create(slide_object(scan[0], 0), path.read_bytes())
    with slides.get(*scan, None) as slide:
        assert (read_all(slide).damaged, store.openings) == (None, 2)


def test_dicom_with_no_table_of_frames_is_walked_once_in_large_reads(store, copies, tmp_path, monkeypatch):
    scan_id, sha256 = store.put(dicom(tmp_path / "a.dcm", picture(1024, 3072, grain_px=4), table="none"))
    open_slide, openings = stored_slides.open_slide, []
    monkeypatch.setattr(stored_slides, "open_slide", lambda *a, **k: openings.append(1) or open_slide(*a, **k))
    tiler, job = Tiler(store, store, copies), {"scan_id": scan_id, "manifest_sha256": sha256, "options": Options()}
    job["card"], read, manifests = load_bundle().card, store.read, []
    monkeypatch.setattr(store, "read", lambda name: manifests.append(name) or read(name))
    plan = tiler(SimpleNamespace(stage=Stage.SURVEY, **job)).plan
    for band in range(2):
        tiler(SimpleNamespace(stage=Stage.TILE, plan=plan, bands=range(band, band + 1), candidates_name=str, **job))
    assert len(openings) == len(manifests) == 1
    assert store.ranges <= 4


def test_a_tile_task_fetches_its_rows_in_one_request_a_level_and_plane(store, slides, tmp_path):
    pixels = picture(1024, 4096, grain_px=4)
    scan = store.put(ndpi(tmp_path / "large.ndpi", pixels, pixels, planes_z_um=(0, 3)))
    with slides.get(*scan, None) as slide:
        opened = store.ranges
        for downsample in 1, 4:
            slide.prefetch(range(-64, 4096 + 64), downsample)
        fetched = store.ranges
        for downsample in 1, 4:
            read_all(slide, downsample, plane=1)
    assert fetched - opened <= 4
    assert store.ranges == fetched
