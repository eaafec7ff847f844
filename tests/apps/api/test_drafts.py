"""What passes from one signer to the next, what counts as one cell, and which change wins."""

import time

import pytest

from tests.apps.api.lab import ApiError
from tests.apps.api.plates import PANEL, export, named, write_models
from tests.apps.api.test_signing import status, with_policy
from tests.pipeline.conftest import embedded_only

pytestmark = embedded_only


@pytest.fixture(scope="module")
def methylation_models(tmp_path_factory):
    return [write_models(tmp_path_factory.mktemp("models"))]


@pytest.fixture
def reviewer(lab):
    return lab.user("rita")


def released(client, case_id, call, **fields):
    return client.GetReport(report_id=client.sign(case_id, call, **fields)["report_id"])["report"]


def give(client, finding, verdict, **fields):
    verdicts = [{"finding_id": finding["id"], "verdict": verdict} | fields]
    client.SetVerdicts(analysis_id=finding["analysis_id"], verdicts=verdicts)


@with_policy(countersign_positives=True)
def test_cells_and_a_request_outlast_a_countersignature_and_an_amendment(lab, reviewer):
    case_id, doctor = lab.scan("A", cells=4), lab.user("doctor", "pathologist")
    reviewer.say("confirmed", *reviewer.findings(case_id)[:3])
    reviewer.sign(case_id, "positive", action="restain")
    for fields in {}, {"amendment_reason": "A comment was missing"}:
        report = released(doctor, case_id, "positive", **fields)
        assert (len(report["confirmed"]), report["action"]) == (3, "restain")
    assert "action" not in released(doctor, case_id, "positive", action="", amendment_reason="No glass is left")


@with_policy(countersign_positives=True)
def test_a_blinded_countersignature_drops_no_cell(lab, reviewer):
    case_id, doctor = lab.scan("A", cells=30), lab.user("doctor", "pathologist", "blinded")
    reviewer.say("confirmed", *reviewer.findings(case_id)[:30])
    reviewer.sign(case_id, "positive")
    with pytest.raises(ApiError, match="cells that blinded mode hides"):
        doctor.sign(case_id, "positive")


def test_a_cell_counts_once_however_often_it_is_added_or_scanned(lab, reviewer):
    case_id = lab.scan("A", cells=3)
    lab.scan("A", cells=3)
    cells = [each for each in reviewer.findings(case_id) if each["above_threshold"]]
    reviewer.say("confirmed", *cells[:5])
    for added_id in "a00000001", "a00000002":
        give(reviewer, cells[0] | {"id": added_id}, "confirmed", x_px=cells[0]["x_px"] + 3, y_px=cells[0]["y_px"])
    report = released(reviewer, case_id, "positive")
    assert (len(report["confirmed"]), report["confirmed_by_scan"]) == (3, [3, 2])


def test_a_report_is_not_upheld_on_other_cells(lab, reviewer):
    case_id = lab.scan("A", cells=3)
    reviewer.say("confirmed", *(cells := reviewer.findings(case_id)[:3]))
    reviewer.sign(case_id, "positive")
    reviewer.say("rejected", cells[0])
    with pytest.raises(ApiError, match="has 3 confirmed cells, but the verdicts now give 2"):
        reviewer.sign(case_id, "positive", comment="One is an overlap")
    reviewer.say("rejected", *cells)
    assert reviewer.case(case_id)["differs_from_report"].endswith("now give 0.")


def test_a_slide_that_is_only_expected_supersedes_no_methylation_report(lab, reviewer):
    reviewer.ImportCases(content=named("Accession,Self-collected\nA,yes")["content"])
    case_id = reviewer.ListCases()["cases"][0]["id"]
    plate = reviewer.UploadPlate(model=PANEL.name, file=named(export({"A": "positive"})))
    reviewer.AttachPlate(plate_id=plate["plate_id"], samples=["A"])
    reviewer.sign(case_id, "positive")
    with pytest.raises(ApiError, match="Give a reason"):
        reviewer.SetSlideExpected(case_id=case_id, expected=True)
    reviewer.SetSlideExpected(case_id=case_id, expected=True, reason="She comes for a smear")
    with pytest.raises(ApiError, match="The case has no scan"):
        reviewer.sign(case_id, "unsatisfactory", amendment_reason="No slide")
    assert reviewer.case(case_id)["case"]["signed_call"] == "methylation_positive"


@pytest.mark.parametrize("newer", ["confirmed", ""])
def test_a_late_verdict_overwrites_no_newer_one(lab, reviewer, newer):
    case_id = lab.scan("A")
    cell = reviewer.findings(case_id)[0]
    for _ in range(2):  # as after a lost reply
        give(reviewer, cell, "unsure", replaces="", version="first")
    give(reviewer, cell, newer, replaces="first", version="second")
    with pytest.raises(ApiError, match=r"aborted.*another window"):
        give(reviewer, cell, "rejected", replaces="first", version="late")
    assert reviewer.findings(case_id)[0]["verdict"] == newer


def test_a_claim_ends_with_a_lock_out_or_an_administrators_word(lab, reviewer):
    case_id, admin, other = lab.scan("A"), lab.user("admin", "admin"), lab.user("otto")
    reviewer.ClaimCase(case_id=case_id)
    with pytest.raises(ApiError, match="Only an administrator"):
        other.ReleaseCase(case_id=case_id, claimed_by="rita")
    admin.ReleaseCase(case_id=case_id, claimed_by="rita")
    other.ClaimCase(case_id=case_id)
    admin.SetUser(name="otto", roles=[], version=1)
    reviewer.ClaimCase(case_id=case_id)


def test_a_clock_that_ran_fast_hides_no_cell_and_prolongs_no_claim(lab, reviewer, monkeypatch):
    signed, claimed, other, now = lab.scan("A"), lab.scan("B"), lab.user("otto"), time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now() + 7200)
        reviewer.sign(signed, "negative")
        reviewer.ClaimCase(case_id=claimed)
    other.say("confirmed", other.findings(signed)[0])
    assert status(other, signed) == "to_read"
    assert [case["id"] for case in other.ListCases(for_me=True)["cases"]] == [signed, claimed]
    other.ClaimCase(case_id=claimed)
