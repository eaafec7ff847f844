"""A data folder that keeps its slides in a bucket: the move, and each command that touches slides."""

import shutil
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from cytotriage.admin import slide_bucket
from cytotriage.apps.uploader.agent import Uploader
from cytotriage.apps.uploader.settings import UploadSettings
from cytotriage.cases.db.database import Database
from cytotriage.cli.doctor.stores import data_folders_bucket
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.launch.serve.bucket import prepare_bucket
from cytotriage.launch.submitting import open_destination
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import MANIFESTS, SLIDES, new_id, slide_object
from cytotriage.runtime.storage.opening import open_store, open_store_of
from cytotriage.runtime.storage.uploads import Chunk, SessionLostError, Upload
from tests.admin.installation.conftest import run, watch
from tests.manual.pages import to_run
from tests.manual.terminal import Terminal
from tests.pipeline.conftest import embedded_only
from tests.pipeline.rig import Rig, assert_same_as_analyze
from tests.slides.builders import ndpi, picture
from tests.stack.servers import wait_until

pytestmark = embedded_only
also_on_s3 = pytest.mark.parametrize(
    "bucket", ["folder", pytest.param("s3", marks=pytest.mark.beyond_pip)], indirect=True
)


@pytest.fixture
def data(rig, tmp_path):
    return DataFolder(tmp_path)


@pytest.fixture
def bucket(request, outside):
    if getattr(request, "param", "") == "s3":
        return open_store(f"s3://{request.getfixturevalue('s3_cloud').bucket}")
    return new_folder(outside / "share")


@pytest.fixture
def moved(rig, data, bucket, tiny):
    """A rig on the bucket, with the case A, whose slide was stored before the move."""
    rig.upload(tiny, accession="A")
    prepare_bucket(data, rig.database, bucket.address)
    return Rig(rig.database, open_store_of(data), rig.work, rig.copies)


def new_folder(path):
    path.mkdir()
    return open_store(str(path))


def stored(store):
    return store.names(SLIDES) + store.names(MANIFESTS)


@also_on_s3
def test_slides_move_and_are_analysed_backed_up_and_erased_there(moved, data, bucket, outside):
    assert (len(stored(bucket)), stored(FolderStore(data.slides))) == (2, [])
    moved.drain()
    assert [scan["call"] for scan in moved.scans().values()] == ["positive"]
    assert [each.grade for each in data_folders_bucket(data)] == ["ok"]
    run("backup", outside / "backups", "--data", data.root)
    assert stored(FolderStore(outside / "backups/store")) == stored(bucket)
    run("erase", "A", "--reason=Asked", "--yes", "--data", data.root)
    assert stored(bucket) == []


def test_the_watched_folder_is_not_sent_again_after_the_move(rig, data, bucket, outside):
    (watched := outside / "scans").mkdir()
    ndpi(watched / "A.ndpi", picture(256, 256))
    assert watch(data.root, rig.intake, watched) == 1
    prepare_bucket(data, rig.database, bucket.address)
    ndpi(watched / "B.ndpi", picture(512, 256))
    settings = UploadSettings(folder=watched, journal=data.journal, scanner="local", quiet_s=0)
    with ExitStack() as stack, Uploader(settings, open_destination(data, stack)[2]) as uploader:
        uploader.poll()
    Rig(rig.database, bucket, rig.work, rig.copies).reconciler.find_new_uploads()
    assert (uploader.sent_scans, sorted(scan["file"] for scan in rig.scans().values())) == (1, ["A.ndpi", "B.ndpi"])


def test_nothing_is_erased_or_lost_in_the_middle_of_a_move(rig, data, bucket, tiny):
    first, second = sorted(rig.upload(tiny, accession=name, sha256=name.lower() * 64) for name in "AB")
    slide_bucket.adopt_bucket(data, bucket, is_live=True)
    bucket.create(slide_object(second, 0), b"left by another tool")
    with pytest.raises(RefusedError, match="differs from the original"):
        prepare_bucket(data, rig.database, "")
    assert FolderStore(data.slides).names(SLIDES) == [slide_object(second, 0)]
    assert "Start `cytotriage serve`" in run("erase", "A", "--reason=Asked", "--yes", "--data", data.root, status=2)
    bucket.delete(slide_object(second, 0))
    prepare_bucket(data, rig.database, "")
    assert [bucket.read(slide_object(each, 0)) for each in (first, second)] == [tiny.read_bytes()] * 2


def test_an_erasure_that_the_move_overtakes_is_finished_in_the_bucket(rig, data, bucket, tiny, monkeypatch):
    rig.upload(tiny, accession="A")
    monkeypatch.setattr("click.confirm", lambda *_, **__: prepare_bucket(data, rig.database, bucket.address))
    assert "Files are left to delete" in run("erase", "A", "--reason=Asked", "--data", data.root, status=1)
    assert len(stored(bucket)) == 2
    run("expire", "--data", data.root)
    assert stored(bucket) == []


def test_only_an_empty_bucket_or_a_copy_of_its_own_is_taken(moved, data, bucket, outside):
    other, taken = new_folder(outside / "other"), new_folder(outside / "taken")
    taken.create(slide_bucket.OWNER, b"folder another")
    for store, cause in (other, "first copy every object"), (taken, "is not the bucket of"):
        with pytest.raises(RefusedError, match=cause):
            prepare_bucket(data, moved.database, store.address)
    other.create(slide_object("a", 0), b"a cluster's")
    with pytest.raises(RefusedError, match="holds other slides"):
        prepare_bucket(data, moved.database, other.address)
    assert data.bucket == bucket.address
    prepare_bucket(data, moved.database, str(shutil.copytree(bucket.address, outside / "copy")))
    assert stored(open_store_of(data)) == stored(bucket) and data.bucket == str(outside / "copy")


