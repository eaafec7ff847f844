"""Builds a slide's HTML report, with an overview map and the ranked gallery."""

import base64
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2

from cytotriage.common.arrays import Rgb
from cytotriage.detection import result as limits
from cytotriage.detection.geometry import tile_around
from cytotriage.detection.result import Cell, SlideResult
from cytotriage.reports.notices import RESEARCH_USE
from cytotriage.reports.pictures import CELL_SIDE_UM, MAX_SIDE_UM, Point, crop_jpegs, region_jpeg
from cytotriage.reports.slide import wording
from cytotriage.reports.slide.places import Place, places_to_view
from cytotriage.reports.writing import render_page
from cytotriage.slides import Region, Slide

MAX_CELLS_SHOWN = 300
_MAX_OVERVIEW_PX = 1000


class _Picture(NamedTuple):
    finding: Cell | Place
    source: str
    side_um: float


def report_page(name: str, result: SlideResult, slide: Slide) -> str:
    overview, cell_side_um = result.overview, None if result.model.scores_tiles else CELL_SIDE_UM
    places = places_to_view(result.stored())
    return render_page(
        "slide/report.html",
        name=name,
        result=result,
        cells=_pictures(slide, result.cells[:MAX_CELLS_SHOWN], cell_side_um),
        candidates=_pictures(slide, result.candidates, cell_side_um),
        places=places,
        place_pictures=[_place_picture(slide, place) for place in places[: limits.MAX_PLACES_TO_VIEW]],
        brown_examples=_pictures(slide, result.brown_examples, CELL_SIDE_UM),
        red_examples=_pictures(slide, result.red_examples, CELL_SIDE_UM),
        overview_source=overview and _data_url(region_jpeg(Region(_shrunk(overview.picture)), slide.info)),
        wording=wording,
        research_use=RESEARCH_USE,
        limits=limits,
    )


def _pictures(slide: Slide, findings: Sequence[Cell], side_um: float | None) -> list[_Picture]:
    """Returns a picture of each finding. If `side_um` is None, each shows the whole tile that holds the finding."""
    mpp = slide.info.mpp
    centres = {
        each: Point(*((each.x_px, each.y_px) if side_um else tile_around(each.x_px, each.y_px, mpp)[:2]))
        for each in findings
    }
    side_um = side_um or tile_around(0, 0, mpp).side_um
    sources: dict[Cell, str] = {}
    for plane, z_um in enumerate(slide.info.planes_z_um):
        on_plane = [each for each in findings if each.z_um == z_um]
        jpegs = crop_jpegs(slide, [centres[each] for each in on_plane], plane, side_um)
        sources.update(zip(on_plane, map(_data_url, jpegs), strict=True))
    return [_Picture(finding, sources[finding], side_um) for finding in findings]


def _place_picture(slide: Slide, place: Place) -> _Picture:
    """Returns a picture of a place to view, wide enough to show the whole of a cell on its edge."""
    side_um = min(place.diameter_um + CELL_SIDE_UM, MAX_SIDE_UM)
    plane = slide.info.planes_z_um.index(slide.info.nominal_z_um)
    (jpeg,) = crop_jpegs(slide, [Point(place.x_px, place.y_px)], plane, side_um)
    return _Picture(place, _data_url(jpeg), side_um)


def _shrunk(picture: Rgb) -> Rgb:
    factor = math.ceil(max(picture.shape) / _MAX_OVERVIEW_PX)
    size = (math.ceil(picture.shape[1] / factor), math.ceil(picture.shape[0] / factor))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def _data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
