"""No entry is overwritten unseen, and each mistake with a scan, a run or a plate has a way back."""

import json
import time

import pytest

from cytotriage.apps.uploader.accession import may_be_reagent_barcode, only_barcode
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.cases.scans import holds
from cytotriage.slides import Label
from tests.apps.api.lab import ApiError
from tests.apps.api.plates import export, named
from tests.apps.api.test_methylation import methylation_models, upload  # noqa: F401
from tests.apps.api.test_worklist import accessions, bring_in
from tests.cases.staining.test_runs import FAILS, PASSES, control, standing
from tests.pipeline.conftest import embedded_only

WHY = {"reason": "A mistake"}


@pytest.fixture
def doctor(lab):
    return lab.user("doctor", "pathologist", "admin")


def queue(client, name="unmatched"):
    return client.ListScans(queue=name)["scans"]


def run_of(client, name):
    return client.GetRun(run_id=next(run["id"] for run in client.ListRuns()["runs"] if run["name"] == name))


def correct(client, run_name, **fields):
    run = run_of(client, run_name)["run"]
    client.CorrectRun(run_id=run["id"], version=run["version"], **WHY | fields)


def test_of_two_people_who_change_one_scan_the_second_is_told(lab, doctor):
    lab.scan("")
    doctor.SaveRun(name="R1")
    seen = {"scan_id": queue(doctor)[0]["id"], "version": queue(doctor)[0]["version"]}
    doctor.AssignScan(**seen, accession="A")
    other = lab.user("reviewer")
    for method, fields in ("AssignScan", {"accession": "B"}), ("DismissScan", WHY), ("PlaceScan", {"run": "R1"}):
        with pytest.raises(ApiError, match=r"aborted.*now in case A"):
            getattr(other, method)(**seen, **fields)
    assert accessions(doctor) == ["A"]


def test_adding_a_user_never_changes_one(lab, doctor):
    carol = lab.user("carol")
    for roles in [], ["admin"]:
        with pytest.raises(ApiError, match=r"aborted.*already a user carol"):
            doctor.SetUser(name=" Carol", roles=roles)
    user = carol.GetSession()["user"]
    assert user["roles"] == ["reviewer"]
    doctor.SetUser(name="carol", roles=["pathologist"], version=user["version"])
    with pytest.raises(ApiError, match=r"aborted.*have changed"):
        doctor.SetUser(name="carol", roles=[], version=user["version"])
    assert carol.GetSession()["user"]["roles"] == ["pathologist"]


def test_adding_a_run_never_inherits_the_control_of_another(lab, doctor):
    saved = doctor.SaveRun(name="R1", accessions=["OLD"], controls=["CTRL"])
    assert doctor.SaveRun(name="R1", accessions=["OLD"]) == saved  # as after a lost reply
    control(lab, "R1", PASSES)
    sheet = {"content": named("Run,Accession\nr1,NEW\n")["content"]}
    for add, fields in (
        (doctor.SaveRun, {"name": "r1", "accessions": ["NEW"]}),
        (doctor.SaveRun, {"name": "r1"}),
        (doctor.SaveRun, {"name": "r1", "controls": ["CTRL"]}),
        (doctor.ImportRuns, sheet),
    ):
        with pytest.raises(ApiError, match=r"aborted.*already a run R1"):
            add(**fields)
    assert "without a passed control" in standing(doctor, case_id := lab.scan("NEW"))[1]
    stale = doctor.ImportRuns(**sheet, dry_run=True)["versions"]
    doctor.SaveRun(name="R1", reagent_lot="K1", version=saved["version"])
    with pytest.raises(ApiError, match=r"aborted.*has changed"):
        doctor.ImportRuns(**sheet, versions=stale)
    doctor.ImportRuns(**sheet, versions=doctor.ImportRuns(**sheet, dry_run=True)["versions"])
    assert standing(doctor, case_id) == ("negative", "")


