"""Reads OME-TIFF. Its XML says which directory holds each focal plane, and each colour if they are stored apart."""

import math
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from cytotriage.slides.decoding.segmented_slide import SlideLayout
from cytotriage.slides.formats.pyramid import StoredLevel
from cytotriage.slides.formats.tiff import other_images
from cytotriage.slides.formats.tiff_directories import Directory, largest, with_children
from cytotriage.slides.formats.tiff_levels import TiffLevels, require_sound_tables
from cytotriage.slides.formats.tiff_tags import Tag
from cytotriage.slides.limits import MAX_MPP, MAX_PLANES, MPP_TOLERANCE, require_at_most
from cytotriage.slides.photographs import is_small_beside, names_photograph
from cytotriage.slides.refusals import several_images, truncated, unsupported
from cytotriage.slides.scaling import level_downsample
from cytotriage.slides.slide import Box

_UM_PER_UNIT = {"m": 1e6, "cm": 1e4, "mm": 1e3, "µm": 1.0, "μm": 1.0, "um": 1.0, "nm": 1e-3, "pm": 1e-6, "Å": 1e-4}
_RED_GREEN_BLUE = (0xFF0000, 0x00FF00, 0x0000FF)
_FLUORESCENCE = ("Fluor", "ExcitationWavelength")


class _Scan(NamedTuple):
    """One level of one focal plane."""

    plane: int
    channels: Sequence[Directory]
    """One RGB directory, or a grey one for each of red, green and blue."""


def is_ome(description: bytes) -> bool:
    return description.rstrip(b"\0 \t\r\n").endswith(b"OME>")


def read_ome_layout(directories: Sequence[Directory]) -> SlideLayout:
    root = ElementTree.fromstring(directories[0].description.rstrip(b"\0"))
    described = [
        (image.get("Name", ""), each) for image in root.iterfind("{*}Image") for each in image.iterfind("{*}Pixels")
    ]
    scan_name, pixels = max(described, key=lambda each: math.prod(_size_px(each[1])))
    # bfconvert flattens a pyramid by default, so that each level is an image of its own.
    flattened = [
        other
        for name, other in described
        if other is not pixels and not names_photograph(name, scan_name) and not _is_nameless_photograph(other, pixels)
    ]
    if any((_downsample(other, pixels) or 1) == 1 for other in flattened):
        raise several_images()
    planes_z_um = _depths_um(pixels)
    scans, flat_scans = (
        _find_scans(directories, pixels),
        [s for each in flattened for s in _find_scans(directories, each)],
    )
    if any(int(other.attrib["SizeZ"]) > len(planes_z_um) for other in flattened):
        raise several_images()
    full = largest(scan.channels[0] for scan in scans)
    levels = TiffLevels(full)

    def read(scan: _Scan) -> list[tuple[float, StoredLevel]]:
        layers = levels.layers(scan.channels[0]) if len(scan.channels) == 1 else [levels.from_channels(scan.channels)]
        return [(planes_z_um[scan.plane] + depth, level) for depth, level in enumerate(layers)]

    images, flat_images = ([image for scan in each for image in read(scan)] for each in (scans, flat_scans))
    sizes_px = {_size_px(each) for _, each in described}
    unlisted = other_images([each for each in directories if each.size_px not in sizes_px], full)
    used = [directory for scan in (*scans, *flat_scans) for directory in scan.channels]
    require_sound_tables(directories, used)
    return SlideLayout(
        "ome-tiff",
        full.data,
        [*images, *flat_images],
        _mpp(pixels) or full.mpp,
        icc_profile=full.raw(Tag.ICC_PROFILE) or None,
        directories=used,
        # Nothing in the XML tells a flattened level from a second area, so its pixels must.
        unused_images=[
            *(level for _, level in flat_images),
            *(level for each in unlisted for level in levels.layers(each)),
        ],
    )


