"""Measures detection on simulated slides of Herlev cells, which training never sees. This is not clinical accuracy."""

import argparse
import itertools
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cytotriage
from benchmarks.matching import distance_px, match
from cytotriage import Call, SlideResult, SlideSpec
from cytotriage.detection.result import Cell
from cytotriage.slides.simulator import CellKind, Truth, TruthCell
from cytotriage.slides.simulator.stains import HELD_OUT_SCANNERS

SMALL_CELL_UM, SCANT_NUCLEUS_SHARE = 15, 0.7
# Chromogen strength, and the background stain that goes with it.
POSITIVE_STAINING = ((1.0, 0.04), (0.75, 0.02), (0.5, 0.0))
NEGATIVE_STAINING = ((1.0, 0.04), (1.0, 0.0), (0.75, 0.02), (0.6, 0.0), (0.5, 0.0))

Row = tuple[str, str, str, bool]
"""A measure, its result, its target, and whether that is met."""


@dataclass(frozen=True)
class Trial:
    truth: Truth
    result: SlideResult
    exhaustive: SlideResult | None


def run_trials(
    staining: Sequence[tuple[float, float]], seed: int, shared: Path, suffix: str = ".ndpi", **contents: float
) -> list[Trial]:
    cells, trials = cytotriage.load_real_cells(shared / "data/cytology/herlev"), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"slide{suffix}"
        for index, (scanner, (strength, background)) in enumerate(itertools.product(HELD_OUT_SCANNERS, staining)):
            colours = {"scanner": scanner, "stain_strength": strength, "background_stain": background}
            truth = cytotriage.simulate(path, SlideSpec(seed=seed + index, **colours, **contents), real_cells=cells)
            result = cytotriage.analyze(path)
            trials.append(Trial(truth, result, cytotriage.analyze(path, exhaustive=True) if truth.ds_cells else None))
            top = [f"{cell.score:.2f} {_cause(truth, cell)}" for cell in (result.cells + result.candidates)[:3]]
            details = f"{result.ds_cells} of {len(truth.ds_cells)}" if truth.ds_cells else ", ".join(top)
            print(f"{scanner} at {strength}: {result.call}, {details}", *result.reasons, file=sys.stderr)
    return trials


def _cause(truth: Truth, cell: Cell) -> str:
    """What a detection really is."""
    nearest = next(iter(match(truth.stained_cells, [cell], truth.spec.mpp)), None)
    if nearest and nearest.kind is CellKind.RED_ONLY:
        for other in truth.stained_cells:
            if other.kind.has_brown and distance_px(other, nearest) * truth.spec.mpp < other.diameter_um / 2 + 10:
                return "red_on_brown"
    return nearest.kind if nearest else "nothing_stained"


def _is_scant(cell: TruthCell) -> bool:
    """By area. High-grade cells look so, and their thin rim of brown is the hardest to see."""
    return (cell.nucleus_diameter_um / cell.diameter_um) ** 2 > SCANT_NUCLEUS_SHARE


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.1%})"


def cell_rows(slides: Sequence[tuple[Truth, Sequence[Cell]]]) -> list[Row]:
    planted, twice, extra = [], 0, 0
    for truth, cells in slides:
        found = match(truth.ds_cells, cells, truth.spec.mpp)
        planted += [(cell, cell in found) for cell in truth.ds_cells]
        unmatched = {*cells} - {*found.values()}
        extra += len(unmatched)
        twice += sum(
            any(distance_px(each, cell) * truth.spec.mpp < cell.diameter_um / 2 for cell in found) for each in unmatched
        )
    hits, scant = sum(hit for _, hit in planted), [hit for cell, hit in planted if _is_scant(cell)]
    return [
        ("DS cells found", share(hits, len(planted)), "at least 99%", hits >= 0.99 * len(planted)),
        (
            f"of them, over {SCANT_NUCLEUS_SHARE:.0%} nucleus",
            share(sum(scant), len(scant)),
            "at least 98%",
            sum(scant) >= 0.98 * len(scant),
        ),
        ("Extra cells on those slides", str(extra), "", True),
        ("of them, within a counted DS cell", share(twice, len(planted)), "at most 0.5%", twice <= len(planted) / 200),
    ]


