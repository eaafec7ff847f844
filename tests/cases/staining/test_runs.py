"""Runs, their controls, and what can be signed, on stored results."""

import base64
import re
from dataclasses import replace

import pytest
from click.testing import CliRunner
from sqlalchemy import select, text

from cytotriage.apps.uploader.accession import find_staining
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.cases.db.case_tables import Analysis, Queue
from cytotriage.cases.db.database import REVISION
from cytotriage.cases.delivery.reports import find_report, report_for_delivery
from cytotriage.cases.migrating import migrate_database
from cytotriage.cases.scans import lifecycle
from cytotriage.cases.staining.run_sheets import read_runs
from cytotriage.cases.staining.runs import RunList
from cytotriage.cases.status import CaseContents, refresh_cases
from cytotriage.cli import main
from cytotriage.common.errors import RefusedError
from cytotriage.detection.result import StoredResult
from cytotriage.pipeline.stages import TaskFailure
from cytotriage.runtime.storage.manifest import new_id
from cytotriage.slides import Label
from tests.apps.api.lab import ApiError, result_of
from tests.manual.pages import blocks
from tests.pipeline.conftest import embedded_only
from tests.pipeline.rig import final_result

PASSES, FAILS = 20, 0


@pytest.fixture
def doctor(lab):
    return lab.user("doctor", "pathologist")


def upload(lab, accession, **manifest):
    return lab.rig.upload(lab.slide, **{"accession": accession, "sha256": new_id() * 2} | manifest)


def control(lab, run, cells, **manifest):
    scan_id = upload(lab, f"CTRL-{run}", staining_run=run, is_control=True, **manifest)
    lab.conclude(cells)
    return scan_id


def unverified(lab, accession, brown_cells, **manifest):
    scan_id, result = upload(lab, accession, **manifest), result_of(lab.slide, reasons=["stain_unverified"])
    result["qc"] |= {"brown_cells": brown_cells, "red_nuclei": 0}
    lab.rig.commit(lab.rig.claim(Queue.TILER), final_result(result))
    return lab.case_id(scan_id)


def standing(client, case_id):
    """The machine's call, and what stands in the way of a negative."""
    case = client.case(case_id)
    negative = next(each for each in case["options"] if each["call"] == "negative")
    needs = f"needs: {negative['needs_comment']}" if "needs_comment" in negative else ""
    return case["case"].get("machine_call"), " ".join(negative["obstacles"]) or needs


def test_a_control_that_fails_late_takes_back_every_negative_of_its_run(lab, doctor, tmp_path):
    signed, unread, positive = (
        lab.scan(name, cells, staining_run="R1") for name, cells in zip("ABC", (0, 0, 5), strict=True)
    )
    with pytest.raises(ApiError, match="without a passed control"):
        doctor.sign(signed, "negative")
    report_id = doctor.sign(signed, "negative", comment="Checked at the microscope")["report_id"]
    doctor.sign_positive(positive)
    released = doctor.GetReport(report_id=report_id)

    upload(lab, "CTRL-1", staining_run="R1", is_control=True)
    assert "still being analysed" in standing(doctor, unread)[1]
    lab.conclude(FAILS)
    for case_id in signed, unread:
        call, obstacle = standing(doctor, case_id)
        assert (call, "has failed" in obstacle) == ("unsatisfactory", True)
    with pytest.raises(ApiError, match="has failed"):
        doctor.sign(unread, "negative", comment="Looks fine")
    assert [doctor.case(each)["case"]["status"] for each in (signed, positive)] == ["to_read", "signed"]
    reply = doctor.GetReport(report_id=report_id)
    assert "its control has failed" in reply.pop("held")
    assert reply == released | {"reopened": True}
    analysis = doctor.case(unread)["scans"][0]["analysis"]
    assert analysis["call"] == doctor.GetResult(analysis_id=analysis["id"])["result"]["call"] == "unsatisfactory"
    lines = [(each["call"], each["reasons"]) for each in lab.rig.scans().values() if not each["is_control"]]
    assert lines == [(call, ["control_failed"]) for call in ("unsatisfactory", "unsatisfactory", "positive")]
    with lab.rig.database.reading() as session:
        assert session.scalar(select(Analysis.result).filter_by(id=analysis["id"]))["call"] == "negative"
        with pytest.raises(RefusedError, match="It is negative"):
            report_for_delivery(session, find_report(session, report_id)[0], needs_order=False)
    amended = doctor.sign(signed, "unsatisfactory", action="restain", amendment_reason="The control failed")
    assert amended["status"] == "signed"

    lab.scan("B")  # which may be the same glass
    assert standing(doctor, unread)[0] == "unsatisfactory"
    control(lab, "R2", PASSES)
    lab.scan("B", staining_run="R2", reagent_lot="L2")
    assert standing(doctor, unread) == ("negative", "")
    report_id = doctor.sign(unread, "negative")["report_id"]
    run = doctor.GetReport(report_id=report_id)["report"]["scans"][-1]["run"]
    assert (run["reagent_lot"], run["controls"][0]["ds_cells"], len(run["controls"][0]["cells"])) == ("L2", PASSES, 6)
    with lab.rig.database.reading() as session:
        (section,) = report_for_delivery(session, find_report(session, report_id)[0], needs_order=False).sections()
    assert "Staining of scan 3: run R2, reagent lot L2, control passed." in section.notes
    if lab.rig.database.engine.dialect.name == "sqlite":
        assert "2 control" in (printed := CliRunner().invoke(main, ["results", "--data", str(tmp_path)]).stdout)
        assert "staining run R1: control failed" in printed


