"""Connects to PostgreSQL or SQLite, checks the schema's version, and has the helpers that queries share."""

import hashlib
import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Double, cast, create_engine, event, exc, func, inspect, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import URL, Connection, Engine, make_url
from sqlalchemy.orm import Session
from sqlalchemy.pool import ConnectionPoolEntry

from cytotriage.cases.db.case_tables import Base
from cytotriage.common.errors import Refusal, RefusedError, TransientError

REVISION = "0012"
DAY_S = 86_400
_ROWS_AT_A_TIME = 500
# Allows for a renewal after `now` was read, and for machines whose clocks differ a little.
_DEADLINE_MARGIN = 2
_Value = TypeVar("_Value")
# A connection for each of the API's threads, so that threads that wait for a lock do not hold up readers.
_MAX_CONNECTIONS, _KEPT_CONNECTIONS = 50, 15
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
BUSY_TIMEOUT_S = 30
_IN_MEMORY = "PRAGMA temp_store = MEMORY"  # temporary files may be on the full disk too
_DISK_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


class UnwritableError(TransientError):
    """The database's disk is full, failing or read-only."""


class SqliteFile:
    def __init__(self, path: Path, *setup: str) -> None:
        """Every writable connection runs the `setup` statements first."""
        self._path, self._setup = path, setup
        self._unlocked_at_ns: int | None = None

    def connect(self) -> sqlite3.Connection:
        return self._open("mode=rwc", *self._setup)

    def connect_or_read(self) -> sqlite3.Connection:
        """Connects, or on a full disk reads without locks. Call `require_unchanged` before trusting what was read.

        Even a reader makes files beside a database in WAL mode. If that fails, no service has the database open.
        """
        try:
            return self._open("mode=rw", _IN_MEMORY, *self._setup)
        except sqlite3.Error as error:
            if not is_disk_error(error):
                raise
        self._unlocked_at_ns = self._unlocked_at_ns or self._path.stat().st_mtime_ns
        log = self._path.with_name(f"{self._path.name}-wal")
        if log.exists() and log.stat().st_size:  # it holds the latest commits, which `immutable` would ignore
            return self._open("mode=ro&vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE", _IN_MEMORY)
        return self.connect_frozen()

    def connect_frozen(self) -> sqlite3.Connection:
        """Opens a file that nothing changes. This takes no lock, and makes no other file."""
        return self._open("immutable=1", _IN_MEMORY)

    def require_unchanged(self) -> None:
        if self._unlocked_at_ns not in (None, self._path.stat().st_mtime_ns):
            raise TransientError(f"{self._path} changed while it was read from a full or read-only disk. Try again.")

    def _open(self, query: str, *statements: str) -> sqlite3.Connection:
        address = f"{self._path.absolute().as_uri()}?{query}"
        connection = sqlite3.connect(address, BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, uri=True)
        try:
            connection.executescript("; ".join([*statements, "SELECT count(*) FROM sqlite_schema"]))
        except sqlite3.Error:
            connection.close()
            raise
        return connection


class Database:
    """Opens sessions. An outage raises TransientError, and no error quotes a stored value."""

    def __init__(
        self,
        place: str | Path,
        connect: Callable[[SqliteFile], object] = SqliteFile.connect,
        max_connections: int = _MAX_CONNECTIONS,
    ) -> None:
        """`place` is a PostgreSQL URL, or the path of an SQLite file, which `connect` opens."""
        self.file: SqliteFile | None = None
        kept = min(max_connections, _KEPT_CONNECTIONS)
        pool = {"pool_size": kept, "max_overflow": max_connections - kept, "pool_use_lifo": True}
        if isinstance(place, Path):
            self.file = SqliteFile(place, *_SQLITE_SETUP)
            self.engine = _sqlite_engine(place, partial(connect, self.file), pool)
        else:
            self.engine = _postgres_engine(place, pool)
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
            revision = stored_revision(session)  # read first: a restore writes its marker before the revision
            if inspect(session.connection()).has_table(RESTORE_MARKER):
                fix = "If it was cut short, restore again into an empty database."
                raise TransientError(f"A restore into this database has not finished. {fix}")
            if revision != REVISION:
                raise TransientError("The database is new, or of an earlier release. Run `cytotriage migrate`.")

    def close(self) -> None:
        self.engine.dispose()


def lock(session: Session, key: str) -> None:
    """Takes a named lock until the transaction ends. SQLite needs none, since it has one writer at a time."""
    if _is_postgres(session):
        session.execute(select(func.pg_advisory_xact_lock(int(hashlib.sha256(key.encode()).hexdigest()[:15], 16))))


def clock(session: Session) -> Any:
    """Returns the database's time in seconds since 1970, since the clocks of its clients may differ."""
    return cast(func.date_part("epoch", func.statement_timestamp()), Double) if _is_postgres(session) else time.time()


def batches(values: Sequence[_Value]) -> Iterator[Sequence[_Value]]:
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


def stored_revision(session: Session) -> str | None:
    if not inspect(session.connection()).has_table("alembic_version"):
        return None
    revision: str | None = session.scalar(text("SELECT version_num FROM alembic_version"))
    if revision and revision > REVISION:
        raise RefusedError(Refusal.BAD_INPUT, "The database was written by a later release. Upgrade cytotriage.")
    return revision


def _postgres_engine(address: str, pool: dict[str, int]) -> Engine:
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
        **pool,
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


def _sqlite_engine(path: Path, connect: Callable[[], object], pool: dict[str, int]) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(path)), creator=connect, hide_parameters=True, **pool)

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


def is_disk_error(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_ERRORS
