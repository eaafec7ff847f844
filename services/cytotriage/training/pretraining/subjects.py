"""Makes the central cells of training scenes, stained over a far wider range than simulated slides show."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.slides.simulator.cells import (
    BROWN,
    CYTOPLASM,
    HAEMATOXYLIN,
    NUCLEUS,
    RED,
    CellKind,
    CellMaker,
    SimulatedCell,
    nuclei_overlap,
    random_direction,
)
from cytotriage.slides.simulator.shapes import Shape, draw_scant

# Weighted towards the cases that are easy to get wrong.
SUBJECT_SHARES = {
    "dual": 13,
    "dual_cluster": 12,
    "scant_dual": 8,
    "scant_red": 3,
    "mimic": 16,
    "red_only": 4,
    "red_cluster": 2,
    "red_beside_debris": 2,
    "dual_beside_debris": 1,
    "brown_only": 5,
    "brown_cluster": 2.5,
    "brown_beside_red": 1.5,
    "nucleus_under_dual": 3,
    "stained_neutrophil": 3,
    "neutrophil_clump": 1.5,
    "unstained": 1.5,
    "brown_nucleus": 1.5,
    "dab_tissue": 5,
    "dual_in_tissue": 1,
    "reversed": 3,
    "red_blood_cell": 1.5,
    "floater": 2.5,
    "pink_cell": 1.5,
    "dust": 1,
    "dirt": 3,
    "pile": 1,
}
# Real DAB loses its hue as it gets dense: from 0.45 0.60 0.66 in R, G and B to 0.48 0.64 0.59, which is nearly black.
_DENSE_BROWN, _DENSE_BROWN_TINT = 2.0, np.array([[0.3], [0.08], [-0.15]])


@dataclass(frozen=True)
class SubjectMaker(CellMaker):
    def amounts(self, kind: CellKind) -> Floats:
        amounts, rng = super().amounts(kind), self.rng
        amounts[HAEMATOXYLIN] *= np.exp(rng.normal(0, 0.18, 2))
        if kind.has_red and rng.random() < 0.25:
            amounts[HAEMATOXYLIN, NUCLEUS] *= rng.uniform(0, 2)
        if kind.has_brown and rng.random() < 0.35:
            amounts[BROWN, NUCLEUS] = amounts[BROWN, CYTOPLASM] * max(0, rng.uniform(-0.5, 1.5 if kind.has_red else 3))
            amounts[HAEMATOXYLIN] *= rng.uniform(0.2, 1)
        if kind.has_brown and rng.random() < 0.1:
            amounts[BROWN, CYTOPLASM] = rng.uniform(0.8, _DENSE_BROWN)
        if kind is CellKind.DUAL:  # or nobody could see that its nucleus is red
            amounts[BROWN, NUCLEUS] = min(amounts[BROWN, NUCLEUS], 1.5 * amounts[RED, NUCLEUS], 1.2)
        if kind.has_red and rng.random() < 0.2:
            amounts[RED, CYTOPLASM] = amounts[RED, NUCLEUS] * rng.uniform(0, 0.1)  # Fast Red bleeds
        if kind.has_red:
            amounts[RED] = np.minimum(amounts[RED] * np.exp(rng.uniform(-0.15, 0.3)), 2.2)
        if not kind.has_red and not kind.has_brown and rng.random() < 0.25:
            amounts[HAEMATOXYLIN, NUCLEUS] *= rng.uniform(1, 3)  # pyknotic
        return amounts

    def cell(self, kind: CellKind, shape: Shape | None = None) -> SimulatedCell:
        cell = super().cell(kind, shape)
        dense_share = self.rng.random() * cell.amounts[BROWN] / np.maximum(cell.amounts.sum(axis=0), _DENSE_BROWN)
        return replace(cell, tint=self.rng.normal(1, (0.03, 0.02), (3, 2)) + _DENSE_BROWN_TINT * dense_share)

    def subject(self, name: str) -> list[SimulatedCell]:
        """Returns the cells of the named subject. The first is the one to be judged, and lies at the origin."""
        rng = self.rng
        match name:
            case "dual" | "red_only" | "brown_only" | "unstained" | "stained_neutrophil":
                return [self.cell(CellKind(name))]
            case "scant_dual" | "scant_red":
                return self._scant(CellKind.DUAL if name == "scant_dual" else CellKind.RED_ONLY)
            case "dual_cluster":
                other = CellKind.BROWN_ONLY if rng.random() < 0.8 else CellKind.UNSTAINED
                return self._mixed(CellKind.DUAL, other, 0.7)
            case "red_cluster":
                return self._mixed(CellKind.RED_ONLY, CellKind.UNSTAINED, 1)
            case "brown_cluster":
                other = CellKind.DUAL if rng.random() < 0.5 else CellKind.UNSTAINED
                return self._mixed(CellKind.BROWN_ONLY, other, 0.6)
            case "mimic":
                return self.mimic(depth=rng.uniform(-1.3, 2) if rng.random() < 0.85 else rng.uniform(2, 6))
            case "red_beside_debris" | "dual_beside_debris":
                return self._beside_debris(CellKind.RED_ONLY if name == "red_beside_debris" else CellKind.DUAL)
            case "nucleus_under_dual":
                return self._under_dual()
            case "reversed":
                return self._reversed()
            case "red_blood_cell":
                return self._scattered([self._red_blood_cell() for _ in range(rng.geometric(0.3))], 6)
            case "brown_beside_red":
                return _centred_on(self.mimic(depth=rng.uniform(-1, 5)), 1)
            case "neutrophil_clump":
                return self._scattered([self.cell(CellKind.NEUTROPHIL) for _ in range(rng.integers(1, 30))], 2.5)
            case "pile":
                cells = self.pile(CellKind.BROWN_ONLY if rng.random() < 0.7 else CellKind.UNSTAINED)
                return _centred_on(cells, int(rng.integers(len(cells))))
            case "brown_nucleus":
                return self._tissue()
            case "dab_tissue":
                return self._among_nuclei(self._dab_nucleus())
            case "dual_in_tissue":  # so that the surroundings alone do not decide
                return self._among_nuclei(self.cell(CellKind.DUAL, self.pick(self.library.small)))
            case "floater":
                return self._floater()
            case "dirt":
                return self._dirt()
            case "dust":
                return self._scattered([self._speck() for _ in range(rng.integers(1, 25))], 0.9)
            case "pink_cell":  # as eosin or a red precipitate gives
                cell = self.cell(CellKind.UNSTAINED)
                cell.amounts[RED] += rng.uniform(0.1, 0.9) * np.array([1, rng.uniform(0.8, 2)])
                return [cell]
        raise ValueError(name)

    def _scant(self, kind: CellKind) -> list[SimulatedCell]:
        """A cell that is nearly all nucleus, like a high-grade one. Half lie on a squamous cell that hides the rim."""
        rng = self.rng
        cells = [self.cell(kind, draw_scant(rng))]
        if rng.random() < 0.5:
            beneath = self.cell(CellKind.UNSTAINED, self.pick(self.library.mature))
            cells.append(beneath.moved(rng.uniform(0.2, 0.5) * beneath.shape.diameter_um * random_direction(rng)))
        return cells

    def _beside_debris(self, kind: CellKind) -> list[SimulatedCell]:
        """A cell beside neutrophils or red blood cells, whose own enzymes develop DAB."""
        cells = [self.cell(kind)]
        for _ in range(self.rng.geometric(0.6)):
            other = self.cell(CellKind.STAINED_NEUTROPHIL) if self.rng.random() < 0.6 else self._red_blood_cell()
            touching_um = (cells[0].shape.nucleus_diameter_um + other.shape.diameter_um) / 2
            cells.append(other.moved(self.rng.uniform(0.7, 1.4) * touching_um * random_direction(self.rng)))
        return cells

    def _under_dual(self) -> list[SimulatedCell]:
        """A nucleus under a dual-stained cell. The network must not count that cell a second time."""
        rng = self.rng
        other = self.cell(CellKind.UNSTAINED if rng.random() < 0.7 else CellKind.NEUTROPHIL)
        dual = self.cell(CellKind.DUAL)
        distance_um = (dual.shape.nucleus_diameter_um + rng.uniform(0.5, 2) * other.shape.nucleus_diameter_um) / 2
        return [other, dual.moved(distance_um * random_direction(rng))]

    def _reversed(self) -> list[SimulatedCell]:
        """Red cytoplasm, mostly with brown nuclei."""
        cells = self.cluster([CellKind.UNSTAINED] * self.rng.integers(1, 10))
        red, brown = self.rng.uniform(0.3, 1.3), self.rng.uniform(0.4, 2)
        between_um = complex(*self.rng.normal(0, 4, 2)) * (self.rng.random() < 0.4)  # red between brown nuclei
        for cell in cells:
            cell.amounts[RED] += red * np.array([1, self.rng.uniform(0, 0.9)])
            cell.amounts[BROWN, NUCLEUS] += brown * (self.rng.random() < 0.8)
        return [cell.moved(between_um) for cell in cells]

    def _red_blood_cell(self) -> SimulatedCell:
        """A small, even disc in any mixture of the stains."""
        bare = self.pick(self.library.bare_nuclei)
        scale = self.rng.uniform(4, 7.5) / bare.diameter_um
        disc = replace(bare, maps=np.minimum(3 * bare.maps, 1)).stretched(scale, scale)
        amounts = self.rng.uniform(0, (0.4, 0.6, 0.7)) * (self.rng.random(3) < 0.75)
        return replace(self.cell(CellKind.DEBRIS, disc), amounts=np.outer(amounts, (1, 1)))

    def _mixed(self, first: CellKind, other: CellKind, max_other_share: float) -> list[SimulatedCell]:
        is_other = self.rng.random(self.rng.integers(1, 11)) < self.rng.uniform(0, max_other_share)
        return self.cluster([first, *(other if flag else first for flag in is_other)])

    def _scattered(self, cells: list[SimulatedCell], spacing_um: float) -> list[SimulatedCell]:
        spread_um = spacing_um * np.sqrt(len(cells))
        return _centred_on([cell.moved(complex(*self.rng.normal(0, spread_um, 2))) for cell in cells], 0)

    def _speck(self) -> SimulatedCell:
        scale = self.rng.uniform(0.1, 0.45)
        speck = self.cell(CellKind.DEBRIS, self.pick(self.library.bare_nuclei).stretched(scale, scale))
        return replace(speck, amounts=self.rng.exponential(0.4, (3, 2)))

    def _dirt(self) -> list[SimulatedCell]:
        """A ragged clump of one colour, from orange to black."""
        rng = self.rng
        amounts = np.outer(rng.uniform(0, (0.9, 1.3, 0.9)) * (rng.random(3) < 0.8) + 0.03, (1, 1))
        scale = rng.uniform(0.3, 1.3)
        lumps = (self.pick(self.library.bare_nuclei).stretched(*scale * rng.uniform(0.4, 1.3, 2)) for _ in range(12))
        cells = [replace(self.cell(CellKind.DEBRIS, lump), amounts=amounts * rng.uniform(0.3, 1)) for lump in lumps]
        return self._scattered(cells[: rng.integers(3, 13)], scale * rng.uniform(0.5, 1.2))

    def _floater(self) -> list[SimulatedCell]:
        """Purple or pink debris above the focal plane. Half have a core of another shade."""
        if self.rng.random() < 0.5:
            return [self._blur(0.7, 2)]
        core, halo = self._blur(0.4, 1.2), self._blur(1, 2.2).moved(complex(*self.rng.normal(0, 2, 2)))
        halo.amounts[RED] *= self.rng.random()
        core.amounts[:RED] *= self.rng.random()
        return [core, halo]

    def _blur(self, min_scale: float, max_scale: float) -> SimulatedCell:
        bare = self.pick(self.library.bare_nuclei).stretched(*self.rng.uniform(min_scale, max_scale, 2))
        maps = cv2.GaussianBlur(np.pad(bare.maps, ((24, 24), (24, 24), (0, 0))), (0, 0), self.rng.uniform(2, 9))
        blurred = replace(bare, maps=maps, centre_px=(bare.centre_px[0] + 24, bare.centre_px[1] + 24))
        amounts = np.outer(self.rng.uniform(0, (1, 0.08, 0.8)), (1, 1))
        amounts[BROWN] += self.rng.uniform(0, 0.35) * amounts[HAEMATOXYLIN]  # a lens spreads each colour differently
        return replace(self.cell(CellKind.DEBRIS, blurred), amounts=amounts)

    def _dab_nucleus(self) -> SimulatedCell:
        """A nucleus or a fragment of one, with a dense core that has turned purplish and a thin, yellower edge."""
        rng = self.rng
        source = self.pick(self.library.bare_nuclei if rng.random() < 0.6 else self.library.neutrophils)
        source = source.stretched(rng.uniform(0.5, 2.0), rng.uniform(0.35, 1.2))
        nucleus = cv2.GaussianBlur(source.maps[..., 1], (0, 0), rng.uniform(0.5, 1.6))
        core = nucleus * np.clip(1.6 * cv2.blur(nucleus, (5, 5)) - 0.6, 0, 1)
        cell = self.cell(CellKind.BROWN_ONLY, replace(source, maps=cv2.merge([nucleus - core, core])))
        amounts = np.outer((rng.uniform(0, 0.3), rng.uniform(0.4, 1.8), 0), (rng.uniform(0.4, 1.3), 1))
        drift = rng.random() ** 0.7
        tint = 1 + drift * np.array([[-0.4, 0.3], [-0.45, 0.12], [0.1, -0.3]])
        return replace(cell, amounts=amounts, tint=tint * cell.tint)

    def _among_nuclei(self, subject: SimulatedCell) -> list[SimulatedCell]:
        cells = [subject]
        for _ in range(self.rng.integers(3, 30)):
            other = self._dab_nucleus() if self.rng.random() < 0.2 else self.cell(CellKind.DEBRIS)
            other.amounts[HAEMATOXYLIN] *= self.rng.uniform(0.2, 0.8)
            other = other.moved(complex(*self.rng.uniform(-32, 32, 2)))
            if not any(nuclei_overlap(other, cell) for cell in cells):
                cells.append(other)
        return cells

    def _tissue(self) -> list[SimulatedCell]:
        """A cluster with some brown nuclei in clear cytoplasm, as a nuclear marker gives."""
        cells = self.cluster([CellKind.UNSTAINED] * self.rng.integers(1, 14))
        for index, cell in enumerate(cells):
            if cell.kind is CellKind.UNSTAINED and (index == 0 or self.rng.random() < 0.3):
                cell.amounts[HAEMATOXYLIN] *= self.rng.uniform(0.2, 1)
                cell.amounts[BROWN] += self.rng.uniform(0.3, 2.5) * np.array([self.rng.uniform(0, 0.4) ** 2, 1])
                cells[index] = replace(cell, kind=CellKind.BROWN_ONLY)
        return cells


def _centred_on(cells: list[SimulatedCell], index: int) -> list[SimulatedCell]:
    return [cell.moved(-cells[index].position_um) for cell in cells[index:] + cells[:index]]
