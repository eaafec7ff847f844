"""Covers a simulated deposit with real fields, side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.slides.simulator.cells import CellKind, CellMaker, SimulatedCell
from cytotriage.slides.simulator.real_fields import Backdrop, Field, FieldCell
from cytotriage.slides.simulator.spec import SlideSpec

SQUARE_UM = 220.0
# Unstained squares are reused, which is what makes a slide quick to draw.
_VARIANTS = 200


@dataclass(frozen=True, eq=False)
class Square:
    backdrop: Backdrop
    cells: Sequence[SimulatedCell]


def square_side_px(mpp: float) -> int:
    return round(SQUARE_UM / mpp) | 1


def cover_deposit(
    spec: SlideSpec, fields: Sequence[Field], maker: CellMaker, suits_ds_cell: Callable[[complex], bool]
) -> list[tuple[Square, complex]]:
    """Places, here and for `suits_ds_cell`, are in pixels from the deposit's centre."""
    if spec.cells is not None:
        raise RefusedError(Refusal.BAD_INPUT, "Real fields decide how many cells there are. Give a diameter instead.")
    rng, side_px = maker.rng, square_side_px(spec.mpp)
    # In squares, so that their corners lie inside. A whole number leaves the outline no long straight edge.
    reach = int(spec.deposit_um / SQUARE_UM / 2 - 0.71)
    steps = range(-reach, reach + 1)
    places = [complex(x, y) * side_px for x, y in product(steps, steps) if abs(complex(x, y)) <= reach]
    usable = [field for field in fields if field.is_counted and field.cells]
    if not usable:
        raise RefusedError(Refusal.BAD_INPUT, "None of the real fields has all its squamous cells labelled")
    variants = [_square(usable[index], {}, maker) for index in rng.integers(len(usable), size=_VARIANTS)]
    squares = [variants[index] for index in rng.integers(len(variants), size=len(places))]

    stainable = [(index, cell) for index, square in enumerate(squares) for cell in _stainable(square.backdrop)]
    each_single_stain = round(sum(len(square.cells) for square in squares) * spec.single_stain_fraction / 2)
    kinds = [CellKind.DUAL] * spec.ds_cells + [CellKind.BROWN_ONLY, CellKind.RED_ONLY] * each_single_stain
    if len(kinds) > len(stainable):
        cause = (
            f"{len(kinds):,} cells are to be stained, but the real fields on this deposit outline {len(stainable):,}"
        )
        raise RefusedError(Refusal.BAD_INPUT, f"{cause}. Ask for fewer, or for a larger deposit.")
    # Small cells are few in these fields, and are those that matter most.
    weights = np.array([1.0 if cell.is_squamous else 4.0 for _, cell in stainable])
    drawn = np.argsort(rng.exponential(1 / weights)).tolist()  # a weighted draw without replacement
    suited = [suits_ds_cell(place) for place in places]
    duals = sorted(drawn, key=lambda each: not suited[stainable[each][0]])[: spec.ds_cells]
    chosen = [*dict.fromkeys(duals + drawn)][: len(kinds)]
    kinds_by_square: dict[int, dict[FieldCell, CellKind]] = {}
    for (index, cell), kind in zip((stainable[each] for each in chosen), kinds, strict=True):
        kinds_by_square.setdefault(index, {})[cell] = kind
    for index, stains in kinds_by_square.items():
        squares[index] = _square(squares[index].backdrop.field, stains, maker)
    return [*zip(squares, places, strict=True)]


def _square(field: Field, kinds: dict[FieldCell, CellKind], maker: CellMaker) -> Square:
    backdrop = Backdrop(field, field.size_um / 2, int(maker.rng.integers(4)) * np.pi / 2)
    cells = [
        backdrop.stained(cell, kinds[cell], maker) if cell in kinds else backdrop.unstained(cell)
        for cell in field.cells
        if _is_inside(cell.position_um - backdrop.centre_um)
    ]
    return Square(backdrop, cells)


def _stainable(backdrop: Backdrop) -> list[FieldCell]:
    return [cell for cell in backdrop.field.outlined if all(map(_is_inside, cell.outline_um - backdrop.centre_um))]


def _is_inside(offset_um: complex) -> bool:
    return max(abs(offset_um.real), abs(offset_um.imag)) < SQUARE_UM / 2
