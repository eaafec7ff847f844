"""Measures the slide's colours on scattered patches, and checks whether it can be a dual stain at all."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from cytotriage.common.arrays import Rgb
from cytotriage.detection.colours import SlideColours, glass_of, measure_colours
from cytotriage.detection.geometry import COARSE_PX, DYE_PATCH_PX, Frame, coarse
from cytotriage.detection.models import cpu
from cytotriage.detection.models.bundle import DYES, shipped_bundle
from cytotriage.detection.models.ensembles import require_finite, sigmoid
from cytotriage.detection.result import Preparation
from cytotriage.slides.decoding.grid import divide_up
from cytotriage.slides.slide import Box, Region, Slide

_PATCH_PX = 128
_PATCHES_WANTED = 40
_MAX_PATCHES_A_READ = 512
_MIN_CONTRAST = 25
_DARKEST_GLASS = 55
_MIN_CYTOPLASM_DENSITY = 0.03
_FULL_SQUARE_SHARE = 0.15
_MAX_OTHER_DYE_SHARE = 0.3


@dataclass(frozen=True)
class Survey:
    colours: SlideColours
    preparation: Preparation


def survey_slide(slide: Slide, frame: Frame) -> Survey:
    patches, glass_colours = _find_patches(slide, frame)
    if not glass_colours:  # nothing could be read, and the bands will say so
        return Survey(SlideColours((255, 255, 255)), Preparation.DUAL_STAIN)
    if np.median(np.min(glass_colours, axis=1)) < _DARKEST_GLASS:
        return Survey(SlideColours((255, 255, 255)), Preparation.FLUORESCENCE)
    if not patches:
        return Survey(SlideColours(tuple(np.median(glass_colours, axis=0).tolist())), Preparation.BLANK)
    colours = measure_colours(patches)
    has_one_counterstain = other_dye_share(patches, colours) <= _MAX_OTHER_DYE_SHARE
    preparation = Preparation.DUAL_STAIN if has_one_counterstain else Preparation.H_AND_E_OR_PAP
    return Survey(replace(colours, background_stain=_background_stain(patches, colours)), preparation)


def _find_patches(slide: Slide, frame: Frame) -> tuple[list[Rgb], list[tuple[float, ...]]]:
    """Returns patches that hold material, and samples of the glass colour. It searches on for the smallest deposit."""
    x, y, width, height = coarse(frame.bounds)
    columns, rows = divide_up(width, _PATCH_PX), divide_up(height, _PATCH_PX)
    order = np.random.default_rng(0).permutation(columns * rows).tolist()
    plane = slide.info.planes_z_um.index(slide.info.nominal_z_um)
    downsample = frame.downsample * COARSE_PX
    found: list[Box] = []
    glass_colours: list[tuple[float, ...]] = []
    done = 0
    while done < len(order) and len(found) < _PATCHES_WANTED:
        indices = order[done : done + min(max(done, 64), _MAX_PATCHES_A_READ)]
        boxes = [Box(x + i % columns * _PATCH_PX, y + i // columns * _PATCH_PX, _PATCH_PX, _PATCH_PX) for i in indices]
        for box, region in zip(boxes, slide.read(boxes, downsample=downsample, plane=plane), strict=True):
            if (pixels := _scanned_part(region)) is None:
                continue
            darkest, brightest = cv2.minMaxLoc(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))[:2]
            if brightest - darkest >= _MIN_CONTRAST:
                found.append(box)
            if len(glass_colours) < 32:
                glass_colours.append(glass_of(pixels))
        done += len(indices)
    # A finer level costs a request for each row of tiles, so only the chosen patches are read from it.
    patches = map(_scanned_part, slide.read_sharp(found[:_PATCHES_WANTED], downsample=downsample, plane=plane))
    return [patch for patch in patches if patch is not None], glass_colours


def _scanned_part(region: Region) -> Rgb | None:
    if region.damaged is not None:
        return None
    if region.unscanned is None:
        return region.pixels
    scanned = ~region.unscanned
    rows, columns = scanned.any(axis=1), scanned.any(axis=0)
    return region.pixels[rows][:, columns] if scanned.any() else None


def other_dye_share(patches: list[Rgb], colours: SlideColours) -> float:
    """The share of the material that carries a dye other than the counterstain and the two chromogens."""
    stains = np.zeros((len(patches), _PATCH_PX, _PATCH_PX, 3), np.float32)
    for whole, patch in zip(stains, patches, strict=True):
        whole[: patch.shape[0], : patch.shape[1]] = colours.unmix(patch)
    across = _PATCH_PX // DYE_PATCH_PX
    squares = np.concatenate([part for rows in np.split(stains, across, 1) for part in np.split(rows, across, 2)])
    # A square counts by how much it holds, up to a limit, so that one thick group or pen mark cannot decide.
    total = squares[..., 0] + squares[..., 1] + squares[..., 2]  # many times faster than a sum over so short an axis
    weights = (total > 2 * _MIN_CYTOPLASM_DENSITY).mean(axis=(1, 2)).clip(1e-6, _FULL_SQUARE_SHARE)
    return float(np.average(sigmoid(require_finite(_dye_network()(squares))[:, 0]), weights=weights))


@cache
def _dye_network() -> cpu.Network:
    return cpu.exact_network(shipped_bundle(), DYES)


def _background_stain(patches: list[Rgb], colours: SlideColours) -> float:
    stains = np.concatenate([colours.unmix(np.ascontiguousarray(p[::2, ::2])).reshape(-1, 3) for p in patches])
    cytoplasm = stains[(stains[:, 0] > _MIN_CYTOPLASM_DENSITY) & (stains[:, 0] < 0.3)]
    return max(0.0, float(np.percentile(cytoplasm[:, 1:].sum(axis=1), 40))) if len(cytoplasm) else 0.0
