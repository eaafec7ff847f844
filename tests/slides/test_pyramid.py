"""The screen reads a lower level, so one that shows something else would hide cells."""

import numpy as np
import pytest

from cytotriage import analyze
from cytotriage.detection.geometry import COARSE_PX, downsample_for
from cytotriage.slides import Box, open_slide
from cytotriage.slides.formats.pyramid import ANALYSED_UP_TO_MPP
from cytotriage.slides.scaling import LEVEL_TOLERANCE
from tests.slides.builders import aperio_jpeg_2000, difference, ndpi, picture, read_all, shrunk, svs, tiff, zero_segment
from tests.slides.test_jpeg_2000 import with_chroma_halved

PIXELS = picture(512, 512, grain_px=64)
LOWER = shrunk(PIXELS, 4)


@pytest.fixture(scope="module")
def scan(small_positive):
    with open_slide(small_positive[0]) as slide:
        return read_all(slide).pixels[512:2560, 512:2560]


@pytest.mark.parametrize("lower", [LOWER[..., ::-1], LOWER[::-1], np.full_like(LOWER, 230), LOWER // 2])
def test_a_lower_level_that_shows_something_else_is_damage_once(tmp_path, lower):
    with open_slide(tiff(tmp_path / "a.tif", PIXELS, lower)) as slide:
        found = [box for top in range(0, 512, 100) for box in slide.check(range(top, top + 100)).damaged]
        assert found == [slide.info.bounds]


def test_cells_show_a_blank_level_but_a_shifted_and_unfiltered_one_is_no_damage(tmp_path, scan):
    for lower, is_damaged in (np.roll(scan[::4, ::4], 1, (0, 1)), False), (np.full((512, 512, 3), scan[0, 0]), True):
        with open_slide(tiff(tmp_path / "a.tif", scan, lower)) as slide:
            assert bool(slide.verify().damaged) == is_damaged


def test_padded_levels_lose_no_cell(tmp_path, scan):
    padded = np.pad(shrunk(scan, 4), ((0, 128), (0, 128), (0, 0)), "edge")
    expected = analyze(tiff(tmp_path / "a.tif", scan))
    assert expected.ds_cells > 1
    assert analyze(tiff(tmp_path / "b.tif", scan, padded)).cells == expected.cells


def test_every_level_that_the_screen_may_read_is_tested():
    coarsest_mpp = max(mpp * downsample_for(mpp) * COARSE_PX for mpp in np.linspace(0.095, 1.05, 2000))
    assert coarsest_mpp * LEVEL_TOLERANCE <= ANALYSED_UP_TO_MPP


DOTTED = np.full((512, 512, 3), 200, np.uint8)
DOTTED[np.ix_(*[np.arange(512) % 16 // 4 == 1] * 2)] = 200, 60, 120  # each dot is one pixel of the level at 4
ALL_OF_LOWER = [Box(0, 0, 128, 128)]


def halved_jpeg_2000(path, pixels):
    return aperio_jpeg_2000(path, pixels, shrunk(pixels, 4), encode=with_chroma_halved, compression=33003)


@pytest.mark.parametrize("write", [svs, halved_jpeg_2000])
def test_a_sharp_read_has_the_colour_that_a_lower_level_blurs(tmp_path, write):
    with open_slide(write(tmp_path / "a.svs", DOTTED)) as slide:
        usual, sharp = (
            read(ALL_OF_LOWER, downsample=4)[0].pixels[1::4, 1::4] for read in (slide.read, slide.read_sharp)
        )
    assert difference(sharp, DOTTED[4::16, 4::16]) < 15 < difference(usual, DOTTED[4::16, 4::16])


@pytest.mark.parametrize(
    ("write", "downsample"),
    [
        (lambda folder: ndpi(folder / "a.ndpi", DOTTED), 4),
        (lambda folder: tiff(folder / "a.tif", DOTTED, shrunk(DOTTED, 4), subsampling=(1, 1)), 4),
        (lambda folder: aperio_jpeg_2000(folder / "a.svs", DOTTED, shrunk(DOTTED, 4)), 4),
        (lambda folder: svs(folder / "a.svs", DOTTED), 8),
    ],
)
def test_a_level_whose_colour_is_fine_enough_is_read_as_it_is(tmp_path, write, downsample):
    with open_slide(write(tmp_path)) as slide:
        usual, sharp = (read(ALL_OF_LOWER, downsample=downsample)[0] for read in (slide.read, slide.read_sharp))
    assert np.array_equal(usual.pixels, sharp.pixels)


def test_a_sharp_read_shows_the_lower_level_where_the_finer_is_damaged(tmp_path):
    with open_slide(zero_segment(svs(tmp_path / "a.svs", DOTTED), 0)) as slide:
        usual, sharp = (read(ALL_OF_LOWER, downsample=4)[0].pixels for read in (slide.read, slide.read_sharp))
    assert np.array_equal(usual[:64, :64], sharp[:64, :64])
    assert not np.array_equal(usual[64:], sharp[64:])
