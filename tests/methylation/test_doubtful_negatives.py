"""A negative call needs wells that support it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotriage.apps.methylation.models import DEMO_MODEL
from cytotriage.methylation.file_scoring import score_file
from cytotriage.methylation.model_files import load_model
from cytotriage.methylation.qmsp.plate import ReadOptions
from tests.conftest import REPOSITORY
from tests.methylation.plates import CONTROLS, codes, long_table, run
from tests.methylation.test_models import ONE_MARKER, changed

NONE = "Undetermined"
DEMO = load_model(DEMO_MODEL)
DOUBTFUL = None, ["doubtful_negative"]
NEGATIVE = "negative", []
NO_CALIBRATOR = None, ["no_calibrator"]


def outcome(text, model=ONE_MARKER, **options):
    (result,) = score_file(model, text.encode(), options=ReadOptions(**options)).samples
    return result.call, [*dict.fromkeys(codes(result.reasons))]


def plate(**cts):
    rows = "\n".join(f"S,{marker},{ct}" for marker, replicates in cts.items() for ct in replicates)
    return long_table(rows, "".join(CONTROLS.replace(",A,", f",{each},") for each in cts if each != "ACTB"))


@pytest.mark.parametrize(
    ("references", "markers", "expected"),  # ONE_MARKER is positive up to a ΔCt of 14.2
    [
        ((26.5, 26.6), (38, 38.1), ("positive", [])),
        ((19, 26.6), (38, 38.1), DOUBTFUL),
        ((16.56, 26.6), (38, 38.1), (None, ["reference_ct_low"])),
        ((16.56, 26.6), (30, 30.1), (None, ["reference_ct_low"])),
        ((16.56, 16.6), (38, 38.1), DOUBTFUL),
        ((2.66, 2.66), (38, 38.1), (None, ["reference_ct_low"])),
        ((26, 26), (39, 44), DOUBTFUL),
        ((26, 26), (42, 46), NEGATIVE),
        ((26, 26), (44, NONE), NEGATIVE),
        ((24, 26), (NONE, NONE), NEGATIVE),
        ((20, 36), (NONE, NONE), DOUBTFUL),
        ((26, NONE), (NONE, NONE), DOUBTFUL),
        ((26,), (NONE,), DOUBTFUL),
        ((26,), (55,), DOUBTFUL),
        ((26,), (44,), NEGATIVE),
    ],
)
def test_a_flag_withholds_a_negative_exactly_when_it_could_change_the_call(references, markers, expected):
    assert outcome(plate(ACTB=references, A=markers)) == expected


@given(
    st.lists(st.lists(st.sampled_from([19, 25, 28, 31, 36, 42, NONE]), min_size=2, max_size=2), min_size=4, max_size=4)
)
def test_a_negative_holds_whichever_replicate_is_true(cts):
    by_marker = dict(zip(["ACTB", *DEMO.markers], cts, strict=True))
    if outcome(plate(**by_marker), DEMO) == NEGATIVE:
        for marker, replicates in by_marker.items():
            for ct in replicates:
                assert outcome(plate(**by_marker | {marker: [ct, ct]}), DEMO) == NEGATIVE


def test_an_early_reference_is_normal_where_the_controls_have_one_too():
    controls = CONTROLS.replace("ACTB,25", "ACTB,15").replace("A,26", "A,17")
    assert outcome(long_table(f"S,ACTB,14\nS,A,{NONE}\n" * 2, controls)) == NEGATIVE


@pytest.mark.parametrize(
    ("wells", "expected"),
    [
        (f"A2,S,A,{NONE},", DOUBTFUL),
        (f"A2,S,A,{NONE},\nA2,S,A,{NONE},", DOUBTFUL),
        (f"A2,S,A,{NONE},\nA3,S,A,{NONE},yes", DOUBTFUL),
        (f"A2,S,A,{NONE},\nA3,S,A,{NONE},\nA4,S,A,30,yes", DOUBTFUL),
        (f"A2,S,A,{NONE},\nA3,S,A,{NONE},", NEGATIVE),
        (f"A1,S,A,{NONE},", NEGATIVE),
        (f"A2,S,A,{NONE},\nA2,S,B,31,", NEGATIVE),
    ],
)
def test_a_blank_well_counts_only_with_a_replicate_or_another_dye_that_amplified(wells, expected):
    controls = f"B1,SssI,ACTB,25,\nB1,SssI,A,26,\nB1,SssI,B,26,\nB2,H2O,A,{NONE},\nB2,H2O,B,{NONE},\n"
    assert outcome(f"well,sample,marker,ct,omit\nA1,S,ACTB,25,\n{wells}\n{controls}") == expected


@pytest.mark.parametrize(("first", "expected"), [(27, NEGATIVE), (17, DOUBTFUL)])
def test_an_artefact_in_the_calibrator_gives_no_negative(first, expected):
    tree = {"intercept": 0, "coefficients": {"A": 1}}
    model = changed(ONE_MARKER, scale="pmr", link="identity", cutoff=5, tree=tree)
    sample = 33 if first == 27 else 29
    standards = "".join(f"STD{number},ACTB,{20 + 3.3 * number}\n" for number in range(3))
    text = long_table(f"S,ACTB,25\nS,A,{sample}\ngBlock,ACTB,25\ngBlock,A,{first}\ngBlock,A,27\n{standards}")
    assert outcome(text, model, quantities={"STD0": 100, "STD1": 10, "STD2": 1}) == expected


def test_the_real_plate_still_gives_calls(shared_data):
    model = changed(load_model(REPOSITORY / "docs/examples/wid-qcin.json"), cutoff=1)
    options = ReadOptions(quantities={f"STD_{number}": 10 ** (7 - number) for number in range(1, 5)}, omit=["P6"])
    samples = score_file(model, shared_data / "methylation/wid_qcin/Results.csv", options=options).samples
    scored = [each for each in samples if each.score is not None]
    assert len(scored) == 34
    assert sum(each.call is None for each in scored) <= 3


def test_a_marker_that_did_not_amplify_is_printed_as_not_detected(tmp_path):
    (tmp_path / "p.csv").write_text(plate(ACTB=(25, 25), A=(NONE, NONE)))
    assert run("levels", tmp_path / "p.csv").splitlines()[-1].split() == ["S", "A", "25.00", "not", "detected", "yes"]


def test_a_doubt_survives_the_csv_of_wells(tmp_path):
    (tmp_path / "p.csv").write_text(plate(ACTB=(25, 25), A=(NONE, "N/A")))
    run("wells", tmp_path / "p.csv", "--out", tmp_path / "wells.csv")
    assert outcome((tmp_path / "wells.csv").read_text()) == DOUBTFUL


@pytest.mark.parametrize(
    ("other_well", "expected"),
    [
        ("30,yes,", DOUBTFUL),
        ("43,yes,", NEGATIVE),
        (f"{NONE},,Amp", DOUBTFUL),
        (f"{NONE},,Inconclusive", DOUBTFUL),
        ("30,,No Amp", DOUBTFUL),
        (f"{NONE},,No Amp", NEGATIVE),
    ],
)
def test_a_late_replicate_does_not_lift_the_doubt_of_another_well(other_well, expected):
    rows = ["S,ACTB,26,,", "S,A,44,,", f"S,A,{other_well}", *(f"{row},," for row in CONTROLS.splitlines())]
    assert outcome("\n".join(["sample,marker,ct,omit,amp status", *rows, ""])) == expected


@pytest.mark.parametrize("others", ["", "IVM,ACTB,25\nIVM,A,33\n"])
def test_an_artefact_in_a_positive_control_does_not_vouch_for_the_assay(others):
    controls = CONTROLS.replace("SssI,A,26", "SssI,A,2.66") + others
    assert outcome(long_table(f"S,ACTB,25\nS,A,{NONE}\n" * 2, controls)) == (None, ["no_controls"])


@pytest.mark.parametrize(
    ("reference", "marker", "expected"),
    [(25, 27, ("positive", [])), (25, 17, NO_CALIBRATOR), (35, 31, NO_CALIBRATOR), (2.6, 2.7, NO_CALIBRATOR)],
)
def test_a_calibrator_must_be_as_sound_as_a_sample(reference, marker, expected):
    tree = {"intercept": 0, "coefficients": {"A": 1}}
    model = changed(ONE_MARKER, scale="pmr", link="identity", cutoff=5, tree=tree)
    standards = "".join(f"STD{number},ACTB,{20 + 3.3 * number}\n" for number in range(3))
    text = long_table(f"S,ACTB,25\nS,A,29\ngBlock,ACTB,{reference}\ngBlock,A,{marker}\n{standards}")
    assert outcome(text, model, quantities={"STD0": 100, "STD1": 10, "STD2": 1}) == expected


def test_concentrated_standards_do_not_excuse_an_early_reference():
    standards = "".join(f"STD{number},ACTB,{12 + 3.3 * number}\n" for number in range(4))
    assert outcome(long_table("S,ACTB,16.56\nS,A,38\n" * 2 + standards)) == DOUBTFUL


def test_an_artefact_does_not_show_that_a_well_worked():
    controls = f"B1,SssI,ACTB,25\nB1,SssI,A,26\nB1,SssI,B,26\nB2,H2O,A,{NONE}\nB2,H2O,B,{NONE}\n"
    assert outcome(f"well,sample,marker,ct\nA1,S,ACTB,25\nA2,S,A,{NONE}\nA2,S,B,2.66\n{controls}") == DOUBTFUL
