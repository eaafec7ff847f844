"""Draws colourless cells: where their cytoplasm and nucleus lie, and their texture."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Mask

SHAPE_MPP = 0.35
GRAIN_PX = 512
# A cell counts for adequacy if it has ample cytoplasm, as parabasal cells do and high-grade cells do not.
_MIN_SQUAMOUS_UM, _MAX_SQUAMOUS_NUCLEUS_SHARE = 14, 0.4


@dataclass(frozen=True, eq=False)
class Shape:
    maps: Floats
    """Two channels at SHAPE_MPP, cytoplasm and nucleus: about 1 inside, 0 outside. They do not overlap."""
    centre_px: tuple[float, float]
    """The centre of the nucleus."""
    diameter_um: float
    nucleus_diameter_um: float

    @classmethod
    def from_masks(cls, cell: Mask, nucleus: Mask, texture: Floats) -> "Shape":
        cell = cell | nucleus
        x, y, width, height = cv2.boundingRect(cell.astype(np.uint8))
        maps = np.zeros((height + 4, width + 4, 2), np.float32)
        for channel, mask in enumerate((cell & ~nucleus, nucleus)):
            if mask.any():
                # Clipping keeps a neighbour's nucleus, caught inside the outline, from looking like this cell's.
                relative = np.clip(texture / np.median(texture[mask]), 0.3, 1.8) * mask
                maps[2:-2, 2:-2, channel] = relative[y : y + height, x : x + width]
        rows, columns = np.nonzero(nucleus if nucleus.any() else cell)
        centre_px = (float(columns.mean() - x + 2), float(rows.mean() - y + 2))
        return cls(maps, centre_px, diameter_um(cell), diameter_um(nucleus))

    def stretched(self, across: float, down: float) -> "Shape":
        x_px, y_px = (self.centre_px[0] + 0.5) * across - 0.5, (self.centre_px[1] + 0.5) * down - 0.5
        maps, factor = cv2.resize(self.maps, None, fx=across, fy=down), (across * down) ** 0.5
        return Shape(maps, (x_px, y_px), self.diameter_um * factor, self.nucleus_diameter_um * factor)

    def grained(self, grain: Floats, rng: np.random.Generator) -> "Shape":
        """Returns the shape with a texture added. `grain` has a channel for the cytoplasm and one for the nucleus."""
        rows, columns = (rng.integers(GRAIN_PX) + np.arange(side_px) for side_px in self.maps.shape[:2])
        patch = grain.take(rows, axis=0, mode="wrap").take(columns, axis=1, mode="wrap")
        return replace(self, maps=self.maps * np.maximum(1 + np.float32(rng.uniform(0.3, 1.3)) * (patch - 1), 0.1))

    @property
    def is_squamous(self) -> bool:
        nucleus_share = (self.nucleus_diameter_um / self.diameter_um) ** 2
        return self.diameter_um >= _MIN_SQUAMOUS_UM and nucleus_share <= _MAX_SQUAMOUS_NUCLEUS_SHARE

    @cached_property
    def radius_um(self) -> float:
        """The distance from the nucleus's centre to the farthest stained point."""
        rows, columns = np.nonzero(self.maps[..., 0] + self.maps[..., 1])
        return float(np.hypot(columns - self.centre_px[0], rows - self.centre_px[1]).max(initial=0) + 1) * SHAPE_MPP

    def edge_um(self, direction_radians: float) -> float:
        """Returns the distance from the nucleus's centre to the cell's outline."""
        steps = np.arange(round(self.radius_um / SHAPE_MPP))
        columns = np.clip(self.centre_px[0] + steps * np.cos(direction_radians), 0, self.maps.shape[1] - 1)
        rows = np.clip(self.centre_px[1] + steps * np.sin(direction_radians), 0, self.maps.shape[0] - 1)
        inside = self.maps[rows.astype(int), columns.astype(int)].any(axis=1)
        return float(steps[inside].max(initial=0)) * SHAPE_MPP


def diameter_um(mask: Mask) -> float:
    return float(2 * np.sqrt(np.count_nonzero(mask) / np.pi) * SHAPE_MPP)


@cache
def _noise_field(grain_px: int) -> Floats:
    field = cv2.GaussianBlur(np.random.default_rng(grain_px).normal(size=(768, 768)), (0, 0), grain_px)
    return np.asarray(field / field.std(), np.float32)


def noise(side_px: int, grain_px: int, rng: np.random.Generator) -> Floats:
    """A square of smooth noise with unit variance."""
    y, x = rng.integers(0, 768 - side_px, 2)
    return _noise_field(grain_px)[y : y + side_px, x : x + side_px]


def outline(
    side_px: int, diameter: float, rng: np.random.Generator, *, roughness: float, offset_um: Floats | None = None
) -> Mask:
    """A blob of `diameter` µm near the middle of a square: rounded when smooth, polygonal when rough."""
    corners = int(rng.integers(5, 10)) if roughness > 0.1 and rng.random() < 0.6 else 28
    angles = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
    waves = sum(rng.normal(0, roughness * 1.6 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 8))
    stretch = np.exp(abs(rng.normal(0, 0.1 + roughness)))
    points = np.clip(1 + waves, 0.5, 1.5) * (np.cos(angles) * stretch + 1j * np.sin(angles) / stretch)
    points *= np.exp(1j * rng.uniform(0, 7))
    xy: Floats = np.stack([points.real, points.imag], axis=1).astype(np.float32)
    xy *= diameter / 2 / np.sqrt(cv2.contourArea(xy) / np.pi)
    xy = (xy + (0 if offset_um is None else offset_um)) / SHAPE_MPP + side_px / 2
    mask = np.zeros((side_px, side_px), np.uint8)
    cv2.fillPoly(mask, [np.round(xy * 16).astype(np.int32)], (1,), shift=4)
    return mask > 0


