"""Measures `methylation discover response` on pure noise, on real paired platforms, and on a whole genome."""

import argparse
import csv
import json
import os
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.processes import timed
from cytotriage.methylation.fitting.checkpoints import ResumableJob
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.response.classifier import fit_classifier, m_values_of
from cytotriage.methylation.response.counts import BinCounts
from cytotriage.methylation.response.discovery import ResponseDiscovery, discover_response
from cytotriage.methylation.response.massarray import read_massarray
from cytotriage.methylation.response.patients import Patients
from cytotriage.methylation.response.regions import Filters
from cytotriage.methylation.response.simulation import TrialSpec, simulate_trial
from cytotriage.methylation.response.study import ResponseSettings, ResponseStudy
from cytotriage.methylation.response.transfer import Transfer, Unit, quality_control, read_units, transfer

GENOME = TrialSpec(bins=6_000_000, informative_share=0.11, reads=10_000_000)
NOISE_FIGURES = {
    "array": ("apparent", "cross_validated"),
    "transferred": ("independent",),
    "massarray": ("apparent", "out_of_bag", "bootstrap_632_plus"),
}


def discover_in_noise(seed: int, bins: int, bootstraps: int) -> ResponseDiscovery:
    """Runs on noise, set up to expose leakage: every bin has a matching probe and unit, and the filters are loose."""
    rng, screened, units = np.random.default_rng(seed), 36, 70
    samples = [f"S{number}" for number in range(screened + 52)]
    responded = np.arange(len(samples)) % 2 == 0
    patients = Patients(samples, responded, np.ones(len(samples), bool), {}, {}, frozenset(samples), True)
    levels = rng.gamma(4, 0.25, (len(samples), bins))
    counts = rng.poisson(40 * levels[:screened].T).astype(np.int32)
    starts = 500 * np.arange(bins, dtype=np.int32)
    table = BinCounts(
        samples[:screened], counts.sum(axis=0) * 1.0, bins, ["1"], 0 * starts, starts, starts + 500, counts
    )
    probes, shares = [f"cg{row:08}" for row in range(bins)], levels / (1 + levels)
    study = ResponseStudy(
        patients,
        table,
        Measurements(samples[:screened], probes, shares[:screened], "beta"),
        {probe: ("1", 500 * row + 100) for row, probe in enumerate(probes)},
        Measurements(samples[screened:], probes[:units], shares[screened:, :units], "beta"),
        [Unit(probe, [probe]) for probe in probes[:units]],
    )
    settings = ResponseSettings(Filters(fdr=1, fold_change=1, top=12), 1, 0.0, bootstraps, seed)
    return discover_response(study, settings, ResumableJob())


def noise_aucs(discoveries: list[ResponseDiscovery]) -> dict[tuple[str, str], list[float]]:
    return {
        (name, basis): [
            figures.auc.estimate for each in discoveries if (figures := each.performance.get(name, {}).get(basis))
        ]
        for name, bases in NOISE_FIGURES.items()
        for basis in bases
    }


