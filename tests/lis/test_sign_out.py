"""Several people work on a few cases in a random order, while two channels fail now and then.

After each step, every report must be what its signer was shown, and the tally must equal a recount. A failure prints
the steps that led to it, and the seed repeats them.
"""

import random
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from sqlalchemy import update

from cytotriage.apps.api.announcing import Announcer
from cytotriage.apps.api.server import start_api
from cytotriage.cases.db.review_tables import Announcement
from cytotriage.lis.contents import control_id
from cytotriage.lis.profile import Profile
from cytotriage.runtime.lis_settings import DeliverySettings, Hl7Settings
from cytotriage.runtime.settings import WebSettings
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from cytotriage.runtime.storage.manifest import new_id
from tests.apps.api.lab import ApiError, Lab
from tests.apps.api.plates import named
from tests.apps.api.receiver import SECRET
from tests.apps.api.receiver import Receiver as WebhookReceiver
from tests.lis.peers import ack, field, segments
from tests.stack.servers import free_port

STEPS = 100
ACCESSIONS = "A1", "B2", "C3"
CHANNELS = "hl7", "webhook"
SECOND_STEPS = "reread", "countersign"
CODES = Profile().codes


@dataclass
class Shown:
    """What a signer saw and entered."""

    accession: str
    call: str
    action: str
    draft: dict
    comments: list[str]
    scan_ids: list[str]
    failed_runs: set[str]

    @property
    def values(self):
        """Of the three observations that HL7 and FHIR carry."""
        return [CODES.of(self.call).code, str(len(self.draft["confirmed"])), CODES.of(self.action or "no_action").code]


def positions(findings):
    return sorted((each["scan_id"], each["x_px"], each["y_px"]) for each in findings)


