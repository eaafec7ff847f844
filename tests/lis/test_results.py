"""Signed results going out."""

import logging
import random
import ssl
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
from fhirclient.models.diagnosticreport import DiagnosticReport
from sqlalchemy import select, update

from cytotriage.apps.api.announcing import Announcer
from cytotriage.cases.db.case_tables import Analysis
from cytotriage.cases.db.review_tables import Announcement
from cytotriage.cases.delivery import outbox
from cytotriage.cli.doctor.laboratory_system import laboratory_system
from cytotriage.cli.doctor.progress import announcements
from cytotriage.lis.profile import Profile
from cytotriage.runtime.lis_settings import DeliverySettings, Hl7Settings
from cytotriage.v1.upload_pb2 import Options
from tests.apps.api.lab import ApiError
from tests.apps.api.plates import PANEL, export, named
from tests.lis.conftest import Desk
from tests.lis.peers import ANNA, BERTA, Receiver, ack, field, order, segments, unescaped, validated
from tests.pipeline.conftest import embedded_only
from tests.stack.servers import LOOPBACK, free_port, wait_until


def waiting(client, **which):
    return [(each["report_number"], each["state"]) for each in client.ListDeliveries(**which)["deliveries"]]


def read_fhir(client, report_id):
    return client.http.get(f"{client.url}/fhir/DiagnosticReport/{report_id}")


def test_every_result_arrives_in_order_through_drops_delays_and_rejections(
    lab, desk, doctor, receiver, monkeypatch, tmp_path
):
    monkeypatch.setattr(outbox, "pause_s", lambda attempts: 0)
    (profile := tmp_path / "lab.toml").write_text("ack_timeout_s = 0.25")
    calls, accepted = ("negative", "unsatisfactory", "positive"), []
    for number in range(3):
        desk.send(f"C{number}", patient=f"{number}||Name{number}")
        case_id = lab.scan(f"C{number}")
        for call in calls:
            sign = (
                doctor.sign_positive
                if call == "positive"
                else lambda case_id, call=call, **more: doctor.sign(case_id, call, **more)
            )
            sign(case_id, comment=f"Größe|{number}^~\\&", amendment_reason="Seen again")
    manners = {
        "drop": lambda message: None,
        "delay": lambda message: receiver.released.wait() and ack(message),
        "another's acknowledgement": lambda message: ack(message, control_id="OTHER"),
        "busy": lambda message: ack(message, "AR", "Busy"),
        "reject": lambda message: ack(message, "AE", "Unknown order"),
    }
    script = [*manners] * 2 + [None] * 8
    random.Random(1).shuffle(script)

    def answer(message):
        if fault := script and script.pop():
            return manners[fault](message)
        accepted.append(message)
        return b"\r\n\x0bjunk\x1c\r" + ack(message)

    receiver.manner = answer
    replicas = [
        Announcer(desk.database, DeliverySettings(hl7=Hl7Settings(hl7_results=receiver.url, hl7_profile=profile)))
        for _ in range(2)
    ]

    def is_all_delivered():
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda replica: replica.deliver_due("hl7"), replicas))
        return not doctor.ResendDeliveries(channel="hl7")["count"]

    wait_until(is_all_delivered, 120, "every result")
    assert not script
    by_case = defaultdict(list)
    for message in receiver.messages:
        by_case[field(message, "OBR-3")].append(message)
    for number in range(3):
        sent = by_case[f"C{number}"]
        distinct = list(dict.fromkeys(sent))
        assert sent == sorted(sent, key=distinct.index)
        said = [(field(each, "OBX-5")[:3], field(each, "OBR-25"), field(each, "PID-3")) for each in distinct]
        assert said == [("NEG", "F", str(number)), ("UNS", "C", str(number)), ("POS", "C", str(number))]
        assert unescaped(field(distinct[0], "NTE-3")).endswith(f"Größe|{number}^~\\&")
    assert len({validated(each).msh.msh_10.to_er7() for each in set(accepted)}) == 9
    assert set(accepted) == set(receiver.messages)


