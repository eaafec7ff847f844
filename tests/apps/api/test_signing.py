import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import select, update

from cytotriage.cases import users
from cytotriage.cases.db.case_tables import Case, Queue
from cytotriage.cases.db.review_tables import Announcement, User
from cytotriage.cases.review import signing
from cytotriage.cases.status import find_case
from cytotriage.detection.result import Reason
from cytotriage.pipeline.stages import TaskFailure
from cytotriage.reports.slide.wording import explain
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from cytotriage.runtime.storage.manifest import new_id
from cytotriage.v1.cases_pb2 import SignCaseRequest
from tests.apps.api.lab import ApiError, result_of
from tests.detection.test_rules import ADEQUATE
from tests.pipeline.conftest import cluster_only, embedded_only
from tests.pipeline.rig import final_result


def with_policy(**rules):
    return pytest.mark.parametrize("policy", [SignOutPolicy(**{"reread_share": 0} | rules)])


@pytest.fixture
def reviewer(lab):
    return lab.user("reviewer-1")


def obstacles(client, case_id, call="negative"):
    return " ".join(next(each for each in client.case(case_id)["options"] if each["call"] == call)["obstacles"])


def status(client, case_id):
    return client.case(case_id)["case"]["status"]


def test_a_negative_needs_each_group_viewed_and_each_counted_cell_rejected_on_every_scan(lab, reviewer):
    case_id = lab.scan("A", cells=2)
    lab.scan("A", groups=1)
    findings = reviewer.findings(case_id)
    counted, group = [each for each in findings if each["above_threshold"]], findings[-1]
    other = lab.user("reviewer-2")
    other.say("viewed", group)
    other.say("rejected", *counted)
    with pytest.raises(ApiError, match=r"failed_precondition.*View 1 thick group.*2 more cells"):
        reviewer.sign(case_id, "negative")
    reviewer.say("viewed", group)
    reviewer.say("rejected", counted[0])
    for verdict in "unsure", "confirmed":
        reviewer.say(verdict, counted[1])
        assert f"1 finding as {verdict}" in obstacles(reviewer, case_id)
    reviewer.say("rejected", counted[1])
    assert reviewer.sign(case_id, "negative")["status"] == "signed"
    assert [reviewer.case(case_id)["case"][name] for name in ("machine_call", "signed_call")] == [
        "positive",
        "negative",
    ]


@pytest.mark.parametrize("reason", ["damaged", "planes_unread", "deposit_clipped"])
def test_a_partly_read_slide_is_never_signed_negative(lab, reviewer, reason):
    case_id = lab.scan("A", reasons=[reason])
    with pytest.raises(ApiError, match="No scan shows the whole"):
        reviewer.sign(case_id, "negative", comment="It looks fine.")
    assert reviewer.sign(case_id, "unsatisfactory", action="rescan")["status"] == "signed"


def test_a_negative_against_the_evidence_needs_a_comment(lab, reviewer):
    scant, beside_a_failure, disagreed = lab.scan("A", reasons=["too_few_cells"]), lab.scan("B"), lab.scan("C")
    lab.rig.upload(lab.slide, accession="B", sha256=new_id() * 2)
    assert "still being analysed" in obstacles(reviewer, beside_a_failure, "unsatisfactory")
    lab.rig.commit(lab.rig.claim(Queue.TILER), TaskFailure("corrupt", "It is damaged.", is_refusal=True))
    other = lab.user("reviewer-2")
    other.say("confirmed", other.findings(disagreed)[0])
    for case_id, doubt in (scant, "adequate"), (beside_a_failure, "has no result"), (disagreed, "another reader"):
        with pytest.raises(ApiError, match=f"A comment is needed.*{doubt}"):
            reviewer.sign(case_id, "negative", comment=" ")
        assert reviewer.sign(case_id, "negative", comment="Seen on the glass.")["status"] == "signed"


def test_a_held_scan_that_may_be_its_own_blocks_a_negative_until_it_is_settled(lab, reviewer):
    case_id = lab.scan("A")
    lab.scan("", cells=3, conflicting_accessions=["A", "B"])
    assert "held scan" in obstacles(reviewer, case_id)
    (held,) = reviewer.ListScans(queue="unmatched")["scans"]
    reviewer.AssignScan(scan_id=held["id"], accession="b")
    assert not obstacles(reviewer, case_id)


