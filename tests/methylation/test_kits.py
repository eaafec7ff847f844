"""Models that count markers over their thresholds, the ΔΔCt scale, and the page that is filed for a plate."""

import hashlib
import json

import numpy as np
import pytest
from bs4 import BeautifulSoup

from cytotriage.apps.methylation.messages import plate_messages
from cytotriage.common.errors import RefusedError
from cytotriage.methylation.file_scoring import score_file
from cytotriage.methylation.fitting.cutoffs import cutoff_at_specificity
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.model_files import load_model, parse_model, save_model
from cytotriage.methylation.qmsp.plate import ReadOptions
from cytotriage.methylation.scoring import score
from cytotriage.reports.methylation.next_steps import next_steps
from cytotriage.reports.methylation.plate_page import plate_page
from cytotriage.reports.methylation.score_text import rule
from tests.conftest import REPOSITORY
from tests.methylation.plates import codes, long_table, run
from tests.methylation.test_models import INDEX, ONE_MARKER, changed

KIT_FILE = REPOSITORY / "docs/examples/made-up-kit.json"
KIT = load_model(KIT_FILE)  # positive up to a ΔΔCt of 8 in LHX8, or of 7 in EPB41L3
NONE = "Undetermined"
CALIBRATOR = "Calibrator,24,24.5,25"
POSITIVE, NEGATIVE, DOUBTFUL = ("positive", []), ("negative", []), (None, ["doubtful_negative"])


def plate(*rows):
    """Returns a multiplexed plate, with a well for each row and then one of water."""
    wells = [f"A{number},{row}" for number, row in enumerate([*rows, f"NTC,{NONE},{NONE},{NONE}"], 1)]
    return "\n".join(["well,sample,ACTB,LHX8,EPB41L3", *wells, ""]).encode()


def outcome(*rows, model=KIT):
    (result,) = score_file(model, plate(*rows)).samples
    return result.call, [*dict.fromkeys(codes(result.reasons))]


@pytest.mark.parametrize(
    ("wells", "expected"),
    [
        ([f"25,{NONE},{NONE}"], NEGATIVE),
        (["25,33.6,33.1"], NEGATIVE),
        ([f"25.2,33.7,{NONE}"], POSITIVE),  # exactly on the threshold, but for rounding
        ([f"25,{NONE},33"], POSITIVE),
        (["25,30,"], POSITIVE),
        ([f"25,{NONE},"], (None, ["missing_marker"])),
        (["33,35,35"], (None, ["reference_ct_high"])),
        (["33,35,"], (None, ["reference_ct_high"])),
        ([f"25,33,{NONE}", f"25,36,{NONE}"], DOUBTFUL),
        ([f"25,35,{NONE}", f"25,38,{NONE}"], NEGATIVE),
    ],
)
def test_any_marker_makes_a_positive_and_only_all_make_a_negative(wells, expected):
    assert outcome(*(f"S,{cts}" for cts in wells), CALIBRATOR) == expected


@pytest.mark.parametrize(
    ("controls", "expected"),
    [
        ([CALIBRATOR], NEGATIVE),
        (["Calibrator,24,25.5,25"], POSITIVE),
        (["Calibrator,24,23.5,25", "Calibrator,24,25.5,25"], DOUBTFUL),
        (["Calibrator 1,24,23.5,25", "Calibrator 2,24,25.5,25"], DOUBTFUL),
        ([CALIBRATOR, "Calibrator 2,24,25.9,25", f"Calibrator 2,24,{NONE},25"], DOUBTFUL),
        ([CALIBRATOR, "Calibrator 2,24,24.6,25", f"Calibrator 2,24,{NONE},25"], NEGATIVE),
        (["Calibrator,24,21,25"], (None, ["control_failed"])),
        (["Calibrator,27,24.5,25"], (None, ["control_failed"])),
        (["SssI,24,24.5,25"], (None, ["no_calibrator"])),
        (["SssI,24,24.5,25", CALIBRATOR, f"Calibrator,24,{NONE},25"], (None, ["no_calibrator"])),
    ],
)
def test_a_negative_needs_a_sound_calibrator(controls, expected):
    assert outcome(f"S,25,34,{NONE}", *controls) == expected


