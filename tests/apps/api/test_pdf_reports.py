"""A report's PDF, from the signature to the laboratory system."""

import base64
import json

import pytest
from fhirclient.models.diagnosticreport import DiagnosticReport
from PIL import Image
from sqlalchemy import select, update

from cytotriage.apps.api.channels.hl7 import Hl7Channel
from cytotriage.apps.api.ordering.handler import OrderHandler
from cytotriage.cases.db.case_tables import Scan
from cytotriage.cases.db.review_tables import AuditEvent, Signature, User
from cytotriage.cases.review import signing
from cytotriage.cases.review.printing import ReportPrinter
from cytotriage.cases.users import Person
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.lis.profile import Profile
from cytotriage.pipeline.open_slides import OpenSlides
from cytotriage.reports.case.profile import ReportProfile
from cytotriage.reports.proto_json import json_fields
from cytotriage.runtime.lis_settings import Hl7Settings
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from cytotriage.v1.cases_pb2 import Report, SignCaseRequest
from tests.apps.api.lab import ApiError
from tests.lis.peers import BERTA, order, patient_update, segments, validated
from tests.pipeline.test_formats import RELEASED
from tests.reports.case.reading import images, pages, text

COMMENT = "See the laboratory's leaflet 4."
PROFILE = f"""
name = "Zytologie Süd"
address = "Ring 1"
logo = "logo.png"
[[comments]]
results = ["negative"]
genotypes = ["16/18"]
text = "{COMMENT}"
"""
HPV16 = "OBX|1|ST|HPVGENO||16"


@pytest.fixture
def policy(tmp_path):
    Image.new("RGB", (90, 30), "navy").save(tmp_path / "logo.png")
    (path := tmp_path / "report.toml").write_text(PROFILE, "utf-8")
    return SignOutPolicy(reread_share=0, time_zone="Asia/Tokyo", report_profile=path)


@pytest.fixture
def doctor(lab):
    return lab.user("lang", "pathologist")


def send(lab, message):
    assert not OrderHandler(lab.rig.database, Profile(), None).take(message)


def ordered_case(lab, **result):
    send(lab, order("C27-1", more=[HPV16]))
    return lab.scan("C27-1", **result)


def download(client, report_id, query=""):
    return client.http.get(f"{client.url}/reports/{report_id}.pdf{query}")


def fhir(client, report_id):
    return DiagnosticReport(client.http.get(f"{client.url}/fhir/DiagnosticReport/{report_id}").json(), strict=True)


def set_full_name(lab, name):
    with lab.rig.database.writing() as session:
        session.execute(update(User).values(full_name=name, title="Pathologist"))


def test_the_pdf_has_every_word_of_the_screen_and_of_the_draft_and_the_gallerys_pictures(lab, doctor):
    case_id = ordered_case(lab, cells=2)
    set_full_name(lab, "Мария Ланг")
    doctor.say("confirmed", *(cells := doctor.findings(case_id)[:2]))
    draft = doctor.case(case_id)["options"][0]["draft"]
    report_id = doctor.sign(case_id, "positive", draft_digest=draft["digest"], comment="Two cells")["report_id"]

    document, reply = doctor.GetReport(report_id=report_id)["document"], download(doctor, report_id)

    assert (reply.headers["Content-Type"], reply.headers["Cache-Control"]) == ("application/pdf", "no-store")
    assert reply.headers["Content-Disposition"] == f'inline; filename="case-{case_id}-report-1.pdf"'
    assert all(each in document["sections"] for each in draft["sections"])
    assert document["identifiers"] == ["Müller, Anna", "Record no. 111", "Born 1980-02-29", "Accession C27-1"]
    read = text(reply.content)
    for section in document["sections"]:
        facts = (words for fact in section["facts"] for words in fact.values())
        for words in section["title"], *facts, *section["paragraphs"]:
            assert words.replace(" ", "") in read.replace(" ", "")
    for words in "Zytologie Süd Ring 1", "Eva Weiß", "2026-01-30 08:15 JST", "Signed by Мария Ланг, Pathologist on":
        assert words in read
    assert COMMENT not in read
    places = ({name: cell[name] for name in ("analysis_id", "x_px", "y_px", "plane")} for cell in cells)
    shown = [document["letterhead"]["logo"], *(doctor.GetCrop(**each)["jpeg"] for each in places)]
    assert images(reply.content) == [*map(base64.b64decode, shown)]


