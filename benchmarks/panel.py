"""The QMSP panel's search beside R's party::mob, on the same fits to a simulated cohort: `make bench-panel`.

The paper's search is 1,123 panels and then 1,000 resamples of seven. All are timed here, with their cut-offs and
scores. R is timed on a random sample of them, or with --all on every one, and only while it is inside `mob`.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.processes import timed
from cytotriage.common.arrays import Flags
from cytotriage.methylation.panel.cohort import PanelCohort, read_cohort
from cytotriage.methylation.panel.discovery import discover_panel
from cytotriage.methylation.panel.robustness import robustness
from cytotriage.methylation.panel.search import (
    NESTED_RESAMPLES,
    Panel,
    PanelPlan,
    draw_test_sets,
    panels,
    screen,
    search,
)
from cytotriage.methylation.panel.simulation import MARKERS, PAPER_SAMPLES, PLANTED_PANEL, cohort_rows
from cytotriage.methylation.tree.growing import fit_tree
from cytotriage.methylation.tree.node import Node
from cytotriage.reports.spreadsheet import csv_text
from cytotriage.study.roc import roc

TARGET_SPEED_UP = 20
RESAMPLED_PANELS = 7
PLAN = PanelPlan()


def simulated(folder: Path, samples: int, seed: int) -> PanelCohort:
    rows, path = cohort_rows(samples, seed), folder / f"cohort-{samples}-{seed}.csv"
    path.write_text(csv_text(rows), encoding="utf-8")
    return read_cohort(path, "histology")


def beside_r(folder: Path, r_fits: int | None) -> bool:
    cohort = simulated(folder, PAPER_SAMPLES, 0)
    values, is_case = cohort.values, cohort.is_case
    found = search(values, is_case, cohort.diagnoses, PanelPlan(resamples=25), lambda label, share: None)
    finalists = [each.candidate for each in found.finalists[:RESAMPLED_PANELS]]

    started = time.process_time()
    test_set, *resamples = draw_test_sets(cohort.diagnoses, 1 + PLAN.resamples, np.random.default_rng(PLAN.seed))
    candidates = list(screen(values, is_case, test_set, panels(found.clusters, PLAN.max_markers), PLAN))
    for each in finalists:
        robustness(each.classifier.tree, values, is_case, np.array(resamples), PLAN.tree, looks=())
    own_s = time.process_time() - started

    fits = [(each.panel, test_set) for each in candidates]
    fits += [(each.panel, held) for each in finalists for held in resamples]
    drawn = [fits[index] for index in np.random.default_rng(0).permutation(len(fits))[:r_fits]]
    seconds, r_cuts = run_r(folder, cohort, drawn)
    r_s, error_s = len(fits) * np.mean(seconds), np.std(seconds) * np.sqrt(len(fits) * (len(fits) / len(drawn) - 1))
    own_cuts = [cuts(fit_tree(values[~held], is_case[~held], panel, panel, PLAN.tree)) for panel, held in drawn]
    pairs = list(zip(own_cuts, r_cuts, strict=True))
    alike = [(own, r) for own, r in pairs if own[0] == r[0] != "leaf"]
    print(f"{len(fits):,} fits: {len(candidates):,} panels, and {len(resamples):,} resamples of {len(finalists)}")
    print(f"  cytotriage  {own_s:7.1f} CPU s")
    print(f"  party::mob  {r_s:7.1f} CPU s (standard error {error_s:.0f}), from {len(drawn):,} of the fits")
    print(f"  {r_s / own_s:.0f} times faster; the target is {TARGET_SPEED_UP}")
    print(f"  the same splits as R in {sum(own == r for own, r in pairs)} of {len(pairs)} trees")
    print(f"  the same first cut in {sum(own[1] == r[1] for own, r in alike)} of {len(alike)} with that splitter")
    return bool(r_s / own_s >= TARGET_SPEED_UP)


def run_r(folder: Path, cohort: PanelCohort, fits: list[tuple[Panel, Flags]]) -> tuple[list[float], list[list[str]]]:
    """Runs the fits in R on shuffled rows, since with ties it splits falsely on a table sorted by outcome."""
    table = np.column_stack([cohort.is_case, cohort.values])
    np.savetxt(folder / "cohort.csv", table, "%.17g", ",", header=",".join(["y", *cohort.markers]), comments="")
    rng, lines = np.random.default_rng(0), ["markers,rows"]
    for panel, held in fits:
        rows = rng.permutation(np.flatnonzero(~held)) + 1
        lines.append(f"{'+'.join(cohort.markers[column] for column in panel)},{' '.join(map(str, rows))}")
    (folder / "fits.csv").write_text("\n".join(lines) + "\n")
    subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder], check=True)
    trees = list(csv.DictReader((folder / "trees.csv").read_text().splitlines()))
    return [float(each["cpu_s"]) for each in trees], [each["cuts"].split() for each in trees]


def cuts(node: Node) -> list[str]:
    split = node.split
    return [MARKERS[split.splitter], f"{split.at:g}", *cuts(split.left), *cuts(split.right)] if split else ["leaf"]


def false_splits(tables: int = 1000) -> None:
    rng, is_case = np.random.default_rng(0), np.arange(PAPER_SAMPLES) >= 208
    for tied in 0.1, 0.3, 0.5, 0.7, 0:
        shape = tables, PAPER_SAMPLES, 3
        null = np.where(rng.random(shape) < tied, 30, rng.normal(9, 2, shape))
        splits = sum(bool(fit_tree(values, is_case, range(3), range(3), PLAN.tree).split) for values in null)
        print(f"Null tables sorted by outcome, {tied:.0%} of values tied at 30: {splits} of {tables:,} split")


def commands(folder: Path, samples: int) -> None:
    table = folder / simulated(folder, samples, 0).source
    for name, options in ("tree", ["--predictors", ",".join(PLANTED_PANEL)]), ("discover panel", ["--out", folder]):
        command = ["-m", "cytotriage", "methylation", *name.split(), table, "--outcome", "histology"]
        run = timed(*command, *options, repeats=1)
        print(f"`{name}` on {samples:,} samples: {run.cpu_s:.1f} CPU s, at most {run.memory_mib:.0f} MiB")


def recovery(folder: Path, samples: int, cohorts: int) -> None:
    """Counts how often the planted panel is found, and checks each estimate against 20,000 new samples."""
    new, planted, figures = simulated(folder, 20_000, 10**6), set(PLANTED_PANEL), []
    for seed in range(cohorts):
        found = discover_panel(simulated(folder, samples, seed), PanelPlan(resamples=NESTED_RESAMPLES))
        best = found.search.best
        print(f"Cohort {seed + 1}: {found.names(best.candidate.panel)}", file=sys.stderr)
        named = {
            each.robustness.auc: set(found.names(each.candidate.panel))
            for each in found.search.finalists
            if each.robustness.is_robust
        }
        is_chosen = best.is_selected and set(found.names(best.candidate.panel)) == planted
        curves = (
            found.test.roc,
            found.nested.roc,
            roc(new.is_case, best.candidate.classifier.tree.probabilities(new.values)),
        )
        figures.append(
            [is_chosen, bool(named) and named[max(named)] == planted, *(each.auc.estimate for each in curves)]
        )
    chosen, leading, test, nested, true = np.mean(figures, axis=0)
    print(
        f"{cohorts} cohorts of {samples:,}: the planted panel is selected in {chosen:.0%}, "
        f"and is the best robust finalist in {leading:.0%}"
    )
    print(f"  mean AUC: test set {test:.3f}, nested {nested:.3f}, new samples {true:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--r-fits", type=int, default=150, help="how many of the fits R is timed on")
    parser.add_argument("--all", action="store_true", help="time R on every fit, which takes most of an hour")
    parser.add_argument("--samples", type=int, default=PAPER_SAMPLES, help="for the commands, and for --recovery")
    parser.add_argument("--recovery", type=int, metavar="COHORTS", help="instead, look for the planted panel")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.recovery:
            recovery(Path(name), options.samples, options.recovery)
            return
        commands(Path(name), options.samples)
        false_splits()
        sys.exit(not beside_r(Path(name), None if options.all else options.r_fits))


if __name__ == "__main__":
    main()