def test_a_positive_that_lacks_a_marker_says_so_and_needs_its_controls():
    (result,) = score_file(KIT, plate("S,25,30,", CALIBRATOR)).samples
    assert (result.score, codes(result.flags)) == (1, ["missing_marker"])
    assert outcome("S,25,30,", CALIBRATOR, "WGA,25,30,30")[0] is None


def test_a_dilute_calibrator_is_judged_by_its_own_ranges():
    strict = changed(KIT, qmsp=KIT.content["qmsp"] | {"reference_ct_limit": 23.5})
    assert outcome(f"S,22,30,{NONE}", CALIBRATOR, model=strict) == POSITIVE


def test_the_service_and_levels_give_delta_delta_ct(tmp_path):
    (tmp_path / "p.csv").write_bytes(content := plate(f"S,25,30,{NONE}", CALIBRATOR))
    _, stored = plate_messages(score_file(KIT, content), "p.csv", content)
    assert dict(stored.samples[0].values) == {"LHX8": 4.5, "EPB41L3": 30}
    assert [each["delta_delta_ct"] for each in run("levels", tmp_path / "p.csv", "--json")["results"]] == [4.5, 30]


def test_finished_values_must_be_headed_as_delta_delta_ct():
    assert score_file(KIT, b"sample,LHX8 ddCt,EPB41L3 ddCt\nS,8,30\n").samples[0].call == "positive"
    with pytest.raises(RefusedError, match="the model takes ddCt"):
        score_file(KIT, b"sample,LHX8,EPB41L3\nS,9,9\n")


@pytest.mark.parametrize("value", ["85", "999", "-999"])
def test_a_ratio_or_a_code_for_missing_is_no_number_of_cycles(value):
    with pytest.raises(RefusedError, match=f"line 3, column 'EPB41L3 ddCt': '{value}' cannot be a ddCt"):
        score_file(KIT, f"sample,LHX8 ddCt,EPB41L3 ddCt\nS,9,31\nT,9,{value}\n".encode())


def test_rounding_keeps_no_beta_from_its_threshold_and_no_points_from_the_cut_off():
    cpgs = INDEX.markers[:3]
    points = dict(zip(cpgs, [0.1, 0.7, 1], strict=True))
    tree = {"intercept": 0, "coefficients": points, "thresholds": dict.fromkeys(cpgs, 0.7)}
    model = changed(KIT, assay="array", scale="beta", qmsp={}, tree=tree, cutoff=0.8)
    results = score_file(model, f"sample,{','.join(cpgs)}\nS,0.7,0.7,0\nT,0.7,0.699,0\n".encode()).samples
    assert [(each.score, each.call) for each in results] == [(0.8, "positive"), (0.1, "negative")]


def test_points_add_up_and_a_high_pmr_is_methylated():
    tree = {"intercept": 0, "coefficients": {"A": 3, "B": 2, "C": 1}, "thresholds": dict.fromkeys("ABC", 4)}
    model = changed(KIT, scale="pmr", qmsp={}, tree=tree, cutoff=3)
    values = np.array([[4, 0, 0], [0, 9, 0], [3.9, 9, 9], [np.nan, 9, 0]])
    results = score(model, Measurements("abcd", "ABC", values, "pmr"))
    expected = [(3, "positive"), (2, "negative"), (3, "positive"), (None, None)]
    assert [(each.score, each.call) for each in results] == expected
    assert rule(model).startswith("positive from 3 points, with 3 for A PMR ≥ 4, ")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"cutoff": 1', '"cutoff": 3', "at most the sum"),
        ('"cutoff": 1,', "", "`cutoff` must be above 0"),
        ('"LHX8": 8, ', "", "the same markers"),
        ('"LHX8": 1,', '"LHX8": -1,', "above 0"),
        ('"intercept": 0', '"intercept": -1', "intercept of 0"),
        ('"LHX8": [23, 26], ', "", "calibrator_cts"),
        ("[23, 25]", "[25, 23]", "lowest and its highest"),
    ],
)
def test_a_kit_that_could_miss_a_positive_is_refused(old, new, cause):
    text = KIT_FILE.read_text()
    assert old in text
    with pytest.raises(RefusedError, match=cause):
        parse_model(text.replace(old, new).encode(), "kit.json")


