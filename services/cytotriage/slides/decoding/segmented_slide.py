"""The `Slide` for formats that are read without OpenSlide. A format's module finds the segments; this reads them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cytotriage.common.arrays import Rgb
from cytotriage.slides.decoding.segment_level import ABSENT
from cytotriage.slides.formats.areas import require_reduced_copy
from cytotriage.slides.formats.pyramid import (
    StoredLevel,
    analysed_levels,
    levels_agree,
    sort_into_planes,
    without_uneven_levels,
)
from cytotriage.slides.formats.tiff_directories import Directory
from cytotriage.slides.limits import resolve_mpp, usable_mpp
from cytotriage.slides.photographs import Photograph, read_label_picture
from cytotriage.slides.refusals import refusing_malformed_headers
from cytotriage.slides.scaling import read_scaled, read_sharp, stored_downsample
from cytotriage.slides.slide import Box, Defects, Label, Progress, Region, Slide, SlideInfo
from cytotriage.slides.source import SlideBytes

_CHECK_STEP_PX = 2048


@dataclass(frozen=True)
class SlideLayout:
    """What a format's reader returns: where a slide's images are, and what its headers say."""

    format: str
    data: SlideBytes
    images: Sequence[tuple[float, StoredLevel]]
    """Every level of every plane, in any order, each with its plane's depth in µm."""
    stated_mpp: tuple[float, float] | None
    planes_declared: int = 1
    centre_offset_nm: tuple[int, int] | None = None
    icc_profile: bytes | None = None
    read_label: Callable[[], Label] = Label
    """Reads the label's barcodes and text. It is called only on demand, since it may cost a request."""
    find_label_photograph: Callable[[], Photograph | None] = lambda: None
    directories: Sequence[Directory] = ()
    """For a TIFF, the directories that hold `images`, in the same order."""
    shows_label: bool = False
    """The file says that the scan itself shows the label, or other writing."""
    is_one_area: bool = False
    """The headers prove that all of `images` show one area, so their pixels need no test."""
    unused_images: Sequence[StoredLevel] = ()
    """The file's other images, except photographs. Each must be a reduced copy, such as a thumbnail."""
    bounds: Box | None = None
    """The scanned part of the image, if it is not the whole."""


class SegmentedSlide(Slide):
    def __init__(self, layout: SlideLayout, mpp: float | None, close: Callable[[], None]) -> None:
        self._data, self._close, self._read_label = layout.data, close, layout.read_label
        self._find_label_photograph = layout.find_label_photograph
        self.paths = layout.data.paths
        planes = sort_into_planes(layout.images)
        full = next(iter(planes.values()))[1].extent()
        self.info = SlideInfo(
            format=layout.format,
            width_px=full.width,
            height_px=full.height,
            mpp=resolve_mpp(layout.stated_mpp, mpp, max(full.width, full.height)),
            planes_z_um=tuple(planes),
            planes_present=max(len(planes), layout.planes_declared),
            bounds=layout.bounds or full,
            stated_mpp=usable_mpp(layout.stated_mpp),
            centre_offset_nm=layout.centre_offset_nm,
            icc_profile=layout.icc_profile,
        )
        self._planes = [without_uneven_levels(levels, self.info.mpp) for levels in planes.values()]
        self._require_reduced_copies(layout)

    def _require_reduced_copies(self, layout: SlideLayout) -> None:
        """Tests the images that analysis does not read. `check` tests the levels that it does."""
        for z_um, image in () if layout.is_one_area else layout.images:
            levels = self._planes[self.info.planes_z_um.index(z_um)]
            if image not in analysed_levels(levels, self.info.mpp).values():
                require_reduced_copy(image, [levels])
        for image in layout.unused_images:
            require_reduced_copy(image, self._planes)

    def read(self, boxes: Sequence[Box], *, downsample: float = 1.0, plane: int = 0) -> list[Region]:
        return read_scaled(self._planes[plane], boxes, downsample)

    def read_sharp(self, boxes: Sequence[Box], *, downsample: float, plane: int = 0) -> list[Region]:
        return read_sharp(self._planes[plane], boxes, downsample)

    def prefetch(self, rows_px: range, downsample: float) -> None:
        for levels in self._planes:
            stored = stored_downsample(levels, downsample)
            for part in levels[stored].parts:
                part.prefetch(range(math.floor(rows_px.start / stored), math.ceil(rows_px.stop / stored)))

    def stored_downsamples(self, plane: int) -> Sequence[float]:
        return list(self._planes[plane])

    def checksum(self, progress: Progress | None = None) -> str:
        return self._data.sha256(progress)

    def check(self, rows_px: range) -> Defects:
        # Analysis asks for no rows below the bounds, and a mosaic may store some of their pixels lower than that.
        if rows_px.start < self.info.bounds.y + self.info.bounds.height <= rows_px.stop:
            rows_px = range(rows_px.start, max(rows_px.stop, self.info.height_px))
        found = [part.check(rows_px) for levels in self._planes for part in levels[1].parts]
        if not all(levels_agree(levels, self.info.mpp, rows_px) for levels in self._planes):
            found.append(Defects(damaged=(self.info.bounds,)))
        return Defects.joined(found)

    def is_whole(self, on_step: Callable[[], None] = lambda: None) -> bool:
        if self.info.planes_present > len(self._planes):
            return False  # its headers declare planes that are still to come
        # Small levels first: they cost least, and tend to be written last.
        for part in (
            part for levels in self._planes for _, level in sorted(levels.items())[::-1] for part in level.parts
        ):
            if (part.lengths == ABSENT).all():
                return False  # its table of tiles is still zeros
            for top_px in range(0, part.grid.height_px, _CHECK_STEP_PX):
                on_step()
                if part.check(range(top_px, top_px + _CHECK_STEP_PX)).damaged:
                    return False
        return True

    def label(self) -> Label:
        with refusing_malformed_headers():
            return self._read_label()

    def label_picture(self) -> Rgb | None:
        return read_label_picture(self._find_label_photograph)

    def close(self) -> None:
        self._close()
