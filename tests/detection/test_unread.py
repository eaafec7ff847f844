"""A cell that the model could not see lies in a place to view, or else the slide is not negative."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import cytotriage
from benchmarks.spoiled_slides import hidden_cells, outcome, spoiled_spec
from cytotriage import Flaw
from cytotriage.detection.deposit.mapping import DepositMap
from cytotriage.detection.deposit.places import circle_unread_squares
from cytotriage.detection.deposit.spread import find_gaps
from cytotriage.detection.geometry import MAP_PX, Frame
from cytotriage.detection.result import MAX_PLACE_DIAMETER_UM, Cause
from cytotriage.slides import Box, open_slide
from tests.slides import builders

CLEAN = {"diameter_mm": 4.2, "cells": 7500, "single_stain_fraction": 0.016, "mimic_pairs": 0, "thick_groups": 0}


@pytest.fixture
def spoiled(simulated):
    def analyze(flaw, **changes):
        path, truth = simulated(**CLEAN | changes, flaws=(Flaw.parse(flaw),) if flaw else ())
        return truth, cytotriage.analyze(path)

    return analyze


@pytest.mark.slow
@pytest.mark.parametrize("brightness", [1, 1.1])
def test_a_clean_slide_has_nothing_to_view(spoiled, brightness):
    _, result = spoiled(None, brightness=brightness, mucus=0)
    assert (result.call, result.thick_groups, result.unread_areas) == ("negative", (), ())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flaw", "cause"),
    [("blur:stripe:0.13:6", "blurred"), ("blur:patch:0.04:6", "blurred"), ("ink:patch:0.15:1.3", "dark")],
)
def test_cells_under_blur_or_ink_lie_in_unread_areas(spoiled, flaw, cause):
    truth, result = spoiled(flaw, ds_cells=5, clustered_ds_fraction=0, mucus=0)
    assert result.reasons == []
    assert hidden_cells(truth, result) == []
    assert {area.cause for area in result.unread_areas} == {cause}
    assert result.qc.places_to_view == len(result.unread_areas) + len(result.thick_groups) <= 25
    ranked = [area.shows_chromogen for area in result.unread_areas]
    assert ranked == sorted(ranked, reverse=True)
    assert ranked[0] or cause == "dark"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["haze", "air"])
def test_a_cell_under_haze_or_air_lies_in_an_unread_area(simulated, tmp_path, fault):
    path, truth = simulated(**CLEAN, ds_cells=1)
    with open_slide(path) as slide:
        pixels = builders.read_all(slide).pixels
    x, y = int(truth.ds_cells[0].x_px), int(truth.ds_cells[0].y_px)
    part = pixels[max(0, y - 900) : y + 900, max(0, x - 900) : x + 900]
    part[:] = 243 - (243.0 - part) * 0.2 if fault == "haze" else 0.8 * part.mean(axis=2, keepdims=True)
    assert hidden_cells(truth, cytotriage.analyze(builders.svs(tmp_path / "s.svs", pixels, mpp=0.46))) == []


@pytest.mark.slow
def test_dark_blue_groups_are_listed(spoiled):
    truth, result = spoiled("dark_group:patch:0.03:2", ds_cells=5, clustered_ds_fraction=0)
    assert (result.call, len(result.thick_groups), hidden_cells(truth, result)) == ("negative", 5, [])


@pytest.mark.slow
@pytest.mark.parametrize("blur_um", [3, 25])
def test_a_blurred_quarter_is_measured_however_strong_the_blur(spoiled, blur_um):
    _, result = spoiled(f"blur:side:0.3:{blur_um}")  # 25% of the area
    assert "out_of_focus" in result.reasons
    assert result.qc.out_of_focus_fraction == pytest.approx(0.25, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("flaw", ["no_red:side:0.8", "no_brown:side:0.5:1:60", "no_stain:rim:0.3"])
def test_a_stain_that_reached_only_a_part_is_unverified(spoiled, flaw):
    truth, result = spoiled(flaw, ds_cells=3, clustered_ds_fraction=0)
    assert (result.call, result.reasons) == ("unsatisfactory", ["stain_unverified"])
    assert result.qc.unstained_fraction > 0.4
    assert hidden_cells(truth, result) == []


@pytest.mark.slow
def test_one_of_two_deposits_without_red_is_unverified(simulated, tmp_path):
    halves = []
    for changes in {}, {"failed_stain": "red"}:
        path, _ = simulated(diameter_mm=2.6, cells=3500, single_stain_fraction=0.02, **changes)
        with open_slide(path) as slide:
            halves.append(builders.read_all(slide).pixels)
    for second, reasons in (halves[0], []), (halves[1], ["stain_unverified"]):
        path = builders.svs(tmp_path / f"{len(reasons)}.svs", np.hstack([halves[0], second]), mpp=0.46)
        assert cytotriage.analyze(path).reasons == reasons


@pytest.mark.slow
def test_a_stain_too_weak_for_the_model_is_unverified(spoiled):
    _, result = spoiled(None, stain_strength=0.25, scanner="muted")
    assert min(result.qc.brown_cells, result.qc.red_nuclei) >= 10
    assert (result.call, result.reasons) == ("unsatisfactory", ["stain_unverified"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flaw", "brightness"),
    [
        ("white_fill:side:0.2:1:180", 1.1),
        ("white_fill:patch:0.16", 1.1),
        ("glass_fill:side:0.12:1:30", 1),
        ("glass_fill:rim:0.1", 1),
    ],
)
def test_a_part_filled_with_the_colour_of_glass_is_clipped(spoiled, flaw, brightness):
    assert spoiled(flaw, brightness=brightness)[1].reasons == ["deposit_clipped"]


@pytest.mark.slow
def test_a_bare_patch_of_real_glass_is_not_fill_and_a_framed_rectangle_is_to_be_viewed(simulated, tmp_path):
    with open_slide(simulated(**CLEAN, mucus=0)[0]) as slide:
        pixels = builders.read_all(slide).pixels
    glass = pixels[:1200, :1200].copy()
    square = cv2.copyMakeBorder(pixels[2000:-2000, 2000:-2000], *[512] * 4, cv2.BORDER_CONSTANT, value=(243,) * 3)
    pixels[4000:5200, 4000:5200] = glass
    bare = cytotriage.analyze(builders.svs(tmp_path / "bare.svs", pixels, mpp=0.46))
    assert (bare.reasons, [area for area in bare.unread_areas if area.cause == "missing"]) == ([], [])
    framed = cytotriage.analyze(builders.svs(tmp_path / "framed.svs", square, mpp=0.46), specimen="anal")
    assert (framed.reasons, [area.cause for area in framed.unread_areas].count("missing")) == ([], 1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2, 6, 7])
def test_slides_of_the_benchmark_hide_no_cell(tmp_path, seed):
    truth = cytotriage.simulate(tmp_path / "s.ndpi", spoiled_spec(seed))
    assert outcome(truth, cytotriage.analyze(tmp_path / "s.ndpi")) != "hidden"


@given(arrays(np.uint8, (40, 70), elements=st.integers(0, len(Cause))), st.floats(0.4, 0.53))
def test_every_unread_square_lies_wholly_in_a_circle_of_bounded_size(causes, mpp):
    squares, unread = causes > 0, {cause: causes == number for number, cause in enumerate(Cause, 1)}
    frame = Frame(2.0, mpp, Box(768, -384, 70 * MAP_PX, 40 * MAP_PX))
    groups, areas = circle_unread_squares(DepositMap(unread, squares, squares, 0, 0, 0, 0, 0), frame)
    corners = (np.argwhere(squares) @ (1j, 1))[:, None] + (0, 1, 1j, 1 + 1j)
    corners_px = (corners * MAP_PX + complex(*frame.bounds[:2])) * frame.downsample
    covered = np.zeros(len(corners), bool)
    for place in *groups, *areas:
        assert place.diameter_um <= MAX_PLACE_DIAMETER_UM
        covered |= (abs(corners_px - complex(place.x_px, place.y_px)) * mpp / 2 <= place.diameter_um / 2).all(axis=1)
    assert covered.all()


@pytest.mark.slow
def test_few_evenly_stained_deposits_are_doubted_even_if_their_cells_lie_unevenly():
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[-90:90, -90:90]
    material = np.where(np.hypot(rows, columns) < 85, np.where(columns > 0, 1.0, 0.1), 0)
    samples = [rng.random(material.shape) < material * count / material.sum() for count in [15, 60, 400] * 70]
    assert sum(gap.share > 0 for gap in find_gaps(material, samples)) <= 2


def test_a_few_stained_cells_in_one_corner_verify_nothing_but_list_no_area():
    material, stained = np.ones((96, 96)), np.zeros((96, 96), bool)
    stained[[5, 30], [30, 5]] = True
    (gap,) = find_gaps(material, [stained])
    assert (gap.share > 0.8, gap.squares.any()) == (True, False)
