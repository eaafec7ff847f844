import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotriage.common.errors import RefusedError
from cytotriage.methylation.file_scoring import score_file
from cytotriage.methylation.model_files import load_model
from cytotriage.methylation.qmsp.levels import plate_levels
from cytotriage.methylation.qmsp.reading import read_plates
from tests.conftest import REPOSITORY
from tests.methylation.plates import CONTROLS, codes, levels_of, long_table, run

PANEL = "DPP6", "RALYL", "GSX1"
STANDARDS = [f"--standard=STD_{number}=1e{7 - number}" for number in range(1, 5)]


@pytest.fixture(scope="module")
def wid(shared_data):
    folder = shared_data / "methylation/wid_qcin"
    with (folder / "expected_pmr.csv").open() as file:
        return folder, {
            row.pop("Sample"): {marker: float(pmr) for marker, pmr in row.items()} for row in csv.DictReader(file)
        }


@pytest.mark.parametrize("name", ["Results.csv", "Standard_Curve_Result.csv"])
def test_all_304_values_of_the_real_plate(wid, name):
    folder, expected = wid
    settings = "--reference=COL2A1", "--reference-ct-limit=50", "--zero-without-reference"
    found = run("levels", folder / name, *STANDARDS, *settings, "--json")
    pmrs = {(each["sample"], each["marker"]): each["pmr"] for each in found["results"]}
    assert len(pmrs) == 304
    assert pmrs == pytest.approx(
        {(sample, marker): pmr for sample in expected for marker, pmr in expected[sample].items()}, abs=1e-9
    )
    assert [each["message"] for each in found["plates"][0]["findings"]] == [
        "A control failed: GYPC1 amplified at Ct 33.1 in H2O (P6)."
    ]


def test_wid_qcin_on_the_real_plate(wid):
    folder, expected = wid
    command = (
        "score",
        folder / "Results.csv",
        "--model",
        REPOSITORY / "docs/examples/wid-qcin.json",
        *STANDARDS,
        "--json",
    )
    assert not any("score" in each for each in run(*command)["results"])
    found = run(*command, "--omit", "P6")
    results = {each["sample"]: each for each in found["results"]}
    # The model's Ct limit of 38 drops late replicates that the authors' example keeps.
    with (folder / "Results.csv").open(encoding="utf-8") as file:
        wells = [row for row in csv.DictReader(line for line in file if line[0] != "#") if row["Target"] in PANEL]
    late = {well["Sample"] for well in wells if well["Cq"] != "Undetermined" and float(well["Cq"]) >= 38}
    scores = {sample: each["score"] for sample, each in results.items() if "score" in each and sample not in late}
    assert len(scores) > 10
    assert scores == pytest.approx({sample: sum(expected[sample][marker] for marker in PANEL) for sample in scores})
    assert {sample[-3:] for sample, each in results.items() if "score" not in each} == {"547", "726", "734", "798"}
    assert not any("call" in each for each in results.values())
    assert "P6" in found["plates"][0]["notes"][0]["message"]


@pytest.mark.parametrize(
    ("rows", "delta_ct", "reasons", "flags"),
    [
        ("S,ACTB,31.99\nS,A,35.99", 4, [], []),
        ("S,beta-actin,25\ns,a,50\nS,A,0", 30, [], []),
        ("S,ACTB,25\nS,A,Undetermined", 30, [], ["doubtful_negative"]),
        ("S,ACTB,2.66\nS,A,30", None, ["reference_ct_low"], []),
        ("S,ACTB,32\nS,A,35", None, ["reference_ct_high"], []),
        ("S,ACTB,Undetermined\nS,A,Undetermined", None, ["reference_not_amplified"], []),
        ("S,A,Undetermined\nT,ACTB,25", None, ["reference_not_run"], []),
        ("S,ACTB,25\nS,A,not run", None, ["missing_marker"], []),
        ("S,ACTB,25\nS,A,33\nS,A,Undetermined", 8, [], ["replicates_disagree"]),
        ("S,ACTB,25\nS,A,33\nS,A,35", 9, [], ["replicates_disagree"]),
        ("S,ACTB,25\nS,A,Undetermined\nS,a.,33", 8, [], ["replicates_disagree"]),
        ("S,ACTB,25\nS,A,N/A\nS,A,Undetermined", 30, [], ["doubtful_negative"]),
        ("S,ACTB,25\nS,A,5", -20, [], ["implausible_level"]),
    ],
)
def test_the_papers_rules(rows, delta_ct, reasons, flags):
    (result,) = levels_of(long_table(rows, controls="")).results
    assert (result.delta_ct, codes(result.reasons), codes(result.flags)) == (pytest.approx(delta_ct), reasons, flags)
    assert result.level == (None if delta_ct is None else pytest.approx(100 * 2**-delta_ct))
    assert result.valid == (not reasons)


