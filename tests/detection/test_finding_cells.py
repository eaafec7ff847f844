import numpy as np
import pytest
import tifffile

import cytotriage
from benchmarks.matching import match
from cytotriage.detection import screen
from cytotriage.detection.geometry import BAND_PX, TILE_PX
from cytotriage.slides import open_slide
from tests import planting
from tests.slides import builders


def analyze_planted(tmp_path, cells, **options):
    return cytotriage.analyze(builders.ndpi(tmp_path / "s.ndpi", *planting.planes(cells), mpp=0.46), **options)


def assert_found(result, places_px):
    found = sorted((cell.x_px, cell.y_px) for cell in result.cells)
    assert len(found) == len(places_px), found
    for place in places_px:
        assert min(np.hypot(*np.subtract(place, at)) for at in found) <= 4, (place, found)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"suffix": ".svs"},
        {"scanner": "hamamatsu", "stain_strength": 0.5},
        {"preparation": "surepath", "cells": 800},
        *({"mpp": mpp} for mpp in (0.1, 0.23, 0.33, 0.5, 0.7, 1.0)),
    ],
    ids=str,
)
def test_planted_cells_are_found_in_any_format_and_pixel_size(simulated, changes):
    path, truth = simulated(
        **{"diameter_mm": 1.2, "cells": 250, "ds_cells": 20, "single_stain_fraction": 0.1} | changes
    )
    result = cytotriage.analyze(path)
    found = match(truth.ds_cells, result.cells, truth.spec.mpp)
    assert result.call == "positive"
    assert len(found) >= 18
    assert result.ds_cells - len(found) <= 1
    assert result.qc.squamous_cells == pytest.approx(truth.squamous_cells, rel=0.2)
    assert result.qc.out_of_focus_fraction < 0.1
    scores = [cell.score for cell in result.cells + result.candidates]
    assert scores == sorted(scores, reverse=True)
    assert result.cells[-1].score >= result.model.threshold > result.candidates[0].score


@pytest.mark.parametrize("exhaustive", [False, True])
def test_a_cell_on_a_border_counts_once(tmp_path, exhaustive):
    places = [(TILE_PX + step, 200 + 90 * index) for index, step in enumerate(range(-4, 5))]
    places += [(700 + 90 * index, BAND_PX + step) for index, step in enumerate(range(-4, 5))]
    places += [(5 * TILE_PX, BAND_PX), (14, 1000), (2000, 2545)]
    assert_found(analyze_planted(tmp_path, [planting.cell(*at) for at in places], exhaustive=exhaustive), places)


def test_touching_cells_count_separately_and_share_a_tile(tmp_path):
    places = [(500, 500), (526, 500), (513, 523)]
    result = analyze_planted(tmp_path, [planting.cell(*at, diameter_um=13, nucleus_um=9) for at in places])
    assert_found(result, places)
    assert result.positive_tiles == 1


@pytest.mark.parametrize("exhaustive", [False, True])
def test_a_cell_with_a_large_nucleus_or_over_other_nuclei_counts_once(tmp_path, exhaustive):
    large = {(TILE_PX, 300 + 200 * index): nucleus_um for index, nucleus_um in enumerate((16, 20, 24))}
    cells = [planting.cell(*at, diameter_um=size + 10, nucleus_um=size) for at, size in large.items()]
    covering = [(900 + 200 * index, 500) for index in range(4)]
    for (x, y), apart_px in zip(covering, (12, 16, 20, 26), strict=True):
        cells += [planting.cell(x, y, diameter_um=36, nucleus_um=11), planting.unstained(x + apart_px, y)]
    assert_found(analyze_planted(tmp_path, cells, exhaustive=exhaustive), [*large, *covering])


def test_the_two_stains_in_neighbouring_cells_are_not_a_dual_stained_cell(tmp_path):
    cells = [
        planting.cell(500, 500, red=0, diameter_um=40),
        planting.cell(556, 500, brown=0),
        planting.cell(900, 500, red=0, diameter_um=50),
        planting.cell(948, 500, brown=0),
    ]
    result = analyze_planted(tmp_path, cells)
    assert result.cells == ()
    assert sorted(cell.x_px for cell in result.candidates) == pytest.approx([500, 556, 900, 948], abs=4)
    assert result.qc.red_nuclei == 0  # red so near to brown may be crystals, so it does not verify the stain


def test_one_small_faint_cell_far_from_the_deposit_makes_a_borderline_positive(tmp_path):
    result = analyze_planted(tmp_path, [planting.cell(2300, 170, brown=0.15, red=0.35, diameter_um=12, nucleus_um=8)])
    assert_found(result, [(2300, 170)])
    assert (result.call, result.borderline) == ("positive", True)
    assert "too_few_cells" in result.reasons


