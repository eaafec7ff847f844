"""The guides' blocks that no other test runs. Where a guide's slide would be large, it is small here."""

import json
import runpy
import shutil
from contextlib import closing
from urllib.parse import urlsplit

import nbformat
import pytest
import requests
from bs4 import BeautifulSoup
from click.testing import CliRunner
from nbclient import NotebookClient

import cytotriage
from cytotriage.apps.api.channels.webhook import WebhookChannel
from cytotriage.cases.db.database import Database
from cytotriage.cases.migrating import migrate_database
from cytotriage.cli import main
from cytotriage.runtime.lis_settings import DeliverySettings
from cytotriage.runtime.settings import DataFolder
from tests.apps.api.receiver import Receiver
from tests.conftest import REPOSITORY
from tests.deploy.servers import self_signed
from tests.manual.pages import block, to_run
from tests.manual.terminal import Terminal
from tests.stack.servers import free_port, wait_until
from tests.study.test_report import rows_of
from tests.tables.workbooks import xlsx

SMALL = {"diameter_mm": 1, "cells": 150}


@pytest.fixture
def terminal(tmp_path):
    with Terminal(tmp_path, CYTOTRIAGE_QUIET_S="0.2") as terminal:
        yield terminal


@pytest.fixture
def put(tmp_path, simulated):
    def copy(name, **changes):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(simulated(**SMALL | {"ds_cells": 4} | changes)[0], tmp_path / name)

    return copy


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


def scans(terminal, count):
    """By file, once so many are analysed."""
    wait_until(lambda: len(terminal.serve.events("scan analysed")) >= count, 120, f"{count} scans")
    return {scan["file"]: scan for scan in map(json.loads, terminal.type("cytotriage results --json").splitlines())}


def test_the_readme(terminal, put):
    put("mnt/scans/a.ndpi")
    put("slides/b.ndpi")
    link, analysed = terminal.run(to_run("README.md", "cytotriage serve"))
    assert "b.ndpi: POSITIVE" in analysed
    assert scans(terminal, 1)["a.ndpi"]["call"] == "positive"
    assert "cytotriage" in requests.Session().get(link).text


def test_analysing(terminal, put, tmp_path, capsys):
    for name in "scans/a.ndpi", "slide.ndpi", "run-0107/a.ndpi":
        put(name)
    put("run-0107/control.ndpi", ds_cells=8)
    assert json.loads(terminal.run(to_run("analyze.md", "--out reports/"))[1])["ds_cells"] == 4
    assert (tmp_path / "reports/a.ndpi.html").exists()
    assert "a.ndpi: POSITIVE" in terminal.run(to_run("staining.md", "--control run"))[0]
    terminal.python(to_run("analyze.md", "import cytotriage"))
    assert capsys.readouterr().out.endswith("example.ndpi positive\n")


def test_simulating(terminal, tmp_path, shared_data):
    (tmp_path / "herlev").mkdir()
    for mask in sorted(shared_data.glob("cytology/herlev/**/*_mask.png"))[::20]:
        for path in mask, mask.with_name(mask.name.replace("_mask.png", ".jpg")):
            (tmp_path / "herlev" / path.name).symlink_to(path)
    printed = terminal.run(to_run("simulator.md", "full.ndpi"), more={"simulate": "--diameter-mm 1 --cells 80"})
    assert [line.split()[-3] for line in printed] == ["40", "5", "0", "0", "3"]


def test_a_laboratorys_day(terminal, put, tmp_path):
    put("mnt/scans/C26-0001_a.ndpi")
    put("mnt/scans/C26-0002_a.ndpi", barcode="C26-0003")
    put("a.ndpi", ds_cells=8)
    assert "It is running" in terminal.run(to_run("serve.md", "cytotriage serve"))[-1]
    terminal.variables["CYTOTRIAGE_DATA"] = str(tmp_path / "srv/cytotriage")
    first, held = (scan["scan"][:8] for _, scan in sorted(scans(terminal, 2).items()))
    listing = to_run("serve.md", "$ cytotriage results")
    assert listing.text.splitlines()[-1].replace("a009186f", held) in terminal.run(listing)[0]
    terminal.run(to_run("serve.md", "cytotriage retry"), swap={"a009186f": held, "69c447c2": first})
    assert scans(terminal, 3)["C26-0002_a.ndpi"]["accession"] == "C26-0003"

    today, earlier = terminal.run(to_run("tally.md", "cytotriage tally"))
    assert ("C26-0003  to read" in today, json.loads(earlier)["day"]) == (True, "2026-01-31")
    terminal.run(to_run("quality.md", "study quality"))
    assert any((tmp_path / "qc").glob("*.html"))
    rows = [["accession", "histology", "pap"], ["C26-0001", "CIN3", "HSIL"], ["C26-0003", "normal", "NILM"]]
    (tmp_path / "outcomes.xlsx").write_bytes(xlsx(hidden_rows=(), outcomes=rows))
    assert "ds_cells" in terminal.run(to_run("study.md", "results.jsonl"))[-1]

    # The links take the numbers before the token's.
    printed = terminal.run(to_run("access.md", "access revoke"), swap={"revoke 7": "revoke 3"})
    assert ("token 3" in printed[5], "revoke_token" in (tmp_path / "trail.csv").read_text()) == (True, True)
    assert "reviewer-1: reviewer (Maria Lang, Cytologist)" in printed[5]
    _, cases, submitted = terminal.run(to_run("api.md", "ListCases"))
    assert len(json.loads(cases)["cases"]) == 2
    assert scans(terminal, 4)["a.ndpi"]["scan"] == json.loads(submitted)["scan_id"]

    terminal.run(to_run("backup.md", "--verify"))
    terminal.run(to_run("backup.md", "cytotriage expire"))
    terminal.run(to_run("backup.md", "erase C26-0001"))
    assert terminal.serve.stop() == 0
    terminal.run(to_run("backup.md", "--salvage"))
    restored = terminal.type("cytotriage results --data /srv/cytotriage-restored")
    assert ("C26-0003" in restored, "C26-0001" in restored) == (True, False)


