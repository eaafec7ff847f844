"""Reads DICOM whole-slide images (PS3.3, A.32.8): a series of files, whose frames are the tiles."""

import math
import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import BinaryIO, cast

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.encaps import parse_basic_offsets, parse_fragments

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.slides.decoding.codecs import Codec, JpegTiles, OtherTiles
from cytotriage.slides.decoding.grid import SegmentGrid
from cytotriage.slides.decoding.jpeg_2000 import Jpeg2000Tiles
from cytotriage.slides.decoding.segment_level import LOST, SegmentLevel
from cytotriage.slides.decoding.segmented_slide import SlideLayout
from cytotriage.slides.formats.areas import Footprint, require_one_area
from cytotriage.slides.formats.dicom_series import read_header
from cytotriage.slides.limits import MAX_PLANES, MAX_SEGMENTS, require_at_most, usable_mpp
from cytotriage.slides.photographs import Photograph, read_whole
from cytotriage.slides.refusals import corrupt, several_images, truncated, unsupported
from cytotriage.slides.slide import Label
from cytotriage.slides.source import CHUNK_BYTES, Integers, MetadataStream, SlideBytes

_UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_PIXEL_DATA_HEADER_BYTES = {True: 8, False: 12}  # By whether value representations are implicit.
_PHOTOGRAPHS = ("LABEL", "OVERVIEW", "THUMBNAIL", "LOCALIZER")
_SPACING_TOLERANCE = 0.01
_MAX_RESAMPLED_MPP = 0.6  # a 20× scan, with some room
_ITEM = struct.Struct("<4sI")
_FRAME_TAG, _END_TAG = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"


@dataclass(frozen=True)
class _Instance:
    header: Dataset
    grid: SegmentGrid
    offsets: Integers
    lengths: Integers

    @property
    def is_tiled_full(self) -> bool:
        return bool(self.header.get("DimensionOrganizationType") == "TILED_FULL")

    @property
    def plane_count(self) -> int:
        return int(self.header.get("TotalPixelMatrixFocalPlanes") or 1)

    @property
    def mpp(self) -> tuple[float, float] | None:
        # The spacing of rows comes first, in mm.
        spacing_mm = _shared(self.header, "PixelMeasuresSequence").get("PixelSpacing")
        return (1000 * float(spacing_mm[1]), 1000 * float(spacing_mm[0])) if spacing_mm else None


def read_dicom_layout(data: SlideBytes) -> SlideLayout:
    """Reads a series' headers. `data` holds its files end to end."""
    images: defaultdict[str | int, list[_Instance]] = defaultdict(list)
    headers = []
    has_other_scan = False
    others: dict[str, Callable[[], _Instance]] = {}
    for start, end in pairwise([*data.starts, data.size]):
        header, pixels_offset = read_header(data, start, end)
        headers.append(header)
        classes = header.SOPClassUID, header.file_meta.get("MediaStorageSOPClassUID")
        if uid.VLWholeSlideMicroscopyImageStorage not in classes:
            is_named = any(kind in _PHOTOGRAPHS for kind in header.get("ImageType") or ())
            has_other_scan |= not is_named and uid.VLPhotographicImageStorage not in classes
            continue
        read_instance = partial(_read_instance, data, header, pixels_offset, end)
        if header.ImageType[2] == "VOLUME":
            # A concatenation is one image whose frames are spread over several files.
            key = header.get("ConcatenationUID") or start
            images[key].append(read_instance())
        elif header.ImageType[2] in _PHOTOGRAPHS:
            others.setdefault(header.ImageType[2], read_instance)
        else:
            raise corrupt("a file of its series is of no known kind, and may be a focal plane")
    if not images:
        message = "This DICOM series holds no whole-slide scan. Export the slide with all of its files."
        raise RefusedError(Refusal.NOT_A_SLIDE, message)
    if has_other_scan:
        raise several_images()
    full = max((parts[0] for parts in images.values()), key=lambda part: part.grid.width_px * part.grid.height_px)
    if "RESAMPLED" in full.header.ImageType and not _is_fine_enough(full, [parts[0] for parts in images.values()]):
        raise truncated("its series lacks the full-resolution file")

    unpadded = [[_unpadded(part, full) for part in parts] for parts in images.values()]
    levels = [level for parts in unpadded for level in _read_levels(data, parts)]
    return SlideLayout(
        "dicom",
        data,
        _at_common_depths(levels),
        full.mpp,
        planes_declared=max(part.plane_count for parts in images.values() for part in parts),
        icc_profile=_first(full.header, "OpticalPathSequence").get("ICCProfile") or None,
        read_label=partial(_read_label, headers),
        find_label_photograph=partial(_find_label, data, others),
        shows_label=any(
            part.header.get(keyword) == "YES"
            for parts in images.values()
            for part in parts
            for keyword in ("SpecimenLabelInImage", "BurnedInAnnotation")
        ),
        is_one_area=require_one_area([_footprint(part, full) for parts in unpadded for part in parts]),
    )


