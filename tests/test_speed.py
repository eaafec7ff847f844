"""What keeps the interfaces quick, checked without a clock. The times are in benchmarks/interfaces."""

import csv
import io
import json
import re
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime

import pytest
from click.testing import CliRunner
from sqlalchemy import event, insert, select

from benchmarks.interfaces.__main__ import without_a_row
from cytotriage.cases import audit, audit_search
from cytotriage.cases.db.case_tables import Analysis, Case, Scan
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import AuditEvent
from cytotriage.cases.migrating import migrate_database
from cytotriage.cases.staining import runs
from cytotriage.cli import console, main
from cytotriage.tables import parse_table
from tests.cases.quality.records import MONDAY_AT, Records

EVERY_HELP = """
import contextlib, io, sys
at_start = {*sys.modules}
import click
from cytotriage.cli import main

def ask(command, *words):
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        main([*words, "--help"], standalone_mode=False)
    assert "Usage:" in shown.getvalue()
    for word, each in getattr(command, "commands", {}).items():
        ask(each, *words, word)

ask(main)
print(*sorted({name.partition(".")[0] for name in {*sys.modules} - at_start} - sys.stdlib_module_names))
"""


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "cytotriage.db")) as opened:
        migrate_database(opened)
        yield opened


def test_every_command_method_and_page_is_timed():
    assert not without_a_row()


def test_no_help_loads_a_library_but_click():
    loaded = subprocess.run([sys.executable, "-c", EVERY_HELP], capture_output=True, text=True, check=True).stdout
    assert [name for name in loaded.split() if not name.startswith("_")] == ["click", "cytotriage"]


def test_listing_more_slides_takes_no_more_reads_and_keeps_each_its_own_call(database):
    records, calls, reads = Records(), ["positive", "negative", "unsatisfactory"] * 11, []
    for number, call in enumerate(calls):
        records.scan(call, case_id=records.case(f"C{number}", "to_read"))
        reasons = ["too_few_cells"] * (call == "unsatisfactory")
        records.rows[Analysis][-1]["result"] = {"call": call, "reasons": reasons, "qc": {}}
    records.store(database)
    event.listen(database.engine, "before_cursor_execute", lambda *given: reads.append(given[2].startswith("SELECT")))

    def reads_to_list(run, numbers):
        reads.clear()
        with database.writing() as session:
            runs.save_runs(session, "test", {run: runs.RunList(is_control={f"C{n}": False for n in numbers})})
        return sum(reads)

    assert reads_to_list("A", range(3)) == reads_to_list("B", range(3, 33)) > 0
    with database.reading() as session:
        found = session.execute(select(Case.machine_call, Scan.run_id).join(Scan).order_by(Case.id)).all()
    assert found == [*zip(calls, [1] * 3 + [2] * 30, strict=True)]


def test_the_audit_export_says_what_the_api_says(database, monkeypatch):
    monkeypatch.setattr(audit, "_EXPORT_PAGE", 2)
    details = [{}, {"reason": 'Müller said "no",\nsee \\u00fc'}, {"shown": [1, 2]}, {"reason": "🔬"}]
    events = [
        {"at": MONDAY_AT + after_s, "actor": "=anna", "action": "claim", "case_id": case_id, "detail": detail}
        for after_s, case_id, detail in zip([0, 0.05, 0.9996, 86_399.123], [None, 1, 2, 0], details, strict=True)
    ]
    with database.writing() as session:
        session.add(Case(id=1, accession="C-1"))
        session.execute(insert(AuditEvent), events)
        expected = [
            [each.at.ToJsonString(), "'=anna", "claim", str(each.case_id or ""), each.accession, "", each.detail]
            for _, each in audit_search.page(session, 10, None)
        ]
    shares = []
    text = "".join(audit.export(database, shares.append)).removeprefix("\ufeff")
    assert [*csv.reader(io.StringIO(text))] == [[*audit.COLUMNS], *expected]
    assert shares == [0.25, 0.75]


def test_results_can_begin_at_a_local_day(database, tmp_path):
    records, midnight_at = Records(), datetime(2026, 3, 2).timestamp()
    for after_s in -1, 0, 86_400:
        records.scan(at=midnight_at + after_s, case_id=records.case(f"C{after_s}"), state="waiting")
    records.store(database)
    listed = CliRunner().invoke(main, ["results", f"--data={tmp_path}", "--since=2026-03-02", "--json"]).stdout
    assert [json.loads(line)["accession"] for line in listed.splitlines()] == ["C0", "C86400"]


def test_silent_work_shows_its_seconds_until_it_ends(capsys, monkeypatch):
    monkeypatch.setattr(console, "_TICK_S", 0.005)
    monkeypatch.setattr(console, "_LOG_EVERY_S", 0)
    with pytest.raises(OSError), console.ProgressLine().ticking("copying"):
        while not (shown := capsys.readouterr().err):
            time.sleep(0.005)
        raise OSError
    capsys.readouterr()
    time.sleep(0.03)
    assert re.match(r"copying: \d+ s\n", shown)
    assert not capsys.readouterr().err


def test_a_long_column_is_split_in_pieces_without_losing_a_cell():
    cells = [("", "x", "y" * 40_000)[number % 2 + (number % 9000 == 1)] for number in range(40_001)]
    column = parse_table("\n".join(["id,note", *(f"P,{cell}" for cell in cells)]).encode(), "t", ["note"]).column(
        "note"
    )
    assert column.cells == [column.texts[code] for code in column.codes] == cells
