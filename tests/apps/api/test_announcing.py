"""The outbox's way to a webhook's receiver on loopback, and to the Pub/Sub emulator."""

import itertools
import json
import logging
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests
from google.cloud import pubsub_v1
from sqlalchemy import insert, select, update

from cytotriage.apps.api import announcing
from cytotriage.apps.api.announcing import Announcer
from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import Announcement, Signature, User
from cytotriage.cases.delivery import outbox
from cytotriage.cases.migrating import migrate_database
from cytotriage.cli.doctor.progress import announcements
from cytotriage.common.errors import RefusedError
from cytotriage.runtime.lis_settings import DeliverySettings
from cytotriage.v1.cases_pb2 import Report, ReportReleased
from tests.apps.api.receiver import KEY, SECRET, Receiver
from tests.pipeline.conftest import embedded_only, empty_database  # noqa: F401
from tests.stack.processes import ServiceProcess
from tests.stack.servers import LOOPBACK, free_port, wait_until

URL_SECRET = "credential-in-the-path"
_versions = itertools.count()


@pytest.fixture
def migrated(empty_database):  # noqa: F811
    migrate_database(empty_database)
    return empty_database


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def announcer(migrated, receiver):
    return Announcer(migrated, DeliverySettings(f"{receiver.url}/{URL_SECRET}", SECRET))


@pytest.fixture(autouse=True)
def retries_wait_for_the_test(monkeypatch):
    monkeypatch.setattr(outbox, "_FIRST_PAUSE_S", 300)


def signature_of(report_id):
    report = Report(id=report_id, case_id=7, number=1).SerializeToString()
    row = {"case_id": 7, "case_version": next(_versions), "signer": "rita", "step": "sign", "call": "positive"}
    row |= {"comment": "", "amendment_reason": "", "is_blinded": False, "signed_at": 0, "evidence": {}}
    return row | {"outcome": "signed", "report_id": report_id, "report": report}


def release(database, *report_ids, channels=("webhook",), age_s=0, message=None):
    with database.writing() as session:
        session.merge(Case(id=7, accession="A"))
        session.merge(User(name="rita", roles="reviewer"))
        for report_id in report_ids:
            session.execute(insert(Signature).values(signature_of(report_id)))
            released = ReportReleased(report_id=report_id, case_id=7, number=1, released_at={"seconds": 1_800_000_000})
            row = {"report_id": report_id, "message": message or released.SerializeToString()}
            session.add_all(Announcement(channel=each, created_at=time.time() - age_s, **row) for each in channels)


def expected_body(report_id):
    return {"report_id": report_id, "case_id": 7, "number": 1, "released_at": "2027-01-15T08:00:00Z"}


def undelivered(database, channel="webhook"):
    with database.reading() as session:
        return session.scalars(select(Announcement).filter_by(delivered_at=None, channel=channel)).all()


def make_due(database):
    with database.writing() as session:
        session.execute(update(Announcement).values(due_at=1))


def gauges(announcer):
    samples = (sample for family in announcer.collector().collect() for sample in family.samples)
    return {(each.name.removeprefix("cytotriage_"), each.labels.get("channel")): each.value for each in samples}


@contextmanager
def repeating(chore):
    stop, chore.pause_s = threading.Event(), 0.02
    thread = threading.Thread(target=chore.repeat, args=[stop])
    thread.start()
    try:
        yield chore
    finally:
        stop.set()
        thread.join()


def test_reports_are_posted_signed_oldest_first_and_once(migrated, announcer, receiver):
    release(migrated, "c", "a", "b")
    for _ in range(2):
        announcer.deliver_due("webhook")
        make_due(migrated)
    assert list(receiver.messages()) == [expected_body(each) for each in "cab"]
    assert [each.headers["webhook-id"] for each in receiver.requests] == ["msg_c", "msg_a", "msg_b"]


@embedded_only
@pytest.mark.parametrize("fault", ["500", "410", "307", "hang", "trickle", "hang up"])
def test_a_failed_post_is_repeated_under_its_id(migrated, announcer, receiver, monkeypatch, caplog, fault):
    caplog.set_level(logging.INFO)
    manners = {"hang": receiver.hang, "trickle": receiver.trickle_headers, "hang up": lambda request: None}
    receiver.manner = manners.get(fault, lambda request: request.reply(int(fault), URL_SECRET, location="/elsewhere"))
    release(migrated, "a")
    with monkeypatch.context() as impatient:
        if fault in ("hang", "trickle"):
            impatient.setattr(announcing, "SEND_TIMEOUT_S", 0.5)
        announcer.deliver_due("webhook")
    (row,) = undelivered(migrated)
    assert row.attempts == 1
    assert {"hang": "no answer", "trickle": "no answer", "hang up": "be reached"}.get(fault, fault) in row.last_error
    receiver.manner = lambda request: request.reply(202)
    make_due(migrated)
    announcer.deliver_due("webhook")
    assert not undelivered(migrated)
    sent = {(each.path, each.headers["webhook-id"], each.body) for each in receiver.requests}
    assert (len(sent), set(receiver.report_ids())) == (1, {"a"})
    assert URL_SECRET not in row.last_error + str([vars(each) for each in caplog.records])


