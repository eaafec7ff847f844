import csv
import json
from xml.etree import ElementTree

import pytest

from benchmarks.interfaces.files import EVERYTHING, write_cohort
from cytotriage import study_accuracy, write_study_report
from tests.reports.test_page import page  # noqa: F401
from tests.study.conftest import command, command_json


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_page_stands_alone_and_agrees_with_the_other_files(page, tmp_path):  # noqa: F811
    write_cohort(tmp_path / "cohort.csv", 2000)
    found = command_json(tmp_path / "cohort.csv", *EVERYTHING.split(), "--programme-size=30000", "--out", tmp_path)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "study-report.html").as_uri())
    assert requests == [page.url]
    figures = page.locator("figure").evaluate_all("all => all.map(figure => figure.id)")
    assert figures == ["roc", "risk", "counts", "roc-subgroups", "flow"]
    for name in figures:
        assert ElementTree.parse(tmp_path / f"study-report-{name}.svg").getroot().tag.endswith("svg")
    assert "4%: colposcopy threshold" in page.text_content("#risk svg")
    assert "sampling weights in 'weight' were assumed" in page.inner_text(".box")
    assert "Duplicates in 'patient'" in page.inner_text(".notes")
    assert page.locator(".scroll").evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)")

    ppv = found["tests"]["cells"]["ppv"]
    shown = page.locator("table").nth(1).locator("tr", has_text="cells ≥ 2").locator("td").nth(4).inner_text()
    assert shown.splitlines()[:2] == [
        f"{100 * ppv['estimate']:.1f}",
        f"{100 * ppv['low']:.1f} to {100 * ppv['high']:.1f}",
    ]
    row = rows_of(tmp_path / "study-report-table-2.csv")[2]
    assert [row["test"], float(row["ppv"]), float(row["ppv_low"])] == ["cells", ppv["estimate"], ppv["low"]]
    assert json.loads((tmp_path / "study-report.json").read_text()) == found
    assert len(rows_of(tmp_path / "study-report-notes.csv")) == sum(note["rows"] for note in found["notes"])

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_peoples_text_stays_text_and_identifiers_stay_out(page, table, tmp_path):  # noqa: F811
    test, site = "=<b>$x^$</b>&", "</svg><img src=x>\x07漢"
    path = table(f"patient,y,{test},site / SECRET,1,3,{site} / SECRET,0,0,{site} / b,1,1,@A1 / c,0,2,@A1")
    study = study_accuracy(path, "y", [test], subgroups=["site"], counts_by=["site"])
    page.goto(write_study_report(study, tmp_path / "out", title="<i>Ours</i>").as_uri())
    assert page.inner_text("h1") == "<i>Ours</i>"
    assert page.locator("img, i, table b:not(caption b)").count() == 0
    assert page.inner_text("tbody th") == f"{test} ≥ 1"
    for file in (tmp_path / "out").iterdir():
        assert "SECRET" not in file.read_text()
        if file.suffix == ".svg":
            assert "subgroups" in file.name or test in "".join(ElementTree.parse(file).getroot().itertext())
        elif file.suffix == ".csv":
            assert not any(cell.startswith(("=", "@")) for row in rows_of(file) for cell in row.values())


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rows", "option"),
    [
        ("0,1,1,3 / 0,0,0,0", "--prevalence=0.1"),
        ("1,1,1,3 / 1,0,0,0", "--subgroup=a"),
        ("1,1,1,5 / 1,0,0,5 / 0,0,0,5 / 0,1,1,5", "--subgroup=a"),
        (",1,1,3", "--weight=n"),
        ("1,,, / 0,,,", "--hpv16-18=a"),
    ],
    ids=["no cases", "only cases", "all tied", "no outcomes", "no results"],
)
def test_a_degenerate_cohort_still_gives_a_report(table, tmp_path, rows, option):
    options = "--outcome=y", "--test=a", "--test=b", "--test=n", "--programme-size=100", option
    done = command(table(f"y,a,b,n / {rows}"), *options, "--out", tmp_path)
    assert done.exit_code == 0
    for text in done.stdout, (tmp_path / "study-report.html").read_text().partition("</style>")[2]:
        assert "not estimable" in text or "no interval" in text
        assert not {"nan", "inf", "None"} & set(text.replace(">", " ").replace("<", " ").split())
    assert "NaN" not in (tmp_path / "study-report.json").read_text()


@pytest.mark.slow
def test_a_new_report_leaves_nothing_of_the_last_and_a_bad_folder_is_refused(table, tmp_path):
    for rows, has_curve in ("y,t / 1,1 / 0,0", True), ("y,t / 0,0", False):
        command(table(rows), "--outcome=y", "--test=t", "--out", tmp_path)
        assert (tmp_path / "study-report-roc.svg").exists() == has_curve
    done = command(table(rows), "--outcome=y", "--test=t", "--out", tmp_path / "table.csv/report")
    assert (done.exit_code, "cannot write the report" in done.stderr) == (2, True)
