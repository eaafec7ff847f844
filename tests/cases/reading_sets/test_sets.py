"""Making and reading a set, what its readers can see, and what happens when its scans change."""

import json

import pytest

from tests.admin.installation.conftest import later, place, rows, run  # noqa: F401
from tests.apps.api.lab import ApiError
from tests.cases.reading_sets.readers import ADDED, from_table, give, invite, next_reading, scan_of
from tests.pipeline.conftest import embedded_only

OWN_TABLES = {"reading_sets", "set_slides", "rounds", "readings", "audit_events"}


@pytest.fixture
def head(lab):
    return lab.user("head", "pathologist", "admin")


@pytest.fixture
def anna(lab):
    return lab.user("anna")


def make(head, *slides, key="", name="Set"):
    return head.CreateReadingSet(name=name, key=key, slides=slides)["set_id"]


def test_reading_a_set_changes_no_case_tally_or_chart(lab, head, anna):
    head.sign(negative := lab.scan("C1"), "negative")
    head.sign_positive(lab.scan("C2", cells=2))

    def everything_else():
        tables = {name: found for name, found in rows(lab.rig.database).items() if name not in OWN_TABLES}
        quality = head.GetQuality()["report"]
        return tables, head.GetTally(), quality | {"made_at": None}, anna.findings(negative)

    before = everything_else()
    set_id = make(head, "c1", " C2 ", key="signed")
    for assisted in True, False:
        reading_id = invite(head, set_id, anna, assisted=assisted)
        while reading_id:
            anna.SetReadingVerdicts(
                reading_id=reading_id, verdicts=[{"finding_id": "c1", "verdict": "confirmed"}] * assisted
            )
            reading_id = give(anna, reading_id, "positive")
    report, slides = head.GetReadingSetReport(set_id=set_id), head.GetReadingSet(set_id=set_id)["slides"]
    (number,) = (slide["number"] for slide in slides if slide["case_id"] == negative)
    assert (report["with_key"][0]["counts"], report["discordant"]) == ([1, 0, 0, 1, 0, 0, 0, 0, 0], [number])
    assert report["notes"][0].endswith(f"released as negative and read here as positive: {number}.")
    head.CloseReadingSet(set_id=set_id)
    head.DeleteReadingSet(set_id=set_id, reason="Done")
    assert everything_else() == before
    assert not any(rows(lab.rig.database)[name] for name in OWN_TABLES - {"audit_events"})


@embedded_only
@pytest.mark.parametrize("assisted", [True, False])
def test_a_reader_learns_no_identity_and_nobody_elses_verdict(lab, head, anna, assisted):
    head.sign_positive(case_id := lab.scan("ZQX-1", cells=2, groups=1, file="ZQX-Smith.ndpi"))
    (scan,) = head.case(case_id)["scans"]
    set_id, ben = make(head, "ZQX-1", key="signed"), lab.user("ben")
    give(ben, others := invite(head, set_id, ben, assisted=True), "positive")
    own = {"reading_id": invite(head, set_id, anna, assisted=assisted)}

    reading, cells = anna.GetReading(**own), anna.ListReadingCells(**own)["findings"]
    seen = json.dumps([anna.ListReadingSets(), anna.GetReadingSet(set_id=set_id), reading, cells])
    for secret in "ZQX", scan["id"], scan["analysis"]["slide"]["sha256"], "key_call", "confirmed", '"ben"', "case_id":
        assert secret not in seen
    assert '"analysis_id": 1' not in seen and reading["analysis"]["id"] == 0
    assert (len(cells), reading["analysis"].get("call"), "qc" in reading["analysis"]) == (
        (27, "positive", True) if assisted else (0, None, False)
    )
    for path in "crop.jpg?x_px=200&y_px=300", "0/8/0_0.jpg":
        picture = anna.http.get(f"{lab.url}/readings/{own['reading_id']}/{path}").content
        assert picture == anna.http.get(f"{lab.url}/images/{scan['analysis']['id']}/{path}").content
        assert picture.startswith(b"\xff\xd8")
    events = head.ListAuditEvents(actor="anna", action="view_in_reading_set")["events"]
    assert [event["case_id"] for event in events] == [case_id]
    with pytest.raises(ApiError, match="no such reading"):
        anna.GetReading(reading_id=others)
    with pytest.raises(ApiError, match="no such reading set"):
        lab.user("carl").GetReadingSet(set_id=set_id)


def test_the_report_names_a_reader_who_saw_the_key_before_being_invited(lab, head):
    lab.scan("C1")
    set_id, other_id = (from_table(head, "accession,glass\nC1,neg", name=name)["set_id"] for name in "AB")
    early, late = (lab.user(name, "pathologist") for name in ("early", "late"))
    early.GetReadingSet(set_id=set_id)
    late.GetReadingSet(set_id=other_id)
    for reader in early, late:
        give(reader, invite(head, set_id, reader, assisted=False), "negative")
    head.CloseReadingSet(set_id=set_id)
    late.GetReadingSet(set_id=set_id)
    assert head.GetReadingSetReport(set_id=set_id)["notes"] == ["early saw the set's answers before reading it."]


