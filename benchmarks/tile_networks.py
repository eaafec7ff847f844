"""Trains a tile network on simulated patients, checks it on others, and times it beside the baseline."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import cv2
import numpy as np

from benchmarks.processes import timed
from benchmarks.speed import USUAL, write_slide
from benchmarks.tiles import write_patients
from cytotriage.detection.geometry import tile_around
from cytotriage.detection.models.bundle import load_bundle
from cytotriage.detection.models.card import TILE_NETWORKS
from cytotriage.detection.scoring import Scorer
from cytotriage.study.roc import roc

TRAINING_SEEDS, TEST_SEEDS = range(600, 620), range(620, 626)
MIN_AUC, MIN_RATIOS = 0.97, {"--exhaustive": 2.5, "screen": 15}
INCEPTION = "model = keras.applications.InceptionV3(weights=None, input_shape=(TILE, TILE, 3), classes=2)\n"


def scores_of(bundle: Path, paths: list[Path]) -> np.ndarray:
    network = Scorer(load_bundle(bundle)).tile_networks
    return np.concatenate([network(cv2.imread(str(path))[None, ..., ::-1]) for path in paths])


def add_hard_examples(bundle: Path, folder: Path) -> None:
    """The paper's loop: scores the rest of the training slides, and adds the tiles that are wrongly positive."""
    spare = sorted(folder.glob("spare/*"))
    wrong = [*compress(spare, scores_of(bundle, spare) >= load_bundle(bundle).card.threshold)]
    for path in wrong:
        path.rename(folder / "negative" / path.name)
    print(f"Hard examples: {len(wrong)} of {len(spare)} other tiles of the training slides", flush=True)


def held_out_auc(bundle: Path, folder: Path) -> float:
    """On patients, and real fields, that neither training nor early stopping has seen."""
    scores = scores_of(bundle, paths := sorted(folder.glob("*tive/*")))
    is_positive = np.array([path.parent.name == "positive" for path in paths])
    area = roc(is_positive, scores).auc
    tested = f"{len(paths)} tiles of {len(TEST_SEEDS)} other patients"
    print(f"AUC {area.estimate:.4f} ({area.low:.4f} to {area.high:.4f}) on {tested}", flush=True)
    for kind in "stained", "plain":
        chosen = is_positive | [kind in path.name for path in paths]
        print(f"  against the {kind} negative tiles alone: {roc(is_positive[chosen], scores[chosen]).auc.estimate:.4f}")
    return area.estimate


def baseline_for(network: str, shared: Path, folder: Path) -> Path:
    """For InceptionV3, the same script with its network replaced."""
    script = shared / "baseline/paper_pipeline.py"
    if network == "cnn4":
        return script
    (changed := folder / "baseline.py").write_text(script.read_text().replace("\nscore = ", f"\n{INCEPTION}score = "))
    return changed


def time_slide(bundle: Path, slide: Path, truth, baseline: Path) -> list[str]:
    """Gives the targets that were missed."""
    planted, missed = {tile_around(cell.x_px, cell.y_px, truth.spec.mpp) for cell in truth.ds_cells}, []
    slide.read_bytes()  # into the page cache
    plain = timed(baseline, slide, repeats=1)
    print(f"Baseline: {plain.wall_s:.0f} s for {plain.printed.strip()}", flush=True)
    print("| Run | s | Ratio | Target | Peak MiB | Planted tiles found | Other tiles |\n" + "|---" * 7 + "|")
    for mode, target in MIN_RATIOS.items():
        ours = timed(
            "-m", "cytotriage", "analyze", slide, "--model", bundle, "--json", *[mode] * mode.startswith("-"), repeats=1
        )
        found = {tile_around(cell["x_px"], cell["y_px"], truth.spec.mpp) for cell in json.loads(ours.printed)["cells"]}
        ratio = plain.wall_s / ours.wall_s
        print(
            f"| {mode} | {ours.wall_s:.1f} | **{ratio:.1f}×** | {target}× | {ours.memory_mib:.0f} "
            f"| {len(found & planted)} of {len(planted)} | {len(found - planted)} |",
            flush=True,
        )
        missed += [mode] * (ratio < target)
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `model train`.")
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds baseline/ and data/")
    parser.add_argument("--network", choices=["cnn4", "inception-v3"], default="cnn4")
    parser.add_argument("--bundle", type=Path, help="one that is trained already")
    parser.add_argument("--rounds", type=int, default=2, help="of training, with hard examples added between them")
    parser.add_argument("--diameter-mm", type=float, help="of the timed slide's deposit, if not the whole")
    arguments, training_options = parser.parse_known_args()
    flags = re.findall(r"\b(?:avx2|avx512f|avx\w*vnni|amx_int8)\b", Path("/proc/cpuinfo").read_text())
    print("Instructions:", *sorted({*flags}))
    # A child's peak memory starts at its parent's, so all but the timing happens in other processes.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(2, max_tasks_per_child=1) as pool:
        folder, bundle = Path(scratch), arguments.bundle
        make_tiles = partial(pool.submit, write_patients, shared=arguments.shared)
        if not arguments.bundle:
            make_tiles(folder / "training", TRAINING_SEEDS, locked=False).result()
            options = ["--network", arguments.network, "--patient-key", folder / "key", *training_options]
            command = [sys.executable, "-m", "cytotriage", "model", "train", folder / "training"]
            start = "shipped"
            for number in range(arguments.rounds):
                if number:
                    pool.submit(add_hard_examples, bundle, folder / "training").result()
                bundle = folder / f"round-{number + 1}"
                subprocess.run([*command, *options, "--from", start, "--out", bundle], check=True)
                start = bundle
        spec = replace(
            USUAL, preparation=TILE_NETWORKS[arguments.network].preparation, diameter_mm=arguments.diameter_mm
        )
        drawn = pool.submit(write_slide, slide := folder / "slide.ndpi", spec, arguments.shared)
        missed = []
        if arguments.network == "cnn4":
            make_tiles(folder / "test", TEST_SEEDS, locked=True).result()
            missed += ["AUC"] * (pool.submit(held_out_auc, bundle, folder / "test").result() < MIN_AUC)
        missed += time_slide(bundle, slide, drawn.result(), baseline_for(arguments.network, arguments.shared, folder))
    sys.exit(f"Missed a target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
