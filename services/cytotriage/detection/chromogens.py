"""Checks the cell network's scores against measured colours, so that a failed stain cannot pass for a good one."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from cytotriage.common.arrays import Floats

SEEN_FROM = 0.9
_MIN_DENSITY = 0.05
_MAX_BROWN_AROUND, _MIN_CLEAR_SHARE = 0.08, 0.3
# On simulated scanners, one chromogen spreads over 5 degrees, and the two closest lie 27 apart.
_MIN_DEGREES_APART, _DEGREES_WITHOUT_RED_CELLS = 12.0, 20.0
_BROWNEST_RED_HUE = 25.0
_COLOURED, _STRONGLY_COLOURED, _MISREAD_SHARE = 0.1, 0.2, 0.01
# Objects of another dye per verifying cell: over 1 on real Pap slides, and under 0.01 on simulated dual stains.
_OTHER_DYE_FROM, _MIN_DYED, _MAX_DYED_SHARE = 0.2, 3, 0.5
# The factor takes a cell under the shipped threshold, and leaves it among the candidates that a reviewer sees.
_MIN_CELLS_FOR_HUE, _HUE_MARGIN_SHARE, _DEMOTION_FACTOR = 5, 0.12, 0.4
_INK_SHADE, _OPAQUE_SHADE, _DENSE_BLUE, _BROWN_IN_BLUE = 0.3, 1.0, 1.1, 0.15
_EXAMPLES_LISTED, _OTHER_STAIN_FROM = 6, 0.5
_RIM = np.pad(np.zeros((5, 5), bool), 1, constant_values=True)


class Detection(NamedTuple):
    """A stained cell's nucleus, in model pixels."""

    x: float
    y: float
    plane: int
    dual: float
    red: float
    brown: float
    sharpness: float
    is_candidate: bool
    brown_density: float = 0.0
    """Where it is densest near the nucleus."""
    red_density: float = 0.0
    """At the nucleus's centre."""
    brown_hue: float = 0.0
    red_hue: float = 0.0
    """Degrees from the textbook's brown, at 0, to its red, at 90."""
    brown_around: float = 0.0
    """The density about 10 µm from that centre."""
    nucleus_radius_px: float = 0.0
    """From its outline. 0 if that is not known."""
    other_dye: float = 0.0
    """The score for a colour that is neither the counterstain nor a chromogen."""
    counterstain_density: float = 0.0
    """At the nucleus's centre."""
    shade: float = 0.0
    """The median darkness of the whole crop."""