def test_an_import_shows_old_and_new_values_and_changes_a_signed_case_only_with_a_reason(lab, doctor):
    def genotypes():
        return [doctor.case(each)["case"]["hpv_genotypes"] for each in (signed, unread)]

    bring_in(doctor, "accession,hpv\nA,18.0\nB,16\n")
    signed, unread = lab.scan("A"), lab.scan("B")
    doctor.sign(signed, "negative")
    seen, sheet = doctor.case(unread)["version"], "accession,hpv,urgent\nA,45,\nB,31,yes\n"
    preview = bring_in(doctor, sheet, dry_run=True)
    assert [[*each.values()] for each in preview["changes"]] == [
        ["A", "hpv_genotypes", "18", "45", True],
        ["B", "hpv_genotypes", "16", "31", False],
        ["B", "urgent", "no", "yes", False],
    ]
    with pytest.raises(ApiError, match="version of a preview"):
        bring_in(doctor, sheet, **WHY)
    assert (bring_in(doctor, sheet)["kept"], genotypes()) == (1, ["18", "31"])
    with pytest.raises(ApiError, match="aborted"):
        doctor.sign(unread, "negative", version=seen)
    with pytest.raises(ApiError, match=r"aborted.*since the preview"):
        bring_in(doctor, sheet, version=preview["version"], **WHY)
    bring_in(doctor, sheet, version=bring_in(doctor, sheet, dry_run=True)["version"], **WHY)
    assert genotypes() == ["45", "31"]
    assert doctor.case(signed)["reopened_because"] == ["Its HPV genotypes are no longer those in its report."]
    report_id = doctor.sign(signed, "negative", amendment_reason="HPV 45")["report_id"]
    assert doctor.GetReport(report_id=report_id)["report"]["hpv_genotypes"] == "45"
    (event,) = doctor.ListAuditEvents(accession="a", action="import update")["events"]
    assert json.loads(event["detail"]) == {"hpv_genotypes": "45", "was": {"hpv_genotypes": "18"}} | WHY


@embedded_only
@pytest.mark.parametrize("heading", ["Urgent?", "Urgent (Y/N)", "urgent? (yes/no)"])
def test_an_import_reads_what_people_write(lab, doctor, heading):
    lab.scan("C26-1")
    sheet = f"Accession,{heading},Self-collected\nC26\u20101,ja,nein\nC26-2,N,ja\nC26-3,,vielleicht\nPage 1 of 1\n"
    assert "so a slide is expected: 'vielleicht'." in " ".join(bring_in(doctor, sheet)["notes"])
    assert [(each["accession"], each["urgent"], each["status"]) for each in doctor.ListCases()["cases"]] == [
        ("C26-1", True, "to_read"),
        ("C26-2", False, "awaiting_plate"),
        ("C26-3", False, "awaiting_scan"),
    ]
    assert lab.scan("C26\u20131") == doctor.ListCases(search="c26\u22121")["cases"][0]["id"]  # from an older uploader


@embedded_only
def test_a_barcode_makes_no_case_unless_a_person_confirms_it(lab, doctor):
    lab.scan("C26-0020")
    lab.scan("")
    scan_id = queue(doctor)[0]["id"]
    with pytest.raises(ApiError, match="barcode of case C26-0020"):
        doctor.AssignScan(scan_id=scan_id, accession="C26-0020-1")
    bring_in(doctor, "accession\nC26-0021\n")
    for barcode, cause in ("c26-0021/2", "barcode of case C26-0021"), ("K41877", "not among the imported"):
        with pytest.raises(ApiError, match=cause):
            doctor.AssignScan(scan_id=scan_id, accession=barcode)
    doctor.AssignScan(scan_id=scan_id, accession="C26-0021-1", new_case=True)
    assert accessions(doctor, statuses=["to_read"]) == ["C26-0020", "C26-0021-1"]


@pytest.mark.parametrize("is_ordered_first", [True, False])
def test_a_patient_who_was_listed_as_a_control_passes_no_run(lab, doctor, is_ordered_first):
    doctor.SaveRun(name="R1", controls=["C27-0200"])
    steps = [lambda: bring_in(doctor, "accession\nC27-0200\n"), lambda: lab.scan("C27-0200", PASSES)]
    for step in steps if is_ordered_first else reversed(steps):
        step()
    (scan,) = queue(doctor)
    assert (scan["unmatched"], scan["run"]["status"]) == ("control_or_case", "awaited")
    case_id = doctor.change_scan("AssignScan", scan["id"], accession="C27-0200")["case_id"]
    assert lab.scan("C27-0200", PASSES) == case_id
    run = run_of(doctor, "R1")
    assert (run["control_scans"], run["cases"][0]["machine_call"], queue(doctor)) == ([], "positive", [])


