"""Unknown values and their recoding, strategies that combine tests, and what a join shows."""

import json
import pickle
from dataclasses import astuple
from itertools import product

import pytest

from cytotriage import RefusedError, study_accuracy
from cytotriage.study.recoding import UnknownValuesError
from tests.cli.test_cli import run
from tests.conftest import REPOSITORY
from tests.study.conftest import command, command_json, lines_by_note
from tests.study.test_join import HELD, analysed, scan, written
from tests.study.test_report import rows_of

UNTIDY = (
    "id,y,pap,hpv,n / a,koilocytosis,Pap IIID,OHR,>100 / b,CIN3,HSIL,16,4 / c,Koilocytosis ,NILM,OHR,0"
    " / d,CIN2-3,LSIL,31,1"
)
OPTIONS = "--outcome=y", "--test=pap", "--test=n", "--hpv16-18=hpv"


def test_every_unknown_value_is_listed_at_once_with_its_count(table):
    with pytest.raises(
        UnknownValuesError, match=r"5 values.*\n.*line 2, column 'y': 'koilocytosis' \(2 rows\)"
    ) as found:
        study_accuracy(table(UNTIDY), "y", ["pap", "n"], hpv16_18=["hpv"])
    assert [astuple(each)[:4] for each in found.value.values] == [
        ("y", "koilocytosis", 2, 2),
        ("y", "CIN2-3", 1, 5),
        ("pap", "Pap IIID", 1, 2),
        ("n", ">100", 1, 2),
        ("hpv", "OHR", 2, 2),
    ]


@pytest.mark.parametrize(
    ("cells", "unknown"),
    [("2|pos|neg", ["2"]), ("many|0|1|2|few", ["many", "few"]), ("Pap II|negative|HSIL|3", ["Pap II", "3"])],
)
def test_the_odd_values_are_listed_wherever_they_stand(table, cells, unknown):
    with pytest.raises(UnknownValuesError) as found:
        study_accuracy(table("y,t" + "".join(f" / 1,{cell}" for cell in cells.split("|"))), "y", ["t"])
    assert [each.value for each in found.value.values] == unknown


def test_a_recode_table_is_filled_in_by_stages_and_never_overwritten(table, tmp_path):
    path, out = table(UNTIDY), tmp_path / "out"
    assert "Give --out" in command(path, *OPTIONS).stderr
    for _ in range(2):
        assert f"--recode {out / 'recode.csv'}." in command(path, *OPTIONS, "--out", out).stderr
    template = [(row["value"], row["new_value"], row["rows"]) for row in rows_of(out / "recode.csv")]
    assert template[:2] == [("koilocytosis", "", "2"), ("CIN2-3", "", "1")]
    filled = "column;value;new_value / y;KOILOCYTOSIS;CIN1 / y;CIN2-3;missing / pap;Pap IIID;LSLI / n;>100;"
    first = table(filled, "out/recode.csv").read_bytes()
    refused = command(path, *OPTIONS, "--out", out, "--recode", out / "recode.csv").stderr
    assert "'LSLI' is not one of" in refused and "correct it there" in refused
    assert (out / "recode.csv").read_bytes() == first
    second = (out / "recode-2.csv").read_text().replace("LSLI", "LSIL").replace(">100,", ">100,100")
    (out / "recode-2.csv").write_text(second.replace("OHR,", "OHR,other"))
    found = command_json(path, *OPTIONS, "--recode", out / "recode-2.csv")
    assert (found["patients"], found["cases"], found["tests"]["n"]["counts"]["false_positives"]) == (3, 1, 1)
    assert found["notes"][0]["lines"] == [2, 4, 5]
    assert "'koilocytosis' as 'CIN1'" in found["notes"][0]["message"]
    assert path.read_text() == UNTIDY.replace(" / ", "\n") + "\n"


def test_a_recode_table_survives_a_spreadsheet_and_its_unused_rows_are_named(table, tmp_path):
    path, options = table("y,t / CIN3,1 / 1-2,0 / 007,0 / 12,0 / =x,0"), ("--outcome=y", "--test=t")
    command(path, *options, "--out", tmp_path)
    values = [row["value"] for row in rows_of(tmp_path / "recode.csv")]
    assert values == ["'1-2", "'007", "12", "'=x"]
    filled = table("column,value,new_value" + "".join(f" / y,{each},CIN1" for each in [*values, "CNI3"]), "r.csv")
    found = command_json(path, *options, "--recode", filled)
    assert found["patients"] == 5
    assert "The recode table has 1 value that 'y' does not hold: 'CNI3'." in [
        note["message"] for note in found["notes"]
    ]


