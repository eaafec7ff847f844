"""Orders coming in."""

import json
import logging
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from hl7.client import MLLPClient
from sqlalchemy import func, select

from cytotriage.apps.api.ordering import drop_folder as folder
from cytotriage.apps.api.ordering import listener, start_ordering
from cytotriage.apps.api.ordering.drop_folder import OrderFolder
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.lab_tables import LabOrder
from cytotriage.cases.orders.lis_orders import choose_patient, echoed_fields, orders_of
from cytotriage.cli.doctor.progress import announcements
from cytotriage.common.errors import RefusedError
from cytotriage.lis.orders import patient_in_words
from cytotriage.lis.profile import Profile
from cytotriage.lis.wire import MAX_MESSAGE_BYTES
from cytotriage.runtime.lis_settings import Hl7Settings
from tests.conftest import REPOSITORY
from tests.lis.conftest import Desk
from tests.lis.peers import ANNA, BERTA, ack, field, framed, order, patient_update, read_frame, segments, validated
from tests.pipeline.conftest import cluster_only, embedded_only
from tests.stack.servers import LOOPBACK, free_port

LATER = "20260131100000+0100"


def standing(desk, accession):
    with desk.database.reading() as session:
        return [
            (each.state, echoed_fields(each)["PID-3"][0][0][0]) for each in orders_of(session, desk.case(accession).id)
        ]


def test_an_order_is_placed_changed_and_cancelled_and_repeats_do_no_harm(desk):
    placed = order("c26-1", more=["OBX|1|ST|HPVGENO||16"])
    assert validated(desk.answer(placed)).msa.to_er7() == f"MSA|AA|{field(placed, 'MSH-10')}"
    case = desk.case("C26-1")
    assert (case.status, case.hpv_genotypes, case.is_urgent, bool(case.ordered_at)) == (
        "awaiting_scan",
        "16",
        False,
        True,
    )
    assert desk.send("c26-1", "XO", ANNA.replace("Müller", "Maier"), more=["TQ1|1||||||||S"]) == "AA"
    assert (desk.case("C26-1").hpv_genotypes, desk.case("C26-1").is_urgent) == ("16", True)
    assert desk.send("", "CA", None, "P-c26-1", None, sent=LATER) == "AA"
    for repeat in placed, placed.replace(b"0930", b"1130"):
        assert field(desk.answer(repeat), "MSA-1") == "AA"
    assert desk.send("c26-1", "SC", sent=LATER) == "AE"
    assert desk.send("c26-1") == "AE"  # overtaken by its cancellation
    assert (desk.case("C26-1").status, standing(desk, "C26-1")) == ("empty", [("cancelled", "111")])
    assert desk.send("c26-1", patient=BERTA, sent=LATER) == "AA"
    assert (desk.case("C26-1").status, desk.case("C26-1").hpv_genotypes) == ("awaiting_scan", "")
    assert standing(desk, "C26-1") == [("open", "222")]


@embedded_only
@pytest.mark.parametrize(
    ("patient", "is_same"),
    [
        ("111^^^WARD^MR~9^^^STATE||Müller^Anna", True),
        ("111^^^WARD^MR||Müller^Anna||19800301", True),
        ("111^^^WARD&1.2.3&ISO^MR||Müller^Anna||19800229", True),
        ("111^^^&1.2.3&ISO^MR||Müller^Anna||19800229", False),
        ("111^^^CLINIC^MR||Müller^Anna||19800229", False),
        ("111^^^WARD^MR||Novák^Berta||19751103", False),
        ("112^^^WARD^MR||Müller^Anna||19800229", False),
    ],
)
def test_another_patient_never_takes_over_an_accession(desk, patient, is_same):
    desk.send("C1")
    change = order("C1", "XO", patient, more=["OBX|1|ST|HPVGENO||18"])
    assert [field(desk.answer(change), "MSA-1") for _ in range(2)] == ["AA" if is_same else "AE"] * 2
    assert [state for state, _ in standing(desk, "C1")] == ["open", *["disputed"] * (not is_same)]
    assert desk.case("C1").hpv_genotypes == "18" * is_same
    assert ("fault" in {each.grade for each in announcements(desk.database)}) != is_same


@embedded_only
@pytest.mark.parametrize(
    ("authority", "code"), [("WARD", "AA"), ("&1.2.3&ISO", "AA"), ("W&1.2.3&ISO", "AA"), ("WARD&1.2.4&ISO", "AE")]
)
def test_the_universal_id_of_an_authority_decides_where_both_orders_give_one(desk, authority, code):
    desk.send("C1", patient=ANNA.replace("WARD", "WARD&1.2.3&ISO"))
    assert desk.send("C1", "XO", ANNA.replace("WARD", authority)) == code


