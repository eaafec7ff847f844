"""From a file of any assay to scores: what the command and the service both call."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cytotriage.methylation.model import Model
from cytotriage.methylation.qmsp.plate import ReadOptions
from cytotriage.methylation.qmsp.results import PlateLevels
from cytotriage.methylation.scoring import SampleScore


@dataclass(frozen=True)
class ScoredFile:
    model: Model
    samples: Sequence[SampleScore]
    plates: Sequence[PlateLevels] = ()
    """With their wells, levels and controls. An instrument's export holds one; other assays have none."""


def score_file(
    model: Model, source: Path | bytes, name: str | None = None, options: ReadOptions | None = None
) -> ScoredFile:
    """The model's assay decides how `source` is read. `name` is only for messages. Bad input is a `RefusedError`."""
    raise NotImplementedError
