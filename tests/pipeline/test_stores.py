from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotriage.admin.installation import open_cluster_store
from cytotriage.common.errors import TransientError
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.stored_slides import BlockCache, ObjectSource
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.store import StoredCopyError
from cytotriage.slides import FileSource
from tests.stack.uploads import manifest_of


def test_a_failed_write_leaves_nothing(tmp_path):
    def chunks():
        yield b"half"
        raise OSError(28, "No space left on device")

    with pytest.raises(TransientError, match="No space left"):
        FolderStore(tmp_path).create_from("a/b", chunks())
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), max_size=8), st.sampled_from([1 << 15, 1 << 30]))
def test_ranges_are_right_whatever_the_cache_holds(tiny, ranges, cached_bytes):
    content, file = tiny.read_bytes(), manifest_of(tiny).files[0]
    source = ObjectSource(FolderStore(tiny.parent), tiny.name, 1, file, BlockCache(cached_bytes))
    for fractions in ranges:
        start, end = sorted(round(fraction * len(content)) for fraction in fractions)
        assert source.read_at(start, end - start) == content[start:end]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "source").write_bytes(bytes(1000))
    source = FileSource(tmp_path / "source")
    yield {"a.mrxs": source, "a/Data0000.dat": source}
    source.close()


def held_scans(root):
    return sorted(path.parent.name for path in root.rglob("a.mrxs"))


def test_the_cache_drops_the_copy_used_longest_ago_but_none_in_use(tmp_path, files):
    root = tmp_path / "cache"
    with LocalCopies(root, 6000) as copies, copies.copy_of("in-use", files):
        for scan_id in "old", "new", "old", "last":
            with copies.copy_of(scan_id, files) as path:
                assert path.with_suffix("").joinpath("Data0000.dat").stat().st_size == 1000
        assert held_scans(root) == ["in-use", "last", "old"]
    assert held_scans(root) == []


def test_threads_take_turns_in_a_small_cache(tmp_path, files):
    def use(index):
        with copies.copy_of(str(index % 3), files) as path:
            return len(held_scans(tmp_path / "cache")), path.stat().st_size

    with LocalCopies(tmp_path / "cache", 2000) as copies, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(use, range(30))) == {(1, 1000)}


def test_two_tilers_share_a_disk_and_a_slide_that_cannot_fit_names_the_option(tmp_path, files):
    with LocalCopies(tmp_path / "cache", 2000) as first, first.copy_of("a", files) as path:
        with LocalCopies(tmp_path / "cache", 1999) as second, pytest.raises(StoredCopyError, match="--cache-gib"):
            second.copy_of("a", files).__enter__()
        assert path.exists()


def test_a_service_that_starts_without_its_share_stores_nothing_on_the_wrong_disk(rig, tiny, tmp_path):
    for name in "share", "mount point":
        (tmp_path / name).mkdir()
    open_cluster_store(rig.database, str(tmp_path / "share")).create("a", b"first")
    rig.upload(tiny)
    with pytest.raises(TransientError, match="is not mounted"):
        open_cluster_store(rig.database, str(tmp_path / "mount point")).create("a", b"second")
    assert not [*(tmp_path / "mount point").iterdir()]
    assert open_cluster_store(rig.database, str(tmp_path / "share")).read("a") == b"first"
