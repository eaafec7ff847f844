import csv
import json
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from cytotriage.cases.db.database import Database
from cytotriage.cases.migrating import migrate_database
from cytotriage.cli import main
from cytotriage.runtime.settings import DataFolder
from tests.cases.quality.records import NEGATIVE, POSITIVE, Records, programme

MARKUP = "=<b>$x$</b>&\x1b"
PERIOD = ["--weeks=13", "--until=2025-04-06"]


def stored(records, place):
    with closing(Database(place)) as database:
        migrate_database(database)
        records.store(database)


def quality(*arguments):
    return CliRunner().invoke(main, ["study", "quality", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    records, folder = programme(13, 240), tmp_path_factory.mktemp("data")
    records.sign(records.case(MARKUP), MARKUP, NEGATIVE, POSITIVE)
    records.scan(POSITIVE, scanner=MARKUP)
    stored(records, DataFolder(folder).database)
    return folder


def test_the_summary_and_files_show_the_drift_and_keep_names_as_text(data, tmp_path):
    (stale := tmp_path / "quality-report-scanner-5.svg").touch()
    printed = quality("--data", data, *PERIOD, "--out", tmp_path).stdout
    assert "2025-01-06 to 2025-04-06 (2025-W02 to 2025-W14), in UTC" in printed
    assert "2025-W14  scanner-2  Brown (p16) strength  below" in printed
    spelt = MARKUP.replace("\x1b", "\\x1b")
    assert spelt in printed

    page = (tmp_path / "quality-report.html").read_text()
    assert (page.count("<svg"), stale.exists()) == (4, False)
    assert "=&lt;b&gt;$x$" in page
    assert not any(text in page for text in ("<b>$x", "\x1b", "<script", 'href="http', "src="))
    assert spelt in ElementTree.parse(tmp_path / "quality-report-scanner-3.svg").getroot().itertext()
    sheets = {
        name: list(csv.DictReader((tmp_path / f"quality-report-{name}.csv").read_text("utf-8-sig").splitlines()))
        for name in ("discordant", "weeks", "agreement")
    }
    assert sheets["discordant"][0]["accession"] == sheets["discordant"][0]["reader"] == f"'{spelt}"
    assert (len(sheets["weeks"]), sum(row["signal"] == "below" for row in sheets["weeks"])) == (4 * 6 * 13, 8)
    everyone, one_case = sheets["agreement"][:2]
    assert float(everyone["kappa_low"]) < float(everyone["kappa"]) < float(everyone["kappa_high"])
    assert (one_case["cases"], one_case["kappa"]) == ("1", "")


def test_the_command_and_the_api_need_no_extra(data):
    without = "import sys; sys.modules.update(scipy=None, matplotlib=None); import cytotriage.apps.api.routes"
    program = f"{without}; from cytotriage.cli import main; main()"
    command = [sys.executable, "-c", program, "study", "quality", "--data", data, *PERIOD, "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert report["discordant"][0]["accession"] == MARKUP
    assert sum(scanner["scans"] for scanner in report["scanners"]) == 13 * 240 + 1


def test_an_empty_cluster_has_a_report_without_numbers(postgres_url, tmp_path):
    stored(Records(), postgres_url)
    printed = quality("--database-url", postgres_url, "--out", tmp_path).stdout
    assert "not estimable" in printed
    assert "too few scans" in (tmp_path / "quality-report.html").read_text()


def test_refusals(data, tmp_path):
    (file := tmp_path / "file").touch()
    for arguments, words in (
        (["--data", tmp_path], "no database"),
        (["--data", data, "--weeks=4", "--since=2025-01-06"], "not both"),
        (["--data", data, "--out", file / "below"], "cannot write"),
    ):
        result = quality(*arguments)
        assert (result.exit_code, words in result.stderr) == (2, True)