@embedded_only
def test_an_endless_reply_is_not_read(migrated, announcer, receiver):
    receiver.manner = receiver.send_endless_body
    release(migrated, "a")
    announcer.deliver_due("webhook")
    assert not undelivered(migrated)


@embedded_only
def test_a_post_to_loopback_takes_no_proxy(migrated, announcer, receiver, monkeypatch):
    with Receiver() as proxy:
        for variable, value in ("http_proxy", proxy.url), ("no_proxy", ""), ("NO_PROXY", ""):
            monkeypatch.setenv(variable, value)
        release(migrated, "a")
        announcer.deliver_due("webhook")
    assert (receiver.report_ids(), proxy.requests) == (["a"], [])


@embedded_only
def test_the_receivers_certificate_must_be_trusted(migrated, receiver, monkeypatch, tmp_path):
    receiver.use_tls(certificate := tmp_path / "receiver.pem")
    monkeypatch.setenv("no_proxy", LOOPBACK)
    announcer = Announcer(migrated, DeliverySettings(receiver.url, SECRET))
    release(migrated, "a")
    announcer.deliver_due("webhook")
    assert "CERTIFICATE_VERIFY_FAILED" in undelivered(migrated)[0].last_error
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    make_due(migrated)
    announcer.deliver_due("webhook")
    assert receiver.report_ids() == ["a"]


def test_bad_rows_hold_up_no_others(migrated, announcer, receiver):
    receiver.manner = lambda request: request.reply(400 if b"rejected" in request.body else 200)
    release(migrated, "damaged", message=b"\xff")
    release(migrated, "rejected", "a")
    announcer.deliver_due("webhook")
    make_due(migrated)
    release(migrated, "b")
    announcer.deliver_due("webhook")
    assert receiver.report_ids() == ["rejected", "a", "b", "rejected"]
    assert {(row.report_id, row.attempts) for row in undelivered(migrated)} == {("damaged", 2), ("rejected", 2)}


def test_the_pause_doubles_up_to_five_minutes(monkeypatch):
    monkeypatch.undo()
    for attempts, most_s in (1, 2), (2, 4), (8, 256), (9, 300), (10**9, 300):
        assert 0.75 * most_s <= outbox.pause_s(attempts) <= most_s


def test_two_announcers_share_the_work(migrated, receiver):
    both_are_posting, report_ids = threading.Barrier(2), [f"{number:02}" for number in range(20)]

    def answer(request):
        if json.loads(request.body)["report_id"] in report_ids[:2]:
            both_are_posting.wait(60)
        request.reply(200)

    receiver.manner = answer
    release(migrated, *report_ids)
    replicas = [Announcer(migrated, DeliverySettings(receiver.url, SECRET)) for _ in range(2)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda replica: replica.deliver_due("webhook"), replicas))
    assert sorted(receiver.report_ids()) == report_ids
    assert not undelivered(migrated)


def test_a_lost_replicas_claim_runs_out(migrated, announcer, receiver):
    release(migrated, "a")
    lost = outbox.claim_next(migrated, "webhook")
    announcer.deliver_due("webhook")
    assert not receiver.requests
    make_due(migrated)
    receiver.manner = receiver.hang
    with repeating(announcer.periodic_task()):
        wait_until(lambda: receiver.requests, 60, "the post")
        outbox.record_failure(migrated, lost, "late")
        assert undelivered(migrated)[0].last_error is None
        receiver.released.set()
        wait_until(lambda: not undelivered(migrated), 60, "the delivery")


def test_pubsub_goes_on_while_the_webhook_hangs(migrated, receiver, cloud, monkeypatch):
    monkeypatch.setattr(announcing, "SEND_TIMEOUT_S", 600)
    settings = DeliverySettings(receiver.url, SECRET, cloud.topic)
    receiver.manner = receiver.hang
    release(migrated, "a", channels=settings.channels)
    with repeating(Announcer(migrated, settings).periodic_task()):
        wait_until(lambda: receiver.requests, 60, "the post")
        release(migrated, "b", channels=settings.channels)
        wait_until(lambda: not undelivered(migrated, "pubsub"), 60, "both messages")
        assert receiver.report_ids() == ["a"]
        receiver.released.set()
        wait_until(lambda: not undelivered(migrated), 60, "both posts")
    with pubsub_v1.SubscriberClient() as subscriber:
        pulled = subscriber.pull(subscription=cloud.subscription, max_messages=10).received_messages
    told = [(each.message.attributes["report_id"], json.loads(each.message.data)) for each in pulled]
    assert told == [(each, expected_body(each)) for each in "ab"]


