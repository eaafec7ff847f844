"""The places that a person must view before signing a negative: a result's thick groups and unread areas."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cytotriage.detection.result import StoredResult, ThickGroup, UnreadArea

THICK = "thick"
CAUSES = {
    THICK: "too thick",
    "blurred": "out of focus",
    "dark": "covered",
    "unstained": "poorly stained",
    "missing": "not scanned",
}


class Place(NamedTuple):
    """A circle that the model could not read."""

    x_px: int
    y_px: int
    diameter_um: float
    cause: str
    """`THICK` for a thick group, or else the unread area's cause."""
    shows_chromogen: bool
    number: int
    """Its position in the result's `thick_groups` or `unread_areas`, from 1."""

    @property
    def name(self) -> str:
        return f"{noun_of(self.cause).capitalize()} {self.number}"

    @property
    def description(self) -> str:
        return CAUSES[self.cause] + ", shows brown or red" * self.shows_chromogen


def noun_of(cause: str) -> str:
    return "thick group" if cause == THICK else "unread area"


def places_to_view(result: StoredResult) -> list[Place]:
    """Returns a result's places: those that show chromogen first, then the largest."""
    lists: list[Sequence[ThickGroup | UnreadArea]] = [result.thick_groups, result.unread_areas]
    places = [
        Place(
            _inside(each.x_px, result.slide.width_px),
            _inside(each.y_px, result.slide.height_px),
            each.diameter_um,
            each.cause if isinstance(each, UnreadArea) else THICK,
            each.shows_chromogen,
            number,
        )
        for listed in lists
        for number, each in enumerate(listed, 1)
    ]
    return sorted(places, key=lambda place: (not place.shows_chromogen, -place.diameter_um))


def has_new_place(result: StoredResult, earlier: StoredResult) -> bool:
    """Whether the result lists a place whose centre lies in none of the earlier result's."""
    seen = [(place[:2], place.diameter_um / 2 / earlier.mpp) for place in places_to_view(earlier)]
    return any(all(math.dist(new[:2], at) > radius_px for at, radius_px in seen) for new in places_to_view(result))


def _inside(at_px: int, length_px: int) -> int:
    """Moves a centre into the image, where it can be pictured. The circle still holds every pixel that it held."""
    return max(1, min(at_px, length_px - 1))