def test_a_rejection_waits_for_a_person_and_so_does_its_correction(lab, doctor, receiver, deliver, caplog):
    caplog.set_level(logging.INFO)
    case_id = lab.scan("C1")
    report_id = doctor.sign(case_id, "negative")["report_id"]
    doctor.sign_positive(case_id, amendment_reason="Missed")
    receiver.manner = lambda message: ack(message, "AE", "Müller is unknown")
    deliver(), deliver()
    assert (len(receiver.messages), waiting(doctor)) == (1, [(1, "rejected"), (2, "waiting")])
    first = doctor.ListDeliveries()["deliveries"][0]
    assert (first["remark"], first["control_id"]) == ("Müller is unknown", field(receiver.messages[0], "MSH-10"))
    assert doctor.ListCases()["counts"]["undelivered"] == 1
    (finding,) = announcements(lab.rig.database)
    assert finding.grade == "fault"
    told = finding.text + str([vars(each) for each in caplog.records])
    assert ("Müller" in told, report_id in told, f"'delivery': {first['id']}" in told) == (False, False, True)
    gauges = {each.name: each.samples for each in outbox.OutboxCollector(lab.rig.database, ()).collect()}
    assert gauges["cytotriage_stopped_announcements"][0].value == 1

    receiver.manner = ack
    with pytest.raises(ApiError, match="Give a reason"):
        doctor.DiscardDeliveries(id=first["id"])
    doctor.DiscardDeliveries(id=first["id"], reason="Corrected since")
    deliver()
    assert waiting(doctor, case_id=case_id) == [(1, "discarded"), (2, "delivered")]
    with pytest.raises(ApiError, match="a correction has followed"):
        doctor.ResendDeliveries(id=first["id"])


@embedded_only
def test_only_a_channel_that_is_off_is_discarded_whole_and_nothing_in_flight(lab, doctor):
    for accession in "C1", "C2":
        doctor.sign(lab.scan(accession), "negative")
    with pytest.raises(ApiError, match="switched on"):
        doctor.DiscardDeliveries(channel="hl7", reason="Retired")
    with pytest.raises(ApiError, match="being sent"):
        doctor.DiscardDeliveries(id=outbox.claim_next(lab.rig.database, "hl7").id, reason="Retired")
    with lab.rig.database.writing() as session:
        session.execute(update(Announcement).values(channel="webhook", due_at=0))
    assert doctor.ListDeliveries()["channels"][1] == {
        "name": "webhook",
        "switched_on": False,
        "undelivered": 2,
        "stopped": 0,
    }
    assert doctor.DiscardDeliveries(channel="webhook", reason="Retired")["count"] == 2
    assert not outbox.backlogs(lab.rig.database)
    events = lab.user("admin-1", "admin").ListAuditEvents()["events"]
    assert [each["accession"] for each in events if "Retired" in each["detail"]] == ["C2", "C1"]


def test_a_result_is_held_until_its_patient_is_certain(lab, desk, doctor, receiver, deliver):
    desk.send("C1")
    report_id = doctor.sign(lab.scan("C1"), "negative")["report_id"]
    desk.send("C1", "CA")
    deliver()
    assert "cancelled" in doctor.ListDeliveries()["deliveries"][0]["problem"]
    assert desk.send("C1", patient=BERTA, placer="P2") == "AE"
    deliver()
    assert (receiver.messages, waiting(doctor), read_fhir(doctor, report_id).status_code) == ([], [(1, "held")], 400)
    (dispute,) = doctor.ListOrderProblems()["disputes"]
    assert [each["patient"][:6] for each in dispute["orders"]] == ["Müller", "Novák,"]
    doctor.ChoosePatient(order_id=dispute["orders"][1]["id"], reason="The vial is hers")
    assert outbox.due_channels(desk.database) == {"hl7"}
    with pytest.raises(ApiError, match="have changed"):
        doctor.ChoosePatient(order_id=dispute["orders"][0]["id"], reason="Too late")
    deliver()
    (held,) = doctor.ListDeliveries()["deliveries"]
    assert (receiver.messages, "names another patient" in held["problem"]) == ([], True)
    doctor.DiscardDeliveries(id=held["id"], reason="It names Müller")
    report_id = doctor.sign(desk.case("C1").id, "negative", amendment_reason="The other patient's")["report_id"]
    deliver()
    assert [field(receiver.messages[0], place) for place in ("PID-5", "OBR-2")] == ["Novák^Berta", "P2"]
    reply = read_fhir(lab.user("lis", "agent"), report_id)
    assert reply.headers["Content-Type"] == "application/fhir+json"
    assert DiagnosticReport(reply.json()).contained[0].name[0].family == "Novák"
    doctor.sign(desk.case("C1").id, "unsatisfactory", amendment_reason="Scant")
    assert [read_fhir(doctor, each).json().get("status") for each in (report_id, "no%00ne")] == [
        "entered-in-error",
        None,
    ]