@embedded_only
@pytest.mark.parametrize(("cells", "held", "confirmed"), [(PASSES, "awaited", "passed"), (FAILS, "failed", "failed")])
def test_a_control_that_was_ordered_by_mistake_can_still_fail_its_run(lab, doctor, cells, held, confirmed):
    scan_id = control(lab, "R1", cells)
    bring_in(doctor, "accession\nCTRL-R1\n")
    assert run_of(doctor, "R1")["run"]["status"] == held
    with pytest.raises(ApiError, match="control slide"):
        doctor.change_scan("DismissScan", scan_id, **WHY)
    doctor.change_scan("PlaceScan", scan_id, run="R1", control=True, **WHY)
    bring_in(doctor, "accession\nCTRL-R1\n")
    assert (run_of(doctor, "R1")["run"]["status"], queue(doctor)) == (confirmed, [])


@pytest.mark.parametrize("is_listed_first", [True, False])
def test_a_controls_barcode_needs_no_digit(lab, doctor, is_listed_first):
    barcode = only_barcode(Label(("ctrl-b",)))
    steps = [lambda: doctor.SaveRun(name="R1", controls=["CTRL-B"]), lambda: lab.scan("", other_barcode=barcode)]
    for step in steps if is_listed_first else reversed(steps):
        step()
    run = run_of(doctor, "R1")
    assert (run["run"]["status"], run["awaited"], queue(doctor)) == ("failed", [], [])


def test_a_run_is_renamed_and_a_mistyped_slide_taken_off_it(lab, doctor):
    doctor.SaveRun(name="R1", accessions=["A", "TYPO"], controls=["B"])
    doctor.SaveRun(name="R2")
    lab.scan("", FAILS)
    doctor.change_scan("PlaceScan", queue(doctor)[0]["id"], run="R1", control=True)
    case_id, _ = lab.scan("A"), lab.scan("B", PASSES)
    with pytest.raises(ApiError, match="Only a pathologist"):
        correct(lab.user("reviewer"), "R1", unlist=["A"])
    for fields, cause in ({"name": "r2"}, "already a run"), ({"unlist": ["X"]}, "not on"), ({"reason": ""}, "reason"):
        with pytest.raises(ApiError, match=cause):
            correct(doctor, "R1", **fields)
    assert standing(doctor, case_id)[0] == "unsatisfactory"
    correct(doctor, "R1", name="r3", unlist=["a", "typo", "b"])
    run = run_of(doctor, "R3")
    assert (run["listed"], run["cases"], len(run["control_scans"])) == ([], [], 1)
    assert standing(doctor, case_id)[0] == "negative"
    assert [scan["conflicting_accessions"] for scan in queue(doctor)] == [["B"]]
    (event,) = doctor.ListAuditEvents(action="rename")["events"]
    assert event["description"] == "run: R3; was: R1; now: R3; reason: A mistake"
    assert "listed: A, TYPO, B (control)" in doctor.ListAuditEvents(action="save run")["events"][-1]["description"]


def test_a_new_name_does_not_part_slides_from_a_control_that_is_still_to_come(lab, doctor):
    lab.scan("A", staining_run="R1")
    with pytest.raises(ApiError, match="once its control has passed"):
        correct(doctor, "R1", name="R2")
    control(lab, "R1", PASSES)
    correct(doctor, "R1", name="R2")
    assert [case["accession"] for case in run_of(doctor, "R2")["cases"]] == ["A"]