def real_transfers(shared_data: Path) -> dict[str, Transfer]:
    """Fits tumour against normal to Infinium betas, and transfers it to the same samples' EpiTYPER ratios."""
    folder = shared_data / "methylation/cross_platform"
    units = read_units(folder / "results_main_study_EpiTyper_3.txt")
    probe_of = {unit.name: unit.probes[0] for unit in units}
    prostate = read_massarray(folder / "results_prostate_cohort_Infinium.txt")  # laid out as EpiTYPER's is
    prostate = replace(prostate, markers=[probe_of.get(locus, locus) for locus in prostate.markers])
    with (folder / "results_main_study_Infinium.txt").open(encoding="cp1252", newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    rows = [row for row in rows if row[header.index("identifier")] in probe_of.values()]
    samples = [f"{patient}{tissue}" for patient in range(1, 7) for tissue in "TN"]
    values = [[float(row[header.index(f"P{sample}_meth")].replace("NA", "nan")) for row in rows] for sample in samples]
    colon = Measurements(samples, [row[header.index("identifier")] for row in rows], np.array(values), "beta")
    transfers = {}
    for name, betas, study in ("Prostate", prostate, "prostate_cohort"), ("Colon", colon, "main_study"):
        probes, is_tumour = quality_control(betas).ratios.markers, np.array(["T" in each for each in betas.samples])
        everyone, rng = np.arange(len(is_tumour)), np.random.default_rng(0)
        classifier = fit_classifier(m_values_of(betas, probes), probes, is_tumour, everyone, 0.5, rng)
        ratios = quality_control(read_massarray(folder / f"results_{study}_EpiTyper_3.txt")).ratios
        transfers[name] = transfer(classifier, units, {}, ratios, betas)
    return transfers


def report_noise(cohorts: int) -> bool:
    found = [discover_in_noise(seed, 200, 30) for seed in range(cohorts)]
    print("| Classifier | Basis | Cohorts | Mean AUC | SD | Highest | Beyond chance |\n" + "|---" * 7 + "|")
    is_met = True
    for (name, basis), aucs in noise_aucs(found).items():
        figures = filter(None, (each.performance.get(name, {}).get(basis) for each in found))
        spread = f"{np.mean(aucs):.2f} | {np.std(aucs, ddof=1):.2f} | {max(aucs):.2f}"
        print(f"| {name} | {basis} | {len(aucs)} | {spread} | {sum(each.beats_chance for each in figures)} |")
        is_met &= basis == "apparent" or abs(np.mean(aucs) - 0.5) < 0.06
    p_values = [each.clinical.adjustments[0].effects["score, per SD"] for each in found if each.clinical]
    false = sum((each.p or 1) < 0.05 and (each.odds_ratio.estimate or 0) > 1 for each in p_values)
    print(f"\nThe score seemed to predict response (odds ratio above 1, P < 0.05) in {false} of {len(p_values)}.\n")
    return is_met


def report_pairs(shared_data: Path) -> None:
    print("| Tissue | Pairs | CpGs moved | Median r of a CpG | r of the log odds | Their shift |\n" + "|---" * 6 + "|")
    for name, moved in real_transfers(shared_data).items():
        logits, median = moved.logit_agreement, np.median([each.correlation for each in moved.probe_agreement.values()])
        counts = f"{logits.pairs} | {len(moved.probe_agreement)} of {len(moved.units)}"
        print(f"| {name} | {counts} | {median:.2f} | {logits.correlation:.2f} | {logits.mean_difference:+.2f} |")
    print()


def report_cost(specs: list[TrialSpec]) -> None:
    print(
        "| Bins | Informative | Counts, MB | Wall s | CPU s | Peak MiB | Planted found | Others |\n" + "|---" * 8 + "|"
    )
    for spec in specs:
        with tempfile.TemporaryDirectory() as name, chdir(name):
            simulate_trial(folder := Path(name), spec)
            files = [f"--{each}={each}.csv" for each in ("counts", "betas", "manifest", "massarray", "units")]
            options = "patients.csv --outcome response --arm arm --treated EXP --covariate age --survival months died"
            run = timed("-m", "cytotriage", "methylation", "discover", "response", *options.split(), *files, repeats=1)
            screen = json.loads((folder / "response-discovery/response-report.json").read_text())["screen"]
            truth = json.loads((folder / "truth.json").read_text())["regions"]
            planted = {each["region"] for each in truth if each["kind"] == "predictive"}
            top = {each["region"] for each in screen["top_regions"]}
            print(
                f"| {screen['bins_read']:,} | {screen['informative_bins']:,} | "
                f"{(folder / 'counts.csv').stat().st_size / 1e6:.0f} | {run.wall_s:.0f} | "
                f"{run.cpu_s:.0f} | "
                f"{run.memory_mib:.0f} | {len(top & planted)} of {len(planted)} | {len(top - planted)} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--part", action="append", choices=["noise", "pairs", "example", "genome"])
    parser.add_argument("--cohorts", type=int, default=30, help="of pure noise")
    arguments = parser.parse_args()
    parts = arguments.part or ["noise", "pairs", "example", "genome"]
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.\n")
    if specs := [spec for part, spec in (("example", TrialSpec()), ("genome", GENOME)) if part in parts]:
        report_cost(specs)
        print()
    if "pairs" in parts:
        report_pairs(arguments.shared / "data")
    if "noise" in parts and not report_noise(arguments.cohorts):
        sys.exit("A corrected AUC on pure noise averages further than 0.06 from 0.5")


if __name__ == "__main__":
    main()
