"""Simulates a trial of the paper's size, with planted differentially methylated regions."""

import csv
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv
from scipy.special import expit

from cytotriage.common.arrays import Values
from cytotriage.methylation.arrays.beta_tables.betas import write_betas
from cytotriage.methylation.measurements import Measurements

FILES = ("patients.csv", "counts.csv", "betas.csv", "manifest.csv", "massarray.csv", "units.csv", "truth.json")
_CHROMOSOMES = [*map(str, range(1, 23)), "X"]
_BIN_BP, _PROBE_OFFSETS, _FLANK_OFFSETS = 500, (120, 260), (80, 190, 330)
_SCREENED, _SHALLOW, _ON_BOTH_PLATFORMS = 58, (0, 1, 2, 19, 20, 40, 50), range(3, 58, 5)
_GROUPS = [("EXP", "CR", 19), ("EXP", "RD", 21), ("STD", "CR", 10), ("STD", "RD", 8)]
_GROUPS += [("EXP", "CR", 34), ("EXP", "RD", 23), ("STD", "CR", 29), ("STD", "RD", 11)]
_KINDS = {
    "predictive": ("1", "2", "4", "5", "6", "7", "8", "9", "10", "12"),
    "either_arm": ("13", "14", "15"),
    "excluded_chromosome": ("3", "11", "X"),
    "unrelated": ("16", "17", "18", "19"),
}
"""The chromosomes of each kind of region. Predictive ones go with response in the treated arm only."""


@dataclass(frozen=True)
class TrialSpec:
    bins: int = 20_000
    informative_share: float = 0.7
    reads: int = 2_000_000
    """The reads in a typical sample. Seven samples have a tenth as many."""
    effect: float = 1.0
    """The strength of the planted effect. 0 gives pure noise."""
    seed: int = 0


@dataclass(frozen=True)
class _Region:
    kind: str
    chromosome: str
    start: int
    log_odds: Values
    """The log odds of methylation in each patient."""

    @property
    def probes(self) -> dict[str, int]:
        return {
            f"cg9{_CHROMOSOMES.index(self.chromosome):04}{offset:03}": self.start + offset for offset in _PROBE_OFFSETS
        }


