"""A qPCR plate as it was exported, before any judgement."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Role = Literal["sample", "positive_control", "negative_control", "no_template", "standard", "calibrator"]
"""A `negative_control` is unmethylated DNA, `no_template` is water, and a `calibrator` is fully methylated."""
MAX_PLATE_BYTES = 64 << 20
"""Of a file, and again of what it unpacks to."""
MAX_WELLS = 500_000


@dataclass(frozen=True, slots=True)
class Well:
    """One marker's reaction. A multiplexed well gives several with the same position."""

    position: str
    """Such as `A1`. Empty where a table gives none."""
    sample: str
    """Empty where the file names none, as `marker` may be too."""
    marker: str
    ct: float | None
    """None is no amplification."""
    role: Role = "sample"
    omitted: bool = False
    """Left out by the operator, or not measured. It counts for nothing."""
    quantity: float | None = None
    """Of a standard, in copies or any other unit."""
    dye: str = ""
    inconclusive: bool = False
    """The instrument doubts the curve, or the file leaves it open whether there was one."""


@dataclass(frozen=True)
class Plate:
    name: str
    """The file's, and the plate's own if the file holds several."""
    wells: tuple[Well, ...]


@dataclass(frozen=True)
class ReadOptions:
    plate_map: bytes | None = None
    """A table of `well`, and any of `sample`, `marker`, `role` and `quantity`; or a grid of sample names."""
    plate_map_name: str = "the plate map"
    columns: Mapping[str, str] = field(default_factory=dict)
    """The file's own heading for `well`, `sample`, `marker`, `ct`, `role`, `omit`, `quantity`, `dye` or `plate`."""
    roles: Mapping[str, Role] = field(default_factory=dict)
    """By sample name, for controls that neither the file nor their names mark as such."""
    quantities: Mapping[str, float] = field(default_factory=dict)
    """By sample name, for standards whose quantities the file lacks."""
    omit: Collection[str] = ()
    """Positions to leave out, besides those that the file omits."""
    not_amplified: Collection[str] = ()
    """More spellings of no amplification, such as `40`, or the empty text."""
    markers: Sequence[str] = ()
    """The columns of a wide table that hold Ct values. By default, all that look like it."""
    sheet: str | None = None
    decimal_mark: str | None = None
