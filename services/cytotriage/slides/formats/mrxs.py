"""Reads MRXS (MIRAX), the format of 3DHISTECH's scanners, on all its focal planes.

The camera's photos overlap on the glass. Each is cut into images, which are stored on a plain grid, and each lower
level halves that grid. So a level is stitched photo by photo, from a table of the camera's positions.
"""

import io
import math
import zlib
from configparser import SectionProxy
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from PIL import Image

from cytotriage.common.arrays import Mask, Rgb
from cytotriage.slides.decoding.canvas import overlap
from cytotriage.slides.decoding.codecs import Codec, JpegTiles, OtherTiles
from cytotriage.slides.decoding.grid import SegmentGrid, divide_up
from cytotriage.slides.decoding.mosaic_level import MosaicLevel, Pieces
from cytotriage.slides.decoding.segment_level import ABSENT, LOST, SegmentLevel
from cytotriage.slides.decoding.segmented_slide import SlideLayout
from cytotriage.slides.formats.mrxs_files import Layer, MrxsFiles, find_settings
from cytotriage.slides.limits import MAX_PLANES, MAX_SEGMENTS, require_at_most, require_sane_size
from cytotriage.slides.photographs import Photograph
from cytotriage.slides.refusals import corrupt, unsupported
from cytotriage.slides.slide import Box, Region
from cytotriage.slides.source import Integers, SlideBytes

_ZOOM_LAYER, _FOCUS_LAYER, _EXTENDED_FOCUS = "Slide zoom level", "Microscope focus level", "ExtFocusLevel"
_POSITION = np.dtype([("flag", "u1"), ("xy", "<i4", 2)])
_MAX_HALVINGS = 20
_FIX = "Convert it to MRXS with JPEG compression, or to SVS or DICOM."


class _Zoom(NamedTuple):
    section: SectionProxy
    joined: int
    """How many of the scanner's own images lie along each side of one image of this level."""

    @property
    def image_px(self) -> tuple[int, int]:
        return int(self.section["DIGITIZER_WIDTH"]), int(self.section["DIGITIZER_HEIGHT"])


class _Camera(NamedTuple):
    """The grid of the scanner's own images. A slide that was saved at a lower resolution no longer holds them."""

    images: tuple[int, int]
    """Across and down."""
    divisions: int
    """Each photo is cut into this many images along each side."""


