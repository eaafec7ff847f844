"""Properties of the call, of merging, of sampling and of the screen's windows."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cytotriage.detection import tiling
from cytotriage.detection.aggregate import merge_detections
from cytotriage.detection.chromogens import Detection
from cytotriage.detection.deposit.focus import FULL_EDGE_SHARPNESS
from cytotriage.detection.geometry import BLOCK_PX, TILE_PX, Frame
from cytotriage.detection.models import rays
from cytotriage.detection.models.card import ModelCard
from cytotriage.detection.result import Cell, Preparation, Quality, SlideResult
from cytotriage.slides import Box, SlideInfo

INFO = SlideInfo("ndpi", 1000, 1000, 0.46, (0.0,), 1, Box(0, 0, 1000, 1000))
UNEXAMINED = Quality(Preparation.DUAL_STAIN, min_squamous_cells=5000, planes_present=3)
ADEQUATE = replace(
    UNEXAMINED, planes_analysed=3, squamous_cells=5000, brown_cells=1, red_nuclei=1, brown_density=0.2, red_density=0.22
)
FAULTS = [
    {"planes_analysed": 2},
    {"squamous_cells": 4999},
    {"damaged_fraction": 1e-9},
    {"unread_windows": 1},
    {"clipped_fraction": 0.02},
    {"out_of_focus_fraction": 0.3},
    {"out_of_focus_fraction": math.nan},
    {"obscured_fraction": 0.76},
    {"background_stain": 0.2},
    {"brown_cells": 0},
    {"red_nuclei": 0},
    {"brown_cells": 300},
    {"brown_density": 0.19},
    {"red_density": 0.21},
    {"unstained_fraction": 0.1},
    {"places_to_view": 101},
    {"preparation": Preparation.H_AND_E_OR_PAP},
]


def result(qc, cells=0, cut_off=1):
    card = ModelCard("test", "", "", 0.5, cut_off)
    return SlideResult(INFO, "", card, "", qc, cells=(Cell(0, 0, 0, 1),) * cells)


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_any_one_fault_rules_out_a_negative(fault):
    assert result(ADEQUATE).call == "negative"
    faulty = result(replace(ADEQUATE, **fault))
    assert (faulty.call, len(faulty.reasons)) == ("unsatisfactory", 1)


@pytest.mark.parametrize(
    ("stated_mpp", "is_disputed"),
    [
        (None, False),
        ((0.5, 0.5), False),
        ((1, 1), False),
        ((353, 353), False),
        ((0.46, 0.92), False),
        ((0.23, 0.23), True),
        ((0.92, 0.92), True),
    ],
)
def test_a_given_pixel_size_that_the_file_contradicts_rules_out_a_negative(stated_mpp, is_disputed):
    slide = replace(INFO, stated_mpp=stated_mpp)
    expected = ("unsatisfactory", ["pixel_size_disputed"]) if is_disputed else ("negative", [])
    without_cells = replace(result(ADEQUATE), slide=slide)
    assert (without_cells.call, without_cells.reasons) == expected
    assert replace(result(ADEQUATE, cells=1), slide=slide).call == "positive"


def test_a_slide_that_was_not_examined_is_not_negative():
    assert result(UNEXAMINED).call == "unsatisfactory"


@given(st.lists(st.sampled_from(FAULTS)), st.integers(1, 3), st.integers(0, 2))
def test_enough_cells_make_any_dual_stain_positive(faults, cut_off, surplus):
    qc = replace(ADEQUATE, **{name: value for fault in faults for name, value in fault.items()})
    found = result(qc, cut_off + surplus, cut_off)
    assert (found.call == "positive") == (qc.preparation is Preparation.DUAL_STAIN)
    assert found.borderline == (found.call == "positive" and surplus == 0)


place, share = st.floats(-40, 40), st.floats(0, 1)
detections = st.lists(
    st.builds(
        lambda fields, radius_px: Detection(*fields, nucleus_radius_px=radius_px),
        st.tuples(place, place, st.integers(0, 2), share, share, share, share, st.booleans()),
        st.floats(0, 30),
    )
)


@given(detections, st.randoms())
def test_merging_leaves_one_of_each_nucleus_whatever_the_order(found, random):
    merged = merge_detections(found, 9)
    assert merged == merge_detections(random.sample(found * 2, 2 * len(found)), 9)
    assert all(math.dist(a[:2], b[:2]) >= 9 for index, a in enumerate(merged) for b in merged[:index])
    for each in found:
        near = [b for b in merged if math.dist(each[:2], b[:2]) < max(9, b.nucleus_radius_px)]
        assert any(b.dual >= each.dual or each.sharpness < min(b.sharpness, FULL_EDGE_SHARPNESS) for b in near)


@pytest.mark.parametrize(("sharpness", "score"), [(0.25, 0.1), (0.4, 0.1), (0.5, 0.9)])
def test_a_blurred_view_of_a_nucleus_does_not_outscore_a_sharp_one(sharpness, score):
    views = [Detection(0, 0, 0, 0.9, 1, 1, sharpness, True), Detection(1, 0, 1, 0.1, 1, 0, 0.8, True)]
    assert [(each.dual, each.plane) for each in merge_detections(views, 9)] == [(score, 1)]


def test_a_detection_within_a_better_ones_nucleus_is_that_nucleus():
    large = Detection(0, 0, 0, 0.9, 1, 1, 1, True, nucleus_radius_px=25)
    inside, touching = (Detection(x, 0, 0, 0.8, 1, 1, 1, True, nucleus_radius_px=10) for x in (20, -35))
    assert merge_detections([inside, touching, large], 9) == [large, touching]


@given(st.floats(4, 20), st.floats(0, 0.7), st.floats(0, 7))
def test_an_outline_gives_the_centre_and_size_of_a_nucleus_marked_off_centre(radius_px, off_share, angle):
    centre = off_share * radius_px * np.exp(1j * angle)
    along = (centre * rays.OUTLINE_DIRECTIONS.conj()).real
    radii_px = along + np.sqrt(radius_px**2 - abs(centre) ** 2 + along**2)
    nucleus = rays.outlined_nucleus(np.concatenate([np.zeros(rays.STAIN_OUTPUTS), np.log(radii_px)]))
    assert nucleus == pytest.approx((centre.real, centre.imag, radius_px), abs=0.1)


@given(arrays(bool, (48, 72), fill=st.booleans()))
def test_every_kept_block_lies_in_a_window_no_larger_than_a_tile(keep):
    covered = np.zeros_like(keep)
    for core in tiling._cores(keep, Box(TILE_PX, 2 * TILE_PX, 0, 0)):
        assert max(core.width, core.height) <= TILE_PX
        x, y, width, height = (value // BLOCK_PX for value in core._replace(x=core.x - TILE_PX, y=core.y - 2 * TILE_PX))
        covered[y : y + height, x : x + width] = True
    assert covered[keep].all()


def test_the_sample_audits_one_tile_in_a_hundred_and_gives_unbiased_totals():
    rng = np.random.default_rng(1)
    content, kept = rng.uniform(2000, 9000, (4, 401)), rng.random((4, 401)) < 0.1
    samples = np.array([tiling._sample(content, kept, 1 / 100, rng) for _ in range(400)])
    assert (samples[:, ~kept] > 0).mean() == pytest.approx(0.01, rel=0.05)
    assert samples.sum(axis=(1, 2)).mean() == pytest.approx(content.size, rel=0.02)


@given(st.floats(0.1, 1), st.builds(Box, *[st.integers(0, 9000)] * 2, *[st.integers(1, 90_000)] * 2))
def test_bands_cover_the_scanned_area_without_gap_or_overlap(mpp, bounds):
    frame = Frame.of(replace(INFO, mpp=mpp, bounds=bounds))
    first, last = frame.bands[0], frame.bands[-1]
    assert 0.39 < frame.mpp < 0.54
    assert [band.y + band.height for band in frame.bands[:-1]] == [band.y for band in frame.bands[1:]]
    assert (np.array(first[:2]) * frame.downsample <= np.array(bounds[:2]) + 1e-6).all()
    assert (np.add(last[:2], last[2:]) * frame.downsample >= np.add(bounds[:2], bounds[2:]) - 1e-6).all()
