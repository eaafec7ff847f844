"""What holds for a report across its channels, and across days."""

import time
from contextlib import ExitStack

import pytest
from sqlalchemy import update

from cytotriage.apps.api.announcing import Announcer
from cytotriage.apps.api.server import start_api
from cytotriage.apps.methylation.server import methylation_routes
from cytotriage.cases.db.database import DAY_S
from cytotriage.cases.db.review_tables import Announcement
from cytotriage.runtime.lis_settings import DeliverySettings
from cytotriage.runtime.settings import WebSettings
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from tests.apps.api.lab import ApiError, Lab
from tests.apps.api.plates import PANEL, export, named
from tests.apps.api.receiver import SECRET, Receiver
from tests.lis.peers import ack, field
from tests.pipeline.conftest import embedded_only
from tests.stack.servers import free_port

pytestmark = embedded_only


@pytest.fixture
def lab(rig, tiny, models):
    web = WebSettings(
        port=free_port(), policy=SignOutPolicy(reread_share=0, channels=("hl7", "webhook"), time_zone="UTC")
    )
    with ExitStack() as stack:
        start_api(
            stack, web, rig.database, rig.slides, rig.copies, None, [methylation_routes(web, rig.database, models)]
        )
        yield Lab(rig, web.url, tiny)


@pytest.fixture
def announce(lab):
    """One round of the webhook. Gives the ids of the reports that it has ever announced."""
    with Receiver() as webhook:

        def run():
            settings = DeliverySettings(webhook_url=webhook.url, webhook_secret=SECRET)
            Announcer(lab.rig.database, settings).deliver_due("webhook")
            return webhook.report_ids()

        yield run


def tallied(client, step, **day):
    found = next(each for each in client.GetTally(**day)["tally"]["steps"] if each["step"] == step)
    return found["done"], [case["reason"] for case in found["cases"]]


def test_a_negative_whose_control_fails_goes_out_by_no_channel(lab, doctor, receiver, deliver, announce):
    report_id = doctor.sign(lab.scan("A", staining_run="R1"), "negative", comment="No control yet")["report_id"]
    lab.scan("CTRL-1", staining_run="R1", is_control=True)
    deliver()
    assert (receiver.messages, announce()) == ([], [])
    assert [each["state"] for each in doctor.ListDeliveries()["deliveries"]] == ["held", "held"]
    agent = lab.user("lis", "agent")
    with pytest.raises(ApiError, match="its control has failed"):
        agent.GetReport(report_id=report_id)
    assert "its control has failed" in agent.http.get(f"{lab.url}/fhir/DiagnosticReport/{report_id}").json()["message"]
    assert "its control has failed" in doctor.GetReport(report_id=report_id)["held"]


def test_a_negative_is_held_while_a_confirmed_cell_contradicts_it(lab, doctor, receiver, deliver, announce):
    report_id = doctor.sign(case_id := lab.scan("A"), "negative")["report_id"]
    colleague, agent = lab.user("otto"), lab.user("lis", "agent")
    colleague.say("confirmed", cell := colleague.findings(case_id)[0])
    deliver()
    assert (receiver.messages, announce()) == ([], [])
    with pytest.raises(ApiError, match="open again with a positive finding"):
        agent.GetReport(report_id=report_id)

    colleague.say("rejected", cell)
    doctor.ResendDeliveries(channel="webhook")
    deliver()
    assert (len(receiver.messages), announce()) == (1, [report_id])


@pytest.mark.parametrize("is_attached", [False, True])
def test_a_methylation_negative_is_held_once_a_plate_calls_it_positive(doctor, is_attached):
    doctor.ImportCases(content=named("Accession,Self-collected\nA,yes")["content"])
    plate = doctor.UploadPlate(model=PANEL.name, file=named(export({"A": "negative"})))
    doctor.AttachPlate(plate_id=plate["plate_id"], samples=["A"])
    report_id = doctor.sign(doctor.ListCases()["cases"][0]["id"], "negative")["report_id"]
    plate = doctor.UploadPlate(model=PANEL.name, file=named(export({"A": "positive"})))
    if is_attached:
        doctor.AttachPlate(plate_id=plate["plate_id"], samples=["A"], reason="A repeat")
    assert "a positive finding" in doctor.GetReport(report_id=report_id)["held"]


def test_a_correction_sorts_after_a_report_that_was_signed_by_a_fast_clock(lab, doctor, deliver, tmp_path, monkeypatch):
    case_id, now = lab.scan("A"), time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now() + 7200)
        doctor.sign(case_id, "negative")
    doctor.sign_positive(case_id, amendment_reason="Missed")
    (folder := tmp_path / "results").mkdir()
    deliver(hl7_results=str(folder))
    first, second = (path.read_bytes() for path in sorted(folder.iterdir()))
    assert [field(each, "OBR-25") for each in (first, second)] == ["F", "C"]
    assert all(field(first, place) < field(second, place) for place in ("MSH-7", "OBR-22"))


def test_a_case_is_delivered_once_every_channel_has_its_report(lab, doctor, receiver, deliver, announce):
    doctor.sign(case_id := lab.scan("A"), "negative")
    receiver.manner = lambda message: ack(message, "AE")
    deliver()
    announce()
    doctor.DiscardDeliveries(id=doctor.ListDeliveries()["deliveries"][0]["id"], reason="It is wrong")
    assert tallied(doctor, "delivered") == (0, ["discarded"])

    doctor.sign(case_id, "unsatisfactory", amendment_reason="Scant")
    receiver.manner = ack
    deliver()
    announce()
    with lab.rig.database.writing() as session:
        earlier = update(Announcement).values(delivered_at=Announcement.delivered_at - DAY_S)
        session.execute(earlier.filter_by(channel="webhook"))
    yesterday = time.strftime("%Y-%m-%d", time.gmtime(time.time() - DAY_S))
    assert [tallied(doctor, "delivered"), tallied(doctor, "delivered", day=yesterday)] == [(1, []), (0, [])]


def test_a_withdrawn_result_is_not_analysed(doctor):
    doctor.ImportCases(content=named("Accession,Self-collected\nA,yes")["content"])
    plate = doctor.UploadPlate(model=PANEL.name, file=named(export({"A": "negative"})))
    doctor.AttachPlate(plate_id=plate["plate_id"], samples=["A"])
    assert tallied(doctor, "analysed") == (1, [])
    (result,) = doctor.case(doctor.ListCases()["cases"][0]["id"])["methylation"]
    doctor.WithdrawResults(result_ids=[result["id"]], reason="Another patient's")
    assert tallied(doctor, "analysed") == (0, ["awaiting_plate"])
