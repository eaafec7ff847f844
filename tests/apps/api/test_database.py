import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from sqlalchemy import func, select, text

from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import User
from cytotriage.cases.migrating import migrate_database
from tests.pipeline.conftest import cluster_only


@cluster_only
def test_a_connection_that_has_queried_still_rolls_back_and_a_dead_one_is_replaced(empty_database):
    migrate_database(empty_database)
    with empty_database.querying() as session:
        first_pid = session.scalar(select(func.pg_backend_pid()))
    with suppress(KeyError), empty_database.writing() as session:
        session.add(User(name="half-done", roles=""))
        assert session.scalar(select(func.pg_backend_pid())) == first_pid
        raise KeyError

    with empty_database.querying() as session:
        session.execute(text("SET idle_session_timeout = 50"))
    time.sleep(0.5)
    with empty_database.querying() as session:
        assert session.scalar(select(func.pg_backend_pid())) != first_pid
        assert session.scalar(select(User.name)) is None


def test_threads_share_the_connections_that_a_service_may_open(postgres_url):
    def backend(_):
        with database.reading() as session:
            return session.scalar(select(func.pg_backend_pid(), func.pg_sleep(0.05)))

    with closing(Database(postgres_url, max_connections=2)) as database, ThreadPoolExecutor(8) as pool:
        assert len({*pool.map(backend, range(8))}) <= 2
