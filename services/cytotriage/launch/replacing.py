"""Finds the earlier results that a slide's new outcome replaces, so that a study never counts them."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from cytotriage.launch.resuming import Checkpoints, absolute
from cytotriage.reports.slide.outcome import Outcome
from cytotriage.reports.slide.output_folder import ReportFolder


class EarlierResults:
    """The results and refusals that a folder of reports held before this run."""

    def __init__(self, reports: ReportFolder) -> None:
        self._reports = reports
        self._done: set[str] = set()

    def replace_with(self, outcome: Outcome) -> None:
        """Replaces all from the same path, and those of the same slide under a name that it no longer has."""
        by_path, by_checksum = self._index
        stems = set(by_path.get(absolute(outcome.path), ()))
        if outcome.result:
            stems |= {stem for stem, path in by_checksum.get(outcome.result.slide_sha256, ()) if not path.exists()}
        for stem in stems - self._done:  # one that is done may hold a new result by now
            self._reports.mark_replaced(stem)
            self._done.add(stem)

    @cached_property
    def _index(self) -> tuple[dict[Path, list[str]], dict[str, list[tuple[str, Path]]]]:
        by_path, by_checksum = defaultdict(list), defaultdict(list)
        # A result has its path as it was typed, which may start from another working folder than this run's.
        known = Checkpoints(self._reports).slide_paths()
        for stem, row in self._reports.rows().items():
            typed = absolute(Path(row["file"]))
            path = known.get((stem, row["file"]), typed)
            for each in {path} if path.exists() else {path, typed}:  # slides and reports may have moved together
                by_path[each].append(stem)
            by_checksum[str(row.get("slide_sha256"))].append((stem, path))
        return by_path, by_checksum
