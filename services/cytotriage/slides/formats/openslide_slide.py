"""Reads every other format through OpenSlide, which gives only one focal plane and needs a local path."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from openslide import OpenSlide, OpenSlideError, OpenSlideUnsupportedFormatError

from cytotriage.common.arrays import Rgb
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.slides.decoding.canvas import Canvas, Colour, overlap, window
from cytotriage.slides.decoding.grid import SegmentGrid, divide_up
from cytotriage.slides.formats.areas import require_reduced_copy
from cytotriage.slides.formats.openslide_vendors import (
    count_tiff_planes,
    count_vendor_planes,
    list_files,
    require_all_images_read,
)
from cytotriage.slides.formats.signatures import OPENSLIDE_SUFFIXES, UNSUPPORTED_SUFFIXES
from cytotriage.slides.formats.tiff_directories import Directory
from cytotriage.slides.limits import require_sane_size, resolve_mpp, usable_mpp
from cytotriage.slides.photographs import Photograph, read_label_picture
from cytotriage.slides.refusals import corrupt, several_images, unsupported
from cytotriage.slides.scaling import level_downsample, read_scaled, read_sharp
from cytotriage.slides.slide import Box, Defects, Label, Progress, Region, Slide, SlideInfo
from cytotriage.slides.source import open_files

READ_PX = 2048
DAMAGE_PX = 256
_MAX_STRIP_PX = 1024
_SEVERAL_IMAGES = re.compile("dissimilar main images|Inconsistent main image")


class OpenSlideSlide(Slide):
    def __init__(self, path: Path, mpp: float | None, files: ExitStack, directories: Sequence[Directory]) -> None:
        """`directories` is empty if the file is not a TIFF."""
        self._files = files
        with _open_first(path, known_format=bool(directories)) as handle:
            properties = dict(handle.properties)
            sizes_px, downsamples = handle.level_dimensions, handle.level_downsamples
            icc_profile = (
                handle.read_region((0, 0), 0, (0, 0)).info.get("icc_profile") if handle.color_profile else None
            )
        require_sane_size(*sizes_px[0])
        require_all_images_read(directories, properties)
        image = Box(0, 0, *sizes_px[0])
        keys = (f"openslide.bounds-{name}" for name in Box._fields)
        bounds = Box(*(int(properties.get(key, whole)) for key, whole in zip(keys, image, strict=True)))
        across, down = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        stated_mpp = usable_mpp((across, down))
        self.info = SlideInfo(
            format=properties["openslide.vendor"],
            width_px=image.width,
            height_px=image.height,
            mpp=resolve_mpp(stated_mpp, mpp, max(image.width, image.height)),
            planes_z_um=(0.0,),
            planes_present=max(count_tiff_planes(directories), count_vendor_planes(path, properties)),
            bounds=overlap(bounds, image) or image,
            stated_mpp=stated_mpp,
            icc_profile=icc_profile,
        )
        self.paths = list_files(path, properties)
        self._data = open_files(self.paths, files)
        self._label = Label(tuple(filter(None, [properties.get("openslide.barcode")])))
        self._properties = properties
        self._handles = handles = _Handles(path.absolute())
        files.callback(handles.close)
        red, green, blue = bytes.fromhex(properties.get("openslide.background-color", "ffffff"))
        self._levels: dict[float, _Level] = {}
        self._decoded = _DecodedSquares(self.info)
        for index, (size_px, stated) in enumerate(zip(sizes_px, downsamples, strict=True)):
            # A row of tiles overflows OpenSlide's cache, so a strip that is lower than a tile would decode it again.
            tile_px = int(properties.get(f"openslide.level[{index}].tile-height", 1))
            strip_px = min(divide_up(DAMAGE_PX, tile_px) * tile_px, _MAX_STRIP_PX)
            decoded = None if index else self._decoded
            level = _Level(handles, index, Box(0, 0, *size_px), stated, (red, green, blue), strip_px, decoded)
            # In a plain TIFF, OpenSlide takes any image that is marked as reduced for a level.
            if index and self.info.format == "generic-tiff":
                require_reduced_copy(level, [self._levels])
            self._levels.setdefault(level_downsample(image, level.image) or stated, level)

    def read(self, boxes: Sequence[Box], *, downsample: float = 1.0, plane: int = 0) -> list[Region]:
        return read_scaled([self._levels][plane], boxes, downsample)

    def read_sharp(self, boxes: Sequence[Box], *, downsample: float, plane: int = 0) -> list[Region]:
        return read_sharp([self._levels][plane], boxes, downsample)

    def stored_downsamples(self, plane: int) -> Sequence[float]:
        return list(self._levels)

    def checksum(self, progress: Progress | None = None) -> str:
        return self._data.sha256(progress)

    def check(self, rows_px: range) -> Defects:
        """Decodes what no read has decoded yet, since OpenSlide does not expose the file's structure."""
        grid, states = self._decoded.grid, self._decoded.states
        top, bottom = (divide_up(row, DAMAGE_PX) for row in (rows_px.start, rows_px.stop))
        scanned = overlap(self.info.bounds, Box(0, top * DAMAGE_PX, grid.width_px, (bottom - top) * DAMAGE_PX))
        for piece in _pieces(scanned, READ_PX) if scanned else []:
            squares = _pieces(piece, DAMAGE_PX)
            self.read([square for square in squares if states[grid.block(square)[:2]] == _State.UNREAD])
        return Defects(*(grid.boxes(states[top:bottom] == state, top) for state in (_State.DAMAGED, _State.ABSENT)))

    def is_whole(self, on_step: Callable[[], None] = lambda: None) -> bool:
        for downsample, level in sorted(self._levels.items(), reverse=True):
            scanned = overlap(Box(*(round(side / downsample) for side in self.info.bounds)), level.image)
            for piece in _pieces(scanned, READ_PX) if scanned else []:
                on_step()
                if level.read_rgba(piece) is None:
                    return False
        return True

    def label(self) -> Label:
        return self._label

    def label_picture(self) -> Rgb | None:
        return read_label_picture(self._find_label_photograph)

    def _find_label_photograph(self) -> Photograph | None:
        for name in "label", "macro":
            width_px, height_px = (
                int(self._properties.get(f"openslide.associated.{name}.{side}", 0)) for side in ("width", "height")
            )
            if width_px:
                read = partial(self._handles.read_associated, name)
                return Photograph((width_px, height_px), read, (self.info.format, name) == ("hamamatsu", "macro"))
        return None

    def close(self) -> None:
        self._files.close()


