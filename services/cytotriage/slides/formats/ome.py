"""Reads the OME-XML description of a TIFF's scanned image."""

import math
from dataclasses import dataclass
from xml.etree import ElementTree

from cytotriage.slides.limits import MAX_PLANES, require_at_most
from cytotriage.slides.photographs import names_photograph
from cytotriage.slides.refusals import several_images, unsupported

_UM_PER_UNIT = {"m": 1e6, "cm": 1e4, "mm": 1e3, "µm": 1.0, "μm": 1.0, "um": 1.0, "nm": 1e-3, "pm": 1e-6, "Å": 1e-4}


@dataclass(frozen=True)
class OmeImage:
    size_px: tuple[int, int]
    mpp: tuple[float, float] | None
    planes_z_um: list[float]
    """The depth of each plane, by its index."""
    plane_of_directory: dict[int, int]
    """The plane of each directory that the XML names. The other directories follow in order."""
    photograph_sizes_px: list[tuple[int, int]]


def is_ome(description: bytes) -> bool:
    return description.rstrip(b"\0 \t\r\n").endswith(b"OME>")


def parse_ome(description: bytes) -> OmeImage:
    images = ElementTree.fromstring(description.rstrip(b"\0")).findall("{*}Image")
    pixels = max((element for image in images for element in image.iterfind("{*}Pixels")), key=_area_px)
    scan = next(image for image in images if pixels in image)
    others = [image for image in images if image is not scan]
    if not all(names_photograph(image.get("Name", ""), scan.get("Name", "")) for image in others):
        raise several_images()
    if int(pixels.attrib["SizeT"]) > 1:
        raise unsupported("several time points", "Export one time point.")
    plane_count = int(pixels.attrib["SizeZ"])
    require_at_most(plane_count, MAX_PLANES, "focal planes")

    positions = {int(plane.attrib["TheZ"]): _length_um(plane, "PositionZ") for plane in pixels.iterfind("{*}Plane")}
    planes_z_um = [z_um for index in range(plane_count) if (z_um := positions.get(index)) is not None]
    if len(set(planes_z_um)) != plane_count:
        planes_z_um = [index * (_length_um(pixels, "PhysicalSizeZ") or 1.0) for index in range(plane_count)]
    across, down = _length_um(pixels, "PhysicalSizeX"), _length_um(pixels, "PhysicalSizeY")
    return OmeImage(
        size_px=_size_px(pixels),
        mpp=(across, down) if across and down else None,
        planes_z_um=planes_z_um,
        plane_of_directory={
            int(entry.get("IFD", 0)): int(entry.get("FirstZ", 0)) for entry in pixels.iterfind("{*}TiffData")
        },
        photograph_sizes_px=[_size_px(element) for image in others for element in image.iterfind("{*}Pixels")],
    )


def _size_px(pixels: ElementTree.Element) -> tuple[int, int]:
    return int(pixels.attrib["SizeX"]), int(pixels.attrib["SizeY"])


def _area_px(pixels: ElementTree.Element) -> int:
    return math.prod(_size_px(pixels))


def _length_um(element: ElementTree.Element, name: str) -> float | None:
    unit_um = _UM_PER_UNIT.get(element.get(f"{name}Unit", "µm"))
    return float(element.attrib[name]) * unit_um if unit_um and name in element.attrib else None
