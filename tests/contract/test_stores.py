"""Every kind of store keeps the same promises: a folder, a shared folder, the Cloud Storage emulator and MinIO."""

import io
import time
from random import Random

import google_crc32c
import pytest

from cytotriage.cli.doctor import cluster, stores
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.runtime.settings import Connections
from cytotriage.runtime.storage.folder_store import FolderStore, SharedFolderStore
from cytotriage.runtime.storage.opening import open_store
from cytotriage.runtime.storage.store import STREAMED_BYTES, StoredCopyError
from cytotriage.runtime.storage.uploads import Chunk, SessionLostError, Upload
from tests.emulator import Fault

CHUNK_BYTES = 8 << 20  # which suits every store
CONTENT = Random(1).randbytes(2 * CHUNK_BYTES + 5)
UPLOAD = Upload("slides/a/0", len(CONTENT), google_crc32c.value(CONTENT))
S3 = pytest.param("s3", marks=pytest.mark.beyond_pip)
buckets_only = pytest.mark.parametrize("kind", ["gs", S3])


@pytest.fixture(params=["folder", "shared folder", "gs", S3])
def kind(request):
    return request.param


@pytest.fixture
def store(kind, request, tmp_path):
    if kind == "folder":
        return FolderStore(tmp_path / "store")
    if kind == "shared folder":
        (tmp_path / "store").mkdir()
        return open_store(str(tmp_path / "store"))
    return open_store(f"{kind}://{request.getfixturevalue('cloud' if kind == 'gs' else 's3_cloud').bucket}")


@pytest.fixture
def server(kind, store, request):
    return request.getfixturevalue("emulator" if kind == "gs" else "s3")


def chunk(index):
    return Chunk(index * CHUNK_BYTES, CONTENT[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES])


def test_objects_are_created_once_read_listed_and_deleted(store):
    for name in "a/2", "a/1", "a/1x", "a/b/3", "ab/4":
        store.create(name, name.encode() * 2)
    store.create("a/1", b"is left alone")
    stored = store.stat("a/1")
    assert (store.read("a/1"), stored.size_bytes) == (b"a/1a/1", 6)
    assert abs(stored.created_at - time.time()) < 600
    assert store.read_range("a/1", stored.generation, 2, 3) == b"1a/"
    assert store.read_range("a/1", stored.generation, 4, 100) == b"/1"
    assert store.names("a/") == ["a/1", "a/1x", "a/2", "a/b/3"]
    assert (store.names("a/", start="a/2", limit=1), store.names("none/")) == (["a/2"], [])
    assert store.names("a/", start="a/1y", limit=5) == ["a/2", "a/b/3"]
    for _ in range(2):
        store.delete("a/1")
    for ask in (
        store.read,
        store.stat,
        lambda name: [*store.stream(name)],
        lambda name: store.read_range(name, stored.generation, 0, 1),
    ):
        with pytest.raises(StoredCopyError, match="a/1 is not in storage"):
            ask("a/1")


def test_objects_of_any_size_are_streamed_in_and_out(store, tmp_path):
    for size_bytes in 0, 1, STREAMED_BYTES, STREAMED_BYTES + 1:
        name, content = f"a/{size_bytes}", CONTENT[:size_bytes]
        for each in content, b"is left alone":
            (tmp_path / "source").write_bytes(each)
            store.copy_in(name, tmp_path / "source")
        assert b"".join(store.stream(name)) == content


def test_an_upload_goes_on_in_another_process_and_appears_only_when_whole(store):
    session = store.start_upload(UPLOAD)
    assert store.continue_upload(UPLOAD, session, Chunk()).committed_bytes == 0
    for _ in range(2):
        assert store.continue_upload(UPLOAD, session, chunk(0))[:2] == (CHUNK_BYTES, False)
    other = open_store(store.address)
    other.discard_unfinished(time.time() - 600)
    assert other.continue_upload(UPLOAD, session, Chunk()).committed_bytes == CHUNK_BYTES
    assert not other.continue_upload(UPLOAD, session, chunk(1)).is_finished
    assert store.names("slides/") == []
    assert other.continue_upload(UPLOAD, session, chunk(2)).is_finished
    assert b"".join(store.stream(UPLOAD.name)) == CONTENT
    assert store.start_upload(UPLOAD) is None


def test_an_upload_never_replaces_an_object_that_appeared_meanwhile(store):
    upload = Upload("slides/a/0", 6, google_crc32c.value(b"second"))
    session = store.start_upload(upload)
    store.create(upload.name, b"first")
    assert store.continue_upload(upload, session, Chunk(0, b"second")).is_finished
    assert store.read(upload.name) == b"first"


def test_a_chunk_is_read_once_and_in_pieces_so_that_a_rate_limit_holds(store):
    class Reader(io.BytesIO):
        def read(self, size=-1):
            sizes.append(len(piece := super().read(size)))
            return piece

    sizes = []
    store.continue_upload(UPLOAD, store.start_upload(UPLOAD), Chunk(0, CONTENT[:CHUNK_BYTES], Reader))
    assert (sum(sizes), max(sizes) < CHUNK_BYTES) == (CHUNK_BYTES, True)