def test_a_positive_needs_a_cell_which_may_be_one_that_the_machine_missed(lab, reviewer):
    case_id = lab.scan("A")
    analysis_id = reviewer.findings(case_id)[0]["analysis_id"]
    assert "at least one" in obstacles(reviewer, case_id, "positive")
    added = {"finding_id": "a12345678", "verdict": "confirmed", "x_px": 40, "y_px": 50}
    for bad in {"x_px": -1}, {"plane": 1}, {"finding_id": "c99"}, {"verdict": "viewed"}:
        with pytest.raises(ApiError, match="invalid_argument"):
            reviewer.SetVerdicts(
                analysis_id=analysis_id, verdicts=[{"finding_id": "c1", "verdict": "unsure"}, added | bad]
            )
    for verdicts in [added, added | {"verdict": ""}], [added], [added]:
        reviewer.SetVerdicts(analysis_id=analysis_id, verdicts=verdicts)
        assert sum(bool(each["verdict"]) for each in reviewer.findings(case_id)) == 2 - len(verdicts)
    report = reviewer.GetReport(report_id=reviewer.sign(case_id, "positive")["report_id"])["report"]
    assert [(each["kind"], each["x_px"], each["y_px"]) for each in report["confirmed"]] == [("added", 40, 50)]


def test_two_who_sign_at_once_get_one_signature_and_one_conflict(lab, reviewer):
    clients = reviewer, lab.user("reviewer-2")
    for round_ in range(8):
        case_id = lab.scan(f"A{round_}")
        request = {"case_id": case_id, "version": reviewer.case(case_id)["version"], "call": "negative"}
        with ThreadPoolExecutor(2) as pool:
            errors = [each.exception() for each in [pool.submit(client.SignCase, **request) for client in clients]]
        (signature,), (error,) = reviewer.case(case_id)["signatures"], filter(None, errors)
        assert (error.status, f"{signature['signer']} has signed this case" in str(error)) == (409, True)


def test_a_request_that_is_repeated_signs_once_and_a_stale_one_not_at_all(lab, reviewer):
    case_id = lab.scan("A")
    request = {"case_id": case_id, "version": reviewer.case(case_id)["version"], "call": "negative"}
    lab.scan("A")
    with pytest.raises(ApiError, match=r"aborted.*scans or results have changed"):
        reviewer.SignCase(**request)
    request["version"] = reviewer.case(case_id)["version"]
    assert reviewer.SignCase(**request) == reviewer.SignCase(**request)
    assert len(reviewer.case(case_id)["signatures"]) == 1


def test_claims_keep_readers_apart_and_lapse(lab, reviewer):
    case_ids, readers = [lab.scan(name) for name in "ABC"], [reviewer, *map(lab.user, ("r2", "r3", "r4"))]
    with ThreadPoolExecutor(4) as pool:
        claimed = dict(zip(pool.map(lambda each: each.ClaimNextCase().get("case_id"), readers), readers, strict=True))
    assert claimed.keys() == {*case_ids, None}
    late, holder = claimed[None], claimed[case_ids[0]]
    for attempt in lambda: late.ClaimCase(case_id=case_ids[0]), lambda: late.sign(case_ids[0], "negative"):
        with pytest.raises(ApiError, match=f"aborted: {holder.name} is reading"):
            attempt()
    late.ReleaseCase(case_id=case_ids[0])
    assert late.ListCases(for_me=True)["cases"] == []
    with lab.rig.database.writing() as session:
        session.execute(update(Case).filter_by(id=case_ids[1]).values(claimed_until=1))
    holder.ReleaseCase(case_id=case_ids[0])
    assert [case["id"] for case in late.ListCases(for_me=True)["cases"]] == case_ids[:2]