def _is_fine_enough(largest: _Instance, images: Sequence[_Instance]) -> bool:
    """Returns whether a resampled image can stand for the scan. Some scanners and converters mark every level so.

    A converter may copy the scan's pixel size to the levels that it makes, so the rest of the series must agree.
    """
    if not (mpp := usable_mpp(largest.mpp)) or max(mpp) > _MAX_RESAMPLED_MPP:
        return False
    if width_mm := float(largest.header.get("ImagedVolumeWidth") or 0):
        longest_mm = max(width_mm, float(largest.header.get("ImagedVolumeHeight") or 0))
        return 1000 * longest_mm / max(largest.grid.width_px, largest.grid.height_px) <= _MAX_RESAMPLED_MPP
    return all(image.mpp != mpp or image.grid.width_px == largest.grid.width_px for image in images)


def _footprint(image: _Instance, full: _Instance) -> Footprint:
    origin = _first(image.header, "TotalPixelMatrixOriginSequence")
    x_mm, y_mm = (origin.get(f"{axis}OffsetInSlideCoordinateSystem") for axis in "XY")
    # A converter may copy the full image's pixel size to the levels that it makes.
    is_copied = "RESAMPLED" in image.header.ImageType and image.mpp == full.mpp and image.grid != full.grid
    return Footprint(
        (image.grid.width_px, image.grid.height_px),
        None if is_copied else image.mpp,
        None if x_mm is None or y_mm is None else (1000 * float(x_mm), 1000 * float(y_mm)),
        str(image.header.get("PyramidUID") or ""),
    )


def _unpadded(image: _Instance, full: _Instance) -> _Instance:
    """Removes the tile padding that Philips counts in a level's size. The pixel size tells the true scale."""
    own, finest = usable_mpp(image.mpp), usable_mpp(full.mpp)
    ratio = own[0] / finest[0] if own and finest else 0
    if ratio < 1.5 or not math.isclose(ratio, round(ratio), rel_tol=_SPACING_TOLERANCE):
        return image
    whole, stated = full.grid.reduced(round(ratio)), image.grid
    grid = replace(
        stated, width_px=min(stated.width_px, whole.width_px), height_px=min(stated.height_px, whole.height_px)
    )
    return replace(image, grid=grid) if grid.count == stated.count else image


def _at_common_depths(levels: list[tuple[float, SegmentLevel]]) -> list[tuple[float, SegmentLevel]]:
    """Gives all levels the full level's depths, if each has as many planes. Their stated depths may disagree."""
    by_size: defaultdict[tuple[int, int], list[tuple[float, SegmentLevel]]] = defaultdict(list)
    for z_um, level in sorted(levels, key=lambda each: each[0]):
        by_size[level.grid.width_px, level.grid.height_px].append((z_um, level))
    depths_um = [z_um for z_um, _ in by_size[max(by_size)]]
    if any(len(planes) != len(depths_um) for planes in by_size.values()):
        return levels
    depths_um = depths_um if len(depths_um) > 1 else [0.0]
    return [(z_um, level) for planes in by_size.values() for z_um, (_, level) in zip(depths_um, planes, strict=True)]


def _read_label(headers: list[Dataset]) -> Label:
    def texts(*keywords: str) -> tuple[str, ...]:
        return tuple(sorted({str(header.get(keyword) or "") for header in headers for keyword in keywords} - {""}))

    # The container's identifier must not be empty, so a converter that knows none makes one up.
    return Label(texts("BarcodeValue"), texts("ContainerIdentifier", "LabelText"))


def _find_label(data: SlideBytes, instances: Mapping[str, Callable[[], _Instance]]) -> Photograph | None:
    if not (read_instance := instances.get("LABEL") or instances.get("OVERVIEW")):
        return None
    label = read_instance()
    return Photograph(
        (label.grid.width_px, label.grid.height_px), lambda: read_whole(_read_levels(data, [label])[0][1])
    )


def _first(header: Dataset, sequence: str) -> Dataset:
    items = header.get(sequence)
    return cast(Dataset, items[0]) if items else Dataset()


