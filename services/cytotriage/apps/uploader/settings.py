"""The uploader's settings, and their validation."""

import re
from dataclasses import dataclass, fields
from pathlib import Path

from cytotriage.apps.uploader import defaults
from cytotriage.common.errors import Refusal, RefusedError, refusal, require
from cytotriage.detection.models.card import MIN_SQUAMOUS_CELLS
from cytotriage.runtime.storage.manifest import SCANNER_NAME
from cytotriage.slides.formats.signatures import is_junk
from cytotriage.slides.limits import resolve_mpp

_DAY_S = 86_400
_HOUR = "([01]?[0-9]|2[0-4])(?::00)?"
_LIMITS = {
    "quiet_s": (0, _DAY_S),
    "poll_s": (0.001, _DAY_S),
    "patience_s": (0, 30 * _DAY_S),
    "heartbeat_s": (0.001, _DAY_S),
    "max_mbit_per_s": (0.1, 1_000_000),
}


@dataclass(frozen=True, kw_only=True)
class SlideSettings:
    """Where to find a slide's accession and staining run, and the options for its analysis."""

    accession_pattern: str | None = None
    """Finds the accession in a file's name."""
    barcode_pattern: str | None = None
    """Finds the accession in a barcode. Without it, the whole barcode is the accession."""
    label_pattern: str | None = None
    """Finds the accession in the label's free text. Without it, that text is not used."""
    mpp: float | None = None
    specimen: str = defaults.SPECIMEN
    preparation: str | None = None
    """Used for slides whose file and folder names do not name a preparation."""
    run_pattern: str | None = None
    lot_pattern: str | None = None
    control_pattern: str | None = None
    """The run, lot and control patterns search the barcodes, the label's text and the path."""

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(SlideSettings) if each.name.endswith("_pattern")):
            try:
                re.compile(getattr(self, name) or "")
            except re.error as error:
                raise refusal(_option(name), f"it is not a regular expression: {error}.") from None
        require(
            not self.control_pattern or not re.search(self.control_pattern, ""),
            "--control-pattern matches every slide.",
        )
        require(self.specimen in MIN_SQUAMOUS_CELLS, f"--specimen must be one of {', '.join(MIN_SQUAMOUS_CELLS)}.")
        if self.mpp is not None:
            try:
                resolve_mpp(None, self.mpp, longest_side_px=1)
            except RefusedError as error:
                raise RefusedError(Refusal.BAD_INPUT, error.message) from None


@dataclass(frozen=True)
class UploadSettings(SlideSettings):
    folder: Path
    """The folder to watch. It need not exist yet, since a share may be mounted after the uploader starts."""
    journal: Path
    scanner: str
    quiet_s: float = defaults.QUIET_S
    poll_s: float = defaults.POLL_S
    patience_s: float = defaults.PATIENCE_S
    """How long a quiet slide may stay incomplete before it is sent as it is."""
    max_mbit_per_s: float | None = None
    cap_hours: str | None = None
    """The hours in which the rate limit applies, such as 7-18, by this machine's clock."""
    heartbeat_s: float = defaults.HEARTBEAT_S

    def __post_init__(self) -> None:
        require(
            SCANNER_NAME.fullmatch(self.scanner),
            "The scanner's name must be up to 63 letters, digits, dots, hyphens and underscores, and start with a"
            " letter or digit. Give one with --scanner.",
        )
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            require(value is None or low <= value <= high, f"{_option(name)} must be from {low:,} to {high:,}.")
        super().__post_init__()
        require(self.max_mbit_per_s or not self.cap_hours, "--cap-hours needs --max-mbit-per-s.")
        require(self.capped_hours, "Give --cap-hours as two different whole hours from 0 to 24, such as 7-18.")
        self._check_paths()

    @property
    def reading(self) -> SlideSettings:
        return SlideSettings(**{each.name: getattr(self, each.name) for each in fields(SlideSettings)})

    @property
    def capped_hours(self) -> set[int]:
        """The hours of `cap_hours`, where 22-6 goes through midnight. Empty if the text is malformed."""
        match = re.fullmatch(rf"{_HOUR}-{_HOUR}", (self.cap_hours or "0-24").replace(" ", ""))
        first, end = map(int, match.groups()) if match else (0, 0)
        return {hour % 24 for hour in range(first, end + 24 * (end < first))}

    def _check_paths(self) -> None:
        try:
            folder, journal = self.folder.resolve(), self.journal.resolve()
            require(not folder.is_file(), "The folder to watch is a file. Name the folder that the scanner writes to.")
            require(not journal.is_dir(), "The journal is a folder. Name a file.")
        except OSError:
            return  # the running uploader reports a share that is offline, and waits for it
        require(
            not journal.is_relative_to(folder) or any(map(is_junk, journal.relative_to(folder).parent.parts)),
            "The journal would lie in the watched folder, where nothing may be written. Keep it elsewhere.",
        )


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")
