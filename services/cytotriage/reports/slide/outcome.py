"""The result or the error of one file in a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cytotriage.common.errors import RefusedError
from cytotriage.common.phrases import printable
from cytotriage.detection.result import FORMAT_VERSION, SlideResult


@dataclass(frozen=True)
class Outcome:
    """Holds a result, or the error that prevented one."""

    path: Path
    result: SlideResult | None = None
    error: Exception | None = None
    report_error: Exception | None = None
    """Why its reports could not be written. The result stands."""
    accessions: Sequence[str] = field(default=(), repr=False)
    """What a table of slides and the patterns gave. Several are a conflict."""
    is_resumed: bool = False
    """Whether the result is that of an earlier run."""

    @property
    def is_refused(self) -> bool:
        return isinstance(self.error, RefusedError)

    def to_json(self) -> dict[str, Any]:
        file = printable(self.path)
        names: dict[str, Any] = {"file": file}
        if len(self.accessions) == 1:
            names["accession"] = self.accessions[0]
        elif self.accessions:
            names["conflicting_accessions"] = [*self.accessions]
        if self.result:
            return {**names, **self.result.to_json()}
        if isinstance(self.error, RefusedError):
            error = {"reason": self.error.reason, "message": f"{file}: {self.error}"}
        else:
            error = {"reason": "failed", "message": f"{file}: {type(self.error).__name__}: {self.error}"}
        return {**names, "format_version": FORMAT_VERSION, "error": error}
