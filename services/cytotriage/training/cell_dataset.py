"""The dataset for fine-tuning the cell network: a laboratory's cells, mixed with drawn ones to prevent forgetting."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.chromogens import Detection
from cytotriage.detection.colours import SlideColours, measure_colours
from cytotriage.detection.geometry import COARSE_PX, CROP_PX
from cytotriage.detection.scoring import Scorer, Scores
from cytotriage.detection.tiling import MARGIN_PX, Target, Window
from cytotriage.slides.decoding.grid import divide_up
from cytotriage.slides.slide import Box, Progress
from cytotriage.training.examples import Example, rescanned, turned_crop
from cytotriage.training.pretraining.fit import cell_loss
from cytotriage.training.pretraining.scene_sources import SceneSources
from cytotriage.training.pretraining.targets import cell_scene, cell_target, stain_target

_JITTER_PX = 2
_DRAWN_SHARE = 0.25
_DRAWN_SCENES_A_CELL, _MAX_DRAWN_SCENES = 4, 4000
_TILES_FOR_COLOURS = 40
_MIN_STEPS = 40  # so that an epoch over a few hundred cells is worth checking


class _Cell(NamedTuple):
    pixels: Rgb
    colours: SlideColours
    target: Floats
    """The labels and their weights, in the form that `stain_target` returns."""


class CellDataset:
    loss = staticmethod(cell_loss)

    def __init__(
        self,
        training: Sequence[Example],
        held_out: Sequence[Example],
        batch_size: int,
        scorer: Scorer,
        seed: int,
        progress: Progress,
    ) -> None:
        examples, self._scorer, self._unproposed = [*training, *held_out], scorer, 0
        colours = _patients_colours(examples)
        by_example = []
        for done, example in enumerate(examples):
            progress(done / len(examples))
            by_example.append(self._cells(example, example.colours or colours[example.patient]))
        cells = [cell for found in by_example[: len(training)] for cell in found]
        self._by_label = [[cell for cell in cells if cell.target[0, 0] == label] for label in (0, 1)]
        self._held_out = [cell for found in by_example[len(training) :] for cell in found]
        self.held_out_labels = np.array([cell.target[0, 0] == 1 for cell in self._held_out])
        if not all(self._by_label) or len({*self.held_out_labels}) < 2:
            cause = "Too few of the pictures show a stained cell to fine-tune on. Are they at 0.46 µm/px? See --mpp."
            raise RefusedError(Refusal.BAD_INPUT, cause)
        rng = np.random.default_rng(seed)
        scenes = min(_DRAWN_SCENES_A_CELL * len(cells), _MAX_DRAWN_SCENES)
        sources = SceneSources.build(divide_up(scenes, 8), rng)
        drawn = (cell_scene(sources, rng) for _ in range(scenes))
        self._drawn = [_Cell(scene.pixels, scene.colours, cell_target(scene)) for scene in drawn]
        self._batch_size, self.steps = batch_size, max(_MIN_STEPS, divide_up(2 * len(cells), batch_size))
        self.notes = [
            f"The finder, which is not trained here, proposes no nucleus in {self._unproposed:,} of the positive "
            "examples. A cell network would miss those on a slide; if they are many, train a tile network."
        ] * bool(self._unproposed)

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        """Yields an epoch's batches. Both labels are drawn equally often, as reviewers reject most cells."""
        for _ in range(self.steps):
            stains, targets = [], []
            for slot in range(self._batch_size):
                if slot >= (1 - _DRAWN_SHARE) * self._batch_size:
                    cell = self._drawn[rng.integers(len(self._drawn))]
                    pixels = cell.pixels  # not turned, since its outline is part of the target
                else:
                    cell = (cells := self._by_label[slot % 2])[rng.integers(len(cells))]
                    pixels = rescanned(turned_crop(cell.pixels, CROP_PX, rng), rng, cell.colours.glass)
                stains.append(cell.colours.unmix(pixels))
                targets.append(cell.target)
            yield np.stack(stains), np.array(targets, np.float32)

    def held_out_inputs(self) -> Iterator[Floats]:
        middle = np.s_[_JITTER_PX:-_JITTER_PX]
        for start in range(0, len(self._held_out), self._batch_size):
            cells = self._held_out[start : start + self._batch_size]
            yield np.stack([cell.colours.unmix(cell.pixels[middle, middle]) for cell in cells])

    def _cells(self, example: Example, colours: SlideColours) -> list[_Cell]:
        """Returns crops around the nuclei that the finder proposes, since those are what the network sees in use."""
        pixels = example.pixels()
        height, width = pixels.shape[:2]
        core = Box(0, 0, *(16 * divide_up(side_px, 16) for side_px in (width, height)))
        borders = MARGIN_PX, MARGIN_PX + core.height - height, MARGIN_PX, MARGIN_PX + core.width - width
        pixels, scores = cv2.copyMakeBorder(pixels, *borders, cv2.BORDER_CONSTANT, value=colours.glass), Scores()
        self._scorer.find_cells([Window(Target(core, 0, True), pixels, True)], colours, scores)
        nuclei = [each for each in scores.detections if 0 <= each.x < width and 0 <= each.y < height]
        if example.radius_px is not None:
            centre = Detection(width / 2, height / 2, 0, 0.0, math.nan, math.nan, 0.0, True)
            nearest = min(nuclei, key=lambda each: math.dist(each[:2], centre[:2]), default=None)
            is_proposed = nearest is not None and math.dist(nearest[:2], centre[:2]) <= example.radius_px
            self._unproposed += example.is_positive and not is_proposed
            nuclei = [nearest if nearest and is_proposed else centre]
        elif example.is_positive:  # of a positive tile's cells, only the likeliest is taken for dual-stained
            self._unproposed += not nuclei
            nuclei = sorted(nuclei, key=lambda each: each.dual)[-1:]
        side_px = CROP_PX + 2 * _JITTER_PX
        centres = ((round(each.x) + MARGIN_PX - 0.5, round(each.y) + MARGIN_PX - 0.5) for each in nuclei)
        return [
            _Cell(cv2.getRectSubPix(pixels, (side_px, side_px), centre), colours, _target(nucleus, example.is_positive))
            for nucleus, centre in zip(nuclei, centres, strict=True)
        ]


def _target(nucleus: Detection, is_positive: bool) -> Floats:
    """Returns a cell's target. A rejected cell keeps the starting model's stain scores, unless that saw both stains."""
    if is_positive:
        return stain_target(dual=1, red=1, brown=1, other_dye=0)
    if min(nucleus.red, nucleus.brown) < 0.5:
        return stain_target(dual=0, red=nucleus.red, brown=nucleus.brown, other_dye=nucleus.other_dye)
    return stain_target(dual=0, red=None, brown=None, other_dye=None)


def _patients_colours(examples: Sequence[Example]) -> dict[str, SlideColours]:
    """Measures each patient's stain colours from their pictures, for examples that come without a slide."""
    patches: dict[str, list[Rgb]] = defaultdict(list)
    for example in examples:
        if not example.colours and len(patches[example.patient]) < _TILES_FOR_COLOURS:
            pixels = example.pixels()
            size = [divide_up(side_px, COARSE_PX) for side_px in pixels.shape[1::-1]]
            patches[example.patient].append(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    return {patient: measure_colours(found) for patient, found in patches.items()}
