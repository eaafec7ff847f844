"""Writes findings as circles for slide viewers: GeoJSON for QuPath, and NDPA for NDP.view."""

import json
import math
import uuid
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from cytotriage.detection.result import UNEDITED_MARK, SlideResult
from cytotriage.reports.slide.places import THICK, noun_of, places_to_view

_CELL_RADIUS_UM = 30
_CIRCLE_CORNERS = 24
# About what NDP.view shows of a slide, from top to bottom, at each power.
_FIELDS_UM = {40: 200, 20: 400, 10: 800, 5: 1600}


class _Mark(NamedTuple):
    kind: str
    rank: int
    colour: tuple[int, int, int]
    x_px: int
    y_px: int
    z_um: float
    radius_um: float
    score: float | None
    description: str = ""


def _marks(result: SlideResult) -> Iterator[_Mark]:
    for kind, colour, cells in (
        ("DS cell", (0, 160, 60), result.cells),
        ("Candidate", (0, 110, 220), result.candidates),
    ):
        for rank, cell in enumerate(cells, start=1):
            yield _Mark(kind, rank, colour, cell.x_px, cell.y_px, cell.z_um, _CELL_RADIUS_UM, cell.score)
    z_um = result.slide.nominal_z_um
    for place in places_to_view(result.stored()):
        kind, radius_um = noun_of(place.cause).capitalize(), place.diameter_um / 2 + _CELL_RADIUS_UM
        colour = (230, 140, 0) if place.cause == THICK else (116, 64, 181)
        yield _Mark(kind, place.number, colour, place.x_px, place.y_px, z_um, radius_um, None, place.description)


def geojson(result: SlideResult) -> str:
    """Returns GeoJSON in full-resolution pixels, measured from the corner of the scanned bounds as QuPath does."""
    slide, features = result.slide, []
    angles = [2 * math.pi * (corner % _CIRCLE_CORNERS) / _CIRCLE_CORNERS for corner in range(_CIRCLE_CORNERS + 1)]
    for mark in _marks(result):
        x, y, radius_px = mark.x_px - slide.bounds.x, mark.y_px - slide.bounds.y, mark.radius_um / slide.mpp
        ring = [[round(x + radius_px * math.cos(a), 1), round(y + radius_px * math.sin(a), 1)] for a in angles]
        # Two areas with different causes may share a centre.
        identity = f"{result.slide_sha256}/{mark.kind}/{mark.x_px}/{mark.y_px}{mark.description}"
        features.append(
            {
                "type": "Feature",
                "id": str(uuid.uuid5(uuid.NAMESPACE_OID, identity)),
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": {
                    "objectType": "annotation",
                    "name": f"{mark.kind} {mark.rank}" + (mark.description and f": {mark.description}"),
                    "classification": {"name": mark.kind, "color": mark.colour},
                    "measurements": {"z_um": mark.z_um} | ({} if mark.score is None else {"score": mark.score}),
                },
            }
        )
    return json.dumps({"type": "FeatureCollection", "note": UNEDITED_MARK, "features": features}) + "\n"


def ndpa(result: SlideResult) -> str:
    """Returns NDP.view's XML, in nanometres from the centre of the glass."""
    slide = result.slide
    centre_x_nm, centre_y_nm = slide.centre_offset_nm or (0, 0)
    # The viewer goes by the file's own pixel size, which differs a little between the axes.
    mpp_x, mpp_y = slide.stated_mpp or (slide.mpp, slide.mpp)
    root = ElementTree.Element("annotations")
    root.append(ElementTree.Comment(UNEDITED_MARK))
    for number, mark in enumerate(_marks(result), start=1):
        x_nm = round(centre_x_nm + (mark.x_px - slide.width_px / 2) * mpp_x * 1000)
        y_nm = round(centre_y_nm + (mark.y_px - slide.height_px / 2) * mpp_y * 1000)
        view = ElementTree.SubElement(root, "ndpviewstate", id=str(number))
        details = mark.description if mark.score is None else f"score {mark.score:.3f}"
        lens = next((power for power, field_um in _FIELDS_UM.items() if 2 * mark.radius_um <= field_um), 5)
        _add(view, title=f"{mark.kind} {mark.rank}", details=details, coordformat="nanometers", lens=lens)
        _add(view, x=x_nm, y=y_nm, z=round(mark.z_um * 1000), showtitle=1, showhistogram=0, showlineprofile=0)
        colour = f"#{bytes(mark.colour).hex()}"
        circle = ElementTree.SubElement(view, "annotation", type="circle", displayname="AnnotateCircle", color=colour)
        _add(circle, x=x_nm, y=y_nm, radius=round(mark.radius_um * 1000), measuretype=0)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8" standalone="yes"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add(parent: ElementTree.Element, **children: object) -> None:
    for tag, value in children.items():
        ElementTree.SubElement(parent, tag).text = str(value)
