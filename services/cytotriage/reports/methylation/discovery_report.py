"""The files and the terminal summary that every `methylation discover` command produces."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cytotriage.methylation.model import SIMULATED_NOTICE, Model
from cytotriage.methylation.model_files import model_json
from cytotriage.reports.methylation.sections import Page
from cytotriage.reports.spreadsheet import csv_text


@dataclass(frozen=True)
class DiscoveryReport:
    method: str
    """The discovery method, which starts each file's name."""
    page: Page
    record: Mapping[str, object]
    sheets: Mapping[str, str | None]
    """Each CSV by name. Here and in `models`, None deletes the file that an earlier discovery left."""
    models: Mapping[str, Model | None]
    """Each model by its file name."""
    paragraphs: Sequence[str]
    """The summary for a terminal."""

    @property
    def page_file(self) -> str:
        return f"{self.method}-report.html"

    def files(self) -> dict[str, str | None]:
        return {
            self.page_file: self.page.html(),
            f"{self.method}-report.json": json.dumps(self.record, indent=1, allow_nan=False) + "\n",
            **{f"{self.method}-report-{name}.csv": text for name, text in self.sheets.items()},
            **{name: model_json(model) if model else None for name, model in self.models.items()},
        }


def summary(paragraphs: Iterable[str], is_simulated: bool) -> str:
    return "\n\n".join(filter(None, [SIMULATED_NOTICE * is_simulated, *paragraphs, "For research use."]))


def spreadsheet(rows: Iterable[dict[str, Any]], columns: Sequence[str], is_simulated: bool) -> str:
    """Returns rows as CSV. Simulated data gets a column that says so, since a CSV is read without the page's banner."""
    mark = {"simulated": "yes"} if is_simulated else {}
    return csv_text((row | mark for row in rows), [*columns, *mark])