def test_serving_over_https(terminal, tmp_path):
    self_signed(tmp_path)
    (link,) = terminal.run(to_run("access.md", "--tls-cert"), swap={"0.0.0.0": "127.0.0.1"})
    assert link.startswith("https://cytotriage.lab.example:8443/sign-in")
    assert requests.get(terminal.serve.url.replace("http", "https") + "/healthz", verify=tmp_path / "chain.pem").ok


def test_a_receiver_verifies_an_announcement(terminal, receiver):
    terminal.run(to_run("announcements.md", "export"), {"https://lis.lab.example": receiver.url})
    url, secret = (terminal.variables[f"CYTOTRIAGE_WEBHOOK_{name}"] for name in ("URL", "SECRET"))
    WebhookChannel(url, DeliverySettings(webhook_url=url, webhook_secret=secret).webhook_key).send(
        "a", b'{"number":1}', 15
    )
    (request,) = receiver.requests
    given = {"secret": secret, "body_bytes": request.body, "headers": dict(request.headers)}
    assert terminal.python(to_run("announcements.md", "Webhook(secret)"), **given)["released"] == {"number": 1}


def test_serving_a_laboratory_system(terminal, receiver):
    ports = {":2575": f":{free_port()}", ":2576": f":{urlsplit(receiver.url).port}"}
    assert "takes a connection" in terminal.run(to_run("laboratory-system.md", "cytotriage serve"), ports)[-1]


def test_importing_and_finding_patients(terminal, tmp_path):
    (tmp_path / "cytotriage-data").mkdir()
    with closing(Database(DataFolder(tmp_path / "cytotriage-data").database)) as database:
        migrate_database(database)
    (sheet := tmp_path / "cases.csv").write_text(block("patients.md", "Last name").text, "utf-8")
    imported, found = terminal.run(to_run("patients.md", "cases import"))
    assert "1 added" in imported and "C26-0001   Müller, Anna · 111 · born 1980-02-29  awaiting_scan" in found
    assert json.loads(terminal.type("cytotriage cases find 111 --json"))["order"]["clinical_notes"] == "Previous LEEP"
    sheet.write_text("Accession,Name,MRN\nC26-0001,Novak,222\n")
    assert "other patient 'Müller" in terminal.type("cytotriage cases import cases.csv --dry-run")
    with pytest.raises(AssertionError, match="names another patient"):
        terminal.type("cytotriage cases import cases.csv --yes")
    assert "1 updated" in terminal.type("cytotriage cases import cases.csv")
    assert terminal.type("cytotriage cases find Müller") == "No case matches.\n"
    trail = terminal.type("cytotriage audit")
    assert (trail.count("view_patients"), "ller" in trail) == (5, False)


def test_serving_staining_runs(terminal, put):
    put("cytotriage-data/incoming/a.ndpi", barcode="C26-0001;R0107;K55")
    terminal.run(to_run("staining.md", "cytotriage serve"))
    scan = scans(terminal, 1)["a.ndpi"]
    assert (scan["accession"], scan["staining_run"]) == ("C26-0001", "R0107")


def test_methylation_models(terminal, tmp_path, capsys):
    (tmp_path / "srv/models").mkdir(parents=True)
    for name, copy in ("made-up-panel", "srv/models/a"), ("wid-qcin", "extra"), ("made-up-panel", "model"):
        shutil.copy(tmp_path / f"docs/examples/{name}.json", tmp_path / f"{copy}.json")
    terminal.type("cytotriage methylation simulate plate plate.txt")
    given = {"MODEL": "model.json", "FILE": "plate.txt", "[": "", "]": ""}
    results = json.loads(terminal.run(to_run("methylation-models.md", "show MODEL"), given)[-1])["results"]
    terminal.python(to_run("methylation-models.md", "score_file"))
    assert len(capsys.readouterr().out.splitlines()) == len(results) > 10
    (link,) = terminal.run(to_run("methylation-service.md", "--methylation-models /srv"))
    (browser := requests.Session()).get(link)
    listing = f"{terminal.serve.url}/cytotriage.v1.MethylationService/ListModels"
    assert len(browser.post(listing, json={}, headers={"X-Cytotriage-Csrf": "1"}).json()["models"]) == 2


