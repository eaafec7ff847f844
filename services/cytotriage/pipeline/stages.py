"""The order of the stages. A stage returns an outcome, and `next_tasks` says which tasks follow from it.

    survey -> tile, a task for each part -> score, a task for each object of candidates -> aggregate

`start_analysis` in cases/scans/lifecycle.py queues the survey. To add a stage:

1. Write its work as a plain function in detection/. Call it from detection/analysis.py, because `analyze` has no tasks.
2. Add it to `Stage` and `QUEUES` in cases/db/case_tables.py. `QUEUES` names the service that runs each stage.
3. Run it from that service in apps/, and return its tasks from `next_tasks` below.
4. If it needs a new service, add that to `Queue`, launch/workers.py and cli/run.py, and to the deployment files
   (compose.yaml, k8s/ and infra/).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from cytotriage.cases.db.case_tables import Stage, Task, TaskState
from cytotriage.detection.result import StoredResult
from cytotriage.v1.work_pb2 import Plan


@dataclass(frozen=True)
class Planned:
    """The outcome of the survey, and of an aggregation that needs an exhaustive pass. It replaces all earlier tasks."""

    plan: Plan
    parts: Sequence[range]
    """The bands of each tile task."""
    tiled: "StageOutput | None" = None
    """Set, in place of `parts`, by a survey that went on to tile the whole slide."""

    @classmethod
    def band_by_band(cls, plan: Plan, band_count: int) -> Self:
        return cls(plan, [range(band, band + 1) for band in range(band_count)])


@dataclass(frozen=True)
class StageOutput:
    """The outcome of a tile or score task, which is kept for the aggregator."""

    output: bytes
    candidates: Sequence[str] = ()
    """The objects that now need scoring."""
    scored: bytes | None = None
    """Set, in place of `candidates`, by a tile task that scored them itself."""


@dataclass(frozen=True)
class FinalResult:
    result: StoredResult


@dataclass(frozen=True)
class TaskFailure:
    reason: str
    message: str
    is_refusal: bool = False
    is_outage: bool = False


Outcome: TypeAlias = Planned | StageOutput | FinalResult | TaskFailure


def next_tasks(task: Task, outcome: Outcome, *, is_last: bool) -> list[Task]:
    """Returns the tasks that follow. `is_last` means that every task of the analysis is now done."""
    match outcome:
        case Planned(tiled=StageOutput() as tiled):
            done = Task(stage=Stage.TILE, state=TaskState.DONE, first_band=0, output=tiled.output)
            return [done, *next_tasks(done, tiled, is_last=True)]
        case Planned(parts=parts):
            return [Task(stage=Stage.TILE, first_band=part.start, band_count=len(part)) for part in parts]
        case StageOutput(scored=bytes() as scored):
            done = Task(stage=Stage.SCORE, state=TaskState.DONE, first_band=task.first_band, output=scored)
            return [done, *next_tasks(done, StageOutput(scored), is_last=is_last)]
        case StageOutput(candidates=candidates) if candidates:
            return [Task(stage=Stage.SCORE, first_band=task.first_band, candidates=name) for name in candidates]
        case StageOutput() if is_last:
            return [Task(stage=Stage.AGGREGATE)]
        case _:
            return []
