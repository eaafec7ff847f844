"""Connects to PostgreSQL or SQLite, checks the schema's version, and has the helpers that queries share."""

import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    URL,
    Connection,
    Double,
    Engine,
    cast,
    create_engine,
    event,
    exc,
    func,
    inspect,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session
from sqlalchemy.pool import ConnectionPoolEntry

from cytotriage.cases.db.case_tables import Base
from cytotriage.cases.db.sqlite_file import SqliteFile, is_disk_error
from cytotriage.common.errors import Refusal, RefusedError, TransientError

REVISION = "0007"
MIGRATIONS = Path(__file__).parent / "migrations"
DAY_S = 86_400
_ROWS_AT_A_TIME = 500
# Allows for a renewal after `now` was read, and for machines whose clocks differ a little.
_DEADLINE_MARGIN = 2
_Value = TypeVar("_Value")
# A connection for each of the API's threads, so that threads that wait for a lock do not hold up readers.
_POOL = {"pool_size": 15, "max_overflow": 35, "pool_use_lifo": True}
# A request takes a connection several times, and a ping would double the round trips of a short query.
_PING_AFTER_S = 0.1
_POSTGRES = {
    "connect_timeout": 5,
    # Neither a peer that vanished nor a frozen worker may hold a connection, and its locks, for long.
    "keepalives_idle": 10,
    "tcp_user_timeout": 20_000,
    # The driver prepares repeated queries, and a plan made without the values doubles a search's time.
    "options": "-c idle_in_transaction_session_timeout=60s -c plan_cache_mode=force_custom_plan",
}
RESTORE_MARKER = "unfinished_restore"
"""An empty table that keeps every service and command out of a database until its restore has finished."""
_POSTGRES_DISK_FULL, _POSTGRES_READ_ONLY = "53100", "25006"
_SQLITE_SETUP = [
    f"PRAGMA {x}" for x in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON")
]


class UnwritableError(TransientError):
    """The database's disk is full, failing or read-only."""


class Database:
    """Opens sessions. An outage raises TransientError, and no error quotes a stored value."""

    def __init__(self, place: str | Path, connect: Callable[[SqliteFile], object] = SqliteFile.connect) -> None:
        """`place` is a PostgreSQL URL, or the path of an SQLite file, which `connect` opens."""
        self.file: SqliteFile | None = None
        if isinstance(place, Path):
            self.file = SqliteFile(place, *_SQLITE_SETUP)
            self.engine = _sqlite_engine(place, partial(connect, self.file))
        else:
            self.engine = _postgres_engine(place)
        self._writer = self.engine.execution_options(is_writing=True)
        self._autocommit = (
            self.engine if isinstance(place, Path) else self.engine.execution_options(isolation_level="AUTOCOMMIT")
        )

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with _translating_errors(), Session(self.engine) as session:
            yield session

    @contextmanager
    def querying(self) -> Iterator[Session]:
        """Opens a session for short reads. PostgreSQL gets no transaction, which saves two round trips."""
        with _translating_errors(), Session(self._autocommit) as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """Opens a transaction, which is committed when the block ends."""
        with _translating_errors(), Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def require_current(self) -> None:
        with self.reading() as session:
            revision = _revision(session)  # read first: a restore writes its marker before the revision
            if inspect(session.connection()).has_table(RESTORE_MARKER):
                fix = "If it was cut short, restore again into an empty database."
                raise TransientError(f"A restore into this database has not finished. {fix}")
            if revision != REVISION:
                raise TransientError("The database is new, or of an earlier release. Run `cytotriage migrate`.")

    def migrate(self, revision: str = REVISION) -> None:
        """Upgrades the schema in one transaction, so a failure leaves the database as it was."""
        with self.writing() as session:
            lock(session, "migration")
            if (stored_revision := _revision(session)) != revision:
                from alembic import command, config  # slow to load, and rarely needed

                settings = config.Config(attributes={"connection": session.connection()})
                settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
                command.upgrade(settings, revision)
                if stored_revision and revision == REVISION:
                    from cytotriage.cases.status import refresh_all_cases  # it imports this module

                    refresh_all_cases(session)

    def close(self) -> None:
        self.engine.dispose()


def lock(session: Session, key: str) -> None:
    """Takes a named lock until the transaction ends. SQLite needs none, since it has one writer at a time."""
    if _is_postgres(session):
        session.execute(select(func.pg_advisory_xact_lock(int(hashlib.sha256(key.encode()).hexdigest()[:15], 16))))