@with_policy(channels=("webhook",))
def test_a_report_is_frozen_and_an_amendment_needs_a_reason(lab, reviewer):
    case_id = lab.scan("A", cells=1)
    first = reviewer.GetReport(report_id=reviewer.sign_positive(case_id, comment="<b>=1+1")["report_id"])
    reviewer.RetryScan(scan_id=first["report"]["scans"][0]["id"], exhaustive=True)
    lab.conclude(cells=0)
    reviewer.say("rejected", *(each for each in reviewer.findings(case_id) if each["verdict"]))
    assert status(reviewer, case_id) == "signed"
    with pytest.raises(ApiError, match="reason for amending"):
        reviewer.sign(case_id, "negative", comment="An overlap.")
    second_id = reviewer.sign(case_id, "negative", comment="An overlap.", amendment_reason="Read again.")["report_id"]
    assert reviewer.GetReport(report_id=first["report"]["id"]) == first | {"superseded_by": second_id}
    second = lab.user("lis", "agent").GetReport(report_id=second_id)["report"]
    assert (first["report"]["signatures"][0]["comment"], len(first["report"]["confirmed"])) == ("<b>=1+1", 1)
    assert (second["number"], second["signatures"][0]["amendment_reason"]) == (2, "Read again.")
    with lab.rig.database.reading() as session:
        announced = session.scalars(select(Announcement.report_id).order_by(Announcement.id)).all()
    assert announced == [first["report"]["id"], second_id]


@pytest.mark.parametrize("change", ["rescan", "positive on re-analysis", "scan moved away"])
def test_new_evidence_brings_a_signed_case_back_and_leaves_its_report(lab, reviewer, change):
    case_id = lab.scan("A")
    report = reviewer.GetReport(report_id=reviewer.sign(case_id, "negative")["report_id"])
    scan_id = report["report"]["scans"][0]["id"]
    if change == "rescan":
        lab.scan("A")
    elif change == "scan moved away":
        with pytest.raises(ApiError, match=r"has been signed\. Give a reason"):
            reviewer.AssignScan(scan_id=scan_id, accession="B")
        reviewer.AssignScan(scan_id=scan_id, accession="B", reason="The label says so.")
    else:
        reviewer.RetryScan(scan_id=scan_id)
        lab.conclude(cells=2)
    assert (status(reviewer, case_id), reviewer.case(case_id)["step"]) == ("to_read", "amend")
    now = reviewer.GetReport(report_id=report["report"]["id"])
    held = now.pop("held", "")
    assert ("has left the case" in held) == (change == "scan moved away")
    assert ("a positive finding" in held) == (change == "positive on re-analysis")
    assert now == report | {"reopened": True}


@with_policy(countersign_positives=True)
def test_a_positive_and_its_withdrawal_wait_for_a_pathologist(lab, reviewer):
    case_id, pathologist, colleague = lab.scan("A", cells=1), lab.user("p1", "pathologist"), lab.user("r2")
    assert reviewer.sign_positive(case_id) == {"status": "to_countersign"}
    assert "awaits a pathologist" in obstacles(colleague, case_id, "positive")
    assert [each.ClaimNextCase() for each in (reviewer, colleague, pathologist)] == [{}, {}, {"case_id": case_id}]
    assert pathologist.findings(case_id)[0]["other_verdicts"] == {"reviewer-1": "confirmed"}
    report = pathologist.GetReport(report_id=pathologist.sign(case_id, "positive")["report_id"])["report"]
    assert [(each["signer"], each["step"]) for each in report["signatures"]] == [
        ("reviewer-1", "sign"),
        ("p1", "countersign"),
    ]
    reviewer.say("rejected", reviewer.findings(case_id)[0])
    assert reviewer.sign(case_id, "negative", amendment_reason="An overlap.") == {"status": "to_countersign"}
    assert reviewer.case(case_id)["case"]["signed_call"] == "positive"


@with_policy(reread_share=1)
def test_a_negative_is_read_again_by_another_if_there_is_another(lab, reviewer):
    lab.user("admin-1", "admin")
    assert reviewer.sign(lab.scan("ALONE"), "negative")["status"] == "signed"
    case_id, second = lab.scan("A", groups=1), lab.user("reviewer-2")
    reviewer.say("viewed", reviewer.findings(case_id)[-1])
    for _ in range(2):
        assert reviewer.sign(case_id, "negative") == {"status": "to_reread"}
    assert (reviewer.ClaimNextCase(), second.ClaimNextCase()) == ({}, {"case_id": case_id})
    assert not any(each["other_verdicts"] for each in second.findings(case_id))
    assert "View 1" in obstacles(second, case_id)
    report = second.GetReport(report_id=second.sign_positive(case_id)["report_id"])["report"]
    assert [(each["step"], each["call"]) for each in report["signatures"]] == [
        ("sign", "negative"),
        ("sign", "negative"),
        ("reread", "positive"),
    ]


