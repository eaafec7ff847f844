"""How a laboratory's stains look through its scanner. Densities are base-10 optical densities in R, G and B."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytotriage.common.arrays import Floats

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Palette:
    haematoxylin: Colour
    brown: Colour
    red: Colour
    glass: Colour
    strength: float = 1.0
    """The strength of both chromogens; 1 is a well-stained slide."""
    background: float = 0.0
    """Density of the brown that every cell takes up unspecifically."""
    failed: str | None = None
    """A chromogen that left no colour: `brown` or `red`."""
    red_background: float = 0.0
    counterstain: float = 1.0
    """The strength of the haematoxylin."""

    @cached_property
    def vectors(self) -> Floats:
        """Unit columns: haematoxylin, brown, red."""
        columns = np.array([self.haematoxylin, self.brown, self.red]).T
        return np.asarray(columns / np.linalg.norm(columns, axis=0) * (1, self.failed != "brown", self.failed != "red"))


TEXTBOOK = Palette((0.650, 0.704, 0.286), (0.268, 0.570, 0.776), (0.214, 0.851, 0.478), (243, 243, 243))

# Training never draws these, so that evaluation can use them. `hamamatsu` has haematoxylin, brown and glass as
# measured on a real scan. Its red, and the other three, are made up: each stain lies 7 to 16 degrees from the textbook.
HELD_OUT_SCANNERS = {
    "hamamatsu": Palette((0.83, 0.50, 0.25), (0.37, 0.51, 0.77), (0.31, 0.80, 0.51), (227, 226, 237)),
    "warm": Palette((0.58, 0.71, 0.40), (0.17, 0.50, 0.85), (0.10, 0.80, 0.59), (246, 240, 230)),
    "violet": Palette((0.58, 0.79, 0.19), (0.36, 0.64, 0.68), (0.24, 0.93, 0.28), (236, 232, 242)),
    "muted": Palette((0.72, 0.58, 0.38), (0.45, 0.57, 0.69), (0.40, 0.80, 0.45), (212, 214, 211)),
}
# Made up to mislead the shipped model: its red lies 19 degrees from the textbook's, towards brown.
RUSTY = Palette((0.70, 0.62, 0.35), (0.40, 0.55, 0.73), (0.20, 0.65, 0.73), (238, 231, 222))
SCANNERS = {"textbook": TEXTBOOK, **HELD_OUT_SCANNERS, "rusty": RUSTY}

_HELD_OUT_MARGIN_DEGREES = 4.0


def degrees_between(first: Floats, second: Floats) -> Floats:
    """The angle between unit vectors, column by column."""
    return np.asarray(np.degrees(np.arccos(np.clip((first * second).sum(axis=0), -1, 1))))


def turned(vector: Floats, degrees: float, rng: np.random.Generator) -> Floats:
    """A unit vector turned in a random direction."""
    sideways = rng.normal(size=3)
    sideways -= vector * (sideways @ vector)
    result = np.abs(vector + np.tan(np.radians(degrees)) * sideways / np.linalg.norm(sideways))
    return np.asarray(result / np.linalg.norm(result))


def random_palette(rng: np.random.Generator) -> Palette:
    """Colours up to 22 degrees from the textbook, but not those of a held-out scanner."""
    while True:
        haematoxylin, brown, red = (turned(column, 22 * rng.random() ** 0.7, rng) for column in TEXTBOOK.vectors.T)
        # A person must still be able to tell the three stains apart, and would call them blue, brown and red.
        is_blue = haematoxylin[0] > max(0.47, haematoxylin[2] + 0.12)
        is_brown = brown[0] > 0.13 and brown[0] + 0.04 < brown[1] < brown[2] + 0.03
        is_red = red[1] - red[2] > max(0.08, brown[1] - brown[2] + 0.3)
        is_mixture = abs(np.linalg.det([haematoxylin, brown, red])) < 0.07  # blue and brown would make this red
        if is_mixture or not (is_blue and is_brown and is_red):
            continue
        palette = Palette(
            tuple(haematoxylin),
            tuple(brown),
            tuple(red),
            tuple(np.minimum(rng.uniform(195, 255) + rng.normal(0, 5, 3), 255)),
            strength=float(np.exp(rng.uniform(np.log(0.38), np.log(1.8)))),
            background=rng.uniform(0, 0.06) if rng.random() < 0.3 else 0.0,
            red_background=rng.uniform(0, 0.06) if rng.random() < 0.12 else 0.0,
            counterstain=float(np.exp(rng.normal(0, 0.35))),
        )
        held_out = any(
            degrees_between(palette.vectors, other.vectors)[1:].max() < _HELD_OUT_MARGIN_DEGREES
            for other in HELD_OUT_SCANNERS.values()
        )
        if not held_out:
            return palette