@embedded_only
def test_a_passed_control_verifies_no_stain_but_a_reviewer_may_sign_with_a_comment(lab, doctor):
    own_stains, one_sided = lab.scan("A"), unverified(lab, "B", 40)
    assert standing(doctor, own_stains) == ("negative", "")
    assert "only one of its two stains" in standing(doctor, one_sided)[1]
    blank, doubtful, failed = (unverified(lab, f"C{cells}", cells, staining_run="R1") for cells in (0, 1, 40))
    assert standing(doctor, blank)[0] == "unsatisfactory"
    control(lab, "R1", PASSES)
    needs = "needs: Say why the slide is adequate despite its quality findings."
    assert standing(doctor, blank) == standing(doctor, doubtful) == ("unsatisfactory", needs)
    assert standing(doctor, failed) == standing(doctor, one_sided)
    assert "without a passed control" in standing(doctor, own_stains)[1]
    with pytest.raises(ApiError, match="A comment is needed"):
        doctor.sign(blank, "negative")
    with pytest.raises(ApiError, match="only one of its two stains"):
        doctor.sign(failed, "negative", comment="The control passed")
    report_id = doctor.sign(blank, "negative", comment="The control passed")["report_id"]
    report = doctor.GetReport(report_id=report_id)["report"]
    assert (report["call"], report["scans"][0]["analysis"]["call"]) == ("negative", "unsatisfactory")


def test_a_negative_that_a_passed_control_allowed_in_an_earlier_release_stands(lab, doctor, monkeypatch):
    control(lab, "R1", PASSES)
    with monkeypatch.context() as earlier:
        earlier.setattr(StoredResult, "with_reasons", lambda self, _: replace(self, call="negative", reasons=[]))
        earlier.setattr(CaseContents, "call_of", lambda *_: "negative")
        signed, unread, _ = (unverified(lab, name, 0, staining_run="R1") for name in "ABC")
        restained = lab.scan("C", staining_run="R1")
        report_id = doctor.sign(signed, "negative")["report_id"]
        released = doctor.GetReport(report_id=report_id)
    assert released["report"]["scans"][0]["analysis"]["call"] == standing(doctor, unread)[0] == "negative"
    with lab.rig.database.writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '0002'"))
    migrate_database(lab.rig.database, "0003")
    with lab.rig.database.writing() as session:  # its tables already have the later revisions' columns
        session.execute(text("UPDATE alembic_version SET version_num = :revision"), {"revision": REVISION})

    for _ in "as migrated", "as refreshed":
        calls = [standing(doctor, each)[0] for each in (signed, unread, restained)]
        assert calls == ["unsatisfactory", "unsatisfactory", "negative"]
        assert [doctor.case(signed)["case"][name] for name in ("status", "signed_call")] == ["signed", "negative"]
        assert doctor.GetReport(report_id=report_id) == released
        with lab.rig.database.writing() as session:
            report_for_delivery(session, find_report(session, report_id)[0], needs_order=False)  # raises if it is held
            refresh_cases(session, [signed, unread, restained])