def print_rows(rows: Sequence[Row], *of_other_releases: Sequence[Row]) -> None:
    """Exits with an error if a target is missed."""
    print(f"| Measure | Result |{' Beside it |' * len(of_other_releases)} Target |")
    print("|---" * (3 + len(of_other_releases)) + "|")
    for (measure, result, target, is_met), *others in zip(rows, *of_other_releases, strict=True):
        results = " | ".join([result, *(other[1] for other in others)])
        print(f"| {measure} | {results} | {target}{'' if is_met else ': **missed**'} |")
    sys.exit(0 if all(is_met for *_, is_met in rows) else "A target was missed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds data/")
    parser.add_argument("--seed", type=int, default=9000, help="tune with another: the default is for reporting")
    arguments = parser.parse_args()
    positives = run_trials(POSITIVE_STAINING, arguments.seed, arguments.shared, diameter_mm=10, ds_cells=250)
    negatives = run_trials(NEGATIVE_STAINING, arguments.seed + 100, arguments.shared)
    # SVS stores colour at half the resolution, which is hardest on the screen when the stain is weak.
    svs = run_trials(
        POSITIVE_STAINING[-1:], arguments.seed + 200, arguments.shared, ".svs", diameter_mm=7, ds_cells=250
    )

    planted: list[tuple[SlideSpec, TruthCell, bool]] = []
    for trial in positives:
        found = match(trial.truth.ds_cells, trial.result.cells, trial.truth.spec.mpp)
        planted += [(trial.truth.spec, cell, cell in found) for cell in trial.truth.ds_cells]
    exhaustive_cells = screened_out = 0
    for trial in positives + svs:
        assert trial.exhaustive
        exhaustive_cells += trial.exhaustive.ds_cells
        screened_out += trial.exhaustive.ds_cells - len(match(trial.exhaustive.cells, trial.result.cells, 0.46))
    subsets = {
        "in clusters": [hit for _, cell, hit in planted if cell.in_cluster],
        f"under {SMALL_CELL_UM} µm": [hit for _, cell, hit in planted if cell.diameter_um < SMALL_CELL_UM],
        "at half strength": [hit for spec, _, hit in planted if spec.stain_strength == 0.5],
        **{f"`{name}`": [hit for spec, _, hit in planted if spec.scanner == name] for name in HELD_OUT_SCANNERS},
    }
    trials = positives + negatives
    svs_hits = sum(len(match(each.truth.ds_cells, each.result.cells, each.truth.spec.mpp)) for each in svs)
    svs_planted = sum(len(each.truth.ds_cells) for each in svs)
    called = [trial for trial in negatives if trial.result.call is Call.POSITIVE]
    causes = sorted(_cause(trial.truth, cell) for trial in called for cell in trial.result.cells)
    faulted = sum(bool(trial.result.reasons) for trial in trials)
    errors = [trial.result.qc.squamous_cells / trial.truth.squamous_cells - 1 for trial in trials]
    rows = [
        *cell_rows([(trial.truth, trial.result.cells) for trial in positives]),
        *((f"DS cells found, {name}", share(sum(subset), len(subset)), "", True) for name, subset in subsets.items()),
        ("DS cells found in SVS at half strength", share(svs_hits, svs_planted), "", True),
        ("Full negative slides called positive", share(len(called), len(negatives)), "at most 1", len(called) <= 1),
        ("their false cells", ", ".join(f"{causes.count(c)} {c}" for c in sorted(set(causes))) or "none", "", True),
        (
            "Adequate slides with a quality fault",
            share(faulted, len(trials)),
            "at most 2%",
            faulted <= len(trials) / 50,
        ),
        (
            "Cells of `--exhaustive` that the screened run lacks",
            share(screened_out, exhaustive_cells),
            "at most 0.1%",
            screened_out <= exhaustive_cells / 1000,
        ),
        (
            "Squamous count's error",
            f"{min(errors):+.0%} to {max(errors):+.0%}",
            "within 20%",
            max(map(abs, errors)) <= 0.2,
        ),
    ]
    print_rows(rows)


if __name__ == "__main__":
    main()
