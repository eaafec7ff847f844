import csv
import json
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kruskal
from sklearn.metrics import matthews_corrcoef, roc_auc_score

from cytotriage.cli import main
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.model import Qmsp
from cytotriage.methylation.model_files import load_model
from cytotriage.methylation.panel.cohort import read_cohort
from cytotriage.methylation.panel.discovery import discover_panel
from cytotriage.methylation.panel.robustness import robustness
from cytotriage.methylation.panel.search import PanelPlan, count_panels, draw_test_sets, panels, search
from cytotriage.methylation.panel.simulation import CLUSTERS, MARKERS, PLANTED_PANEL, cohort_rows, simulate_cohort
from cytotriage.methylation.scoring import score
from cytotriage.methylation.tree.growing import fit_tree
from cytotriage.methylation.tree.node import TreeSettings
from cytotriage.reports.methylation.panel_report import discovery_page
from cytotriage.study.roc import roc
from tests.manual.pages import to_run
from tests.manual.terminal import Terminal
from tests.reports.test_page import page  # noqa: F401

PANEL = ",".join(PLANTED_PANEL)
QUICK = "--outcome", "histology", "--resamples", "20", "--min-sensitivity", "0.6", "--min-mcc", "0.3"


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["methylation", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def write(path, rows, delimiter=","):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


def tree_of(table, *options):
    return json.loads(run("tree", table, "--outcome", "histology", "--predictors", PANEL, "--json", *options).stdout)


@pytest.fixture(scope="module")
def rows():
    kept = "sample", "histology", *PLANTED_PANEL, "JAM3", "simulated"
    return [{name: row[name] for name in kept} for row in cohort_rows(304, 0)]


@pytest.fixture(scope="module")
def table(rows, tmp_path_factory):
    return write(tmp_path_factory.mktemp("panel") / "cohort.csv", rows)


@pytest.fixture(scope="module")
def discovered(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("discovered")
    renamed = [{name.replace("JAM3", "<i>=JAM3 $x$"): value for name, value in row.items()} for row in rows]
    result = run("discover", "panel", write(folder / "cohort.csv", renamed), *QUICK, "--out", folder, "--json")
    return folder, json.loads(result.stdout)


@pytest.mark.slow
def test_the_planted_panel_and_split_win_in_a_cohort_that_shows_them_clearly(tmp_path):
    cohort = read_cohort(write(tmp_path / "cohort.csv", cohort_rows(500, 1)), "histology")
    found = search(cohort.values, cohort.is_case, cohort.diagnoses, PanelPlan(3, resamples=25), lambda *_: None)
    best = found.best.candidate
    assert found.best.is_selected and tuple(cohort.markers[column] for column in best.panel) == PLANTED_PANEL
    split = best.classifier.tree.split
    assert cohort.markers[split.splitter] == "ANKRD18CP" and split.at == pytest.approx(8.5, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_best_of_the_papers_panels_is_the_planted_one_or_near_it(tmp_path, seed):
    """The bounds hold for seeds 0 to 19. The planted panel itself is the best in 12 of those, and not in seed 0."""
    cohort = read_cohort(write(tmp_path / "cohort.csv", cohort_rows(304, seed)), "histology")
    found = search(cohort.values, cohort.is_case, cohort.diagnoses, PanelPlan(3, resamples=15), lambda *_: None)
    assert tuple(tuple(cohort.markers[column] for column in cluster) for cluster in found.clusters) == CLUSTERS
    assert len(set(panels(found.clusters, PanelPlan().max_markers))) == 1123
    best, planted = found.best.candidate, cohort.columns(PLANTED_PANEL)
    assert set(best.panel) & set(planted)
    values, grades = simulate_cohort(3000, 99)
    ideal = fit_tree(cohort.values[~found.is_test], cohort.is_case[~found.is_test], planted, planted, TreeSettings())
    own_auc, ideal_auc = (
        roc_auc_score(np.isin(grades, ["CIN3", "Cancer"]), tree.probabilities(values))
        for tree in (best.classifier.tree, ideal)
    )
    assert own_auc > max(0.75, ideal_auc - 0.1)
    is_positive = best.classifier.tree.probabilities(cohort.values) >= best.classifier.cutoff
    assert best.mcc == pytest.approx(matthews_corrcoef(cohort.is_case[found.is_test], is_positive[found.is_test]))


@pytest.mark.parametrize("seed", range(4))
def test_the_planted_panels_tree_has_the_planted_split(seed):
    values, grades = simulate_cohort(1000, seed)
    planted = [MARKERS.index(marker) for marker in PLANTED_PANEL]
    tree = fit_tree(values, np.isin(grades, ["CIN3", "Cancer"]), planted, planted, TreeSettings())
    cuts = [node.split.at for _, node in tree.walk() if node.split and node.split.splitter == planted[2]]
    assert pytest.approx(8.5, abs=0.2) in cuts


@given(st.lists(st.integers(1, 3), min_size=1, max_size=6), st.integers(1, 7))
def test_panels_are_counted_rightly_and_take_one_marker_a_cluster(sizes, most):
    clusters = [[10 * number + member for member in range(size)] for number, size in enumerate(sizes)]
    listed = panels(clusters, most)
    assert len(set(listed)) == count_panels(clusters, most)
    assert all(len({marker // 10 for marker in panel}) == len(panel) <= most for panel in listed)


def test_on_noise_the_nested_estimate_stays_at_chance_while_the_test_set_flatters(tmp_path):
    cohort = read_cohort(write(tmp_path / "cohort.csv", cohort_rows(200, 1)), "histology")
    plan = PanelPlan(max_markers=2, resamples=10, min_sensitivity=0.5, min_specificity=0.5, min_mcc=0.1)
    noise = replace(cohort, values=np.random.default_rng(0).permutation(cohort.values))
    found = discover_panel(noise, plan)
    assert found.nested.roc.auc.low < 0.5 < found.nested.roc.auc.high
    assert roc(noise.is_case, found.probabilities).auc.low > 0.5  # so a search that saw the folds would fail that
    assert max(each.mcc for each in found.search.candidates) > 0.25


def test_a_marker_that_adds_nothing_is_not_robust_and_is_given_up_early(table):
    cohort = read_cohort(table, "histology")
    test_sets = draw_test_sets(cohort.diagnoses, 60, np.random.default_rng(0))
    assert set(test_sets.sum(axis=1)) == {61} and set((test_sets & cohort.is_case).sum(axis=1)) == {19}
    trees = [fit_tree(cohort.values, cohort.is_case, range(n), range(n), TreeSettings()) for n in (3, 4)]
    planted, padded = (robustness(tree, cohort.values, cohort.is_case, test_sets, TreeSettings()) for tree in trees)
    assert planted.is_robust and planted.resamples == 60 and len(planted.coefficient_sds) == 2
    assert not padded.is_robust and padded.resamples < 60 and padded.weakest == padded.predictors[3]
    assert not replace(planted, coefficient_sds=(0.2, 1.0)).is_robust and not replace(planted, splitter=30).is_robust


@pytest.mark.slow
def test_the_model_calls_each_sample_as_the_report_says(discovered):
    folder, found = discovered
    model, cohort = load_model(folder / "panel-model.json"), read_cohort(folder / "cohort.csv", "histology")
    scores = score(model, Measurements(list(map(str, range(304))), cohort.markers, cohort.values, "delta_ct"))
    is_positive = np.array([each.call == "positive" for each in scores])
    for name, is_kind in ("true_positives", cohort.is_case), ("false_positives", ~cohort.is_case):
        assert (is_positive & is_kind).sum() == found["training"]["counts"][name] + found["test"]["counts"][name]
    assert model.provenance.simulated and model.digest == found["model"]["digest"]
    assert sum(found["nested"]["counts"].values()) == 304
    assert json.loads((folder / "panel-report.json").read_text()) == found
    assert len((folder / "panel-report-panels.csv").read_text().splitlines()) == 1 + found["panels"] == 16


@pytest.mark.slow
def test_each_marker_is_tested_by_histology(discovered, rows):
    delta_cts, grades = (np.array([row[name] for row in rows]) for name in ("LHX8", "histology"))
    found = discovered[1]["markers"]["LHX8"]
    assert found["auc"]["estimate"] == pytest.approx(roc_auc_score(np.isin(grades, ["CIN3", "Cancer"]), -delta_cts))
    by_grade = kruskal(*(delta_cts[grades == grade] for grade in set(grades)))
    assert found["kruskal_wallis_p"] == pytest.approx(by_grade.pvalue, rel=1e-6, abs=0)


@pytest.mark.slow
def test_the_page_stands_alone_and_keeps_text_as_text(discovered, page):  # noqa: F811
    folder, found = discovered
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "panel-report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    figures = page.locator("figure").evaluate_all("all => all.map(figure => figure.id)")
    assert figures == ["roc", "tree", "probabilities", "clusters", "marker-roc", "marker-boxes"]
    assert page.inner_text(".warning").startswith("Simulated cohort")
    assert f"{found['nested']['auc']['estimate']:.3f}" in page.locator("dl").first.inner_text()
    assert "<i>=JAM3 $x$" in page.text_content("#clusters") and not page.locator("i").count()
    assert page.locator(".scroll").evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)")


def test_without_a_panel_there_is_a_report_but_no_model_not_even_an_earlier_one(table, tmp_path):
    (tmp_path / "panel-model.json").write_text("{}")
    options = "--markers", "jam3", "--endpoint", "CIN2+", "--min-mcc", "0.9"
    printed = run("discover", "panel", table, *QUICK, *options, "--out", tmp_path).stdout
    assert "304 samples, 141 with CIN2+" in printed and "No panel is selected" in printed
    assert "5 of 5 folds chose these markers" in printed
    assert "None selected" in (tmp_path / "panel-report.html").read_text()
    assert not (tmp_path / "panel-model.json").exists()


@pytest.mark.slow
def test_the_demo_model_is_what_the_manual_says(tmp_path):
    terminal = Terminal(tmp_path)
    terminal.run(to_run("methylation-panel.md", "simulate panel"), more={"discover": "--resamples 10 --max-markers 3"})
    terminal.run(to_run("methylation-panel.md", "Demo panel"))
    stored = files("cytotriage.methylation") / "demo_panel.json"
    made, shipped = (
        json.loads(path.read_text(), parse_float=lambda text: round(float(text), 6))
        for path in (tmp_path / "demo_panel.json", stored)
    )
    assert made == shipped and shipped["provenance"]["simulated"]


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_cohort(table, rows, tmp_path):
    saved = [
        {"Age": 41.5, "case": 1, **{name.lower(): str(row[name]).replace(".", ",") for name in reversed(row)}}
        for row in sorted(rows, key=lambda row: row["histology"])
    ]
    found = read_cohort(write(tmp_path / "saved.csv", saved, ";"), "Histology")
    assert found.digest == read_cohort(table, "histology").digest
    assert found.notes == ["Not taken for markers: 'Age', 'case'. --markers overrides this."]


@pytest.mark.parametrize("form", ["csv", "json"])
def test_levels_joined_to_histology_give_the_same_tree(table, rows, tmp_path, form):
    def level_file(name, part, reference_ct):
        cts = [
            {"sample": row["sample"], "ACTB": reference_ct}
            | {marker: "Undetermined" if row[marker] == 30 else reference_ct + row[marker] for marker in PLANTED_PANEL}
            for row in part
        ]
        printed = run("levels", write(tmp_path / "cts.csv", cts), "--out", tmp_path / f"{name}.csv", "--json").stdout
        (tmp_path / f"{name}.json").write_text(printed)
        return "--levels", tmp_path / f"{name}.{form}"

    stray, failed = rows[0] | {"sample": "other"}, rows[1] | {"sample": "scant"}
    levels = [*level_file("a", [*rows[:9], failed], 33), *level_file("b", [*rows, stray], 25)]
    histology = [{"Accession": row["sample"].lower(), "histology": row["histology"]} for row in [*rows, failed]]
    found, expected = tree_of(write(tmp_path / "histology.csv", histology), *levels), tree_of(table)
    for side in "left", "right":
        assert found["tree"][side]["coefficients"] == pytest.approx(expected["tree"][side]["coefficients"])
    assert [note[:27] for note in found["notes"]] == ["Left out: 1 sample with lev", "Left out: 1 sample without "]
    again = level_file("c", [rows[0] | {"LHX8": 1.5}], 25)
    refused = run("tree", tmp_path / "histology.csv", *QUICK[:2], "--predictors", PANEL, *levels, *again, status=2)
    assert "already has another valid result for 'LHX8'" in refused.stderr


def test_a_model_names_markers_as_plates_do(rows, tmp_path):
    table = write(tmp_path / "t.csv", [{"y": row["histology"], "LHX8 dCt": row["LHX8"]} for row in rows])
    run("tree", table, "--outcome", "y", "--predictors", "lhx8_dct", "--reference", "COL2A1", "--out", tmp_path / "m")
    model = load_model(tmp_path / "m")
    assert (model.markers, model.qmsp.reference_gene, model.provenance.simulated) == (("LHX8",), "COL2A1", False)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"sample": "SIM-00002"}, "", "line 3, column 'sample': 'SIM-00002' is on line 2 too"),
        ({"LHX8": "8.1.2"}, "", "line 2, column 'LHX8': '8.1.2' is not a number"),
        ({"LHX8": "812"}, "", "is too large for a ΔCt"),
        ({"histology": "HSIL"}, "", "may or may not be CIN3+"),
        ({}, "--markers LHX8,PAX1", "PAX1"),
        ({}, "--endpoint cancer", "a search needs 20 samples with Cancer"),
        ({}, "--min-mcc nan", "it must be a number"),
        ({}, "--levels {table}", "marker"),
        ({}, "--out {table}/report", "cannot write the report"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rows, tmp_path, change, options, message):
    table = write(tmp_path / "cohort.csv", [rows[0] | change, *rows[1:]])
    options = "--out", tmp_path, *options.format(table=table).split()
    assert message in run("discover", "panel", table, *QUICK, *options, status=2).stderr


def test_a_patients_second_sample_stops_a_search_and_is_noted_for_one_tree(rows, tmp_path):
    table = write(tmp_path / "cohort.csv", [row | {"Patient": f"P{number % 303}"} for number, row in enumerate(rows)])
    assert "'P0' is on line 2 too" in run("discover", "panel", table, *QUICK, "--out", tmp_path, status=2).stderr
    assert "'P0' is on line 2 too" in tree_of(table)["notes"][0]


def test_ct_values_too_many_panels_and_overwriting_are_refused(table, rows, tmp_path):
    cts = write(tmp_path / "cts.csv", [{"histology": row["histology"], "A": 15 + row["LHX8"]} for row in rows])
    assert "look like Ct" in run("discover", "panel", cts, *QUICK, "--out", tmp_path, status=2).stderr
    rng = np.random.default_rng(0)
    wide = write(tmp_path / "wide.csv", [row | dict(enumerate(rng.normal(9, 2, 40))) for row in rows])
    assert "Lower --max-markers" in run("discover", "panel", wide, *QUICK, "--out", tmp_path, status=2).stderr
    before = table.read_bytes()
    run("tree", table, *QUICK[:2], "--predictors", PANEL, "--out", table, status=2)
    run("tree", table, *QUICK[:2], "--predictors", PANEL, "--out", tmp_path / "m", "--name", "", status=2)
    run("simulate", "panel", table, status=2)
    assert table.read_bytes() == before


@pytest.mark.slow
def test_the_headline_and_the_card_say_how_many_folds_chose_the_panel(table):
    found = discover_panel(read_cohort(table, "histology"), PanelPlan(3, min_sensitivity=0, min_mcc=0, resamples=10))
    best = found.search.best
    other = next(each for each in found.search.finalists if {*each.candidate.panel} != {*best.candidate.panel})
    for agreeing, is_stable in (0, False), (2, False), (3, True):
        changed = replace(found, fold_winners=[best] * agreeing + [other] * (5 - agreeing))
        for text in next(iter(discovery_page(changed).headlines)), changed.model.provenance.validated_on:
            assert f"{agreeing} of 5 folds" in text
            assert ("unstable" in text.lower()) != is_stable


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_model_takes_the_rules_that_its_levels_were_made_by(rows, tmp_path, form):
    def levels(name, limit):
        cts = [{"sample": row["sample"], "COL2A1": 15, "LHX8": 15 + row["LHX8"]} for row in rows]
        rules = "--reference=COL2A1", "--marker-ct-limit", limit
        printed = run("levels", write(tmp_path / "cts.csv", cts), *rules, "--out", tmp_path / f"{name}.csv", "--json")
        (tmp_path / f"{name}.json").write_text(printed.stdout)
        return "--levels", tmp_path / f"{name}.{form}"

    histology = write(tmp_path / "h.csv", [{"sample": row["sample"], "y": row["histology"]} for row in rows])
    command = "tree", histology, "--outcome=y", "--predictors=LHX8", "--out", tmp_path / "m.json", *levels("a", 40)
    run(*command)
    assert load_model(tmp_path / "m.json").qmsp == Qmsp(reference_gene="COL2A1", marker_ct_limit=40)
    assert "its marker_ct_limit is '41.0'" in run(*command, *levels("b", 41), status=2).stderr
    assert "its reference_gene is 'COL2A1'" in run(*command, "--reference=ACTB", status=2).stderr


def test_a_cut_off_can_be_set_at_a_specificity(table, tmp_path):
    cohort = read_cohort(table, "histology", PLANTED_PANEL)
    tree_of(table, "--specificity", 0.7, "--out", tmp_path / "m.json")
    results = score(
        load_model(tmp_path / "m.json"),
        Measurements(range(len(cohort.values)), cohort.markers, cohort.values, "delta_ct"),
    )
    is_negative = np.array([each.call == "negative" for each in results])[~cohort.is_case]
    assert 0.7 <= is_negative.mean() < 0.7 + 1 / len(is_negative)

    plan = PanelPlan(max_markers=1, resamples=10, specificity=0.95)
    found = search(cohort.values, cohort.is_case, cohort.diagnoses, plan, lambda *_: None)
    controls = cohort.values[~found.is_test & ~cohort.is_case]
    for classifier in (each.classifier for each in found.candidates):
        assert np.mean(classifier.tree.probabilities(controls) < classifier.cutoff) == pytest.approx(0.955, abs=0.005)
    refused = run("tree", table, "--outcome", "histology", "--predictors", PANEL, "--specificity", 70, status=2)
    assert "such as 0.7" in refused.output
