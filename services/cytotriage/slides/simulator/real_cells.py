"""Takes the shape and texture of real cells from photographs, leaving their colour behind."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Grey, Mask, Rgb
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.slides.simulator import shapes
from cytotriage.slides.simulator.shapes import SHAPE_MPP, Shape

# The pixel sizes of the public sets that define the three layouts.
_CRIC_MPP, _BTTFA_MPP, _HERLEV_MPP = 0.25, 0.85, 0.201
_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff"}
WINDOW_PX = shapes.side_for(62)


@dataclass(frozen=True)
class CellPhotograph:
    """A field of cells at SHAPE_MPP."""

    pixels: Rgb
    nuclei_px: list[tuple[int, int]]
    nucleus_mask: Mask | None = None
    cell_mask: Mask | None = None
    """The cell's outline, given only for a photograph of one cell."""


def read_photographs(folder: Path, mpp: float | None = None) -> Iterator[CellPhotograph]:
    """Reads images with `<name>_mask.png` (0/1/2 for one cell, or binary nuclei), or with classifications.csv."""
    points_table = folder / "classifications.csv"
    if points_table.is_file():
        yield from _with_points(points_table, mpp or _CRIC_MPP)
        return
    for path in sorted(folder.rglob("*")):
        mask_path = path.with_name(f"{path.stem}_mask.png")
        if path.suffix.lower() in _IMAGE_SUFFIXES and mask_path.is_file():
            yield _with_mask(path, mask_path, mpp)


def load_real_cells(folder: Path | str, mpp: float | None = None) -> list[Shape]:
    rng = np.random.default_rng(0)
    cells = [cell for photograph in read_photographs(Path(folder), mpp) for cell in cut_cells(photograph, rng)]
    if not cells:
        raise RefusedError(
            Refusal.BAD_INPUT,
            f"{folder} holds no cells: expected images with <name>_mask.png beside them, or classifications.csv",
        )
    return cells


def read_image(path: Path, flags: int) -> Rgb:
    encoded = np.fromfile(path, np.uint8) if path.is_file() else np.empty(0, np.uint8)
    image = cv2.imdecode(encoded, flags) if encoded.size else None
    if image is None:
        raise RefusedError(Refusal.BAD_INPUT, f"{path} is missing or is not an image")
    return image


def _rescaled(image: Floats, mpp: float) -> Floats:
    scale = mpp / SHAPE_MPP
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def _with_points(table: Path, mpp: float) -> Iterator[CellPhotograph]:
    points = defaultdict(list)
    with table.open(newline="", encoding="utf-8-sig") as file:
        try:
            for row in csv.DictReader(file):
                x, y = (round(float(row[axis]) * mpp / SHAPE_MPP) for axis in "xy")
                points[row["image_filename"]].append((x, y))
        except (KeyError, TypeError, ValueError) as error:
            message = f"{table} must be comma-separated UTF-8 with columns image_filename, x and y ({error!r})"
            raise RefusedError(Refusal.BAD_INPUT, message) from error
    for name, nuclei_px in sorted(points.items()):
        yield CellPhotograph(_rescaled(read_image(table.parent / name, cv2.IMREAD_COLOR_RGB), mpp), nuclei_px)


