"""Slides with plain round cells exactly where a test wants them."""

import numpy as np

from cytotriage.slides.simulator import CellKind, SlideSpec
from cytotriage.slides.simulator.cells import SimulatedCell
from cytotriage.slides.simulator.layout import CellGroup, DepositLayout
from cytotriage.slides.simulator.painter import Painter
from cytotriage.slides.simulator.shapes import SHAPE_MPP, Shape


def cell(x_px, y_px, *, brown=0.5, red=0.9, diameter_um=24, nucleus_um=9, z_um=0.0):
    rows, columns = np.mgrid[-120:121, -120:121]
    across_um = 2 * np.hypot(rows, columns) * SHAPE_MPP
    shape = Shape.from_masks(across_um <= diameter_um, across_um <= nucleus_um, np.ones(rows.shape))
    amounts = np.array([[0.1, 0.3 if red else 0.6], [brown, brown / 2], [0, red]])
    return CellGroup([SimulatedCell(shape, CellKind.DUAL, amounts, 0)], z_um), complex(x_px, y_px)


def unstained(x_px, y_px):
    return cell(x_px, y_px, brown=0, red=0, diameter_um=44, nucleus_um=7)


def planes(cells, **spec):
    """The pixels of each focal plane, 2,560 px square by default."""
    spec = SlideSpec(**{"diameter_mm": 1} | spec)
    counterstained = [unstained(x, y) for x in range(900, 1700, 150) for y in range(1900, 2400, 150)]
    painter = Painter(spec, DepositLayout([*cells, *counterstained], []))
    return [painter.band(plane, 0, spec.side_px) for plane in range(spec.planes)]