def test_the_manual_shows_the_kit():
    assert KIT_FILE.read_text() in (REPOSITORY / "docs/methylation-models.md").read_text()
    assert "positive if LHX8 ΔΔCt ≤ 8 or EPB41L3 ΔΔCt ≤ 7" in run("show", KIT_FILE)


def test_the_page_has_the_controls_the_map_and_the_calls(tmp_path):
    rows = f"<b>S,25,30,{NONE}", f"T,25,{NONE},40", "U,35,,", CALIBRATOR, "SiHa,24,24,24"
    (tmp_path / "p.csv").write_bytes(plate(*rows))
    outputs = "--out", tmp_path / "p.html", "--out", tmp_path / "scores.csv"
    run("score", tmp_path / "p.csv", "--model", KIT_FILE, "--control", "SiHa=positive_control", *outputs)
    page = BeautifulSoup((tmp_path / "p.html").read_text(), "html.parser")
    controls, _, calls = (
        [[cell.get_text() for cell in row.select("th, td")] for row in table.select("tbody tr")]
        for table in page.select("table")
    )
    assert controls[0] == ["C1", "Calibrator", "calibrator", "24.0", "24.5", "25.0", "passed"]
    assert [label.text for label in page.select(".map td b")] == ["1+", "2\u2212", "3?", "C1", "C2", "C3"]
    assert calls[0] == ["1", "<b>S", "positive", "1", "25.0", "4.50", "not detected", ""]
    assert calls[2][2:] == ["no call", "", "35.0", "", "", "ACTB has Ct 35.00, not below 32."]
    for text in hashlib.sha256(plate(*rows)).hexdigest(), KIT.digest, KIT.notice, "--control SiHa=positive_control":
        assert text in page.text
    assert "T,0.0,negative" in (tmp_path / "scores.csv").read_text()


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("well,sample,ACTB,A\n1,S,25,30\n14,SssI,25,25\n15,NTC,25,30\n", ["1?", "C1", "C2"]),
        ("well,sample,marker,ct\nP24,S,ACTB,25\nP24,T,A,30\nB1,,A,30\n", ["", "!"]),
        (long_table("S,ACTB,25\nS,A,30"), []),
        ("sample,A dCt\nS,5\n", []),
    ],
    ids=["tubes", "shared and unnamed wells", "no wells", "finished values"],
)
def test_the_map_shows_whatever_wells_the_file_names(text, labels):
    page = BeautifulSoup(plate_page(score_file(ONE_MARKER, text.encode()), "p", {}), "html.parser")
    assert [label.text for label in page.select(".map td b")] == labels
    assert "S" in [name.text for name in page.select(".calls tbody td.words b")]


def test_the_step_for_a_cell_line_is_the_one_that_works(tmp_path):
    (tmp_path / "p.csv").write_text(long_table("S,ACTB,25\nS,A,30", "SiHa,ACTB,25\nSiHa,A,26\nNTC,A,0\n"))
    save_model(ONE_MARKER, tmp_path / "m.json")
    scoring = "score", tmp_path / "p.csv", "--model", tmp_path / "m.json"
    for command in scoring, ("levels", tmp_path / "p.csv"):
        assert "add --control SiHa=positive_control" in run(*command)
    called = run(*scoring, "--control", "SiHa=positive_control")
    assert "1 positive, 0 negative, 0 with no call" in called and "Next:" not in called


@pytest.mark.parametrize(
    ("model", "content", "step"),
    [
        (KIT, plate("S,25,30,30", "K1,24,24,24"), "--control NAME=positive_control"),
        (KIT, plate("S,25,30,30", "SssI,24,24,24"), "--control NAME=calibrator"),
        (KIT, plate("S,25,30,30", CALIBRATOR, "WGA,25,30,30"), "Find why a control failed"),
        (KIT, plate("S,35,30,30", "T,35,30,30", CALIBRATOR), "Run 2 samples again with more DNA: S, T."),
        (KIT, long_table("S,ACTB,25\nS,A,30").encode(), "needs LHX8, EPB41L3, and the file has only A"),
        (changed(ONE_MARKER, cutoff=None), b"sample,A dCt\nS,5\n", "--specificity"),
    ],
    ids=range(6),
)
def test_a_sample_without_a_call_comes_with_a_next_step(model, content, step):
    assert step in " ".join(next_steps(score_file(model, content)))


