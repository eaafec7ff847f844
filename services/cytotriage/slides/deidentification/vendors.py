"""Copies Ventana's and Philips's TIFFs, which need their vendor's XML. It is written afresh, from numbers alone."""

from collections.abc import Sequence
from typing import BinaryIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from tifffile import PHOTOMETRIC

from cytotriage.slides.decoding.segmented_slide import SlideLayout
from cytotriage.slides.deidentification.containers import OnBytes, appearance, copy_image
from cytotriage.slides.formats import philips, ventana
from cytotriage.slides.formats.tiff_directories import largest, read_directories
from cytotriage.slides.formats.tiff_tags import FieldType, Tag
from cytotriage.slides.formats.ventana_stitching import list_areas
from cytotriage.slides.writers.directories import BIGTIFF_HEAD, Entries, TagEntry, long, shorts, text, write_directories

_SCANNER_NUMBERS = ("Magnification", "Z-layers", "Z-spacing")
_AREA_NUMBERS = ("Width", "Height", "NumRows", "NumCols", "Pos-X", "Pos-Y")
_JOINT_NUMBERS = ("FlagJoined", "Confidence", "Tile1", "Tile2", "OverlapX", "OverlapY")
_DIRECTIONS = ("LEFT", "RIGHT", "UP", "DOWN")


def copy_ventana(layout: SlideLayout, pixel_um: tuple[float, float], file: BinaryIO, on_bytes: OnBytes) -> None:
    scanner, stitching = ventana.read_headers(read_directories(layout.data))
    copied = _numbers_of(scanner, "iScan", _SCANNER_NUMBERS)
    copied.set("ScanRes", str(sum(pixel_um) / 2))
    if ventana.is_dp_series(scanner):
        copied.set("ScannerModel", ventana.DP_SERIES)
    file.write(BIGTIFF_HEAD)
    directories, full = [_blank_label(file) | {Tag.XMP: _packet(copied)}], largest(layout.directories)
    magnifications = sorted({ventana.magnification_of(each) or 0 for each in layout.directories}, reverse=True)
    for directory in layout.directories:
        magnification = ventana.magnification_of(directory) or 0
        entries = copy_image(directory, file, on_bytes)
        entries[Tag.DESCRIPTION] = text(f"level={magnifications.index(magnification)} mag={magnification:.10f}")
        if directory is full:
            entries |= appearance(layout, full.size_px, full.size_px, pixel_um)
            if stitching is not None:
                entries[Tag.XMP] = _packet(_copied_stitching(stitching))
        directories.append(entries)
    write_directories(file, BIGTIFF_HEAD, directories)


def _blank_label(file: BinaryIO) -> Entries:
    """Writes one white pixel. Readers look for `iScan` in the first directory, which is the label's."""
    return {
        Tag.WIDTH: long(1),
        Tag.HEIGHT: long(1),
        Tag.BITS_PER_SAMPLE: shorts(8),
        Tag.PHOTOMETRIC: shorts(PHOTOMETRIC.MINISBLACK),
        Tag.DESCRIPTION: text("No label"),
        Tag.STRIP_OFFSETS: long(file.tell()),
        Tag.STRIP_BYTES: long(file.write(b"\xff")),
    }


def _copied_stitching(stitching: Element) -> Element:
    root = Element("EncodeInfo", Ver="2")
    areas, origins = SubElement(root, "SlideStitchInfo"), SubElement(root, "AoiOrigin")
    for index, (area, origin) in enumerate(list_areas(stitching)):
        origins.append(_numbers_of(origin, f"AOI{index}", ("OriginX", "OriginY")))
        areas.append(_numbers_of(area, "ImageInfo", _AREA_NUMBERS))
        areas[-1].attrib |= {"AOIScanned": "1", "AOIIndex": str(index)}
        for joint in area.iterfind("TileJointInfo"):
            areas[-1].append(copied := _numbers_of(joint, "TileJointInfo", _JOINT_NUMBERS))
            if (direction := joint.get("Direction", "")) in _DIRECTIONS:
                copied.set("Direction", direction)
    return root


def _numbers_of(element: Element, tag: str, names: Sequence[str]) -> Element:
    return Element(tag, {name: f"{float(element.attrib[name]):.15g}" for name in names if element.get(name)})


def _packet(root: Element) -> TagEntry:
    content = ElementTree.tostring(root) + b"\0"
    return TagEntry(FieldType.BYTE, len(content), content)


def copy_philips(layout: SlideLayout, pixel_um: tuple[float, float], file: BinaryIO, on_bytes: OnBytes) -> None:
    root, full = Element("DataObject", ObjectType="DPUfsImport"), layout.directories[0]
    scan = SubElement(_philips_array(root, "PIM_DP_SCANNED_IMAGES"), "DataObject", ObjectType="DPScannedImage")
    SubElement(scan, "Attribute", Name="PIM_DP_IMAGE_TYPE").text = "WSI"
    levels = _philips_array(scan, "PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE")
    spacings = [(scan, 1)] + [
        (SubElement(levels, "DataObject", ObjectType="PixelDataRepresentation"), downsample)
        for downsample in philips.list_downsamples(philips.read_header(full))
    ]
    for element, downsample in spacings:
        spacing_mm = " ".join(f'"{side_um * downsample / 1000:.12f}"' for side_um in pixel_um[::-1])
        SubElement(element, "Attribute", Name="DICOM_PIXEL_SPACING").text = spacing_mm
    file.write(BIGTIFF_HEAD)
    directories = [
        copy_image(each, file, on_bytes) | {Tag.SUBFILE_TYPE: long(int(each is not full))}
        for each in layout.directories
    ]
    directories[0] |= appearance(layout, full.size_px, full.size_px, pixel_um)
    directories[0] |= {Tag.SOFTWARE: text("Philips"), Tag.DESCRIPTION: text(ElementTree.tostring(root, "unicode"))}
    write_directories(file, BIGTIFF_HEAD, directories)


def _philips_array(parent: Element, name: str) -> Element:
    return SubElement(SubElement(parent, "Attribute", Name=name), "Array")
