"""Times every command, API method and dashboard page, on a small input and on ten times the usual size."""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

import click

from benchmarks.interfaces.bench import Bench
from benchmarks.interfaces.calls import CALLS
from benchmarks.interfaces.commands import COMMANDS
from benchmarks.interfaces.rows import Row
from benchmarks.interfaces.server import Server
from benchmarks.interfaces.sizes import LARGE, SMALL, Size
from benchmarks.processes import Run
from cytotriage.cli import main as program
from tests.apps.api.lab import METHODS

PAGE = Path(__file__).parents[2] / "docs/timings.md"
ROWS = [*COMMANDS, *CALLS]
_HEAD = "| What | Small: wall s | CPU s | MiB | Large: wall s | CPU s | MiB |\n|---|--:|--:|--:|--:|--:|--:|"


def command_names(command: click.Command = program, *words: str) -> Iterator[str]:
    if isinstance(command, click.Group):
        for word, each in command.commands.items():
            yield from command_names(each, *words, word)
    else:
        yield " ".join(words)


def without_a_row() -> set[str]:
    pages = re.findall(r'\bpath: "(.+?)"', (files("cytotriage.apps.api.dashboard") / "static/pages.js").read_text())
    return {*command_names(), *METHODS, *pages} - {row.name for row in ROWS}


def measure(rows: list[Row], size: Size, cache: Path | None, failed: list[Row]) -> dict[str, Run | None]:
    def take(group: list[Row], subject: Bench | Server) -> None:
        for row in group:
            try:
                runs[row.label] = run = row.measure(subject)
            except Exception as error:  # one row's fault should not cost the others' minutes
                failed.append(row)
                run = f"FAILED: {error!r}"
            print(f"{size.name}: {row.label}: {run[:3] if isinstance(run, Run) else run or ''}", file=sys.stderr)

    runs: dict[str, Run | None] = {}
    wanted = [row for row in rows if row.only in ("", size.name)]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        bench = Bench(size, cache or Path(scratch), Path(scratch), stack)
        if calls := [row for row in wanted if row in CALLS]:
            with ExitStack() as serving:
                take(calls, Server(bench, serving))
        take([row for row in wanted if row not in calls], bench)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the inputs between runs: about 6 GB")
    parser.add_argument("--only", metavar="PATTERN", default="", help="the rows in whose label it is found")
    parser.add_argument("--size", choices=[SMALL.name, LARGE.name], help="by default, both")
    parser.add_argument("--write", action="store_true", help="put the rows that were timed into docs/timings.md")
    given, failed = parser.parse_args(), []
    if lacking := without_a_row():
        sys.exit(f"These have no row: {', '.join(sorted(lacking))}")
    if given.write and given.size:
        parser.error("--write needs both sizes")
    rows, cache = [row for row in ROWS if re.search(given.only, row.label)], given.cache and given.cache.resolve()
    small, large = (
        measure(rows, size, cache, failed) if given.size in (None, size.name) else {} for size in (SMALL, LARGE)
    )
    lines = {row.label: row.line(small.get(row.label), large.get(row.label)) for row in rows if row not in failed}
    print(_HEAD, *lines.values(), sep="\n")
    if given.write:
        before, _, table = PAGE.read_text().partition(_HEAD)
        earlier = {re.split(r" \(target |: \*\*| \|", line[2:])[0]: line for line in table.splitlines()}
        merged = (lines.get(row.label) or earlier.get(row.label) for row in ROWS)
        PAGE.write_text("\n".join([before + _HEAD, *filter(None, merged), ""]))
    faults = [f"Failed: {row.label}" for row in failed]
    faults += [f"Missed: {row.label}" for row in rows if row.has_missed(small.get(row.label), large.get(row.label))]
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
