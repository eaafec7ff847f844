import json

import pytest

from tests.apps.api.conftest import lab, policy  # noqa: F401
from tests.apps.api.lab import ApiError
from tests.cases.quality.records import NEGATIVE, POSITIVE
from tests.pipeline.conftest import embedded_only


def test_a_case_goes_from_the_scanner_to_the_list_and_is_read_again(lab):  # noqa: F811
    reviewer, pathologist, admin = lab.user("reviewer-1"), lab.user("p-1", "pathologist"), lab.user("a-1", "admin")
    assert admin.GetQuality()["report"]["agreement"] == []
    case_id = lab.scan("C1", cells=1)
    reviewer.say("rejected", reviewer.findings(case_id)[0])
    reviewer.sign(case_id, NEGATIVE)
    report = pathologist.GetQuality()["report"]
    assert (len(report["weeks"]), report["time_zone"]) == (13, "UTC")
    assert [(case["accession"], case["to_read_again"]) for case in report["discordant"]] == [("C1", True)]
    assert report["to_report"] == report["to_analysis"] == {"finished": 1, "unfinished": 0}
    assert sum(point["events"] for point in report["scanners"][0]["charts"][0]["points"]) == 1
    events = {each["action"]: json.loads(each["detail"]) for each in admin.ListAuditEvents(actor="p-1")["events"]}
    assert events == {"view_quality": {}, "list_cases": {"shown": [case_id]}}

    pathologist.sign_positive(case_id, amendment_reason="Read again.")
    report = pathologist.GetQuality()["report"]
    assert [(case["second_call"], case["to_read_again"]) for case in report["discordant"]] == [(POSITIVE, False)]
    assert [(each["kind"], each.get("reader"), each["kappa"]) for each in report["agreement"][1::2]] == [
        ("assisted", "reviewer-1", {}),
        ("second", "reviewer-1", {}),
    ]


@embedded_only
def test_lists_are_bounded_and_blinded_mode_is_refused(lab, records):  # noqa: F811
    for index in range(1001):
        records.sign(records.case(), f"reviewer-{index % 202}", NEGATIVE, POSITIVE)
        records.scan(POSITIVE, scanner=f"scanner-{index % 25}")
    records.store(lab.rig.database)
    pathologist = lab.user("pathologist-1", "pathologist")
    report = pathologist.GetQuality(until="2025-01-06", max_discordant=5000)["report"]
    assert [len(report[name]) for name in ("discordant", "agreement", "scanners")] == [1000, 201, 24]
    assert report["discordances"][0]["cases"] == report["agreement"][0]["cases"] == 1001
    assert len(report["notes"]) == 2
    with pytest.raises(ApiError, match="invalid_argument"):
        pathologist.GetQuality(weeks=0)
    pathologist.SetBlinded(blinded=True)
    with pytest.raises(ApiError, match="failed_precondition"):
        pathologist.GetQuality()
