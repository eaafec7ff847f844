"""A qPCR plate as it was exported, before any judgement."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Role = Literal["sample", "positive_control", "negative_control", "no_template", "standard", "calibrator"]
"""A `negative_control` is unmethylated DNA, `no_template` is water, and a `calibrator` is fully methylated."""


@dataclass(frozen=True, slots=True)
class Well:
    """One marker's reaction. A multiplexed well gives several with the same position."""

    position: str
    """Such as `A1`. Empty where a table gives none."""
    sample: str
    marker: str
    ct: float | None
    """None is no amplification."""
    role: Role = "sample"
    omitted: bool = False
    """Left out by the operator, or not measured. It counts for nothing."""
    quantity: float | None = None
    """Of a standard, in copies or any other unit."""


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
    """The file's own heading for `well`, `sample`, `marker`, `ct`, `role`, `omit`, `quantity` or `plate`."""
    roles: Mapping[str, Role] = field(default_factory=dict)
    """By sample name, for controls that neither the file nor their names mark as such."""
    quantities: Mapping[str, float] = field(default_factory=dict)
    """By sample name, for standards whose quantities the file lacks."""
    sheet: str | None = None
    decimal_mark: str | None = None