def test_the_real_wid_qcin_plate(terminal, tmp_path, shared_data):
    (tmp_path / "Results.csv").symlink_to(shared_data / "methylation/wid_qcin/Results.csv")
    assert "GYPC1 amplified" in terminal.run(to_run("methylation.md", "--standard STD_1"))[0]


def notebook_outputs(folder):
    """Runs the example notebook in a real kernel, and returns what each cell shows, by the cell's last line."""
    notebook = nbformat.read(REPOSITORY / "docs/examples/archive.ipynb", 4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    assert len([line for cell in code[1:4] for line in cell.source.splitlines() if line]) <= 10
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    return {cell.source.splitlines()[-1]: cell.outputs[-1].data for cell in code[1:]}


@pytest.mark.slow
def test_from_an_archive_to_table_2(terminal, tmp_path, simulated, monkeypatch):
    def link(name, spec):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to((simulated(**SMALL, ds_cells=4) if spec.ds_cells else simulated())[0])

    monkeypatch.setattr(cytotriage, "simulate", link)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(to_run("study.md", "examples/archive.py").statements[-1].removeprefix("python "))
    workbook = (tmp_path / "outcomes.xlsx").read_bytes()
    assert "12 slides: 4 positive, 8 negative" in terminal.run(to_run("study.md", "analyze archive"))[0]
    refused = CliRunner().invoke(main, *to_run("study.md", "--out study\n").arguments)
    assert (refused.exit_code, "5 values are not understood" in refused.stderr) == (2, True)
    filled, recode = block("study.md", "column,value,new_value").text, tmp_path / "study/recode.csv"
    assert [row["value"] for row in rows_of(recode)] == [line.split(",")[1] for line in filled.splitlines()[1:]]
    recode.write_text(filled)
    (printed,) = terminal.run(to_run("study.md", "--recode study/recode.csv"))
    assert "11 of 12 rows, and 11 of 12 scans" in printed and "leading zeros" in printed

    soup = BeautifulSoup((tmp_path / "study/study-report-table-2.html").read_text(), "html.parser")
    table = [[" ".join(cell.text.split()) for cell in row("td")] for row in soup.tbody("tr")]
    assert [[*row[:3], *row[5:7]] for row in table] == [
        ["Pap ≥ ASC-US", "6/10", "2/4", "50.0 (15.0 to 85.0)", "Ref."],
        ["Dual-stained cells ≥ 1", "4/10", "3/4", "75.0 (30.1 to 95.4)", "1.00"],
        ["HPV16/18 or dual stain", "6/10", "4/4", "100.0 (51.0 to 100.0)", "0.50"],
    ]
    assert "No real dual-stain slide" in soup.text
    assert "Dual-stained cells: AUC" in (tmp_path / "study/study-report-roc.svg").read_text()
    flow = (tmp_path / "study/study-report-flow.svg").read_text()
    for words in "12 rows in the table", "1 with no outcome", "11 patients analysed", "1 unmatched (0 cases)":
        assert f">{words}<" in flow

    for variable in "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(variable, str(tmp_path / "jupyter"))
    shown = notebook_outputs(tmp_path)
    inline = BeautifulSoup(shown['study.tables["table-2"]']["text/html"], "html.parser")
    assert [[" ".join(cell.text.split()) for cell in row("td")[1:]] for row in inline.tbody("tr")] == [
        row[1:] for row in table
    ]
    assert "No real dual-stain slide" in inline.text
    assert "ds_cells: AUC" in shown['study.figures["roc"]']["image/svg+xml"]
    assert "leading zeros" in shown["study"]["text/html"] and "POSITIVE" in shown["result"]["text/html"]
    assert "image/png" in shown["result.crop(result.cells[0])"]
    assert (len(rows_of(tmp_path / "merged.csv")), (tmp_path / "outcomes.xlsx").read_bytes()) == (12, workbook)


def test_tables_and_studies_in_python(terminal, tmp_path):
    (tmp_path / "outcomes.xlsx").write_bytes(xlsx(outcomes=[["Case ID", "Age"], ["C1", 41]]))
    names = terminal.python(to_run("tables.md", "read_table"))
    assert ([*names["accessions"]], [*names["ages"]], names["hpv"]) == (["C1"], [41], None)
    (tmp_path / "table2.csv").write_text(
        "histology,pap,paper_cells\n" + "CIN3,HSIL,9\nCIN3,NILM,1\nnormal,NILM,0\n" * 5
    )
    study = terminal.python(to_run("study.md", "import cytotriage"))["study"]
    assert study.overall.tests["paper_cells"].accuracy.sensitivity.estimate == 0.5
    assert (tmp_path / "report/study-report.html").exists()