def test_blinded_mode_shows_a_positive_and_a_negative_alike(lab, reviewer):
    case_ids = lab.scan("A", cells=30), lab.scan("B")
    lab.user("reviewer-2").say("confirmed", reviewer.findings(case_ids[0])[0])
    reviewer.SetBlinded(blinded=True)
    positive, negative = ([reviewer.case(each), reviewer.findings(each)] for each in case_ids)
    assert (positive[0]["options"], len(positive[1])) == (negative[0]["options"], len(negative[1]))
    scan = positive[0]["scans"][0]
    shown = json.dumps([positive, reviewer.ListCases(), reviewer.GetScan(scan_id=scan["id"])])
    for giveaway in (
        "machine_call",
        "ds_cells",
        '"score"',
        '"above_threshold": true',
        "reviewer-2",
        '"borderline": true',
    ):
        assert giveaway not in shown
    assert "call" not in scan["analysis"]
    for lacking in {"red_nuclei": 0}, {"brown_cells": 0}, {"brown_density": 0.01}:  # they are shown the faults
        assert not re.search(r"\d", explain(Reason.STAIN_UNVERIFIED, replace(ADEQUATE, **lacking)))
    assert {scan["analysis"]["qc"][name] for name in ("brown_cells", "red_nuclei", "brown_density")} == {0}
    for ask in lambda: reviewer.GetResult(analysis_id=1), lambda: reviewer.ListCases(machine_call="positive"):
        with pytest.raises(ApiError, match="Blinded"):
            ask()
    reviewer.sign_positive(case_ids[0])
    reviewer.sign(case_ids[1], "unsatisfactory")
    assert [reviewer.case(each)["signatures"][0]["blinded"] for each in case_ids] == [False, True]


@pytest.mark.parametrize("verdict", ["rejected", ""])
def test_a_verdict_does_not_tell_a_blinded_reader_whether_more_cells_exist(lab, reviewer, verdict):
    case_ids = lab.scan("A", cells=30), lab.scan("B")
    blinded = lab.user("reviewer-2", "reviewer", "blinded")
    for case_id in case_ids:
        with pytest.raises(ApiError, match="not of this analysis"):
            blinded.say(verdict, blinded.findings(case_id)[0] | {"id": "c25"})
    seen = reviewer.findings(case_ids[0])[24]
    reviewer.SetBlinded(blinded=True)
    reviewer.say("confirmed", seen)
    assert [each["id"] for each in reviewer.findings(case_ids[0]) if each["verdict"]] == ["c25"]


def test_a_call_that_was_on_the_worklist_is_not_read_blinded(lab, reviewer):
    case_id = lab.scan("A")
    reviewer.ListCases()
    reviewer.SetBlinded(blinded=True)
    reviewer.sign(case_id, "unsatisfactory")
    assert not reviewer.case(case_id)["signatures"][0]["blinded"]


def test_blinded_mode_is_no_way_round_the_cells_that_it_hides(lab, reviewer):
    case_id = lab.scan("A", cells=500)
    reviewer.SetBlinded(blinded=True)
    reviewer.say("rejected", *reviewer.findings(case_id))
    with pytest.raises(ApiError, match="Leave blinded mode"):
        reviewer.sign(case_id, "negative")
    second = lab.user("reviewer-2")
    assert reviewer.sign(case_id, "negative", comment="All overlaps.") == {"status": "to_reread"}
    assert second.case(case_id)["signatures"][0]["comment"] == ""
    second.SetBlinded(blinded=True)
    verdicts = [{"finding_id": f"c{rank}", "verdict": "rejected"} for rank in range(1, 25)]
    second.SetVerdicts(analysis_id=1, verdicts=verdicts)
    with pytest.raises(ApiError, match="nobody reads it after you"):
        second.sign(case_id, "negative")


@with_policy(countersign_positives=True)
def test_a_rescan_does_not_take_a_pending_positive_past_the_pathologist(lab, reviewer):
    case_id, colleague = lab.scan("A"), lab.user("reviewer-2")
    reviewer.sign_positive(case_id)
    lab.scan("A")
    assert colleague.sign(case_id, "unsatisfactory", comment="An overlap.") == {"status": "to_countersign"}
    with pytest.raises(ApiError, match="positive that was signed"):
        lab.user("p1", "pathologist").sign(case_id, "negative")