def test_a_file_that_does_not_open_is_listed_as_failed_and_a_repeat_says_so(lab, doctor):
    def put(name, content):
        return doctor.http.put(f"{lab.url}/slides", content, headers={"X-File-Name": name, "X-Accession": "A"})

    whole = lab.slide.read_bytes()
    files = {"cut.ndpi": whole[:5000], "junk.ndpi": b"a shopping list", "empty.ndpi": b""}
    assert {put(*each).status_code for each in [*files.items()] * 2} == {400}
    failed = queue(doctor, "problems")
    assert [(each["file"], each["error"]["reason"], each["can_retry"], each["has_slide"]) for each in failed] == [
        (name, reason, False, False)
        for name, reason in zip(files, ["truncated", "not_a_slide", "empty_file"], strict=True)
    ]
    assert (queue(doctor), accessions(doctor)) == ([], [])
    doctor.DismissScan(scan_id=failed[0]["id"], **WHY)
    assert len(queue(doctor, "problems")) == 2
    first = put("a.ndpi", whole).json()
    assert put("a.ndpi", whole).json() == {"scan_id": first["scan_id"], "duplicate": True} != first


def test_a_dismissed_scan_is_found_and_assigned_with_a_reason(lab, doctor):
    for name in "ab":
        lab.scan("", file=name)
        doctor.DismissScan(scan_id=queue(doctor)[0]["id"], **WHY)
    control(lab, "R1", PASSES)
    newest, _ = queue(doctor, "dismissed")
    assert (newest["file"], newest["dismissed"]) == ("b", True)
    with pytest.raises(ApiError, match="was dismissed"):
        doctor.change_scan("AssignScan", newest["id"], accession="A")
    doctor.change_scan("AssignScan", newest["id"], accession="A", **WHY)
    assert (accessions(doctor), len(queue(doctor, "dismissed"))) == (["A"], 1)


@pytest.mark.parametrize(
    ("barcodes", "reading", "expected"),
    [
        (("NOREAD", "K41877"), SlideSettings(), True),
        (("(01)04015630976010(10)K41877",), SlideSettings(), True),
        (("C26-1",), SlideSettings(), False),
        (("NOREAD",), SlideSettings(), False),
        (("NOREAD", "C26-1"), SlideSettings(barcode_pattern="^C.*"), False),
        (("NOREAD", "C26-1"), SlideSettings(accession_pattern="^C.*"), False),
    ],
)
def test_a_barcode_that_may_be_a_reagents_is_in_doubt(barcodes, reading, expected):
    assert may_be_reagent_barcode("C26-1.ndpi", Label(barcodes), reading) is expected


def test_a_reagents_barcode_names_no_case(lab, doctor):
    assert lab.scan("K1", is_accession_in_doubt=True) is None
    for patient in "C1", "C2":
        lab.scan("", conflicting_accessions=[patient, "K2"])
    assert lab.scan("K2") is None
    lab.scan("", conflicting_accessions=["C3", "K3"])
    doctor.AssignScan(scan_id=queue(doctor)[-1]["id"], accession="C3")
    assert lab.scan("K3") is None
    doctor.SaveRun(name="R1", reagent_lot="k4")
    assert lab.scan("K4") is None
    assert [scan["unmatched"] for scan in queue(doctor)].count("reagent_barcode") == 4
    assert accessions(doctor) == ["C3"]


def test_a_scan_does_not_join_a_case_that_was_signed_long_ago(lab, doctor, monkeypatch):
    doctor.sign(case_id := lab.scan("A"), "negative")
    monkeypatch.setattr(holds, "REUSED_AFTER_S", 0)
    assert lab.scan("A", PASSES) is None
    (scan,) = queue(doctor)
    assert (scan["unmatched"], doctor.case(case_id)["case"]["status"]) == ("reused_accession", "signed")
    lab.scan("")
    for each in queue(doctor):  # scanning the barcode again settles nothing
        with pytest.raises(ApiError, match=r"signed long ago.*Give a reason"):
            doctor.AssignScan(scan_id=each["id"], accession="A")
    assert doctor.AssignScan(scan_id=scan["id"], accession="A", **WHY)["case_id"] == case_id


def test_an_urgent_case_that_awaits_its_scan_comes_first(lab, doctor):
    lab.scan("A")
    bring_in(doctor, "accession,urgent\nB,no\nC,no\nD,yes\n")
    bring_in(doctor, "accession,urgent\nC,yes\n")
    assert [sorted((listed := accessions(doctor))[:2]), listed[2:]] == [["C", "D"], ["A", "B"]]
    assert (doctor.ListCases()["counts"]["urgent_awaited"], accessions(doctor, for_me=True)) == (2, ["A"])