def test_scores_are_a_frame_that_says_simulated():
    scored = score_file(KIT, plate(f"S,25,30,{NONE}", "T,35,,", CALIBRATOR))
    assert scored.to_polars()["sample", "score", "call"].rows() == [("S", 1, "positive"), ("T", None, None)]
    assert set(scored.to_pandas()["notice"]) == {KIT.notice}
    assert repr(scored) == "<ScoredFile by 'Made-up kit' (simulated): 1 positive, 0 negative, 1 with no call>"


@pytest.mark.parametrize(("specificity", "cutoff"), [(0.01, 1.5), (0.7, 7.25), (0.71, 8.5), (1, 11)])
def test_a_cut_off_is_the_lowest_that_has_the_specificity(specificity, cutoff):
    scores = np.array([*range(1, 11), 7.5, 12])
    assert cutoff_at_specificity(np.arange(12) >= 10, scores, specificity) == cutoff


def test_tied_controls_stay_negative_together():
    is_case = np.array([False, False, False, True])
    assert cutoff_at_specificity(is_case, np.array([1.0, 2, 2, 3]), 0.5) == 2.5
    assert cutoff_at_specificity(is_case, np.array([1.0, 2, 2, 2]), 0.5) == np.inf


def index_scores(model, rows):
    values = np.array(rows, float)
    names = [f"S{number}" for number in range(len(rows))]
    return score(model, Measurements(names, INDEX.markers, values, "beta", immune_fraction=np.full(len(rows), 0.5)))


def test_an_index_names_the_cpgs_in_which_a_sample_differs_from_the_training_mean():
    means = np.array([INDEX.imputation.means[cpg] for cpg in INDEX.markers])
    for cpg, result in zip(INDEX.markers, index_scores(INDEX, means + 0.2 * np.eye(4)), strict=True):
        terms = result.contributions()
        assert [each for each in INDEX.markers if terms[each]] == [cpg]
        assert (result.intercept + sum(terms.values()) - 1) / 2 == pytest.approx(result.score)


def test_a_missing_cpg_never_counts_toward_a_negative():
    content = json.loads(json.dumps(INDEX.content))
    content["imputation"]["ranges"] = {cpg: [0.1, 0.9] for cpg in INDEX.markers}
    row = [np.nan if cpg == "cg00000004" else 0.5 for cpg in INDEX.markers]  # its weight is 0.1, and its mean 0.5
    (imputed,) = index_scores(INDEX, [row])
    for margin, call, reasons in (-0.001, *POSITIVE), (0.019, *DOUBTFUL), (0.021, *NEGATIVE):
        (result,) = index_scores(changed(INDEX, **content | {"cutoff": imputed.score + margin}), [row])
        assert (result.score, result.call, codes(result.reasons)) == (imputed.score, call, reasons)


@pytest.mark.parametrize(
    ("scale", "weight", "most"),
    [({}, 0.1, 0.5), ({"scale": "m_value", "clip": 0.2}, -0.1, 2.5)],
    ids=["beta", "m_value"],
)
def test_without_ranges_a_missing_beta_may_be_any_from_0_to_1(scale, weight, most):
    tree = INDEX.content["tree"] | {"coefficients": INDEX.tree.coefficients | {"cg00000004": weight}}
    model = changed(INDEX, tree=tree, **scale)
    row = [np.nan if cpg == "cg00000004" else 0.5 for cpg in model.markers]
    (imputed,) = index_scores(model, [row])
    reach = most * 0.1 / model.standardisation.sd  # `most` is the way from the mean, 0.5, to the end that raises it
    for margin, call, reasons in (-0.001, *POSITIVE), (reach - 0.001, *DOUBTFUL), (reach + 0.001, *NEGATIVE):
        (result,) = index_scores(changed(model, cutoff=imputed.score + margin), [row])
        assert (result.score, result.call, codes(result.reasons)) == (imputed.score, call, reasons)


def test_the_page_shows_the_ct_of_an_omitted_control():
    scored = score_file(KIT, plate("S,25,30,30", CALIBRATOR, "WGA,25,37,0"), options=ReadOptions(omit=["A3"]))
    row = BeautifulSoup(plate_page(scored, "p", {}), "html.parser").select("tbody tr")[1]
    assert [cell.text for cell in row("td")] == ["WGA", "negative control", "out 25.0", "out 37.0", "out", "omitted"]
