"""Scoring through the service, and what a plate's results do to cases."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from cytotriage.apps.methylation.models import DEMO_MODEL, load_models
from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.lab_tables import Attachment
from cytotriage.cases.db.review_tables import Announcement
from cytotriage.cases.plates import case_results, stored_plates
from cytotriage.common.errors import RefusedError
from cytotriage.methylation.file_scoring import score_file
from cytotriage.methylation.model_files import load_model, save_model
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from cytotriage.v1.cases_pb2 import ReportReleased
from cytotriage.v1.methylation_pb2 import GetPlateResponse
from tests.apps.api.lab import ApiError
from tests.apps.api.plates import INDEX, PANEL, export, named, write_models
from tests.apps.api.test_protocols import over_grpc  # noqa: F401
from tests.conftest import REPOSITORY
from tests.manual.pages import to_run
from tests.manual.terminal import Terminal
from tests.pipeline.conftest import cluster_only, embedded_only

WID_QCIN = load_model(WID_QCIN_FILE := REPOSITORY / "docs/examples/wid-qcin.json")


@pytest.fixture(scope="module")
def methylation_models(tmp_path_factory):
    return [write_models(tmp_path_factory.mktemp("models")), DEMO_MODEL, WID_QCIN_FILE]


@pytest.fixture
def reader(lab):
    return lab.user("reviewer-1")


def upload(client, text, model=PANEL.name, name="plate.txt", **reading):
    return client.UploadPlate(model=model, file=named(text, name), reading=reading)["plate_id"]


def attach(client, samples, reason="", **options):
    plate_id = upload(client, export(samples, **options))
    client.AttachPlate(plate_id=plate_id, samples=[*samples], reason=reason)
    return plate_id


def states(client, plate_id):
    return [match["state"] for match in client.GetPlate(plate_id=plate_id)["matches"]]


def order(client, *rows, header="Accession,Self-collected"):
    """Gives the cases' ids."""
    client.ImportCases(content=named("\n".join([header, *rows]))["content"])
    return [client.ListCases(search=row.split(",")[0])["cases"][0]["id"] for row in rows]


def signable(client, case_id):
    return [option["call"] for option in client.case(case_id)["options"] if not option["obstacles"]]


def status(client, case_id):
    return client.case(case_id)["case"]["status"]


def withdraw(client, case_id, index):
    result_id = client.case(case_id)["methylation"][index]["id"]
    return client.WithdrawResults(result_ids=[result_id], reason="Tubes were swapped")["withdrawn"]


@embedded_only
def test_every_assay_scores_as_the_library_does_over_json_and_grpc(lab, over_grpc):  # noqa: F811
    agent, text = lab.user("robot", "agent"), export({"a": "positive", "b": "negative", "c": "invalid"})
    listed = {model["name"]: model for model in agent.ListModels()["models"]}
    assert {name: "notice" in model for name, model in listed.items()} == {
        "Test panel": False,
        "Test index": False,
        "Demo panel": True,
        WID_QCIN.name: False,
    }
    scores = agent.ScoreFile(model=PANEL.digest, file=named(text))["scores"]
    assert scores == [each.as_json() for each in score_file(PANEL, text.encode()).samples]
    assert [each.get("call") for each in scores] == ["positive", "negative", None]
    assert "SIMULATED" in agent.ScoreFile(model="Demo panel", file=named(text))["model"]["notice"]

    betas = {"name": "betas.csv", "content": b"ID_REF,s1\ncg00000001,0.75\ncg00000002,0.125\n"}
    (of_file,) = over_grpc(agent, "ScoreFile", model=INDEX.name, file=betas).scores
    samples = [{"sample": "s1", "values": {"CG00000001": 0.75, "cg00000002": 0.125}}, {"values": {"cg00000001": 0.75}}]
    whole, partial = over_grpc(agent, "ScoreSamples", model=INDEX.name, scale="beta", samples=samples).scores
    assert (of_file.score, whole.score, whole.HasField("call")) == (2, 2, False)
    assert (partial.HasField("score"), partial.reasons[0].code) == (False, "missing_marker")