def simulate_trial(folder: Path, spec: TrialSpec) -> None:
    """Writes `FILES` into a folder that exists."""
    rng = np.random.default_rng(spec.seed)
    arms, outcomes = (np.repeat([group[part] for group in _GROUPS], [group[2] for group in _GROUPS]) for part in (0, 1))
    samples = [f"SIM-{number:03}" for number in range(1, len(arms) + 1)]
    response = np.where(outcomes == "CR", 0.5, -0.5) * spec.effect
    sensitivity = 2.4 * response * (arms == "EXP") + rng.normal(size=len(arms))
    drivers = {"either_arm": 4 * response, "unrelated": 0 * response}
    regions = [
        _Region(
            kind,
            chromosome,
            _BIN_BP * int(rng.integers(spec.bins // len(_CHROMOSOMES))),
            -1 + (-0.55, 0.55)[number % 3 == 0] * drivers.get(kind, sensitivity) + rng.normal(0, 0.45, len(arms)),
        )
        for kind, chromosomes in _KINDS.items()
        for number, chromosome in enumerate(chromosomes)
    ]
    months, follow_up = rng.exponential(np.where(outcomes == "CR", 36, 9)), rng.uniform(12, 60, len(arms))
    patients = {
        "sample": samples,
        "arm": arms,
        "response": outcomes,
        "age": rng.normal(61, 10, len(arms)).clip(19, 82).astype(int),
        "sex": rng.choice(["F", "M"], len(arms)),
        "karyotype": rng.choice(["normal", "complex", "other"], len(arms), p=[0.45, 0.2, 0.35]),
        "months": np.minimum(months, follow_up).round(1),
        "died": (months < follow_up).astype(int),
        "simulated": ["yes"] * len(arms),
    }
    _write(folder / "patients.csv", patients)
    with (folder / "counts.csv").open("wb") as file:
        for number, table in enumerate(_counts(samples[:_SCREENED], regions, spec, rng)):
            arrow_csv.write_csv(table, file, arrow_csv.WriteOptions(include_header=not number, quoting_style="none"))
    _write_arrays(folder, samples[:_SCREENED], regions, spec, rng)
    _write_massarray(folder, samples, [each for each in regions if each.kind in ("predictive", "unrelated")], rng)
    truth = [
        {
            "kind": each.kind,
            "region": f"chr{each.chromosome}:{each.start + 1}-{each.start + _BIN_BP}",
            "probes": [*each.probes],
        }
        for each in regions
    ]
    (folder / "truth.json").write_text(json.dumps({"effect": spec.effect, "regions": truth}, indent=1) + "\n")


def _counts(
    samples: list[str], regions: list[_Region], spec: TrialSpec, rng: np.random.Generator
) -> Iterator[pa.Table]:
    """Yields each chromosome's counts. Capture favours dense methylation, so reads rise faster than linearly."""
    count = spec.bins // len(_CHROMOSOMES)
    depths = rng.lognormal(0, 0.2, len(samples)) * spec.reads / (spec.bins * spec.informative_share)
    depths[list(_SHALLOW)] /= 10
    for chromosome in _CHROMOSOMES:
        starts, counts = np.arange(count) * _BIN_BP, np.zeros((len(samples), count), np.int32)
        rows = np.flatnonzero(rng.random(count) < spec.informative_share)
        dispersions = rng.lognormal(np.log(0.2), 0.4, len(rows))
        levels = rng.lognormal(-0.5, 1, len(rows)) * rng.gamma(1 / dispersions, dispersions, (len(samples), len(rows)))
        counts[:, rows] = rng.poisson(levels * depths[:, None])
        for region in regions:
            if region.chromosome == chromosome:
                counts[:, region.start // _BIN_BP] = rng.poisson(
                    20 * expit(region.log_odds[: len(samples)]) ** 1.6 * depths
                )
        columns = [pa.repeat(f"chr{chromosome}", count), starts, starts + _BIN_BP, *counts]
        yield pa.table(columns, ["chrom", "start", "end", *samples])


def _write_arrays(
    folder: Path, samples: list[str], regions: list[_Region], spec: TrialSpec, rng: np.random.Generator
) -> None:
    places = {probe: (each.chromosome, position) for each in regions for probe, position in each.probes.items()}
    log_odds = [each.log_odds[: len(samples)] for each in regions for _ in each.probes]
    for number in range(min(spec.bins // 4, 20_000)):
        position = int(rng.integers(1, spec.bins // len(_CHROMOSOMES) * _BIN_BP))
        places[f"cg8{number:07}"] = _CHROMOSOMES[number % len(_CHROMOSOMES)], position
        log_odds.append(rng.normal(rng.choice([-2.5, 0, 2]), 0.4, len(samples)))
    betas = expit(np.transpose(log_odds) + rng.normal(0, 0.25, (len(samples), len(places)))).round(3)
    betas[rng.random(betas.shape) < 0.002] = np.nan
    write_betas(Measurements(samples, list(places), betas, "beta"), folder / "betas.csv")
    chromosomes, positions = zip(*places.values(), strict=True)
    _write(folder / "manifest.csv", {"IlmnID": places, "CHR": chromosomes, "MAPINFO": positions})


def _write_massarray(folder: Path, samples: list[str], regions: list[_Region], rng: np.random.Generator) -> None:
    """Writes the MassARRAY ratios and units. One sample fails, and so does one unit of each amplicon."""
    rows = [*_ON_BOTH_PLATFORMS, *range(_SCREENED, len(samples))]
    ratios: dict[str, Any] = {"Sample": [samples[row] for row in rows]}
    units = []
    for region in regions:
        for number, offset in enumerate(sorted(_PROBE_OFFSETS + _FLANK_OFFSETS), 1):
            name = f"amplicon{region.chromosome}_CpG_{number}"
            units.append((name, f"chr{region.chromosome}", region.start + offset, region.start + offset + 1))
            values = expit(region.log_odds[rows] + rng.normal(0, 0.5, len(rows))).round(2).astype(str)
            failure = np.where(np.arange(len(rows)) == len(rows) - 1, 0.9, 0.45 if number == 5 else 0.03)
            ratios[name] = np.where(rng.random(len(rows)) < failure, "NA", values)
    _write(folder / "massarray.csv", ratios)
    _write(folder / "units.csv", dict(zip(("unit", "chrom", "start", "end"), zip(*units, strict=True), strict=True)))


def _write(path: Path, columns: Mapping[str, Any]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
