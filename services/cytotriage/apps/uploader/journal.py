"""An SQLite journal of finished and unfinished uploads. Each change reaches the disk before the work goes on."""

import hashlib
import json
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from enum import Enum, auto
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock, Timeout

from cytotriage.apps.uploader.grouping import FileHints, FileStamp
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.runtime.logs import describe
from cytotriage.runtime.storage.manifest import new_id

FORMAT_VERSION = 1
RECHECK_FOR_S = 86_400

# Paths and stamps are JSON, which can hold an undecodable name and an mtime beyond 64 bits.
_SCHEMA = f"""
BEGIN;
CREATE TABLE scans (id TEXT PRIMARY KEY, destination TEXT, path TEXT, sha256 TEXT, is_refused INT, is_sent INT);
CREATE INDEX scans_by_checksum ON scans (sha256);
CREATE INDEX unsent_scans ON scans (path) WHERE NOT is_sent;
CREATE TABLE sessions (scan_id TEXT REFERENCES scans ON DELETE CASCADE, object TEXT PRIMARY KEY, url TEXT);
CREATE TABLE sent_files (destination TEXT, path TEXT, stamp TEXT, recheck_until REAL, PRIMARY KEY (destination, path));
CREATE TABLE contents (path TEXT PRIMARY KEY, stamp TEXT, contents TEXT);
CREATE TABLE openings (files TEXT PRIMARY KEY, count INT);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_DISK_ERRORS = tuple(f"SQLITE_{name}" for name in ("IOERR", "FULL", "READONLY", "CANTOPEN", "BUSY", "LOCKED", "PERM"))


class JournalError(TransientError):
    """The journal's disk is full or failing."""


class UploadState(Enum):
    UNSENT = auto()
    SENT_INCOMPLETE = auto()
    """Recently sent incomplete, so it is rechecked: a preallocated file can be finished with the same mtime."""
    SETTLED = auto()


class JournalScan(NamedTuple):
    id: str
    is_sent: bool