def test_a_released_pdf_never_changes_and_a_copy_says_that_it_is_superseded(lab, doctor):
    first = doctor.sign(case_id := ordered_case(lab, cells=0), "negative")["report_id"]
    released, document = download(doctor, first).content, doctor.GetReport(report_id=first)["document"]
    assert download(doctor, first, "?marked").content == released
    set_full_name(lab, "Maria Novák")
    send(lab, patient_update("111^^^WARD^MR||Huber^Anna||19800229|F"))

    second = doctor.sign(case_id, "unsatisfactory", action="restain", amendment_reason="Weak red")["report_id"]

    assert (download(doctor, first).content, doctor.GetReport(report_id=first)["document"]) == (released, document)
    assert download(doctor, first).headers["Content-Disposition"].endswith('-superseded.pdf"')
    assert all("Superseded." in page and "Müller" in page for page in pages(download(doctor, first, "?marked").content))
    assert fhir(doctor, first).presentedForm is None
    amended = text(download(doctor, second).content)
    for words in "Huber, Anna", "replaces report 1", "Reason: Weak red", "Repeat of the slide Restain requested":
        assert words in amended


def test_a_negative_with_hpv16_carries_its_genotype_comment_and_pdf_to_the_laboratory_system(lab, doctor, tmp_path):
    def hl7(**profile):
        (folder := tmp_path / str(len(profile))).mkdir()
        Hl7Channel(lab.rig.database, Hl7Settings(hl7_results=str(folder)), Profile(**profile), None).send(id_, b"", 1)
        return next(folder.iterdir()).read_bytes()

    id_ = doctor.sign(ordered_case(lab), "negative")["report_id"]
    pdf = download(doctor, id_).content
    assert f"Negative HPV genotype 16 Laboratory comment {COMMENT}" in text(pdf)

    plain, with_pdf = hl7(), hl7(send_pdf=True)
    validated(plain)
    validated(with_pdf.replace(base64.b64encode(pdf), b"JVBE"))  # hl7apy takes any component of OBX-5 for a short text
    lines = plain.decode().split("\r")
    assert lines[lines.index("NTE|1|L|HPV genotype: 16") - 1].startswith("OBX|1|CE|DSCALL")
    assert f"NTE|1|L|{COMMENT}" in lines and b"Repeat of the slide^L||NONE^Not requested" in plain
    assert [each[2] for each in segments(plain, "OBX")] == ["CE", "NM", "CE"]
    attachment = segments(with_pdf, "OBX")[-1]
    assert (attachment[1], attachment[2], attachment[11]) == ("4", "ED", "F")
    assert attachment[5] == f"^AP^PDF^Base64^{base64.b64encode(pdf).decode()}"

    resource = fhir(doctor, id_)
    (form,) = resource.presentedForm
    assert (form.contentType, base64.b64decode(form.data), form.size) == ("application/pdf", pdf, len(pdf))
    assert f"Negative\nHPV genotype: 16\n{COMMENT}" in resource.conclusion


@pytest.mark.parametrize("change", [{"comments": [{"results": ["negative"], "text": "Another"}]}, {}])
def test_comments_that_the_signer_did_not_see_are_not_released(lab, doctor, policy, change):
    """As when the server restarts with another profile while the dialog is open."""
    case = doctor.case(ordered_case(lab))
    (draft,) = (each["draft"] for each in case["options"] if each["call"] == "negative")
    assert COMMENT in json.dumps(draft)
    seen = {"case_id": case["case"]["id"], "version": case["version"], "draft_digest": draft["digest"]}
    person, printer = Person("lang", frozenset(["pathologist"]), False, None), ReportPrinter(ReportProfile(**change))
    with pytest.raises(RefusedError, match="would say has changed"), lab.rig.database.writing() as session:
        signing.sign(session, person, SignCaseRequest(call="negative", **seen), policy, printer)
    assert doctor.SignCase(call="negative", **seen)["report_id"]


def test_each_download_is_audited_and_blinded_mode_gets_neither_the_pdf_nor_the_machines_call(lab, doctor):
    report_id = doctor.sign_positive(case_id := ordered_case(lab, cells=1))["report_id"]
    agent, blinded = lab.user("lis", "agent"), lab.user("blind", "reviewer", "blinded")
    assert download(agent, report_id).ok and download(agent, report_id).ok
    assert "Blinded mode" in download(blinded, report_id).json()["message"]
    assert "Machine call" in json.dumps(doctor.GetReport(report_id=report_id))
    assert "Machine call" not in json.dumps(blinded.GetReport(report_id=report_id))
    assert [download(agent, each).status_code for each in ("0" * 32, "%00")] == [404, 404]
    with lab.rig.database.reading() as session:
        events = session.scalars(select(AuditEvent).filter_by(action="download_report"))
        assert [(each.actor, each.case_id, each.detail) for each in events] == [("lis", case_id, {"number": 1})] * 2