@embedded_only
def test_the_key_waits_until_the_set_is_closed_even_for_a_pathologist_who_reads(lab, head, anna):
    lab.scan("C1", cells=1)
    set_id = from_table(head, "accession,glass\nC1,pos")["set_id"]
    own, annas = (invite(head, set_id, each, assisted=False) for each in (head, anna))
    give(head, own, "positive")
    give(anna, annas, "negative", comment=" Pale. ")
    assert head.GetReadingSet(set_id=set_id)["slides"] == []
    assert head.http.get(f"{lab.url}/reading-sets/{set_id}/calls.csv").status_code == 400
    for refused, words in (
        (lambda: head.GetReadingSetReport(set_id=set_id), "once it is closed"),
        (lambda: head.GetReading(reading_id=annas), "no such reading"),
        (lambda: anna.GetReading(reading_id=annas), "You have called this slide"),
        (lambda: head.DeleteReadingSet(set_id=set_id, reason="Untidy"), "Close it first"),
    ):
        with pytest.raises(ApiError, match=words):
            refused()

    head.CloseReadingSet(set_id=set_id)

    (slide,) = anna.GetReadingSet(set_id=set_id)["slides"]
    assert (slide["key_call"], "accession" in slide) == ("positive", False)
    assert [(each["call"], each["comment"]) for each in slide["readings"]] == [("negative", "Pale.")]
    reading = anna.GetReading(reading_id=annas)
    assert (reading["is_open"], reading["key_call"], reading["analysis"]["call"]) == (False, "positive", "positive")
    assert head.GetReading(reading_id=annas)["call"] == "negative"
    assert head.GetReadingSetReport(set_id=set_id)["notes"] == ["head chose the slides, and also read them."]
    with pytest.raises(ApiError, match="is closed"):
        anna.SetReadingVerdicts(reading_id=annas, verdicts=[ADDED])
    with pytest.raises(ApiError, match="is closed"):
        invite(head, set_id, anna, assisted=True)


@embedded_only
def test_blinded_mode_holds_in_a_set(lab, head, anna):
    lab.scan("C1", cells=1)
    set_id, kept = make(head, "C1"), lab.user("kept", "reviewer", "blinded")
    with pytest.raises(ApiError, match="kept in blinded mode"):
        invite(head, set_id, kept, assisted=True)
    give(kept, unassisted := invite(head, set_id, kept, assisted=False), "negative")
    assisted = invite(head, set_id, anna, assisted=True)
    head.CloseReadingSet(set_id=set_id)
    anna.SetBlinded(blinded=True)
    head.SetBlinded(blinded=True)
    for refused in lambda: anna.ListReadingCells(reading_id=assisted), lambda: head.GetReadingSetReport(set_id=set_id):
        with pytest.raises(ApiError, match="Leave blinded mode"):
            refused()
    assert kept.ListReadingCells(reading_id=unassisted)["findings"] == []
    assert "machine_call" not in head.GetReadingSet(set_id=set_id)["slides"][0]


def test_verdicts_and_calls_follow_their_rules(lab, head, anna):
    lab.scan("C1", cells=1)
    set_id = make(head, "C1")
    own = {"reading_id": invite(head, set_id, anna, assisted=False)}

    def refuses(words, method, client=anna, **fields):
        with pytest.raises(ApiError, match=words):
            getattr(client, method)(**fields)

    refuses("first finish their other round", "InviteReader", head, set_id=set_id, reader="anna", assisted=True)
    refuses("already invited", "InviteReader", head, set_id=set_id, reader="Anna")
    refuses("must be a user", "InviteReader", head, set_id=set_id, reader="nobody")
    refuses("not of this analysis", "SetReadingVerdicts", verdicts=[{"finding_id": "c1", "verdict": "unsure"}], **own)
    refuses("outside the slide", "SetReadingVerdicts", verdicts=[ADDED | {"x_px": 10**6}], **own)
    refuses("needs a confirmed cell", "FinishReading", call="positive", reading_s=5, **own)
    anna.SetReadingVerdicts(verdicts=[ADDED | {"version": "v1"}], **own)
    refuses("another window", "SetReadingVerdicts", verdicts=[ADDED | {"verdict": "", "replaces": "v0"}], **own)
    refuses("cannot have a confirmed cell", "FinishReading", call="negative", reading_s=5, **own)
    (cell,) = anna.ListReadingCells(**own)["findings"]
    assert (cell["kind"], cell["x_px"], cell["verdict"], cell["verdict_version"]) == ("added", 200, "confirmed", "v1")
    anna.SetReadingVerdicts(verdicts=[ADDED | {"verdict": "", "replaces": "v1"}], **own)
    for seconds in 0, -1, "NaN", 1e9:
        refuses("reading time", "FinishReading", call="negative", reading_s=seconds, **own)
    refuses("A call is", "FinishReading", call="maybe", reading_s=5, **own)
    assert [give(anna, own["reading_id"], "negative", seconds) for seconds in (5, 9)] == ["", ""]
    refuses("that call stands", "FinishReading", call="unsatisfactory", reading_s=5, **own)
    refuses("You have called", "SetReadingVerdicts", verdicts=[ADDED], **own)
    assert head.GetReadingSetReport(set_id=set_id)["times"][0]["total_s"] == 5

    first_id = head.GetReadingSet(set_id=set_id)["set"]["rounds"][0]["id"]
    refuses("has given calls", "WithdrawReader", head, round_id=first_id)
    head.WithdrawReader(**head.InviteReader(set_id=set_id, reader="anna", assisted=True))
    assert next_reading(anna, set_id) == ""