class Laboratory:
    """Does one random thing at a time through the API, and keeps its own record of what should then be true."""

    def __init__(self, lab, hl7, webhook, seed):
        self.lab, self.hl7, self.webhook, self.random = lab, hl7, webhook, random.Random(seed)
        self.doctor, self.agent = lab.user("doctor", "pathologist"), lab.user("lis", "agent")
        self.readers = [lab.user("rita"), lab.user("otto"), self.doctor]
        settings = DeliverySettings(
            hl7=Hl7Settings(hl7_results=hl7.url), webhook_url=webhook.url, webhook_secret=SECRET
        )
        self.announcer = Announcer(lab.rig.database, settings)
        self.case_ids, self.accession_of, self.run_of = {}, {}, {}
        self.run_number, self.failed_runs = 1, set()
        self.reports, self.accepted = {}, defaultdict(set)
        self.signed, self.comments, self.requests = Counter(), defaultdict(list), {}
        self.dialogs, self.unsent, self.verdicts = [], [], {}
        self.unsigned_versions, self.reached = defaultdict(set), Counter()
        for accession in ACCESSIONS:
            self.import_case(accession)
            self.scan(accession)

    def step(self):
        weights = {self.sign: 9, self.open_dialog: 2, self.judge: 3, self.judge_offline: 1, self.deliver: 4}
        weights |= {self.scan: 1, self.move_scan: 1, self.add_control: 1, self.import_case: 1, self.mend_delivery: 2}
        (action,), accession = self.random.choices([*weights], [*weights.values()]), self.random.choice(ACCESSIONS)
        print(action.__name__, accession)
        action(accession)
        if self.dialogs and self.random.random() < 0.4:
            self.press_sign(*self.dialogs.pop(0), may_be_stale=True)
        if self.unsent and self.random.random() < 0.2:
            self.send_verdict(*self.unsent.pop(0))

    def import_case(self, accession):
        content = named(f"Accession,HPV\n{accession},{self.random.choice(['16', '18'])}")["content"]
        preview = self.doctor.ImportCases(content=content, dry_run=True)
        self.doctor.ImportCases(content=content, version=preview["version"], reason="Typed again")
        self.case_ids[accession] = self.doctor.ListCases(search=accession)["cases"][0]["id"]

    def upload(self, accession, cells, **manifest):
        run = f"R{self.run_number}"
        scan_id = self.lab.rig.upload(
            self.lab.slide, accession=accession, sha256=new_id() * 2, staining_run=run, **manifest
        )
        self.lab.conclude(cells)
        return scan_id, run

    def scan(self, accession):
        scan_id, run = self.upload(accession, self.random.choice([0, 0, 3]))
        self.accession_of[scan_id], self.run_of[scan_id] = accession, run

    def add_control(self, _):
        has_failed = self.random.random() < 0.5
        _, run = self.upload(f"CTRL-{self.run_number}", 0 if has_failed else 20, is_control=True)
        self.failed_runs |= {run} if has_failed else set()
        self.run_number += 1

    def move_scan(self, accession):
        scan_id = self.random.choice([*self.accession_of])
        self.doctor.change_scan("AssignScan", scan_id, accession=accession, reason="The label says so")
        self.accession_of[scan_id] = accession

    def cells(self, reader, accession):
        return [each for each in reader.findings(self.case_ids[accession]) if each["id"] in ("c1", "c2", "c3")]

    def verdict_on_one(self, accession):
        reader = self.random.choice(self.readers)
        verdict = self.random.choice(["confirmed", "confirmed", "rejected", "unsure", ""])
        return [(reader, self.random.choice(cells), verdict)] if (cells := self.cells(reader, accession)) else []

    def judge(self, accession):
        for each in self.verdict_on_one(accession):
            self.send_verdict(*each)

    def judge_offline(self, accession):
        self.unsent += self.verdict_on_one(accession)

    def send_verdict(self, reader, cell, verdict):
        key, version = (reader.name, cell["scan_id"], cell["id"]), verdict and f"{self.random.getrandbits(64):x}"
        given = {"finding_id": cell["id"], "verdict": verdict, "replaces": cell["verdict_version"], "version": version}
        stored_verdict, stored_version = self.verdicts.get(key, ("", ""))
        if stored_version == cell["verdict_version"]:
            self.verdicts[key] = verdict, version
            if verdict != stored_verdict:
                self.unsigned_versions[self.accession_of[cell["scan_id"]]].add(version)
        elif stored_verdict != verdict:
            with pytest.raises(ApiError, match="aborted"):
                reader.SetVerdicts(analysis_id=cell["analysis_id"], verdicts=[given])
            return
        reader.SetVerdicts(analysis_id=cell["analysis_id"], verdicts=[given])

    def read(self, accession):
        """Gives the verdicts that a call needs, and opens the dialog."""
        reader, call = self.random.choice(self.readers), self.random.choice(["positive", "negative", "unsatisfactory"])
        due = [each for each in self.readers if each.case(self.case_ids[accession])["step"] in SECOND_STEPS]
        reader = due[-1] if due and self.random.random() < 0.6 else reader
        cells = self.cells(reader, accession)
        if call == "negative":
            for cell in (each for each in cells if each["above_threshold"] or each["verdict"]):
                self.send_verdict(reader, cell, "rejected")
        elif call == "positive" and cells and self.random.random() < 0.6:
            self.send_verdict(reader, self.random.choice(cells), "confirmed")
        detail = reader.case(self.case_ids[accession])
        option = next(each for each in detail["options"] if each["call"] == call)
        for cell in option["draft"]["confirmed"]:
            own, _ = self.verdicts.get((reader.name, cell["scan_id"], cell["id"]), ("", ""))
            assert (self.accession_of[cell["scan_id"]], own or "confirmed") == (accession, "confirmed")
        request, seen_scan_ids = self.requests.get(accession, ("", []))
        scan_ids = {scan["id"] for scan in detail["scans"]}
        is_open = call != "negative" and scan_ids and scan_ids <= {*seen_scan_ids}
        assert option["draft"].get("action", "") == (request if is_open else "")
        return reader, detail, option

    def open_dialog(self, accession):
        self.dialogs.append(self.read(accession))

    def sign(self, accession):
        self.press_sign(*self.read(accession))

    def press_sign(self, reader, detail, option, may_be_stale=False):
        case, call, draft = detail["case"], option["call"], option["draft"]
        action = "" if call == "negative" else self.random.choice([draft.get("action", "")] * 2 + ["", "restain"])
        upholds = option["upholds_report"] and action == case.get("action", "") and self.random.random() < 0.5
        comment = f"Comment {self.random.getrandbits(32):x}"
        request = {"case_id": case["id"], "version": detail["version"], "draft_digest": draft["digest"], "call": call}
        request |= {"action": action, "comment": comment, "amendment_reason": "" if upholds else "Read again"}
        try:
            reply = reader.SignCase(**request)
        except ApiError as refusal:
            is_stale = may_be_stale and refusal.status == 409
            assert is_stale or (option["obstacles"] and "failed_precondition" in str(refusal)), refusal
            self.reached["stale" if is_stale else "obstacle"] += 1
            return
        print(f"  {reader.name} signs {case['accession']} {call}, as step {detail['step']}: {reply['status']}")
        assert may_be_stale or not option["obstacles"]
        assert upholds == (reply == {"status": "signed"})
        self.signed[reader.name, case["accession"]] += 1
        self.unsigned_versions[case["accession"]].clear()
        self.reached[detail["step"]] += 1
        scan_ids = [scan["id"] for scan in detail["scans"]]
        self.requests[case["accession"]] = action, scan_ids
        if not upholds:
            self.comments[case["accession"]].append(comment)
        if report_id := reply.get("report_id"):
            comments = self.comments.pop(case["accession"])
            shown = Shown(case["accession"], call, action, draft, comments, scan_ids, {*self.failed_runs})
            self.reports[report_id] = shown

    def deliver(self, _):
        """One round on each channel. A receiver's record of what it accepted is the truth about delivery."""
        ids = {control_id(report_id): report_id for report_id in self.reports}

        def answer_hl7(message):
            if (code := self.random.choice(["AA", "AA", "AA", "AE", "AR", None])) == "AA":
                self.accepted[ids[field(message, "MSH-10")]].add("hl7")
            return code and ack(message, code)

        statuses = []

        def answer_webhook(request):
            statuses.append(self.random.choice([200, 200, 503]))
            request.reply(statuses[-1])

        with self.lab.rig.database.writing() as session:
            session.execute(update(Announcement).values(due_at=0))
        self.hl7.manner, self.webhook.manner = answer_hl7, answer_webhook
        for channel in CHANNELS:
            self.announcer.deliver_due(channel)
        for message in self.hl7.messages:
            self.check_message(ids[field(message, "MSH-10")], message)
        for report_id, status in zip(self.webhook.report_ids(), statuses, strict=True):
            assert not self.is_held(report_id)
            self.accepted[report_id] |= {"webhook"} if status == 200 else set()
        self.hl7.messages.clear()
        self.webhook.requests.clear()

    def mend_delivery(self, _):
        for each in self.doctor.ListDeliveries()["deliveries"]:
            if each["state"] == "rejected" and self.random.random() < 0.5:
                self.doctor.ResendDeliveries(id=each["id"])
            elif each["state"] in ("rejected", "held"):
                self.doctor.DiscardDeliveries(id=each["id"], reason="Told by phone")

    @property
    def contradicted(self):
        """The accessions on which a cell was confirmed after their last signature."""
        return {
            self.accession_of[scan_id]
            for (_, scan_id, _), (verdict, version) in self.verdicts.items()
            if verdict == "confirmed" and version in self.unsigned_versions[self.accession_of[scan_id]]
        }

    def is_held(self, report_id):
        shown = self.reports[report_id]
        has_failed = {self.run_of[each] for each in shown.scan_ids} & (self.failed_runs - shown.failed_runs)
        has_moved = any(self.accession_of[each] != shown.accession for each in shown.scan_ids)
        is_contradicted = shown.accession in self.contradicted and self.latest_reports()[shown.accession] == report_id
        return has_moved or (shown.call == "negative" and bool(has_failed or is_contradicted))

    def check_message(self, report_id, message):
        shown, notes = self.reports[report_id], " ".join(each[3] for each in segments(message, "NTE"))
        assert [each[5].split("^")[0] for each in segments(message, "OBX")] == shown.values
        assert (field(message, "OBR-3"), self.is_held(report_id)) == (shown.accession, False)
        assert all(comment in notes for comment in shown.comments)
        self.reached["hl7"] += 1

    def check_report(self, report_id, shown):
        found = self.doctor.GetReport(report_id=report_id)
        report, draft = found["report"], shown.draft
        assert (report["accession"], report["call"]) == (shown.accession, shown.call)
        assert (report.get("action", ""), report["hpv_genotypes"]) == (shown.action, draft["hpv_genotypes"])
        assert positions(report["confirmed"]) == positions(draft["confirmed"])
        assert report["confirmed_by_scan"] == draft["confirmed_by_scan"]
        assert [each["comment"] for each in report["signatures"]] == shown.comments
        assert [each["id"] for each in report["scans"]] == shown.scan_ids
        assert found.get("superseded_by", report_id) == self.latest_reports()[shown.accession]
        assert "held" in found or not self.is_held(report_id)

        fhir = self.agent.http.get(f"{self.lab.url}/fhir/DiagnosticReport/{report_id}")
        assert fhir.ok == ("held" not in found)
        self.reached["fhir" if fhir.ok else "held"] += 1
        if fhir.ok:
            call, count, action = (each for each in fhir.json()["contained"] if each["resourceType"] == "Observation")
            call, action = (each["valueCodeableConcept"]["coding"][0]["code"] for each in (call, action))
            assert [call, str(count["valueQuantity"]["value"]), action] == shown.values
            assert all(comment in fhir.json()["conclusion"] for comment in shown.comments)

    def latest_reports(self):
        return {shown.accession: report_id for report_id, shown in self.reports.items()}

    def check_tally(self):
        tally, latest = self.doctor.GetTally()["tally"], self.latest_reports()
        statuses = {case["accession"]: case["status"] for case in self.doctor.ListCases()["cases"]}
        arrived = {report_id for report_id, channels in self.accepted.items() if channels == {*CHANNELS}}
        scanned = {*self.accession_of.values()}
        requested = {name for name in latest if statuses[name] == "signed" and self.reports[latest[name]].action}
        recount = {
            "ordered": (len(ACCESSIONS), set()),
            "scanned": (len(scanned), {*ACCESSIONS} - scanned - {*latest} | requested),
            "analysed": (len(scanned), set()),
            "signed": (len(latest), {name for name in scanned | {*latest} if statuses[name] != "signed"}),
        }
        if latest:
            undelivered = {name for name in latest if latest[name] not in arrived}
            recount["delivered"] = len({self.reports[each].accession for each in arrived}), undelivered
        counted = {each["step"]: (each["done"], {case["name"] for case in each["cases"]}) for each in tally["steps"]}
        assert counted == recount
        assert {each["reviewer"]: each["cases"] for each in tally["reviewers"]} == Counter(
            reader for reader, _ in self.signed
        )


@pytest.mark.parametrize(
    ("dialect", "seed", "reread_share"),
    [("sqlite", 1, 0), ("sqlite", 2, 1), ("postgres", 1, 0)],
    indirect=["dialect"],
)
def test_every_report_is_what_its_signer_saw_and_the_tally_is_a_recount(rig, tiny, receiver, seed, reread_share):
    at_noon = f"Etc/GMT{datetime.now(UTC).hour - 12:+}"  # so that the run lies within one day
    policy = SignOutPolicy(reread_share=reread_share, countersign_positives=True, channels=CHANNELS, time_zone=at_noon)
    web = WebSettings(port=free_port(), policy=policy)
    with ExitStack() as stack:
        start_api(stack, web, rig.database, rig.slides, rig.copies, None, [])
        laboratory = Laboratory(Lab(rig, web.url, tiny), receiver, stack.enter_context(WebhookReceiver()), seed)
        for _ in range(STEPS):
            laboratory.step()
            for each in laboratory.reports.items():
                laboratory.check_report(*each)
            laboratory.check_tally()
    assert {"sign", "countersign", "amend", "stale", "hl7", "fhir", "held"} <= laboratory.reached.keys()
    assert bool(laboratory.reached["reread"]) == bool(reread_share)
