"""ListChanges and ListReports."""

from base64 import b64encode

import pytest
from sqlalchemy import update

from cytotriage.admin.retention import erasing, erasure_plan
from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.restores import note_restore
from cytotriage.cases.status import find_case
from tests.apps.api.lab import ApiError
from tests.pipeline.conftest import cluster_only, embedded_only


class Mirror:
    """A client's copy of the worklist."""

    def __init__(self, client):
        self.client, self.token, self.cases = client, "", {}

    def update(self):
        """Returns the ids that came. It takes two at a time."""
        came = []
        while True:
            reply = self.client.ListChanges(token=self.token, page_size=2)
            self.token = reply["next_token"]
            self.cases |= {case["id"]: case for case in reply["cases"]}
            self.cases = {key: case for key, case in self.cases.items() if key not in reply["removed_case_ids"]}
            came += [case["id"] for case in reply["cases"]] + reply["removed_case_ids"]
            if not reply["has_more"]:
                return sorted(came)

    @property
    def is_true(self):
        return self.cases == {case["id"]: case for case in self.client.ListCases()["cases"]}


def imported(client, *accessions):
    client.ImportCases(file_name="a.csv", content=b64encode("\n".join(["Accession", *accessions]).encode()).decode())
    return [client.ListCases(search=each)["cases"][0]["id"] for each in accessions]


def erase(lab, accession):
    with lab.rig.database.writing() as session:
        erasing.apply(session, erasure_plan.choose_case(session, "test", "Asked", accession, None).removal)


def let_claim_lapse(lab, case_id):
    """As when time passes, nothing marks the case as changed."""
    with lab.rig.database.writing() as session:
        session.execute(update(Case).filter_by(id=case_id).values(claimed_until=1, is_changed=False))


def test_each_change_reaches_each_client_once(lab):
    reader = lab.user("reader")
    mirror, slower = Mirror(reader), Mirror(lab.user("admin", "admin"))
    assert mirror.update() == []
    first, second, third = imported(reader, "C1", "C2", "C3")
    assert mirror.update() == slower.update() == [first, second, third]
    steps = [
        (first, lambda: lab.scan("C1", cells=2)),
        (first, lambda: reader.ClaimCase(case_id=first)),
        (first, lambda: let_claim_lapse(lab, first)),
        (first, lambda: reader.sign_positive(first)),
        (second, lambda: reader.RemoveCases(case_ids=[second], reason="In error")),
        (third, lambda: reader.ClaimCase(case_id=third)),
        (third, lambda: erase(lab, "C3")),  # it has the highest number, which must not be given again
    ]
    for case_id, step in steps:
        step()
        assert (mirror.update(), mirror.update(), mirror.is_true) == ([case_id], [], True)
    assert (slower.update(), list(slower.cases), slower.is_true) == ([first, second, third], [first], True)


@cluster_only
def test_a_change_that_commits_after_a_later_one_is_not_missed(lab):
    mirror = Mirror(reader := lab.user("reader"))
    slow, quick = imported(reader, "C1", "C2")
    with lab.rig.database.writing() as session:
        find_case(session, slow, for_changing=True).is_urgent = True
        session.flush()
        reader.ClaimCase(case_id=quick)
        assert mirror.update() == [quick]  # without waiting for the lock
    assert (mirror.update(), mirror.cases[slow]["urgent"]) == ([slow], True)


@embedded_only
def test_a_token_from_before_a_restore_or_from_nowhere_is_refused(lab):
    mirror = Mirror(lab.user("reader"))
    case_id = lab.scan("C1")
    mirror.update()
    for token, code in ("yesterday", "invalid_argument"), ("0_0_99", "failed_precondition"):
        with pytest.raises(ApiError, match=code):
            mirror.client.ListChanges(token=token)
    with lab.rig.database.writing() as session:
        note_restore(session, is_live=True)
    reader = lab.user("reader")
    with pytest.raises(ApiError, match=r"failed_precondition.*restored"):
        reader.ListChanges(token=mirror.token)
    assert case_id in Mirror(reader).update()


@embedded_only
def test_changes_keep_a_reader_blinded_or_else_count_as_seeing_the_call(lab):
    for accession, is_blinded in ("C1", True), ("C2", False):
        case_id, reader = lab.scan(accession, cells=2), lab.user(f"reader-{accession}")
        reader.SetBlinded(blinded=is_blinded)
        shown = {case["id"]: case for case in reader.ListChanges()["cases"]}[case_id]
        assert shown.keys() & {"machine_call", "ds_cells"} == (set() if is_blinded else {"machine_call", "ds_cells"})
        reader.SetBlinded(blinded=True)
        reader.sign_positive(case_id)
        assert reader.case(case_id)["signatures"][0]["blinded"] == is_blinded


@embedded_only
def test_a_copy_from_the_other_mode_must_be_made_anew(lab):
    reader, case_id = lab.user("reader"), lab.scan("C1", cells=2)
    for is_blinded in True, False:
        (earlier := Mirror(reader)).update()
        reader.SetBlinded(blinded=is_blinded)
        with pytest.raises(ApiError, match=r"failed_precondition.*Blinded mode was switched"):
            earlier.update()
        assert ((anew := Mirror(reader)).update(), anew.update(), anew.is_true) == ([case_id], [], True)


def test_reports_are_listed_newest_first_and_agree_with_get_report(lab):
    reader = lab.user("reader")
    amended, reopened = lab.scan("C1"), lab.scan("C2")
    signed = [reader.sign(amended, "negative"), reader.sign(reopened, "negative")]
    signed.append(reader.sign(amended, "unsatisfactory", action="rescan", comment="Folded", amendment_reason="Folded"))
    lab.scan("C2", cells=2)
    first = reader.ListReports(page_size=2)
    rest = reader.ListReports(page_size=2, page_token=first["next_page_token"])
    listed = first["reports"] + rest["reports"]
    assert ([each["id"] for each in listed], rest["next_page_token"]) == ([x["report_id"] for x in signed[::-1]], "")
    for summary in listed:
        found = reader.GetReport(report_id=summary["id"])
        last = found["report"]["signatures"][-1]
        whole = found | found["report"] | {"signer": last["signer"], "released_at": last["signed_at"]}
        assert summary.items() <= whole.items()
    standing = [(each["number"], each["reopened"], each.get("superseded_by")) for each in listed]
    assert standing == [(2, False, None), (1, True, None), (1, False, listed[0]["id"])]
    assert reader.ListReports(case_id=reopened)["reports"] == [listed[1]]