@embedded_only
def test_a_run_follows_its_controls_as_they_are_analysed_again_added_and_withdrawn(lab, doctor):
    def status():
        return doctor.ListRuns()["runs"][0]["status"], doctor.case(case_id)["case"]["status"]

    case_id, first = lab.scan("A", staining_run="R1"), upload(lab, "", staining_run="R1", is_control=True)
    lab.rig.commit(lab.rig.claim(Queue.TILER), TaskFailure("missing_mpp", "No pixel size.", is_refusal=True))
    assert status() == ("awaited", "to_read")
    doctor.RetryScan(scan_id=first)
    lab.conclude(PASSES)
    doctor.sign(case_id, "negative")
    doctor.RetryScan(scan_id=first)
    assert status() == ("passed", "signed")
    lab.conclude(FAILS)
    second = control(lab, "R1", PASSES)
    assert status() == ("failed", "to_read")
    with pytest.raises(ApiError, match="Give a reason"):
        doctor.change_scan("PlaceScan", scan_id=first, control=True)
    with pytest.raises(ApiError, match="Only a pathologist"):
        lab.user("reviewer").change_scan("PlaceScan", scan_id=first, control=True, reason="It is in my way")
    doctor.change_scan("PlaceScan", scan_id=first, control=True, reason="Out of focus")
    assert status() == ("passed", "signed")
    doctor.change_scan("PlaceScan", scan_id=second, control=True, reason="It is yesterday's")
    assert status() == ("awaited", "to_read")
    assert len(doctor.ListRuns()["unplaced_controls"]) == 2


@embedded_only
def test_a_control_is_no_patient_and_no_patient_is_a_control(lab, doctor):
    scan_id = control(lab, "R1", PASSES, sha256="a" * 64)
    with pytest.raises(ApiError, match="is a control slide"):
        doctor.change_scan("AssignScan", scan_id=scan_id, accession="A")
    assert (doctor.ListCases()["cases"], doctor.ListScans(queue="unmatched")["scans"]) == ([], [])
    assert not any(step["missing"] or step["done"] for step in doctor.GetTally()["tally"]["steps"])
    copy = control(lab, "R2", PASSES, sha256="a" * 64)
    assert [run["status"] for run in doctor.ListRuns()["runs"]] == ["awaited", "passed"]
    with pytest.raises(ApiError, match="same file"):
        doctor.change_scan("PlaceScan", scan_id=copy, run="r2", control=True)
    assert lab.scan("A", PASSES, sha256="a" * 64) is None

    doctor.sign_positive(case_id := lab.scan("B", PASSES))
    with pytest.raises(ApiError, match="patient's case"):
        doctor.change_scan(
            "PlaceScan", scan_id=doctor.case(case_id)["scans"][0]["id"], run="R2", control=True, reason="It is positive"
        )
    with pytest.raises(ApiError, match="patient's case"):
        doctor.add_to_run(name="R2", controls=["b"])


def test_a_list_reaches_scans_before_and_after_it_and_follows_a_moved_one(lab, doctor):
    def run_of(case_id):
        return doctor.case(case_id)["scans"][-1].get("run", {}).get("name")

    early, _ = lab.scan("C26-0001"), lab.scan("CTRL-0107", FAILS)
    (sheet,) = (each.text for each in blocks("staining.md") if each.language == "csv")
    request = {"file_name": "runs.csv", "content": base64.b64encode(sheet.encode()).decode()}
    preview = doctor.ImportRuns(**request, dry_run=True)
    assert (preview["runs"], preview["slides"], preview["controls"], doctor.ListRuns()["runs"]) == (1, 2, 1, [])
    assert "nobody will read them as cases: CTRL-0107" in preview["notes"][-1]
    assert doctor.ImportRuns(**request) == preview
    doctor.ImportRuns(**request)
    run = doctor.GetRun(run_id=doctor.ListRuns()["runs"][0]["id"])
    assert (run["run"]["status"], run["awaited"], len(doctor.ListCases()["cases"])) == ("failed", ["C26-0002"], 1)
    late = lab.scan("C26-0002")
    assert [standing(doctor, each)[0] for each in (early, late)] == ["unsatisfactory"] * 2

    notes = doctor.add_to_run(name="r2", reagent_lot="l2", accessions=["C26-0001", "X"])["notes"]
    assert "another run too" in notes[0]
    assert (run_of(early), run_of(lab.scan("C26-0001"))) == ("R0107", None)
    scan_id = doctor.case(late)["scans"][0]["id"]
    moved = [run_of(doctor.change_scan("AssignScan", scan_id=scan_id, accession=each)["case_id"]) for each in "WXY"]
    assert moved == ["R0107", "R2", None]
    (lot,) = doctor.GetQuality()["report"]["scanners"][0]["lots"]
    assert (lot["lot"], lot["scans"], lot["brown_density"] > 0) == ("K41877", 1, True)