@given(st.lists(st.integers(15, 49), min_size=1, max_size=4), st.integers(0, 3), st.randoms())
def test_replicates_that_did_not_amplify_and_the_order_of_rows_change_no_value(cts, negatives, random):
    rows = ["S,ACTB,25", *(f"S,A,{ct}" for ct in cts), *["S,A,Undetermined"] * negatives, *CONTROLS.split()]
    random.shuffle(rows)
    (result,) = levels_of(long_table("\n".join(rows), controls="")).results
    assert result.delta_ct == pytest.approx(sum(cts) / len(cts) - 25)


@pytest.mark.parametrize(
    ("wells", "flags"),
    [
        (["Undetermined,false,No Amp", "Undetermined,true,No Amp"], []),
        (["NaN,false,"], []),
        (["Undetermined,false,No Amp", "30,true,Amp"], ["amplified_well_omitted"]),
        (["30,false,No Amp"], ["doubtful_negative"]),
        (["Undetermined,false,Amp"], ["doubtful_negative"]),
        (["Undetermined,false,Inconclusive"], ["doubtful_negative"]),
    ],
)
def test_no_doubt_of_a_negative_is_dropped(wells, flags):
    rows = [f"A{number},S,A,{well}" for number, well in enumerate(wells, 1)]
    (result,) = levels_of("\n".join(["Well,Sample,Target,Cq,Omit,Amp Status", "A1,S,ACTB,25,false,Amp", *rows])).results
    assert (result.delta_ct, codes(result.flags)) == (30, flags)


def test_a_lightcyclers_uncertain_call_is_doubtful():
    text = "Pos,Name,Target,Cp,Status\nA1,S,ACTB,25,\nA1,S,A,,? - Detector Call uncertain\nA1,S,B,,\n"
    assert [codes(each.flags) for each in levels_of(text).results] == [["doubtful_negative"], []]


def test_each_result_names_only_so_many_failed_controls():
    levels = levels_of(long_table("S,ACTB,25\nS,A,30", "".join(f"NTC {number},A,30\n" for number in range(50))))
    assert (len(levels.controls), len(levels.results[0].reasons)) == (50, 11)
    assert "50 checks" in levels.findings[-1].message


def test_a_dead_multiplexed_well_is_not_negative():
    rows = "A1,S,ACTB,25\nA1,S,A,30\nA2,S,ACTB,Undetermined\nA2,S,B,Undetermined"
    results = levels_of(f"well,sample,marker,ct\n{rows}").results
    assert [(each.delta_ct, codes(each.reasons)) for each in results] == [(5, []), (None, ["reference_not_amplified"])]


@pytest.mark.parametrize(
    ("controls", "status"),
    [
        (CONTROLS, "passed"),
        (f"{CONTROLS}WGA,ACTB,24\nWGA,A,Undetermined\nNTC,ACTB,38", "passed"),
        (f"{CONTROLS}WGA,A,39", "failed"),
        (f"{CONTROLS}H2O,A,39", "failed"),
        (f"{CONTROLS}NTC,ACTB,28", "failed"),
        (f"{CONTROLS}SssI 1:100,A,Undetermined", "failed"),
        (CONTROLS.replace("A,26", "A,29.9"), "passed"),
        (CONTROLS.replace("A,26", "A,30.1"), "no_controls"),
        (CONTROLS.replace("A,26", "A,35.1"), "failed"),
        (CONTROLS.replace("A,26", "A,36").replace("SssI", "SssI 1%"), "passed"),
        (CONTROLS.replace("A,26", "A,37").replace("SssI", "SssI 1:100"), "no_controls"),
        (CONTROLS.replace("A,26", "A,45").replace("SssI", "SssI 0.5%"), "failed"),
        (CONTROLS.replace("SssI,ACTB,25\nSssI,A,26", "SssI,A,43"), "failed"),
        (f"{CONTROLS}SssI 2,ACTB,25\nSssI 2,A,39", "passed"),
        (CONTROLS.replace("A,26", "A,33") + "SssI 1%,ACTB,31\nSssI 1%,A,39", "no_controls"),  # diluted in water
        (f"{CONTROLS}SssI,A,Undetermined", "no_controls"),
        (CONTROLS.replace("A,26", "A,12\nSssI,A,40"), "failed"),
        ("", "no_controls"),
        ("SssI,A,26", "no_controls"),
        (CONTROLS.replace("SssI,A,", "SssI,B,"), "no_controls"),
    ],
)
def test_controls_decide_the_plate(controls, status):
    levels = levels_of(long_table("S,ACTB,25\nS,A,30", controls))
    assert (levels.status, bool(levels.findings)) == (status, status != "passed")
    assert [(each.sample, each.delta_ct, each.valid) for each in levels.results] == [("S", 5, status != "failed")]


