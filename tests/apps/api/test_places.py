"""Thick groups and unread areas, in the gallery and in signing."""

import pytest

from cytotriage.admin.verdicts import judged_marks
from cytotriage.cases.db.case_tables import Queue
from cytotriage.detection.result import Cause
from cytotriage.reports.slide.places import CAUSES, THICK
from cytotriage.runtime.storage.manifest import new_id
from tests.apps.api.lab import ApiError, area, result_of
from tests.apps.api.test_signing import obstacles, with_policy
from tests.pipeline.rig import final_result

AREAS = [area(300, 300, 200, "blurred", shows_chromogen=True), area(700, 700, 1000, "dark")]


@pytest.fixture
def reviewer(lab):
    return lab.user("reviewer-1")


def places(client, case_id):
    return [each for each in client.findings(case_id) if each["kind"] in ("group", "area")]


def test_every_cause_has_words():
    assert [*CAUSES] == [THICK, *Cause]


def test_places_with_chromogen_come_before_the_candidates_unless_that_shows_the_threshold(lab, reviewer):
    case_id = lab.scan("A", cells=2, groups=1, areas=AREAS)
    cells = [f"c{rank}" for rank in range(1, 27)]
    assert [each["id"] for each in reviewer.findings(case_id)] == [*cells[:2], "u1", *cells[2:], "u2", "g1"]
    shown = places(reviewer, case_id)
    assert [(each["kind"], each["cause"], each["shows_chromogen"], each["diameter_um"]) for each in shown] == [
        ("area", "blurred", True, 200),
        ("area", "dark", False, 1000),
        ("group", "thick", False, 90),
    ]
    reviewer.SetBlinded(blinded=True)
    assert [each["id"] for each in reviewer.findings(case_id)] == [*cells[:24], "u1", "u2", "g1"]


@pytest.mark.parametrize("blinded", [False, True])
def test_a_negative_needs_every_place_of_every_scan_viewed_by_the_signer(lab, reviewer, blinded):
    case_id = lab.scan("A", groups=1, areas=AREAS)
    lab.scan("A", areas=AREAS[:1])
    reviewer.SetBlinded(blinded=blinded)
    reviewer.say("rejected", *(each for each in reviewer.findings(case_id) if each["kind"] == "cell"))
    first, *rest, last = places(reviewer, case_id)
    lab.user("reviewer-2").say("viewed", first, *rest, last)
    assert obstacles(reviewer, case_id) == "View 1 thick group and 3 unread areas first."
    reviewer.say("rejected", first)
    reviewer.say("viewed", *rest)
    with pytest.raises(ApiError, match="View 1 unread area first"):
        reviewer.sign(case_id, "negative", comment="It looks fine.")
    reviewer.say("unsure", last)
    assert "1 finding as unsure" in obstacles(reviewer, case_id)
    reviewer.say("viewed", last)
    assert reviewer.sign(case_id, "negative")["status"] == "signed"


@with_policy(countersign_positives=True)
def test_a_pathologist_views_the_areas_before_overruling_a_positive(lab, reviewer):
    case_id, pathologist = lab.scan("A", areas=AREAS), lab.user("p1", "pathologist")
    reviewer.say("viewed", *places(reviewer, case_id))
    assert reviewer.sign_positive(case_id) == {"status": "to_countersign"}
    assert obstacles(pathologist, case_id) == "View 2 unread areas first."


def test_a_new_analysis_is_viewed_afresh_and_keeps_a_cell_at_an_areas_centre_a_cell(lab, reviewer):
    case_id = lab.scan("A", areas=AREAS)
    first, second = places(reviewer, case_id)
    reviewer.say("viewed", first)
    reviewer.say("unsure", second)
    added = {"finding_id": "a12345678", "verdict": "confirmed", "x_px": first["x_px"], "y_px": first["y_px"]}
    reviewer.SetVerdicts(analysis_id=first["analysis_id"], verdicts=[added])
    reviewer.RetryScan(scan_id=first["scan_id"])
    lab.conclude(areas=AREAS)
    verdicts = {each["id"]: each["verdict"] for each in reviewer.findings(case_id) if each["verdict"]}
    assert verdicts == {"u2": "unsure", "a12345678": "confirmed"}
    assert "View 1 unread area first." in obstacles(reviewer, case_id)


def test_a_signed_negative_reopens_when_a_new_analysis_lists_a_new_place(lab, reviewer):
    case_id = lab.scan("A", areas=AREAS[:1])
    (place,) = places(reviewer, case_id)
    reviewer.say("viewed", place)
    reviewer.sign(case_id, "negative")
    for areas, status in (AREAS[:1], "signed"), (AREAS[1:], "to_read"):
        lab.user("p1", "pathologist").RetryScan(scan_id=place["scan_id"])
        lab.conclude(areas=areas)
        assert reviewer.case(case_id)["case"]["status"] == status


def test_viewing_does_not_clear_an_area_that_a_stain_did_not_reach(lab, reviewer):
    case_id = lab.scan("A", areas=[area(300, 300, 900, "unstained")], reasons=["stain_unverified"])
    reviewer.say("viewed", *places(reviewer, case_id))
    assert obstacles(reviewer, case_id) == "A stain did not reach part of the slide. Ask for a restain."


def test_a_verdict_on_a_place_is_not_trained_on(lab, reviewer):
    case_id = lab.scan("A", groups=1, areas=AREAS)
    first, *rest = places(reviewer, case_id)
    reviewer.say("confirmed", first)
    reviewer.say("rejected", *rest)
    with lab.rig.database.reading() as session:
        assert judged_marks(session, first["scan_id"])[0] == []


def test_an_area_whose_centre_is_outside_the_scan_has_a_picture(lab, reviewer):
    (place,) = places(reviewer, lab.scan("A", areas=[area(-200, 10**6, 1000, "missing")]))
    assert reviewer.GetCrop(**{name: place[name] for name in ("analysis_id", "x_px", "y_px")}, side_um=1088)["jpeg"]


def test_too_many_places_are_all_listed_and_explained(lab, reviewer):
    case_id = lab.scan("A", areas=AREAS * 500, reasons=["too_many_unread_areas"])
    (fault,) = reviewer.case(case_id)["scans"][0]["analysis"]["faults"]
    assert "1,000 places" in fault["text"]
    assert obstacles(reviewer, case_id) == "View 1,000 unread areas first."


def test_a_result_of_an_earlier_release_opens_and_its_groups_show_chromogen(lab, reviewer):
    scan_id, result = lab.rig.upload(lab.slide, accession="A", sha256=new_id() * 2), result_of(lab.slide, groups=1)
    del result["unread_areas"], result["thick_groups"][0]["shows_chromogen"]
    del result["qc"]["unstained_fraction"], result["qc"]["places_to_view"]
    lab.rig.commit(lab.rig.claim(Queue.TILER), final_result(result))
    group = reviewer.findings(case_id := lab.case_id(scan_id))[0]
    assert (group["id"], group["cause"], group["shows_chromogen"]) == ("g1", "thick", True)
    assert reviewer.GetResult(analysis_id=group["analysis_id"])["result"]["unread_areas"] == []
    reviewer.say("viewed", group)
    assert reviewer.sign(case_id, "negative")["status"] == "signed"
