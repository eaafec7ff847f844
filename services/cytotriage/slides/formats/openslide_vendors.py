"""Finds what OpenSlide does not report about vendors' formats: their files, focal planes and scanned areas."""

import re
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

from cytotriage.slides.formats.tiff_directories import Directory, largest, with_children
from cytotriage.slides.formats.tiff_tags import Tag
from cytotriage.slides.photographs import is_photograph
from cytotriage.slides.refusals import several_images, unsupported
from cytotriage.slides.source import read_head

_PLANE_COUNTS = ("hamamatsu.NoLayers", "zeiss.Information.Image.SizeZ")
TRESTLE_SUFFIX, TRESTLE_MACRO_SUFFIX = ".tif", ".Full"
KEY_FILE_SUFFIXES = (".vms", ".vmu")
_NAMED_FILE = re.compile(r"^[^=\n]*File[^=\n]*=(.+)$", re.MULTILINE)
_MAX_KEY_FILE_BYTES = 64 << 10
_LEICA_NAMESPACE = b"leica-microsystems.com/scn"
_LEICA_PLANE = re.compile(rb'<dimension\b[^>]*\sz="(-?\d+)"')


def needs_openslide(directories: Sequence[Directory]) -> bool:
    """Whether the tiles overlap or are placed by a vendor's own metadata, or have an alpha channel."""
    first = directories[0]
    return (
        _LEICA_NAMESPACE in first.description
        or first.raw(Tag.SOFTWARE).startswith(b"MedScan")
        or first.raw(Tag.MAKE).startswith(b"Huron")
        or b"Argos" in first.raw(Tag.ARGOS_METADATA)
        or (first.is_tiled and first.integer(Tag.SAMPLES_PER_PIXEL) == 4)
    )


def count_tiff_planes(directories: Sequence[Directory]) -> int:
    """Counts a vendor TIFF's focal planes: those in Leica's XML, or else the images of the largest size."""
    if not directories:
        return 1
    description = directories[0].description
    if _LEICA_NAMESPACE in description:
        return len({b"0", *_LEICA_PLANE.findall(description)})
    size_px = largest(directories).size_px
    return sum(each.integer(Tag.IMAGE_DEPTH, 1) for each in with_children(directories) if each.size_px == size_px)


def require_all_images_read(directories: Sequence[Directory], properties: Mapping[str, str]) -> None:
    """Refuses a slide with images that OpenSlide skips. `directories` is empty if it is not a TIFF."""
    if int(properties.get("zeiss.Information.Image.SizeT", 1)) > 1:
        raise unsupported("several time points", "Export one time point.")
    if not directories:
        return
    if properties["openslide.vendor"] == "leica":
        present = _count_leica_regions(directories[0].description)
        reached = sum(key.startswith("openslide.region[") and key.endswith(".x") for key in properties)
    else:
        full = largest(directories)
        associated_px = [
            (int(width), int(properties[key.removesuffix("width") + "height"]))
            for key, width in properties.items()
            if key.startswith("openslide.associated.") and key.endswith(".width")
        ]
        present = sum(each.size_px not in associated_px and not is_photograph(each, full) for each in directories)
        reached = int(properties["openslide.level-count"]) * count_tiff_planes(directories)
    if present > reached:
        raise several_images()


def _count_leica_regions(description: bytes) -> int:
    """Counts the images other than macro images, whose view is the whole glass."""
    return sum(
        any(view.get(side) != collection.get(side) for side in ("sizeX", "sizeY"))
        for collection in ElementTree.fromstring(description.rstrip(b"\0")).iterfind("{*}collection")
        for view in collection.iterfind("{*}image/{*}view")
    )


def list_files(path: Path, properties: Mapping[str, str]) -> list[Path]:
    """Returns a slide's files: `path`, then the others in the order of their names."""
    match properties["openslide.vendor"]:
        case "hamamatsu":
            named = (value for key, value in properties.items() if key.startswith("hamamatsu.") and "File" in key)
            others = [path.parent / name for name in named]
        case "trestle":
            others = [path.with_suffix(TRESTLE_MACRO_SUFFIX)]
        case _:
            others = []
    return [path, *sorted({other for other in others if other.is_file()} - {path})]


def read_key_file(path: Path) -> list[str]:
    """Returns the files that a VMS or VMU file names. OpenSlide reports them only once they all exist."""
    text = read_head(path, _MAX_KEY_FILE_BYTES).decode(errors="replace")
    return [name.strip() for name in _NAMED_FILE.findall(text)]


def count_vendor_planes(path: Path, properties: Mapping[str, str]) -> int:
    counts = [1, *(int(properties.get(key, 1)) for key in _PLANE_COUNTS)]
    counts.append(1 + int(properties.get("argos.MaxZ", 0)) - int(properties.get("argos.MinZ", 0)))
    if properties["openslide.vendor"] == "sakura":
        counts.append(_count_sakura_planes(path))
    return max(counts)


def _count_sakura_planes(path: Path) -> int:
    """Counts the planes in Sakura's tile keys, which have the form `T;x|y;downsample;colour;plane`."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        (table,) = database.execute("SELECT TableName FROM DataManagerSQLiteConfigXPO").fetchone()
        keys = database.execute("SELECT id FROM \"{}\" WHERE id GLOB 'T;*'".format(table.replace('"', '""')))
        planes = {key.rpartition(";")[2] for (key,) in keys}
    return sum(plane.isdigit() for plane in planes)
