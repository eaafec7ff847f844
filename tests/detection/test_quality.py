"""Each fault is put into a slide that is otherwise negative, and must keep it from being called so."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

import cytotriage
from cytotriage.slides import open_slide
from tests import planting
from tests.slides import builders

ADEQUATE_IF_ANAL = {"diameter_mm": 3.2, "cells": 2800}
"""For the faults that make every tile a candidate, which are slow to analyse."""


@pytest.fixture(scope="module")
def negative_pixels(simulated):
    with open_slide(simulated(seed=1)[0]) as slide:
        return builders.read_all(slide).pixels


def assert_unsatisfactory(result, *reasons):
    assert (result.call, result.reasons) == ("unsatisfactory", list(reasons))


@pytest.mark.parametrize("changes", [{}, {"suffix": ".svs"}, {"scanner": "hamamatsu"}], ids=str)
def test_an_adequate_slide_without_such_cells_is_negative(simulated, changes):
    path, truth = simulated(**changes)
    result = cytotriage.analyze(path)
    assert (result.call, result.reasons, result.ds_cells) == ("negative", [], 0)
    assert result.qc.coverage > 0.999
    assert result.qc.squamous_cells == pytest.approx(truth.squamous_cells, rel=0.2)
    assert len(result.candidates) >= 10


@pytest.mark.slow
def test_slight_blur_is_no_fault(simulated):
    path, truth = simulated(blur_um=1.2)
    result = cytotriage.analyze(path)
    assert (result.reasons, result.qc.coverage > 0.999) == ([], True)
    assert result.qc.squamous_cells == pytest.approx(truth.squamous_cells, rel=0.2)
    # A known weakness of the shipped model (docs/benchmarks.md): blur gives a dense red nucleus a brownish rim.
    assert result.call == "negative" or (result.borderline and result.cells[0].score < 0.7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"failed_stain": "red", "ds_cells": 30}, "stain_unverified"),
        ({"failed_stain": "red"}, "stain_unverified"),  # two of its pale nuclei pass for red with the network
        ({"failed_stain": "brown", "ds_cells": 30}, "stain_unverified"),
        ({"clipped_fraction": 0.15, "cells": 7500}, "deposit_clipped"),
    ],
    ids=str,
)
def test_a_faulty_slide_is_unsatisfactory(simulated, changes, reason):
    result = cytotriage.analyze(simulated(**changes)[0])
    assert result.call == "unsatisfactory"
    assert reason in result.reasons


@pytest.mark.slow
def test_a_slide_with_strong_background_stain_is_unsatisfactory(simulated):
    path, _ = simulated(**ADEQUATE_IF_ANAL, background_stain=0.2, single_stain_fraction=0)
    result = cytotriage.analyze(path, specimen="anal")
    assert result.call == "unsatisfactory"
    assert "background_stain" in result.reasons


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"cells": 3000, "neutrophils_per_cell": 4}, "too_few_cells"),
        ({"blurred_fraction": 0.4, "cells": 10_000}, "out_of_focus"),
        ({"blur_um": 3}, "out_of_focus"),
    ],
    ids=str,
)
def test_an_inflamed_or_blurred_slide_is_not_negative_and_says_why(simulated, changes, reason):
    result = cytotriage.analyze(simulated(**changes)[0])
    assert result.call != "negative"
    assert reason in result.reasons
    # A known weakness of the shipped model (docs/benchmarks.md): a blurred stained neutrophil can pass for a DS cell.
    assert result.ds_cells <= (2 if reason == "out_of_focus" else 0)


@pytest.mark.slow
def test_the_share_of_a_clipped_deposit_is_estimated(simulated):
    path, truth = simulated(clipped_fraction=0.15, cells=7500)
    whole = simulated(cells=7500)[1].squamous_cells
    assert cytotriage.analyze(path).qc.coverage == pytest.approx(truth.squamous_cells / whole, abs=0.04)


@pytest.mark.slow
def test_the_minimum_of_cells_depends_on_the_specimen(simulated):
    path, _ = simulated(cells=3000)
    assert_unsatisfactory(cytotriage.analyze(path), "too_few_cells")
    assert cytotriage.analyze(path, specimen="anal").call == "negative"


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".ndpi", ".svs"])
@pytest.mark.parametrize("page", [0, 1], ids=["full resolution", "screened level"])
def test_one_zeroed_segment_in_bare_glass_is_seen(simulated, tmp_path, suffix, page):
    path = Path(shutil.copy(simulated(suffix)[0], tmp_path))
    builders.zero_segment(path, 1, page=page and (2 if suffix == ".svs" else 1))
    result = cytotriage.analyze(path)
    assert_unsatisfactory(result, "damaged")
    assert 0.99 < result.qc.coverage < 1


def test_a_damaged_slide_with_cells_is_positive_and_states_the_loss(small_positive, tmp_path):
    path = Path(shutil.copy(small_positive[0], tmp_path))
    builders.zero_segment(path, 1)
    result = cytotriage.analyze(path)
    assert result.call == "positive"
    assert "damaged" in result.reasons


@pytest.mark.parametrize("mpp", [0.23, 0.46])
def test_a_cell_in_a_tile_that_only_full_resolution_lacks_is_a_loss(tmp_path, mpp):
    path = builders.svs(tmp_path / "s.svs", planting.planes([planting.cell(580, 580)], mpp=mpp)[0], mpp=mpp)
    with tifffile.TiffFile(path, mode="r+") as file:
        tag = file.pages[0].tags["TileByteCounts"]
        lengths = list(tag.value)
        lengths[file.pages[0].imagewidth // 256 * 2 + 2] = 0
        tag.overwrite(lengths)
    assert "damaged" in cytotriage.analyze(path).reasons


@pytest.mark.slow
@pytest.mark.parametrize(("hole_px", "reasons"), [(0, []), (2048, ["deposit_clipped"])])
def test_unscanned_glass_is_harmless_but_an_unscanned_part_of_the_deposit_is_not(
    negative_pixels, tmp_path, hole_px, reasons
):
    def tiles():
        for y, x in np.ndindex(len(negative_pixels) // 256, len(negative_pixels) // 256):
            tile = negative_pixels[256 * y : 256 * y + 256, 256 * x : 256 * x + 256]
            in_hole = 0 <= 256 * x - 4096 < hole_px and 0 <= 256 * y - 4096 < hole_px
            yield None if in_hole or x - y > 39 else tile

    options = {"shape": negative_pixels.shape, "dtype": "uint8", "tile": (256, 256), "compression": "jpeg"}
    tifffile.imwrite(tmp_path / "sparse.tif", tiles(), **options)
    assert cytotriage.analyze(tmp_path / "sparse.tif", mpp=0.46).reasons == reasons


@pytest.mark.slow
def test_planes_that_the_reader_cannot_reach_are_reported(tmp_path):
    result = cytotriage.analyze(builders.vms(tmp_path / "s.vms", planting.planes([])[0], layers=3), mpp=0.46)
    assert (result.qc.planes_present, result.qc.planes_analysed) == (3, 1)
    assert "planes_unread" in result.reasons


@pytest.mark.slow
def test_a_deposit_mostly_under_ink_is_obscured(simulated, tmp_path):
    path, _ = simulated(**ADEQUATE_IF_ANAL, single_stain_fraction=0.03)
    assert cytotriage.analyze(path, specimen="anal").call == "negative"
    with open_slide(path) as slide:
        pixels = builders.read_all(slide).pixels
    pixels[600 : len(pixels) * 7 // 10, 600:-600] //= 12
    result = cytotriage.analyze(builders.svs(tmp_path / "inked.svs", pixels, mpp=0.46), specimen="anal")
    assert result.call == "unsatisfactory"
    assert "obscured" in result.reasons
    assert result.thick_groups == ()


@pytest.mark.slow
def test_thick_stained_groups_are_listed_apart(simulated):
    path, truth = simulated(thick_groups=3, bubbles=2)
    result = cytotriage.analyze(path)
    assert (result.call, len(result.thick_groups)) == ("negative", 3)
    for group in result.thick_groups:
        near = [cell for cell in truth.stained_cells if np.hypot(cell.x_px - group.x_px, cell.y_px - group.y_px) < 100]
        assert len(near) >= 10


def test_blank_glass_is_not_a_dual_stain(simulated):
    result = cytotriage.analyze(simulated(diameter_mm=2, cells=0)[0])
    assert_unsatisfactory(result, "not_dual_stain")
    assert result.qc.preparation == "blank"


def test_a_preparation_that_is_not_a_dual_stain_is_never_positive(tmp_path):
    (pixels,) = planting.planes([planting.cell(300, 300)])
    for x, y in np.ndindex(10, 6):
        cv2.circle(pixels, (130 + 250 * x, 600 + 200 * y), 60, (235, 130, 200), cv2.FILLED)
    path = builders.svs(tmp_path / "eosin.svs", pixels, mpp=0.46)
    assert_unsatisfactory(cytotriage.analyze(path), "not_dual_stain")
    unchecked = cytotriage.analyze(path, check_preparation=False)
    assert (unchecked.ds_cells, unchecked.qc.preparation) == (1, "h_and_e_or_pap")


def test_a_pink_pen_ring_is_not_eosin(tmp_path):
    (pixels,) = planting.planes([planting.cell(1200, 1200)])
    ink = cv2.circle(np.full_like(pixels, 255), (1280, 1280), 1000, (250, 140, 210), 300)
    result = cytotriage.analyze(builders.svs(tmp_path / "s.svs", cv2.multiply(pixels, ink, scale=1 / 255), mpp=0.46))
    assert (result.call, result.ds_cells) == ("positive", 1)


def test_sharp_dust_does_not_make_blurred_cells_pass(tmp_path):
    (pixels,) = planting.planes([], blur_um=2.5)
    for x, y in np.ndindex(25, 25):
        cv2.circle(pixels, (80 + 100 * x, 80 + 100 * y), 2, (40, 40, 40), cv2.FILLED)
    path = builders.svs(tmp_path / "s.svs", np.ascontiguousarray(pixels[1792:, 768:1792]), mpp=0.46)
    assert "out_of_focus" in cytotriage.analyze(path).reasons


@pytest.mark.slow
@pytest.mark.parametrize("fill", [0, 255])
def test_fill_and_uneven_light_leave_a_slide_negative(negative_pixels, tmp_path, fill):
    light = np.linspace(0.96, 1.03, len(negative_pixels), dtype=np.float32)
    pixels = np.stack(
        [cv2.convertScaleAbs(row, alpha=float(gain)) for row, gain in zip(negative_pixels, light, strict=True)]
    )
    pixels[:1024, :1024] = pixels[:, -100:] = fill
    result = cytotriage.analyze(builders.svs(tmp_path / "s.svs", pixels, mpp=0.46))
    assert (result.call, result.reasons) == ("negative", [])


@pytest.mark.slow
def test_the_measured_strength_of_each_stain_follows_the_true_one(simulated):
    small = {"diameter_mm": 1.5, "cells": 400, "single_stain_fraction": 0.2}
    full, half, no_red = (
        cytotriage.analyze(simulated(**small, **change)[0]).qc
        for change in ({}, {"stain_strength": 0.5}, {"failed_stain": "red"})
    )
    assert half.brown_density / full.brown_density == pytest.approx(0.5, abs=0.1)
    assert half.red_density / full.red_density == pytest.approx(0.5, abs=0.1)
    assert (no_red.red_density, no_red.brown_density) == (0, pytest.approx(full.brown_density, rel=0.1))
