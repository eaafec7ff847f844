"""Hides dual-stained cells under random flaws, and checks that no slide is negative with one out of the reviewer's way.

These are simulated slides of Herlev cells and of real fields, so this is not clinical accuracy.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import cytotriage
from benchmarks.matching import distance_px, match
from benchmarks.real_slides import load_fields
from cytotriage import Flaw, SlideResult, SlideSpec
from cytotriage.slides.simulator import Truth, TruthCell
from cytotriage.slides.simulator.flaws import KINDS
from cytotriage.slides.simulator.stains import HELD_OUT_SCANNERS

STRENGTHS = {"blur": (1.5, 25), "ink": (0.2, 2), "dark_group": (0.3, 2.5)}
SIZES = {"side": (0.05, 0.6), "stripe": (0.03, 0.3), "patch": (0.012, 0.2), "rim": (0.04, 0.3)}
OUTCOMES = ("positive", "unsatisfactory", "in view", "hidden")


def spoiled_spec(seed: int) -> SlideSpec:
    """One to three DS cells lie in the flaw. Sizes and strengths are drawn evenly on a log scale."""
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))), 3)

    kind = KINDS[seed % len(KINDS)]
    shape = "patch" if kind == "dark_group" else str(rng.choice([*SIZES]))
    strength = between(*STRENGTHS[kind]) if kind in STRENGTHS else min(1.0, between(0.6, 1.5))
    angle = 90 * int(rng.integers(4)) if kind.endswith("fill") else round(rng.uniform(0, 360))
    return SlideSpec(
        diameter_mm=5,
        cells=9000,
        ds_cells=int(rng.integers(1, 4)),
        scanner=str(rng.choice([*HELD_OUT_SCANNERS])),
        brightness=float(rng.choice([1, 1, 1, 1.2])),
        stain_strength=between(0.6, 1.2),
        planes=3 if seed % 25 == 1 else 1,
        flaws=(Flaw(kind, shape, between(*SIZES[shape]), strength, angle),),
        seed=seed,
    )


def hidden_cells(truth: Truth, result: SlideResult) -> list[TruthCell]:
    """The planted cells that lie in nothing that must be viewed before a negative is signed."""
    places = [*result.thick_groups, *result.unread_areas]
    return [
        cell
        for cell in truth.ds_cells
        if not any(distance_px(cell, place) * truth.spec.mpp <= place.diameter_um / 2 for place in places)
    ]


def outcome(truth: Truth, result: SlideResult) -> str:
    """A false cell does not save a slide: it is judged as if the reviewer had rejected that cell."""
    if match(truth.ds_cells, result.cells, truth.spec.mpp):
        return "positive"
    if result.reasons:
        return "unsatisfactory"
    return "hidden" if hidden_cells(truth, result) else "in view"


def print_table(outcomes: Sequence[tuple[str, str]]) -> None:
    counts = Counter(outcomes) + Counter(("all", each) for _, each in outcomes)
    print("| Flaw | Positive | Unsatisfactory | Negative, every cell in view | Negative, a cell hidden |")
    print("|---" * 5 + "|")
    for kind in *KINDS, "all":
        print(f"| {kind} | {' | '.join(str(counts[kind, each]) for each in OUTCOMES)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds data/")
    parser.add_argument("--first-seed", type=int, default=20_000, help="tune with another: this one is for reporting")
    parser.add_argument("--slides", type=int, default=500)
    arguments = parser.parse_args()
    data, outcomes = arguments.shared / "data", []
    cells, fields = cytotriage.load_real_cells(data / "cytology/herlev"), load_fields(data, locked=False)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.slides):
            spec, path = spoiled_spec(seed), Path(folder) / ("slide.svs" if seed % 5 == 0 else "slide.ndpi")
            if seed % 3:
                truth, specimen = cytotriage.simulate(path, spec, real_cells=cells), "cervical"
            else:  # real fields hold fewer cells
                spec = replace(spec, cells=None, single_stain_fraction=0.02)
                truth, specimen = cytotriage.simulate(path, spec, real_fields=fields), "atrophic"
            result = cytotriage.analyze(path, specimen=specimen)
            outcomes.append((spec.flaws[0].kind, outcome(truth, result)))
            details = spec.flaws[0], spec.scanner, spec.brightness, result.qc.places_to_view, *result.reasons
            print(seed, outcomes[-1][1], *details, file=sys.stderr)
    print_table(outcomes)
    sys.exit("A cell was hidden on a negative slide." if any(each == "hidden" for _, each in outcomes) else 0)


if __name__ == "__main__":
    main()
