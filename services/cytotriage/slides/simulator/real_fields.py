"""Loads photographed fields, with their blood, inflammation and debris, and stains their real cells in place."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Grey, Rgb
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.slides.simulator import shapes
from cytotriage.slides.simulator.cells import BROWN, HAEMATOXYLIN, RED, CellKind, CellMaker, SimulatedCell
from cytotriage.slides.simulator.real_cells import WINDOW_PX, grow_nucleus, read_image
from cytotriage.slides.simulator.shapes import SHAPE_MPP, Shape
from cytotriage.slides.simulator.stains import Palette

_SMALLEST_FIELD_PX, _LARGEST_FIELD_PX, _SCAN_SQUARE_PX = 64, 2048, 1024
_MAX_ELONGATION = 2.2  # a longer "nucleus" in a squamous cell is a fold
_NOTHING = np.zeros((1, 1, 2), np.float32)
# An unstained cell is already in the picture. These empty shapes only say whether it is squamous.
_MARKERS = {True: Shape(_NOTHING, (0, 0), 45, 8), False: Shape(_NOTHING, (0, 0), 12, 9)}


@dataclass(frozen=True, eq=False)
class FieldCell:
    position_um: complex
    """The position of the nucleus, from the field's top left corner."""
    is_squamous: bool
    outline_um: Floats
    """Points as x + iy. Empty if the outline is not known."""