def _shared(header: Dataset, sequence: str) -> Dataset:
    return _first(_first(header, "SharedFunctionalGroupsSequence"), sequence)


def _read_instance(data: SlideBytes, header: Dataset, pixels_offset: int, end: int) -> _Instance:
    if header.BitsAllocated != 8:
        raise unsupported(f"{int(header.BitsAllocated)}-bit pixels")
    if header.SamplesPerPixel != 3 or int(header.get("NumberOfOpticalPaths") or 1) > 1:
        raise unsupported("greyscale or separate channels")
    sides_px = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows, header.Columns, header.Rows
    grid = SegmentGrid(*map(int, sides_px))
    count = int(header.get("NumberOfFrames") or 1)
    require_at_most(count, MAX_SEGMENTS, "tiles")
    syntax = header.file_meta.TransferSyntaxUID
    start = pixels_offset + _PIXEL_DATA_HEADER_BYTES[syntax == uid.ImplicitVRLittleEndian]
    if syntax not in (*_UNCOMPRESSED, *_JPEG, *uid.JPEG2000TransferSyntaxes):
        raise unsupported("a DICOM transfer syntax other than JPEG, JPEG 2000 or uncompressed")
    if syntax in _UNCOMPRESSED:
        lengths = np.full(count, 3 * grid.segment_pixels)
        offsets = start + np.cumsum(lengths) - lengths
    else:
        offsets, lengths = _locate_frames(data, start, end, count, header.get("ExtendedOffsetTable"))
    if (offsets + lengths).max() > end:
        raise truncated("image data lies past its end")
    return _Instance(header, grid, offsets, lengths)


def _read_levels(data: SlideBytes, parts: list[_Instance]) -> list[tuple[float, SegmentLevel]]:
    """Returns one level for each focal plane of an image."""
    parts.sort(key=lambda part: int(part.header.get("ConcatenationFrameOffsetNumber") or 0))
    first, grid = parts[0], parts[0].grid
    offsets, lengths = np.concatenate([(part.offsets, part.lengths) for part in parts], axis=1)
    numbers = [int(part.header.get("InConcatenationNumber") or 1) for part in parts]
    if numbers != list(range(1, 1 + int(first.header.get("InConcatenationTotalNumber") or len(parts)))):
        raise truncated("its series lacks one of the files that an image is spread over")
    indices, depths_um = _place_in_order(first, len(offsets)) if first.is_tiled_full else _place_by_position(parts)
    planes_z_um = np.unique(depths_um).tolist()
    require_at_most(len(planes_z_um), MAX_PLANES, "focal planes")
    require_at_most(len(planes_z_um) * grid.count, MAX_SEGMENTS, "tiles")
    codec, levels = _choose_codec(first), []
    for z_um in planes_z_um:
        frames = np.flatnonzero(depths_um == z_um)
        if len(np.unique(indices[frames])) < len(frames):
            raise several_images()
        table = np.zeros((2, grid.count), np.int64)
        table[:, indices[frames]] = offsets[frames], lengths[frames]
        levels.append((z_um, SegmentLevel(data, codec, table[0], table[1])))
    return levels


def _place_in_order(image: _Instance, frame_count: int) -> tuple[Integers, Floats]:
    """Returns each frame's grid index and depth. Frames run along rows, then down, then through the planes."""
    if frame_count < image.grid.count * image.plane_count or frame_count % image.grid.count:
        raise truncated("it holds fewer frames than its size needs")
    if "TotalPixelMatrixFocalPlanes" in image.header and frame_count > image.grid.count * image.plane_count:
        raise corrupt("it holds more frames than its size has room for")
    planes, indices = np.divmod(np.arange(frame_count), image.grid.count)
    places = _first(image.header, "TotalPixelMatrixOriginSequence"), _shared(image.header, "PlanePositionSlideSequence")
    step_mm = _shared(image.header, "PixelMeasuresSequence").get("SpacingBetweenSlices")
    step_um = 1000 * float(step_mm or 0) or 1.0
    return indices, np.round((_depth_um(places[0]) or _depth_um(places[1])) + planes * step_um, 6)


