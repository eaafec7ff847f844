"""Dumps and loads a cluster's database with pg_dump and pg_restore."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import inspect, text

from cytotriage.admin.backup.archive import ReportsDigest
from cytotriage.cases.db.database import RESTORE_MARKER, Database
from cytotriage.common.errors import Refusal, RefusedError, TransientError

DUMP = "database.dump"


def dump(database: Database, path: Path) -> ReportsDigest:
    """Dumps the database, and returns the digest of its signed reports from the same snapshot."""
    with database.reading() as session:
        session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
        session.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        moment = session.scalar(text("SELECT pg_export_snapshot()"))
        _run(database, "pg_dump", "--format=custom", f"--snapshot={moment}", f"--file={path}")
        return ReportsDigest.of(session)


def require_empty(database: Database) -> None:
    with database.reading() as session:
        if {*inspect(session.connection()).get_table_names()} - {RESTORE_MARKER}:
            fix = "Create an empty one, and do not migrate it."
            raise RefusedError(Refusal.CONFLICT, f"The database has tables, and a restore overwrites nothing. {fix}")


@contextmanager
def closed_to_services(database: Database) -> Iterator[None]:
    """Stops services from using a half-restored database, even after the restore has failed.

    They would otherwise send old reports, or show erased cases.
    """
    with database.writing() as session:
        session.execute(text(f"CREATE TABLE IF NOT EXISTS {RESTORE_MARKER} ()"))
    yield
    with database.writing() as session:
        session.execute(text(f"DROP TABLE {RESTORE_MARKER}"))


def load(database: Database, path: Path) -> None:
    """Loads a dump in a single transaction."""
    _run(database, "pg_restore", "--single-transaction", "--no-owner", "--no-acl", str(path.absolute()))


def _run(database: Database, program: str, *arguments: str) -> None:
    if not shutil.which(program):
        fix = "Install PostgreSQL's client, in the server's version or a later one."
        raise RefusedError(Refusal.NOT_FOUND, f"{program} is not on the PATH. {fix}")
    url = database.engine.url
    # The password goes into the environment, because anyone on this machine can read a command line.
    secret = url.password or url.query.get("password")
    address = url._replace(drivername="postgresql", password=None).difference_update_query(["password"])
    server, mark, query = address.render_as_string().partition("?")
    query = query.replace("+", "%20")  # libpq accepts only this form of a space
    command = [program, "--no-password", f"--dbname={server}{mark}{query}", *arguments]
    env = os.environ | ({"PGPASSWORD": str(secret)} if secret else {})
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        cause = done.stderr.partition("\n")[0]  # the later lines may quote rows
        raise TransientError(cause or f"{program} ended with status {done.returncode}.")
