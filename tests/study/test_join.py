"""The product's own results, joined to outcomes."""

import json
import shutil
from itertools import permutations

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from cytotriage import RefusedError, study_accuracy
from cytotriage.cli import main
from cytotriage.reports.slide.table import scans_csv
from cytotriage.runtime.storage.manifest import normal_accession
from cytotriage.tables import fold
from tests.study.conftest import command, lines_by_note

QUALITY = ("squamous_cells", "coverage", "out_of_focus_fraction", "obscured_fraction", "background_stain")


def analysed(call, cells=0, file="C1.ndpi", digest="a" * 64):
    """A line of `analyze --json`."""
    return (
        {"file": file, "call": call, "ds_cells": cells, "positive_tiles": cells, "borderline": False, "mpp": 0.46}
        | {"exhaustive": False, "software_version": "0", "reasons": [], "thick_groups": [], "slide": {"sha256": "0"}}
        | {"qc": dict.fromkeys(QUALITY, 0), "model": {"digest": digest}}
    )


def scan(state, cells=0, **fields):
    """A line of `results --json`."""
    line = {"file": "x.ndpi", "state": state, "accession": "C1", "earlier_calls": [], "conflicting_accessions": []}
    if state in ("refused", "failed"):
        line["error"] = {"reason": "corrupt", "message": ""}
    elif state in ("positive", "negative", "unsatisfactory"):
        line |= analysed(state, cells, "x.ndpi") | {"state": "analysed"}
    return line | fields


def written(path, lines):
    text = "".join(scans_csv(lines)) if path.suffix == ".csv" else "".join(f"{json.dumps(line)}\n" for line in lines)
    path.write_text(text, encoding="utf-8")
    return path


def results_of_one(outcomes, *results, **options):
    """The call and the count, or the notes that stand in for them."""
    study = study_accuracy(outcomes, "y", ["call", "ds_cells"], results=results, **options)
    (spread,) = study.distributions["ds_cells", "y"].categories or [None]
    absences = [note.code.removesuffix("_result") for note in study.notes if note.code.endswith("_result")]
    call = study.overall.tests["call"]
    return call.accuracy.counts.positives if call.patients else absences[0], spread.median if spread else absences[-1]


HELD = {"accession": None, "held": "accession_conflict", "conflicting_accessions": ["B 2", "C1"]}
CASES = {
    "negative": ([scan("negative", case_call="negative")], (0, 0)),
    "one positive among others": (
        [scan("positive", 3), scan("negative"), scan("waiting"), scan("positive", 7)],
        (1, 7),
    ),
    "positive in an earlier analysis": ([scan("negative", earlier_calls=["positive"])], (1, "uncounted")),
    "positive in a scan not exported": ([scan("negative", case_call="positive")], (1, "uncounted")),
    "pending in a scan not exported": ([scan("negative")], ("pending",) * 2),
    "pending": ([scan("negative"), scan("running")], ("pending",) * 2),
    "failed": ([scan("negative"), scan("failed")], ("failed",) * 2),
    "refused": ([scan("refused")], ("refused",) * 2),
    "unsatisfactory": ([scan("unsatisfactory", case_call="unsatisfactory")], ("unsatisfactory",) * 2),
    "rescanned": ([scan(each, case_call="negative") for each in ("refused", "unsatisfactory", "negative")], (0, 0)),
    "held": ([scan("negative"), scan("positive", 4, **HELD)], ("held",) * 2),
    "a control under its name": (
        [scan("negative", case_call="negative"), scan("positive", 9, accession=None, file="C1.ndpi", is_control=True)],
        (0, 0),
    ),
    "a duplicate upload": ([scan("negative", case_call="negative"), scan("duplicate", case_call="negative")], (0, 0)),
}


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize("case", CASES)
def test_only_a_settled_negative_is_negative_in_any_order(table, tmp_path, case, suffix):
    lines, expected = CASES[case]
    for order in permutations(lines):
        assert results_of_one(table("Accession,y /  c1 ,1"), written(tmp_path / f"r{suffix}", order)) == expected


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (analysed("positive", 2, r"D:\scans\c1_b.ndpi"), (1, 2)),
        (analysed("unsatisfactory", 9, "C1_b.ndpi"), (0, 0)),
        ({"file": "C1_b.ndpi", "error": {"reason": "truncated"}}, ("refused",) * 2),
        ({"file": "C1_b.ndpi", "error": {"reason": "failed"}}, ("failed",) * 2),
    ],
)
def test_analyzes_results_join_by_the_files_names(table, tmp_path, other, expected):
    results = written(tmp_path / "r.jsonl", [other, analysed("negative", file="scans/C1_a.ndpi")])
    assert results_of_one(table("case id,y / C1,1"), results, accession_pattern=r"^(C\d+)_") == expected


def test_a_later_export_settles_a_scan_but_keeps_a_positive(table, tmp_path):
    later = written(tmp_path / "later.csv", [scan("negative", scan="s", case_call="negative")])
    for state, expected in ("waiting", (0, 0)), ("positive", (1, 5)):
        earlier = written(tmp_path / "earlier.jsonl", [scan(state, 5, scan="s")])
        assert results_of_one(table("accession,y / C1,1"), earlier, later) == expected


