"""A qPCR plate as it was exported, before any checks, and the options for reading one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Role = Literal["sample", "positive_control", "negative_control", "no_template", "standard", "calibrator"]
"""A `negative_control` is unmethylated DNA, `no_template` is water, and a `calibrator` is fully methylated."""
MAX_PLATE_BYTES = 64 << 20
"""The limit on a file's size, both before and after decompression."""
MAX_WELLS = 500_000


@dataclass(frozen=True, slots=True)
class Well:
    """One marker's reaction. A multiplexed well gives several with the same position."""

    position: str
    """The position, such as `A1`. Empty if the table gives none."""
    sample: str
    """Empty if the file names no sample. `marker` may be empty too."""
    marker: str
    ct: float | None
    """None means no amplification."""
    role: Role = "sample"
    omitted: bool = False
    """Whether the operator excluded the well, or it was not measured."""
    quantity: float | None = None
    """A standard's quantity, in copies or any other unit."""
    dye: str = ""
    inconclusive: bool = False
    """Whether the instrument marks the curve as uncertain, or the file does not show if there was one."""


@dataclass(frozen=True)
class Plate:
    name: str
    """The file's name, followed by the plate's own name if the file holds several plates."""
    wells: tuple[Well, ...]


@dataclass(frozen=True)
class ReadOptions:
    plate_map: bytes | None = None
    """A table of `well`, and any of `sample`, `marker`, `role` and `quantity`; or a grid of sample names."""
    plate_map_name: str = "the plate map"
    columns: Mapping[str, str] = field(default_factory=dict)
    """The file's own heading for `well`, `sample`, `marker`, `ct`, `role`, `omit`, `quantity`, `dye` or `plate`."""
    roles: Mapping[str, Role] = field(default_factory=dict)
    """Roles by sample name, for controls that neither the file nor their names mark as such."""
    quantities: Mapping[str, float] = field(default_factory=dict)
    """Quantities by sample name, for standards whose quantities the file lacks."""
    omit: Collection[str] = ()
    """Positions to leave out, besides those that the file omits."""
    not_amplified: Collection[str] = ()
    """Extra Ct cells that mean no amplification, such as `40` or the empty string."""
    blank_is_not_run: bool = False
    """Never take an empty Ct for no amplification, even in a layout whose instrument means that by it."""
    markers: Sequence[str] = ()
    """The columns of a wide table that hold Ct values. By default, all that look like it."""
    sheet: str | None = None
    decimal_mark: str | None = None
