"""The `Slide` interface that every format's reader implements, and the types that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

from cytotriage.common.arrays import Mask, Rgb

Progress: TypeAlias = Callable[[float], None]
"""Called with the fraction that is done."""


class Box(NamedTuple):
    """A rectangle of pixels. The origin is the image's top left corner."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class SlideInfo:
    format: str
    width_px: int
    height_px: int
    mpp: float
    planes_z_um: tuple[float, ...]
    """The focal planes that `read` can give, in ascending order."""
    planes_present: int
    """The number of focal planes in the file. It exceeds `planes_z_um` if the reader cannot read them all."""
    bounds: Box
    """The scanned part of the image. QuPath puts its origin at this corner."""
    stated_mpp: tuple[float, float] | None = None
    """The pixel size across and down, as the file gives it."""
    centre_offset_nm: tuple[int, int] | None = None
    """From the centre of the glass to the centre of the image (Hamamatsu)."""
    icc_profile: bytes | None = None

    @property
    def nominal_z_um(self) -> float:
        """The plane nearest to where the scanner focused."""
        return min(self.planes_z_um, key=abs)


@dataclass(frozen=True)
class Region:
    """Pixels in the scanner's own colours. Those that are missing hold the background colour."""

    pixels: Rgb
    damaged: Mask | None = None
    """Pixels that the file should hold but that could not be decoded; None if there are none."""
    unscanned: Mask | None = None
    """Pixels that the scanner left out, or that lie outside the image; None if there are none."""
    black: Mask | None = None
    """Those of the unscanned pixels that the file holds as black. They are fill, or else opaque ink."""


class Defects(NamedTuple):
    """The damaged and empty parts of a slide, as boxes in full-resolution pixels, on any plane."""

    damaged: tuple[Box, ...] = ()
    absent: tuple[Box, ...] = ()
    """Full-resolution tiles that the file declares empty."""

    @classmethod
    def joined(cls, parts: Sequence["Defects"]) -> "Defects":
        damaged, absent = ({box for part in parts for box in part[kind]} for kind in range(2))
        return cls(tuple(sorted(damaged)), tuple(sorted(absent)))


@dataclass(frozen=True)
class Integrity:
    """A whole slide's checksum and `Defects`."""

    sha256: str
    damaged: tuple[Box, ...]
    absent: tuple[Box, ...]


@dataclass(frozen=True)
class Label:
    """The label's barcodes and text. They identify a patient, so they are in no repr and not in `SlideInfo`."""

    barcodes: tuple[str, ...] = field(default=(), repr=False)
    texts: tuple[str, ...] = field(default=(), repr=False)
    """Fields that may hold anything: an accession, a name, a placeholder."""


class Slide(ABC):
    """An open slide. Safe to read from several threads, and after a fork."""

    info: SlideInfo
    paths: Sequence[Path]
    """The slide's files, in the order of the checksum. Empty if it was opened from byte sources."""

    @abstractmethod
    def read(self, boxes: Sequence[Box], *, downsample: float = 1.0, plane: int = 0) -> list[Region]:
        """Cuts `boxes` from the image as it would be at 1/`downsample` of full resolution.

        Boxes are in the pixels of that scaled image, and may reach past its edges. `plane` indexes
        `info.planes_z_um`. Stored data that several boxes share is decoded once. Damage is reported, not raised.
        """

    @abstractmethod
    def read_sharp(self, boxes: Sequence[Box], *, downsample: float, plane: int = 0) -> list[Region]:
        """Like `read`, but from a finer level if the usual one blurs colour, which turns a small red nucleus grey."""

    def prefetch(self, rows_px: range, downsample: float) -> None:  # noqa: B027 (of no use to every reader)
        """Fetches the bytes of these full-resolution rows in a few large reads, so that a source can cache them."""

    @abstractmethod
    def stored_downsamples(self, plane: int) -> Sequence[float]:
        """Returns the downsamples of the plane's stored levels, in any order."""

    @abstractmethod
    def checksum(self, progress: Progress | None = None) -> str:
        """Returns the SHA-256 of all the slide's files, end to end."""

    @abstractmethod
    def check(self, rows_px: range) -> Defects:
        """Checks the structure of every full-resolution segment that begins in these rows, on every plane."""

    @abstractmethod
    def is_whole(self, on_step: Callable[[], None] = lambda: None) -> bool:
        """Whether every level of every plane is written and undamaged. `on_step` may raise, to end a long check."""

    @abstractmethod
    def label(self) -> Label: ...

    @abstractmethod
    def label_picture(self) -> Rgb | None:
        """Returns a picture of the glass's label. None if the file has none, or a damaged or huge one."""

    def verify(self, progress: Progress | None = None) -> Integrity:
        report = progress or (lambda _: None)
        sha256 = self.checksum(lambda done: report(done / 2))
        defects = self.check(range(self.info.height_px))
        report(1.0)
        return Integrity(sha256, *defects)

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
