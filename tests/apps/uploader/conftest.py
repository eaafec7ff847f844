import time

import pytest

from cytotriage.apps.uploader.destination import FolderDestination, StoreDestination
from cytotriage.runtime.storage.bucket_store import BucketStore
from cytotriage.runtime.storage.folder_store import FolderStore
from tests.apps.uploader.lab import Lab
from tests.slides.builders import ndpi, picture


@pytest.fixture
def lab(tmp_path):
    """Uploads to a folder. A test may set `on_created`, to act in the middle of an upload."""
    store = FolderStore(tmp_path / "store")
    lab = Lab(tmp_path, store, FolderDestination(store, lambda name: lab.on_created(name)))
    lab.created = []
    lab.on_created = lab.created.append
    return lab


@pytest.fixture
def cloud_lab(tmp_path, emulator, cloud, monkeypatch):
    """The uploader, and any child process, can only create objects. The test can read them."""
    store = BucketStore(cloud.bucket)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", emulator.create_only_url)
    return Lab(tmp_path, store, StoreDestination(BucketStore(cloud.bucket)))


@pytest.fixture(scope="session")
def large_slide(tmp_path_factory):
    """The bytes of a slide that takes several chunks."""
    return ndpi(tmp_path_factory.mktemp("large") / "a.ndpi", picture(2048, 1024, grain_px=2)).read_bytes()


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the clocks on, so that the real waits need not be sat out."""
    skipped_s = [0.0]
    for name in "monotonic", "time":
        monkeypatch.setattr(time, name, lambda clock=getattr(time, name): clock() + sum(skipped_s))  # noqa: B008
    return skipped_s.append
