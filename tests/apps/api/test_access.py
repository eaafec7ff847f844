import csv
import io
import re
import time

import pytest
import requests
from sqlalchemy import exc, select, text, update

from cytotriage.apps.api.routes import HTTP_ROUTES
from cytotriage.apps.web import application
from cytotriage.apps.web.application import Application, ServiceRoutes
from cytotriage.cases.db.review_tables import Credential
from cytotriage.common.errors import RefusedError
from cytotriage.runtime.settings import WebSettings
from tests.apps.api.lab import METHODS, ApiError
from tests.conftest import REPOSITORY
from tests.pipeline.conftest import embedded_only

ROLES = {"a": "agent", "r": "reviewer", "p": "pathologist", "m": "admin"}
# Written out, and not read from proto/, so that a new route or a changed rule needs a second thought here.
RULES = {
    "arpm": "GetSession, SubmitSlide, GetProgress, GetReport, ImportCases, SaveRun, ImportRuns, "
    "ListModels, ScoreSamples, ScoreFile, UploadPlate, "
    "GET /, GET /static/{name:path}, GET /openapi.json, PUT /slides, POST /sign-out, "
    "POST /uploads/{scan_id}/{index}, PUT /uploads/{scan_id}/{index}, PUT /uploads/{scan_id}, "
    "POST /uploads/heartbeats, "
    "GET /reports/{report_id}.pdf, GET /fhir/DiagnosticReport/{report_id}",
    "rpm": "SetPassword, ListRuns, GetRun, CorrectRun, PlaceScan, DismissPositive, "
    "GetTally, ListDeliveries, ResendDeliveries, ListOrderProblems, "
    "ListChanges, ListReports, "
    "ListCases, GetCase, RemoveCases, SetSlideExpected, ListPlates, GetPlate, AttachPlate, WithdrawResults, "
    "ListScans, GetScan, GetResult, AssignScan, DismissScan, RetryScan, ListCells, "
    "ListReadingSets, GetReadingSet, GetReading, ListReadingCells, GetReadingCrop, GetReadingTile, "
    "GET /readings/{reading_id}/crop.jpg, GET /readings/{reading_id}/{plane}/{level}/{column}_{row}.jpg, "
    "ReleaseCase, GetCrop, GetTile, GetLabel, GET /images/{analysis_id}/crop.jpg, "
    "GET /images/{analysis_id}/{plane}/{level}/{column}_{row}.jpg",
    "rp": "SetBlinded, ClaimCase, ClaimNextCase, SignCase, SetVerdicts, SetReadingVerdicts, FinishReading",
    "pm": "GetQuality, DiscardDeliveries, ChoosePatient, "
    "CreateReadingSet, InviteReader, WithdrawReader, CloseReadingSet, DeleteReadingSet, GetReadingSetReport, "
    "GET /reading-sets/{set_id}/report.html, GET /reading-sets/{set_id}/calls.csv",
    "m": "ListUsers, SetUser, CreateToken, RevokeToken, CreateSignInLink, ListAuditEvents, GET /audit.csv",
}
ROUTES = {name: ("POST", method.path) for name, method in METHODS.items()} | {
    f"{route.verb} {route.path}": (route.verb, re.sub("{.*?}", "1", route.path)) for route in HTTP_ROUTES
}


def test_every_route_has_a_rule():
    assert sorted(ROUTES) == sorted(name for names in RULES.values() for name in names.split(", "))
    assert list(Application([ServiceRoutes(None, {})]).open_routes) == ["/healthz", "/sign-in", "/sign-in/callback"]


def test_every_method_of_proto_has_the_handler_of_its_name():
    declared = [
        name for path in REPOSITORY.glob("proto/**/*.proto") for name in re.findall(r"rpc (\w+)", path.read_text())
    ]
    handlers = {name: method.handler.__name__.title().replace("_", "") for name, method in METHODS.items()}
    assert handlers == {name: name for name in declared}


@embedded_only
@pytest.mark.parametrize("letter", ROLES)
def test_each_role_reaches_just_its_routes(lab, letter):
    client = lab.user("someone", ROLES[letter])
    statuses = {
        name: client.http.request(verb, lab.url + path, json={}).status_code for name, (verb, path) in ROUTES.items()
    }
    allowed = {name for letters, names in RULES.items() if letter in letters for name in names.split(", ")}
    assert {name for name, status in statuses.items() if status != 403} == allowed
    assert not {*statuses.values()} & {401, 500}


@embedded_only
@pytest.mark.parametrize(
    "credentials", [{}, {"Authorization": "Bearer cyt_wrong"}, {"Authorization": "Basic é"}, "cookie"]
)
def test_without_credentials_all_is_401_before_any_other_check(lab, credentials):
    headers = (
        {"Cookie": f"cytotriage-{lab.url.rpartition(':')[2]}=cyt_wrong"} if credentials == "cookie" else credentials
    )
    others = [("GET", "/metrics"), ("DELETE", "/nowhere"), ("GET", "/sign-in?code=wrong"), ("GET", "/sign-in/callback")]
    for verb, path in [*ROUTES.values(), *others]:
        assert requests.request(verb, lab.url + path, data=b"{junk", headers=headers).status_code == 401, path
    assert requests.get(f"{lab.url}/healthz").status_code == 200


