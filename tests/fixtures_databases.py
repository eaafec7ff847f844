"""Databases of either dialect. A migrated one is a copy of a template, which each process migrates once."""

import shutil
from contextlib import closing

import pytest

from cytotriage.cases.db.database import Database
from cytotriage.cases.migrating import migrate_database


def _migrated(place):
    with closing(Database(place)) as database:
        migrate_database(database)
    return place


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    return _migrated(tmp_path_factory.mktemp("template") / "cytotriage.db")


@pytest.fixture(scope="session")
def postgres_template(postgres):
    """The name of a migrated database."""
    return _migrated(postgres.create_database()).rpartition("/")[2]


@pytest.fixture(params=["sqlite", "postgres"])
def dialect(request):
    return request.param


@pytest.fixture
def migrated_database(dialect, request, tmp_path):
    template = request.getfixturevalue(f"{dialect}_template")
    if dialect == "sqlite":
        place = shutil.copyfile(template, tmp_path / "cytotriage.db")
    else:
        server = request.getfixturevalue("postgres")
        place = server.create_database(template)
        request.addfinalizer(lambda: server.drop_database(place))
    with closing(Database(place)) as database:
        yield database