def _open_first(path: Path, *, known_format: bool) -> OpenSlide:
    """Opens the file, or refuses it. OpenSlide's own messages quote the path, so they are not passed on."""
    suffix = path.suffix.lower()
    try:
        return OpenSlide(path)
    except OpenSlideUnsupportedFormatError:
        if suffix in UNSUPPORTED_SUFFIXES:
            raise unsupported(f"the {suffix} format", "Export it as SVS, OME-TIFF or DICOM.") from None
        if not known_format and suffix not in OPENSLIDE_SUFFIXES:
            message = "This is not a slide file. Give an NDPI, SVS, TIFF, DICOM or other file that OpenSlide opens."
            raise RefusedError(Refusal.NOT_A_SLIDE, message) from None
    except OpenSlideError as error:
        if "JPEG XR" in str(error):
            raise unsupported("JPEG XR compression") from None
        if _SEVERAL_IMAGES.search(str(error)):
            raise several_images() from None
    raise corrupt("OpenSlide cannot open it, or one of the files that belong with it is missing") from None


class _Handles:
    """A pool with a handle for each read. A handle stays failed after an error, and must not cross a fork."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle_by_process: dict[int, list[OpenSlide]] = {}

    def read_rgba(self, origin_px: tuple[int, int], level: int, size_px: tuple[int, int]) -> Rgb | None:
        """Returns the pixels, or None if OpenSlide fails to read them."""
        idle = self._idle_by_process.setdefault(os.getpid(), [])
        try:
            handle = idle.pop()
        except IndexError:
            handle = self._reopen()
        try:
            image = handle.read_region(origin_px, level, size_px)
        except OpenSlideError:
            handle.close()
            # If the file no longer opens, the fault lies with its storage.
            idle.append(self._reopen())
            return None
        idle.append(handle)
        return np.asarray(image)

    def read_associated(self, name: str) -> Region:
        with self._reopen() as handle:
            return Region(np.array(handle.associated_images[name].convert("RGB")))

    def close(self) -> None:
        # A handle closes when it is dropped. An explicit close would fail if the garbage collector had run first.
        self._idle_by_process.pop(os.getpid(), None)

    def _reopen(self) -> OpenSlide:
        try:
            return OpenSlide(self._path)
        except OpenSlideError:
            raise TransientError("The slide could no longer be opened. Check its storage, and try again.") from None


class _State(IntEnum):
    UNREAD, WHOLE, ABSENT, DAMAGED = range(4)


class _DecodedSquares:
    """Remembers what each square of the full-resolution level held when it was decoded."""

    def __init__(self, info: SlideInfo) -> None:
        self.grid, self._bounds = SegmentGrid(info.width_px, info.height_px, DAMAGE_PX, DAMAGE_PX), info.bounds
        self.states = np.full((self.grid.rows, self.grid.columns), _State.UNREAD, np.uint8)

    def record(self, box: Box, region: Region) -> None:
        """Notes each square whose scanned part lies wholly in `box`."""
        scanned = overlap(box, self._bounds)
        for part in _pieces(scanned, DAMAGE_PX) if scanned else []:
            if part == overlap(self.grid.box(square := self.grid.block(part)), self._bounds):
                pixels, state = window(part, box), _State.WHOLE
                if region.damaged is not None and region.damaged[pixels].any():
                    state = _State.DAMAGED
                elif region.unscanned is not None and region.unscanned[pixels].all():
                    state = _State.ABSENT
                self.states[square.slices] = state


@dataclass(frozen=True)
class _Level:
    handles: _Handles
    index: int
    image: Box
    stated_downsample: float
    background: Colour
    segment_height_px: int
    decoded: _DecodedSquares | None
    reductions = (1,)
    blurs_colour = True  # OpenSlide does not tell

    def extent(self, reduction: int) -> Box:
        return self.image

    def cut(self, boxes: Sequence[Box], reduction: int) -> list[Region]:
        canvases = [Canvas(box, self.image, self.background) for box in boxes]
        for canvas in canvases:
            for piece in _pieces(canvas.inside, READ_PX) if canvas.inside else []:
                if not self._paint(canvas, piece):
                    for cell in _pieces(piece, DAMAGE_PX):
                        if not self._paint(canvas, cell):
                            canvas.mark_missing(cell, damaged=True)
        regions = [canvas.finish() for canvas in canvases]
        if self.decoded:
            for box, region in zip(boxes, regions, strict=True):
                self.decoded.record(box, region)
        return regions

    def read_rgba(self, box: Box) -> Rgb | None:
        origin_px = round(box.x * self.stated_downsample), round(box.y * self.stated_downsample)
        return self.handles.read_rgba(origin_px, self.index, (box.width, box.height))

    def _paint(self, canvas: Canvas, box: Box) -> bool:
        rgba = self.read_rgba(box)
        if rgba is None:
            return False
        pixels, alpha = rgba[..., :3], rgba[..., 3]
        if alpha.min() == 255:
            canvas.paste(box, Region(pixels))
        else:
            opacity = alpha[..., None].astype(np.uint16)
            blend = pixels * opacity + np.array(self.background, np.uint16) * (255 - opacity)
            canvas.paste(box, Region(((blend + 127) // 255).astype(np.uint8), unscanned=alpha == 0))
        return True


def _pieces(box: Box, side_px: int) -> list[Box]:
    """Cuts `box` along a grid that starts at the image's origin."""
    tops = range(box.y - box.y % side_px, box.y + box.height, side_px)
    lefts = range(box.x - box.x % side_px, box.x + box.width, side_px)
    return [piece for y, x in product(tops, lefts) if (piece := overlap(box, Box(x, y, side_px, side_px)))]
