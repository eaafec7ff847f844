"""The inputs of a response discovery: its settings, and its files, read and matched to the patients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.arrays.beta_tables.betas import read_betas
from cytotriage.methylation.arrays.beta_tables.scales import TableScale
from cytotriage.methylation.arrays.manifest import read_manifest_table
from cytotriage.methylation.fitting.checkpoints import Progress
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.response.confirmation import Places
from cytotriage.methylation.response.counts import BinCounts, chromosome_key, read_counts
from cytotriage.methylation.response.massarray import read_massarray
from cytotriage.methylation.response.patients import PatientColumns, Patients, read_patients
from cytotriage.methylation.response.regions import Filters
from cytotriage.methylation.response.transfer import Unit, read_units
from cytotriage.tables import fold


@dataclass(frozen=True)
class ResponseSettings:
    filters: Filters = field(default_factory=Filters)
    min_reads: int = 1_000_000
    min_correlation: float | None = None
    bootstraps: int = 200
    seed: int = 0


@dataclass(frozen=True)
class ResponseFiles:
    patients: Path
    counts: Path
    betas: Path | None = None
    manifest: Path | None = None
    massarray: Path | None = None
    units: Path | None = None
    scale: TableScale = "beta"
    """The scale of the values in `betas`."""


@dataclass(frozen=True)
class ResponseStudy:
    patients: Patients
    bins: BinCounts
    betas: Measurements | None = None
    places: Places = field(default_factory=dict)
    """The genomic positions of the probes in `betas`."""
    ratios: Measurements | None = None
    units: Sequence[Unit] = ()

    def contents(self) -> Iterator[object]:
        """Yields all the data that the checkpointed steps depend on."""
        yield from (self.patients.samples, self.patients.responded, self.patients.is_treated, *vars(self.bins).values())
        if self.betas:
            yield self.betas.samples
        if self.ratios:
            yield from (self.ratios.samples, self.ratios.markers, np.ascontiguousarray(self.ratios.values))


def read_study(
    files: ResponseFiles, columns: PatientColumns, progress: Progress = lambda label, share: None
) -> ResponseStudy:
    """Reads the study's files. The small ones come first, so that an error in one is reported at once."""
    patients = read_patients(files.patients, columns)
    ratios = _of_patients(read_massarray(files.massarray), patients, files.massarray) if files.massarray else None
    units = read_units(files.units) if files.units else []
    if ratios and files.units and {fold(unit.name) for unit in units}.isdisjoint(map(fold, ratios.markers)):
        raise refusal(
            str(files.units), f"it names none of the MassARRAY table's units, such as {quoted(ratios.markers[0])}."
        )
    betas, places = None, {}
    if files.betas and files.manifest:
        betas = read_betas(files.betas, scale=files.scale, progress=lambda share: progress("Reading the betas", share))
        places = _places(files.manifest, _of_patients(betas, patients, files.betas))
    bins = read_counts(files.counts, patients.listed, lambda share: progress("Reading the counts", share))
    return ResponseStudy(patients, bins, betas, places, ratios, units)


def _of_patients(measured: Measurements, patients: Patients, path: Path) -> Measurements:
    rows = patients.rows(measured.samples)
    if (rows < 0).all():
        cause = f"none of its samples, such as {quoted(measured.samples[0])}, is a patient with a known response."
        raise refusal(str(path), cause)
    if len(set(rows[rows >= 0].tolist())) < (rows >= 0).sum():
        raise refusal(str(path), "two of its samples' names differ only in letter case. Merge them, or rename one.")
    return measured


def _places(path: Path, betas: Measurements) -> dict[str, tuple[str, int]]:
    columns = "chromosome", "position"
    table, measured = (
        read_manifest_table(path, columns, {*columns}.issubset, "IlmnID, CHR and MAPINFO"),
        {*betas.markers},
    )
    chromosomes = map(cache(chromosome_key), table.cells["chromosome"].to_pylist())
    rows = zip(table.probes, chromosomes, table.whole_numbers("position", "a position").tolist(), strict=True)
    if not (places := {probe: (chromosome, at) for probe, chromosome, at in rows if at and probe in measured}):
        raise refusal(str(path), "it gives the position of none of the betas' probes. Is it for another array?")
    return places
