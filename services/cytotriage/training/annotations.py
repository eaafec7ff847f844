"""Reads training labels from slide viewers' annotations: QuPath's GeoJSON and NDP.view's NDPA."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import quoted
from cytotriage.detection.geometry import MODEL_MPP, TILE_PX
from cytotriage.detection.result import UNEDITED_MARK
from cytotriage.slides import find_slides, open_slide
from cytotriage.slides.slide import SlideInfo
from cytotriage.training.examples import ExampleSet
from cytotriage.training.marks import Mark, MarkCutter
from cytotriage.training.outcomes import is_simulated
from cytotriage.training.patients import patient_in
from cytotriage.training.tile_files import label_of

SUFFIXES = (".geojson", ".ndpa")
MAX_BYTES = 256 << 20
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, ElementTree.ParseError
_MAX_POSITIVE_UM = 1.15 * TILE_PX * MODEL_MPP
_BOX_SHARE = 0.999
_MIN_BOX_UM = 10.0


class _Shape(NamedTuple):
    name: str
    points_px: Floats
    """The outline at full resolution. It is empty for an annotation that marks no place, such as a ruler."""
    plane: int
    has_holes: bool = False


def read_annotations(path: Path, mpp: float | None, cutter: MarkCutter, into: ExampleSet) -> None:
    """Adds a file's examples. Its slide lies beside it: `a.ndpi` for `a.ndpi.ndpa`, `a.ndpi.geojson` or `a.geojson`."""
    if path.stat().st_size > MAX_BYTES:
        raise RefusedError(Refusal.TOO_LARGE, f"{path} is over {MAX_BYTES >> 20} MiB. Export only the judged cells.")
    if UNEDITED_MARK.encode() in (content := path.read_bytes()):
        into.notes.append("A file of annotations was left out: it holds the machine's calls, and no viewer saved it.")
        return
    slide_path = _slide_of(path)
    # A coordinate that overflows is refused as lying outside the slide.
    with open_slide(slide_path, mpp=mpp) as slide, np.errstate(over="ignore", invalid="ignore"):
        try:
            shapes = [*(_ndpa if path.suffix.lower() == ".ndpa" else _geojson)(content, slide.info)]
        except _MALFORMED as error:
            cause = f"{type(error).__name__}: {quoted(str(error))}"
            raise RefusedError(Refusal.BAD_INPUT, f"{path} is not a viewer's annotations ({cause}).") from error
        placed = [shape for shape in shapes if len(shape.points_px)]
        marks = [_mark(shape, slide.info, path) for shape in placed if shape.name]
        into.examples += cutter.cut(slide, patient_in(slide_path), marks, slide.checksum())
    into.is_simulated |= is_simulated(slide_path)
    if unplaced := len(shapes) - len(placed):
        into.notes.append(f"Annotations of one slide left out because they mark no place, as rulers do: {unplaced:,}.")
    if unnamed := len(placed) - len(marks):
        into.notes.append(f"Annotations of one slide left out because they have no class: {unnamed:,}.")


def _slide_of(path: Path) -> Path:
    if (named := path.with_suffix("")).is_file():
        return named
    if len(alike := [slide for slide in find_slides([path.parent]) if slide.with_suffix("") == named]) != 1:
        raise RefusedError(Refusal.NOT_FOUND, f"{path} needs one slide of its name beside it, and has {len(alike)}.")
    return alike[0]