@embedded_only
def test_a_result_is_held_without_an_order_or_once_its_scan_has_moved(lab, desk, doctor, receiver, deliver):
    unordered, moved = lab.scan("C1"), lab.scan("C2")
    desk.send("C2")
    for case_id in unordered, moved:
        doctor.sign(case_id, "negative")
    doctor.AssignScan(
        scan_id=doctor.case(moved)["scans"][0]["id"], accession="C3", new_case=True, reason="Misread label"
    )
    deliver()
    problems = [each["problem"] for each in doctor.ListDeliveries()["deliveries"]]
    assert (receiver.messages, "No order" in problems[0], "left the case" in problems[1]) == ([], True, True)
    desk.send("C1")
    deliver()
    assert [field(each, "OBR-3") for each in receiver.messages] == ["C1"]


@embedded_only
def test_a_result_is_held_while_the_profile_lacks_the_code_that_was_ordered(lab, desk, doctor, receiver, deliver):
    Desk(desk.database, Profile(codes={"dual_stain": "PAP"}), None).send("C1", test="PAP")
    doctor.sign(lab.scan("C1"), "negative")
    deliver()
    assert (receiver.messages, waiting(doctor)) == ([], [(1, "held")])
    assert desk.send("C1", placer="P2") == "AA"
    deliver()
    assert field(receiver.messages[0], "OBR-4").startswith("P16KI67^")


@embedded_only
def test_an_order_that_reuses_an_accession_never_gets_the_old_result(lab, desk, doctor, receiver, deliver):
    def send(collected, sent="20990101090000+0100", patient=ANNA):
        message = order("C1", patient=patient, sent=sent).replace(b"202601300815", collected.encode())
        return field(desk.answer(message), "MSA-1")

    case_id = lab.scan("C1")
    doctor.sign(case_id, "negative")
    desk.send("C2")
    assert send("20981231", patient=BERTA) == send("", patient=BERTA) == "AE"
    deliver()
    assert (receiver.messages, waiting(doctor)) == ([], [(1, "held")])
    assert [send("20260130"), send(""), send("20981231")] == ["AA", "AA", "AE"]  # late, repeated, and another sample
    deliver()
    assert field(receiver.messages[0], "PID-3").startswith("111^")


def specimens(desk, scan_id):
    """Of each of its analyses."""
    with desk.database.reading() as session:
        stored = session.scalars(select(Analysis.options).filter_by(scan_id=scan_id).order_by(Analysis.id))
        return [Options.FromString(each).specimen or "cervical" for each in stored]


def test_a_scan_is_analysed_as_the_specimen_that_is_ordered(lab, desk, doctor):
    anal, scan_id = ["SPM|1|||ANAL"], lab.rig.upload(lab.slide, accession="C1")
    lab.conclude()
    for control, more in ("NW", anal), ("XO", anal), ("XO", []):
        desk.send("C1", control, more=more)
        assert (specimens(desk, scan_id), desk.case("C1").status) == (["cervical", "anal"], "analysing")
    desk.send("C2")
    doctor.AssignScan(scan_id=scan_id, accession="C2")
    assert specimens(desk, scan_id)[-1] == "cervical"


@embedded_only
@pytest.mark.parametrize(
    ("uploaded", "ordered", "expected"),
    [("", "ANAL", "anal"), ("anal", "CVX", "cervical"), ("atrophic", "CVX", "atrophic"), ("anal", "LBC", "anal")],
)
def test_an_orders_specimen_overrules_the_uploaders(lab, desk, uploaded, ordered, expected):
    desk.send("C1", more=[f"SPM|1|||{ordered}"])
    assert specimens(desk, lab.rig.upload(lab.slide, accession="C1", options={"specimen": uploaded}))[-1] == expected


@embedded_only
def test_a_self_collected_sample_goes_from_order_to_result_without_a_slide(lab, desk, doctor, receiver, deliver):
    desk.send("C1", test="METH", more=["SPM|1|||SELF"])
    plate = doctor.UploadPlate(model=PANEL.name, file=named(export({"C1": "positive"})))
    doctor.AttachPlate(plate_id=plate["plate_id"], samples=["C1"])
    doctor.sign(desk.case("C1").id, "positive")
    deliver()
    (message,) = receiver.messages
    validated(message)
    said = [field(message, place).split("^")[0] for place in ("OBR-2", "OBR-4", "OBX-3", "OBX-5")]
    assert (said, len(segments(message, "OBR"))) == (["P-C1", "METH", "METHCALL", "POS"], 1)
    tally = doctor.GetTally()["tally"]
    assert [(each["done"], each["missing"]) for each in tally["steps"]] == [(1, 0), (0, 0), (1, 0), (1, 0), (1, 0)]
    assert tally["methylation_cases"] == 1