def measure(amounts: Floats) -> tuple[float, float, float, float, float]:
    """Measures a `Detection`'s densities and hues on the unmixed square around its nucleus, in 3 µm blocks."""
    _, brown, red = cv2.split(cv2.resize(amounts, (7, 7), interpolation=cv2.INTER_AREA))
    densest = float(brown.max())
    hues = np.degrees(np.arctan2(red, brown))
    # The less red of the brown blocks, since a red nucleus may lie among them.
    brown_hues = np.sort(hues[brown >= min(densest, max(_MIN_DENSITY, densest / 3))])
    brown_hue, around = brown_hues[len(brown_hues) // 4], np.sort(brown[_RIM])[-4]
    return densest, float(red[3, 3]), float(brown_hue), float(hues[3, 3]), float(around)


def checked_for_colour(nuclei: Sequence[Detection]) -> list[Detection]:
    """Lowers the score of each cell whose colours cannot be those of a dual stain, whatever the network says."""
    red_from, brown_up_to = _hue_limits(nuclei)

    def is_implausible(nucleus: Detection) -> bool:
        return nucleus.red_hue < red_from or nucleus.brown_hue > brown_up_to or _is_too_dark(nucleus)

    return [demoted(n) if is_implausible(n) else n for n in nuclei]


def demoted(nucleus: Detection) -> Detection:
    return nucleus._replace(dual=_DEMOTION_FACTOR * nucleus.dual)


def _hue_limits(nuclei: Sequence[Detection]) -> tuple[float, float]:
    """Returns the lowest hue of a red nucleus, and the highest of brown cytoplasm.

    The network sees one cell at a time, and one scanner's brown is nearly another's red. The slide's single-stained
    cells tell them apart. If the brown ones are few, or the hues close, any hue passes.
    """
    browns = [n.red_hue for n in nuclei if n.brown >= SEEN_FROM and n.red < _OTHER_STAIN_FROM]
    reddened = (n for n in nuclei if n.red_density >= _MIN_DENSITY)
    reds = [n.red_hue for n in reddened if n.red >= SEEN_FROM and n.brown < _OTHER_STAIN_FROM]
    brown, red = _median(browns), _median(reds)
    if len(browns) < _MIN_CELLS_FOR_HUE or red - brown < 2 * _MIN_DEGREES_APART:
        return -math.inf, math.inf
    if not reds:  # the limit can then be stricter, since such a slide is never negative
        return brown + _DEGREES_WITHOUT_RED_CELLS, math.inf
    margin = _HUE_MARGIN_SHARE * (red - brown)
    return brown + margin, red - margin if len(reds) >= _MIN_CELLS_FOR_HUE else math.inf


def _is_too_dark(nucleus: Detection) -> bool:
    """Whether darkness spoils its colours. They are noise where little light passes, and dense blue reads as brown."""
    blue = nucleus.counterstain_density
    return nucleus.shade > _OPAQUE_SHADE or (blue > _DENSE_BLUE and nucleus.brown_density < _BROWN_IN_BLUE * blue)


def is_lost_to_darkness(checked: Detection) -> bool:
    """Whether the network took it for a dual-stained cell, and only its darkness lowered its score."""
    return _is_too_dark(checked) and checked.dual >= _DEMOTION_FACTOR / 2


def red_strength(nucleus: Detection) -> float:
    """Returns the density of a red nucleus, including the part that a scanner's colours make look brown."""
    return nucleus.red_density / math.sin(math.radians(min(max(nucleus.red_hue, _BROWNEST_RED_HUE), 90)))


def verifying_cells(
    nuclei: Sequence[Detection], dual_from: float, background_stain: float
) -> tuple[list[Detection], list[Detection]]:
    """Returns the detections that show that the brown stain has worked, and those that show that the red has."""
    # The network can take a pale nucleus for a red one, so the colour must be measurably there.
    browns = [n for n in nuclei if (n.dual >= dual_from or n.brown >= SEEN_FROM) and n.brown_density >= _MIN_DENSITY]
    reddened = [n for n in nuclei if n.red_density >= _MIN_DENSITY]
    reds = [n for n in reddened if n.dual >= dual_from]
    reds += _without_crystals([n for n in reddened if n.dual < dual_from and n.red >= SEEN_FROM], background_stain)
    # Where a scanner shifts the colours, the network can read one chromogen as both brown and red.
    if _median([n.red_hue for n in reds]) - _median([n.brown_hue for n in browns]) < _MIN_DEGREES_APART:
        min(reds, browns, key=len).clear()
    # Among thousands of coloured things that are not stained cells, the network is wrong about a few.
    rejected = [n for n in nuclei if max(n.dual, n.red, n.brown) < 0.5 and _density(n) > _COLOURED + background_stain]
    browns, reds = (cells if len(cells) > _MISREAD_SHARE * len(rejected) else [] for cells in (browns, reds))
    return browns, reds


def shows_another_dye(nuclei: Sequence[Detection], verifying: int, background_stain: float) -> bool:
    """Whether many strongly red objects look like another dye, compared with the number of verifying cells.

    A Pap slide can be blue nearly all over, and so pass the survey. Its few pink cells then give it away.
    """
    reddened = (n for n in nuclei if n.red_density > _STRONGLY_COLOURED + background_stain and n.shade < _INK_SHADE)
    dyed = sum(n.other_dye > _OTHER_DYE_FROM for n in reddened)
    return dyed >= max(_MIN_DYED, _MAX_DYED_SHARE * verifying)


def _density(nucleus: Detection) -> float:
    return max(nucleus.brown_density, nucleus.red_density)


def clearest(cells: Sequence[Detection], stain: Literal["brown", "red"], dual_from: float) -> list[Detection]:
    """Picks the few verifying cells that a person is shown, whatever the order given.

    Cells with that stain alone come first: they still verify it if the reviewer rejects every dual-stained cell.
    """

    def rank(cell: Detection) -> tuple[bool, float, Detection]:
        own, other = (cell.brown, cell.red) if stain == "brown" else (cell.red, cell.brown)
        return cell.dual >= dual_from or other >= _OTHER_STAIN_FROM, -own, cell

    return sorted(cells, key=rank)[:_EXAMPLES_LISTED]


def _without_crystals(reds: Sequence[Detection], background_stain: float) -> list[Detection]:
    """Drops red things that lie on brown cytoplasm, where Fast Red leaves crystals even if its antibody has failed.

    Crystals can cover all the brown of a small cell, so if few red things are clear of brown, none counts.
    """
    clear = [n for n in reds if n.brown_around < _MAX_BROWN_AROUND + background_stain]
    return clear if len(clear) > _MIN_CLEAR_SHARE * len(reds) else []


def _median(values: Sequence[float]) -> float:
    return statistics.median(values or [math.nan])
