"""Places on a slide that a person has judged, and the pictures that are cut around them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.detection.geometry import CROP_PX, TILE_PX, Frame
from cytotriage.detection.screen import on_glass
from cytotriage.detection.survey import survey_slide
from cytotriage.slides.slide import Box, Slide
from cytotriage.training.examples import Example

MAX_CELL_UM = 80.0
_MIN_RADIUS_UM = 5.0
_TILE_PATCH_PX = 2 * TILE_PX - 4  # a tile network must find a nucleus anywhere in its tile, up to the edge
_CELL_PATCH_PX = 2 * CROP_PX
_PATCHES_A_READ = 32


class Mark(NamedTuple):
    """A judged place on a slide. Its centre is in full-resolution pixels."""

    x_px: float
    y_px: float
    plane: int
    is_positive: bool | None
    """None if the reviewers were unsure. Neither the mark nor a negative picture that shows it is trained on."""
    width_um: float = 0.0
    height_um: float = 0.0

    @property
    def is_cell(self) -> bool:
        """Whether it marks one cell. A larger mark is an area, and its label says if it holds a dual-stained cell."""
        return max(self.width_um, self.height_um) <= MAX_CELL_UM


@dataclass(frozen=True)
class MarkCutter:
    folder: Path
    for_tiles: bool

    def cut(self, slide: Slide, patient: str, marks: Sequence[Mark], sha256: str, accession: str = "") -> list[Example]:
        frame = Frame.of(slide.info)
        colours = survey_slide(slide, frame).colours
        suspects = [mark for mark in marks if mark.is_positive is not False]
        centres = np.array([mark[:2] for mark in suspects]).reshape(-1, 2) / frame.downsample
        # A pixel less, so that a tile does not reach into the one beside it.
        halves = np.maximum(np.array([mark[-2:] for mark in suspects]).reshape(-1, 2) / frame.mpp / 2 - 1, 0)
        lows, highs = centres - halves, centres + halves
        wanted = []
        for mark in marks:
            for box in self._boxes(mark, frame) if mark.is_positive is not None else ():
                shows_suspect = ((highs >= box[:2]) & (lows < np.add(box[:2], box[2:]))).all(axis=1).any()
                is_about_one_cell = mark.is_cell and not self.for_tiles
                if mark.is_positive or is_about_one_cell or not shows_suspect:
                    wanted.append((mark.plane, box.y, box, mark))
        examples = []
        self.folder.mkdir(parents=True, exist_ok=True)
        numbered = enumerate(sorted(wanted))
        for (plane, _), batch in groupby(numbered, lambda each: (each[1][0], each[0] // _PATCHES_A_READ)):
            boxes, in_batch = zip(*(each[2:] for _, each in batch), strict=True)
            regions = slide.read(boxes, downsample=frame.downsample, plane=plane)
            for box, mark, region in zip(boxes, in_batch, regions, strict=True):
                if region.damaged is None:
                    path = self.folder / f"{sha256[:16]}-{plane}-{'-'.join(map(str, box))}.png"
                    path.write_bytes(cv2.imencode(".png", on_glass(region, colours)[..., ::-1])[1].tobytes())
                    radius_um = max(_MIN_RADIUS_UM, mark.width_um / 2, mark.height_um / 2)
                    radius = radius_um / frame.mpp if mark.is_cell else None
                    examples.append(Example(patient, mark.is_positive, path, 1.0, radius, colours, sha256, accession))
        return examples

    def _boxes(self, mark: Mark, frame: Frame) -> Iterator[Box]:
        """Yields the boxes to cut for a mark, in model pixels."""
        x, y = mark.x_px / frame.downsample, mark.y_px / frame.downsample
        extents_px = mark.width_um / frame.mpp, mark.height_um / frame.mpp
        width = height = TILE_PX
        if mark.is_cell:
            width = height = _TILE_PATCH_PX if self.for_tiles else _CELL_PATCH_PX
        elif not mark.is_positive:  # what lies outside the rectangle was not judged
            width, height = (min(TILE_PX, round(extent_px)) for extent_px in extents_px)
        counts = [max(1, int(extent_px / TILE_PX + 0.01)) for extent_px in extents_px]
        for column, row in product(*map(range, counts)):
            left, top = x + (column - counts[0] / 2) * width, y + (row - counts[1] / 2) * height
            yield Box(round(left), round(top), width, height)