def test_an_empty_file_can_be_uploaded(store):
    upload = Upload("slides/a/0", 0, 0)
    if session := store.start_upload(upload):
        assert store.continue_upload(upload, session, Chunk()).is_finished
    assert store.read(upload.name) == b""


@pytest.mark.parametrize("kind", ["shared folder", S3])
def test_old_unfinished_uploads_are_discarded(store):
    session = store.start_upload(UPLOAD)
    store.continue_upload(UPLOAD, session, chunk(0))
    store.discard_unfinished(time.time() + 600)
    with pytest.raises(SessionLostError):
        store.continue_upload(UPLOAD, session, Chunk())


@pytest.mark.parametrize("kind", ["shared folder", "gs"])
def test_an_upload_with_the_wrong_checksum_starts_again(store):
    upload = Upload("slides/a/0", 5, google_crc32c.value(b"right"))
    with pytest.raises(SessionLostError):
        store.continue_upload(upload, store.start_upload(upload), Chunk(0, b"wrong"))
    assert store.names("slides/") == []


@buckets_only
def test_bytes_that_change_on_their_way_in_leave_no_object(store, server):
    upload = Upload("slides/a/0", 5, google_crc32c.value(b"right"))
    session = store.start_upload(upload)
    server.set_faults(Fault("upload_corrupted"))
    with pytest.raises(TransientError, match="400"):
        store.create("slides/b/0", b"right")
    with pytest.raises(TransientError, match="400"):
        store.continue_upload(upload, session, Chunk(0, b"right"))
    assert store.names("slides/") == []


@buckets_only
def test_a_download_that_is_cut_is_repeated_and_still_checked(store, server):
    store.create("a", bytes(100_000))
    server.set_faults(Fault("download_cut", count=1))
    assert store.read("a") == bytes(100_000)
    server.set_faults(Fault("download_cut", count=1), Fault("download_flipped"))
    with pytest.raises(TransientError, match="corrupted"):
        store.read("a")
    with pytest.raises(TransientError, match="corrupted"):
        [*store.stream("a")]


@pytest.mark.parametrize("kind", ["gs"])
def test_a_session_cannot_name_another_host(store):
    upload = Upload("slides/a/0", 1, google_crc32c.value(b"a"))
    elsewhere = "file:///elsewhere?" + store.start_upload(upload).partition("?")[2]
    assert store.continue_upload(upload, elsewhere, Chunk(0, b"a")).is_finished


def test_a_scanners_s3_key_uploads_but_neither_reads_nor_deletes(s3, s3_cloud, monkeypatch):
    for variable, value in s3.create_only_env.items():
        monkeypatch.setenv(variable, value)
    store, upload = open_store(f"s3://{s3_cloud.bucket}"), Upload("slides/a/0", 1, google_crc32c.value(b"a"))
    assert store.continue_upload(upload, store.start_upload(upload), Chunk(0, b"a")).is_finished
    assert store.start_upload(upload) is None
    assert [each.grade for each in stores.uploader_rights(store.address)] == ["ok"]
    for forbidden in store.read, store.delete:
        with pytest.raises(TransientError, match="403 AccessDenied"):
            forbidden(upload.name)


def test_wrong_s3_settings_are_named(s3_cloud, monkeypatch):
    with pytest.raises(TransientError, match=r"s3://no-such-bucket failed \(404 NoSuchBucket\)") as raised:
        open_store("s3://no-such-bucket").read("a")
    assert not isinstance(raised.value, StoredCopyError)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(TransientError, match="403 SignatureDoesNotMatch"):
        open_store(f"s3://{s3_cloud.bucket}").names("a/")


@pytest.mark.parametrize("address", ["s3://", "s3://bucket/prefix", "https://example.org/bucket", "relative/folder"])
def test_an_address_of_no_store_is_refused(address):
    with pytest.raises(RefusedError, match="s3://NAME"):
        open_store(address)


def test_a_share_that_goes_away_is_not_taken_for_an_empty_store(tmp_path):
    (share := tmp_path / "share").mkdir()
    store = open_store(share.as_uri())
    assert isinstance(store, SharedFolderStore)
    store.create("a/1", b"a")
    share.rename(tmp_path / "away")
    share.mkdir()
    for use in store.read, store.delete, store.names, lambda name: store.create(name, b""):
        with pytest.raises(TransientError, match="is not mounted") as raised:
            use("a/1")
        assert not isinstance(raised.value, StoredCopyError)
    assert not [*share.iterdir()]
    (tmp_path / "away").replace(share)
    assert store.read("a/1") == b"a"
    with pytest.raises(TransientError, match="No such file"):
        open_store(str(tmp_path / "misspelt")).create("a", b"")


@pytest.mark.parametrize("kind", ["shared folder", S3])
def test_doctor_uses_a_store_to_check_it(store):
    connections = Connections(bucket=store.address, work_bucket=store.address)
    diagnoses = *stores.slide_bucket(connections), *stores.work_bucket(connections), *cluster.events(connections)
    assert [each.grade for each in diagnoses] == ["ok"] * 3
    assert store.names("doctor/") == []
    assert [each.grade for each in stores.uploader_rights(store.address)] == ["ok", "warning"]