@with_policy(countersign_positives=True)
def test_a_pathologist_signs_for_the_cells_that_they_saw(lab, reviewer):
    case_id, pathologist = lab.scan("A", cells=2), lab.user("p1", "pathologist")
    reviewer.sign_positive(case_id)
    version = pathologist.case(case_id)["version"]
    reviewer.say("confirmed", reviewer.findings(case_id)[1])
    with pytest.raises(ApiError, match="aborted"):
        pathologist.SignCase(case_id=case_id, version=version, call="positive")


def test_marked_cells_outlive_a_new_analysis_even_if_they_arrive_after_it(lab, reviewer):
    case_id = lab.scan("A")
    before = reviewer.findings(case_id)
    added = {"finding_id": "a12345678", "verdict": "confirmed", "x_px": 4, "y_px": 5}
    reviewer.SetVerdicts(analysis_id=before[0]["analysis_id"], verdicts=[added])
    reviewer.RetryScan(scan_id=before[0]["scan_id"])
    lab.conclude()
    reviewer.say("unsure", before[3])
    marked = [(each["kind"], each["x_px"], each["verdict"]) for each in reviewer.findings(case_id) if each["verdict"]]
    assert marked == [("cell", before[3]["x_px"], "unsure"), ("added", 4, "confirmed")]


@pytest.mark.parametrize(
    ("newer", "expected"), [({"cells": 40}, "to_read"), ({"reasons": ["damaged"]}, "to_read"), ({}, "signed")]
)
def test_a_signed_negative_comes_back_if_a_newer_analysis_is_not_negative(lab, reviewer, newer, expected):
    case_id = lab.scan("A", cells=1)
    reviewer.say("rejected", cell := reviewer.findings(case_id)[0])
    reviewer.sign(case_id, "negative")
    reviewer.RetryScan(scan_id=cell["scan_id"])
    lab.conclude(**newer)
    assert status(reviewer, case_id) == expected


@with_policy(channels=("webhook",))
def test_a_cell_confirmed_on_a_released_negative_opens_it_and_agreeing_releases_nothing(lab, reviewer):
    case_id, second = lab.scan("A"), lab.user("reviewer-2")
    cell = second.findings(case_id)[0]
    second.say("unsure", cell)
    report_id, version = reviewer.sign(case_id, "negative")["report_id"], reviewer.case(case_id)["version"]
    for verdict, expected in ("confirmed", "to_read"), ("rejected", "signed"), ("confirmed", "to_read"):
        second.say(verdict, cell)
        assert (status(second, case_id), second.case(case_id)["version"]) == (expected, version)
    assert reviewer.case(case_id)["reopened_because"] == ["reviewer-2 has confirmed a cell."]

    pathologist = lab.user("p1", "pathologist")
    assert [each["upholds_report"] for each in pathologist.case(case_id)["options"]] == [False, True, False]
    assert pathologist.sign(case_id, "negative", comment="An overlap.") == {"status": "signed"}
    assert [(each["step"], each.get("report_id")) for each in reviewer.case(case_id)["signatures"]] == [
        ("sign", report_id),
        ("reread", None),
    ]
    assert (status(reviewer, case_id), len(reviewer.ListDeliveries()["deliveries"])) == ("signed", 1)
    lab.scan("A")
    with pytest.raises(ApiError, match="reason for amending"):
        pathologist.sign(case_id, "negative", comment="An overlap.")
    amended = second.GetReport(report_id=second.sign(case_id, "positive", amendment_reason="One cell.")["report_id"])
    assert (amended["report"]["number"], len(amended["report"]["signatures"])) == (2, 1)


@embedded_only
def test_the_cells_of_an_earlier_positive_must_be_seen_and_rejected(lab, reviewer):
    case_id = lab.scan("A", cells=2)
    scan_id = reviewer.findings(case_id)[0]["scan_id"]
    reviewer.RetryScan(scan_id=scan_id)
    elsewhere = result_of(lab.slide)
    del elsewhere["candidates"][1]
    lab.rig.commit(lab.rig.claim(Queue.TILER), final_result(elsewhere))
    earlier = [each for each in reviewer.findings(case_id) if each["found_earlier"]]
    assert [(each["kind"], each["x_px"]) for each in earlier] == [("cell", 100), ("added", 101)]
    assert "2 cells that an earlier analysis counted" in obstacles(reviewer, case_id)
    reviewer.say("rejected", *earlier)
    assert reviewer.sign(case_id, "negative", comment="Overlaps.")["status"] == "signed"


