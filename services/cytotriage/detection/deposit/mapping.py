"""Maps the deposit, saying for every square that it was read, or why it was not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Mask
from cytotriage.detection import chromogens, staining
from cytotriage.detection.chromogens import Detection
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.deposit import coverage
from cytotriage.detection.deposit.blur import find_blur
from cytotriage.detection.deposit.focus import FULL_EDGE_SHARPNESS, MIN_EDGE_SHARPNESS
from cytotriage.detection.deposit.masks import dilated, large_parts, parts_touching, solid_parts
from cytotriage.detection.deposit.spread import Gap, find_gaps
from cytotriage.detection.geometry import MAP_PX, Frame
from cytotriage.detection.result import Cause
from cytotriage.detection.screen import Maps
from cytotriage.slides.slide import Defects

_THINNEST_DEPOSIT = 1 / 8  # of the usual cellularity
_NEAR_DEPOSIT_SQUARES = 3
_MIN_WARMTH = 6
_MAX_STRAY_GROUP_SQUARES = 100
_MIN_STAINED_DENSITY = 0.1
# The optical density from which shade hides cells, by its width in squares. One dark cell can still be read.
_MAX_DENSITY_BY_WIDTH = {1: 0.75, 2: 0.5, 3: 0.3}
_MAX_FOREIGN_DENSITY = 0.07
_LARGER_THAN_A_CELL_SQUARES = 8


@dataclass(frozen=True)
class DepositMap:
    unread: dict[Cause, Mask]
    """No square has two causes."""
    thick: Mask
    """The squares that let little light through. Other dark ones are only discoloured."""
    shows_chromogen: Mask
    damaged_fraction: float
    clipped_fraction: float
    out_of_focus_fraction: float
    obscured_fraction: float
    unstained_fraction: float


def map_deposit(
    maps: Maps, frame: Frame, colours: SlideColours, defects: Defects, nuclei: Sequence[Detection]
) -> DepositMap:
    # What each square shows.
    unscanned = coverage.unscanned_squares(maps, colours)
    damaged = coverage.damaged_squares(maps, unscanned, defects, frame)
    black = coverage.black_islands(maps, unscanned)
    thick = _find_darkness(maps) | black
    dark = (thick | _find_discolouring(maps, colours)) & ~unscanned | black
    shaded = dilated(dark, 2)
    blur = find_blur(maps, ~shaded & ~dilated(unscanned, 1))
    fill = coverage.find_fill(maps, colours, unscanned | damaged, blur.regions)
    blurred_nuclei = _squares_of((n for n in nuclei if _is_stained_and_blurred(n, colours)), frame)
    sharp_nuclei = _squares_of((n for n in nuclei if n.sharpness >= FULL_EDGE_SHARPNESS), frame)
    dark_nuclei = _squares_of(filter(chromogens.is_lost_to_darkness, nuclei), frame)
    is_warm = maps.warmth >= _MIN_WARMTH

    # Which squares are the deposit. A fault far from it matters only where it shows chromogen.
    unseen = unscanned | fill.squares
    content = np.maximum(maps.content, blur.objects * np.uint8(255)) * ~shaded
    cells = coverage.Cellularity.of(content, coverage.seams_of(unseen)[1:-1, 1:-1])
    deposit = cells.inside(cells.hulls(_THINNEST_DEPOSIT))
    near_deposit = dilated(deposit, _NEAR_DEPOSIT_SQUARES)
    clipping = coverage.find_clipping(maps.content * ~shaded, unseen)

    # Why each of them was not read. An earlier cause takes the square.
    missing = clipping.squares | fill.framed_edge | damaged & deposit
    too_dark = parts_touching(dark, near_deposit | is_warm & ~large_parts(dark, _MAX_STRAY_GROUP_SQUARES))
    too_dark = (too_dark | dark_nuclei) & ~missing
    stained_objects = blur.objects & is_warm & (maps.chromogen > 0) & ~dilated(sharp_nuclei, 1)
    blurred = blur.regions & near_deposit | stained_objects | blurred_nuclei
    blurred &= ~(missing | too_dark)
    gaps = _stain_gaps(cells.content, deposit & ~(blurred | shaded), nuclei, frame)
    unstained = np.any([gap.squares for gap in gaps], axis=0) & deposit & ~(missing | too_dark | blurred)
    return DepositMap(
        {Cause.MISSING: missing, Cause.DARK: too_dark, Cause.BLURRED: blurred, Cause.UNSTAINED: unstained},
        thick=thick,
        shows_chromogen=is_warm | blurred_nuclei | dark_nuclei,
        damaged_fraction=_share(damaged, ~unscanned | damaged),
        clipped_fraction=clipping.fraction,
        out_of_focus_fraction=_share(blur.regions & deposit, blur.judged & deposit),
        obscured_fraction=float(too_dark.sum() / max(1.0, too_dark.sum() + cells.content.sum() / 255)),
        unstained_fraction=max(gap.share for gap in gaps),
    )


def _share(part: Mask, whole: Mask) -> float:
    return float(part.sum() / max(1, whole.sum()))


def _squares_of(nuclei: Iterable[Detection], frame: Frame) -> Mask:
    left, top, width, height = frame.bounds
    marked = np.zeros((height // MAP_PX, width // MAP_PX), bool)
    places = np.reshape([(n.y - top, n.x - left) for n in nuclei], (-1, 2)) // MAP_PX
    marked[*places.astype(int).clip(0, np.subtract(marked.shape, 1)).T] = True
    return marked


def _is_stained_and_blurred(nucleus: Detection, colours: SlideColours) -> bool:
    density = max(nucleus.brown_density, nucleus.red_density) - colours.background_stain
    return density >= _MIN_STAINED_DENSITY and nucleus.sharpness < MIN_EDGE_SHARPNESS


def _stain_gaps(content: Floats, read: Mask, nuclei: Sequence[Detection], frame: Frame) -> list[Gap]:
    """Tests the spread of each stain, and of both. Faint cells are left out, so that a weak part is a gap too."""
    browns = (n for n in nuclei if n.brown > 0.5 and n.brown_density >= staining.MIN_BROWN_DENSITY)
    reds = (n for n in nuclei if n.red > 0.5 and chromogens.red_strength(n) >= staining.MIN_RED_DENSITY)
    brown, red = (_squares_of(cells, frame) & read for cells in (browns, reds))
    return find_gaps(content * read, [brown, red, brown | red])


def _find_darkness(maps: Maps) -> Mask:
    """Marks where something covers the cells, such as ink, a pile of cells, a fibre or air."""
    by_width = [solid_parts(maps.shade > 255 * (1 - 10**-od), width) for width, od in _MAX_DENSITY_BY_WIDTH.items()]
    return np.asarray(np.any(by_width, axis=0))


def _find_discolouring(maps: Maps, colours: SlideColours) -> Mask:
    """Marks patches of any colour but the counterstain's that are larger than a stained cell."""
    _, brown, red = cv2.split(colours.unmix(np.ascontiguousarray(maps.picture)))
    is_foreign = (cv2.max(brown, red) > _MAX_FOREIGN_DENSITY + colours.background_stain) & (maps.chromogen > 0)
    return large_parts(is_foreign, _LARGER_THAN_A_CELL_SQUARES)
