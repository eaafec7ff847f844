"""From a laboratory's table to the patients who are counted."""

import subprocess
import sys
from dataclasses import astuple

import pytest

from cytotriage import study_accuracy
from cytotriage.study.vocabulary import lists_hpv16_or_18
from tests.study.conftest import command, command_json, lines_by_note

GRADES = "No biopsy|negative|CIN 1|cin II|HSIL (CIN3)|AIS|Squamous cell carcinoma|adenocarcinoma in situ"


@pytest.mark.parametrize(
    ("outcomes", "endpoint", "name", "cases"),
    [
        ("1|0|1.0", None, "y", 2),
        ("Yes|no|N|TRUE", "CIN2+", "CIN2+", 2),
        ("pos|neg|Negative", None, "y", 1),
        ("+|-|\u2212", None, "y", 1),
        (GRADES, None, "CIN3+", 4),
        (GRADES + "|CIN2/3|CIN II-III|<CIN2|LSIL|HSIL", "cin 2+", "CIN2+", 8),
        (GRADES, "cancer", "Cancer", 1),
        ("normal|AIN1|AIN 2|AIN-3|anal cancer", None, "AIN2+", 3),
    ],
)
def test_outcomes_are_read_as_they_are_written(table, outcomes, endpoint, name, cases):
    rows = outcomes.split("|")
    study = study_accuracy(table(" / ".join(["y,t", *(f"{row},1" for row in rows)])), "y", ["t"], endpoint=endpoint)
    assert (study.endpoint, study.overall.patients, study.overall.cases) == (name, len(rows), cases)


def test_missing_values_are_reported_and_leave_only_their_own_test(table):
    path = table("id,y,a,b / 1,1,pos,5 / 2,,pos,1 / 3,1,NA,0 / 4,0,neg,unsatisfactory / ,0,neg,0 / 6,inadequate,neg,0")
    study = study_accuracy(path, "y", ["a", "b"])
    assert lines_by_note(study) == {
        "missing_outcome": [3, 7],
        "missing_identifier": [6],
        "missing_result": [4],
        "unsatisfactory_result": [5],
    }
    assert "1 patient, with 1 case" in study.notes[2].message
    assert [astuple(each.accuracy.counts) for each in study.overall.tests.values()] == [(2, 0, 0, 1), (1, 0, 1, 1)]
    assert (study.rows_read, study.overall.patients, study.overall.comparisons[0].patients) == (6, 4, 2)


@pytest.mark.parametrize(
    ("policy", "counts"), [("keep", (1, 1, 1, 2)), ("first", (1, 1, 0, 1)), ("worst", (1, 0, 1, 1))]
)
def test_duplicate_patients_are_always_reported(table, policy, counts):
    path = table("Patient ID,y,t / a1,CIN1,1 / 007,CIN3,1 / 7,CIN1,0 / A1 ,CIN3,1 / a1,cancer,0")
    study = study_accuracy(path, "y", ["t"], duplicates=policy)
    assert lines_by_note(study) == {"duplicates": [2, 5, 6]}
    assert astuple(study.overall.tests["t"].accuracy.counts) == counts


def test_a_patient_counts_once_by_default_and_by_the_sample_that_has_a_result(table):
    path = table("Patient No.,sample,y,t / p,a,CIN3,Unsat. / p,b,CIN3,0 / q,c,no biopsy,1 / Total,,,1")
    found = command_json(path, "--outcome=y", "--test=t", "--accession=sample")
    assert [*found["tests"]["t"]["counts"].values()] == [0, 1, 1, 0]
    lines = {note["code"]: note["lines"] for note in found["notes"]}
    assert lines == {"skipped_rows": [5], "duplicates": [2, 3], "no_biopsy": [4]}
    assert study_accuracy(table("patient,t / 1,1 / 1,0 / 0,0"), "patient", ["t"]).overall.patients == 3


def test_only_cin3_is_held_against_its_thresholds_and_an_anal_endpoint_keeps_its_name(table):
    path = table("y,t / HSIL,1 / LSIL,0")
    anal = study_accuracy(path, "y", ["t"], endpoint="AIN2+").to_json()
    assert (anal["endpoint"], anal["risk_thresholds"]) == ("AIN2+", {})
    assert "colposcopy" not in anal["tests"]["t"]["risk"]["after_positive"]
    assert study_accuracy(table("y,t / CIN3,1"), "y", ["t"]).risk_thresholds["colposcopy"] == 0.04