def side_for(diameter: float) -> int:
    return round(2.2 * diameter / SHAPE_MPP) + 8


def cytoplasm_outline(side_px: int, diameter: float, nucleus_diameter: float, rng: np.random.Generator) -> Mask:
    """An outline around a nucleus that lies in the middle of the square, and often off the cell's centre."""
    room_um = (diameter - nucleus_diameter) / 2
    offset_um = np.clip(rng.normal(0, 0.22 if diameter > 30 else 0.55, 2), -0.9, 0.9) * room_um
    return outline(side_px, diameter, rng, roughness=rng.uniform(0.03, 0.2), offset_um=offset_um)


def random_diameter_um(nucleus_diameter: float, rng: np.random.Generator) -> float:
    """Picks a cell's diameter for its nucleus. Half of the cells are small, and 30% to 85% nucleus."""
    if rng.random() < 0.5 and nucleus_diameter > 5.5:
        return float(nucleus_diameter / np.sqrt(rng.uniform(0.3, 0.85)))
    return float(rng.uniform(max(1.8 * nucleus_diameter, 14), 62))


def _texture(side_px: int, nucleus: Mask, rng: np.random.Generator) -> Floats:
    texture = 1 + rng.uniform(0, 0.14) * noise(side_px, 1, rng) + rng.uniform(0, 0.25) * noise(side_px, 9, rng)
    folds = np.zeros((side_px, side_px), np.float32)
    for _ in range(rng.integers(0, 4)):
        start, end = rng.integers(0, side_px, (2, 2)).tolist()
        cv2.line(folds, start, end, (rng.uniform(0.1, 0.6),), int(rng.integers(1, 7)))
    chromatin = 1 + rng.uniform(0.02, 0.35) * noise(side_px, int(rng.integers(1, 4)), rng)
    return np.where(nucleus, chromatin, texture + cv2.blur(folds, (3, 3)))


def draw_epithelial(rng: np.random.Generator, *, mature: bool) -> Shape:
    """A large flat squamous cell if `mature`, otherwise any cell of about 8 to 60 µm."""
    nucleus_diameter = rng.uniform(3.5, 10) if mature else rng.triangular(4, 9, 19)
    diameter = rng.uniform(32, 62) if mature else random_diameter_um(nucleus_diameter, rng)
    side_px = side_for(diameter)
    nucleus = outline(side_px, nucleus_diameter, rng, roughness=rng.uniform(0.01, 0.1))
    cell = cytoplasm_outline(side_px, diameter, nucleus_diameter, rng)
    return Shape.from_masks(cell, nucleus, _texture(side_px, nucleus, rng))


def draw_scant(rng: np.random.Generator) -> Shape:
    """A nucleus with a rim of 0.4 to 2 µm on average, which follows its outline and may all lie on one side."""
    nucleus_diameter = rng.uniform(5, 19)
    diameter = nucleus_diameter + 2 * rng.uniform(0.4, 2)
    side_px = side_for(diameter)
    nucleus = outline(side_px, nucleus_diameter, rng, roughness=rng.uniform(0.01, 0.1))
    centre_px = side_px / 2 + np.clip(rng.normal(0, 0.3, 2), -0.7, 0.7) * nucleus_diameter / SHAPE_MPP
    growth = cv2.getRotationMatrix2D(centre_px.tolist(), 0, diameter / nucleus_diameter)
    cell = cv2.warpAffine(nucleus.astype(np.float32), growth, (side_px, side_px)) > 0.5
    return Shape.from_masks(cell, nucleus, _texture(side_px, nucleus, rng))


def draw_neutrophil(rng: np.random.Generator) -> Shape:
    diameter = rng.uniform(8, 13.5)
    side_px = side_for(diameter)
    lobes = int(rng.integers(3, 6))
    lobe_share = rng.uniform(0.22, 0.36)
    angles = rng.uniform(0, 7) + np.arange(lobes) * rng.uniform(4.8, 6.3) / lobes
    nucleus = np.zeros((side_px, side_px), bool)
    for angle in angles:
        offset_um = diameter * rng.uniform(0.19, 0.28) * np.array([np.cos(angle), np.sin(angle)])
        nucleus |= outline(
            side_px, diameter * lobe_share * rng.uniform(0.85, 1.15), rng, roughness=0.06, offset_um=offset_um
        )
    cell = outline(side_px, diameter, rng, roughness=0.03)
    return Shape.from_masks(cell, nucleus, 1 + rng.uniform(0.05, 0.3) * noise(side_px, 1, rng))


def draw_bare_nucleus(rng: np.random.Generator) -> Shape:
    side_px = side_for(12)
    nucleus = outline(side_px, rng.uniform(5, 11), rng, roughness=0.05)
    return Shape.from_masks(nucleus, nucleus, _texture(side_px, nucleus, rng))


def draw_sheet(rng: np.random.Generator) -> Shape:
    """The shared cytoplasm of a group whose cell borders cannot be seen."""
    diameter = rng.uniform(35, 75)
    side_px = side_for(diameter)
    nothing = np.zeros((side_px, side_px), bool)
    return Shape.from_masks(outline(side_px, diameter, rng, roughness=0.07), nothing, _texture(side_px, nothing, rng))
