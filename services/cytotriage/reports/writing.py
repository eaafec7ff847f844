"""Renders every HTML report from its template, and writes a report's files."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import jinja2

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.files import atomic_write
from cytotriage.common.phrases import counted, printable
from cytotriage.common.version import __version__
from cytotriage.reports import numbers

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("cytotriage.reports", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.filters["printable"] = printable
_TEMPLATES.globals.update(version=__version__, numbers=numbers, counted=counted)


def render_page(template: str, **values: object) -> str:
    """Returns the HTML of a template, named by its path under `reports/`. All text in `values` is escaped."""
    return _TEMPLATES.get_template(template).render(values)


def replace_files(out: Path, files: Mapping[str, str | None]) -> None:
    """Writes files into a folder. A name whose text is None is deleted, so that no stale file is left."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:  # no file is renamed into place until all are written
            for name, text in files.items():
                if text is not None:
                    file = stack.enter_context(atomic_write(out / name))
                    file.write(text.encode())
                    file.flush()
        for name in [name for name, text in files.items() if text is None]:
            (out / name).unlink(missing_ok=True)
    except OSError as error:
        raise RefusedError(Refusal.BAD_INPUT, f"cannot write the report to {out}: {error.strerror}") from error