def test_an_accession_can_be_recoded_and_stays_out_of_the_report(table, tmp_path):
    results = [written(tmp_path / "r.jsonl", [analysed("positive", 1, "SECRET-01.ndpi")])]
    recode = {"accession": {"SECRET-1": "SECRET-01"}}
    study = study_accuracy(table("accession,y / SECRET-1,1"), "y", ["call"], results=results, recode=recode)
    assert (study.overall.tests["call"].cases, lines_by_note(study)["recoded"]) == (1, [2])
    assert "SECRET" not in json.dumps(study.to_json()) + repr(study)


@pytest.mark.parametrize(
    ("rows", "words"),
    [("t,a,1 / t,A,0", "two new values"), ("u,a,1", "no column 'u'"), ("t,a,", "'a' is not"), ("t,,0", "is no value")],
)
def test_a_recode_table_that_cannot_be_followed_is_refused(table, rows, words):
    with pytest.raises(RefusedError, match=words):
        study_accuracy(table("y,t / 1,a"), "y", ["t"], recode=table(f"column,value,new_value / {rows}", "r.csv"))


def test_empty_cells_can_be_given_a_meaning_and_the_study_survives_pickling(table):
    recode = table("column,value,new_value / y,(Empty),no biopsy", "r.csv")
    study = pickle.loads(pickle.dumps(study_accuracy(table("y,t / CIN3,1 / ,0"), "y", ["t"], recode=recode)))
    assert (study.merged.to_columns()["is_case"], study.overall.patients) == ([1, 0], 2)


def test_a_strategy_counts_the_patients_who_have_all_its_tests(table):
    path = table("y,a,b" + "".join(f" / 1,{a},{b}" for a, b in product(["pos", "neg", "unsatisfactory"], repeat=2)))
    study = study_accuracy(path, "y", strategies={"either": "a or b", "both": "a AND b"})
    columns = study.merged.to_columns()
    assert columns["either_positive"] == [1, 1, None, 1, 0, *[None] * 4]
    assert columns["both_positive"] == [1, 0, None, 0, 0, *[None] * 4]
    assert study.to_json()["flow"]["no_result"]["either"] == {"unsatisfactory": {"patients": 5, "cases": 5}}


@pytest.mark.parametrize(("rule", "deciding", "truth"), [("a or b", 1, (0.9, 0.48)), ("a and b", 0, (0.4, 0.92))])
@pytest.mark.parametrize(
    ("lost_if_decided", "lost_if_needed"), [(1, 1), (5, 0), (2, 0)], ids=["by accident", "reflex", "partly reflex"]
)
def test_a_missing_test_does_not_bias_a_strategy(table, rule, deciding, truth, lost_if_decided, lost_if_needed):
    """`a` finds 50% of cases and 20% of the others, and `b` 80% and 40%. Of each five patients, some lose `b`."""
    counts = {(1, 1, 1): 4, (1, 1, 0): 1, (1, 0, 1): 4, (1, 0, 0): 1}
    counts |= {(0, 1, 1): 2, (0, 1, 0): 3, (0, 0, 1): 8, (0, 0, 0): 12}
    rows = [
        f"{y},{a},{'' if index < (lost_if_decided if a == deciding else lost_if_needed) else b}"
        for (y, a, b), count in counts.items()
        for index in [*range(5)] * count
    ]
    study = study_accuracy(table(" / ".join(["y,a,b", *rows])), "y", strategies={"it": rule})
    found = study.overall.tests["it"].accuracy
    assert (found.sensitivity.estimate, found.specificity.estimate) == pytest.approx(truth)
    assert ("partly_tested" in lines_by_note(study)) == (not lost_if_needed)


