"""Coverage of full-size deposits, from drawn maps."""

import numpy as np
import pytest

from cytotriage.detection.colours import SlideColours
from cytotriage.detection.deposit import coverage
from cytotriage.detection.screen import Maps

SQUARES_A_MM = 34
ROWS, COLUMNS = np.mgrid[:720, :720]
DEPOSIT = np.hypot(ROWS - 360, COLUMNS - 360) < 10 * SQUARES_A_MM


def drawn_maps(cell_share=0.5):
    content = (DEPOSIT & (np.random.default_rng(0).random(DEPOSIT.shape) < cell_share)) * np.uint8(200)
    return Maps(np.full((720, 720, 3), 230, np.uint8), content, *np.zeros((10, 720, 720), np.uint8))


def clipped(maps):
    return coverage.find_clipping(maps.content, coverage.unscanned_squares(maps, SlideColours((230,) * 3))).fraction


def leave_out(maps, where, fill):
    maps.content[where] = 0
    layer, value = {"absent": (maps.unscanned, 255), "white": (maps.picture, 255), "black": (maps.opaque, 255)}[fill]
    layer[where] = value
    if fill == "black":
        maps.picture[where] = 0


@pytest.mark.parametrize("fill", ["absent", "white", "black"])
@pytest.mark.parametrize("cell_share", [0.5, 0.08])
@pytest.mark.parametrize("edge", [640, 530])
def test_a_cut_off_cap_is_estimated(edge, cell_share, fill):
    maps = drawn_maps(cell_share)
    leave_out(maps, edge <= COLUMNS, fill)
    assert clipped(maps) == pytest.approx(DEPOSIT[:, edge:].sum() / DEPOSIT.sum(), rel=0.6)


@pytest.mark.parametrize("fill", ["absent", "white"])
@pytest.mark.parametrize("hole", [np.s_[200:336, 200:336], np.s_[:, 300:320], np.s_[300:400, 560:]], ids=str)
def test_holes_lanes_and_notches_count_in_full(hole, fill):
    maps = drawn_maps()
    leave_out(maps, hole, fill)
    assert clipped(maps) == pytest.approx(DEPOSIT[hole].sum() / DEPOSIT.sum(), rel=0.25)


@pytest.mark.parametrize("fill", ["absent", "white", "black"])
def test_fill_and_lines_around_a_whole_deposit_are_harmless(fill):
    maps = drawn_maps()
    maps.content[:2] = maps.content[:, -2:] = maps.content[:, 13:16] = 255
    leave_out(maps, COLUMNS < 14, fill)
    assert clipped(maps) < 0.001