@embedded_only
@pytest.mark.parametrize(("placer", "state"), [("P1", "cancelled"), ("P1^LIS", "cancelled"), ("P1^OTHER", "open")])
def test_a_cancellation_may_leave_out_the_placers_namespace(desk, placer, state):
    desk.send("C1", placer="P1^LIS")
    desk.send("C1", "CA", placer=placer)
    assert standing(desk, "C1") == [(state, "111")]


def test_an_update_reaches_every_open_order_of_its_patient_and_no_other(desk):
    def patients(accession):
        with desk.database.reading() as session:
            return [patient_in_words(echoed_fields(each)) for each in orders_of(session, desk.case(accession).id)]

    def update(*given, **more):
        return validated(desk.answer(patient_update(*given, **more))).msa.msa_1.to_er7()

    for accession, patient in ("C1", ANNA), ("C2", ANNA), ("C3", ANNA.replace("WARD", "CLINIC")):
        desk.send(accession, patient=patient)
    assert update("111^^^WARD&1.2.3&ISO||Maier^Anna") == update("9%||Unknown") == "AA"
    assert update("111^^^WARD||Older^Anna", sent="20260131094500+0100") == "AA"
    assert patients("C1") == patients("C2") == ["Maier, Anna · 111 (WARD) · born 1980-02-29"]
    assert patients("C3") == ["Müller, Anna · 111 (CLINIC) · born 1980-02-29"]
    assert desk.send("C2", "CA", sent="20260131094500+0100") == "AA"
    assert update(BERTA.replace("222", "111")) == "AE"
    assert [state for state, _ in standing(desk, "C1")] == ["open", "disputed"]
    assert (update('111^^^CLINIC||||""'), patients("C3")) == ("AA", ["Müller, Anna · 111 (CLINIC)"])
    assert update("||Nobody") == "AE"


@embedded_only
def test_both_acknowledgements_arrive_and_an_acknowledgement_gets_none(desk):
    with ExitStack() as stack:
        start_ordering(stack, desk.database, Hl7Settings(f"mllp://:{(port := free_port())}"), Profile(), None)
        connection = stack.enter_context(socket.create_connection((LOOPBACK, port)))
        message = order("C1").replace(b"2.5.1||||", b"2.5.1|||AL|AL")
        connection.sendall(ack(message) + framed(message))
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as received:
            assert [row[1] for row in segments(received.read(), "MSA")] == ["CA", "AA"]


@embedded_only
def test_the_chosen_patient_has_all_of_her_own_orders_and_nothing_of_the_others(desk):
    desk.send("C1", test="METH", more=["OBX|1|ST|HPVGENO||31", "SPM|1|||SELF"])
    desk.send("C1", patient=BERTA, placer="P2", more=["OBX|1|ST|HPVGENO||16"])
    desk.send("C1", patient=BERTA, placer="P3", test="METH")
    with desk.database.writing() as session:
        choose_patient(session, "dr-lang", session.scalar(select(func.max(LabOrder.id))), "The vial is hers")
    assert (desk.case("C1").hpv_genotypes, desk.case("C1").status) == ("16", "awaiting_scan")


@embedded_only
def test_a_cancellation_ends_only_the_order_that_it_names(desk):
    desk.send("C1")
    desk.send("C1", placer="P2", test="METH")
    answers = [desk.send("C1", "CA", BERTA), desk.send("C1", "CA", placer="P9"), desk.send("C1", "CA", test="PAP")]
    assert (answers, standing(desk, "C1")) == (["AE", "AA", "AE"], [("open", "111")] * 2)
    assert desk.send("C1", placer="P3", test="PAP") == "AE"
    desk.send("C1", "CA", placer="P2", test="METH")
    assert ([state for state, _ in standing(desk, "C1")], desk.case("C1").status) == (
        ["open", "cancelled"],
        "awaiting_scan",
    )
    assert (desk.send("C2", "CA", sent=LATER), desk.send("C2"), desk.case("C2").status) == ("AA", "AE", "empty")


@embedded_only
def test_a_corrected_accession_leaves_no_order_behind(desk):
    desk.send("C1", placer="P1")
    assert desk.send("C11", "XO", placer="P1") == "AA"
    assert [desk.case(each).status for each in ("C1", "C11")] == ["empty", "awaiting_scan"]