@embedded_only
def test_a_restained_scan_is_shown_its_way_out_of_the_failed_run(lab, doctor):
    for run, cells in ("R1", FAILS), ("R2", PASSES):
        doctor.SaveRun(name=run, accessions=["A"])
        control(lab, run, cells)
    assert "If it was restained, choose its run" in standing(doctor, case_id := lab.scan("A"))[1]
    (scan,) = run_of(doctor, "R2")["unplaced_scans"]
    doctor.PlaceScan(scan_id=scan["id"], version=scan["version"], run="R2")
    assert standing(doctor, case_id) == ("negative", "")


def test_a_positive_under_the_wrong_accession_leaves_that_patient(lab, doctor):
    def warned():
        case = doctor.case(wrong)
        return case["positive_plates"], case["case"]["status"]

    wrong, right, text = lab.scan("A"), lab.scan("B"), export({"A": "positive"})
    doctor.sign(wrong, "negative")
    misnamed, corrected = upload(doctor, text), upload(doctor, text.replace("\tA\t", "\tB\t"))
    assert warned() == ([misnamed], "to_read")
    doctor.AttachPlate(plate_id=corrected, samples=["B"])
    assert warned() == ([], "signed")
    doctor.WithdrawResults(result_ids=[doctor.case(right)["methylation"][0]["id"]], **WHY)
    assert warned() == ([misnamed], "to_read")
    with pytest.raises(ApiError, match="reason"):
        doctor.DismissPositive(plate_id=misnamed, sample="A")
    doctor.DismissPositive(plate_id=misnamed, sample="A", **WHY)
    assert warned() == ([], "signed")
    doctor.AttachPlate(plate_id=misnamed, samples=["A"])
    assert doctor.case(wrong)["case"]["methylation_call"] == "positive"


def test_the_right_patient_is_warned_while_her_positive_is_attached_to_another(lab, doctor):
    lab.scan("A")
    right, text = lab.scan("B"), export({"A": "positive"})
    doctor.sign(right, "negative")
    doctor.AttachPlate(plate_id=upload(doctor, text), samples=["A"])
    corrected = upload(doctor, text.replace("\tA\t", "\tB\t"))
    case = doctor.case(right)
    assert (case["positive_plates"], case["case"]["status"]) == ([corrected], "to_read")


def test_the_last_page_of_every_list_has_no_next(lab, doctor):
    for name in "AB":
        lab.scan(name, staining_run=name)
    for list_, fields in (
        (doctor.ListCases, {}),
        (doctor.ListScans, {}),
        (doctor.ListRuns, {}),
        (doctor.ListAuditEvents, {"actor": "test"}),
    ):
        assert list_(page_size=2, **fields)["next_page_token"] == ""
        assert list_(page_token=list_(page_size=1, **fields)["next_page_token"], **fields)["next_page_token"] == ""


def test_the_audit_trail_names_things_and_can_be_searched(lab, doctor):
    def described(**filters):
        return [(each["action"], each["description"]) for each in doctor.ListAuditEvents(**filters)["events"]]

    scan_id, reason = doctor.case(lab.scan("A", file="a.ndpi"))["scans"][0]["id"], "Misread. " * 50 + "End"
    doctor.AssignScan(scan_id=scan_id, accession="B", reason=reason)
    doctor.RevokeToken(id=doctor.CreateToken(user="doctor", label="Orders")["token"]["id"])
    doctor.ListCases()
    for _ in range(2):
        doctor.http.get(f"{lab.url}/audit.csv")
    assert described(actor=" Doc", changes_only=True) == [
        *[("export_audit", "")] * 2,
        *[(action, "user: doctor; token: Orders") for action in ("revoke_token", "create_token")],
        ("assign_scan", f"from case: A; reason: {reason}"),
        ("move_scan_out", f"to case: B; reason: {reason}"),
    ]
    assert described(accession="A", changes_only=True) == [("move_scan_out", f"to case: B; reason: {reason}")]
    assert described(actor="DOCTOR", action="List cases") == [("list_cases", "shown: B")]
    assert [each["file"] for each in doctor.ListAuditEvents(accession="b")["events"]] == ["a.ndpi"]
    soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 60))
    assert (described(since=soon), described(until=soon)) == ([], described())
