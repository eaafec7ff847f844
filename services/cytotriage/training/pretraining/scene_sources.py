"""The sources of training scenes: drawn cells, real cells, and whole real fields."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.detection.colours import Colour, measure_colours
from cytotriage.detection.geometry import COARSE_PX, MODEL_MPP
from cytotriage.slides.simulator.cells import ShapeLibrary
from cytotriage.slides.simulator.real_fields import Field, chromogen_grain
from cytotriage.slides.simulator.shapes import Shape

_SPOT_MPP = 1.0
_WARMTH, _REDNESS = np.array([[-1.5, 1, 1], [-0.8, 1.3, -0.5]], np.float32)


@dataclass(frozen=True)
class SurveyedField:
    field: Field
    counterstain: Colour
    """The counterstain's colour, as the survey of a slide would measure it."""
    spots_um: Floats
    """The centres of things that the finder might propose, as x + iy."""
    spot_shares: Floats

    @classmethod
    def of(cls, field: Field) -> Self:
        scale = field.mpp / (MODEL_MPP * COARSE_PX)
        coarse = cv2.resize(field.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        side_px = int(max(field.size_um.real, field.size_um.imag) / _SPOT_MPP)
        density = field.density(field.size_um / 2, 0, _SPOT_MPP, side_px)
        near, wide = (cv2.GaussianBlur(density, (0, 0), sigma_px) for sigma_px in (2, 6))
        warmth = (near @ _WARMTH).clip(0, 0.4)
        places, shares = [], []
        # A spot is darker or redder than what is around it. The warm ones are those that pass for a stain.
        for contrast in (near - 0.8 * wide)[..., 1], (near - 0.8 * wide) @ _REDNESS:
            rows, columns = np.nonzero(contrast >= cv2.dilate(contrast, np.ones((7, 7), np.uint8)))
            places.append(columns + 1j * rows - (side_px - 1) / 2 * (1 + 1j))
            shares.append(contrast[rows, columns].clip(1e-3, 0.1) ** 2 * (0.02 + warmth[rows, columns]))
        spots_um, weights = np.concatenate(places) * _SPOT_MPP + field.size_um / 2, np.concatenate(shares, dtype=float)
        return cls(field, measure_colours([coarse]).counterstain, spots_um, weights / weights.sum())

    def spot_um(self, rng: np.random.Generator) -> complex:
        return complex(rng.choice(self.spots_um, p=self.spot_shares))


@dataclass(frozen=True)
class FieldSampler:
    """Draws fields at random, so that a large set does not crowd out a small one."""

    items: Sequence[SurveyedField]
    _cumulative_shares: Floats

    @classmethod
    def of(cls, items: Sequence[SurveyedField], evenness: float) -> Self:
        """At an `evenness` of 1 each set is drawn equally often, and at 0 each field."""
        sets = [item.field.source.partition("/")[0] for item in items]
        sizes = Counter(sets)
        return cls(items, np.cumsum([sizes[name] ** -evenness for name in sets]))

    def __bool__(self) -> bool:
        return bool(self.items)

    def pick(self, rng: np.random.Generator) -> SurveyedField:
        return self.items[int(np.searchsorted(self._cumulative_shares, rng.uniform(0, self._cumulative_shares[-1])))]


@dataclass(frozen=True)
class SceneSources:
    library: ShapeLibrary
    fields: FieldSampler
    counted: FieldSampler
    """The fields in which every squamous cell is labelled."""
    outlined: FieldSampler
    """The fields with a cell that can be stained in place."""

    @classmethod
    def build(
        cls, drawn_cells: int, rng: np.random.Generator, cells: Sequence[Shape] = (), fields: Sequence[Field] = ()
    ) -> Self:
        drawn = ShapeLibrary.build(rng, drawn=drawn_cells)
        real = [*cells, *(cell.shape for field in fields for cell in field.outlined.values())]
        epithelial = [_varied(cell, rng) for cell in (*real, *drawn.epithelial)]
        surveyed = [*map(SurveyedField.of, fields)]
        return cls(
            replace(drawn, epithelial=epithelial, grain=chromogen_grain(fields, rng)),
            FieldSampler.of(surveyed, 0.6),
            FieldSampler.of([each for each in surveyed if each.field.is_counted], 0.3),
            FieldSampler.of([each for each in surveyed if each.field.outlined], 0.3),
        )


def _varied(cell: Shape, rng: np.random.Generator) -> Shape:
    """Stretches a cell at random. Most source cells are normal and round, but abnormal and columnar ones are not."""
    size = rng.uniform(0.9, 1.7) if cell.diameter_um < 25 and cell.nucleus_diameter_um < 10 else 1
    size *= rng.uniform(1, 1.4) if cell.diameter_um < 40 and rng.random() < 0.1 else 1
    stretch = rng.uniform(1, 2.2) if cell.diameter_um < 35 and rng.random() < 0.4 else 1
    if cell.diameter_um < 20 and rng.random() < 0.15:  # seen edge-on
        return cell.stretched(rng.uniform(1, 2.4), rng.uniform(0.15, 0.45))
    return cell.stretched(size * stretch, size / stretch)