def _with_mask(path: Path, mask_path: Path, mpp: float | None) -> CellPhotograph:
    pixels, labels = read_image(path, cv2.IMREAD_COLOR_RGB), read_image(mask_path, cv2.IMREAD_GRAYSCALE)
    if labels.shape != pixels.shape[:2]:
        raise RefusedError(Refusal.BAD_INPUT, f"{mask_path} is not the size of its image")
    one_cell = labels.max() == 2
    source_mpp = mpp or (_HERLEV_MPP if one_cell else _BTTFA_MPP)

    def rescaled_mask(mask: Mask) -> Mask:
        return _rescaled(mask.astype(np.float32), source_mpp) > 0.5

    pixels = _rescaled(pixels, source_mpp)
    if one_cell:
        return CellPhotograph(pixels, [], rescaled_mask(labels == 2), rescaled_mask(labels > 0))
    nuclei = rescaled_mask(labels > labels.max() // 2)
    centres = cv2.connectedComponentsWithStats(nuclei.astype(np.uint8))[3][1:]
    return CellPhotograph(pixels, [(round(x), round(y)) for x, y in centres], nuclei)


def cut_cells(photograph: CellPhotograph, rng: np.random.Generator) -> Iterator[Shape]:
    grey = cv2.cvtColor(photograph.pixels, cv2.COLOR_RGB2GRAY)
    darkness = np.log10(max(float(np.percentile(grey, 97)), 200) / np.maximum(grey, 8)).clip(0).astype(np.float32)
    darkness += 0.03
    if photograph.cell_mask is not None and photograph.nucleus_mask is not None:
        yield Shape.from_masks(photograph.cell_mask, photograph.nucleus_mask, darkness)
        return
    half = WINDOW_PX // 2
    padded = np.pad(darkness, half)
    given_nuclei = None if photograph.nucleus_mask is None else np.pad(photograph.nucleus_mask, half)
    for x, y in photograph.nuclei_px:
        if not (0 <= x < grey.shape[1] and 0 <= y < grey.shape[0]):
            continue
        window = np.s_[y : y + WINDOW_PX, x : x + WINDOW_PX]
        nucleus = grow_nucleus(padded[window]) if given_nuclei is None else _middle_part(given_nuclei[window])
        nucleus_diameter = shapes.diameter_um(nucleus)
        if not 3.5 < nucleus_diameter < 20:
            continue
        diameter = shapes.random_diameter_um(nucleus_diameter, rng)
        drawn = shapes.cytoplasm_outline(WINDOW_PX, diameter, nucleus_diameter, rng)
        # The real outline where the cell meets glass, the drawn one where it meets other cells.
        smooth = cv2.blur(padded[window], (3, 3))
        around = drawn & ~nucleus
        if not around.any():
            continue
        cell = _middle_part(nucleus | drawn & (smooth > max(0.07, 0.35 * float(np.median(smooth[around])))))
        if shapes.diameter_um(cell) > max(1.07 * nucleus_diameter, 0.6 * diameter):
            yield Shape.from_masks(cell, nucleus, padded[window])


def _middle_part(mask: Mask) -> Mask:
    """Returns the connected piece of the mask that covers its middle, with its holes filled."""
    part: Grey = np.zeros(mask.shape, np.uint8)
    middle = (mask.shape[1] // 2, mask.shape[0] // 2)
    for contour in cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if cv2.pointPolygonTest(contour, middle, measureDist=False) >= 0:
            cv2.drawContours(part, [contour], -1, (1,), cv2.FILLED)
    return part > 0


def grow_nucleus(darkness: Floats) -> Mask:
    """Returns the compact dark region around the middle that has the sharpest edge. Empty if there is none."""
    radius_px = round(14 / SHAPE_MPP)
    middle = np.s_[WINDOW_PX // 2 - radius_px : WINDOW_PX // 2 + radius_px]
    smooth = cv2.GaussianBlur(darkness[middle, middle], (0, 0), 1.5)
    core = float(np.median(smooth[radius_px - 4 : radius_px + 5, radius_px - 4 : radius_px + 5]))
    nucleus, best_step = np.zeros(darkness.shape, bool), 0.12 * core
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    for share in np.arange(0.45, 0.96, 0.05):
        dark = cv2.morphologyEx((smooth > share * core).astype(np.uint8), cv2.MORPH_OPEN, kernel)
        region = _middle_part(dark > 0)
        if not 3.5 < shapes.diameter_um(region) < 20:
            continue
        hull_area = cv2.contourArea(cv2.convexHull(np.argwhere(region).astype(np.int32)))
        ring = (cv2.dilate(region.astype(np.uint8), kernel, iterations=2) > 0) & ~region
        step = float(smooth[region].mean() - smooth[ring].mean())
        if region.sum() > 0.93 * hull_area and step > best_step:
            nucleus[middle, middle], best_step = region, step
    return nucleus
