"""On a GPU: the decisions against the CPU's, and the tiles a second against plain `model.predict`."""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cytotriage.detection.analysis import Options, analyze_slide
from cytotriage.detection.geometry import TILE_PX, tile_around
from cytotriage.detection.models import gpu
from cytotriage.detection.models.bundle import load_bundle
from cytotriage.detection.scoring import Scorer
from cytotriage.slides import Box, open_slide
from cytotriage.slides.simulator import SlideSpec, simulate

MIN_RATIO, TILES_A_BATCH, THREADS = 2, 16, 4  # as in an inference pod


def tiles_a_second(score, tiles) -> float:
    score(tiles)  # compiles
    started = time.perf_counter()
    score(tiles)
    return len(tiles) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="of one trained tile network")
    parser.add_argument("--diameter-mm", type=float, default=10, help="of the simulated slide")
    parser.add_argument("--without-gpu", action="store_true", help="only to check that this script runs")
    arguments = parser.parse_args()
    if not arguments.without_gpu:
        gpu.require_gpu()
    bundle = load_bundle(arguments.bundle)
    scorers = {device: Scorer(bundle, device) for device in ("cpu", "gpu")}
    with tempfile.TemporaryDirectory() as folder:
        spec = replace(SlideSpec(ds_cells=40, scanner="hamamatsu", seed=51), diameter_mm=arguments.diameter_mm)
        simulate(path := Path(folder, "slide.ndpi"), spec)
        with open_slide(path) as slide:
            results = [analyze_slide(slide, scorer, Options(exhaustive=True)) for scorer in scorers.values()]
            corners = range(0, spec.side_px - TILE_PX + 1, TILE_PX)
            rows = (slide.read([Box(x, y, TILE_PX, TILE_PX) for x in corners]) for y in corners)
            tiles = np.stack([region.pixels for row in rows for region in row])
    on_cpu, on_gpu = ({tile_around(c.x_px, c.y_px, spec.mpp) for c in result.cells} for result in results)
    with ThreadPoolExecutor(THREADS) as pool:
        starts, ensemble = range(0, len(tiles), TILES_A_BATCH), scorers["gpu"].tile_networks
        ours = tiles_a_second(lambda _: [*pool.map(ensemble, (tiles[at : at + TILES_A_BATCH] for at in starts))], tiles)
    # Plain prediction gets bytes too, which flatters it.
    plain = tiles_a_second(partial(gpu.load_model(bundle, "tile").predict, verbose=0), tiles)
    keras = gpu.import_keras()
    print(f"{keras.backend.backend()} on {', '.join(keras.distribution.list_devices())}")
    print(f"Positive tiles: {len(on_cpu)} on the CPU, {len(on_gpu)} here, {len(on_cpu ^ on_gpu)} differ")
    print(f"Tiles a second: {ours:,.0f} against {plain:,.0f} of model.predict, {ours / plain:.1f}×")
    sys.exit(0 if on_cpu == on_gpu and ours >= MIN_RATIO * plain else "Missed a target")


if __name__ == "__main__":
    main()