@pytest.mark.parametrize("change", ["patient", "accession"])
@embedded_only
def test_a_result_that_went_out_under_the_wrong_order_waits_for_a_person(lab, desk, doctor, receiver, deliver, change):
    desk.send("C1")
    doctor.sign(lab.scan("C1"), "negative")
    deliver()
    if change == "patient":
        desk.send("C1", patient=BERTA, placer="P2")
        doctor.ChoosePatient(order_id=doctor.ListOrderProblems()["disputes"][0]["orders"][1]["id"], reason="Hers")
    else:
        assert desk.send("C2", "XO", placer="P-C1") == "AA"
    (flagged,) = doctor.ListDeliveries()["deliveries"]
    assert (flagged["accession"], flagged["state"], "removed" in flagged["problem"]) == ("C1", "rejected", True)
    assert doctor.ResendDeliveries(channel="hl7")["count"] == 0
    deliver()
    doctor.DiscardDeliveries(id=flagged["id"], reason="Removed there")
    assert (len(receiver.messages), waiting(doctor)) == (1, [])


@embedded_only
def test_an_order_that_is_repeated_after_its_cancellation_is_listed(desk, doctor):
    placed, cancelled = order("C1"), order("C1", "CA")
    for message in placed, placed, cancelled, cancelled:
        assert not desk.take(message)
    assert doctor.ListOrderProblems()["refused"] == []
    for _ in range(2):
        assert not desk.take(placed.replace(b"0930", b"1130"))
    (listed,) = doctor.ListOrderProblems()["refused"]
    assert (listed["control_id"], "was cancelled" in listed["problem"]) == (field(placed, "MSH-10"), True)
    assert desk.case("C1").status == "empty"


@embedded_only
def test_a_cancelled_case_cannot_be_signed(lab, desk, doctor):
    desk.send("C1")
    case_id = lab.scan("C1")
    desk.send("C1", "CA")
    with pytest.raises(ApiError, match="not among"):
        doctor.sign(case_id, "negative")


@embedded_only
def test_files_are_dropped_whole_and_in_order_once_the_folder_is_there(lab, doctor, deliver, tmp_path):
    case_id, drop = lab.scan("C1"), tmp_path / "results"
    doctor.sign(case_id, "negative")
    doctor.sign_positive(case_id, amendment_reason="Missed")
    deliver(hl7_results=str(drop))
    assert "cannot be written" in doctor.ListDeliveries()["deliveries"][0]["problem"]
    assert [each.grade for each in laboratory_system(Hl7Settings(hl7_results=str(drop)))] == ["ok", "fault"]
    drop.mkdir()
    deliver(hl7_results=str(drop))
    messages = [path.read_bytes() for path in sorted(drop.iterdir())]
    assert ([field(each, "OBR-25") for each in messages], segments(messages[0], "PID")) == (["F", "C"], [])
    assert any("Trained on" in each[3] for each in segments(messages[0], "NTE"))
    validated(messages[1])


@embedded_only
def test_over_tls_only_a_trusted_receiver_is_told(lab, doctor, deliver, certificates):
    ours, theirs = certificates
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ours)
    context.load_cert_chain(theirs)
    context.verify_mode = ssl.CERT_REQUIRED
    doctor.sign(lab.scan("C1"), "negative")
    with Receiver(context) as receiver:
        settings = {"hl7_results": receiver.url, "hl7_cert": ours}
        deliver(**settings)
        assert "CERTIFICATE_VERIFY_FAILED" in doctor.ListDeliveries()["deliveries"][0]["problem"]
        deliver(**settings, hl7_ca=theirs)
        assert (len(receiver.messages), waiting(doctor)) == (1, [])
        for changes, grade in (
            ({"hl7_ca": theirs}, "ok"),
            ({}, "fault"),
            ({"hl7_results": f"mllp://{LOOPBACK}:{free_port()}"}, "fault"),
        ):
            assert list(laboratory_system(Hl7Settings(**settings | changes)))[-1].grade == grade
