"""Stitching of camera images that are stored side by side."""

from contextlib import ExitStack

import numpy as np
import pytest

from cytotriage.slides import Box
from cytotriage.slides.decoding.mosaic_level import MosaicLevel, Pieces
from cytotriage.slides.decoding.segment_level import ABSENT, LOST
from cytotriage.slides.opening import read_layout
from cytotriage.slides.source import open_files
from tests.slides.builders import mask_of, picture, tiff

GLASS = picture(300, 240)
TARGETS = [(0, 0), (100, 3), (2, 110), (172, 112)]
BACKGROUND = (1, 2, 3)


@pytest.fixture
def mosaic(tmp_path):
    cameras = [GLASS[y : y + 128, x : x + 128] for x, y in TARGETS]
    path = tiff(tmp_path / "a.tif", np.vstack([np.hstack(cameras[:2]), np.hstack(cameras[2:])]), compression="zlib")
    with ExitStack() as files:
        ((_, stored),) = read_layout(open_files([path], files)).images
        sources = np.array([(0, 0), (128, 0), (0, 128), (128, 128)])
        yield MosaicLevel(stored, Pieces(sources, np.array(TARGETS), np.full((4, 2), 128)), (300, 240), BACKGROUND)


def covered(*indices):
    return mask_of([Box(*TARGETS[index], 128, 128) for index in indices], GLASS.shape)


def test_any_box_shows_the_glass_and_gaps_are_unscanned(mosaic):
    seen = np.pad(covered(0, 1, 2, 3), 20)
    expected = np.where(seen[..., None], np.pad(GLASS, [(20, 20), (20, 20), (0, 0)]), BACKGROUND)
    boxes = [Box(-20, -20, 340, 280), Box(5, 5, 20, 20), Box(90, 100, 60, 25), Box(250, 0, 10, 10)]
    for (x, y, width, height), region in zip(boxes, mosaic.cut(boxes, 1), strict=True):
        part = np.s_[y + 20 : y + 20 + height, x + 20 : x + 20 + width]
        assert np.array_equal(region.pixels, expected[part])
        assert region.unscanned is None if seen[part].all() else np.array_equal(region.unscanned, ~seen[part])


def test_a_skipped_piece_hides_nothing_and_damage_is_not_painted_over(mosaic):
    mosaic.lengths[0] = LOST, ABSENT
    (region,) = mosaic.cut([mosaic.extent()], 1)
    assert np.array_equal(region.unscanned, ~covered(0, 2, 3))
    assert np.array_equal(region.damaged, covered(0))
    assert (region.pixels[region.unscanned | region.damaged] == BACKGROUND).all()


@pytest.mark.parametrize("band_px", [7, 120, 1000])
def test_bands_report_each_defect_once_and_in_place(mosaic, band_px):
    mosaic.lengths[1] = ABSENT, LOST
    bands = [mosaic.check(range(top, top + band_px)) for top in range(0, 240, band_px)]
    assert [box for band in bands for box in band.damaged] == [Box(172, 112, 128, 128)]
    assert [box for band in bands for box in band.absent] == [Box(2, 110, 128, 128)]
