import base64

import pytest

from cytotriage.cases.db.case_tables import Queue
from cytotriage.pipeline.stages import TaskFailure
from tests.apps.api.lab import ApiError
from tests.pipeline.conftest import embedded_only


@pytest.fixture
def reviewer(lab):
    return lab.user("reviewer-1")


def accessions(client, page_size=2, **request):
    found, token = [], ""
    while True:
        page = client.ListCases(**request, page_size=page_size, page_token=token)
        found += [case["accession"] for case in page["cases"]]
        if not (token := page["next_page_token"]):
            return found


def bring_in(client, text, encoding="utf-8", **request):
    return client.ImportCases(
        file_name="orders.csv", content=base64.b64encode(text.encode(encoding)).decode(), **request
    )


def test_order_filters_and_paging(lab, reviewer):
    case_ids = {name: lab.scan(name, cells=2 * (name == "C")) for name in "ABCDE"}
    for name in "AB":
        reviewer.sign(case_ids[name], "negative")
    bring_in(reviewer, "Accession,Priority\nE,STAT\nF,\n")
    assert accessions(reviewer) == [*"ECDFBA"]
    assert accessions(reviewer, statuses=["signed", "awaiting_scan"]) == [*"FBA"]
    assert accessions(reviewer, machine_call="positive") == ["C"]
    assert reviewer.ListCases()["counts"].items() >= {"to_read": 3, "awaiting_scan": 1, "problems": 0}.items()
    for bad in {"statuses": ["done"]}, {"page_token": "x"}, {"page_token": f"1_{2**70}"}, {"serach": "A"}:
        with pytest.raises(ApiError, match="invalid_argument"):
            reviewer.ListCases(**bad)


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        (" c26-12 ", ["C26-12", "C26-123", "XC26-12"]),
        ("C26-123/2", ["C26-123"]),
        ("C26-1234", []),
        ("%", ["5%"]),
        ("_", []),
        ("' OR 1=1 --", []),
    ],
)
def test_search(lab, reviewer, search, expected):
    bring_in(reviewer, "accession\nXC26-12\nC26-123\nC26-12\n5%\n")
    assert accessions(reviewer, search=search) == accessions(reviewer, 1, search=search) == expected


def test_an_import_is_previewed_applied_and_repeatable(lab, reviewer):
    lab.scan("007")
    header = "Accession No.;HPV Genotype;Clinic\n"
    text = f'Orders for Tuesday\n\n{header}007;16;Süd\n="007";31;Süd\n\n{header}b-2 ;HR other;Nord\n---\nTotal: 2;;\n'
    for request, tally in ({"dry_run": True}, (1, 1, 0)), ({}, (1, 1, 0)), ({}, (0, 0, 2)):
        reply = bring_in(reviewer, text, "cp1252", **request)
        assert (reply["added"], reply["updated"], reply["unchanged"]) == tally
    assert {"Not used: Clinic.", "Read as: 007, B-2."} <= {*reply["notes"]}
    bring_in(reviewer, "accession,hpv\n007,\n")
    listed = [(case["accession"], case["hpv_genotypes"], case["status"]) for case in reviewer.ListCases()["cases"]]
    assert listed == [("007", "16, 31", "to_read"), ("B-2", "HR other", "awaiting_scan")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,hpv\nA,16\n", "orders.csv.*accession"),
        ("accession,hpv\nA,16\n,18\n", "orders.csv, line 3.*no accession"),
        ("accession\nA\n1.23457E+11\n", "line 3.*lost digits"),
        ("accession,hpv\n", "no case below it"),
        pytest.param("accession\n" + "A\n" * 100_001, "more than 100,000 rows", id="long"),
        ("accession,urgent\nA,soon\n", "line 2.*not an urgency"),
    ],
)
def test_a_bad_import_names_its_cause_and_changes_nothing(lab, reviewer, text, cause):
    with pytest.raises(ApiError, match=cause):
        bring_in(reviewer, text)
    assert accessions(reviewer) == []


def test_scans_that_match_no_case_wait_until_imported_assigned_or_dismissed(lab, reviewer):
    def unmatched():
        scans = reviewer.ListScans(queue="unmatched")["scans"]
        assert reviewer.ListCases()["counts"]["unmatched"] == len(scans)
        return scans

    bring_in(reviewer, "accession\nA\n")
    for accession in "A", "LATE", "TYPO", "RIGHT", "CONTROL", "":
        lab.scan(accession)
    late, typo, right, control, nameless = unmatched()
    assert (late["unmatched"], nameless["unmatched"]) == ("not_ordered", "no_accession")
    assert accessions(reviewer, for_me=True) == ["A"]
    with pytest.raises(ApiError, match="not among the imported"):
        reviewer.sign(late["case_id"], "negative")
    bring_in(reviewer, "accession\nlate\n")
    reviewer.AssignScan(scan_id=typo["id"], accession="a")
    reviewer.AssignScan(scan_id=right["id"], accession="right", new_case=True)
    for scan in control, nameless:
        reviewer.DismissScan(scan_id=scan["id"], reason="A control slide.")
    with pytest.raises(ApiError, match="belongs to a case"):
        reviewer.change_scan("DismissScan", typo["id"], reason="In the way.")
    assert (unmatched(), sorted(accessions(reviewer))) == ([], ["A", "LATE", "RIGHT"])
    assert sorted(accessions(reviewer, for_me=True)) == ["A", "LATE", "RIGHT"]


def test_a_refused_scan_shows_with_its_reason_until_its_case_is_signed(lab, reviewer):
    scan_id = lab.rig.upload(lab.slide, accession="A")
    assert [scan["state"] for scan in reviewer.ListScans(queue="in_progress")["scans"]] == ["waiting"]
    lab.rig.commit(lab.rig.claim(Queue.TILER), TaskFailure("corrupt", "It is damaged.", is_refusal=True))
    (scan,) = reviewer.ListScans(queue="problems")["scans"]
    assert (scan["id"], scan["error"]) == (scan_id, {"reason": "corrupt", "message": "It is damaged."})
    with pytest.raises(ApiError, match="No scan shows"):
        reviewer.sign(scan["case_id"], "negative", comment="None seen.")
    reviewer.sign(scan["case_id"], "unsatisfactory", action="rescan")
    assert reviewer.ListScans(queue="problems")["scans"] == []


@embedded_only
def test_a_case_that_was_imported_in_error_can_be_removed_until_it_has_a_scan(lab, reviewer):
    bring_in(reviewer, "accession,hpv\nA,16\nB,18\n")
    wrong = reviewer.ListCases(search="A")["cases"][0]["id"]
    with pytest.raises(ApiError, match="B has a scan"):
        reviewer.RemoveCases(case_ids=[wrong, lab.scan("B")], reason="The wrong list")
    assert accessions(reviewer) == ["B", "A"]
    reviewer.RemoveCases(case_ids=[wrong], reason="The wrong list")
    assert accessions(reviewer) == ["B"]
    later = reviewer.case(lab.scan("A"))["case"]
    assert (later["status"], later["hpv_genotypes"]) == ("not_ordered", "")