def test_a_token_is_stored_as_a_hash_and_ends_when_revoked_expired_or_locked_out(lab):
    admin, _ = lab.user("admin-1", "admin"), lab.user("scanner", "agent")

    def works(made):
        return requests.get(lab.url, headers={"Authorization": f"Bearer {made['secret']}"}).status_code != 401

    revoked, expired, kept = (admin.CreateToken(user="Scanner", label=label) for label in "abc")
    assert all(map(works, (revoked, expired, kept)))
    admin.RevokeToken(id=revoked["token"]["id"])
    with lab.rig.database.writing() as session:
        session.execute(update(Credential).filter_by(label="b").values(expires_at=time.time()))
        assert kept["secret"][4:] not in repr(session.execute(select(Credential.__table__)).all())
    assert [works(each) for each in (revoked, expired, kept)] == [False, False, True]
    admin.SetUser(name="scanner", roles=[], version=1)
    admin.SetUser(name="scanner", roles=["agent"], version=2)
    assert not works(kept)
    with pytest.raises(ApiError, match="lock yourself out"):
        admin.SetUser(name="admin-1", roles=["reviewer"], version=1)
    assert admin.GetSession()["user"]["roles"] == ["admin"]


def test_a_link_starts_a_session_that_needs_the_csrf_header_and_can_be_ended(lab):
    lab.user("reviewer-1")
    link, browser = lab.user("admin-1", "admin").CreateSignInLink(user="reviewer-1")["url"], requests.Session()
    assert requests.get(lab.url, headers={"Authorization": f"Bearer {link.partition('=')[2]}"}).status_code == 401
    page = browser.get(link)
    assert (page.url, page.status_code) == (f"{lab.url}/", 200)
    assert re.search("HttpOnly.*SameSite=lax", page.history[0].headers["Set-Cookie"])
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    with lab.rig.database.reading() as session:
        assert session.scalar(select(Credential.expires_at).filter_by(kind="link")) < time.time() + 121

    session_url, csrf = lab.url + METHODS["GetSession"].path, {"X-Cytotriage-Csrf": "1"}
    assert browser.post(session_url, json={}).status_code == 403
    assert (
        "Access-Control-Allow-Origin" not in browser.options(session_url, headers={"Origin": "https://a.test"}).headers
    )
    reply = browser.post(session_url, json={}, headers=csrf)
    assert (reply.json()["user"]["name"], reply.headers["Cache-Control"]) == ("reviewer-1", "no-store")
    as_users = (csrf | {"X-Cytotriage-User": name} for name in ("reviewer%2D1", "admin-1"))
    assert [browser.post(session_url, json={}, headers=headers).status_code for headers in as_users] == [200, 401]
    cookies = browser.cookies.get_dict()
    assert browser.post(f"{lab.url}/sign-out", headers=csrf).headers["Location"] == "/"
    assert requests.get(lab.url, cookies=cookies).status_code == 401
    assert [requests.get(f"{link}x").status_code for _ in range(2)] == [401, 401]
    (event,) = lab.user("admin-2", "admin").ListAuditEvents(actor="not signed in:")["events"]
    assert event["action"] == "bad_sign_in_link"


@embedded_only
def test_limits_of_rate_and_size(lab, monkeypatch):
    hasty, calm = lab.user("hasty"), lab.user("calm")
    with pytest.raises(ApiError, match="resource_exhausted"):
        calm.ListCases(search="x" * (17 << 20))
    with pytest.raises(ApiError, match="zero byte"):
        calm.ListCases(search="\0")
    assert calm.http.get(f"{lab.url}/static/%2e%2e/__init__.py").status_code == 404
    monkeypatch.setattr(application, "MAX_REQUESTS", 5)
    monkeypatch.setattr(application, "RATE_WINDOW_S", 10**9)
    assert [hasty.http.get(lab.url).status_code for _ in range(7)] == [200] * 5 + [429] * 2
    assert calm.GetSession()


@pytest.mark.parametrize(
    "settings", [{"host": "0.0.0.0"}, {"public_url": "http://lab.test"}, {"public_url": "https://a.test/b"}]
)
def test_it_is_not_served_to_a_network_in_the_clear(settings):
    with pytest.raises(RefusedError, match="HTTPS"):
        WebSettings(**settings)


def test_the_audit_trail_tells_who_saw_and_changed_what_and_cannot_be_altered(lab):
    reviewer, admin = lab.user("=reviewer"), lab.user("admin-1", "admin")
    case_id = lab.scan("@A1", cells=1)
    for _ in range(2):
        reviewer.ListCases()
        reviewer.GetCrop(analysis_id=reviewer.findings(case_id)[0]["analysis_id"], x_px=9, y_px=9)
    reviewer.sign_positive(case_id)
    actions, token = [], ""
    while (page := admin.ListAuditEvents(actor="=reviewer", page_size=2, page_token=token))["events"]:
        actions += [event["action"] for event in page["events"]]
        if not (token := page["next_page_token"]):
            break
    assert actions[::-1] == ["list_cases", "view_case", "view_cells", "view_images", "set_verdicts", "sign"]
    rows = list(csv.DictReader(io.StringIO(admin.http.get(f"{lab.url}/audit.csv").content.decode("utf-8-sig"))))
    assert rows[0]["action"] == "export_audit"
    assert next((row["actor"], row["accession"]) for row in rows if row["action"] == "sign") == ("'=reviewer", "'@A1")
    for table, column in ("audit_events", "actor"), ("signatures", "comment"):
        for statement in f"DELETE FROM {table}", f"UPDATE {table} SET {column} = ''":
            with pytest.raises(exc.DBAPIError, match="append only"), lab.rig.database.writing() as session:
                session.execute(text(statement))