def test_strays_and_mixed_models_are_reported(table, tmp_path):
    lines = [analysed("positive", 1, "007.ndpi"), analysed("negative"), analysed("negative", digest="b" * 64)]
    results = written(tmp_path / "r.jsonl", lines)
    study = study_accuracy(table("accession,y / 7,1 / C1,0 / ,1"), "y", ["call"], results=[results])
    notes = lines_by_note(study)
    assert (notes["unmatched_result"], notes["unmatched_scans"], notes["several_models"]) == ([2, 4], [1], [])
    (message,) = (note.message for note in study.notes if note.code == "unmatched_scans")
    assert "(1 positive)" in message and study.joins[0].unmatched_results[0].reason == "leading_zeros"


def test_one_accession_under_two_patients_is_refused(table, tmp_path):
    results = written(tmp_path / "r.jsonl", [analysed("negative")])
    with pytest.raises(RefusedError, match=r"line 3.*another patient on line 2"):
        results_of_one(table("patient,accession,y / a,C1,0 / b,c1,1"), results)


def test_a_control_stays_out_after_a_german_spreadsheet_has_saved_the_results(table):
    results = table("file;call;ds_cells;is_control / C1.ndpi;positive;9;WAHR / C1.svs;negative;0;FALSCH", "r")
    assert results_of_one(table("accession,y / C1,1"), results) == (0, 0)


def test_an_accession_that_the_csv_guards_still_matches(table, tmp_path):
    results = written(tmp_path / "r.csv", [scan("positive", 1, accession="-12")])
    assert results_of_one(table("accession,y / -12,1"), results) == (1, 1)


@pytest.mark.slow
@given(st.text(st.sampled_from("aAß ǰΐ\u1fd3\uff43\u00a0ﬁé0-") | st.characters(), max_size=8))
def test_accessions_match_as_the_database_matches_them(text):
    accession = normal_accession(text)
    assert not accession or fold(text) == fold(accession) == accession.removeprefix("'")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"file": "a"}\n\n{"file": ', "r, line 3: its JSON is damaged"),
        ('{"file": "a"}\n[1]', "r, line 2: this is not a result"),
        ("file,call\na,maybe", "r, line 2: this is not a result"),
        ("a,b\n1,2", "no column 'call'"),
    ],
)
def test_other_files_are_refused_as_results(table, content, words):
    with pytest.raises(RefusedError, match=words):
        study_accuracy(table("accession,y / C1,1"), "y", ["call"], results=[table(content, "r")])


def test_a_table_may_not_shadow_or_ignore_the_results(table, tmp_path):
    results = [written(tmp_path / "r.jsonl", [analysed("negative")])]
    for test, words in ("call", "Rename its column"), ("t", "give one of call"):
        with pytest.raises(RefusedError, match=words):
            study_accuracy(table("accession,y,t,call / C1,1,1,1"), "y", [test], results=results)


@pytest.mark.slow
def test_what_analyze_really_writes_is_joined_and_its_model_is_shown(table, small_positive, tmp_path):
    slide = shutil.copy(small_positive[0], tmp_path / "C1.ndpi")
    printed = CliRunner().invoke(main, ["analyze", str(slide), "--json", "--out", str(tmp_path)]).stdout
    (tmp_path / "powershell.jsonl").write_text(printed, encoding="utf-16")
    outcomes = table("accession,y / C1,1")
    for name in "powershell.jsonl", "cytotriage-results.csv", "C1.ndpi.result.json":
        assert results_of_one(outcomes, tmp_path / name) == (1, json.loads(printed)["ds_cells"])
    done = command(outcomes, "--outcome=y", "--test=call", "--results", tmp_path / name, "--out", tmp_path)
    assert "No real dual-stain slide" in done.stdout
    assert "No real dual-stain slide" in (tmp_path / "study-report.html").read_text()


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize("fields", [{"accession": "C2"}, {"accession": None, "file": "C1.ndpi", "is_dismissed": True}])
def test_another_cases_negative_or_a_dismissed_one_leaves_a_patient_unmatched(table, tmp_path, fields, suffix):
    lines = [scan("negative", case_call="negative", **fields), scan("positive", 2, accession="C3")]
    results = written(tmp_path / f"r{suffix}", lines)
    study = study_accuracy(table("accession,y / C1,1 / C3,1"), "y", ["call", "ds_cells"], results=[results])
    assert [each.patients for each in study.overall.tests.values()] == [1, 1]
    assert lines_by_note(study)["unmatched_result"] == [2]


def test_results_that_match_no_patient_are_refused_with_the_likely_cause(tmp_path):
    (tmp_path / "t.csv").write_text("accession,y\n7,1\n8,0\n")
    results = written(tmp_path / "r.jsonl", [scan("negative", accession="007")])
    with pytest.raises(RefusedError, match=r"No row .*2 accessions, 1 scan.* leading zeros"):
        study_accuracy(tmp_path / "t.csv", "y", ["call"], results=[results])


@pytest.mark.parametrize("line", [scan("negative", accession="C2"), scan("waiting")], ids=["unmatched", "pending"])
def test_no_report_is_written_about_no_patient(table, tmp_path, line):
    options = "--outcome=y", "--test=call", "--results", written(tmp_path / "r.jsonl", [line])
    done = command(table("accession,y / C1,1"), *options, "--out", tmp_path / "report")
    assert (done.exit_code, done.stdout, (tmp_path / "report").exists()) == (2, "", False)
