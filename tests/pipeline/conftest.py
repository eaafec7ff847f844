from contextlib import closing

import pytest

from cytotriage.apps import tiler
from cytotriage.cases.db.database import Database
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.runtime.storage.bucket_store import BucketStore
from cytotriage.runtime.storage.folder_store import FolderStore
from tests.pipeline.rig import Rig


@pytest.fixture
def empty_database(dialect, request, tmp_path):
    place = tmp_path / "cytotriage.db" if dialect == "sqlite" else request.getfixturevalue("postgres_url")
    with closing(Database(place)) as database:
        yield database


@pytest.fixture
def rig(dialect, migrated_database, tmp_path, request):
    """SQLite with folders, and PostgreSQL with buckets."""
    if dialect == "sqlite":
        stores = FolderStore(tmp_path / "store"), FolderStore(tmp_path / "work")
    else:
        cloud = request.getfixturevalue("cloud")
        stores = BucketStore(cloud.bucket), BucketStore(cloud.work_bucket)
    with LocalCopies(tmp_path / "cache", 1 << 30) as copies:
        yield Rig(migrated_database, *stores, copies)


@pytest.fixture
def a_task_a_band(monkeypatch):
    """Spreads a small slide as a full one is spread."""
    monkeypatch.setattr(tiler, "_PIXELS_A_PART", 1)


@pytest.fixture(scope="session")
def tiny(simulated):
    return simulated(diameter_mm=0.5, cells=40, ds_cells=2)[0]


@pytest.fixture(scope="session")
def tiny_unstained(simulated):
    return simulated(diameter_mm=0.5, cells=40, single_stain_fraction=0)[0]


cluster_only = pytest.mark.parametrize("dialect", ["postgres"], indirect=True)
embedded_only = pytest.mark.parametrize("dialect", ["sqlite"], indirect=True)