def _place_by_position(parts: list[_Instance]) -> tuple[Integers, Floats]:
    grid = parts[0].grid
    positions = [
        _first(frame, "PlanePositionSlideSequence") or _shared(part.header, "PlanePositionSlideSequence")
        for part in parts
        for frame in part.header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    ]
    if len(positions) != sum(len(part.offsets) for part in parts):
        raise corrupt("it does not give each frame a position")
    # DICOM counts pixels from 1.
    x_px = np.array([int(position.ColumnPositionInTotalImagePixelMatrix) - 1 for position in positions])
    y_px = np.array([int(position.RowPositionInTotalImagePixelMatrix) - 1 for position in positions])
    columns, rows = x_px // grid.segment_width_px, y_px // grid.segment_height_px
    if (x_px % grid.segment_width_px).any() or (y_px % grid.segment_height_px).any():
        raise unsupported("frames that do not lie on a grid", "Export it as TILED_FULL.")
    indices = np.ravel_multi_index((rows, columns), (grid.rows, grid.columns))
    depths_um = np.array([*map(_depth_um, positions)])
    if len(np.unique(depths_um)) > max(parts[0].plane_count, np.bincount(indices).max()):
        depths_um = _levelled(indices, depths_um)
    return indices.astype(np.int64), depths_um


def _levelled(indices: Integers, depths_um: Floats) -> Floats:
    """Assigns frames to planes where the focus varies by tile: the nth frame at each place is in the nth plane."""
    order = np.lexsort((depths_um, indices))
    planes = np.empty_like(order)
    planes[order] = np.arange(len(order)) - np.searchsorted(indices[order], indices[order])
    require_at_most(planes.max() + 1, MAX_PLANES, "focal planes")
    return np.array([np.median(depths_um[planes == plane]) for plane in range(planes.max() + 1)])[planes]


def _depth_um(place: Dataset) -> float:
    return float(place.get("ZOffsetInSlideCoordinateSystem") or 0)


def _choose_codec(image: _Instance) -> Codec:
    grid, syntax = image.grid, image.header.file_meta.TransferSyntaxUID
    colour_space = image.header.PhotometricInterpretation
    if syntax in _JPEG:
        return JpegTiles(grid, coded_as_rgb=colour_space == "RGB")
    if syntax in uid.JPEG2000TransferSyntaxes:
        return Jpeg2000Tiles(grid, coded_as_ycbcr=colour_space in ("YBR_FULL", "YBR_FULL_422"))
    if colour_space != "RGB" or image.header.get("PlanarConfiguration"):
        raise unsupported("uncompressed pixels that are not interleaved RGB")

    def decode(frame: bytes, _: int) -> Rgb:
        return np.frombuffer(frame, np.uint8).reshape(grid.segment_height_px, grid.segment_width_px, 3)

    return OtherTiles(grid, decode, compressed=False)


def _locate_frames(
    data: SlideBytes, start: int, end: int, count: int, extended: bytes | None
) -> tuple[Integers, Integers]:
    """Returns the offsets and lengths of a file's compressed frames.

    They follow a table of their offsets, which may be empty (PS3.5, A.4). `extended` is the header's 64-bit table.
    """
    if start + _ITEM.size + 4 * count > end:
        raise truncated("image data lies past its end")
    with MetadataStream(data, start, end) as stream:
        listed = np.array(parse_basic_offsets(cast(BinaryIO, stream)), np.int64)
        if extended:
            listed = np.frombuffer(extended, "<i8")
        first = start + stream.tell()
        if len(listed) == count and listed[0] == 0 and _rises_within(listed, end - first):
            items = first + listed
        else:
            stream.buffer_bytes = CHUNK_BYTES  # each frame must be visited, to find the next
            try:
                items = start + np.array(parse_fragments(cast(BinaryIO, stream))[1], np.int64)
            except ValueError:
                raise truncated("its frames break off") from None
    if len(items) < count:
        raise truncated("it holds fewer frames than it declares")
    first_length, last_length = (_item_at(data, int(item), end)[1] for item in items[[0, -1]])
    lengths = np.append(np.diff(items) - _ITEM.size, last_length)
    following, _ = _item_at(data, int(items[-1]) + _ITEM.size + last_length, end)
    if len(items) > count or 0 < first_length < lengths[0] or following == _FRAME_TAG:
        raise unsupported("frames that are split into several fragments", "Export it with one fragment per frame.")
    if following != _END_TAG:
        raise truncated("its frames break off")
    return items + _ITEM.size, np.where(lengths > 0, lengths, LOST)


def _rises_within(offsets: Integers, size_bytes: int) -> bool:
    return bool(offsets.min() >= 0 and (np.diff(offsets, append=size_bytes) > _ITEM.size).all())


def _item_at(data: SlideBytes, offset: int, end: int) -> tuple[bytes, int]:
    if offset + _ITEM.size > end:
        raise truncated("image data lies past its end")
    tag, length = _ITEM.unpack(data.read_at(offset, _ITEM.size))
    return tag, length