def test_a_pdf_never_goes_out_under_another_patient(lab, doctor):
    first, agent = doctor.sign(case_id := ordered_case(lab), "negative")["report_id"], lab.user("lis", "agent")
    OrderHandler(lab.rig.database, Profile(), None).take(order("C27-1", patient=BERTA, placer="P2", more=[HPV16]))
    with pytest.raises(ApiError, match="two patients"):
        doctor.sign(case_id, "negative", amendment_reason="For whom?")
    (dispute,) = doctor.ListOrderProblems()["disputes"]
    (berta,) = (each for each in dispute["orders"] if "Berta" in each["patient"])
    doctor.ChoosePatient(order_id=berta["id"], reason="By the form")

    assert "names another patient" in download(agent, first).json()["message"]
    assert "names another patient" in text(download(doctor, first, "?marked").content)
    with pytest.raises(ApiError, match="reason for amending"):
        doctor.sign(case_id, "negative")
    second = doctor.sign(case_id, "negative", amendment_reason="The other patient's")["report_id"]
    assert "Novák, Berta" in text(download(agent, second).content)


def test_a_report_of_an_earlier_release_gets_a_pdf_without_being_changed(lab, doctor):
    sample = json.loads((RELEASED / "database-0002.json").read_bytes())["rows"]["signatures"][0]
    stored = Report.FromString(bytes.fromhex(sample["report"]))
    stored.case_id = lab.scan(stored.accession)
    with lab.rig.database.writing() as session:
        same = {"case_id": stored.case_id, "signer": "lang", "report": stored.SerializeToString()}
        session.add(Signature(**sample | same))
    found = doctor.GetReport(report_id=stored.id)
    read = text(download(doctor, stored.id).content)
    assert found["report"] == json_fields(stored) and "logo" not in found["document"]["letterhead"]
    assert f"Accession {stored.accession}" in read and "Positive HPV genotype" in read and stored.notice in read
    assert "Zytologie" not in read


def test_a_positive_is_released_even_if_its_slide_is_gone(lab, doctor):
    doctor.say("confirmed", doctor.findings(case_id := lab.scan("C27-1", cells=1))[0])
    with lab.rig.database.writing() as session:
        session.execute(update(Scan).values(images_removed_at=1))
    read = text(download(doctor, doctor.sign(case_id, "positive")["report_id"]).content)
    assert "Patient Not given" in read and "The picture is not available." in read


def test_a_positive_is_released_after_one_try_of_a_store_that_is_down(lab, doctor, monkeypatch):
    def fail(*arguments):
        tries.append(arguments)
        raise TransientError("The bucket failed (503).")

    doctor.say("confirmed", *doctor.findings(case_id := lab.scan("C27-1", cells=3))[:3])
    tries = []
    monkeypatch.setattr(OpenSlides, "get", fail)
    read = text(download(doctor, doctor.sign(case_id, "positive")["report_id"]).content)
    assert (len(tries), read.count("The picture is not available.")) == (1, 3)


def test_hpv16_or_18_that_first_comes_after_a_negative_asks_for_an_amendment(lab, doctor):
    def status_after(accession, call, genotypes):
        send(lab, order(accession))
        doctor.sign(case_id := lab.scan(accession), call, comment="Read on the glass")
        send(lab, order(accession, "XO", more=[f"OBX|1|ST|HPVGENO||{genotypes}"]))
        return case_id, doctor.case(case_id)["case"]["status"]

    given = ("negative", "31"), ("negative", "non-16/18"), ("unsatisfactory", "16"), ("negative", "18 positive")
    statuses = [status_after(f"C27-{number}", *each)[1] for number, each in enumerate(given)]
    assert statuses == ["signed", "signed", "signed", "to_read"]
    case_id, _ = status_after("C27-9", "negative", "16")
    with pytest.raises(ApiError, match="reason for amending"):
        doctor.sign(case_id, "negative")
    amended = doctor.sign(case_id, "negative", amendment_reason="HPV16")["report_id"]
    assert f"Negative HPV genotype 16 Laboratory comment {COMMENT}" in text(download(doctor, amended).content)
    assert doctor.case(case_id)["case"]["status"] == "signed"