class Journal:
    """Records what was sent to each destination. Safe to use from several threads."""

    def __init__(self, path: Path, destination: str) -> None:
        self._destination, self._lock = destination, threading.Lock()
        self.path = path.resolve()
        with ExitStack() as resources:
            self._database = _open(path, resources)
            with self._transaction() as database:
                query = "SELECT path, stamp, recheck_until FROM sent_files WHERE destination = ?"
                rows = database.execute(query, [destination])
                self._sent = {json.loads(path): (_stamp(stamp), until) for path, stamp, until in rows}
                mounts = database.execute("SELECT point, kind FROM mounts")
                self.mounts: dict[Path, str] = {Path(json.loads(point)): kind for point, kind in mounts}
                """The type of each mounted file system on which the watched folder has had files."""
            self._resources = resources.pop_all()

    def close(self) -> None:
        with self._lock:
            self._resources.close()

    def standing(self, files: Mapping[str, FileStamp]) -> UploadState:
        """Returns whether these files have been sent. A slide that has only lost files does not count as new."""
        standing = UploadState.SETTLED
        for path, stamp in files.items():
            sent_stamp, recheck_until = self._sent.get(path, (None, 0))
            if not sent_stamp and (erased := self._sent.get(hashed_path(path, stamp))):
                sent_stamp, recheck_until = stamp, erased[1]
            if sent_stamp != stamp:
                return UploadState.UNSENT
            if recheck_until and time.time() < recheck_until:
                standing = UploadState.SENT_INCOMPLETE
        return standing

    def begin(self, path: str, sha256: str, *, is_refused: bool, has_moved_from: Callable[[str], bool]) -> JournalScan:
        """Returns the scan that these bytes already have, at this path or before a move, or starts a new scan."""
        same_bytes = self._destination, sha256, is_refused
        with self._transaction() as database:
            query = "SELECT id, is_sent, path FROM scans WHERE destination = ? AND sha256 = ? AND is_refused = ?"
            earlier = database.execute(query, same_bytes).fetchall()
        for scan_id, is_sent, earlier_path in earlier:
            if json.loads(earlier_path) == path or has_moved_from(json.loads(earlier_path)):
                return JournalScan(scan_id, bool(is_sent))
        scan = JournalScan(new_id(), is_sent=False)
        with self._transaction() as database:
            place = self._destination, json.dumps(path)
            database.execute("DELETE FROM scans WHERE destination = ? AND path = ? AND NOT is_sent", place)
            database.execute("INSERT INTO scans VALUES (?, ?, ?, ?, ?, 0)", [scan.id, *place, sha256, is_refused])
        return scan

    def finish(self, scan_id: str, files: Mapping[str, FileStamp], *, is_whole: bool) -> None:
        until = 0 if is_whole else time.time() + RECHECK_FOR_S
        rows = [(self._destination, json.dumps(path), json.dumps(stamp), until) for path, stamp in files.items()]
        with self._transaction() as database:
            database.execute("UPDATE scans SET is_sent = 1 WHERE id = ?", [scan_id])
            database.execute("DELETE FROM sessions WHERE scan_id = ?", [scan_id])
            database.executemany("REPLACE INTO sent_files VALUES (?, ?, ?, ?)", rows)
        self._sent |= {path: (stamp, until) for path, stamp in files.items()}

    def crashes(self, files: Mapping[str, FileStamp]) -> int:
        """Returns how many processes in a row have died inside `opening` for these files."""
        with self._transaction() as database:
            row = database.execute("SELECT count FROM openings WHERE files = ?", [_key(files)]).fetchone()
        return row[0] if row else 0

    @contextmanager
    def opening(self, files: Mapping[str, FileStamp]) -> Iterator[None]:
        with self._transaction() as database:
            database.execute(
                "INSERT INTO openings VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1", [_key(files)]
            )
        try:
            yield
        finally:
            with self._transaction() as database:
                database.execute("DELETE FROM openings WHERE files = ?", [_key(files)])

    def read_session(self, object_name: str) -> str | None:
        with self._transaction() as database:
            row = database.execute("SELECT url FROM sessions WHERE object = ?", [object_name]).fetchone()
        return row[0] if row else None

    def save_session(self, scan_id: str, object_name: str, url: str | None) -> None:
        with self._transaction() as database:
            database.execute("REPLACE INTO sessions VALUES (?, ?, ?)", [scan_id, object_name, url])

    def read_contents(self) -> dict[str, tuple[FileStamp, FileHints]]:
        found = {}
        with self._transaction() as database:
            for path, stamp, contents in database.execute("SELECT path, stamp, contents FROM contents"):
                found[json.loads(path)] = _stamp(stamp), _contents(contents)
        return found

    def save_contents(self, found: Mapping[str, tuple[FileStamp, FileHints]]) -> None:
        """Caches files' hints. A file outside any slide is keyed by a hash, since erasure would miss its name."""
        kept = {
            hashed_path(path) if contents == FileHints() else path: (stamp, contents)
            for path, (stamp, contents) in found.items()
            if hashed_path(path, stamp) not in self._sent
        }
        rows = [tuple(map(json.dumps, (path, *rest))) for path, rest in kept.items()]
        with self._transaction() as database:
            database.executemany("REPLACE INTO contents VALUES (?, ?, ?)", rows)

    def save_mounts(self, mounts: dict[Path, str]) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM mounts")
            database.executemany("INSERT INTO mounts VALUES (?, ?)", [(json.dumps(str(x)), mounts[x]) for x in mounts])
        self.mounts = mounts

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                with self._database:
                    yield self._database
            except sqlite3.Error as error:
                raise _unusable(error) from None


def forget(path: Path, scan_ids: Collection[str], file_names: Collection[str]) -> None:
    """Removes erased scans' file names from a journal, even one in use. The files still count as sent.

    Files are matched by name without their folder, since they may have moved. Another file of the same name only loses
    its name in the journal too.
    """
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path)) as database:
            with database:
                database.execute("BEGIN IMMEDIATE")
                _forget(database, scan_ids, file_names)
            database.execute("VACUUM")
    except sqlite3.Error as error:
        raise _unusable(error) from None