@embedded_only
def test_one_refusal_names_every_slide_that_cannot_be_used(lab, head):
    lab.scan("ONE")
    case_id, _ = lab.scan("TWICE"), lab.scan("TWICE", cells=1)
    first, second = (scan["id"][:8] for scan in head.case(case_id)["scans"])
    lab.rig.upload(lab.slide, accession="WAITING")
    for slides, key, words in (
        (
            ["ONE", "NONE", "TWICE", "one"],
            "",
            rf"3 slides .*NONE has no scan, TWICE .*{first} or {second}.*ONE is listed twice",
        ),
        (["WAITING"], "", "WAITING is not analysed"),
        (["ONE"], "signed", "ONE is not signed"),
        (["ONE"], "glass", "come in a table"),
        (["ONE"], "histology", "The key is"),
        ([], "", "from 1 to 1,000"),
    ):
        with pytest.raises(ApiError, match=words):
            make(head, *slides, key=key)
    assert head.GetReadingSet(set_id=make(head, second))["slides"][0]["machine_call"] == "positive"
    with pytest.raises(ApiError, match="already a set of that name"):
        make(head, "ONE")


def test_a_new_analysis_or_an_amendment_leaves_the_set_as_it_was(lab, head, anna):
    head.sign(case_id := lab.scan("C1"), "negative")
    set_id = make(head, "C1", key="signed")
    own = {"reading_id": invite(head, set_id, anna, assisted=True)}
    before = anna.GetReading(**own), anna.ListReadingCells(**own)
    lab.rig.retry(scan_of(lab, own["reading_id"]), exhaustive=True)
    lab.conclude(cells=3)
    head.sign_positive(case_id, amendment_reason="The new analysis found cells.")
    assert (anna.GetReading(**own), anna.ListReadingCells(**own)) == before
    (slide,) = head.GetReadingSet(set_id=set_id)["slides"]
    assert (slide["key_call"], slide["machine_call"]) == ("negative", "negative")
    assert head.GetReadingSetReport(set_id=set_id)["notes"][-1].endswith("has since changed on: 1.")


def test_an_erasure_takes_the_slide_out_of_an_open_set(lab, head, anna, place):  # noqa: F811
    for accession in "C1", "C2":
        lab.scan(accession)
    set_id = make(head, "C1", "C2")
    reading_id = invite(head, set_id, anna, assisted=True)
    accession = lab.rig.scan(scan_of(lab, reading_id))["accession"]
    assert "of the reading set “Set”" in run("erase", accession, "--reason=Request 41", "--yes", *place)
    with pytest.raises(ApiError, match="may have been erased"):
        anna.GetReading(reading_id=reading_id)
    assert give(anna, next_reading(anna, set_id), "negative") == ""
    assert "Erased since the set was made, and left out: 1 slide." in head.GetReadingSetReport(set_id=set_id)["notes"]


def test_expiry_waits_until_the_set_is_closed_and_its_figures_outlast_the_images(lab, head, anna, place, later):  # noqa: F811
    for accession in "C1", "C2":
        head.sign(lab.scan(accession), "negative")
    lab.scan(None)
    dismissed = next(key for key, scan in lab.rig.scans().items() if "accession" not in scan)
    head.change_scan("DismissScan", dismissed, reason="For teaching")
    set_id = make(head, "C1", dismissed)
    give(anna, reading_id := invite(head, set_id, anna, assisted=True), "negative")
    later(40)
    said = run("expire", "--keep-slides=30d", "--keep-cases=35d", *place)
    assert "Erased 1 case and 1 scan" in said and "images of 0 cases and 0 scans" in said and "closed: 2 scans" in said
    head.CloseReadingSet(set_id=set_id)
    report = head.GetReadingSetReport(set_id=set_id)
    assert "images of 1 case and 2 scans" in run("expire", "--keep-slides=30d", *place)
    assert head.GetReadingSetReport(set_id=set_id) == report
    with pytest.raises(ApiError, match="no longer kept"):
        anna.GetReading(reading_id=reading_id)
    with pytest.raises(ApiError, match="C1 has no images any more"):
        make(head, "C1", name="Later")
