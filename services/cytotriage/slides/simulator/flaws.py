"""Faults that spoil one part of a slide: blur, ink, a dark group, a stain that did not arrive, or a scanner's fill."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Mask, Rgb
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.slides.simulator.artefacts import INK_DENSITIES
from cytotriage.slides.simulator.cells import BROWN, RED, SimulatedCell, transmittance
from cytotriage.slides.simulator.shapes import noise
from cytotriage.slides.simulator.stains import Palette

# Each kind's default and greatest strength: µm of Gaussian blur, an optical density, or the share of stain lost.
_STRENGTHS = {
    "blur": (6.0, 30.0),
    "ink": (1.3, 3.0),
    "dark_group": (1.5, 3.0),
    "no_brown": (1.0, 1.0),
    "no_red": (1.0, 1.0),
    "no_stain": (1.0, 1.0),
    "white_fill": (1.0, 1.0),
    "glass_fill": (1.0, 1.0),
}
_LOST_STAINS = {"no_brown": [BROWN], "no_red": [RED], "no_stain": [BROWN, RED]}
KINDS, SHAPES = tuple(_STRENGTHS), ("side", "stripe", "patch", "rim")
_GRID_PX = 4  # a flaw's outline and texture are drawn this much coarser than the slide
_TEXTURE_SIDE = 256


@dataclass(frozen=True)
class Flaw:
    kind: str
    shape: str
    size: float
    """The flaw's width, as a share of the deposit's."""
    strength: float | None = None
    angle_degrees: float = 0.0
    """At 0, a side is the left one and a stripe is upright."""

    def __post_init__(self) -> None:
        for name, options in ("kind", KINDS), ("shape", SHAPES):
            require(getattr(self, name) in options, f"a flaw's {name} must be one of {', '.join(options)}")
        greatest = _STRENGTHS[self.kind][1]
        if not (0 < self.size <= 1 and 0 < self.amount <= greatest and abs(self.angle_degrees) <= 360):
            limits = f"a size over 0 and up to 1, a strength over 0 and up to {greatest:g}, and an angle up to 360"
            raise RefusedError(Refusal.BAD_INPUT, f"{self.kind} needs {limits}")

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            kind, shape, *numbers = text.split(":")
            size, *others = map(float, numbers)
            return cls(kind, shape, size, *others)
        except (TypeError, ValueError) as error:
            form = "KIND:SHAPE:SIZE[:STRENGTH[:DEGREES]]"
            raise RefusedError(Refusal.BAD_INPUT, f"a flaw is written {form}, not {text!r}") from error

    @property
    def amount(self) -> float:
        return _STRENGTHS[self.kind][0] if self.strength is None else self.strength


@dataclass(frozen=True)
class PlacedFlaw:
    """A flaw at its place on a deposit. Positions are x + iy in pixels."""

    flaw: Flaw
    centre: complex
    radius_px: float
    """The deposit's radius."""
    seed: int
    patches: Sequence[complex] = ()

    def covers(self, places: Floats) -> Mask:
        width_px, offsets = 2 * self.radius_px * self.flaw.size, places - self.centre
        from_side_px = (offsets * np.exp(-1j * np.radians(self.flaw.angle_degrees))).real + self.radius_px
        match self.flaw.shape:
            case "side":
                return np.asarray(from_side_px < width_px)
            case "stripe":
                start_px = np.random.default_rng(self.seed).uniform(0.1, 0.9) * (2 * self.radius_px - width_px)
                return np.asarray((start_px <= from_side_px) & (from_side_px < start_px + width_px))
            case "rim":
                return np.asarray(abs(offsets) > self.radius_px - width_px / 2)
        return np.asarray(np.any([abs(places - patch) < width_px / 2 for patch in self.patches], axis=0))

    def over(self, ds_cells: Sequence[complex]) -> Self:
        """Lays a patch, off centre, over each dual-stained cell. Without such cells it lays one patch."""
        rng = np.random.default_rng(self.seed)
        max_offset_px = self.radius_px * (0.7 * self.flaw.size if ds_cells else 0.7)
        patches = [
            at + max_offset_px * rng.random() * np.exp(2j * np.pi * rng.random()) for at in ds_cells or [self.centre]
        ]
        return replace(self, patches=patches)

    def restained(self, cell: SimulatedCell, at: complex) -> SimulatedCell:
        lost = _LOST_STAINS.get(self.flaw.kind)
        if not (lost and cell.amounts[lost].any() and self.covers(np.array(at))):
            return cell
        amounts = cell.amounts.copy()
        amounts[lost] *= 1 - self.flaw.amount
        return replace(cell, amounts=amounts)

    def margin_px(self, mpp: float) -> int:
        """Returns how many extra rows `paint` needs above and below a band."""
        return _GRID_PX * int(np.ceil(3 * self.flaw.amount / mpp / _GRID_PX)) if self.flaw.kind == "blur" else 0

    def paint(self, band: Rgb, top_px: int, palette: Palette, mpp: float) -> None:
        if self.flaw.kind in _LOST_STAINS:
            return
        rows, columns = (np.arange(0, side, _GRID_PX) for side in band.shape[:2])
        covered = self.covers((columns + 1j * (top_px + rows[:, None])).astype(np.complex64)).view(np.uint8)
        left, _, width, _ = cv2.boundingRect(covered)
        if not width:
            return
        margin = self.margin_px(mpp) // _GRID_PX
        across = np.s_[max(0, left - margin) : left + width + margin]
        part = band[:, across.start * _GRID_PX : across.stop * _GRID_PX]
        size = part.shape[1::-1]
        grid = (top_px + rows[:, None]) // _GRID_PX, columns[across] // _GRID_PX
        mask = cv2.resize(covered[:, across], size, interpolation=cv2.INTER_NEAREST)
        cv2.copyTo(self._spoiled(part, grid, palette, mpp), mask, part)

    def _spoiled(self, pixels: Rgb, grid: tuple[Floats, Floats], palette: Palette, mpp: float) -> Rgb:
        flaw, size = self.flaw, pixels.shape[1::-1]
        if flaw.kind == "blur":
            # Three box filters make a Gaussian, at a cost that does not grow with its width.
            side_px = 2 * round((np.sqrt(4 * (flaw.amount / mpp) ** 2 + 1) - 1) / 2) + 1
            for _ in range(3):
                pixels = cv2.blur(pixels, (side_px, side_px))
            return pixels
        if flaw.kind.endswith("fill"):
            colour = np.round(palette.glass) if flaw.kind == "glass_fill" else (255, 255, 255)
            return np.tile(np.array(colour, np.uint8), (*size[::-1], 1))
        rng = np.random.default_rng(self.seed)
        ink = np.array(INK_DENSITIES[rng.integers(len(INK_DENSITIES))])
        hue, roughness = (ink, 0.05) if flaw.kind == "ink" else (np.array(palette.haematoxylin), 0.25)
        thickness = (1 + roughness * noise(_TEXTURE_SIDE, 2, rng)).clip(0)
        light = transmittance((thickness[..., None] * hue * flaw.amount / hue.max()).astype(np.float32), 0)
        light = cv2.convertScaleAbs(light, alpha=255)[grid[0] % _TEXTURE_SIDE, grid[1] % _TEXTURE_SIDE]
        return cv2.multiply(pixels, cv2.resize(light, size), scale=1 / 255)