@pytest.mark.parametrize("brown", [0.5, 0])
def test_a_thin_brown_rim_is_seen_on_top_of_a_squamous_cell(tmp_path, brown):
    sizes_um = {(300 + 400 * index, 500): nucleus_um for index, nucleus_um in enumerate((8, 10, 12, 14, 18))}
    cells = [planting.cell(*at, brown=brown, diameter_um=size + 2, nucleus_um=size) for at, size in sizes_um.items()]
    result = analyze_planted(tmp_path, cells + [planting.unstained(x + 30, y) for x, y in sizes_um])
    assert_found(result, [*sizes_um] if brown else [])


def test_a_cell_on_several_planes_counts_once_on_its_sharpest(tmp_path):
    cells = [planting.cell(400 + 300 * index, 600, z_um=z_um) for index, z_um in enumerate((-3, 0, 3))]
    path = builders.ndpi(tmp_path / "s.ndpi", *planting.planes(cells, planes=3), mpp=0.46, planes_z_um=(-3, 0, 3))
    result = cytotriage.analyze(path)
    assert [cell.z_um for cell in sorted(result.cells, key=lambda cell: cell.x_px)] == [-3, 0, 3]
    assert (result.qc.planes_present, result.qc.planes_analysed) == (3, 3)


def test_a_cell_that_only_one_outer_plane_shows_is_found(tmp_path):
    without, with_cell = planting.planes([]) + planting.planes([planting.cell(700, 600)])
    path = builders.ndpi(tmp_path / "s.ndpi", without, without, with_cell, mpp=0.46, planes_z_um=(-3, 0, 3))
    assert [cell.z_um for cell in cytotriage.analyze(path).cells] == [3]


def test_a_slide_with_no_pyramid_gives_the_same_cells(tmp_path):
    (pixels,) = planting.planes([planting.cell(700, 600), planting.cell(2400, 1500)])
    tifffile.imwrite(tmp_path / "flat.tif", pixels[:2501, :2477], tile=(256, 256), compression="jpeg")
    assert_found(cytotriage.analyze(tmp_path / "flat.tif", mpp=0.46), [(700, 600), (2400, 1500)])


def test_a_cell_past_the_width_of_any_jpeg_is_found(tmp_path):
    (pixels,) = planting.planes([planting.cell(2000, 130)])
    wide = np.concatenate([np.tile(pixels[:256, :1024], (1, 66, 1)), pixels[:256, 512:]], axis=1)
    result = cytotriage.analyze(builders.ndpi(tmp_path / "wide.ndpi", wide, mpp=0.46))
    assert_found(result, [(66 * 1024 + 2000 - 512, 130)])


@pytest.mark.slow
def test_exhaustive_scoring_finds_no_more_than_the_screen(small_positive):
    screened, exhaustive = (cytotriage.analyze(small_positive[0], exhaustive=flag) for flag in (False, True))
    assert (screened.exhaustive, exhaustive.exhaustive) == (False, True)
    assert len(match(exhaustive.cells, screened.cells, 0.46)) == exhaustive.ds_cells > 0


def test_small_faint_cells_on_blue_ones_are_found_although_the_coarse_level_shows_them_grey(tmp_path):
    places = [(200 + 403 * column, 200 + 405 * row) for column in range(5) for row in range(4)]
    faint = [planting.cell(*at, brown=0.15, red=0.35, diameter_um=12, nucleus_um=7) for at in places]
    beneath = [planting.unstained(x + 30, y) for x, y in places]
    result = cytotriage.analyze(builders.svs(tmp_path / "s.svs", *planting.planes(beneath + faint, scanner="muted")))
    assert not result.exhaustive
    assert_found(result, places)


@pytest.mark.slow
def test_a_hit_in_the_audit_runs_the_slide_again_exhaustively(simulated, monkeypatch):
    path, truth = simulated(ds_cells=300)
    monkeypatch.setattr(screen, "_darkest_without_chromogen", lambda *_: np.zeros(256, np.uint8))
    result = cytotriage.analyze(path)
    assert result.exhaustive
    assert 0 < result.screen_missed_cells < 100
    assert len(match(truth.ds_cells, result.cells, 0.46)) > 270


@pytest.mark.slow
def test_the_result_does_not_depend_on_the_number_of_threads(small_positive, monkeypatch):
    results = []
    for cores in 1, 6:
        monkeypatch.setattr("cv2.getNumberOfCPUs", lambda cores=cores: cores)
        results.append(cytotriage.analyze(small_positive[0]).to_json())
    assert results[0] == results[1]


def test_a_result_names_the_slides_checksum(small_positive):
    with open_slide(small_positive[0]) as slide:
        assert cytotriage.analyze(small_positive[0]).slide_sha256 == slide.verify().sha256