@embedded_only
def test_bad_requests_are_refused_with_their_cause(reader):
    def one(value, scale="beta"):
        return {"model": INDEX.name, "scale": scale, "samples": [{"sample": "s", "values": {"cg00000001": value}}]}

    plate = {"model": PANEL.name, "file": named(export({"a": "positive"}))}
    wide = "ID_REF" + "".join(f",s{number}" for number in range(10_001)) + "\ncg00000001" + ",0.5" * 10_001
    for method, request, cause in (
        ("ScoreSamples", one(75), "not from 0 to 1"),
        ("ScoreSamples", one("NaN"), "not from 0 to 1"),
        ("ScoreSamples", one(1, "percent"), "The scale must be"),
        ("ScoreSamples", one(1, "delta_ct"), "takes beta"),
        ("ScoreSamples", one(1) | {"samples": [{}, {}]}, "name of its own"),
        ("ScoreSamples", one(1) | {"samples": [{}] * 10_001}, "to 10,000 samples"),
        ("ScoreFile", plate | {"model": ""}, "Choose a model.*Test index"),
        ("ScoreFile", plate | {"file": named("", "empty.csv")}, "invalid_argument.*empty.csv"),
        ("ScoreFile", plate | {"reading": {"roles": {"a": "blank"}}}, "The roles are"),
        ("ScoreFile", {"model": INDEX.name, "file": named(wide)}, "more than 10,000 samples"),
        ("ScoreFile", plate | {"file": named("sample,LHX8\na,25\nb,9.3e-08\nc,0.2")}, "may be Ct or levels"),
        ("UploadPlate", plate | {"file": named("Pos,Name,Cp\nA1,S,25")}, r"Give a plate map\."),
        ("UploadPlate", plate | {"file": named("sample,marker,ct\nS,A,none")}, r"amplification, say so\."),
        ("UploadPlate", plate | {"model": INDEX.name}, "not_found"),
        ("UploadPlate", plate | {"file": named("sample,LHX8 dCt\na,3\n")}, "no Ct values"),
        ("GetPlate", {"plate_id": 1}, "no such plate"),
        ("WithdrawResults", {"result_ids": [1], "reason": "x"}, "no such result"),
    ):
        with pytest.raises(ApiError, match=cause):
            getattr(reader, method)(**request)
    assert reader.ListPlates()["plates"] == []


def test_models_come_from_files_and_folders_and_a_doubtful_set_is_refused(tmp_path):
    assert [model.provenance.simulated for model in load_models([])] == [True]
    with pytest.raises(RefusedError, match="no model"):
        load_models([tmp_path])
    assert load_models([write_models(tmp_path), tmp_path / "qmsp.json"]) == [INDEX, PANEL]
    save_model(PANEL.model_copy(update={"cutoff": 0.4, "outcome": "CIN2+"}), tmp_path / "other.json")
    with pytest.raises(RefusedError, match="both named"):
        load_models([tmp_path])


