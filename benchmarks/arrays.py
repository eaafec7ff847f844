"""Times the WID-LO index on a simulated cohort of the paper's size, beside R's glm.fit and cv.glmnet."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.processes import timed

RANKING_TARGET, TUNING_TARGET, SCORING_TARGET_S, MEMORY_TARGET_MIB = 20, 2, 2.0, 6 * 1024
POOL, ALPHA, FOLDS, CPGS_FOR_R = 50_000, 0.3, 10, 5_000
COMMAND = "-m", "cytotriage", "methylation"


def prepare(folder: Path, samples: int, cpgs: int) -> tuple[float, float]:
    """Writes the inputs for the commands and for R. Returns the CPU seconds of our ranking and cross-validation."""
    from cytotriage.methylation.arrays.beta_tables.betas import write_betas
    from cytotriage.methylation.arrays.cell_types import immune_fraction
    from cytotriage.methylation.arrays.references import read_reference
    from cytotriage.methylation.fitting.cross_validation import cross_validate, stratified_folds
    from cytotriage.methylation.fitting.logistic import logistic_each
    from cytotriage.methylation.index.ranking import rank_cpgs
    from cytotriage.methylation.index.simulation import Simulation
    from cytotriage.methylation.index.training import Training, impute_usable_cpgs
    from cytotriage.reports.spreadsheet import csv_text

    cohort = Simulation.of(samples, cpgs, planted=cpgs // 200, seed=0)
    measured, rows = cohort.betas(), cohort.sample_tables()["samples"]
    (folder / "samples.csv").write_text(csv_text(rows))
    write_betas(cohort.reference(), folder / "reference.csv")
    write_betas(measured, folder / "betas.parquet")
    write_betas(replace(measured, samples=cohort.names[:1], values=measured.values[:1]), folder / "one.csv")
    immune = immune_fraction(measured, read_reference(folder / "reference.csv"))
    betas, is_case = impute_usable_cpgs(measured.values, np.arange(samples))[0], cohort.is_o_type
    folds = stratified_folds(is_case, FOLDS, np.random.default_rng(0))

    started = time.process_time()
    order = rank_cpgs(Training(betas, is_case, cohort.ages, immune), np.ones(samples, bool)).order
    ranking_s, pool = time.process_time() - started, betas[:, order[:POOL]]
    started = time.process_time()
    curve = cross_validate(pool, is_case, ALPHA, folds, "auc").curve
    tuning_s = time.process_time() - started

    sampled = betas[:, np.linspace(0, cpgs - 1, min(cpgs, CPGS_FOR_R)).astype(int)]
    np.savez(folder / "ours", z=logistic_each(sampled, is_case, np.transpose([cohort.ages, immune])).z, auc=curve.means)
    sampled.T.tofile(folder / "r-sampled.f32")
    pool.T.tofile(folder / "r-pool.f32")
    columns = np.transpose([is_case, cohort.ages, immune, folds + 1])
    np.savetxt(folder / "r-samples.csv", columns, delimiter=",", header="y,age,immune,fold", comments="")
    return ranking_s, tuning_s


def beside_r(folder: Path, cpgs: int, ranking_s: float, tuning_s: float) -> list[str]:
    """Prints the comparison, and returns the targets that were missed."""
    subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder], check=True)
    ours, (r_ranking_s, r_tuning_s) = np.load(folder / "ours.npz"), np.loadtxt(folder / "r-seconds.txt")
    r_ranking_s *= cpgs / len(ours["z"])
    z_gap, auc_gap = (np.abs(np.loadtxt(folder / f"r-{name}.txt") - ours[name]).max() for name in ("z", "auc"))
    rows = [
        (f"Adjusted ranking; R scaled from {len(ours['z']):,} CpGs", ranking_s, r_ranking_s, RANKING_TARGET, z_gap),
        (f"Cross-validation on the top {min(POOL, cpgs):,}", tuning_s, r_tuning_s, TUNING_TARGET, auc_gap),
    ]
    print(
        "| CPU seconds | cytotriage | R | Times faster | Target | Largest difference in z or AUC |\n" + "|---" * 6 + "|"
    )
    for name, own_s, r_s, target, gap in rows:
        print(f"| {name} | {own_s:.1f} | {r_s:.1f} | {r_s / own_s:.1f} | {target} | {gap:.1g} |", flush=True)
    return [name for name, own_s, r_s, target, _ in rows if r_s / own_s < target]


def commands(folder: Path, options: list[str]) -> list[str]:
    """Prints the times of whole processes, and returns the targets that were missed."""
    inputs = folder / "betas.parquet", folder / "samples.csv", "--reference", folder / "reference.csv"
    search = timed(
        *COMMAND, "discover", "index", *inputs, "--outcome", "type", *options, "--out", folder, "--json", repeats=1
    )
    scoring = timed(*COMMAND, "score", folder / "one.csv", "--model", folder / "index-model.json", "--json")
    assert "score" in json.loads(scoring[3])["results"][0]
    markers = json.loads(search[3])["model"]["markers"]
    print("\n| Command | Wall s | CPU s | Peak MiB |\n" + "|---" * 4 + "|")
    for name, run in (f"`discover index {' '.join(options)}`", search), (f"`score`, by {markers:,} CpGs", scoring):
        print(f"| {name} | {run[0]:.1f} | {run[1]:.1f} | {run[2]:,.0f} |")
    return ["Memory"] * (search[2] > MEMORY_TARGET_MIB) + ["Scoring"] * (scoring[0] >= SCORING_TARGET_S)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=448)
    parser.add_argument("--cpgs", type=int, default=780_000)
    parser.add_argument("--method", choices=["linear", "nonlinear"], default="linear")
    parser.add_argument("--whole-grid", action="store_true", help="try every pool and alpha, not just the paper's best")
    arguments = parser.parse_args()
    if not shutil.which("Rscript"):
        sys.exit("The baseline needs R and glmnet. On Debian: apt-get install r-cran-glmnet")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for R too: idle threads would count as CPU time
    print(f"{arguments.samples:,} samples by {arguments.cpgs:,} CpGs. Load average {os.getloadavg()[0]:.1f}.\n")
    grid = [] if arguments.whole_grid else ["--pools", str(POOL), "--alphas", str(ALPHA)]
    with tempfile.TemporaryDirectory() as name:
        seconds = prepare(Path(name), arguments.samples, arguments.cpgs)
        missed = beside_r(Path(name), arguments.cpgs, *seconds)
        missed += commands(Path(name), ["--method", arguments.method, *grid])
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
