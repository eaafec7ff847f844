"""The score stage: finds the stained nuclei in windows, and scores the cell around each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.detection import chromogens
from cytotriage.detection.chromogens import Detection
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.counting import CountedTile, HeatMapReader, count_tiles
from cytotriage.detection.deposit.focus import edge_sharpness
from cytotriage.detection.geometry import CROP_PX, FINDER_STRIDE_PX, TILE_PX, symmetry
from cytotriage.detection.models import cpu, gpu, rays
from cytotriage.detection.models.bundle import COUNTER, FINDER, Bundle, shipped_bundle
from cytotriage.detection.models.card import CELL_NETWORK
from cytotriage.detection.models.ensembles import FIRST_PASS_TOLERANCE, TileEnsemble, require_finite, sigmoid
from cytotriage.detection.tiling import MARGIN_PX, Target, Window

# How far beyond a core a nucleus still belongs to it. A nucleus may show no chromogen beside cytoplasm that does, and
# tiles overlap a little so that one on their border is not dropped by both.
_CANDIDATE_SLACK_PX, _TILE_SLACK_PX = 16, FINDER_STRIDE_PX
_STAINED_NUCLEI = HeatMapReader(margin_px=24, stride_px=FINDER_STRIDE_PX, min_heat=0.1)
_SURE_LOGIT = 3.0


@dataclass
class Scores:
    detections: list[Detection] = field(default_factory=list)
    counted_tiles: list[CountedTile] = field(default_factory=list)
    unread_windows: int = 0
    scored_tiles: list[Detection] = field(default_factory=list)
    """From a tile network. `dual` is the tile's score, and the place is that of its likeliest nucleus."""

    def extend(self, other: "Scores") -> None:
        self.detections += other.detections
        self.counted_tiles += other.counted_tiles
        self.unread_windows += other.unread_windows
        self.scored_tiles += other.scored_tiles


