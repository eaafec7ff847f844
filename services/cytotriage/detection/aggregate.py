"""The aggregate stage: merges the bands' findings into one result."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from cytotriage.detection import chromogens, staining
from cytotriage.detection.chromogens import Detection
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.counting import count_slide
from cytotriage.detection.deposit.focus import FULL_EDGE_SHARPNESS, MIN_EDGE_SHARPNESS
from cytotriage.detection.deposit.mapping import map_deposit
from cytotriage.detection.deposit.places import circle_unread_squares
from cytotriage.detection.geometry import MAP_PX, MODEL_MPP, TILE_PX, Frame
from cytotriage.detection.result import Cell, Overview, Preparation, SlideResult
from cytotriage.detection.scoring import Scores
from cytotriage.detection.screen import Maps
from cytotriage.slides.slide import Defects

_SAME_NUCLEUS_UM = 4.0
_CANDIDATES_LISTED = 24
_BOTH_STAINS_SEEN_FROM = 0.65


def aggregate(
    unexamined: SlideResult,
    colours: SlideColours,
    defects: Defects,
    maps: Maps,
    scores: Scores,
    *,
    exhaustive: bool,
) -> SlideResult:
    """Fill in the result of a slide from the maps and scores of all its bands."""
    slide, threshold = unexamined.slide, unexamined.model.threshold
    frame = Frame.of(slide)
    merged = merge_detections(scores.detections, _SAME_NUCLEUS_UM / frame.mpp)
    nuclei = sorted(chromogens.checked_for_colour(merged), key=_best_first)
    scores_tiles = unexamined.model.scores_tiles
    found = _merge_planes(scores.scored_tiles) if scores_tiles else nuclei

    def cell_at(nucleus: Detection, score: float) -> Cell:
        x_px, y_px = round(nucleus.x * frame.downsample), round(nucleus.y * frame.downsample)
        return Cell(x_px, y_px, slide.planes_z_um[nucleus.plane], round(score, 6))

    # However low a threshold is set, an uncertain cell does not show that the stains have worked.
    both_from = chromogens.SEEN_FROM if scores_tiles else max(threshold, _BOTH_STAINS_SEEN_FROM)
    if sum(nucleus.dual >= threshold for nucleus in found) < unexamined.model.positive_at_cells:
        both_from = math.inf  # nor do cells that are too few to be believed
    browns, reds = chromogens.verifying_cells(nuclei, both_from, colours.background_stain)
    if staining.lacks_one_stain(len(browns), len(reds)):  # then no cell can carry both
        found = [*map(chromogens.demoted, found)]
    ranked = [cell_at(nucleus, nucleus.dual) for nucleus in found]
    dual = [nucleus for nucleus in found if nucleus.dual >= threshold]
    cells = ranked[: len(dual)]
    tile_px = TILE_PX * MODEL_MPP / slide.mpp
    tiles = dual if scores_tiles else {(cell.x_px // tile_px, cell.y_px // tile_px) for cell in cells}
    is_scored = unexamined.qc.is_taken_as_dual_stain
    if unexamined.qc.preparation is Preparation.DUAL_STAIN and chromogens.shows_another_dye(
        nuclei, len(browns) + len(reds), colours.background_stain
    ):
        # The result is then the one that it would be if the survey had seen the dye.
        dyed = replace(unexamined, qc=replace(unexamined.qc, preparation=Preparation.H_AND_E_OR_PAP))
        kept = scores if dyed.qc.is_taken_as_dual_stain else Scores()
        return aggregate(dyed, colours, defects, maps, kept, exhaustive=exhaustive)
    deposit = map_deposit(maps, frame, colours, defects, nuclei)
    groups, areas = circle_unread_squares(deposit, frame) if is_scored else ([], [])
    return replace(
        unexamined,
        qc=replace(
            unexamined.qc,
            planes_analysed=len(slide.planes_z_um) if is_scored else 0,
            squamous_cells=count_slide(scores.counted_tiles, maps),
            damaged_fraction=deposit.damaged_fraction,
            unread_windows=scores.unread_windows,
            clipped_fraction=round(deposit.clipped_fraction, 4),
            out_of_focus_fraction=round(deposit.out_of_focus_fraction, 4),
            obscured_fraction=round(deposit.obscured_fraction, 4),
            unstained_fraction=round(deposit.unstained_fraction, 4),
            places_to_view=len(groups) + len(areas),
            background_stain=round(colours.background_stain, 3),
            brown_cells=len(browns),
            red_nuclei=len(reds),
            brown_density=round(statistics.median([n.brown_density for n in browns] or [0.0]), 3),
            red_density=round(statistics.median([*map(chromogens.red_strength, reds)] or [0.0]), 3),
        ),
        cells=tuple(cells),
        candidates=tuple(ranked[len(dual) : len(dual) + _CANDIDATES_LISTED]),
        thick_groups=tuple(groups),
        unread_areas=tuple(areas),
        brown_examples=tuple(cell_at(n, n.brown) for n in chromogens.clearest(browns, "brown", threshold)),
        red_examples=tuple(cell_at(n, n.red) for n in chromogens.clearest(reds, "red", threshold)),
        positive_tiles=len(tiles),
        exhaustive=exhaustive,
        screen_missed_cells=unexamined.screen_missed_cells + sum(not nucleus.is_candidate for nucleus in dual),
        overview=Overview(
            maps.picture,
            frame.bounds.x * frame.downsample,
            frame.bounds.y * frame.downsample,
            MAP_PX * frame.downsample,
        ),
    )


def _best_first(detection: Detection) -> tuple[float, Detection]:
    return -detection.dual, detection


def _best_in_focus_first(detection: Detection) -> tuple[int, tuple[float, Detection]]:
    limits_missed = sum(detection.sharpness < limit for limit in (FULL_EDGE_SHARPNESS, MIN_EDGE_SHARPNESS))
    return limits_missed, _best_first(detection)


def _merge_planes(tiles: Sequence[Detection]) -> list[Detection]:
    """Returns each tile once, on the plane of its best score. The best tile comes first."""
    best: dict[tuple[float, float], Detection] = {}
    for tile in sorted(tiles, key=_best_first):
        best.setdefault((tile.x // TILE_PX, tile.y // TILE_PX), tile)
    return [*best.values()]


def merge_detections(detections: Sequence[Detection], radius_px: float) -> list[Detection]:
    """Returns one detection for each nucleus, in any input order: its best score in focus, on its sharpest plane.

    Out of focus, a red nucleus gains a rim that can pass for brown. So a blurred view counts only if none is sharper.
    Two are merged if the worse lies within the radius of the better one's nucleus, or within `radius_px` of it.
    """
    square_px = max([radius_px, *(each.nucleus_radius_px for each in detections)])
    merged: list[Detection] = []
    by_square: dict[tuple[int, int], list[int]] = defaultdict(list)
    for detection in sorted(detections, key=_best_in_focus_first):
        column, row = int(detection.x // square_px), int(detection.y // square_px)
        near = (
            index
            for square in product((column - 1, column, column + 1), (row - 1, row, row + 1))
            for index in by_square.get(square, ())
            if math.dist(merged[index][:2], detection[:2]) < max(radius_px, merged[index].nucleus_radius_px)
        )
        if (index := min(near, default=None)) is None:
            by_square[column, row].append(len(merged))
            merged.append(detection)
            continue
        best = merged[index]
        sharpest = max(best, detection, key=lambda each: each.sharpness)
        is_candidate = best.is_candidate or detection.is_candidate
        merged[index] = best._replace(plane=sharpest.plane, sharpness=sharpest.sharpness, is_candidate=is_candidate)
    return merged
