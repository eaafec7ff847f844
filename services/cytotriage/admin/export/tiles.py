"""Judged places as picture files. A file's label is taken for the whole picture, which a verdict on a cell is not."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from cytotriage.admin.verdicts import judged_marks
from cytotriage.cases.db.case_tables import Analysis
from cytotriage.cases.db.review_tables import Verdict
from cytotriage.detection.geometry import CROP_PX, TILE_PX, downsample_for, tile_around
from cytotriage.slides.slide import Slide
from cytotriage.training.marks import Cutter, Mark


def tile_marks(session: Session, analyses: Sequence[Analysis]) -> list[Mark]:
    """Returns the tiles to cut from one scan's finished analyses, or an empty list if no place has a label."""
    if not session.scalar(select(exists().where(Verdict.analysis_id.in_(each.id for each in analyses)))):
        return []
    marks, unjudged, mpp = judged_marks(session, analyses[-1].scan_id)
    tiles = sorted({_as_tile(mark, mpp) for mark in marks if mark.is_positive is not None})
    # A tile's label covers all of it. So an unsure, positive or unjudged cell keeps the tile from being negative.
    unlabelled = [mark._replace(is_positive=None) for mark in marks if mark.is_positive is not False]
    return tiles + unlabelled + unjudged if tiles else []


def _as_tile(mark: Mark, mpp: float) -> Mark:
    """Returns the tile that analysis would cut around a cell, shifted if needed to hold the cell network's crop."""
    if not mark.is_cell:
        return mark
    tile, slack_px = tile_around(mark.x_px, mark.y_px, mpp), (TILE_PX - CROP_PX) / 2 * downsample_for(mpp)
    x_px, y_px = np.clip(tile[:2], np.subtract(mark[:2], slack_px), np.add(mark[:2], slack_px)).tolist()
    return Mark(x_px, y_px, mark.plane, mark.is_positive, tile.side_um, tile.side_um)


def cut_tiles(slide: Slide, marks: Sequence[Mark], patient: str, scan: str, folder: Path) -> None:
    """Writes `positive/` and `negative/` tiles, named `<patient>_<scan>-<plane>-<x>-<y>-<width>-<height>.png`."""
    examples = Cutter(folder, for_tiles=True).cut(slide, patient, marks, scan)
    for path, is_positive in {example.path: example.is_positive for example in examples}.items():
        labelled = folder / ("positive" if is_positive else "negative")
        labelled.mkdir(exist_ok=True)
        path.rename(labelled / f"{patient}_{path.name}")
