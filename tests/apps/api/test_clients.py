"""Other people's clients: one generated from /openapi.json, the example, and a page of another site."""

import os
import runpy
import subprocess
import sys
import sysconfig
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module

import pytest

from cytotriage.apps.api.server import start_api
from cytotriage.cases import users
from cytotriage.common.errors import RefusedError
from cytotriage.runtime.settings import WebSettings
from cytotriage.runtime.storage.uploads import SESSION_HEADER
from tests.apps.api import openapi
from tests.conftest import REPOSITORY
from tests.manual.pages import to_run
from tests.pipeline.conftest import embedded_only
from tests.stack.servers import LOOPBACK, free_port


def test_the_description_is_that_of_proto():
    assert openapi.DESCRIPTION.read_text() == openapi.text(), "run `make proto`"


@pytest.mark.slow
@embedded_only
def test_a_generated_client_signs_a_case(lab, tmp_path, monkeypatch):
    reader, case_id = lab.user("reader"), lab.scan("C1", cells=2)
    (tmp_path / "config.yaml").write_text("post_hooks: []")  # which only format the code
    commands = to_run("api.md", "openapi-python-client").text.replace("http://127.0.0.1:8080", lab.url)
    commands = f"{commands.strip()} --config config.yaml --fail-on-warning"
    variables = {"TOKEN": reader.token, "PATH": f"{sysconfig.get_path('scripts')}:{os.defpath}"}
    subprocess.run(["bash", "-ec", commands], cwd=tmp_path, env=variables, check=True)
    monkeypatch.syspath_prepend(tmp_path / "cytotriage-client")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    models = import_module("cytotriage_client.models")
    client = import_module("cytotriage_client").AuthenticatedClient(lab.url, token=reader.token)

    def call(method, *arguments, **options):
        return import_module(f"cytotriage_client.api.{method}").sync(*arguments, client=client, **options)

    [listed] = call("case_service.list_changes", body=models.ListChangesRequest()).cases
    assert (listed.status, listed.machine_call) == (models.CaseStatus.TO_READ, models.Call.POSITIVE)
    case = call("case_service.get_case", body=models.GetCaseRequest(case_id=listed.id))
    signature = models.SignCaseRequest(case_id=listed.id, version=case.version, call=models.Call.POSITIVE)
    assert call("case_service.sign_case", body=signature).code == "failed_precondition"
    analysis_id = case.scans[0].analysis.id
    cell = call("cell_service.list_cells", body=models.ListCellsRequest(analysis_id=analysis_id)).findings[0]
    verdict = models.Verdict(finding_id=cell.id, verdict=models.VerdictValue.CONFIRMED)
    call("cell_service.set_verdicts", body=models.SetVerdictsRequest(analysis_id=analysis_id, verdicts=[verdict]))
    signed = call("case_service.sign_case", body=signature)
    report = call("case_service.get_report", body=models.GetReportRequest(report_id=signed.report_id)).report
    assert (report.case_id, report.call) == (case_id, models.SignedCall.POSITIVE)
    assert call("case_service.get_report_pdf", signed.report_id).payload.read(4) == b"%PDF"


@embedded_only
def test_the_example_signs_a_case_only_when_told_to(lab, tmp_path, monkeypatch, capsys):
    reader, case_id = lab.user("reader"), lab.scan("C1", cells=2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKEN", reader.token)
    monkeypatch.setattr(sys, "argv", ["sign_case.py", lab.url])

    def run(*answers):
        typed = iter(answers)
        monkeypatch.setattr("builtins.input", lambda _: next(typed))
        runpy.run_path(str(REPOSITORY / "docs/examples/sign_case.py"))
        return reader.case(case_id)["case"].get("signed_call")

    with pytest.raises(SystemExit, match="onfirm"):
        run("", "positive")
    assert run("confirmed", "", "positive", "", "") is None
    assert run("", "positive", "", "sign") == "positive"
    assert "report_id" in capsys.readouterr().out and (tmp_path / "finding.jpg").read_bytes().startswith(b"\xff\xd8")
    with pytest.raises(SystemExit, match="No case awaits"):
        run()
    lab.scan("C1", cells=3)
    run("", "", "positive", "", "A second slide came", "sign")
    assert [report["number"] for report in reader.ListReports()["reports"]] == [2, 1]


@embedded_only
def test_a_named_site_can_call_with_a_token_and_never_with_the_session(rig, browser, tmp_path):
    with ExitStack() as stack:
        site = ThreadingHTTPServer((LOOPBACK, 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
        threading.Thread(target=stack.enter_context(site).serve_forever).start()
        stack.callback(site.shutdown)
        named, other = (f"http://{host}:{site.server_port}" for host in (LOOPBACK, "localhost"))
        web = WebSettings(port=free_port(), allowed_origins=f"https://viewer.lab.example, {named}")
        start_api(stack, web, rig.database, rig.slides, rig.copies, None)
        with rig.database.writing() as session:
            users.set_user(session, "test", "reader", ["reviewer"])
            _, token = users.create_token(session, "test", "reader", "", 1)
            link = users.create_link(session, "test", "reader", web.url)
        page = stack.enter_context(browser.new_context()).new_page()
        assert page.request.get(link).ok

        def status(origin, path, **options):
            page.goto(origin)
            script = "([url, options]) => fetch(url, options).then(reply => reply.status, () => 'blocked')"
            return page.evaluate(script, [web.url + path, options])

        def post(origin, headers, **options):
            headers = {"Content-Type": "application/json"} | headers
            return status(
                origin, "/cytotriage.v1.CaseService/ListCases", method="POST", body="{}", headers=headers, **options
            )

        bearer = {"Authorization": f"Bearer {token}"}
        assert [post(named, bearer), post(named, {}), post(other, bearer)] == [200, 401, "blocked"]
        assert status(named, f"/uploads/{'0' * 32}/0", method="PUT", headers=bearer | {SESSION_HEADER: "a"}) == 400
        assert post(named, {"X-Cytotriage-Csrf": "1"}, credentials="include") == "blocked"
        assert status(named, "/openapi.json", credentials="include") == "blocked"


def test_origins_are_spelt_as_browsers_spell_them():
    given = "https://Viewer.lab.example:443/,http://localhost:80, https://a.example:8443"
    expected = ["https://viewer.lab.example", "http://localhost", "https://a.example:8443"]
    assert WebSettings(allowed_origins=given).origins == expected


@pytest.mark.parametrize(
    "origin", ["*", "null", "https://*.a.example", "http://a.example", "https://a.example/app", ","]
)
def test_an_origin_must_be_named_whole_and_be_secure(origin):
    with pytest.raises(RefusedError, match="--allowed-origins"):
        WebSettings(allowed_origins=origin)
