"""The daily tally."""

import json
from datetime import datetime

import pytest
from click.testing import CliRunner

from cytotriage.cli import main
from tests.apps.api.lab import ApiError
from tests.apps.api.plates import PANEL, export, named
from tests.cases.quality.records import Records
from tests.lis.peers import BERTA, ack, field
from tests.pipeline.conftest import embedded_only


def test_each_case_shows_at_the_step_that_it_lacks(lab, desk, doctor, receiver, deliver):
    for accession in "DONE", "REJECTED", "UNREAD", "RESCAN", "BUSY", "ABSENT", "TWO", "CANCELLED":
        desk.send(accession)
    desk.send("SELF", test="METH", more=["SPM|1|||SELF"])
    desk.send("TWO", patient=BERTA)
    desk.send("DONE", placer="P2", test="METH")
    desk.send("CANCELLED", "CA")
    ids = {accession: lab.scan(accession) for accession in ("DONE", "REJECTED", "UNREAD", "RESCAN", "STRAY", "")}
    ids["DONE"] = lab.scan("DONE")
    lab.rig.upload(lab.slide, accession="BUSY")
    reviewer = lab.user("rita")
    for accession in "DONE", "REJECTED":
        reviewer.sign(ids[accession], "negative")
    doctor.sign(ids["DONE"], "unsatisfactory", amendment_reason="Scant")
    doctor.sign(ids["RESCAN"], "unsatisfactory", action="rescan")
    receiver.manner = lambda message: ack(message, "AE" if field(message, "OBR-3") == "REJECTED" else "AA")
    deliver()

    tally = reviewer.GetTally()["tally"]
    steps = {
        each["step"]: (each["done"], {case["name"]: case["reason"] for case in each["cases"]})
        for each in tally["steps"]
    }
    stray_file = next(name for name, reason in steps["ordered"][1].items() if reason == "no_case")
    assert steps == {
        "ordered": (9, {"STRAY": "not_ordered", "TWO": "two_patients", stray_file: "no_case"}),
        "scanned": (6, {"ABSENT": "awaiting_scan", "TWO": "awaiting_scan", "RESCAN": "rescan"}),
        "analysed": (5, {"BUSY": "analysing", "SELF": "awaiting_plate", "DONE": "awaiting_plate"}),
        "signed": (3, {"UNREAD": "to_read"}),
        "delivered": (2, {"REJECTED": "rejected"}),
    }
    figures = ("reviewer", "cases", "slides", "first_readings", "amendments")
    assert [[each[name] for name in figures] for each in tally["reviewers"]] == [
        ["dr-lang", 2, 3, 1, 1],
        ["rita", 2, 3, 2, 0],
    ]
    cut = reviewer.GetTally(max_cases=1)["tally"]["steps"][1]
    assert (cut["missing"], [case["name"] for case in cut["cases"]]) == (3, ["ABSENT"])
    assert not any(each["done"] or each["missing"] for each in reviewer.GetTally(day="2020-01-01")["tally"]["steps"])
    with pytest.raises(ApiError, match="not a day"):
        reviewer.GetTally(day="01/02/2026")

    doctor.SetSlideExpected(case_id=desk.case("ABSENT").id, reason="The glass broke")
    plate = doctor.UploadPlate(model=PANEL.name, file=named(export({"ABSENT": "negative"})))
    doctor.AttachPlate(plate_id=plate["plate_id"], samples=["ABSENT"])
    doctor.sign(desk.case("ABSENT").id, "negative")
    assert "ABSENT" in [case["name"] for case in doctor.GetTally()["tally"]["steps"][1]["cases"]]


@embedded_only
def test_a_day_runs_from_midnight_to_midnight_in_the_laboratorys_zone(desk, tmp_path):
    records = Records()
    # Vienna's clocks went back on the 26th, which had 25 hours.
    for moment in "25T21:59", "25T22:00", "26T22:59", "26T23:00":
        at = datetime.fromisoformat(f"2025-10-{moment}Z").timestamp()
        records.scan("negative", at=at, case_id=(case_id := records.case(status_at=at)), takes_s=1)
        records.sign(case_id, "rita", "negative", "negative", at)
    failed = records.case("FAILED", "to_read", at)
    records.scan(None, at=at - 3 * 86_400, case_id=failed, state="failed")
    records.store(desk.database)

    def run(*options):
        return CliRunner().invoke(main, ["tally", "--data", tmp_path, *options])

    tally = json.loads(run("--day=2025-10-26", "--time-zone=Europe/Vienna", "--json").stdout)
    assert [(each["step"], each["done"]) for each in tally["steps"]] == [
        ("ordered", 0),
        ("scanned", 2),
        ("analysed", 2),
        ("signed", 2),
    ]
    assert [(case["name"], case["reason"]) for each in tally["steps"] for case in each["cases"]] == [
        ("FAILED", "no_result")
    ]
    text = run("--day=2025-10-26", "--time-zone=Europe/Vienna").stdout
    assert "FAILED  no result  2025-10-27 00:00" in text
    assert text.split()[-2:] == ["00:00", "23:59"]
    assert run("--time-zone=Vienna").exit_code == 2
