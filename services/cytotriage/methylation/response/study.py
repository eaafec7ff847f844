"""What a discovery starts from: its files, read and matched to the patients, and its settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import numpy as np

from cytotriage.methylation.arrays.betas import read_betas
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.methylation.fitting.work import Progress
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.response.confirmation import Places
from cytotriage.methylation.response.counts import CHROMOSOME, BinCounts, chromosome_key, read_counts
from cytotriage.methylation.response.massarray import read_massarray
from cytotriage.methylation.response.patients import Columns, Patients, read_patients
from cytotriage.methylation.response.regions import Filters
from cytotriage.methylation.response.transfer import Unit, read_units
from cytotriage.tables import fold, read_table
from cytotriage.tables.limits import quoted, refusal

_PROBE = ("IlmnID", "name", "target id", "probe id", "probe")
_POSITION = ("MAPINFO", "position", "pos")


@dataclass(frozen=True)
class Settings:
    filters: Filters = field(default_factory=Filters)
    min_reads: int = 1_000_000
    min_correlation: float | None = None
    bootstraps: int = 200
    seed: int = 0


@dataclass(frozen=True)
class Files:
    patients: Path
    counts: Path
    betas: Path | None = None
    manifest: Path | None = None
    massarray: Path | None = None
    units: Path | None = None


@dataclass(frozen=True)
class Study:
    patients: Patients
    bins: BinCounts
    betas: Measurements | None = None
    places: Places = field(default_factory=dict)
    """Of the probes that the betas have."""
    ratios: Measurements | None = None
    units: Sequence[Unit] = ()

    def contents(self) -> Iterator[object]:
        """All that the steps worth saving depend on."""
        yield from (self.patients.samples, self.patients.responded, self.patients.is_treated, *vars(self.bins).values())
        if self.betas:
            yield self.betas.samples
        if self.ratios:
            yield from (self.ratios.samples, self.ratios.markers, np.ascontiguousarray(self.ratios.values))


def read_study(files: Files, columns: Columns, progress: Progress = lambda label, share: None) -> Study:
    """The small files first, so that a fault in one costs no wait."""
    patients = read_patients(files.patients, columns)
    ratios = _of_patients(read_massarray(files.massarray), patients, files.massarray) if files.massarray else None
    units = read_units(files.units) if files.units else []
    if ratios and files.units and {fold(unit.name) for unit in units}.isdisjoint(map(fold, ratios.markers)):
        raise refusal(
            str(files.units), f"it names none of the MassARRAY table's units, such as {quoted(ratios.markers[0])}."
        )
    betas, places = None, {}
    if files.betas and files.manifest:
        betas = read_betas(files.betas, progress=lambda share: progress("Reading the betas", share))
        places = _places(files.manifest, _of_patients(betas, patients, files.betas))
    bins = read_counts(files.counts, patients.listed, lambda share: progress("Reading the counts", share))
    return Study(patients, bins, betas, places, ratios, units)


def _of_patients(measured: Measurements, patients: Patients, path: Path) -> Measurements:
    rows = patients.rows(measured.samples)
    if (rows < 0).all():
        cause = f"none of its samples, such as {quoted(measured.samples[0])}, is a patient with a known response."
        raise refusal(str(path), cause)
    if len(set(rows[rows >= 0].tolist())) < (rows >= 0).sum():
        raise refusal(str(path), "two of its samples' names differ only in letter case. Merge them, or rename one.")
    return measured


def _places(path: Path, betas: Measurements) -> dict[str, tuple[str, int]]:
    table = read_table(path, [_PROBE, CHROMOSOME, _POSITION], decimal_mark=".")
    probes, measured = list(map(probe_id, table.column(*_PROBE).cells)), set(betas.markers)
    is_used = [probe in measured for probe in probes]
    chromosomes = table.column(*CHROMOSOME).only(is_used).parse(chromosome_key)
    positions = table.column(*_POSITION).only(is_used).numbers()
    rows = zip(compress(probes, is_used), chromosomes, positions, strict=True)
    if not (places := {probe: (chromosome, int(at)) for probe, chromosome, at in rows if probe and at > 0}):
        raise refusal(str(path), "it gives the position of none of the betas' probes.")
    return places