def test_a_reflex_test_that_failed_where_it_was_needed_is_never_negative(table):
    path = table("y,a,b / 1,pos, / 1,pos, / 1,neg,pos / 1,neg,neg / 1,neg,unsatisfactory / ,neg,")
    study = study_accuracy(path, "y", strategies={"it": "a or b", "alone": "b"})
    assert study.merged.to_columns()["it_positive"] == [1, 1, 1, 0, None, None]
    assert ["lean towards" in note.message for note in study.notes if note.code == "partly_tested"] == [True]


def test_a_strategy_gives_the_figures_of_the_same_column_made_by_hand(table):
    rows = [
        f"{index % 3 // 2},{hpv},{pap},{n},{ct},{int(hpv == 16 or (pap == 'HSIL' and n >= 2) or ct <= 3)},{index % 2}"
        for index, (hpv, pap, n, ct) in enumerate(product([16, 31, 45], ["NILM", "LSIL", "HSIL"], range(4), [3, 8.5]))
    ]
    path = table(" / ".join(["y,hpv,Pap smear,n,ct (or dCt),by_hand,g", *rows]))
    rule = 'hpv16/18 or (pap smear ≥ HSIL and N) or "ct (or dCt)"<=3'
    options = "--outcome=y", "--hpv16-18=hpv", "--cutoff=n=2", "--subgroup=g", "--label=n=DS cells"
    combined = command_json(path, *options, "--test=it", "--test=n", "--strategy", f"it={rule}")
    by_hand = command_json(path, *options, "--test=by_hand", "--test=n")
    expected = "HPV16/18 positive or (pap smear >=HSIL and DS cells >=2) or ct (or dCt) <=3"
    assert combined["tests"]["it"]["definition"] == expected
    for one, other in zip([combined, *combined["subgroups"]], [by_hand, *by_hand["subgroups"]], strict=True):
        for measure in "counts", "sensitivity", "specificity", "ppv", "risk":
            assert one["tests"]["it"][measure] == other["tests"]["by_hand"][measure]
        for measure in "positivity_p", "sensitivity_p", "specificity_p", "ppv_p", "npv_p":
            assert one["comparisons"][0][measure] == other["comparisons"][0][measure]


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--strategy=a or b and s", "Add brackets"),
        ("--strategy=a or (b", "brackets do not fit"),
        ("--strategy=a or b)", "brackets do not fit"),
        ("--strategy=a or", "write each test as"),
        ("--strategy=a or s>1", "write each test as"),
        ("--strategy=a or s", "'s' has no cut-off"),
        ("--strategy=a or c", "no column 'c'"),
        ("--strategy=b=a or s>=1", "a name that no column"),
        ("--label=b=B", "not one of the tests"),
        ("--label=a", "a name of its own"),
    ],
)
def test_a_rule_or_label_that_is_unclear_is_refused(table, option, words):
    done = command(table("y,a,b,s / 1,pos,neg,0.5"), "--outcome=y", "--test=a", option)
    assert (done.exit_code, words in done.stderr) == (2, True), done.stderr


def test_the_join_gives_a_likely_reason_on_both_sides_and_joins_no_near_match(table, tmp_path):
    names = "C26-1", "C26-002", "C26_3", "C26-40", "C26-5 rescan", "C26-1 again", "X9"
    lines = [*(analysed("positive", 1, f"{name}.ndpi") for name in names), scan("positive", 1, **HELD)]
    accessions = "C26-1", "C26-2", "C26-3", "C26-4O", "C26-5", "", "C26-7", "B 2"
    path = table("accession,y" + "".join(f" / {each},1" for each in accessions))
    options = "--outcome=y", "--test=call", "--results", written(tmp_path / "r.jsonl", lines)
    found = command_json(path, *options)
    (join,) = found["joins"]
    rows, results = ([(e["reason"], e["near_line"]) for e in join[side]["mismatches"]] for side in ("rows", "results"))
    likely = ["leading_zeros", "punctuation", "look_alikes", "longer_name"]
    assert rows == [*zip(likely, range(2, 6), strict=True), ("no_accession", None), ("absent", None), ("conflict", 8)]
    assert results == [*zip(likely, range(3, 7), strict=True), ("longer_name", 2), ("absent", None), ("conflict", 9)]
    assert (found["tests"]["call"]["patients"], "C26" in json.dumps(found)) == (1, False)
    assert "1 of 8 rows, and 1 of 8 scans" in command(path, *options).stdout