@pytest.mark.parametrize(("step", "status"), [(3.4, "passed"), (5, "no_controls")])
def test_a_marker_that_its_standards_show_inefficient_gives_no_call(step, status):
    standards = "".join(f"STD{number},A,{20 + step * number}\n" for number in range(3))
    levels = levels_of(
        long_table("S,ACTB,25\nS,A,Undetermined", CONTROLS + standards), quantities={"STD0": 100, "STD1": 10, "STD2": 1}
    )
    assert levels.status == status


@pytest.mark.parametrize(
    ("other", "call", "reasons", "flags"),
    [("Undetermined", None, ["doubtful_negative"], []), ("26", "positive", [], ["doubtful_negative"])],
)
def test_a_marker_that_may_have_amplified_never_gives_a_negative(other, call, reasons, flags):
    rows = f"S,ACTB,25\nS,ANKRD18CP,N/A\nS,LHX8,{other}\nS,EPB41L3,{other}\n" * 2
    controls = "".join(CONTROLS.replace(",A,", f",{marker},") for marker in ("ANKRD18CP", "LHX8", "EPB41L3"))
    model = load_model(REPOSITORY / "docs/examples/made-up-panel.json")
    (result,) = score_file(model, long_table(rows, controls).encode()).samples
    assert (result.call, codes(result.reasons), codes(result.flags)) == (call, reasons, flags)


@pytest.mark.parametrize(("water", "valid"), [("Undetermined", True), ("25", False)])
def test_a_reference_from_another_plate_brings_that_plates_controls(water, valid):
    texts = long_table(f"S,ACTB,25\nSssI,ACTB,25\nH2O,ACTB,{water}", ""), long_table("S,A,30\nSssI,A,26\nH2O,A,0", "")
    _, markers = plate_levels([plate for text in texts for plate in read_plates(text.encode(), "p")])
    assert [(each.delta_ct, each.valid) for each in markers.results] == [(5, valid)]


@pytest.mark.parametrize(("cts", "pmr"), [((20, 23.5, 27), 10), ((27, 23.5, 20), None), ((20, 26, 27), None)])
def test_pmr_needs_a_sound_curve(cts, pmr):
    standards = "".join(f"STD{number},ACTB,{ct}\n" for number, ct in enumerate(cts))
    text = long_table("S,ACTB,25\nS,A,29.5\ngBlock,ACTB,27\ngBlock,A,28", standards)
    levels = levels_of(text, quantities={"STD0": 1000, "STD1": 100, "STD2": 10})
    assert levels.results[0].pmr == pytest.approx(pmr)
    assert (levels.no_pmr is None) == bool(pmr)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Pos,Name,Cp\nA1,Sample 1,25", "names no markers. Give a plate map"),
        ("Well,Target,Cq\nA1,ACTB,25", "names no samples"),
        ("sample,marker,ct\nS,GAPDH,25", "no reference gene 'ACTB', only 'GAPDH'"),
        (long_table(""), "no sample with a marker"),
    ],
)
def test_a_plate_that_can_give_no_level_is_refused(text, cause):
    with pytest.raises(RefusedError, match=cause):
        levels_of(text)


def test_the_csv_keeps_text_as_text_and_never_replaces_the_plate(tmp_path):
    plate, out = tmp_path / "p.csv", tmp_path / "levels.csv"
    plate.write_text(text := long_table("=1+1,ACTB,25\n=1+1,A,24"))
    assert "controls passed" in run("levels", plate, "--out", out)
    assert out.read_text().splitlines()[1].startswith("'=1+1,A,25.0,24.0,-1.0,200.0,,True")
    assert "one of the inputs" in run("levels", plate, "--out", plate, status=2)
    assert plate.read_text() == text
