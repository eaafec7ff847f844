"""Builds a slide's HTML report, with an overview map and the ranked gallery."""

import base64
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2

from cytotriage.common.arrays import Rgb
from cytotriage.detection import result as limits
from cytotriage.detection.geometry import MAP_PX, Frame, tile_around
from cytotriage.detection.result import Cell, Overview, SlideResult
from cytotriage.reports.notices import RESEARCH_USE
from cytotriage.reports.pictures import CELL_SIDE_UM, MAX_SIDE_UM, Point, crop_jpegs, region_jpeg
from cytotriage.reports.slide import wording
from cytotriage.reports.slide.places import Place, places_to_view
from cytotriage.reports.writing import render_page
from cytotriage.slides import Box, Region, Slide

MAX_CELLS_SHOWN = 300
_MAX_CELLS_INLINE = 24
_MAX_OVERVIEW_PX = 1000


class _Picture(NamedTuple):
    finding: Cell | Place
    source: str
    side_um: float


def report_page(name: str, result: SlideResult, slide: Slide, *, inline: bool = False) -> str:
    """Returns the page or, if `inline`, the same as a part of a notebook's page, with fewer pictures."""
    overview, cell_side_um = result.overview or _overview(slide), None if result.model.scores_tiles else CELL_SIDE_UM
    places = places_to_view(result.stored())
    return render_page(
        "slide/report.html",
        name=name,
        result=result,
        inline="slide" * inline,
        cells=_pictures(slide, result.cells[: _MAX_CELLS_INLINE if inline else MAX_CELLS_SHOWN], cell_side_um),
        candidates=_pictures(slide, result.candidates[: _MAX_CELLS_INLINE // 2 if inline else None], cell_side_um),
        places=places,
        place_pictures=[_place_picture(slide, place) for place in places[: limits.MAX_PLACES_TO_VIEW]],
        brown_examples=_pictures(slide, result.brown_examples, CELL_SIDE_UM),
        red_examples=_pictures(slide, result.red_examples, CELL_SIDE_UM),
        map=overview,
        overview_source=_data_url(region_jpeg(Region(_shrunk(overview.picture)), slide.info)),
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


def _overview(slide: Slide) -> Overview:
    """Reads the map's picture, which a result that was resumed from its files lacks."""
    frame, plane = Frame.of(slide.info), slide.info.planes_z_um.index(slide.info.nominal_z_um)
    box, downsample = Box(*(each // MAP_PX for each in frame.bounds)), MAP_PX * frame.downsample
    (region,) = slide.read([box], downsample=downsample, plane=plane)
    return Overview(region.pixels, box.x * downsample, box.y * downsample, downsample)


def _shrunk(picture: Rgb) -> Rgb:
    factor = math.ceil(max(picture.shape) / _MAX_OVERVIEW_PX)
    size = (math.ceil(picture.shape[1] / factor), math.ceil(picture.shape[0] / factor))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def _data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