def test_the_merged_table_has_every_row_under_names_that_r_and_stata_take(table, tmp_path):
    long = "a heading that is longer than thirty-two letters"
    path = table(
        f"Patient;Case No;y;Âge (years);2nd read;{long};is_case / 007;C1;CIN3;41,5;=x;pos;a / 007;C2;CIN1;NA;;neg;b"
        " / 8;C3;;-3;;;c"
    )
    results = written(tmp_path / "r.csv", [scan("positive", 5, case_call="positive")])
    options = "--outcome=y", "--test=call", "--test", long, "--results", results, "--merged"
    assert command(path, *options, tmp_path / "merged.csv").exit_code == 0
    rows = rows_of(tmp_path / "merged.csv")
    assert all(name.isidentifier() and name.isascii() and len(name) <= 32 for name in rows[0])
    expected = {
        "patient": ["007", "007", "8"],
        "left_out": ["", "duplicates", "missing_outcome"],
        "is_case": ["1", "0", ""],
        "is_case_2": ["a", "b", "c"],
        "scan_join": ["matched", "absent", "absent"],
        "ds_cells": ["5", "", ""],
        "call_missing": ["", "unmatched", "unmatched"],
        "age_years": ["41,5", "NA", "'-3"],
        "age_years_value": ["41.5", "", "-3"],
        "v2nd_read": ["'=x", "", ""],
        "a_heading_that_is_longe_positive": ["1", "0", ""],
    }
    assert {name: [row[name] for row in rows] for name in expected} == expected
    for source in path, results:
        assert "would be replaced" in command(path, *options, source).stderr


def test_the_merged_table_keeps_text_that_only_looks_like_numbers(table):
    path = table("y;t;types;block;age / 1;0,5;16,18;2E3;41 / 0;1,5;31;12;NA")
    columns = study_accuracy(path, "y", ["t"]).merged.to_columns()
    expected = {"types": ["16,18", "31"], "block": ["2E3", "12"], "age": [41, None], "t_value": [0.5, 1.5]}
    assert {name: columns[name] for name in expected} == expected
    assert not {"age_value", "t_value_2"} & {*columns}


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_methylation_scores_join_beside_the_slides(table, tmp_path, suffix):
    levels = table("sample,ANKRD18CP dCt,LHX8 dCt,EPB41L3 dCt / c1,2,2,2 / C2,30,30,30 / C3,,5,5 / C9,2,2,2", "l.csv")
    model = REPOSITORY / "docs/examples/made-up-panel.json"
    scored = run("methylation", "score", levels, "--model", model, "--json", "--out", tmp_path / "s.csv")
    (tmp_path / "s.json").write_text(scored.stdout)
    slides = written(tmp_path / "r.jsonl", [analysed("negative"), analysed("negative", file="C2.ndpi")])
    path = table("accession,y / C1,1 / C2,0 / C3,1 / C4,0")
    options = "--outcome=y", "--test=methylation_score", "--strategy=either=call or methylation_call"
    options += "--results", slides, "--results", tmp_path / f"s{suffix}"
    found = command_json(path, *options)
    assert found["tests"]["methylation_score"]["auc"]["estimate"] == 1
    assert [*found["tests"]["either"]["counts"].values()] == [1, 0, 0, 1]
    assert [*found["flow"]["no_result"]["methylation_score"]] == ["unmatched", "withheld"]
    assert [(each["rows"]["matched"], each["results"]["unmatched"]) for each in found["joins"]] == [(2, 0), (3, 1)]
    assert "SIMULATED" in command(path, *options).stdout


def test_a_doubtful_score_is_left_out_and_two_models_are_not_mixed(table):
    header, path = "sample,score,call,reasons,model,model_digest,notice", table("accession,y / C1,1 / C2,1 / C3,0")
    first = table(
        f"{header} / C1,0.1,,doubtful_negative,m,a, / C2,0.2,,no_cutoff,m,a, / C2,0.7,,no_cutoff,m,a,", "1.csv"
    )
    study = study_accuracy(path, "y", ["methylation_score"], results=[first])
    assert study.merged.to_columns()["methylation_score"] == [None, 0.7, None]
    other = table(f"{header} / C3,9,positive,,m,b,", "2.csv")
    with pytest.raises(RefusedError, match="2 models"):
        study_accuracy(path, "y", ["methylation_score"], results=[first, other])