def clock(session: Session) -> Any:
    """Returns the database's time in seconds since 1970, since the clocks of its clients may differ."""
    return cast(func.date_part("epoch", func.statement_timestamp()), Double) if _is_postgres(session) else time.time()


def in_parts(values: Sequence[_Value]) -> Iterator[Sequence[_Value]]:
    """Splits values into batches. A query takes only so many, and a long transaction holds up other writers."""
    return (values[start : start + _ROWS_AT_A_TIME] for start in range(0, len(values), _ROWS_AT_A_TIME))


def grouped(rows: Iterable[_Value], column: str) -> dict[Any, list[_Value]]:
    """Groups rows by a column. A value that no row has gives an empty list."""
    groups = defaultdict(list)
    for row in rows:
        groups[getattr(row, column)].append(row)
    return groups


def insert_into(session: Session, table: type[Base]) -> postgresql.Insert | sqlite.Insert:
    """Returns an INSERT that supports ON CONFLICT. A violated constraint would put the row in the server's log."""
    return postgresql.insert(table) if _is_postgres(session) else sqlite.insert(table)


def _is_postgres(session: Session) -> bool:
    return session.get_bind().dialect.name == "postgresql"


def _revision(session: Session) -> str | None:
    if not inspect(session.connection()).has_table("alembic_version"):
        return None
    revision: str | None = session.scalar(text("SELECT version_num FROM alembic_version"))
    if revision and revision > REVISION:
        raise RefusedError(Refusal.BAD_INPUT, "The database was written by a later release. Upgrade cytotriage.")
    return revision


def _postgres_engine(address: str) -> Engine:
    try:
        url = make_url(address)
    except (exc.ArgumentError, ValueError):
        url = None
    if not url or url.get_backend_name() not in ("postgres", "postgresql"):
        raise RefusedError(Refusal.BAD_INPUT, "The database's URL must look like postgresql://user:password@host/name.")
    if "@" in (url.host or ""):  # the driver's error would quote the rest of the password
        raise RefusedError(Refusal.BAD_INPUT, "In the database's URL, write the password's @ as %40.")
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={name: value for name, value in _POSTGRES.items() if name not in url.query},
        hide_parameters=True,
        **_POOL,
    )

    @event.listens_for(engine, "checkin")
    def note_use(_: object, entry: ConnectionPoolEntry) -> None:
        entry.info["used_at"] = time.monotonic()

    @event.listens_for(engine, "checkout")
    def ping_if_idle(connection: Any, entry: ConnectionPoolEntry, _: object) -> None:
        try:
            if time.monotonic() - entry.info.get("used_at", math.inf) > _PING_AFTER_S:
                engine.dialect.do_ping(connection)
        except engine.dialect.loaded_dbapi.Error:
            raise exc.InvalidatePoolError from None  # the pool then connects afresh

    return engine


def _sqlite_engine(path: Path, connect: Callable[[], object]) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(path)), creator=connect, hide_parameters=True, **_POOL)

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once if another wrote meanwhile, so writers take the lock first.
        is_writing = connection.get_execution_options().get("is_writing")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if is_writing else "BEGIN")

    return engine


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError:
        raise TransientError("The database is too busy to give a connection.") from None
    except exc.DBAPIError as error:
        # The bare DatabaseError is SQLite's for a file that is not a database.
        is_outage = isinstance(error, exc.OperationalError | exc.InterfaceError) or type(error) is exc.DatabaseError
        state = getattr(error.orig, "sqlstate", None)
        is_unwritable = is_disk_error(error.orig) or state in (_POSTGRES_DISK_FULL, _POSTGRES_READ_ONLY)
        if not (is_outage or is_unwritable or error.connection_invalidated):
            raise
        cause = str(error.orig).partition("\n")[0]  # the later lines may quote rows
        raise (UnwritableError if is_unwritable else TransientError)(
            f"The database cannot be used ({cause})."
        ) from None


def has_passed(deadline: Any, now: Any, longest_s: float) -> Any:
    """Returns whether a deadline is over. It works on numbers and on columns.

    `longest_s` is the furthest ahead that the deadline is ever set. A deadline far beyond that came from a clock that
    ran fast, and counts as over.
    """
    return (deadline <= now) | (deadline > now + _DEADLINE_MARGIN * longest_s)