@pytest.mark.parametrize("place", ["store", "store/slides", "cache", "."])
def test_the_data_folder_is_not_taken_for_its_own_bucket(rig, data, outside, place):
    """The move would delete each slide as its own copy, and `serve` deletes other things there too."""
    (data.root / place).mkdir(parents=True, exist_ok=True)
    (outside / "link").symlink_to(data.root / place)
    with pytest.raises(RefusedError, match="lies in the data folder"):
        prepare_bucket(data, rig.database, str(outside / "link"))
    assert not data.bucket


def test_nor_is_a_share_that_the_data_folder_links_to(rig, data, outside):
    FolderStore(data.slides).identify()
    data.slides.symlink_to(shutil.move(data.slides, outside / "share"))
    with pytest.raises(RefusedError, match="lies in the data folder"):
        prepare_bucket(data, rig.database, str(outside / "share"))


def test_an_analysis_that_has_begun_ends_in_a_bucket_that_has_generations(rig, data, cloud, tiny):
    scan_id = rig.upload(tiny)
    rig.worker().run_one()
    prepare_bucket(data, rig.database, cloud.bucket)
    Rig(rig.database, open_store_of(data), rig.work, rig.copies).drain()
    assert_same_as_analyze(rig.scan(scan_id), tiny)


@also_on_s3
def test_an_erasure_deletes_what_a_killed_upload_left_of_its_slide(moved, data, bucket):
    (scan_id,) = moved.scans()
    own, other = (Upload(slide_object(each, 1), 9 << 20, 0) for each in (scan_id, new_id()))
    sessions = {upload: bucket.start_upload(upload) for upload in (own, other)}
    for upload, session in sessions.items():
        bucket.continue_upload(upload, session, Chunk(0, bytes(8 << 20)))
    run("erase", "A", "--reason=Asked", "--yes", "--data", data.root)
    with pytest.raises(SessionLostError):
        bucket.continue_upload(own, sessions[own], Chunk())
    assert bucket.continue_upload(other, sessions[other], Chunk()).committed_bytes == 8 << 20


def test_an_erasure_deletes_what_a_killed_move_left_of_its_slide(rig, data, bucket, tiny, outside, monkeypatch):
    rig.upload(tiny, accession="A")
    slide_bucket.adopt_bucket(data, bucket, is_live=True)
    with monkeypatch.context() as killed, pytest.raises(SystemExit):
        killed.setattr(Path, "replace", lambda *_: sys.exit())
        killed.setattr(Path, "unlink", lambda *_, **__: None)
        prepare_bucket(data, rig.database, "")
    prepare_bucket(data, rig.database, "")
    assert [path.read_bytes() for path in outside.glob("share/.partial/*")] == [tiny.read_bytes()]
    run("erase", "A", "--reason=Asked", "--yes", "--data", data.root)
    assert not [*outside.glob("share/.partial/*")]


def test_with_its_share_away_serve_starts_and_no_erasure_seems_to_work(moved, data, outside, capsys):
    (outside / "share").rename(outside / "away")
    (outside / "share").mkdir()
    prepare_bucket(data, moved.database, str(outside / "share"))
    assert "is not mounted" in capsys.readouterr().out
    with pytest.raises(TransientError):
        open_store_of(data).create("a", b"")
    assert "is not mounted" in run("erase", "A", "--reason=Asked", "--yes", "--data", data.root, status=1)
    assert (len(moved.scans(accession="A")), [*(outside / "share").iterdir()]) == (1, [])
    assert "It has no slides" in run("backup", outside / "backups", "--data", data.root, "--bucket", "")


def test_a_live_restore_returns_to_the_bucket_and_finds_later_scans(moved, data, bucket, outside, tiny):
    run("backup", outside / "backups", "--data", data.root, "--bucket", "")
    assert stored(FolderStore(outside / "backups/store")) == []
    moved.upload(tiny, accession="B", sha256="b" * 64)
    said = run("restore", outside / "backups", "--data", outside / "restored", "--live")
    assert "Later scans in storage, to be analysed: 1" in said
    assert DataFolder(outside / "restored").bucket == bucket.address


def test_a_practice_copy_never_gets_the_originals_bucket(moved, data, bucket, outside):
    run("backup", backups := outside / "backups", "--data", data.root)
    before, practice = stored(bucket), DataFolder(outside / "practice")
    run("restore", backups, "--data", practice.root)
    assert (practice.bucket, stored(FolderStore(practice.slides))) == ("", before)
    with closing(Database(practice.database)) as database, pytest.raises(RefusedError, match="practice copy"):
        prepare_bucket(practice, database, bucket.address)
    assert "practice copy" in run("restore", backups, "--data", outside / "a", "--bucket", bucket.address, status=2)
    own = new_folder(outside / "own")
    run("restore", backups, "--data", outside / "b", "--bucket", own.address)
    assert stored(own) == before
    for root in practice.root, outside / "b":
        run("erase", "A", "--reason=Practice", "--yes", "--data", root)
    assert (stored(bucket), stored(own)) == (before, [])


@pytest.mark.slow
def test_the_guide(dialect, tmp_path, tiny):
    (share := tmp_path / "mnt/slides").mkdir(parents=True)
    with Terminal(tmp_path) as terminal:
        terminal.run(to_run("storage.md", "cytotriage serve"), more={"serve": "--quiet-s=0.2"})
        shutil.copyfile(tiny, (data := DataFolder(tmp_path / "srv/cytotriage")).incoming / "a.ndpi")
        wait_until(lambda: terminal.serve.events("scan analysed"), 240, "the scan's analysis")
    assert (len(stored(FolderStore(share))), stored(FolderStore(data.slides))) == (2, [])