def _mark(shape: _Shape, info: SlideInfo, path: Path) -> Mark:
    try:
        label = label_of(re.sub(r"(?<=\D)[ #]+[1-9]\d*$", "", shape.name))  # as in "DS cell 12"
    except ValueError as error:
        raise RefusedError(Refusal.BAD_INPUT, f"{path}: the class {quoted(shape.name)} {error}") from None
    low, high = shape.points_px.min(axis=0), shape.points_px.max(axis=0)
    (x_px, y_px), size_um = ((low + high) / 2).tolist(), (high - low) * info.mpp
    mark = Mark(x_px, y_px, shape.plane, label, *size_um.tolist())
    is_inside = 0 <= x_px < info.width_px and 0 <= y_px < info.height_px and 0 <= shape.plane < len(info.planes_z_um)
    if not is_inside or (high - low > (2 * info.width_px, 2 * info.height_px)).any():
        raise RefusedError(Refusal.BAD_INPUT, f"{path}: an annotation lies outside the slide. Is it another slide's?")
    place = f"{path}: the {quoted(shape.name)} at {x_px:.0f}, {y_px:.0f} px"
    if label and size_um.max() > _MAX_POSITIVE_UM:
        raise RefusedError(Refusal.BAD_INPUT, f"{place} is larger than a tile. Mark the cells in it instead.")
    # What lies beside an outline, but within its box, was not judged.
    is_box = cv2.contourArea((shape.points_px - low).astype(np.float32)) >= _BOX_SHARE * np.prod(high - low)
    if label is False and not mark.is_cell and (not is_box or shape.has_holes or size_um.min() < _MIN_BOX_UM):
        raise RefusedError(Refusal.BAD_INPUT, f"{place} is larger than a cell. Mark a negative area by a rectangle.")
    return mark


def _geojson(content: bytes, info: SlideInfo) -> Iterator[_Shape]:
    """Yields the shapes in QuPath's GeoJSON, which measures from the corner of the scanned bounds."""
    document: Any = json.loads(content)
    for feature in document if isinstance(document, list) else document.get("features", [document]):
        properties, geometry = feature.get("properties") or {}, feature.get("nucleusGeometry") or feature["geometry"]
        classes = properties.get("classification") or {}
        name = str(classes.get("name") or ": ".join(classes.get("names") or []))
        measured = properties.get("measurements")
        z_um = measured.get("z_um") if isinstance(measured, dict) else None
        plane = int(geometry["plane"]["z"]) if "plane" in geometry else _plane(info, z_um)
        parts = geometry["coordinates"] if geometry["type"].startswith("Multi") else [geometry["coordinates"]]
        for part in parts:
            outline, *holes = part if geometry["type"].endswith("Polygon") else [part]
            points = np.array(outline, float, ndmin=2)[:, :2]
            yield _Shape(name, points.reshape(len(points), 2) + info.bounds[:2], plane, bool(holes))


def _ndpa(content: bytes, info: SlideInfo) -> Iterator[_Shape]:
    """Yields the shapes in NDP.view's XML, which measures in nanometres from the centre of the glass."""
    pixel_nm = 1000 * np.array(info.stated_mpp or (info.mpp, info.mpp))
    centre_px = info.width_px / 2, info.height_px / 2
    for view in ElementTree.fromstring(content).iter("ndpviewstate"):
        for drawn in view.iter("annotation"):
            points_px = (_points_nm(drawn) - (info.centre_offset_nm or 0)) / pixel_nm + centre_px
            # Someone saw something at an arrow or a pin, so it must not end up in a negative tile.
            name = view.findtext("title", "").strip() or ("unsure" if len(points_px) == 1 else "")
            yield _Shape(name, points_px, _plane(info, float(view.findtext("z", 0)) / 1000))


def _points_nm(drawn: ElementTree.Element) -> Floats:
    """Returns the points that an annotation marks. An arrow marks its tip (its second end), and a ruler nothing."""
    axes = ("x2", "y2") if drawn.get("type") == "pointer" else ("x", "y")
    holders = [*drawn.iter("point")] or [drawn] * (drawn.find(axes[0]) is not None)
    points_nm = np.array([[float(holder.findtext(axis, "")) for axis in axes] for holder in holders]).reshape(-1, 2)
    radius_nm = float(drawn.findtext("radius", 0))
    return np.add(points_nm, [[-radius_nm], [radius_nm]]) if radius_nm else points_nm


def _plane(info: SlideInfo, z_um: float | None) -> int:
    return int(np.abs(np.subtract(info.planes_z_um, z_um or 0)).argmin())