def read_mrxs_layout(data: SlideBytes) -> SlideLayout | None:
    """Returns None if the files are not an MRXS slide."""
    if (settings_file := find_settings(data)) is None:
        return None
    files = MrxsFiles(data, settings_file)
    general, layers = files.settings["GENERAL"], files.layers("HIER")
    counts = int(general["IMAGENUMBER_X"]), int(general["IMAGENUMBER_Y"])
    camera = _Camera(counts, int(general.get("CameraImageDivisionsPerSide", "1")))
    if not 1 <= camera.divisions <= min(counts):
        raise corrupt("its grid of images holds no whole photo")
    zooms = _zooms(files, layers[0])
    records, planes_declared = _plane_records(files, layers)
    require_at_most(math.prod(counts) * len(records), MAX_SEGMENTS, "tiles")
    planes = {
        z_um: [_stored_level(files, camera, zoom, record + number) for number, zoom in enumerate(zooms)]
        for z_um, record in records.items()
    }
    full = zooms[0]
    size_px = _size_px(camera, full)
    photos, scanned = _place_photos(files, camera, full, _scanned_images([*planes.values()], zooms))
    if not all(photos.leave_only_blanks(levels[0]) for levels in planes.values()):
        raise corrupt("its table of the camera's positions lacks photos that were taken")
    red, green, blue = (int(full.section["IMAGE_FILL_COLOR_BGR"]) & 0xFFFFFF).to_bytes(3, "little")
    images = []
    for number, zoom in enumerate(zooms):
        downsample = zoom.joined // full.joined
        level_px = divide_up(size_px[0], downsample), divide_up(size_px[1], downsample)
        pieces = _in_rows(photos.reduced(downsample), max(1, camera.divisions // zoom.joined))
        for z_um, levels in planes.items():
            images.append((z_um, MosaicLevel(levels[number], pieces, level_px, (red, green, blue))))
    across, down = (float(full.section.get(f"MICROMETER_PER_PIXEL_{axis}", "0")) for axis in "XY")
    return SlideLayout(
        "mirax",
        data,
        images,
        (across, down) if across and down else None,
        planes_declared,
        find_label_photograph=partial(_find_label_photograph, files),
        is_one_area=True,
        bounds=overlap(scanned, Box(0, 0, *size_px)),
    )


def _zooms(files: MrxsFiles, layer: Layer) -> list[_Zoom]:
    if layer.name != _ZOOM_LAYER:
        raise unsupported("an MRXS layout whose first layer is not its zoom levels", _FIX)
    sections = [files.settings[name] for name in layer.sections]
    halvings = [*accumulate(int(section["IMAGE_CONCAT_FACTOR"]) for section in sections)]
    if halvings != sorted({*halvings}) or not 0 <= halvings[0] <= halvings[-1] <= _MAX_HALVINGS:
        raise corrupt("its zoom levels do not form a pyramid")
    zooms = [_Zoom(section, 2**count) for section, count in zip(sections, halvings, strict=True)]
    if any(zoom.image_px != zooms[0].image_px for zoom in zooms):
        raise unsupported("MRXS levels whose images differ in size", _FIX)
    return zooms


def _plane_records(files: MrxsFiles, layers: list[Layer]) -> tuple[dict[float, int], int]:
    """Returns the record of each plane's first level, by depth, and how many planes the slide declares.

    The index has a record for each combination of the layers' values, with the first layer's changing fastest.
    """
    names = [layer.name for layer in layers]
    if _FOCUS_LAYER not in names:
        return {0.0: 0}, 1
    focus = layers[names.index(_FOCUS_LAYER)]
    require_at_most(len(focus.values), MAX_PLANES, "focal planes")
    stride = math.prod(len(layer.values) for layer in layers[: names.index(_FOCUS_LAYER)])
    # The extended-focus image is merged from the others, so it shows nothing that they lack.
    stack = [number for number, value in enumerate(focus.values) if value != _EXTENDED_FOCUS]
    depth_um = partial(files.settings.getfloat, option="OFFSET_IN_MICROMETERS")
    records = {depth_um(focus.sections[number], fallback=float(number)): number * stride for number in stack}
    if len(records) == len(stack) > 0 and all(len(files.images(record)[0]) for record in records.values()):
        return records, len(records)
    return {0.0: 0}, len(focus.values)


def _stored_level(files: MrxsFiles, camera: _Camera, zoom: _Zoom, record: int) -> SegmentLevel:
    columns, rows = (divide_up(count, zoom.joined) for count in camera.images)
    width_px, height_px = zoom.image_px
    grid = SegmentGrid(columns * width_px, rows * height_px, width_px, height_px)
    numbers, image_offsets, image_lengths = files.images(record)
    y, x = np.divmod(numbers, camera.images[0])
    if (x % zoom.joined).any() or (y % zoom.joined).any() or (y >= camera.images[1]).any():
        raise corrupt("its index lists an image that is off the grid")
    offsets, lengths = np.zeros(grid.count, np.int64), np.full(grid.count, ABSENT, np.int64)
    places = y // zoom.joined * columns + x // zoom.joined
    offsets[places], lengths[places] = image_offsets, np.where(image_lengths, image_lengths, LOST)
    return SegmentLevel(files.data, _codec(zoom.section["IMAGE_FORMAT"], grid), offsets, lengths)


def _codec(name: str, grid: SegmentGrid) -> Codec:
    def decode(stream: bytes, _: int) -> Rgb:
        with Image.open(io.BytesIO(stream), formats=["PNG", "BMP"]) as image:
            if image.size != (grid.segment_width_px, grid.segment_height_px):
                raise ValueError("a tile of the wrong size")
            return np.asarray(image.convert("RGB"))

    if name == "JPEG":
        return JpegTiles(grid)
    if name not in ("PNG", "BMP24"):
        raise unsupported("an MRXS compression other than JPEG, PNG and BMP, such as JPEG XR", _FIX)
    return OtherTiles(grid, decode, compressed=name == "PNG", checksummed=name == "PNG")


def _size_px(camera: _Camera, full: _Zoom) -> tuple[int, int]:
    """Returns the size of the stitched image if every photo had the nominal overlap, as OpenSlide states it."""
    width_px, height_px = (
        (count * side_px - (count - 1) // camera.divisions * math.ceil(overlap_px)) // full.joined
        for count, side_px, overlap_px in zip(camera.images, full.image_px, _overlap_px(full), strict=True)
    )
    require_sane_size(width_px, height_px)
    return width_px, height_px


def _overlap_px(zoom: _Zoom) -> tuple[float, float]:
    return float(zoom.section["OVERLAP_X"]), float(zoom.section["OVERLAP_Y"])


def _scanned_images(planes: list[list[SegmentLevel]], zooms: list[_Zoom]) -> Mask:
    """Marks the full-resolution images that any plane holds, and those that the next level shows to be missing.

    A zeroed page ends the index early. The lost photos then stay on the lower levels, where analysis sees the loss.
    """
    scanned: Mask = np.any([levels[0].lengths != ABSENT for levels in planes], axis=0)
    if len(zooms) > 1:
        rows, columns = (np.arange(count) // (zooms[1].joined // zooms[0].joined) for count in scanned.shape)
        orphans = np.any([levels[1].lengths != ABSENT for levels in planes], axis=0)
        y, x = np.nonzero(scanned)
        orphans[rows[y], columns[x]] = False
        scanned |= orphans[np.ix_(rows, columns)]
    return scanned


def _place_photos(files: MrxsFiles, camera: _Camera, full: _Zoom, scanned: Mask) -> tuple[Pieces, Box]:
    """Returns the scanned photos as pieces of the full-resolution level, and the box around their images."""
    step, image_px = min(full.joined, camera.divisions), np.array(full.image_px)
    # Each part is an image of one photo, or a whole photo where an image holds several.
    rows, columns = (np.arange(0, count, step) for count in camera.images[::-1])
    parts = np.argwhere(scanned[np.ix_(rows // full.joined, columns // full.joined)])[:, ::-1] * step
    photos = parts // camera.divisions
    positions_px = _camera_positions_px(files, camera, full)
    corners_px = positions_px[photos[:, 1], photos[:, 0]]
    is_placed = corners_px.any(axis=1) | ~photos.any(axis=1)  # a photo that was not taken has the position 0, 0
    photo_px, limits_px = camera.divisions * image_px, np.multiply(_size_px(camera, full), full.joined)
    is_placed &= ((corners_px > -photo_px) & (corners_px < limits_px)).all(axis=1)
    if not is_placed.any():
        raise corrupt("it holds no scanned image")
    starts_px = (corners_px + parts % camera.divisions * image_px)[is_placed] / full.joined
    low, high = np.floor(starts_px.min(axis=0)), np.ceil(starts_px.max(axis=0) + image_px * step / full.joined)
    is_taken = np.zeros(positions_px.shape[:2], bool)
    is_taken[photos[is_placed, 1], photos[is_placed, 0]] = True
    sources_px = np.argwhere(is_taken)[:, ::-1] * photo_px
    sizes_px = np.broadcast_to(photo_px, sources_px.shape)
    pieces = Pieces(*(each / full.joined for each in (sources_px, positions_px[is_taken], sizes_px)))
    return pieces, Box(*map(int, (*low, *(high - low))))


def _in_rows(photos: Pieces, rows: int) -> Pieces:
    """Cuts each photo into its rows of images, in the grid's order. Overlaps then look as in OpenSlide."""
    sizes_px = np.repeat(photos.sizes_px / (1, rows), rows, axis=0)
    drops_px = np.resize(np.arange(rows), len(sizes_px))[:, None] * sizes_px * (0, 1)
    sources_px, targets_px = (np.repeat(each, rows, axis=0) + drops_px for each in photos[:2])
    order = np.lexsort(sources_px.T)
    return Pieces(sources_px[order], targets_px[order], sizes_px[order])


def _camera_positions_px(files: MrxsFiles, camera: _Camera, full: _Zoom) -> Integers:
    """Returns each photo's x and y, by row and column, in the pixels of the scanner's own images."""
    columns, rows = (count // camera.divisions for count in camera.images)
    table = files.read_other("VIMSLIDE_POSITION_BUFFER")
    if table is None and (packed := files.read_other("StitchingIntensityLayer")) is not None:
        table = zlib.decompressobj().decompress(packed, rows * columns * _POSITION.itemsize + 1)
    if table is None:  # as in slides that the vendor's viewer exports
        across, down = (np.arange(divide_up(count, camera.divisions)) for count in camera.images)
        pitch_px = np.multiply(full.image_px, camera.divisions) - _overlap_px(full)
        return np.asarray(np.dstack(np.meshgrid(across, down)) * pitch_px, np.int64)
    if len(table) != rows * columns * _POSITION.itemsize or (np.frombuffer(table, _POSITION)["flag"] > 1).any():
        raise corrupt("its table of the camera's positions cannot be understood")
    return np.frombuffer(table, _POSITION)["xy"].reshape(rows, columns, 2).astype(np.int64) * full.joined


def _find_label_photograph(files: MrxsFiles) -> Photograph | None:
    """Finds the label, or else the macro image, which the format calls a thumbnail."""
    names = "ScanDataLayer_SlideBarcode", "ScanDataLayer_SlideThumbnail"
    if not (stream := next(filter(None, (files.read_other("Scan data layer", name) for name in names)), None)):
        return None
    image = Image.open(io.BytesIO(stream), formats=["JPEG", "PNG", "BMP"])
    return Photograph(image.size, lambda: Region(np.array(image.convert("RGB"))))