@embedded_only
def test_a_verdict_for_another_slide_is_refused_and_a_confirmed_cell_is_not_passed_over(lab, reviewer):
    case_id = lab.scan("A", cells=1)
    cell, verdicts = reviewer.findings(case_id)[0], [{"finding_id": "c1", "verdict": "confirmed"}]
    with pytest.raises(ApiError, match="not_found"):
        reviewer.SetVerdicts(analysis_id=cell["analysis_id"], scan_id=new_id(), verdicts=verdicts)
    reviewer.SetVerdicts(analysis_id=cell["analysis_id"], scan_id=cell["scan_id"], verdicts=verdicts)
    with pytest.raises(ApiError, match="why the confirmed cell does not make it positive"):
        reviewer.sign(case_id, "unsatisfactory", action="rescan")


@embedded_only
@with_policy(reread_share=1)
def test_an_administrator_can_keep_a_reader_blinded(lab, reviewer):
    case_id, kept = lab.scan("A"), lab.user("kept", "reviewer", "blinded")
    assert kept.GetSession()["user"]["blinded"]
    assert "machine_call" not in kept.case(case_id)["case"]
    with pytest.raises(ApiError, match="keeps you in blinded mode"):
        kept.SetBlinded(blinded=False)
    lab.user("reviewer-2")
    assert (reviewer.sign(case_id, "negative"), kept.ClaimNextCase()) == ({"status": "to_reread"}, {})


@embedded_only
@with_policy(max_slides_a_day=2)
def test_a_reader_signs_no_more_slides_in_a_day_than_the_laboratory_allows(lab, reviewer):
    first, _, last = (lab.scan(name) for name in "AAB")
    reviewer.sign(first, "negative")
    for attempt in reviewer.ClaimNextCase, lambda: reviewer.sign(last, "negative"):
        with pytest.raises(ApiError, match="signed 2 slides in 24 hours"):
            attempt()
    assert reviewer.sign_positive(first, amendment_reason="One cell.")["status"] == "signed"
    assert lab.user("reviewer-2").sign(last, "negative")["status"] == "signed"


@cluster_only
def test_a_cell_confirmed_while_a_negative_is_being_signed_opens_it(lab, reviewer):
    case_id, second = lab.scan("A"), lab.user("reviewer-2")
    cell = second.findings(case_id)[0]
    with ThreadPoolExecutor() as pool, lab.rig.database.writing() as session:
        version = find_case(session, case_id, for_changing=True).version
        confirming = pool.submit(second.say, "confirmed", cell)
        time.sleep(0.3)  # for it to reach the case's lock
        signer = users.Person.of(session.get(User, "reviewer-1"))
        request = SignCaseRequest(case_id=case_id, version=version, call="negative")
        assert signing.sign(session, signer, request, SignOutPolicy(reread_share=0)).report_id
    confirming.result()
    assert status(reviewer, case_id) == "to_read"


def test_a_cell_confirmed_on_a_page_of_an_earlier_analysis_opens_a_negative(lab, reviewer):
    case_id, second = lab.scan("A"), lab.user("reviewer-2")
    cell = second.findings(case_id)[0]
    second.say("unsure", cell)
    reviewer.sign(case_id, "negative")
    reviewer.RetryScan(scan_id=cell["scan_id"])
    lab.conclude()
    assert status(reviewer, case_id) == "signed"
    second.say("confirmed", cell)
    assert status(reviewer, case_id) == "to_read"
    second.say("rejected", second.findings(case_id)[0])
    second.say("confirmed", cell)  # as a request that is repeated
    assert status(reviewer, case_id) == "signed"


@embedded_only
def test_an_unsatisfactory_is_not_upheld_past_a_confirmed_cell_without_a_word(lab, reviewer):
    case_id = lab.scan("A")
    reviewer.sign(case_id, "unsatisfactory")
    reviewer.say("confirmed", reviewer.findings(case_id)[0])
    with pytest.raises(ApiError, match=r"the verdicts now give 1\. Give the reason"):
        reviewer.sign(case_id, "unsatisfactory")