def test_a_message_is_taken_whole_or_not_at_all_and_may_come_again(desk, caplog):
    caplog.set_level(logging.INFO)
    desk.send("SECRET-2", "CA", sent=LATER)
    both = order("SECRET-1", more=["ORC|NW|P2|SECRET-2", "OBR|2|||P16KI67"])
    assert (field(desk.answer(both), "MSA-1"), desk.case("SECRET-1")) == ("AE", None)
    assert [each.grade for each in announcements(desk.database)] == ["ok", "warning"]
    both = both.replace(b"093000", b"110000")
    assert (field(desk.answer(both), "MSA-1"), desk.case("SECRET-1").status) == ("AA", "awaiting_scan")
    assert [each.grade for each in announcements(desk.database)] == ["ok"]
    assert "SECRET" not in str([vars(each) for each in caplog.records])


@embedded_only
def test_a_released_order_opens(desk):
    desk.send("C1")
    stored = json.loads((REPOSITORY / "tests/pipeline/released/order-1.json").read_bytes())
    with desk.database.writing() as session:
        row = LabOrder(
            case_id=desk.case("C1").id, test="dual_stain", state="disputed", placer_number="P", request=stored
        )
        row.sent_at = row.received_at = 0
        session.add(row)
        session.flush()
        choose_patient(session, "someone", row.id, "The vial is hers")
    assert patient_in_words(stored["echo"]) == "Novák, Berta · 222 (WARD) · born 1975-11-03"
    assert (standing(desk, "C1"), desk.case("C1").hpv_genotypes) == ([("open", "222")], "16")


@cluster_only
def test_replicas_take_each_message_once(desk):
    messages, ports = [order(f"C{number}") for number in range(5)], [free_port(), free_port()]

    def send_all(port):
        with MLLPClient(LOOPBACK, port) as client:
            return [field(client.send_message(each), "MSA-1") for each in messages]

    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        for port in ports:
            start_ordering(stack, desk.database, Hl7Settings(f"mllp://:{port}"), Profile(), None)
        assert list(threads.map(send_all, ports * 2)) == [["AA"] * 5] * 4
    with desk.database.reading() as session:
        assert session.scalar(select(func.count(LabOrder.id))) == 5


@embedded_only
def test_the_listener_takes_untidy_frames_and_keeps_its_limits(desk):
    settings = Hl7Settings(f"mllp://:{(port := free_port())}")
    with ExitStack() as stack:
        start_ordering(stack, desk.database, settings, Profile(), None)
        with pytest.raises(RefusedError, match="--hl7-orders"):
            start_ordering(stack, desk.database, settings, Profile(), None)
        connection = stack.enter_context(socket.create_connection((LOOPBACK, port)))
        long = order("C2", more=["OBX|1|ED|PDF||" + "A" * (MAX_MESSAGE_BYTES + 99)])
        for sent, code in (
            (b"\n\x0bMSH|given up" + framed(order("C1")), "AA"),
            (framed(long), "AE"),
            (framed(order("C3")), "AA"),
        ):
            for piece in sent[:30], sent[30:]:
                connection.sendall(piece)
            assert field(read_frame(connection), "MSA-1") == code
    assert [bool(desk.case(each)) for each in ("C1", "C2", "C3")] == [True, False, True]


@embedded_only
def test_at_the_limit_the_quietest_connection_makes_way(desk, monkeypatch):
    def connect():
        return stack.enter_context(socket.create_connection((LOOPBACK, port), timeout=30))

    def send(connection, accession, then=b""):
        connection.sendall(framed(order(accession)) + then)
        assert field(read_frame(connection), "MSA-1") == "AA"

    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 2)
    with ExitStack() as stack:
        start_ordering(stack, desk.database, Hl7Settings(f"mllp://:{(port := free_port())}"), Profile(), None)
        busy, stalled = connect(), connect()
        send(stalled, "C1", then=b"\x0bMSH|half sent")
        send(busy, "C2")
        send(connect(), "C3")
        assert stalled.recv(1) == b""
        send(busy, "C4")


def test_nothing_is_acknowledged_while_the_database_is_down(tmp_path):
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(tmp_path / "absent" / "cytotriage.db")))
        start_ordering(stack, database, Hl7Settings(f"mllp://:{(port := free_port())}"), Profile(), None)
        connection = stack.enter_context(socket.create_connection((LOOPBACK, port)))
        connection.sendall(framed(order("C1")))
        assert connection.recv(1) == b""