def test_a_score_that_runs_the_other_way_is_pointed_out(table):
    path = table("y,ct" + "".join(f" / {int(ct < 9 or ct == 12)},{ct}.5" for ct in range(20)))
    assert "worse_than_chance" in lines_by_note(study_accuracy(path, "y", ["ct"]))
    assert "worse_than_chance" not in lines_by_note(study_accuracy(path, "y", ["ct"], lower_is_positive=["ct"]))


def test_spellings_of_yes_and_no_make_one_subgroup_each(table):
    study = study_accuracy(table("y,t,g / 1,1,Yes / 1,1,Y / 0,1,n / 0,1,no / 0,1,N"), "y", ["t"], subgroups=["g"])
    assert [(each.name, each.patients) for each in study.subgroups] == [("g: no", 3), ("g: Yes", 2)]


def test_cutoffs_of_counts_scores_and_smears(table):
    path = table("y,n,ct,pap,s / 1,5,2.5,HSIL,.9 / 1,1,3,ascus,.2 / 0,0,30,NILM,.4 / 0,2,9,ASC-H,.1")
    tests = ["--outcome", "y", *(word for name in ("n", "ct", "pap", "s") for word in ("--test", name))]
    usual = command_json(path, *tests)["tests"]
    assert [each["rule"] for each in usual.values()] == [">=1", "", ">=ASC-US", ""]
    assert (usual["s"]["auc"]["estimate"], usual["ct"]["auc"]["estimate"]) == (0.75, 0)
    cutoffs = [f"--cutoff={each}" for each in ("n=2", "n=5", "ct=3", "pap=HSIL+", "0.3")]
    chosen = command_json(path, *tests, *cutoffs, "--lower-is-positive", "ct")["tests"]
    assert {name: (each["rule"], each["positivity"]["estimate"]) for name, each in chosen.items()} == {
        "n": (">=2", 0.5),
        "n>=5": (">=5", 0.25),
        "ct": ("<=3", 0.5),
        "pap": (">=HSIL", 0.25),
        "s": (">=0.3", 0.5),
    }
    assert chosen["ct"]["auc"]["estimate"] == 1


def test_counts_are_shown_by_grade_in_order(table):
    path = table("y,pap,n / cancer,HSIL,90 / AIS,ASC-H,9 / cin 3,ascus,4 / CIN3,ASC-US,6 / normal,negative,0")
    found = study_accuracy(path, "y", ["n"], counts_by=["pap"]).distributions
    assert {by: [(each.category, each.median) for each in found["n", by].categories] for by in ("y", "pap")} == {
        "y": [("Normal", 0), ("CIN3", 5), ("AIS", 9), ("Cancer", 90)],
        "pap": [("NILM", 0), ("ASC-US", 5), ("ASC-H", 9), ("HSIL", 90)],
    }


def test_other_categories_come_in_the_order_of_the_alphabet(table):
    study = study_accuracy(table("y,t,g / 1,1,West / 1,1,central / 0,1,CENTRAL"), "y", ["t"], subgroups=["g"])
    assert [(each.name, each.patients) for each in study.subgroups] == [("g: central", 2), ("g: West", 1)]


def test_subgroups_and_the_vaccinated_population(table):
    path = table("y;t;hpv;age / 1;1;16,31;30-39 / 1;1;other;<30 / 0;1;HPV18;30-39 / 0;0;non-16/18; / 0;0;;100+")
    study = study_accuracy(path, "y", ["t"], subgroups=["age"], hpv16_18=["hpv"])
    assert [(each.name, each.patients, each.cases) for each in study.subgroups] == [
        ("No HPV16/18", 2, 1),
        ("age: <30", 1, 1),
        ("age: 30-39", 2, 1),
        ("age: 100+", 1, 0),
        ("age: Not stated", 1, 0),
    ]
    assert lines_by_note(study)["missing_genotype"] == [6]
    two_columns = table("y,t,a,b / 1,1,pos,neg / 1,1,,pos / 0,1,neg,neg / 0,0,neg,")
    assert study_accuracy(two_columns, "y", ["t"], hpv16_18=["a", "b"]).subgroups[0].patients == 1


