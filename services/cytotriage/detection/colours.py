"""Measures a slide's own glass and counterstain, and converts pixels to densities relative to them.

Scanners move a stain's colour by nearly as much as brown differs from red. So the screen and the networks see
densities relative to what each slide shows, and no fixed colour rule decides anything.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Rgb

Colour = tuple[float, float, float]

# Textbook optical densities. The networks learn how far a real scanner's chromogens lie from these.
_BROWN, _RED = (0.268, 0.570, 0.776), (0.214, 0.851, 0.478)
# Between the textbook's haematoxylin and a measured one, for a slide that shows none.
_USUAL_COUNTERSTAIN = (0.75, 0.605, 0.268)
# Stray light: keeps the noise of near-black pixels from dominating their density.
_FLARE = 4.0


@dataclass(frozen=True)
class SlideColours:
    glass: Colour
    counterstain: Colour = _USUAL_COUNTERSTAIN
    """A unit vector of optical densities."""
    background_stain: float = 0.0
    """Optical density of the chromogen in ordinary cytoplasm."""

    @cached_property
    def _density_table(self) -> Floats:
        levels = np.arange(256)[:, None, None]
        return np.asarray(np.log10((np.array(self.glass) + _FLARE) / (levels + _FLARE)), np.float32)

    @cached_property
    def _unmixing(self) -> Floats:
        return np.linalg.inv(np.array([self.counterstain, _BROWN, _RED]).T).astype(np.float32)

    def density(self, pixels: Rgb) -> Floats:
        """Optical density in R, G and B."""
        return cv2.LUT(pixels, self._density_table)

    def unmix(self, pixels: Rgb) -> Floats:
        """Amounts of counterstain, brown and red: what the networks take."""
        return cv2.transform(self.density(pixels), self._unmixing)

    def darkness(self, pixels: Rgb) -> Floats:
        """The mean density, as one channel: what the counter takes."""
        return np.asarray(cv2.transform(self.density(pixels), np.full((1, 3), 1 / 3))[..., None])


def measure_colours(patches: list[Rgb]) -> SlideColours:
    """Measures the glass and the counterstain on patches at about 2 µm/px that hold cells."""
    glass = tuple(np.median([glass_of(patch) for patch in patches], axis=0).tolist())
    on_glass = SlideColours(glass)
    densities = np.concatenate([_nuclear_densities(on_glass.density(patch)) for patch in patches])
    if len(densities) < 20:
        return on_glass
    directions = densities / np.linalg.norm(densities, axis=1, keepdims=True)
    # Any chromogen in a nucleus makes it less blue, so the bluer ones show the counterstain alone.
    blueness = directions[:, 0] - directions[:, 2]
    counterstain = np.median(directions[blueness >= np.percentile(blueness, 30)], axis=0)
    return SlideColours(glass, tuple((counterstain / np.linalg.norm(counterstain)).tolist()))


def glass_of(patch: Rgb) -> Colour:
    """Returns the commonest colour among a patch's bright, smooth parts."""
    size = (max(1, patch.shape[1] // 4), max(1, patch.shape[0] // 4))
    blocks = cv2.resize(patch, size, interpolation=cv2.INTER_AREA).reshape(-1, 3)
    brightness = blocks.sum(axis=1, dtype=int)
    return tuple(np.median(blocks[brightness >= np.percentile(brightness, 98) - 9], axis=0).tolist())


def _nuclear_densities(density: Floats) -> Floats:
    """Returns the densities of a patch's darker blue pixels. Their number is capped, so that ink cannot dominate."""
    red = density[..., 0]
    candidates = density[(red > 0.12) & (red < 0.9)]
    red, green, blue = candidates.T
    candidates = candidates[(red > 1.15 * blue) & (green > 0.95 * blue) & (red > 0.5 * green) & (blue > 0)]
    return np.asarray(candidates[np.argsort(-candidates[:, 0], kind="stable")[: min(200, len(candidates) // 4)]])