def _find_scans(directories: Sequence[Directory], pixels: ElementTree.Element) -> list[_Scan]:
    """Returns the planes of one image, and the levels in their SubIFDs."""
    if int(pixels.attrib["SizeT"]) > 1:
        raise unsupported("several time points", "Export one time point.")
    found = [(index, each) for index, each in enumerate(directories) if each.size_px == _size_px(pixels)]
    is_split = int(pixels.get("SizeC", 1)) == 3 and all(
        each.integer(Tag.SAMPLES_PER_PIXEL, 1) == 1 for _, each in found
    )
    colours, plane_count = _colour_order(pixels) if is_split else [0], int(pixels.attrib["SizeZ"])
    if len(found) < plane_count * len(colours):
        held = len(found) // len(colours)
        raise truncated(f"it holds {held} of its {plane_count} focal planes (others must not be in other files)")
    if len(found) > plane_count * len(colours):
        if int(pixels.get("SizeC", 1)) > 1 and found[0][1].integer(Tag.SAMPLES_PER_PIXEL, 1) == 1:
            raise unsupported("separate channels that are not red, green and blue")
        raise several_images()

    # The XML names some directories, and the others follow in the order of its dimensions.
    order = pixels.get("DimensionOrder", "XYCZT")
    places = [(plane, channel) for plane in range(plane_count) for channel in range(len(colours))]
    if order.index("Z") < order.index("C"):
        places.sort(key=lambda place: place[::-1])
    named = {
        int(entry.get("IFD", 0)): (int(entry.get("FirstZ", 0)), int(entry.get("FirstC", 0)))
        for entry in pixels.iterfind("{*}TiffData")
    }
    at = {named.get(index, place): directory for place, (index, directory) in zip(places, found, strict=True)}
    if len(at) < len(places):
        raise several_images()
    return [
        _Scan(plane, level)
        for plane in range(plane_count)
        for level in zip(*(with_children([at[plane, channel]]) for channel in colours), strict=True)
    ]


def _colour_order(pixels: ElementTree.Element) -> list[int]:
    """Returns which channels are red, green and blue. raw2ometiff stores them apart by default, in that order."""
    channels = pixels.findall("{*}Channel")
    if any(name in channel.attrib for channel in channels for name in _FLUORESCENCE):
        raise unsupported("fluorescence channels", "Scan the slide in bright field.")
    # A colour is a signed 32-bit RGBA number.
    colours = [int(channel.get("Color", -1)) >> 8 & 0xFFFFFF for channel in channels]
    return [*map(colours.index, _RED_GREEN_BLUE)] if sorted(colours) == sorted(_RED_GREEN_BLUE) else [0, 1, 2]


def _depths_um(pixels: ElementTree.Element) -> list[float]:
    count = int(pixels.attrib["SizeZ"])
    require_at_most(count, MAX_PLANES, "focal planes")
    positions = {int(plane.attrib["TheZ"]): _length_um(plane, "PositionZ") for plane in pixels.iterfind("{*}Plane")}
    stated = [z_um for index in range(count) if (z_um := positions.get(index)) is not None]
    if len(set(stated)) == count:
        return stated
    return [index * (_length_um(pixels, "PhysicalSizeZ") or 1.0) for index in range(count)]


def _is_nameless_photograph(pixels: ElementTree.Element, full: ElementTree.Element) -> bool:
    """Bio-Formats calls the label and the macro image of a flattened SVS only "Series 4" and "Series 5"."""
    downsample, mpp = _downsample(pixels, full), _mpp(pixels)
    if downsample and math.log2(downsample).is_integer():
        return False
    if mpp:
        return min(mpp) > MAX_MPP * (1 + MPP_TOLERANCE)
    return bool(_mpp(full)) and is_small_beside(_size_px(pixels), _size_px(full))


def _downsample(pixels: ElementTree.Element, full: ElementTree.Element) -> float | None:
    return level_downsample(Box(0, 0, *_size_px(full)), Box(0, 0, *_size_px(pixels)))


def _size_px(pixels: ElementTree.Element) -> tuple[int, int]:
    return int(pixels.attrib["SizeX"]), int(pixels.attrib["SizeY"])


def _mpp(pixels: ElementTree.Element) -> tuple[float, float] | None:
    across, down = _length_um(pixels, "PhysicalSizeX"), _length_um(pixels, "PhysicalSizeY")
    return (across, down) if across and down else None


def _length_um(element: ElementTree.Element, name: str) -> float | None:
    unit_um = _UM_PER_UNIT.get(element.get(f"{name}Unit", "µm"))
    return float(element.attrib[name]) * unit_um if unit_um and name in element.attrib else None
