"""Stains cells, arranges them in groups, and turns them into optical density."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.slides.simulator import shapes
from cytotriage.slides.simulator.shapes import SHAPE_MPP, Shape
from cytotriage.slides.simulator.stains import Palette

HAEMATOXYLIN, BROWN, RED = range(3)
CYTOPLASM, NUCLEUS = range(2)
MATURE_DIAMETER_UM = 30


class CellKind(StrEnum):
    UNSTAINED = "unstained"
    DUAL = "dual"
    BROWN_ONLY = "brown_only"
    RED_ONLY = "red_only"
    NEUTROPHIL = "neutrophil"
    STAINED_NEUTROPHIL = "stained_neutrophil"
    DEBRIS = "debris"

    @property
    def is_epithelial(self) -> bool:
        return self in {CellKind.UNSTAINED, CellKind.DUAL, CellKind.BROWN_ONLY, CellKind.RED_ONLY}

    @property
    def has_brown(self) -> bool:
        return self in {CellKind.DUAL, CellKind.BROWN_ONLY}

    @property
    def has_red(self) -> bool:
        return self in {CellKind.DUAL, CellKind.RED_ONLY}


@dataclass(frozen=True, eq=False)
class SimulatedCell:
    shape: Shape
    kind: CellKind
    amounts: Floats
    """Density of each stain (rows) in cytoplasm and nucleus (columns)."""
    turn_radians: float
    position_um: complex = 0j
    """The position of the nucleus, as x + iy."""
    tint: Floats | float = 1.0
    """Multiplies the density of R, G and B (rows) in cytoplasm and nucleus (columns)."""

    @property
    def is_squamous(self) -> bool:
        return self.kind.is_epithelial and self.shape.is_squamous

    def moved(self, by_um: complex) -> Self:
        return replace(self, position_um=self.position_um + by_um)


@dataclass(frozen=True)
class ShapeLibrary:
    epithelial: Sequence[Shape]
    neutrophils: Sequence[Shape]
    bare_nuclei: Sequence[Shape]
    sheets: Sequence[Shape]
    grain: Floats | None = None
    """The texture of real brown and real red, for stained cells."""

    @classmethod
    def build(cls, rng: np.random.Generator, real: Sequence[Shape] = (), *, drawn: int = 0) -> Self:
        epithelial = [*real, *(shapes.draw_epithelial(rng, mature=index % 4 == 0) for index in range(drawn))]
        others = max(30, drawn // 8)
        return cls(
            epithelial,
            [shapes.draw_neutrophil(rng) for _ in range(others)],
            [shapes.draw_bare_nucleus(rng) for _ in range(others)],
            [shapes.draw_sheet(rng) for _ in range(others // 3)],
        )

    @cached_property
    def mature(self) -> Sequence[Shape]:
        return [shape for shape in self.epithelial if shape.diameter_um >= MATURE_DIAMETER_UM] or self.epithelial

    @cached_property
    def small(self) -> Sequence[Shape]:
        return [shape for shape in self.epithelial if shape.diameter_um < MATURE_DIAMETER_UM] or self.epithelial


def random_direction(rng: np.random.Generator) -> complex:
    return complex(np.exp(2j * np.pi * rng.random()))


@dataclass(frozen=True)
class CellMaker:
    library: ShapeLibrary
    palette: Palette
    rng: np.random.Generator

    def pick(self, options: Sequence[Shape]) -> Shape:
        return options[int(self.rng.integers(len(options)))]

    def cell(self, kind: CellKind, shape: Shape | None = None) -> SimulatedCell:
        """Makes one stained or unstained cell. Stained cells have any shape; 4 in 5 unstained ones are mature."""
        if shape is None:
            if kind is CellKind.DEBRIS:
                shape = self.pick(self.library.bare_nuclei)
            elif not kind.is_epithelial:
                shape = self.pick(self.library.neutrophils)
            elif kind is CellKind.UNSTAINED:
                shape = self.pick(self.library.mature if self.rng.random() < 0.8 else self.library.small)
            else:
                shape = self.pick(self.library.epithelial)
        if self.library.grain is not None and (kind.has_brown or kind.has_red):
            shape = shape.grained(self.library.grain, self.rng)
        return SimulatedCell(shape, kind, self.amounts(kind), self.rng.uniform(0, 2 * np.pi))

    def amounts(self, kind: CellKind) -> Floats:
        uniform, strength = self.rng.uniform, self.palette.strength
        amounts = np.zeros((3, 2))
        amounts[HAEMATOXYLIN] = uniform(0.05, 0.18), uniform(0.35, 0.85)
        amounts[HAEMATOXYLIN] *= self.palette.counterstain
        amounts[BROWN:] = np.array([[self.palette.background], [self.palette.red_background]]) * uniform(0.6, 1.2)
        if kind.has_brown:
            # p16 lies in the nucleus too.
            amounts[BROWN] += strength * uniform(0.25, 0.75) * np.array([1, uniform(0.1, 1.0)])
        if kind.has_red:
            amounts[RED, NUCLEUS] = strength * uniform(0.55, 1.2)
            amounts[HAEMATOXYLIN, NUCLEUS] *= uniform(0.2, 0.7)
        if kind is CellKind.STAINED_NEUTROPHIL:
            # Their own enzymes develop either chromogen; the worst case looks dual-stained but for its lobes.
            style = self.rng.random()
            amounts[BROWN if style < 0.7 else RED] += strength * uniform(0.3, 0.9) * np.array([1, 0.5])
            if style < 0.2:
                amounts[RED, NUCLEUS] = strength * uniform(0.4, 1.0)
        return amounts

    def cluster(self, kinds: Sequence[CellKind]) -> list[SimulatedCell]:
        """Touching and overlapping cells whose nuclei at most touch. The first lies at the origin."""
        if self.rng.random() < 0.2 and len(kinds) > 3 and len({kind.has_brown for kind in kinds}) == 1:
            return self._sheet(kinds)
        options = self.library.small if self.rng.random() < 0.75 else self.library.epithelial
        cells = [self.cell(kinds[0], self.pick(options))]
        for kind in kinds[1:]:
            cell, neighbour = self.cell(kind, self.pick(options)), cells[self.rng.integers(len(cells))]
            distance_um = (cell.shape.diameter_um + neighbour.shape.diameter_um) / 2 * self.rng.uniform(0.6, 1.0)
            direction = random_direction(self.rng)
            cell = cell.moved(neighbour.position_um + distance_um * direction)
            while any(nuclei_overlap(cell, other) for other in cells):
                cell = cell.moved(direction)
            cells.append(cell)
        return cells

    def _sheet(self, kinds: Sequence[CellKind]) -> list[SimulatedCell]:
        sheet = replace(self.cell(kinds[0], self.pick(self.library.sheets)), kind=CellKind.DEBRIS)
        cells: list[SimulatedCell] = []
        for kind in kinds:
            cell = self.cell(kind, self.pick(self.library.bare_nuclei))
            cell.amounts[BROWN] *= 0.2  # the sheet already covers it
            for _ in range(20):
                angle = self.rng.uniform(0, 2 * np.pi)
                room_um = sheet.shape.edge_um(angle - sheet.turn_radians) - cell.shape.radius_um - 1
                placed = cell.moved(room_um * np.sqrt(self.rng.random()) * np.exp(1j * angle))
                if not any(nuclei_overlap(placed, other) for other in cells):
                    cells.append(placed)
                    break
        return [cell.moved(-cells[0].position_um) for cell in (*cells, sheet)]

    def mimic(self, depth: float) -> list[SimulatedCell]:
        """A red-only cell at the origin, its nucleus `depth` of its radii inside a brown-only cell's outline.

        At -1 the nucleus touches that cell from outside, and from 1 it lies wholly over it.
        """
        red = self.cell(CellKind.RED_ONLY)
        return [red, self.brown_beside(red, depth)]

    def brown_beside(self, red: SimulatedCell, depth: float) -> SimulatedCell:
        brown = self.cell(CellKind.BROWN_ONLY)
        angle, radius_um = self.rng.uniform(0, 2 * np.pi), red.shape.nucleus_diameter_um / 2
        distance_um = max(
            brown.shape.edge_um(angle - brown.turn_radians) - depth * radius_um,
            radius_um + brown.shape.nucleus_diameter_um / 2,
        )
        return brown.moved(red.position_um - distance_um * np.exp(1j * angle))

    def under_precipitate(self) -> list[SimulatedCell]:
        """A brown-only cell, and grains of Fast Red that lie close together on its cytoplasm."""
        brown, uniform = self.cell(CellKind.BROWN_ONLY), self.rng.uniform
        angle = uniform(0, 2 * np.pi)
        clump_um = uniform(0.4, 0.8) * brown.shape.edge_um(angle - brown.turn_radians) * np.exp(1j * angle)
        amounts = np.outer((0, 0, self.palette.strength * uniform(0.4, 0.8)), (1, 1))
        grains = (self.pick(self.library.bare_nuclei).stretched(*uniform(0.25, 0.55, 2)) for _ in range(9))
        crystals = [replace(self.cell(CellKind.DEBRIS, grain), amounts=amounts) for grain in grains]
        return [brown, *(each.moved(clump_um + complex(*self.rng.normal(0, 1.6, 2))) for each in crystals)]

    def pile(self, kind: CellKind) -> list[SimulatedCell]:
        """Makes a group of cells that is too thick to see through."""
        cells = [
            self.cell(kind if index % 2 else CellKind.UNSTAINED, self.pick(self.library.mature)) for index in range(30)
        ]
        return [cell.moved(complex(*self.rng.normal(0, 13, 2))) for cell in cells]


def nuclei_overlap(first: SimulatedCell, second: SimulatedCell) -> bool:
    touching_um = (first.shape.nucleus_diameter_um + second.shape.nucleus_diameter_um) / 2
    return abs(first.position_um - second.position_um) < touching_um


def optical_density(cells: Sequence[SimulatedCell], palette: Palette, *, mpp: float, side_px: int) -> Floats:
    """Draws cells in a square with the origin in its middle. Densities add, as stains in the light's path do."""
    density = np.zeros((side_px, side_px, 3), np.float32)
    vectors = palette.vectors
    for cell in cells:
        centre = cell.position_um / mpp + (side_px - 1) / 2 * (1 + 1j)
        radius_px = cell.shape.radius_um / mpp + 1
        left, top = (max(0, int(value - radius_px)) for value in (centre.real, centre.imag))
        right, bottom = (min(side_px, int(value + radius_px) + 1) for value in (centre.real, centre.imag))
        if left >= right or top >= bottom:
            continue
        turn = SHAPE_MPP / mpp * np.exp(1j * cell.turn_radians)
        shift = centre - complex(left, top) - turn * complex(*cell.shape.centre_px)
        affine = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
        maps = cv2.warpAffine(cell.shape.maps, affine, (right - left, bottom - top))
        density[top:bottom, left:right] += cv2.transform(maps, vectors @ cell.amounts * cell.tint)
    return density


def transmittance(density: Floats, blur_px: float) -> Floats:
    light = cv2.exp(density * np.float32(-np.log(10)))
    return cv2.GaussianBlur(light, (0, 0), blur_px) if blur_px > 0.2 else light
