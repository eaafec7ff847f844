"""Reads a file of any assay and scores its samples. The command and the service both use it."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cytotriage.common.errors import refusal
from cytotriage.common.tabular import Tabular, columns_of
from cytotriage.common.version import __version__
from cytotriage.methylation.measurements import Measurements, codes
from cytotriage.methylation.model import Model
from cytotriage.methylation.qmsp.inputs import measurements_of, read_values
from cytotriage.methylation.qmsp.levels import plate_levels
from cytotriage.methylation.qmsp.plate import Plate, ReadOptions
from cytotriage.methylation.qmsp.reading import read_plates
from cytotriage.methylation.qmsp.replicates import Rules
from cytotriage.methylation.qmsp.results import PlateLevels
from cytotriage.methylation.scoring import SampleScore, score
from cytotriage.tables.frames import TableSource, is_frame, source_bytes, source_name
from cytotriage.tables.header import NoHeaderError

if TYPE_CHECKING:
    from cytotriage.methylation.arrays.beta_tables.scales import TableScale

_COLUMNS = "sample", "score", "call", "leaf", "coverage", "immune_fraction", "reasons", "flags"


@dataclass(frozen=True, repr=False)
class ScoredFile(Tabular):
    model: Model
    measurements: Measurements
    samples: Sequence[SampleScore]
    plates: Sequence[PlateLevels] = ()
    """The plates' wells, levels and controls. An instrument's export has one plate; other assays have none."""

    @property
    def totals(self) -> str:
        calls = Counter(each.call for each in self.samples)
        return f"{calls['positive']:,} positive, {calls['negative']:,} negative, {calls[None]:,} with no call"

    def __repr__(self) -> str:
        return f"<ScoredFile by {self.model.name!r}{' (simulated)' * self.model.provenance.simulated}: {self.totals}>"

    def to_columns(self) -> dict[str, list[object]]:
        of_model = {"model": self.model.name, "model_digest": self.model.digest, "notice": self.model.notice}
        rows = (
            vars(each) | {"reasons": codes(each.reasons), "flags": codes(each.flags)} | of_model
            for each in self.samples
        )
        return columns_of(rows, (*_COLUMNS, *of_model))

    def as_json(self, contributions: int | None = None) -> dict[str, object]:
        return {
            "model": self.model.summary(),
            "results": [each.as_json(contributions) for each in self.samples],
            "plates": [each.as_json() for each in self.plates],
            "software_version": __version__,
        }


def score_file(
    model: Model,
    source: TableSource | bytes,
    name: str | None = None,
    options: ReadOptions | None = None,
    *,
    array_scale: "TableScale" = "beta",
    max_samples: int = sys.maxsize,
    progress: Callable[[float], None] = lambda share: None,
) -> ScoredFile:
    """Reads `source` as the model's assay and scores each sample. Bad input raises `RefusedError`.

    `name` is only for messages. `max_samples` limits array files, where a small compressed file can be a huge table.
    """
    name, options = name or ("the file" if isinstance(source, bytes) else source_name(source)), options or ReadOptions()
    if model.assay == "array":
        from cytotriage.methylation.arrays.beta_tables.betas import read_betas

        betas = read_betas(
            source, name, cpgs=model.inputs, scale=array_scale, max_samples=max_samples, progress=progress
        )
        return _score_measurements(model, betas, name)
    content = source if isinstance(source, bytes) else source_bytes(source)
    if is_frame(source):  # a null may be a reaction that was not run
        options = replace(options, blank_is_not_run=True)
    if model.assay == "massarray":
        from cytotriage.methylation.response.massarray import parse_massarray

        return _score_measurements(model, parse_massarray(content, name, sheet=options.sheet), name)
    try:
        plates = plates_for(model, content, name, options)
    except NoHeaderError as no_cts:
        try:
            return _score_measurements(model, read_values(content, name, model.markers, model.scale, options), name)
        except NoHeaderError:
            raise no_cts from None
    return score_plates(model, plates)


def plates_for(model: Model, content: bytes, name: str, options: ReadOptions) -> list[Plate]:
    return read_plates(content, name, replace(options, markers=model.markers), model.qmsp.reference_gene)


def score_plates(model: Model, plates: Sequence[Plate]) -> ScoredFile:
    """Scores the plates together, since a sample's markers may be spread over several of them."""
    levels = plate_levels(plates, Rules(model.qmsp))
    measurements = measurements_of(levels, model.markers, model.scale)
    return ScoredFile(model, measurements, score(model, measurements), levels)


def _score_measurements(model: Model, measurements: Measurements, name: str) -> ScoredFile:
    if not measurements.samples:
        raise refusal(name, "it holds no samples. Add a row for each sample below the header.")
    return ScoredFile(model, measurements, score(model, measurements))