def test_a_scan_that_may_be_of_a_failed_run_is_no_negative_until_its_run_is_chosen(lab, doctor):
    for run in "R1", "R2":
        doctor.add_to_run(name=run, accessions=["A", "B"])
    control(lab, "R2", PASSES)
    doctor.sign(signed := lab.scan("A"), "negative", comment="Checked at the microscope")
    control(lab, "R1", FAILS)
    late = lab.scan("B")
    for run in "R2", "R3":
        doctor.add_to_run(name=run, accessions=["C"])
    listed_late = lab.scan("C")
    doctor.add_to_run(name="R1", accessions=["C"])
    for case_id in signed, late, listed_late:
        call, obstacle = standing(doctor, case_id)
        assert (call, "has failed" in obstacle) == ("unsatisfactory", True)
    assert doctor.case(signed)["case"]["status"] == "to_read"
    doctor.change_scan("PlaceScan", scan_id=doctor.case(late)["scans"][0]["id"], run="R2")
    assert standing(doctor, late) == ("negative", "")


@embedded_only
def test_the_quality_report_names_each_lot(lab, tmp_path):
    lab.scan("A", staining_run="R1", reagent_lot="K$1<$")
    printed = CliRunner().invoke(main, ["study", "quality", "--data", str(tmp_path), "--out", str(tmp_path / "out")])
    assert re.search(r"Reagent lots.*K\$1<\$", printed.stdout, re.DOTALL)
    assert (tmp_path / "out/quality-report-scanner-1.svg").read_text().count("K$1&lt;$</text>") == 6


def test_a_sheet_may_name_the_control_in_each_row_and_refuses_what_is_unclear():
    sheet = "Staining log\n\nBatch;Lot No;Case;Control slide\nr1;k1;a1;ctl-1\nR1;;A2;CTL-1\n"
    assert read_runs(sheet.encode(), "a.csv")[0] == {"R1": RunList("K1", {"A1": False, "A2": False, "CTL-1": True})}
    for rows, cause in (
        ("R1,K1,A1,\nR1,K2,A2,", "line 3.*differs"),
        ("R1,K1,A1,passed", "not clear"),
        (",K1,A1,", "needs its run"),
        ("R1,K1,A1,yes\nR1,K1,A1,no", "both as a control"),
    ):
        with pytest.raises(RefusedError, match=cause):
            read_runs(f"Run,Lot,Accession,Control\n{rows}\n".encode(), "a.csv")


def test_patterns_find_one_run_or_none():
    reading = SlideSettings(run_pattern=r"\bR\d{4}", lot_pattern=r"\bK\d+", control_pattern="^CTRL")
    assert find_staining("r0107/a.ndpi", Label(("CTRL;K12",)), reading) == ("R0107", "K12", True)
    assert find_staining("R0107/a.ndpi", Label(("C26-1;R0108",)), reading) == ("", "", False)
    with pytest.raises(RefusedError, match="every slide"):
        SlideSettings(control_pattern="(CTRL)?")


@embedded_only
def test_no_view_gives_a_negative_that_a_failed_control_blocks(lab, doctor):
    case_id = lab.scan("A", staining_run="R1")
    with lab.rig.database.writing() as session:
        lifecycle.analyse_again(session, "test", lifecycle.get_scan(session, next(iter(lab.rig.scans()))), {})
    lab.conclude()
    lab.scan("A")  # of no run
    control(lab, "R1", FAILS)
    shown = [scan["analysis"] for scan in doctor.case(case_id)["scans"]]
    for view in shown, lab.rig.scans(accession="A").values():
        assert [[*each["earlier_calls"], each["call"]] for each in view] == [["unsatisfactory"] * n for n in (2, 1)]
    assert {doctor.GetResult(analysis_id=each["id"])["result"]["call"] for each in shown} == {"unsatisfactory"}


@embedded_only
@pytest.mark.parametrize(("action", "has_control"), [("rescan", True), ("restain", False)])
def test_the_first_runs_control_does_not_vouch_for_a_restained_slide(lab, doctor, action, has_control):
    control(lab, "R1", PASSES)
    doctor.add_to_run(name="R1", accessions=["A"])
    doctor.sign(lab.scan("A"), "unsatisfactory", action=action)
    case_id = unverified(lab, "A", brown_cells=0)
    assert ("run" in doctor.case(case_id)["scans"][-1], standing(doctor, case_id)[0]) == (has_control, "unsatisfactory")