class Scorer:
    """Holds a bundle's networks. Any number of threads may share one."""

    def __init__(self, bundle: Bundle, device: str = "cpu", *, first_pass: bool = True) -> None:
        """With `first_pass` off, every tile is scored by the float networks, even one far below the threshold."""
        self.bundle, card = bundle, bundle.card
        back_end = gpu if device == "gpu" else cpu
        # Windows have many sizes, each of which a GPU would have to compile for.
        self._finder, self._crops_a_run = cpu.exact_network(bundle, FINDER), back_end.CROPS_A_RUN
        self._counter = cpu.exact_network(shipped_bundle(), COUNTER)
        networks = [back_end.exact_network(bundle, stem) for stem in bundle.stems]
        self._cell_networks, self.tile_networks = networks, None
        if card.scores_tiles:
            # The cell network still shows that both stains have worked, and where in a tile to look.
            self._cell_networks = [back_end.exact_network(bundle, CELL_NETWORK)]
            quick = [
                network for stem in bundle.stems if first_pass and (network := back_end.quick_network(bundle, stem))
            ]
            rescore_from = min(bundle.rescore_from or 1, card.threshold / 2, card.threshold - FIRST_PASS_TOLERANCE)
            self.tile_networks = TileEnsemble(networks, quick if len(quick) == len(networks) else [], rescore_from)
        # Reads each cell's stains and outline. Bundles of format 1 or 2 give no outline, so the shipped network does.
        self._outliner = self._cell_networks[0]
        if not bundle.gives_outlines(CELL_NETWORK):
            self._outliner = back_end.exact_network(shipped_bundle(), CELL_NETWORK)

    def load(self) -> None:
        """Loads every network now instead of on first use. A service is not ready until then."""
        of_tiles = [*self.tile_networks.exact, *self.tile_networks.quick] if self.tile_networks else []
        for network in self._finder, self._counter, self._outliner, *self._cell_networks, *of_tiles:
            if isinstance(network, cpu.OnnxNetwork):
                network.session()

    def score(self, windows: Sequence[Window], colours: SlideColours) -> Scores:
        scores = Scores(unread_windows=sum(not window.is_whole for window in windows))
        if self.tile_networks and windows:
            core = np.s_[MARGIN_PX:-MARGIN_PX]
            tile_scores = self.tile_networks(np.stack([window.pixels[core, core] for window in windows])).tolist()
            pairs = [*zip(windows, tile_scores, strict=True)]
            threshold = self.bundle.card.threshold
            self.find_cells([w for w, score in pairs if not w.target.is_plain or score >= threshold], colours, scores)
            scores.scored_tiles = [_scored_tile(window.target, score, scores.detections) for window, score in pairs]
        else:
            self.find_cells(windows, colours, scores)
        return scores

    def find_cells(self, windows: Sequence[Window], colours: SlideColours, scores: Scores) -> None:
        are_tiles = [self.tile_networks or window.target.tiles_represented for window in windows]
        slacks_px = [_TILE_SLACK_PX if is_tile else _CANDIDATE_SLACK_PX for is_tile in are_tiles]
        found = _STAINED_NUCLEI.find(self._finder, colours.unmix, windows, slacks_px)
        nuclei = [(window, x, y) for window, peaks in zip(windows, found, strict=True) for x, y in peaks]
        scores.counted_tiles += count_tiles(self._counter, [w for w in windows if w.target.tiles_represented], colours)
        for start in range(0, len(nuclei), self._crops_a_run):
            scores.detections += self._score_cells(nuclei[start : start + self._crops_a_run], colours)

    def _score_cells(self, nuclei: Sequence[tuple[Window, float, float]], colours: SlideColours) -> list[Detection]:
        crops = np.stack([_crop(window.pixels, round(x), round(y)) for window, x, y in nuclei])
        stains = colours.unmix(crops.reshape(-1, CROP_PX, 3)).reshape(crops.shape)
        networks = dict.fromkeys([*self._cell_networks, self._outliner])
        outputs = {network: _cell_outputs(network, stains) for network in networks}
        duals = np.mean([sigmoid(outputs[network][:, 0]) for network in self._cell_networks], axis=0).tolist()
        middle, centre = (np.s_[CROP_PX // 2 - half_px : CROP_PX // 2 + half_px] for half_px in (24, 3))
        chances = sigmoid(outputs[self._outliner][:, : rays.STAIN_OUTPUTS]).tolist()
        sparse = crops[:, 4::8, 4::8].reshape(len(crops), -1, 3)
        shades = np.median(colours.darkness(sparse), axis=(1, 2)).tolist()
        detections = []
        for index, (window, x, y) in enumerate(nuclei):
            target, seen = window.target, outputs[self._outliner][index]
            _, red, brown, other_dye = chances[index]
            # The network has learnt the outlines of stained cells only.
            nucleus = rays.outlined_nucleus(seen) if max(red, brown) > 0.5 else rays.Nucleus(0.0, 0.0, 0.0)
            place = target.core.x + round(x) + nucleus.x_px, target.core.y + round(y) + nucleus.y_px, target.plane
            judged = duals[index], red, brown, edge_sharpness(crops[index, middle, middle]), target.is_candidate
            measures = chromogens.measure(stains[index, middle, middle])
            counterstain = float(stains[index, centre, centre, 0].mean())
            darkness = counterstain, shades[index]
            detections.append(Detection(*place, *judged, *measures, nucleus.radius_px, other_dye, *darkness))
        return detections


def _cell_outputs(network: cpu.Network, stains: Floats) -> Floats:
    outputs = require_finite(network(stains)).astype(float)
    for index in np.flatnonzero(np.abs(outputs[:, 0]) < _SURE_LOGIT):
        # The few uncertain cells are scored again in all eight orientations.
        turned = network(np.stack([symmetry(stains[index], way) for way in range(8)]))
        outputs[index, : rays.STAIN_OUTPUTS] = turned[:, : rays.STAIN_OUTPUTS].mean(axis=0)
    return outputs


def _scored_tile(target: Target, score: float, nuclei: Sequence[Detection]) -> Detection:
    left, top = target.core[:2]
    # A margin of one pixel, so that the place still lies in this tile once it is rounded.
    inside = (
        n for n in nuclei if n.plane == target.plane and all(1 <= d <= TILE_PX - 1 for d in (n.x - left, n.y - top))
    )
    centre = Detection(left + TILE_PX / 2, top + TILE_PX / 2, target.plane, 0.0, 0.0, 0.0, 0.0, target.is_candidate)
    return max(inside, key=lambda each: each.dual, default=centre)._replace(
        dual=score, is_candidate=target.is_candidate
    )


def _crop(pixels: Rgb, x: int, y: int) -> Rgb:
    """Cuts the crop around a point of the core. Where the crop reaches past the window, the window's edge repeats."""
    if 0 <= x <= pixels.shape[1] - CROP_PX and 0 <= y <= pixels.shape[0] - CROP_PX:
        return pixels[y : y + CROP_PX, x : x + CROP_PX]
    return cv2.getRectSubPix(pixels, (CROP_PX, CROP_PX), (x + MARGIN_PX - 0.5, y + MARGIN_PX - 0.5))