@embedded_only
def test_outages_show_in_metrics_and_doctor_but_not_in_readiness(migrated, cloud):
    settings = DeliverySettings(f"http://{LOOPBACK}:{free_port()}/{URL_SECRET}", SECRET, f"{cloud.topic}-missing")
    announcer = Announcer(migrated, settings)
    assert list(gauges(announcer).values()) == [0] * 8
    assert [finding.grade for finding in announcements(migrated)] == ["ok"]
    release(migrated, "a", channels=["webhook"], age_s=3600)
    release(migrated, "b", channels=settings.channels)
    with repeating(announcer.periodic_task()) as chore:
        for channel in settings.channels:
            wait_until(lambda name=channel: all(row.last_error for row in undelivered(migrated, name)), 60, "failures")
    assert chore.problem is None
    measured = gauges(announcer)
    assert [measured["undelivered_announcements", channel] for channel in settings.channels] == [2, 1]
    assert measured["oldest_undelivered_announcement_seconds", "webhook"] >= 3600
    pubsub, webhook = announcements(migrated)
    assert (pubsub.grade, "NotFound" in pubsub.text) == ("warning", True)
    assert (webhook.grade, "ConnectionRefusedError" in webhook.text) == ("fault", True)
    assert URL_SECRET not in webhook.text


@embedded_only
def test_rows_of_a_channel_that_is_no_longer_set_up_wait_in_sight(migrated, announcer):
    release(migrated, "a", channels=["pubsub"], age_s=3600)
    announcer.announce()
    assert gauges(announcer)["undelivered_announcements", "pubsub"] == 1
    assert "--results-topic" in next(announcements(migrated)).text


def test_a_scrape_survives_the_databases_outage(tmp_path):
    assert not gauges(Announcer(Database(tmp_path / "absent" / "cytotriage.db"), DeliverySettings()))


@pytest.mark.parametrize(
    ("given", "option"),
    [
        ((f"http://lis.lab.example/{URL_SECRET}", SECRET), "--webhook-url"),
        ((f"https://lis.lab.example:port/{URL_SECRET}", SECRET), "--webhook-url"),
        ((f"https://lis.lab.example/\n{URL_SECRET}", SECRET), "--webhook-url"),
        (("", SECRET), "--webhook-url"),
        (("https://lis.lab.example", ""), "--webhook-secret"),
        (("https://lis.lab.example", "whsec_c2hvcnQ="), "--webhook-secret"),
        (("https://lis.lab.example", URL_SECRET * 2), "--webhook-secret"),
        (("", "", "results"), "--results-topic"),
    ],
)
def test_bad_settings_are_refused_by_their_option(given, option):
    with pytest.raises(RefusedError, match=option) as refused:
        DeliverySettings(*given)
    assert URL_SECRET not in str(refused.value)


def test_settings_travel_and_keep_their_secrets():
    settings = DeliverySettings(f"https://lis.lab.example/{URL_SECRET}", SECRET.rstrip("="), "projects/p/topics/t")
    assert (settings.channels, DeliverySettings().channels, settings.webhook_key) == (("webhook", "pubsub"), (), KEY)
    assert pickle.loads(pickle.dumps(settings)) == settings
    assert repr(settings) == "DeliverySettings(results_topic='projects/p/topics/t')"


@pytest.mark.slow
def test_serve_announces_a_signed_report_after_the_receivers_outage(receiver, simulated, tmp_path):
    (watched := tmp_path / "scans").mkdir()
    shutil.copyfile(simulated(diameter_mm=0.5, cells=40, ds_cells=2)[0], watched / "PATIENT-1.ndpi")
    command = [
        "serve",
        "--data",
        tmp_path / "data",
        "--watch",
        watched,
        "--quiet-s=0.2",
        "--accession-pattern=^([^.]+)",
    ]
    settings = {"CYTOTRIAGE_WEBHOOK_URL": f"{receiver.url}/{URL_SECRET}", "CYTOTRIAGE_WEBHOOK_SECRET": SECRET}
    receiver.manner = lambda request: request.reply(503)
    with ServiceProcess(command, settings, tmp_path / "serve.log") as serve, requests.Session() as browser:
        browser.trust_env, browser.headers["X-Cytotriage-Csrf"] = False, "1"

        def call(method, **request):
            reply = browser.post(f"{serve.url}/cytotriage.v1.CaseService/{method}", json=request)
            assert reply.ok, reply.text
            return reply.json()

        browser.get(serve.wait_ready().sign_in_link())
        wait_until(lambda: call("ListCases", statuses=["to_read"]).get("cases"), 120, "the case")
        version = call("GetCase", case_id=1).get("version")
        call("SignCase", case_id=1, version=version, call="unsatisfactory")
        wait_until(lambda: serve.events("an announcement will be repeated"), 60, "the failure")
        assert serve.get("/readyz")[0] == 200
        receiver.manner = lambda request: request.reply(200)
        wait_until(lambda: serve.events("announced"), 120, "the delivery")
        (report_id,) = set(receiver.report_ids())
        assert call("GetReport", report_id=report_id)["report"]["accession"] == "PATIENT-1"
    assert b"PATIENT" not in receiver.requests[-1].body
    assert URL_SECRET not in "".join(serve.lines)
