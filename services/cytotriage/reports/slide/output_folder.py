"""The folder of reports. A slide's files replace only those of an earlier run on the same slide."""

import json
import tempfile
from itertools import count
from pathlib import Path
from typing import Any

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.files import atomic_write
from cytotriage.common.phrases import printable
from cytotriage.detection.result import UNEDITED_MARK
from cytotriage.reports.slide import annotations
from cytotriage.reports.slide.outcome import Outcome
from cytotriage.reports.slide.table import results_csv, table_row
from cytotriage.slides import Slide, SlideInfo

TABLE_FILE = "cytotriage-results.csv"
_RESULT, _REPORT, _GEOJSON, _NDPA = ".result.json", ".html", ".geojson", ".ndpa"
_MAX_STEM_BYTES = 220  # leaves room for the suffixes in a name of 255


class ReportFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise RefusedError(Refusal.BAD_INPUT, f"cannot write reports to {folder}: {error.strerror}") from error

    def add(self, outcome: Outcome, slide: Slide | None = None) -> str:
        """Writes a slide's files, and returns their name without the suffixes."""
        content = outcome.to_json()
        files = {_RESULT: _json_text(content)}
        if outcome.result and slide:
            from cytotriage.reports.slide.page import report_page  # Jinja takes a while to load

            files[_REPORT] = report_page(printable(outcome.path.name), outcome.result, slide)
            files[_GEOJSON] = annotations.geojson(outcome.result)
            if slide.info.format == "ndpi":
                files[_NDPA] = annotations.ndpa(outcome.result)
        name = printable(outcome.path.absolute().name).replace("\\", "_")
        name = name.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
        stems = (name if number == 1 else f"{name}-{number}" for number in count(1))
        stem = next(stem for stem in stems if self._may_write(stem, content))
        for suffix, text in files.items():
            self._write(stem + suffix, text)
        return stem

    def read_result(self, stem: str, info: SlideInfo) -> bytes:
        """Returns a slide's result file. Raises OSError if that or one of its reports is gone."""
        for suffix in _REPORT, _GEOJSON, *[_NDPA] * (info.format == "ndpi"):
            (self.folder / (stem + suffix)).stat()
        return (self.folder / (stem + _RESULT)).read_bytes()

    def rewrite_result(self, stem: str, outcome: Outcome) -> None:
        self._write(stem + _RESULT, _json_text(outcome.to_json()))

    def mark_replaced(self, stem: str) -> None:
        """Marks a result as no longer its slide's, and keeps its reports. A refusal is deleted."""
        path = self.folder / (stem + _RESULT)
        content = json.loads(path.read_bytes())
        if "error" in content:
            path.unlink()
        else:
            # A run that is killed must not leave a table in which this result still counts.
            (self.folder / TABLE_FILE).unlink(missing_ok=True)
            self._write(path.name, _json_text(content | {"is_replaced": True}))

    def rows(self) -> dict[str, dict[str, Any]]:
        """Returns the table's row for each result and refusal in the folder, by the name of its files."""
        paths = sorted(self.folder.glob(f"*{_RESULT}"))
        return {path.name.removesuffix(_RESULT): row for path in paths if (row := _stored_row(path))}

    def write_table(self) -> None:
        """Writes the CSV table of every result in the folder, including those of earlier runs."""
        self._write(TABLE_FILE, results_csv(self.rows().values()))

    def _may_write(self, stem: str, content: dict[str, Any]) -> bool:
        paths = {suffix: self.folder / (stem + suffix) for suffix in (_RESULT, _REPORT, _GEOJSON, _NDPA)}
        if not any(path.exists() for path in paths.values()):
            return True
        # NDP.view saves a person's own annotations into this file, and drops the mark as it does.
        if paths[_NDPA].exists() and UNEDITED_MARK.encode() not in paths[_NDPA].read_bytes():
            return False
        stored = _stored_row(paths[_RESULT])
        if not stored or Path(stored["file"]).resolve() != Path(content["file"]).resolve():
            return False
        return "error" in stored or stored["slide_sha256"] == content.get("slide", {}).get("sha256")

    def _write(self, name: str, text: str) -> None:
        with atomic_write(self.folder / name, self.folder / f".{name}.part") as file:
            file.write(text.encode())


def _json_text(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=1) + "\n"


def _stored_row(path: Path) -> dict[str, Any] | None:
    """Returns a result file's table row, or None if the file is not one of our results."""
    try:
        row = table_row(json.loads(path.read_bytes()), path.name.removesuffix(_RESULT) + _REPORT)
        results_csv([row]).encode()  # a row that cannot be written would otherwise fail the whole table
        return row if isinstance(row["file"], str) and "\0" not in row["file"] else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
