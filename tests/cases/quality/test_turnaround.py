from dataclasses import astuple

from cytotriage.study.programme.turnaround import turnaround
from tests.cases.quality.records import DAY_S, HOUR_S, MONDAY_AT, NEGATIVE


def test_unfinished_work_lengthens_the_percentiles():
    finished = [(0, taken_s) for taken_s in range(1, 21)]
    assert astuple(turnaround(finished, 100)) == (20, 0, 10, 18)
    assert astuple(turnaround(finished + [(0, None)] * 10, 100)) == (20, 10, 15, None)
    assert astuple(turnaround(finished + [(100, None)] * 10, 100)) == (20, 10, 10, 18)
    assert astuple(turnaround(finished[:5], 100)) == (5, 0, 3, None)
    assert astuple(turnaround(finished[:4], 100)) == (4, 0, None, None)
    assert astuple(turnaround([], 100)) == (0, 0, None, None)


def test_it_runs_from_the_first_scan_to_the_first_released_report(records, report_of):
    for hours in range(1, 7):
        records.scan(NEGATIVE, case_id=(case_id := records.case()), takes_s=10 * hours)
        records.scan(NEGATIVE, case_id=case_id, at=MONDAY_AT + 600, takes_s=100)
        records.sign(case_id, "reviewer-1", NEGATIVE, NEGATIVE, MONDAY_AT + 900, outcome="to_reread")
        records.sign(case_id, "reviewer-2", NEGATIVE, NEGATIVE, MONDAY_AT + hours * HOUR_S, "reread")
        records.sign(case_id, "reviewer-2", NEGATIVE, NEGATIVE, MONDAY_AT + DAY_S, "amend")
    records.scan(None, case_id=records.case(status="analysing"), state="running", takes_s=None)
    older = records.case(status="to_read", status_at=MONDAY_AT - DAY_S)
    records.scan(NEGATIVE, case_id=older, at=MONDAY_AT - DAY_S)
    records.scan(None, case_id=older, state="failed")
    records.scan(NEGATIVE, NEGATIVE, takes_s=9 * DAY_S)
    records.scan(NEGATIVE, scanned_at=0)
    records.case(status="awaiting_scan")
    report = report_of(records)
    assert astuple(report.to_analysis) == (13, 1, 100, None)
    assert astuple(report.to_report) == (6, 1, 4 * HOUR_S, None)
    assert [(each.status, each.cases) for each in report.open] == [("analysing", 1), ("to_read", 1)]
    assert round(report.open[1].longest_s - report.open[0].longest_s) == DAY_S
    for note, words in zip(report.notes, ("1 scan refused or failed", "clock"), strict=True):
        assert words in note