@embedded_only
def test_over_tls_only_a_known_sender_is_heard(desk, certificates):
    (ours, theirs), port = certificates, free_port()

    def send(accession, certificate):
        context = ssl.create_default_context(cafile=ours)
        if certificate:
            context.load_cert_chain(certificate)
        with context.wrap_socket(socket.create_connection((LOOPBACK, port)), server_hostname=LOOPBACK) as connection:
            connection.sendall(framed(order(accession)))
            return field(read_frame(connection), "MSA-1")

    with ExitStack() as stack:
        start_ordering(
            stack, desk.database, Hl7Settings(f"mllps://:{port}", hl7_cert=ours, hl7_ca=theirs), Profile(), None
        )
        for stranger in None, ours:
            with pytest.raises((ssl.SSLError, ConnectionError)):
                send("C1", stranger)
        assert (send("C2", theirs), desk.case("C1")) == ("AA", None)


@embedded_only
def test_files_are_taken_in_order_and_only_when_whole(desk, tmp_path, monkeypatch):
    (drop := tmp_path / "orders").mkdir()
    whole = order("C1234", test=None).replace(
        b"ORC|NW|P-C1234|C1234\r", b"ORC|NW|P\rOBR|1|||P16KI67" + b"|" * 14 + b"C1234\r"
    )
    desk = Desk(desk.database, Profile(accession_field="OBR-18"), None)
    files = {
        "z.HL7": whole[:-2],
        "a.hl7": whole.replace(b"NW", b"CA") + whole.replace(b"C1234", b"C5"),
        "b.hl7": b"junk\n",
    }
    for age, (name, content) in enumerate(files.items()):
        (drop / name).write_bytes(content)
        os.utime(drop / name, (age, age))
    (drop / "notes.txt").write_text("kept")
    watcher = OrderFolder(drop, ".hl7", desk)
    watcher.take_orders()
    monkeypatch.setattr(folder, "_QUIET_S", 0)
    watcher.take_orders()
    assert (desk.case("C123"), desk.case("C5")) == (None, None)
    (drop / "z.HL7").write_bytes(whole)
    os.utime(drop / "z.HL7", (0, 0))
    watcher.take_orders()
    assert (standing(desk, "C1234"), desk.case("C5").status) == ([("cancelled", "111")], "awaiting_scan")
    left = {(path.parent.name, path.name.split("-")[-1]) for path in drop.rglob("*.*")}
    assert left == {("done", "z.HL7"), ("done", "a.hl7"), ("refused", "b.hl7"), ("orders", "notes.txt")}


@embedded_only
def test_order_files_are_deleted_after_30_days(desk, tmp_path, monkeypatch):
    (drop := tmp_path / "orders").mkdir()
    (drop / "a.hl7").write_bytes(order("C1"))
    (drop / "b.hl7").write_bytes(b"junk\n")
    monkeypatch.setattr(folder, "_QUIET_S", 0)
    OrderFolder(drop, ".hl7", desk).take_orders()
    fresh = set(drop.glob("*/*"))
    assert {path.parent.name for path in fresh} == {"done", "refused"}
    foreign = {drop / "done/20200131093000-0a1b2c-a.hl7", drop / "refused/2020 notes.txt"}
    for path in *foreign, *(path.with_name(f"2020{path.name[4:]}") for path in fresh):
        path.write_text("old")
    OrderFolder(drop, ".hl7", desk).take_orders()
    assert set(drop.glob("*/*")) == fresh | foreign


@embedded_only
@pytest.mark.parametrize(
    ("control", "placer", "specimen", "answer", "kind"),
    [
        ("NW", "P2", "|||ANAL", "AE", "cervical"),
        ("NW", "P2", "|B||CVX", "AE", "cervical"),
        ("NW", "P2", "|A||CVX", "AA", "cervical"),
        ("NW", "P1", "|A||ANAL", "AA", "anal"),
        ("XO", "P2", "|A||ANAL", "AA", "anal"),
    ],
)
def test_a_second_specimen_does_not_take_over_an_accession(desk, control, placer, specimen, answer, kind):
    assert desk.send("C1", placer="P1", more=["SPM|1|A||CVX"]) == "AA"
    assert desk.send("C1", control, placer=placer, more=[f"SPM|1{specimen}"]) == answer
    with desk.database.reading() as session:
        assert [each.request["specimen"] for each in orders_of(session, desk.case("C1").id)] == [kind]
