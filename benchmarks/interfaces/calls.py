"""The API's methods as JSON, the laboratory system's messages, and the dashboard's pages."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import select

from benchmarks import browser
from benchmarks.interfaces import reading_sets as sets
from benchmarks.interfaces.bench import USER
from benchmarks.interfaces.files import PLATE_SAMPLES, full_plate
from benchmarks.interfaces.laboratory import FIRST_ID, SLIDES_A_RUN, accession, reviewer
from benchmarks.interfaces.rows import Row
from benchmarks.interfaces.server import Server
from benchmarks.processes import Run
from cytotriage.cases.db.case_tables import Case
from tests.apps.api.plates import INDEX, PANEL, named
from tests.apps.dashboard.lab import Client as SignedInClient
from tests.cases.reading_sets.readers import ADDED
from tests.lis.peers import field, order
from tests.stack.servers import wait_until

_REASON = {"reason": "For the benchmark"}
_RESULTS_AWAITED = 100


@dataclass(frozen=True)
class Work(Row):
    prepare: Callable[[Server], Callable[[], object]] | None = None
    repeats: int = 10

    def measure(self, server: Server) -> Run:
        return server.timed(partial(self.prepare, server), self.repeats)


def _call(method: str, request: Callable[[Server], dict] | dict | None = None, about: str = "", **details) -> Work:
    """A request that is a function is made anew for each repeat, outside the time."""

    def prepare(server: Server) -> Callable[[], object]:
        return partial(getattr(server.api, method), **request(server) if callable(request) else request or {})

    return Work(method, about, prepare, **details)


def _page(pattern: str, path: str | Callable[[Server], str] = "", about: str = "") -> Work:
    def prepare(server: Server) -> Callable[[], object]:
        browser.forget_pages(server.page)
        return partial(browser.show_page, server.page, path(server) if callable(path) else path or pattern)

    return Work(pattern, about, prepare, repeats=3)


def _password(server: Server) -> Callable[[], object]:
    signed_in = SignedInClient(server.api.CreateSignInLink(user=USER)["url"])
    return partial(signed_in.call, "AccessService/SetPassword", password="quince lantern drizzle")


def _open_case(server: Server) -> dict:
    return {"case_id": server.bench.open_case_id}


def _claimed_case(server: Server) -> dict:
    server.api.ClaimCase(**(request := _open_case(server)))
    return request


def _signature(server: Server) -> dict:
    case_id = server.bench.open_case_id
    server.api.say("confirmed", server.api.findings(case_id)[0])
    return {"case_id": case_id, "version": server.api.case(case_id)["version"], "call": "positive"}


def _verdicts(server: Server) -> dict:
    findings = server.api.ListCells(analysis_id=1, page_size=server.bench.size.ds_cells)["findings"]
    verdict = ("confirmed", "rejected")[server.bench.serial % 2]
    return {"analysis_id": 1, "verdicts": [{"finding_id": each["id"], "verdict": verdict} for each in findings]}


def _crop(server: Server) -> dict:
    finding = server.api.ListCells(analysis_id=1)["findings"][server.bench.serial % 40]
    return {name: finding[name] for name in ("analysis_id", "x_px", "y_px")}


def _sheet(*lines: str) -> dict:
    return {"file_name": "sheet.csv", "content": named("\n".join(lines))["content"]}


def _new_cases(server: Server, count: int) -> list[str]:
    serial = server.bench.serial
    return [f"NEW-{serial}-{accession(number)}" for number in range(count)]


def _imported_ids(server: Server, count: int) -> list[int]:
    server.api.ImportCases(**_sheet("Accession", *(names := _new_cases(server, count))))
    with server.bench.database.reading() as session:
        return [*session.scalars(select(Case.id).where(Case.accession.in_(names)))]


def _unlisted(server: Server, days_back: int) -> list[str]:
    size = server.bench.size
    return [accession(FIRST_ID + size.cases - days_back * size.cases_a_day + n) for n in range(size.cases_a_day)]


def _run_sheet(server: Server) -> dict:
    return _sheet("Run,Slide", *(f"R{n // SLIDES_A_RUN},{each}" for n, each in enumerate(_unlisted(server, 2))))


def _plate(server: Server) -> dict:
    server.api.ImportCases(**_sheet("Accession", *(samples := _new_cases(server, PLATE_SAMPLES))))
    return {"model": PANEL.name, "file": named(full_plate(samples, server.bench.serial))}


def _plate_id(server: Server) -> dict:
    return {"plate_id": server.api.UploadPlate(**_plate(server))["plate_id"]}


def _attachment(server: Server) -> dict:
    plate = _plate_id(server)
    return plate | {"samples": [match["sample"] for match in server.api.GetPlate(**plate)["matches"]]}


def _withdrawal(server: Server) -> dict:
    server.api.AttachPlate(**(request := _attachment(server)))
    matches = server.api.GetPlate(plate_id=request["plate_id"])["matches"]
    return {"result_ids": [match["result_id"] for match in matches]} | _REASON


def _samples(server: Server) -> dict:
    values = dict.fromkeys(PANEL.markers, 5.5)
    samples = [{"sample": name, "values": values} for name in _new_cases(server, server.bench.size.cases_a_day)]
    return {"model": PANEL.name, "scale": "delta_ct", "samples": samples}


def _file(model: str, path: Path) -> dict:
    return {"model": model, "file": {"name": path.name, "content": base64.b64encode(path.read_bytes()).decode()}}


def _dispute(server: Server) -> dict:
    return {"order_id": server.api.ListOrderProblems()["disputes"][0]["orders"][0]["id"]} | _REASON


def _order(server: Server) -> Callable[[], None]:
    def send() -> None:
        assert field(server.orders.send_message(order(*_new_cases(server, 1))), "MSA-1") == "AA"

    return send


def _results(server: Server) -> Callable[[], None]:
    messages = server.receiver.messages
    if len(messages) < _RESULTS_AWAITED:
        server.api.ResendDeliveries(channel="hl7")
    before = len(messages)
    wait_until(lambda: len(messages) > before, 60, "the first result")
    wanted = len(messages) + _RESULTS_AWAITED
    return partial(wait_until, lambda: len(messages) >= wanted, 60, "the results")


def _slide(server: Server) -> Callable[[], None]:
    def send() -> None:
        with path.open("rb") as file:
            server.api.http.put(f"{server.api.url}/slides", file, headers={"X-File-Name": path.name}).raise_for_status()

    path = min((server.bench.full_slides if server.bench.size.scale > 1 else server.bench.tiny_slides).iterdir())
    return send


def _scan(server: Server, case_id: int | None = 1) -> dict:
    return {"scan_id": server.bench.scan_of(case_id).id}


def _as_seen(server: Server, scan: dict) -> dict:
    return scan | {"version": server.api.GetScan(**scan)["scan"]["version"]}


def _open_scan(server: Server) -> dict:
    return _as_seen(server, {"scan_id": server.bench.open_scan_id})


def _run_id(server: Server) -> int:
    """Returns the id of run R, which is made if SaveRun was not measured."""
    ids = [run["id"] for run in server.api.ListRuns(page_size=1000)["runs"] if run["name"] == "R"]
    return ids[0] if ids else server.api.SaveRun(name="R")["run_id"]


def _run_correction(server: Server) -> dict:
    saved = server.api.SaveRun(name=(name := _new_cases(server, 1)[0]), accessions=[name])
    return {"run_id": saved["run_id"], "version": saved["version"], "unlist": [name]} | _REASON


def _positive(server: Server) -> dict:
    plate = _plate_id(server)
    sample = next(match["sample"] for match in server.api.GetPlate(**plate)["matches"] if match["warns"])
    return plate | {"sample": sample} | _REASON


CALLS = [
    _call("GetSession"),
    _call("SetBlinded", {"blinded": False}),
    Work("SetPassword", "", _password, repeats=3),
    _call("ListUsers"),
    _call("SetUser", lambda server: {"name": f"new-{server.bench.serial}", "roles": ["reviewer"]}),
    _call("CreateToken", {"user": USER, "valid_days": 1}),
    _call("RevokeToken", lambda server: {"id": server.bench.token_id}),
    _call("CreateSignInLink", {"user": USER}),
    _call("ListAuditEvents", {"actor": reviewer(1)}, "of one person"),
    _call("ListCases", {"for_me": True}, "the worklist"),
    _call("ListCases", {"search": "no such case"}, "a search that finds nothing"),
    _call("ListCases", {"search": "anna müller"}, "a search by name"),
    _call("ListCases", {"statuses": ["signed"], "machine_call": "unsatisfactory"}, "a filter that none passes"),
    _call("ListChanges", {"page_size": 1000}, "the first 1,000"),
    _call("ListReports"),
    _call("GetCase", {"case_id": 1}, "{ds_cells} DS cells"),
    _call("ClaimCase", _open_case),
    _call("ClaimNextCase"),
    _call("ReleaseCase", _claimed_case),
    _call("SignCase", _signature),
    _call("SetSlideExpected", lambda server: {"case_id": _imported_ids(server, 1)[0]} | _REASON),
    _call(
        "RemoveCases",
        lambda s: {"case_ids": _imported_ids(s, 100 * s.bench.size.scale)} | _REASON,
        "100 / 1,000",
        repeats=1,
    ),
    _call("GetReport", lambda server: {"report_id": server.api.SignCase(**_signature(server))["report_id"]}),
    _call(
        "ImportCases",
        lambda s: _sheet("Accession", *_new_cases(s, s.bench.size.cases_a_day)),
        "{cases_a_day} rows",
        repeats=3,
    ),
    _call("ListCells", {"analysis_id": 1}, "{ds_cells} DS cells"),
    _call("SetVerdicts", _verdicts, "{ds_cells} at once"),
    _call("GetCrop", _crop),
    _call("GetTile", lambda server: {"analysis_id": 1, "level": 14, "column": server.bench.serial % 9, "row": 9}),
    _call("GetTile", {"analysis_id": 2, "level": 8}, "the first overview of a slide with no pyramid", repeats=1),
    _call("GetLabel", _scan),
    _call("GetProgress", _scan),
    _call("ListScans", {"queue": "unmatched"}, "the unmatched"),
    _call("GetScan", _scan),
    _call("GetResult", {"analysis_id": 1}),
    _call("AssignScan", lambda s: _open_scan(s) | {"accession": _new_cases(s, 1)[0], "new_case": True}),
    _call("DismissScan", lambda server: _as_seen(server, _scan(server, None)) | _REASON, repeats=3),
    _call("ListRuns"),
    _call("SaveRun", lambda s: {"name": "R", "accessions": _unlisted(s, 1)}, "{cases_a_day} scanned slides", repeats=1),
    _call("ImportRuns", _run_sheet, "{cases_a_day} scanned slides", repeats=1),
    _call("GetRun", lambda server: {"run_id": _run_id(server)}, "{cases_a_day} slides"),
    _call("PlaceScan", lambda server: _open_scan(server) | {"run": ""} | _REASON),
    _call("CorrectRun", _run_correction),
    _call("ListModels"),
    _call("ScoreSamples", _samples, "{cases_a_day} samples"),
    _call("ScoreFile", lambda server: _file(PANEL.name, server.bench.plates), "{scale} plates", target_s=0.1),
    _call(
        "ScoreFile",
        lambda s: _file(INDEX.name, s.bench.epic / "betas.csv"),
        "an EPICv2 sample",
        only="small",
        repeats=1,
        target_s=2,
    ),
    _call("UploadPlate", _plate, "384 wells", repeats=5, target_s=0.1),
    _call("ListPlates"),
    _call("GetPlate", _plate_id, repeats=5),
    _call("AttachPlate", _attachment, "43 samples", repeats=3),
    _call("WithdrawResults", _withdrawal, "43 results", repeats=3),
    _call("DismissPositive", _positive, repeats=3),
    _call("GetQuality", lambda server: {"until": server.bench.last_day}, repeats=1),
    _call("GetTally", lambda server: {"day": server.bench.last_day}),
    _call("ListDeliveries"),
    _call("ListOrderProblems"),
    _call("ChoosePatient", _dispute, repeats=3),
    _call("CreateReadingSet", sets.to_create, "60 / 600 slides", repeats=3),
    _call("InviteReader", lambda server: sets.new_set(server) | {"reader": USER}, repeats=3),
    _call("WithdrawReader", sets.new_round, repeats=3),
    _call("CloseReadingSet", sets.new_set, repeats=3),
    _call("DeleteReadingSet", lambda server: sets.closed_set(server) | _REASON, repeats=3),
    _call("GetReadingSet", sets.finished_set, "60 / 600 slides, read twice"),
    _call("GetReadingSetReport", sets.finished_set),
    _call("ListReadingSets"),
    _call("GetReading", sets.new_reading),
    _call("ListReadingCells", sets.new_reading, "{ds_cells} DS cells"),
    _call("SetReadingVerdicts", lambda server: sets.new_reading(server) | {"verdicts": [ADDED]}),
    _call("GetReadingCrop", lambda server: sets.new_reading(server) | {"x_px": 5000, "y_px": 5000}),
    _call("GetReadingTile", lambda server: sets.new_reading(server) | {"level": 14, "column": 9, "row": 9}),
    _call("FinishReading", lambda server: sets.new_reading(server) | {"call": "unsatisfactory", "reading_s": 30}),
    _page("/worklist/:filter?", "/worklist"),
    _page("/scans/:queue", "/scans/unmatched"),
    _page("/cases/:caseId/:scanId?", "/cases/1", "{ds_cells} DS cells"),
    _page("/cases/:caseId/reports/:number", f"/cases/{FIRST_ID}/reports/1"),
    _page("/staining"),
    _page("/staining/:runId", lambda server: f"/staining/{_run_id(server)}", "{cases_a_day} slides"),
    _page("/plates"),
    _page("/plates/:plateId", lambda server: f"/plates/{_plate_id(server)['plate_id']}"),
    _page("/tally/:day?", lambda server: f"/tally/{server.bench.last_day}"),
    _page("/laboratory-system"),
    _page("/quality/:weeks?/:until?", "/quality"),
    _page("/sets"),
    _page("/sets/:setId", lambda server: f"/sets/{sets.finished_set(server)['set_id']}", "60 / 600 slides"),
    _page("/readings/:readingId", lambda server: f"/readings/{sets.new_reading(server)['reading_id']}"),
    _page("/users"),
    _page("/audit"),
    Work("OML^O21", "an order over MLLP", _order),
    # These leave work in the background, so they come last.
    _call("DiscardDeliveries", {"channel": "webhook"} | _REASON, "{undelivered}", repeats=1),
    _call("ResendDeliveries", {"channel": "hl7"}, "{undelivered}", repeats=1),
    Work("ORU^R01", f"{_RESULTS_AWAITED} of those results over MLLP", _results, repeats=1),
    _call("RetryScan", lambda server: _scan(server, 2), repeats=1),
    Work("SubmitSlide", "a tiny / a full slide", _slide, repeats=1),
]
