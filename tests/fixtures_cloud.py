"""The emulator and the real servers. Under pytest-xdist each worker starts its own."""

import uuid

import pytest

from tests.emulator import Emulator
from tests.emulator.s3 import S3Emulator
from tests.stack.servers import PostgresServer, RedisServer


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    with Emulator(tmp_path_factory.mktemp("emulator")) as running:
        yield running


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3Emulator(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """Nothing kills this server, so it need not wait for the disk."""
    with PostgresServer(tmp_path_factory.mktemp("postgres"), "--fsync=off", "--full_page_writes=off") as server:
        yield server


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def cloud(emulator, monkeypatch):
    """Buckets and a subscription of the test's own, with Google's clients pointed at them."""
    yield from _provision(emulator, monkeypatch)


@pytest.fixture
def s3_cloud(s3, monkeypatch):
    """S3 buckets of the test's own, with boto3 pointed at them."""
    yield from _provision(s3, monkeypatch)


def _provision(emulator, monkeypatch):
    for variable, value in emulator.env.items():
        monkeypatch.setenv(variable, value)
    emulator.set_faults()
    provisioned = emulator.provision(f"test-{uuid.uuid4().hex[:12]}")
    emulator.reset_stats()
    yield provisioned
    emulator.set_faults()
    emulator.reset_stats()


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()
