"""What earlier releases stored must open. `released/` holds a sample of each format version; none is ever edited."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import LargeBinary, MetaData, text

import cytotriage.v1
from cytotriage.apps.uploader.journal import Journal, UploadState
from cytotriage.cases import audit_search
from cytotriage.cases.db import reading_tables  # noqa: F401
from cytotriage.cases.db.case_tables import Case, Scan
from cytotriage.cases.db.database import REVISION, Database
from cytotriage.cases.db.review_tables import Base
from cytotriage.cases.delivery.reports import find_report
from cytotriage.cases.migrating import MIGRATIONS, migrate_database
from cytotriage.cases.scans.listing import list_scans
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.runtime.storage.manifest import parse_manifest
from tests.conftest import REPOSITORY

RELEASED = Path(__file__).parent / "released"
# A revision that only corrects rows, or adds optional columns, shares the sample of the one before.
SAME_TABLES = dict.fromkeys(("0003", "0004", "0005", "0006", "0007", "0008", "0009", "0010", "0011", "0012"), "0002")


def upgrade(database, revision, sample):
    """Stores the sample in that revision's tables, and migrates them."""
    migrate_database(database, revision)
    with database.writing() as session:
        (schema := MetaData()).reflect(session.connection())
        for table in schema.sorted_tables:
            binary = {column.name for column in table.columns if isinstance(column.type, LargeBinary)}
            for row in sample["rows"].get(table.name, []):
                values = {name: bytes.fromhex(v) if name in binary else v for name, v in row.items() if v is not None}
                session.execute(table.insert().values(values))
    migrate_database(database)


def test_the_migrations_build_the_tables_as_they_are_declared(empty_database):
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == REVISION
    with pytest.raises(TransientError, match="cytotriage migrate"):
        empty_database.require_current()
    for _ in range(2):
        migrate_database(empty_database)
    with empty_database.reading() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


@pytest.mark.parametrize("revision", [each.revision for each in ScriptDirectory(str(MIGRATIONS)).walk_revisions()])
def test_a_released_database_opens_whole(empty_database, revision):
    sample = json.loads((RELEASED / f"database-{SAME_TABLES.get(revision, revision)}.json").read_bytes())
    upgrade(empty_database, revision, sample)
    for scan, expected in zip(list_scans(empty_database), sample["results"], strict=True):
        assert scan.items() >= expected.items()
    with empty_database.reading() as session:
        for signature in sample["rows"]["signatures"]:
            report, _ = find_report(session, signature["report_id"])
            assert (report.call, report.signatures[0].comment) == (signature["call"], signature["comment"])
        assert len(audit_search.page(session, 1000, None)) == len(sample["rows"]["audit_events"])


@pytest.mark.parametrize(("comment", "expected"), [("", "to_read"), ("Her cell is an overlap.", "signed")])
def test_an_upgrade_reopens_a_negative_that_passed_over_a_confirmed_cell(empty_database, comment, expected):
    sample = json.loads((RELEASED / "database-0002.json").read_bytes())
    sample["rows"]["users"].append(sample["rows"]["users"][0] | {"name": "colleague"})
    sample["rows"]["verdicts"][0]["user"] = "colleague"
    sample["rows"]["signatures"][0] |= {"call": "negative", "comment": comment}
    upgrade(empty_database, "0002", sample)
    with empty_database.reading() as session:
        assert session.scalar(text("SELECT status FROM cases WHERE id = 1")) == expected


def test_a_database_of_a_later_release_is_left_alone(empty_database):
    migrate_database(empty_database)
    with empty_database.writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(RefusedError, match="later release"):
        migrate_database(empty_database)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (path := tmp_path / "cytotriage.db").write_bytes(b"something else" * 100)
    with pytest.raises(TransientError, match="not a database"):
        migrate_database(Database(path))
    assert path.read_bytes() == b"something else" * 100


def test_a_released_manifest_opens():
    manifest = parse_manifest((RELEASED / "manifest-1.json").read_bytes())
    assert (manifest.conflicting_accessions, manifest.files[0].name) == (["C26-0002", "C26-0003"], "C26-0002_a.ndpi")


def test_a_released_journal_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal")) as database:
        database.executescript((RELEASED / "journal-1.sql").read_text())
    with closing(Journal(tmp_path / "journal", "gs://lab-slides")) as journal:
        assert journal.standing({"sent.ndpi": (9, 5)}) is UploadState.SETTLED
        assert journal.read_session("slides/half/0") == "http://127.0.0.1/session"
        resumed = journal.begin("half.ndpi", "b" * 64, is_refused=False, has_moved_from=bool)
    assert resumed == ("1d5a651ea1be54637ee14274a31e4062", False)


def test_the_generated_code_is_that_of_proto(tmp_path):
    sources = sorted(str(path.relative_to(REPOSITORY)) for path in REPOSITORY.glob("proto/cytotriage/v1/*.proto"))
    command = [
        sys.executable,
        "-m",
        "grpc_tools.protoc",
        "-Iproto",
        f"--python_out={tmp_path}",
        f"--pyi_out={tmp_path}",
    ]
    subprocess.run([*command, *sources], cwd=REPOSITORY, check=True)
    fresh, kept = (
        {path.name: path.read_bytes() for path in folder.glob("*_pb2.py*")}
        for folder in (tmp_path / "cytotriage/v1", Path(cytotriage.v1.__file__).parent)
    )
    assert fresh
    assert fresh == kept, "run `make proto`"


@pytest.mark.parametrize("has_twin", [False, True])
def test_an_upgrade_makes_every_dash_a_hyphen_but_joins_no_two_cases(empty_database, has_twin):
    sample = json.loads((RELEASED / "database-0002.json").read_bytes())
    rows = sample["rows"]
    rows["cases"][0]["accession"] = rows["scans"][1]["named_accession"] = "C26\u20101"
    rows["cases"] += [rows["cases"][0] | {"id": 99, "accession": "C26-1"}] * has_twin
    upgrade(empty_database, "0002", sample)
    with empty_database.reading() as session:
        case, scan = session.get(Case, rows["cases"][0]["id"]), session.get(Scan, rows["scans"][1]["id"])
        assert case.accession == scan.named_accession == ("C26\u20101" if has_twin else "C26-1")