@pytest.mark.parametrize(
    ("answer", "texts"),
    [
        (True, ["16", "HPV 18/45", "16+other", "16-18", "HPV16 positive"]),
        (False, ["31, 33", "HR other", "12 other HR", "neg", "not 16/18", "HPV 6"]),
        (None, ["positive", "HPV positive", "16 negative", "16-, 18-", "1618", "1"]),
    ],
)
def test_genotypes(answer, texts):
    assert [lists_hpv16_or_18(text) for text in texts] == [answer] * len(texts)


def test_a_prevalence_and_the_weights_that_it_implies_agree_also_in_subgroups(table):
    path = table("y,t,w,g / 1,1,1,a / 1,0,1,a / 1,1,1,b / 0,1,9,a / 0,0,9,b / 0,1,9,b / 0,1,,b")
    common = path, "--outcome", "y", "--test", "t", "--subgroup", "g", "--programme-size", 1000
    weighted = command_json(*common, "--weight", "w")
    assert weighted["notes"][0] | {"code": "missing_weight", "lines": [8]} == weighted["notes"][0]
    table(path.read_text().replace("0,1,,b", ""))
    assumed = command_json(*common, "--prevalence", 0.1)
    assert (weighted["correction"], assumed["correction"]) == ("weights", "prevalence")
    for found in weighted, assumed:
        assert found["tests"]["t"]["ppv"]["estimate"] == pytest.approx(2 / 20)
        assert found["tests"]["t"]["projection"]["cases_missed"]["estimate"] == pytest.approx(1000 / 30)
        assert found["subgroups"][1]["tests"]["t"]["prevalence"]["estimate"] == pytest.approx(1 / 19)


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        ("y,t / 1,1 / 2,0", "", "line 3, column 'y': '2' is not 0 or 1"),
        ("y,t / CIN1,1 / CIN2/3,0", "", "'CIN2/3' may or may not be CIN3+"),
        ("y,t / CIN1,1 / positive,0", "", "'positive' is not a grade"),
        ("y,t / CIN1,1", "--endpoint bad", "not an endpoint"),
        ("y,t / 1,pos / 0,maybe", "", "line 3, column 't': 'maybe' is not a result"),
        ("y,t / 1,5 / 0,>100", "", "'>100' is not a number"),
        ("y,t / 1,LSIL / 0,pos", "", "'pos' is not one of NILM"),
        ("y,t / 1,pos", "--cutoff t=2", "takes no cut-off"),
        ("y,t / 1,pos", "--cutoff 2", "No test is a count"),
        ("y,t / 1,5", "--cutoff 0,5", "must be one number"),
        ("y,t / 1,5", "--cutoff u=1", "not one of the tests"),
        ("y,t / 1,5", "--test t", "only once"),
        ("y,t / 1,5", "--prevalence 7", "between 0 and 1"),
        ("y,t / 1,5", "--prevalence .1 --weight t", "not both"),
        ("y,t / 1,0", "--weight t", "is not a sampling weight"),
        ("y,t / 1,5", "--subgroup site", "no column 'site'"),
        ("y,t" + "".join(f" / 1,{age}" for age in range(50)), "--subgroup t", "more than 40"),
        ("y,t,h / 1,1,16 / 0,0,positive", "--hpv16-18 h", "does not say whether"),
        ("y,t", "", "no rows"),
    ],
)
def test_what_cannot_be_understood_is_refused(table, rows, options, words):
    done = command(table(rows), "--outcome", "y", "--test", "t", "--json", *options.split())
    assert (done.exit_code, done.stdout) == (2, "")
    assert words in done.stderr


def test_the_dashboards_statistics_need_no_extra_and_json_needs_no_figures(table):
    code = (
        "import sys, cytotriage.study.agreement, cytotriage.study.control_charts; assert 'scipy' not in sys.modules;"
        "sys.modules['matplotlib'] = None; from cytotriage.cli import main; main()"
    )
    arguments = [sys.executable, "-c", code, "study", "accuracy", table("y,t / 1,1"), "--outcome=y", "--test=t"]
    assert "not estimable" in subprocess.check_output(arguments, text=True)
    refused = subprocess.run([*arguments, "--out=report"], capture_output=True, text=True)
    assert (refused.returncode, '"cytotriage[study]"' in refused.stderr) == (2, True)
