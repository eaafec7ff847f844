"""Failed stains and control slides, on simulated pixels."""

import json
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner
from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st

import cytotriage
from cytotriage.cli import main
from cytotriage.detection.result import control_reasons
from cytotriage.detection.staining import Control, shows_both_stains
from cytotriage.slides.simulator import CellKind
from cytotriage.v1.result_pb2 import SlideResult
from tests.detection.test_rules import ADEQUATE, FAULTS, result

SMALL = {"diameter_mm": 0.9, "cells": 110, "single_stain_fraction": 0.6}
PASSED, FAILED = Control("", 20, 0.0, ()), Control("", 0, 0.0, ("no cells",))


@pytest.mark.parametrize(
    ("scanner", "strength", "failed"),
    [
        ("rusty", 0.4, "brown"),
        ("rusty", 1, "brown"),
        ("rusty", 2.5, "brown"),
        ("warm", 0.4, "brown"),
        ("muted", 2.5, "red"),
    ],
)
def test_one_chromogen_never_passes_for_two(simulated, scanner, strength, failed):
    path, _ = simulated(**SMALL, scanner=scanner, stain_strength=strength, failed_stain=failed, precipitate=0.3)
    found = cytotriage.analyze(path)
    assert min(found.qc.brown_cells, found.qc.red_nuclei) == 0
    assert "stain_unverified" in replace(found, control=PASSED).reasons
    assert found.stored().as_control().status == "failed"


def test_one_cell_beside_nuclei_so_red_that_they_read_as_brown_verifies_nothing(simulated):
    contents = {"diameter_mm": 1.2, "cells": 200, "single_stain_fraction": 0.5, "seed": 6}
    found = cytotriage.analyze(simulated(**contents, stain_strength=2.5, failed_stain="brown")[0])
    assert "stain_unverified" in replace(found, control=PASSED).reasons
    assert found.stored().has_failed_stain


@pytest.mark.parametrize(("commoner", "fewest"), [(1, 1), (9, 1), (10, 2), (99, 2), (100, 3), (350, 8), (9000, 8)])
def test_the_rarer_stain_needs_more_cells_than_could_be_misread(commoner, fewest):
    assert [shows_both_stains(rarer, commoner) for rarer in (fewest - 1, fewest)] == [False, True]
    assert [shows_both_stains(commoner, rarer) for rarer in (fewest - 1, fewest)] == [False, True]


def test_two_chromogens_that_lie_close_are_still_two(simulated):
    assert "stain_unverified" not in cytotriage.analyze(simulated(**SMALL, scanner="rusty")[0]).reasons


def test_crystals_do_not_stand_in_for_a_failed_antibody(tmp_path, monkeypatch):
    monkeypatch.setattr(CellKind, "has_red", False)
    cytotriage.simulate(path := tmp_path / "s.ndpi", cytotriage.SlideSpec(**SMALL, precipitate=0.5))
    found = cytotriage.analyze(path).stored()
    assert found.has_failed_stain
    assert found.as_control().status == "failed"


@given(st.lists(st.sampled_from(FAULTS)), st.integers(0, 40), st.integers(0, 40), st.integers(0, 2))
def test_a_passed_control_changes_no_call_and_a_failed_one_allows_no_negative(faults, brown, red, cells):
    changes = {name: value for fault in faults for name, value in fault.items()}
    alone = result(replace(ADEQUATE, **changes | {"brown_cells": brown, "red_nuclei": red}), cells)
    passed, failed = (replace(alone, control=control) for control in (PASSED, FAILED))
    assert (passed.call, passed.reasons) == (alone.call, alone.reasons)
    assert failed.call == ("positive" if alone.call == "positive" else "unsatisfactory")
    for fresh in passed, failed:
        stored = alone.stored().with_reasons(control_reasons(fresh.control.status))
        assert (stored.call, stored.reasons) == (fresh.call, fresh.reasons)


@pytest.mark.parametrize(
    ("changes", "cells", "fault"),
    [
        ({"squamous_cells": 100, "clipped_fraction": 0.5}, 3, None),
        ({}, 2, "needs 3"),
        ({"background_stain": 0.11}, 50, "ordinary cells"),
        ({"brown_cells": 300}, 5, "both stains"),
        ({"preparation": "blank"}, 0, "not a dual-stain"),
    ],
)
def test_a_control_needs_cells_both_stains_and_a_clean_background(changes, cells, fault):
    faults = result(replace(ADEQUATE, **changes), cells).stored().as_control().faults
    assert [fault in each for each in faults] == [True] * bool(fault)


def test_analyze_takes_a_control(simulated, small_positive, tmp_path):
    def analyze(*arguments):
        return CliRunner().invoke(main, ["analyze", "--specimen=anal", *map(str, arguments)])

    (folder := tmp_path / "run").mkdir()
    plain = shutil.copy(simulated(diameter_mm=3.2, cells=2500, single_stain_fraction=0)[0], folder / "plain.ndpi")
    good = shutil.copy(small_positive[0], folder / "control.ndpi")
    bad = simulated(**SMALL, scanner="muted", stain_strength=2.5, failed_stain="red", precipitate=0.3)[0]

    unstained = json.loads(analyze(folder, "--control", good, "--json", "--out", tmp_path / "out").stdout)
    assert (unstained["call"], unstained["reasons"]) == ("unsatisfactory", ["stain_unverified"])
    assert (unstained["qc"]["red_nuclei"], unstained["brown_examples"], unstained["red_examples"]) == (0, [], [])
    assert ParseDict(unstained, SlideResult()).control.status == "passed"
    assert "the control slide passed: 1" in (tmp_path / "out/plain.ndpi.html").read_text()
    blocked = cytotriage.analyze(plain, specimen="anal", control=bad)
    assert (blocked.call, blocked.reasons) == ("unsatisfactory", ["stain_unverified", "control_failed"])
    refused = analyze(plain, "--control", tmp_path / "gone.ndpi", "--json")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "the control slide" in refused.stderr