def _forget(database: sqlite3.Connection, scan_ids: Collection[str], file_names: Collection[str]) -> None:
    gone = [row for x in scan_ids for row in database.execute("DELETE FROM scans WHERE id = ? RETURNING path", [x])]
    database.executemany("DELETE FROM sessions WHERE scan_id = ?", [[each] for each in scan_ids])
    slides = [PurePosixPath(json.loads(path)) for (path,) in gone]
    names = {PurePosixPath(each).name for each in file_names} | {each.name for each in slides}
    folders = {each.stem for each in slides}  # in which MIRAX keeps a slide's other files

    def is_named(path: str) -> bool:
        return PurePosixPath(path).name in names or PurePosixPath(path).parent.name in folders

    for row_id, path, stamp in database.execute("SELECT rowid, path, stamp FROM sent_files").fetchall():
        if is_named(json.loads(path)):
            key = json.dumps(hashed_path(json.loads(path), _stamp(stamp)))  # which cannot be guessed without the stamp
            database.execute(
                "UPDATE OR REPLACE sent_files SET path = ?, stamp = '[0, 0]' WHERE rowid = ?", [key, row_id]
            )
    contents = [row for row in database.execute("SELECT path FROM contents") if is_named(json.loads(row[0]))]
    database.executemany("DELETE FROM contents WHERE path = ?", contents)
    database.execute("DELETE FROM contents WHERE contents = ?", [json.dumps(FileHints())])  # older releases kept names
    openings = [row for row in database.execute("SELECT files FROM openings") if any(map(is_named, json.loads(row[0])))]
    database.executemany("DELETE FROM openings WHERE files = ?", openings)


def hashed_path(path: str, stamp: FileStamp | None = None) -> str:
    return hashlib.sha256(json.dumps([path, stamp]).encode()).hexdigest()


def _open(path: Path, resources: ExitStack) -> sqlite3.Connection:
    try:
        # The journal holds file names and secret session URLs. SQLite's side files take the same mode.
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        resources.enter_context(FileLock(f"{path.resolve()}.lock", timeout=0, mode=0o600, thread_local=False))
        path.touch(0o600)
        database = resources.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise _refused(f"has format version {version}, from a newer cytotriage. Upgrade cytotriage.")
        if not version and database.execute("SELECT 1 FROM sqlite_schema").fetchone():
            raise _refused("is another program's database. Name another file.")
        path.chmod(0o600)
        database.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON")
        if not version:
            database.executescript(_SCHEMA)
        database.execute("CREATE TABLE IF NOT EXISTS mounts (point TEXT, kind TEXT)")  # earlier releases ignore it
        _check_integrity(database)
    except Timeout:
        raise _refused("is in use by another uploader. Stop that one, or give each folder its own journal.") from None
    except (OSError, sqlite3.Error, ValueError, TypeError) as error:
        if isinstance(error, OSError) or getattr(error, "sqlite_errorname", "").startswith(_DISK_ERRORS):
            raise _unusable(error) from None
        fix = "Restore it, or move it away to send every slide again."
        raise _refused(f"{path} is damaged, or is not one. {fix}") from None
    return database


def _check_integrity(database: sqlite3.Connection) -> None:
    """Reads every table now. Damage found later would stop the uploader at some slide, and look like a full disk."""
    if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        raise sqlite3.DatabaseError
    for (path,) in database.execute("SELECT path FROM scans"):
        json.loads(path)
    for path, stamp, until in database.execute("SELECT path, stamp, recheck_until FROM sent_files"):
        json.loads(path), _stamp(stamp), float(until)
    for path, stamp, contents in database.execute("SELECT path, stamp, contents FROM contents"):
        json.loads(path), _stamp(stamp), _contents(contents)
    for point, _ in database.execute("SELECT point, kind FROM mounts"):
        Path(json.loads(point))
    database.execute("SELECT files, count, scan_id, object, url FROM openings, sessions LIMIT 0")


def _key(files: Mapping[str, FileStamp]) -> str:
    return json.dumps(files, sort_keys=True)


def _stamp(text: str) -> FileStamp:
    size_bytes, mtime_ns = json.loads(text)
    return size_bytes, mtime_ns


def _contents(text: str) -> FileHints:
    series, named_files, is_certain = json.loads(text)
    return FileHints(series, tuple(named_files), is_certain)


def _refused(problem: str) -> RefusedError:
    return RefusedError(Refusal.BAD_INPUT, f"The journal {problem}")


def _unusable(error: Exception) -> JournalError:
    cause = getattr(error, "sqlite_errorname", None) or describe(error)
    return JournalError(f"The journal cannot be written: {cause}. Check its disk's free space, and its permissions.")
