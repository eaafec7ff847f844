"""The same pixels give the same result in every vendor's layout, and a hole in the deposit is never passed over."""

import math

import cv2
import numpy as np
import pytest

import cytotriage
from cytotriage.slides import open_slide
from tests.slides.builders import read_all, shrunk, tiff
from tests.slides.vendor_builders import Area, Glass, philips, ventana

pytestmark = pytest.mark.slow
DP_200 = {"tile_px": 512, "directions": ("LEFT", "UP")}


def is_glass(column, row, tile):
    return tile.min() > 200


def in_black(path, pixels):
    framed = np.pad(pixels, [(0, 2300), (0, 2300), (0, 0)])
    return tiff(path, framed, shrunk(framed, 2), shrunk(framed, 4), tile=(512, 512))


LAYOUTS = {
    "dp-200": lambda path, pixels: ventana(path, Area(Glass.of(pixels), (0, 0, 24), (0, 10)), mirrored=True, **DP_200),
    "ventana-skips-glass": lambda path, pixels: ventana(
        path, Area(Glass.of(pixels)), skip=is_glass, fill_skipped=False, **DP_200
    ),
    "philips-skips-glass": lambda path, pixels: philips(path, Glass.of(pixels), tile_px=512, skip=is_glass),
    "black-fill": in_black,
}


@pytest.fixture(scope="module")
def base(small_positive):
    with open_slide(small_positive[0]) as slide:
        return read_all(slide).pixels, cytotriage.analyze(small_positive[0])


@pytest.mark.parametrize("write", LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_gives_the_ndpis_result(base, tmp_path, write):
    pixels, expected = base
    result = cytotriage.analyze(write(tmp_path / "a.tif", pixels))
    assert (result.call, result.reasons, result.ds_cells) == (expected.call, expected.reasons, expected.ds_cells)
    assert result.qc.squamous_cells == pytest.approx(expected.qc.squamous_cells, rel=0.1)
    for cell in expected.cells:
        assert min(math.dist((cell.x_px, cell.y_px), (found.x_px, found.y_px)) for found in result.cells) <= 3


@pytest.mark.parametrize(("fill_skipped", "reason"), [(False, "damaged"), (True, "deposit_clipped")])
def test_a_skipped_tile_in_the_deposit_is_not_taken_for_glass(base, tmp_path, fill_skipped, reason):
    area, hole = Area(Glass.of(base[0]), (24,)), lambda *tile: tile[:2] == (3, 3)
    result = cytotriage.analyze(ventana(tmp_path / "a.bif", area, skip=hole, fill_skipped=fill_skipped, **DP_200))
    assert reason in result.reasons
    assert any(
        each.cause == "missing" and math.dist((each.x_px, each.y_px), (1720, 1792)) < 256
        for each in result.unread_areas
    )


def test_black_ink_on_the_deposits_rim_is_a_place_to_view(base, tmp_path):
    pixels, expected = base
    centre_px, radius_px = len(pixels) // 2, round(750 / expected.slide.mpp)
    blot_px = (centre_px + round((radius_px + 230) / math.sqrt(2)),) * 2
    inked = cv2.circle(pixels.copy(), blot_px, 330, (0, 0, 0), cv2.FILLED)
    result = cytotriage.analyze(tiff(tmp_path / "a.tif", inked, shrunk(inked, 2), shrunk(inked, 4), tile=(512, 512)))
    places = *result.thick_groups, *result.unread_areas
    assert any(math.dist((each.x_px, each.y_px), blot_px) < 100 for each in places)
