"""A model's card: its name, training, validation and cut-offs. Every result repeats it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cytotriage.common.errors import Refusal, RefusedError

PREPARATIONS = ("thinprep", "surepath")
MIN_SQUAMOUS_CELLS = {"cervical": 5000, "atrophic": 2000, "anal": 2000}
"""By specimen, as in the Bethesda system for liquid-based preparations."""
CELL_NETWORK = "cell"
BEFORE_THAT_AS = " Before that, as "
"""Is in `trained_on`, before the name and the training of the model that this one was trained further from."""
EVALUATED_AS = " Evaluated as "
"""Is in `validated_on` once a locked model has its blinded evaluation on its card."""


class Published(NamedTuple):
    preparation: str
    threshold: float
    positive_at_tiles: int


# Wentzensen et al., JNCI 2021. The authors' later work averages the last two.
TILE_NETWORKS = {
    "cnn4": Published("thinprep", 0.5, 3),
    "inception-v3": Published("surepath", 0.4, 2),
    "efficientnet-v2-b2": Published("surepath", 0.4, 2),
}


@dataclass(frozen=True)
class ModelCard:
    """Each default is the value that every model had before cards stored that field."""

    name: str
    trained_on: str
    validated_on: str
    threshold: float
    """A cell, or a tile, is dual-stained from this score."""
    positive_at_cells: int
    """A slide is positive from this many dual-stained cells or tiles, and borderline at exactly this many."""
    colour_policy: str = "scanner_rgb"
    """No ICC profile is applied before the networks, in training or in use."""
    networks: tuple[str, ...] = (CELL_NETWORK,)
    """The model's score is the mean of these networks' scores."""
    preparations: tuple[str, ...] = PREPARATIONS
    calibrated_on: str = ""
    unlocked: bool = False

    def __post_init__(self) -> None:
        for name in "networks", "preparations":
            object.__setattr__(self, name, tuple(getattr(self, name)))  # JSON gives lists
        if not 0 < self.threshold < 1 or self.positive_at_cells < 1:
            raise ValueError("threshold must lie between 0 and 1, and positive_at_cells must be at least 1")
        if self.colour_policy != "scanner_rgb":
            raise ValueError(f"colour policy {self.colour_policy!r} is not known")
        if not self.networks or not ({*self.networks} <= {CELL_NETWORK} or {*self.networks} <= TILE_NETWORKS.keys()):
            raise ValueError("its networks must be either cell networks or known tile networks")
        if not {*self.preparations} <= {*PREPARATIONS}:
            raise ValueError(f"a preparation is one of {', '.join(PREPARATIONS)}")

    @property
    def scores_tiles(self) -> bool:
        return self.networks[0] != CELL_NETWORK

    def is_for(self, preparation: str) -> bool:
        """Whether the model may read this preparation. An unknown one needs a model that is for all preparations."""
        return {*([preparation] if preparation else PREPARATIONS)} <= {*self.preparations}

    def require_for(self, preparation: str) -> None:
        if not self.is_for(preparation):
            this = f"this one is {preparation}" if preparation else "this one's is not known"
            fix = "Name its preparation with --preparation, or give a --model for it."
            named = " and ".join(self.preparations)
            raise RefusedError(Refusal.BAD_MODEL, f"Model {self.name} is for {named} slides, and {this}. {fix}")


def preparation_of(path: str, otherwise: str | None) -> str:
    """Returns the preparation that a slide's file name states, or else the nearest folder's name."""
    for name in reversed(re.split(r"[/\\]", re.sub(r"[ _-]", "", path.lower()))):
        if len(named := {*re.findall("|".join(PREPARATIONS), name)}) == 1:
            return str(named.pop())
    return otherwise or ""


def choose_card(cards: Sequence[ModelCard], preparation: str) -> int:
    """Returns the index of the first card for the preparation. If there is none, card 0 will refuse the slide."""
    return next((index for index, card in enumerate(cards) if card.is_for(preparation)), 0)


def require_distinct(cards: Sequence[ModelCard]) -> None:
    named = [preparation for card in cards for preparation in card.preparations]
    if twice := [preparation for preparation in PREPARATIONS if named.count(preparation) > 1]:
        fix = "Give one model for each preparation; `cytotriage model combine` averages several."
        raise RefusedError(Refusal.BAD_MODEL, f"Several of the models are for {twice[0]} slides. {fix}")