@dataclass(frozen=True, eq=False)
class Field:
    source: str
    """`<set>/<slide>`."""
    stain: str
    """`pap`, `dab`, `ish`, or `reversed` for red cytoplasm with brown nuclei."""
    is_counted: bool
    """Whether every squamous cell is among `cells`."""
    pixels: Rgb
    mpp: float
    cells: Sequence[FieldCell]

    @cached_property
    def size_um(self) -> complex:
        return complex(self.pixels.shape[1], self.pixels.shape[0]) * self.mpp

    @cached_property
    def glass(self) -> Floats:
        """The colour of bare glass. It is measured in the middle, since some sets pad their pictures with white."""
        height, width = self.pixels.shape[:2]
        middle = self.pixels[height // 5 : -height // 5 : 3, width // 5 : -width // 5 : 3].reshape(-1, 3)
        by_brightness = middle[np.argsort(middle.sum(axis=1), kind="stable")]
        return np.asarray(by_brightness[int(0.9 * len(middle)) : int(0.98 * len(middle))].mean(axis=0))

    @cached_property
    def _density_table(self) -> Floats:
        return np.asarray(np.log10((self.glass + 3) / (np.arange(256)[:, None, None] + 3)).clip(-0.01), np.float32)

    def density(self, centre_um: complex, turn_radians: float, mpp: float, side_px: int) -> Floats:
        """Optical densities in the field's own colours, in a turned square. Beyond the field lies bare glass."""
        turn = self.mpp / mpp * np.exp(1j * turn_radians)
        shift = (side_px - 1) / 2 * (1 + 1j) - turn * centre_um / self.mpp
        affine = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
        pixels = cv2.warpAffine(self.pixels, affine, (side_px, side_px), borderValue=self.glass.tolist())
        return cv2.LUT(pixels, self._density_table)

    @cached_property
    def outlined(self) -> dict[FieldCell, "OutlinedCell"]:
        """The cells whose nucleus and outline are both known, and which can therefore be stained."""
        return {cell: cut for cell in self.cells if len(cell.outline_um) and (cut := self._cut(cell))}

    def _cut(self, cell: FieldCell) -> "OutlinedCell | None":
        amount = haematoxylin_amount(self.density(cell.position_um, 0, SHAPE_MPP, WINDOW_PX))
        middle = (WINDOW_PX - 1) / 2 * (1 + 1j)
        corners = (cell.outline_um - cell.position_um) / SHAPE_MPP + middle
        inside: Grey = np.zeros(amount.shape, np.uint8)
        cv2.fillPoly(inside, [np.column_stack([corners.real, corners.imag]).round().astype(np.int32)], (1,))
        nucleus = grow_nucleus(amount + 0.03)
        cytoplasm = (inside > 0) & ~nucleus
        if not nucleus.any() or cytoplasm.sum() < 0.15 * nucleus.sum():
            return None
        rows, columns = np.nonzero(nucleus)
        narrow, wide = np.linalg.eigvalsh(np.cov(rows, columns))
        if cell.is_squamous and wide > _MAX_ELONGATION**2 * narrow:
            return None
        position_um = cell.position_um + (complex(columns.mean(), rows.mean()) - middle) * SHAPE_MPP
        shape = Shape.from_masks(cytoplasm, nucleus, amount + 0.03)
        return OutlinedCell(shape, position_um, np.array([np.median(amount[part]) for part in (cytoplasm, nucleus)]))


@dataclass(frozen=True)
class OutlinedCell:
    shape: Shape
    position_um: complex
    haematoxylin: Floats
    """The median amount of haematoxylin in the cytoplasm and in the nucleus."""


@dataclass(frozen=True)
class Backdrop:
    """A field in counterstain alone, with `centre_um` at the origin."""

    field: Field
    centre_um: complex
    turn_radians: float = 0.0
    strength: float = 1.0

    def density(self, palette: Palette, mpp: float, side_px: int) -> Floats:
        return self.restained(self.field.density(self.centre_um, self.turn_radians, mpp, side_px), palette)

    def restained(self, own_density: Floats, palette: Palette) -> Floats:
        amount = haematoxylin_amount(own_density)
        vectors = palette.vectors
        background = vectors[:, BROWN] * palette.background + vectors[:, RED] * palette.red_background
        counterstain = vectors[:, HAEMATOXYLIN] * self.strength * palette.counterstain
        covered = np.minimum(amount * np.float32(10), 1)  # background stain lies on cells, and not on glass
        return cv2.transform(cv2.merge([amount, covered]), np.column_stack([counterstain, background]))

    def position_of(self, field_um: complex) -> complex:
        return complex((field_um - self.centre_um) * np.exp(1j * self.turn_radians))

    def unstained(self, cell: FieldCell) -> SimulatedCell:
        return SimulatedCell(
            _MARKERS[cell.is_squamous], CellKind.UNSTAINED, np.zeros((3, 2)), 0, self.position_of(cell.position_um)
        )

    def stained(self, cell: FieldCell, kind: CellKind, maker: CellMaker) -> SimulatedCell:
        """Returns the stain to add to the backdrop. It also removes counterstain, since Pap cells are darker."""
        outlined = self.field.outlined[cell]
        made = maker.cell(kind, outlined.shape)
        present = outlined.haematoxylin * self.strength * maker.palette.counterstain
        made.amounts[HAEMATOXYLIN] = np.minimum(made.amounts[HAEMATOXYLIN] - present, 0)
        return replace(made, turn_radians=self.turn_radians, position_um=self.position_of(outlined.position_um))


def haematoxylin_amount(density: Floats) -> Floats:
    """Converts density to counterstain. The power makes cytoplasm pale, as it is without a cytoplasmic dye."""
    return np.asarray(1.25 * cv2.pow(np.maximum(cv2.transform(density, np.full((1, 3), 1 / 3)), 0), 1.25))


def load_real_fields(labels: Path | str, images: Path | str, *, locked: bool = False) -> list[Field]:
    """Reads a table like labels/real-images.jsonl. It gives either the images for tuning or the locked ones."""
    try:
        rows = [json.loads(line) for line in Path(labels).read_bytes().splitlines() if line.strip()]
        fields = [field for row in rows if row["is_locked"] == locked for field in _fields(row, Path(images))]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RefusedError(Refusal.BAD_INPUT, f"{labels} is not a table of labelled fields ({error!r})") from error
    if not fields:
        raise RefusedError(Refusal.BAD_INPUT, f"{labels} lists no {'locked' if locked else 'unlocked'} image")
    return fields


def _fields(row: dict[str, Any], images: Path) -> Iterator[Field]:
    pixels, mpp = read_image(images / row["image"], cv2.IMREAD_COLOR_RGB), row["mpp"]
    pixels = pixels[slice(*row.get("rows_px", [None]))]
    if not 0.05 <= mpp <= 2 or min(pixels.shape[:2]) < _SMALLEST_FIELD_PX:
        raise ValueError(f"{row['image']} needs an mpp from 0.05 to 2, and {_SMALLEST_FIELD_PX} rows and columns")
    pixels = _without_black_corners(pixels)
    cells = [
        FieldCell(
            complex(cell["x_px"], cell["y_px"]) * mpp,
            cell["is_squamous"],
            np.array(cell["outline_px"], float).view(complex) * mpp,
        )
        for cell in row["cells"]
    ]
    field = Field(row["source"], row["stain"], row["is_counted"], pixels, mpp, cells)
    if cells or max(pixels.shape) <= _LARGEST_FIELD_PX:
        yield field
        return
    for y, x in product(*(range(0, side - _SCAN_SQUARE_PX + 1, _SCAN_SQUARE_PX) for side in pixels.shape[:2])):
        square = pixels[y : y + _SCAN_SQUARE_PX, x : x + _SCAN_SQUARE_PX]
        if np.mean(square[::4, ::4, 1] < 0.8 * field.glass[1]) > 0.001:
            yield replace(field, pixels=square.copy())


def _without_black_corners(pixels: Rgb) -> Rgb:
    """Whitens the black corners that rotating a picture leaves."""
    if pixels[[0, 0, -1, -1], [0, -1, 0, -1]].max() < 16:
        black = np.pad(pixels.max(axis=2) < 128, 1, constant_values=True).astype(np.uint8)
        cv2.floodFill(black, None, (0, 0), (2,))
        pixels[cv2.dilate((black == 2).view(np.uint8), np.ones((7, 7), np.uint8))[1:-1, 1:-1] > 0] = 255
    return pixels


def chromogen_grain(fields: Sequence[Field], rng: np.random.Generator) -> Floats | None:
    """Returns a square of the texture of real DAB and real red, about 1 on average. None if either is lacking."""
    brown, red = (
        [patch for field in fields if field.stain == stain for patch in _grain_patches(field, strongest_channel)]
        for stain, strongest_channel in (("dab", 2), ("reversed", 1))
    )
    if not (brown and red):
        return None
    count = shapes.GRAIN_PX // len(brown[0])
    mosaics = (
        np.block([[each[i] for i in row] for row in rng.integers(len(each), size=(count,) * 2)])
        for each in (brown, red)
    )
    return np.dstack([*mosaics])


def _grain_patches(field: Field, strongest_channel: int, side_px: int = 16) -> list[Floats]:
    count = int(field.size_um.real / SHAPE_MPP) // side_px
    density = field.density(field.size_um / 2, 0, SHAPE_MPP, count * side_px)
    smooth = cv2.GaussianBlur(density, (0, 0), 3)
    strongest = smooth[..., strongest_channel]
    is_chromogen = (smooth.argmax(axis=2) == strongest_channel) & (strongest > 0.25) & (strongest < 0.9)
    grain = density[..., strongest_channel] / np.maximum(strongest, 0.01)
    squares = (np.s_[y : y + side_px, x : x + side_px] for y, x in product(range(0, len(grain), side_px), repeat=2))
    return [grain[square] for square in squares if is_chromogen[square].all()]
