"""The signed call in `results`, and its accuracy beside the machine's."""

import csv
import json

from tests.apps.api.conftest import lab, policy  # noqa: F401
from tests.manual.pages import to_run
from tests.manual.terminal import Terminal
from tests.pipeline.conftest import embedded_only, rig, tiny  # noqa: F401
from tests.study.conftest import command_json
from tests.study.test_join import analysed, scan, written

BOTH = "--outcome=histology", "--test=call", "--test=signed_call"


@embedded_only
def test_one_command_sets_both_calls_against_histology(lab, tmp_path):  # noqa: F811
    signer = lab.user("pathologist-1", "pathologist")
    signer.sign_positive(lab.scan("C1", cells=2))
    signer.sign_positive(lab.scan("C2"))  # a cell that the machine put below its threshold
    signer.say("rejected", signer.findings(overruled := lab.scan("C3", cells=1))[0])
    signer.sign(overruled, "negative", comment="Two cells overlap.")
    signer.sign(lab.scan("C4"), "unsatisfactory", comment="Air under the cover slip.")
    lab.scan("C5", cells=1)
    histology = tmp_path / "histology.csv"
    histology.write_text("accession,histology\nC1,CIN3\nC2,CIN3\nC3,normal\nC4,normal\nC5,CIN3\n")
    terminal = Terminal(tmp_path, CYTOTRIAGE_DATA=str(tmp_path))

    assert [line.split()[3:7] for line in terminal.type("cytotriage results").splitlines()[1:6]] == [
        ["positive", "2", "positive", "C1"],
        ["negative", "0", "positive", "C2"],
        ["positive", "1", "negative", "C3"],
        ["negative", "0", "unsatisfactory", "C4"],
        ["positive", "1", "-", "C5"],
    ]
    terminal.type("cytotriage results --csv results.csv")
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        signed = [row["signed_call"] for row in csv.DictReader(file)]
    assert signed == ["positive", "positive", "negative", "unsatisfactory", ""]

    (printed,) = terminal.run(to_run("study.md", "--stored-results"), more={"study": "--json"})
    assert (tmp_path / "report/study-report.html").exists()
    for study in json.loads(printed), command_json(histology, "--results", tmp_path / "results.csv", *BOTH):
        found = {
            name: [test[m]["estimate"] for m in ("sensitivity", "specificity")] for name, test in study["tests"].items()
        }
        assert found == {"call": [2 / 3, 1 / 2], "signed_call": [1, 1]}
        assert {"unsigned_result", "unsatisfactory_result"} <= {note["code"] for note in study["notes"]}


def test_the_last_listing_holds_an_amendment_and_a_methylation_report_is_no_reading(table, tmp_path):
    other = scan("negative", scan="b", accession="C2", case_call="negative", signed_call="methylation_positive")
    first, amended = (
        scan("positive", 1, scan="a", case_call="positive", signed_call=call) for call in ("positive", "negative")
    )
    files = {"1.json": [first], "2.csv": [amended, other], "3.json": [analysed("positive", 1)]}
    results = [f"--results={written(tmp_path / name, lines)}" for name, lines in files.items()]
    study = command_json(table("accession,histology / C1,CIN3 / C2,CIN3"), *results, *BOTH)
    assert [test["sensitivity"]["estimate"] for test in study["tests"].values()] == [0.5, 0]
    assert [note["lines"] for note in study["notes"] if note["code"] == "unsigned_result"] == [[3]]
