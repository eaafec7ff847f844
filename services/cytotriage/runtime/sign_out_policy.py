"""A laboratory's rules for sign-out, and the time zone in which they apply."""

from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

from cytotriage.common.errors import require
from cytotriage.study.programme.period import choose_period


def laboratory_zone(name: str) -> tzinfo | None:
    """Returns the named time zone. For an empty name it returns None, which `datetime` takes as local time."""
    return choose_period(time_zone=name).zone if name else None


@dataclass(frozen=True)
class SignOutPolicy:
    """A laboratory's rules for sign-out."""

    countersign_positives: bool = False
    reread_share: float = 0.1
    max_slides_a_day: int = 0
    """The most slides that one person may sign in any 24 hours. 0 is no limit."""
    channels: tuple[str, ...] = ()
    """The channels on which each released report is announced."""
    time_zone: str = ""
    report_profile: Path | None = None

    def __post_init__(self) -> None:
        laboratory_zone(self.time_zone)
        require(0 <= self.reread_share <= 1, "--reread-share must be from 0 to 1.")
