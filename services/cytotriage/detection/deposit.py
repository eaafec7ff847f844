"""One map of the deposit, which says of every square that it was read, or why it was not."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cytotriage.detection import coverage, staining
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.fill import find_fill
from cytotriage.detection.focus import MIN_EDGE_SHARPNESS
from cytotriage.detection.geometry import MAP_PX, Frame
from cytotriage.detection.masks import distance_to, grown, parts_touching, solid_parts, sum_around
from cytotriage.detection.result import Cause
from cytotriage.detection.scoring import Detection
from cytotriage.detection.screen import Maps
from cytotriage.detection.spread import find_gap
from cytotriage.images import Mask
from cytotriage.slides.slide import Defects

_THINNEST_DEPOSIT = 1 / 8  # of the usual cellularity
_MIN_WARMTH = 6
# Pairs of an optical density and a width in squares. Shade hides cells from that density, if it is that wide.
_HIDING_SHADES = ((0.3, 3), (0.5, 2), (0.75, 1))
_MIN_SMUDGE_DARKNESS, _MAX_SMUDGE_DETAIL = 10, 2  # grey levels
_MIN_BLURRED_NEARBY, _BLUR_REACH_SQUARES = 3, 8
_MIN_STAINED_DENSITY = 0.1


@dataclass(frozen=True)
class DepositMap:
    unread: dict[Cause, Mask]
    """No square has two causes."""
    shows_chromogen: Mask
    damaged_fraction: float
    clipped_fraction: float
    out_of_focus_fraction: float
    obscured_fraction: float
    unstained_fraction: float


@dataclass(frozen=True)
class StainedCells:
    doubtful: Sequence[Detection]
    """Every nucleus that was scored, and not counted as a dual-stained cell."""
    browns: Sequence[Detection]
    reds: Sequence[Detection]
    """Those that verify each stain."""


def map_deposit(maps: Maps, frame: Frame, colours: SlideColours, defects: Defects, stained: StainedCells) -> DepositMap:
    def squares_of(nuclei: Sequence[Detection]) -> Mask:
        marked = np.zeros(maps.content.shape, bool)
        places = (np.reshape([(n.y, n.x) for n in nuclei], (-1, 2)) - frame.bounds[1::-1]) // MAP_PX
        marked[*places.astype(int).clip(0, np.subtract(marked.shape, 1)).T] = True
        return marked

    unscanned = coverage.unscanned_squares(maps, colours)
    damaged = coverage.damaged_squares(maps, unscanned, defects, frame)
    damaged_fraction = _share(damaged, ~unscanned | damaged)
    is_warm, dark, smudges = maps.warmth >= _MIN_WARMTH, _too_dark(maps) & ~unscanned, _smudges(maps)
    blurred, judged = _blurred_regions(maps, smudges, ~grown(dark | unscanned, 1))
    fill = find_fill(maps, colours, unscanned | damaged, blurred)
    unscanned |= fill.squares
    seams = coverage.seams_of(unscanned)[1:-1, 1:-1]
    cells = coverage.Cellularity.of(np.maximum(maps.content, smudges * np.uint8(255)), seams | grown(dark, 1))
    deposit = cells.inside(cells.hulls(_THINNEST_DEPOSIT))

    missing = (unscanned & cells.inside(cells.hulls(1 / 2)) | damaged & deposit) | fill.doubtful
    dark = parts_touching(dark, grown(deposit, 3) | is_warm) & ~missing
    out_of_focus_fraction = _share(blurred & deposit, judged & deposit)
    blurred_nuclei = squares_of([n for n in stained.doubtful if _is_stained_and_blurred(n, colours)])
    blurred &= grown(deposit, 3)
    blurred |= blurred_nuclei | (smudges | (maps.blurred > maps.sharp)) & is_warm & (maps.chromogen > 0)
    blurred &= ~grown(dark, 1) & ~missing

    material = np.where(deposit & ~blurred, cells.content, 0)
    gaps = [
        find_gap(material, squares_of([n for n in stained.browns if n.brown_density >= staining.MIN_BROWN_DENSITY])),
        find_gap(material, squares_of([n for n in stained.reds if n.red_density >= staining.MIN_RED_DENSITY])),
    ]
    unstained = (gaps[0].squares | gaps[1].squares) & deposit & ~(missing | dark | blurred)
    return DepositMap(
        {Cause.MISSING: missing, Cause.DARK: dark, Cause.BLURRED: blurred, Cause.UNSTAINED: unstained},
        is_warm | blurred_nuclei,
        damaged_fraction,
        coverage.clipped_fraction(maps.content * ~grown(dark, 1), unscanned),
        out_of_focus_fraction,
        float(dark.sum() / max(1.0, dark.sum() + cells.content.sum() / 255)),
        max(gap.share for gap in gaps),
    )


def _share(part: Mask, whole: Mask) -> float:
    return float(part.sum() / max(1, whole.sum()))


def _too_dark(maps: Maps) -> Mask:
    """A single dark cell can be read. Ink or a pile of cells is wider, and hides what lies under it sooner."""
    shaded = [solid_parts(maps.shade > 255 * (1 - 10**-density), side) for density, side in _HIDING_SHADES]
    return np.asarray(np.any(shaded, axis=0))


def _smudges(maps: Maps) -> Mask:
    """Squares that are darker than the glass nearby, but so blurred that no object is left in them."""
    grey = cv2.cvtColor(np.ascontiguousarray(maps.picture), cv2.COLOR_RGB2GRAY)
    darkness = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((9, 9), np.uint8))
    return np.asarray((darkness >= _MIN_SMUDGE_DARKNESS) & (maps.detail <= _MAX_SMUDGE_DETAIL))


def _blurred_regions(maps: Maps, smudges: Mask, in_view: Mask) -> tuple[Mask, Mask]:
    """Returns the blurred squares, and all that could be judged. Each square goes with the nearest object."""
    is_blurred = in_view & ((maps.blurred > maps.sharp) | smudges & ~grown(maps.sharp > 0, 1))
    is_sharp = in_view & (maps.sharp > maps.blurred)
    # One object can be out of focus alone, as dust on the cover slip is. A region is blurred if many are.
    nearby = sum_around(is_blurred, _BLUR_REACH_SQUARES)
    is_blurred &= (nearby >= _MIN_BLURRED_NEARBY) & (2 * sum_around(is_blurred, 2) >= sum_around(is_sharp, 2))
    to_blurred, to_sharp = distance_to(is_blurred), distance_to(is_sharp)
    judged = in_view & (np.minimum(to_blurred, to_sharp) <= _BLUR_REACH_SQUARES)
    return judged & (to_blurred < to_sharp), judged


def _is_stained_and_blurred(nucleus: Detection, colours: SlideColours) -> bool:
    density = max(nucleus.brown_density, nucleus.red_density) - colours.background_stain
    return density >= _MIN_STAINED_DENSITY and nucleus.sharpness < MIN_EDGE_SHARPNESS