@pytest.mark.slow
def test_the_demos_plate_needs_no_extra_and_is_added_once(tmp_path):
    script = """
import sys, pathlib
sys.modules.update(dict.fromkeys(["scipy", "sklearn", "matplotlib", "pyarrow", "firthmodels", "threadpoolctl"]))
from cytotriage.cli.demo import _add_plate
import cytotriage.launch.serve.api
for _ in range(2):
    _add_plate(pathlib.Path(sys.argv[1]), [f"DEMO-{number}" for number in range(5)])
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    with closing(Database(DataFolder(tmp_path / "data").database)) as database, database.reading() as session:
        cases = session.execute(select(Case.status, Case.methylation_call).order_by(Case.id)).all()
        assert [(each.attached, each.samples) for each in stored_plates.page(session, 9, None)] == [(8, 16)]
    assert {status for status, _ in cases[:5]} == {"awaiting_scan"}
    assert cases[5:] == [("to_read", "positive"), ("to_read", "negative"), ("to_read", "no_call")]


def test_a_result_stands_beside_the_slide_once_and_no_report_changes(lab, reader):
    case_id, text = lab.scan("C1", cells=2), export({" c1": "negative", "C2": "positive", "long" * 40: "negative"})
    released = reader.GetReport(report_id=reader.sign_positive(case_id)["report_id"])
    first = released["report"]
    plate_id = upload(lab.user("robot", "agent"), text)
    assert (states(reader, plate_id), reader.case(case_id)["methylation"]) == (["new", "no_case", "no_accession"], [])
    with pytest.raises(ApiError, match=r"Nothing was attached.*C2.*no case"):
        reader.AttachPlate(plate_id=plate_id, samples=["c1", "C2"])
    assert upload(reader, text.replace("\n", "\r\n"), name="copy.txt") == plate_id
    assert [reader.AttachPlate(plate_id=plate_id, samples=["c1"])["attached"] for _ in range(2)] == [1, 0]
    assert [(each["attached"], each["samples"]) for each in reader.ListPlates()["plates"]] == [(1, 3)]

    (listed,) = reader.ListCases(for_me=True)["cases"]
    assert (listed["machine_call"], listed["ds_cells"], listed["methylation_call"]) == ("positive", 2, "negative")
    assert reader.GetReport(report_id=first["id"]) == released | {"reopened": True}
    assert signable(reader, case_id) == ["positive", "unsatisfactory"]
    second = reader.GetReport(report_id=reader.sign(case_id, "positive", amendment_reason="Added")["report_id"])
    report = second["report"]
    assert (report["call"], report["methylation_call"], report["methylation_only"]) == ("positive", "negative", False)
    (result,) = report["methylation"]
    assert (result["model"]["digest"], {*result["values"].values()}) == (PANEL.digest, {30})

    with pytest.raises(ApiError, match="Give a reason"):
        reader.WithdrawResults(result_ids=[result["id"]], reason=" ")
    assert [withdraw(reader, case_id, 0) for _ in range(2)] == [1, 0]
    now = reader.GetReport(report_id=report["id"])
    assert ("has left the case" in now.pop("held"), now) == (True, second | {"reopened": True})
    assert ("methylation_call" in reader.case(case_id)["case"], states(reader, plate_id)[0]) == (False, "withdrawn")
    events = lab.user("admin-1", "admin").ListAuditEvents(case_id=case_id)["events"]
    reasons = {each["action"]: json.loads(each["detail"]).get("reason") for each in events}
    assert reasons.items() >= {"attach_result": "", "withdraw_result": "Tubes were swapped"}.items()


def test_methylation_alone_is_signed_only_as_its_results_allow_and_once_no_slide_will_come(lab, reader):
    ids = positive, negative, invalid, failed, with_slide = order(reader, "P,yes", "N,Y", "I,1", "F,x", "S,no")
    assert [status(reader, each) for each in ids] == ["awaiting_plate"] * 4 + ["awaiting_scan"]
    assert signable(reader, negative) == []
    attach(reader, {"P": "positive", "N": "negative", "I": "invalid", "S": "negative"})
    attach(reader, {"F": "negative"}, contaminated=True)
    assert [each["status"] for each in reader.ListPlates()["plates"]] == ["failed", "passed"]
    assert [signable(reader, each) for each in ids] == [
        ["positive", "unsatisfactory"],
        ["negative", "unsatisfactory"],
        ["unsatisfactory"],
        ["unsatisfactory"],
        [],
    ]
    for case_id in positive, invalid, failed, with_slide:
        with pytest.raises(ApiError, match="failed_precondition"):
            reader.sign(case_id, "negative", comment="It looks fine")
    with pytest.raises(ApiError, match="no slide to rescan"):
        reader.sign(invalid, "unsatisfactory", action="rescan")

    with pytest.raises(ApiError, match="Give a reason"):
        reader.SetSlideExpected(case_id=with_slide)
    reader.SetSlideExpected(case_id=with_slide, reason="The glass broke")
    order(reader, "S,no")
    report = reader.GetReport(report_id=reader.sign(with_slide, "negative")["report_id"])["report"]
    assert (report["methylation_only"], report["no_slide_reason"], report["scans"]) == (True, "The glass broke", [])
    assert {report["call"], report["signatures"][0]["call"]} == {"methylation_negative"}

    # A slide that comes after all takes over, even while it is being analysed.
    lab.rig.upload(lab.slide, accession="S")
    assert (status(reader, with_slide), signable(reader, with_slide)) == ("analysing", [])
    assert reader.case(with_slide)["case"]["signed_call"] == "methylation_negative"
    with pytest.raises(ApiError, match="has a scan"):
        reader.SetSlideExpected(case_id=with_slide, reason="Self-collected")
    lab.conclude(cells=1)
    assert signable(reader, with_slide) == ["unsatisfactory"]
    order(reader, "N,no")
    assert (status(reader, negative), signable(reader, negative)) == ("awaiting_scan", [])


@embedded_only
def test_no_negative_from_a_plate_without_controls_or_beside_a_held_scan(lab, reader):
    unchecked, disputed = order(reader, "A,yes", "B,yes")
    text = re.sub(r".*\t(SssI|WGA|H2O).*\n", "", export({"A": "negative"}))
    reader.AttachPlate(plate_id=upload(reader, text), samples=["A"])
    attach(reader, {"B": "negative"})
    lab.scan("", conflicting_accessions=["B", "C"])
    assert [signable(reader, each) for each in (unchecked, disputed)] == [["unsatisfactory"]] * 2


@embedded_only
def test_only_plain_words_import_a_case_as_self_collected(reader):
    kinds = ["Self-collected", "vaginal swab (self)", "SELF SAMPLE", "ThinPrep", "not self-collected", "1", ""]
    ids = order(reader, *(f"K{number},{kind}" for number, kind in enumerate(kinds)), header="Accession,Specimen type")
    assert [reader.case(each)["case"]["methylation_only"] for each in ids] == [True] * 3 + [False] * 4
    assert status(reader, *order(reader, "L,1.0", header="Accession,Self-collected (Y/N)")) == "awaiting_plate"
    both, _ = order(reader, "M,yes", "M,no")
    assert status(reader, both) == "awaiting_scan"


def test_a_repeat_needs_a_reason_and_never_hides_a_positive(reader):
    (case_id,) = order(reader, "A,yes")
    attach(reader, {"A": "positive"})
    seen = reader.case(case_id)["version"]
    with pytest.raises(ApiError, match="Give a reason"):
        attach(reader, {"A": "negative"})
    attach(reader, {"A": "negative"}, "To confirm")
    with pytest.raises(ApiError, match="aborted"):
        reader.sign(case_id, "positive", version=seen)
    assert reader.case(case_id)["case"]["methylation_call"] == "positive"
    assert signable(reader, case_id) == ["positive", "unsatisfactory"]
    withdraw(reader, case_id, 0)
    attach(reader, {"A": "invalid"}, "Once more")
    with pytest.raises(ApiError, match="result that has no call"):
        reader.sign(case_id, "negative")
    report = reader.GetReport(report_id=reader.sign(case_id, "negative", comment="No DNA left")["report_id"])["report"]
    assert [each["reason"] for each in report["methylation"]] == ["To confirm", "Once more"]


@embedded_only
def test_a_negative_needs_a_comment_if_it_is_flagged_or_a_positive_was_left_unattached(reader):
    case_id, repeated = order(reader, "A,yes", "B,yes")
    attach(reader, {"B": "negative"})
    with pytest.raises(ApiError, match=f"positive on plate {upload(reader, export({'b': 'positive'}))} is not"):
        reader.sign(repeated, "negative")
    text = export({"A": "negative"}).replace("Undetermined", "44.0", 1).replace("LHX8", "Lhx8.")
    reader.AttachPlate(plate_id=upload(reader, text), samples=["A"])
    with pytest.raises(ApiError, match="despite its flags"):
        reader.sign(case_id, "negative")


@embedded_only
def test_beside_a_slide_too_a_signature_needs_a_word_on_an_unattached_positive(lab, reader):
    case_id = lab.scan("A", cells=1)
    plate_id = upload(reader, export({"A": "positive"}))
    assert all("needs_comment" in each for each in reader.case(case_id)["options"])
    attach(reader, {"A": "negative"})
    assert all(f"plate {plate_id} is not attached" in each["needs_comment"] for each in reader.case(case_id)["options"])
    with pytest.raises(ApiError, match="comment is needed"):
        reader.sign_positive(case_id)
    (blinded := lab.user("reviewer-2")).SetBlinded(blinded=True)
    with pytest.raises(ApiError, match="Leave blinded mode"):
        blinded.sign_positive(case_id, comment="Clear")
    assert "plate" not in json.dumps(blinded.case(case_id)["options"])
    assert reader.sign_positive(case_id, comment="That plate was mislabelled")["status"] == "signed"


def test_a_positive_on_a_plate_that_comes_after_signing_opens_the_case(lab, reader):
    case_ids = [lab.scan(name) for name in "AB"]
    for case_id in case_ids:
        reader.sign(case_id, "negative")
    plate_id = upload(lab.user("instrument", "agent"), export({"A": "positive", "B": "negative"}))
    (listed,) = reader.ListCases(for_me=True)["cases"]
    opened = reader.case(listed["id"])
    assert (listed["accession"], opened["positive_plates"]) == ("A", [plate_id])
    assert opened["reopened_because"] == ["A later plate holds a positive result for it."]
    assert reader.sign(listed["id"], "negative", comment="That well was mislabelled") == {"status": "signed"}
    assert reader.ListCases(for_me=True)["cases"] == []
    reader.AttachPlate(plate_id=plate_id, samples=["A"])
    assert reader.case(listed["id"])["reopened_because"] == ["Its methylation results have changed."]


@embedded_only
def test_leaving_out_a_failed_control_is_not_hidden_from_the_signer(reader):
    (case_id,), text = order(reader, "A,yes"), export({"A": "negative"})
    spoilt = re.sub(r"(B19\tfalse\tH2O.*)Undetermined", r"\g<1>33.0", text)
    failed, passed = upload(reader, spoilt), upload(reader, spoilt, omit=["B19"])
    assert [reader.GetPlate(plate_id=each)["summary"]["status"] for each in (failed, passed)] == ["failed", "passed"]
    reader.AttachPlate(plate_id=passed, samples=["A"])
    with pytest.raises(ApiError, match="despite its flags"):
        reader.sign(case_id, "negative")


@embedded_only
def test_a_plate_that_an_earlier_release_stored_still_attaches(lab, reader):
    stored = GetPlateResponse.FromString((REPOSITORY / "tests/pipeline/released/plate-1.binpb").read_bytes())
    with lab.rig.database.writing() as session:
        plate_id, _ = stored_plates.store(session, "test", stored.summary, stored.plate)
    reader.AttachPlate(plate_id=plate_id, self_collected=["A"])
    assert len(reader.GetPlate(plate_id=plate_id)["plate"]["runs"][0]["wells"]) == 24
    assert [case["methylation_call"] for case in reader.ListCases()["cases"]] == ["positive"]


@embedded_only
def test_the_real_plate_and_the_manuals_command(reader, shared_data, tmp_path):
    file = named((shared_data / "methylation/wid_qcin/Results.csv").read_text(encoding="utf-8"))
    reading = {"quantities": {f"STD_{number}": 10 ** (7 - number) for number in range(1, 5)}, "omit": ["P6"]}
    shown = reader.GetPlate(plate_id=reader.UploadPlate(model=WID_QCIN.name, file=file, reading=reading)["plate_id"])
    scored = [each for each in shown["plate"]["samples"] if "score" in each["score"]]
    assert len(scored) > 10
    assert [each["score"]["score"] for each in scored] == pytest.approx([sum(s["values"].values()) for s in scored])

    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/simulated-plate.txt").write_text(export({"A": "positive"}))
    terminal = Terminal(tmp_path, TOKEN=reader.token)
    (printed,) = terminal.run(to_run("methylation-service.md", "ScoreFile"), {"http://127.0.0.1:8080": reader.url})
    assert json.loads(printed)["scores"][0]["call"] == "positive"


@embedded_only
def test_wells_count_for_one_case_when_a_plate_is_named_again(reader):
    first, second = order(reader, "A,yes", "B,yes")
    text = export({"A": "positive"})
    reader.AttachPlate(plate_id=upload(reader, text), samples=["A"])
    corrected = upload(reader, text.replace("\tA\t", "\tB\t"))
    with pytest.raises(ApiError, match="stands on another case"):
        reader.AttachPlate(plate_id=corrected, samples=["B"], reason="Misnamed")
    withdraw(reader, first, 0)
    reader.AttachPlate(plate_id=corrected, samples=["B"])
    assert [status(reader, each) for each in (first, second)] == ["awaiting_plate", "to_read"]


@embedded_only
def test_the_demo_model_reaches_only_demo_cases_and_a_plate_opens_cases_only_when_told(lab, reader):
    lab.scan("C1")
    plate_id = upload(reader, export(dict.fromkeys(["C1", "C2", "demo-1", "DEMO-2"], "negative")), "Demo panel")
    assert states(reader, plate_id) == ["not_demo", "not_demo", "no_case", "no_case"]
    for request in {"samples": ["C1"]}, {"self_collected": ["C2"]}:
        with pytest.raises(ApiError, match="no demo case"):
            reader.AttachPlate(plate_id=plate_id, **request)
    assert [reader.AttachPlate(plate_id=plate_id, self_collected=["demo-1"])["attached"] for _ in range(2)] == [1, 0]
    (case,) = reader.ListCases(search="DEMO")["cases"]
    assert (case["accession"], case["methylation_only"], case["methylation_simulated"]) == ("DEMO-1", True, True)
    report = reader.GetReport(report_id=reader.sign(case["id"], "negative")["report_id"])["report"]
    assert "SIMULATED" in report["methylation"][0]["model"]["notice"]

    order(reader, "DEMO-3,no")
    with pytest.raises(ApiError, match="imports its cases"):
        reader.AttachPlate(plate_id=plate_id, self_collected=["DEMO-2"])
    order(reader, "DEMO-2,no")
    with pytest.raises(ApiError, match="may expect a slide"):
        reader.AttachPlate(plate_id=plate_id, self_collected=["DEMO-2"])


@embedded_only
def test_blinded_mode_shows_no_result_and_signs_none_alone(lab, reader):
    positive, negative, _ = order(reader, "P,yes", "N,yes", "S,no")
    with_slide = lab.scan("S", cells=1)
    plate_id = attach(reader, {"P": "positive", "N": "negative", "S": "negative"})
    (blinded := lab.user("reviewer-2")).SetBlinded(blinded=True)
    assert blinded.case(positive)["options"] == blinded.case(negative)["options"]
    assert (signable(blinded, positive), blinded.ClaimNextCase()) == ([], {"case_id": with_slide})
    report_id = blinded.sign_positive(with_slide)["report_id"]
    shown = blinded.ListCases(), blinded.case(positive)["methylation"], blinded.GetReport(report_id=report_id)
    assert not re.search(r'methylation_call|"sample"|LHX8', json.dumps(shown))
    assert reader.GetReport(report_id=report_id)["report"]["methylation_call"] == "negative"
    for method in "GetPlate", "AttachPlate":
        with pytest.raises(ApiError, match="Leave blinded mode"):
            getattr(blinded, method)(plate_id=plate_id)


@pytest.mark.parametrize("policy", [SignOutPolicy(countersign_positives=True, reread_share=1, channels=("webhook",))])
def test_such_cases_are_countersigned_and_announced_but_are_no_readings_of_a_slide(lab, reader):
    pathologist, (positive, negative) = lab.user("pathologist-1", "pathologist"), order(reader, "P,yes", "N,yes")
    attach(reader, {"P": "positive", "N": "negative"})
    assert reader.sign(positive, "positive")["status"] == "to_countersign"
    assert reader.sign(negative, "negative")["status"] == "signed"
    waiting = pathologist.GetQuality()["report"]["open"]
    assert [(each["status"], each["cases"]) for each in waiting] == [("to_countersign", 1)]
    assert pathologist.sign(positive, "positive")["status"] == "signed"
    assert reader.sign(positive, "unsatisfactory", comment="?", amendment_reason="?")["status"] == "to_countersign"
    lab.scan("N")
    quality = pathologist.GetQuality()["report"]
    assert (quality["agreement"], quality["discordant"]) == ([], [])
    with lab.rig.database.reading() as session:
        announced = [ReportReleased.FromString(each) for each in session.scalars(select(Announcement.message))]
    assert {(each.case_id, each.methylation_only) for each in announced} == {(positive, True), (negative, True)}


@cluster_only
def test_a_plate_that_several_people_send_at_once_attaches_once(lab):
    readers, samples = [lab.user(f"reviewer-{number}") for number in range(4)], [f"C{number}" for number in range(6)]
    text = export(dict.fromkeys(samples, "negative"))

    def send(client):
        return client.AttachPlate(plate_id=upload(client, text), self_collected=samples)["attached"]

    with ThreadPoolExecutor(len(readers)) as pool:
        assert sorted(pool.map(send, readers)) == [0, 0, 0, 6]
    assert [each["attached"] for each in readers[0].ListPlates()["plates"]] == [6]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["positive", "negative", None])), max_size=5))
def test_a_negative_passes_unquestioned_just_when_the_results_add_up_to_one(results):
    standing = [Attachment(id=1, model_name=name, call=call, result=b"") for name, call in results]
    calls, obstacles = [call for _, call in results], [*case_results.methylation_blockers("negative", standing)]
    assert bool(obstacles) == ("positive" in calls or "negative" not in calls)
    is_questioned = obstacles or [*case_results.methylation_questions("negative", standing)]
    assert (case_results.combined_call(standing) == "negative") == (not is_questioned)
