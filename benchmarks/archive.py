"""Times a second `analyze --out` over an archive, and a study of an untidy table that is joined to its results."""

import argparse
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import cytotriage
from benchmarks.interfaces.files import write_cohort
from benchmarks.processes import timed
from cytotriage.launch.resuming import CLOCK_TICK_NS

_STUDY = "--outcome=histology", "--test=cytology", "--test=ds_cells", "--hpv16-18=hpv", "--accession=patient"


def report(what: str, *arguments: object, status: int = 0) -> str:
    run = timed("-m", "cytotriage", *arguments, repeats=1, statuses=[status])
    print(f"| {what} | {run.wall_s:.2f} | {run.cpu_s:.2f} | {run.memory_mib:.0f} |", flush=True)
    return run.printed


def time_resuming(folder: Path, slide: Path, slides: int) -> None:
    """The slides are links to one file. The first run reuses one analysis and page, since it would take an hour."""
    (archive := folder / "archive").mkdir()
    for number in range(slides):
        (archive / f"P{number:07}.ndpi").symlink_to(slide)
    with (
        patch("cytotriage.launch.analyze.analyze_slide", return_value=cytotriage.analyze(slide)),
        patch("cytotriage.reports.slide.page.report_page", return_value=""),
    ):
        assert all(each.result for each in cytotriage.analyze_batch(archive, out=folder / "out"))
    again = "analyze", archive, "--out", folder / "out"
    for what, options in ("again", ()), ("again, with a new pattern", ("--accession-pattern=.+",)):
        assert f"earlier run: {slides:,} result" in report(
            f"`analyze --out` {what}, {slides:,} slides", *again, *options
        )


def time_study(folder: Path, rows: int) -> None:
    """One result in twenty has lost its leading zeros."""
    table, results, recode = (folder / f"{name}.csv" for name in ("table", "results", "recode"))
    write_cohort(table, rows)
    table.write_text(table.read_text().replace("Normal", "chronic cervicitis").replace("other", "OHR"))
    recode.write_text("column,value,new_value\nhistology,chronic cervicitis,normal\nhpv,OHR,other\n")
    lines = (f"P{n:0{7 if n % 20 else 1}},{'positive' if n % 3 else 'negative'},{n % 3}\n" for n in range(rows))
    results.write_text("accession,call,ds_cells\n" + "".join(lines))
    study = "study", "accuracy", table, *_STUDY, "--results", results, "--out", folder / "study"
    report(f"`study accuracy`, listing unknown values, {rows:,} rows", *study, status=2)
    study += "--recode", recode, "--strategy=HPV16/18 or call"
    report(f"recoded, joined, with a strategy and the report, {rows:,} rows", *study)
    report(f"also `--merged`, {rows:,} rows", *study, "--merged", folder / "merged.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slide", type=Path, help="instead of a simulated one of 7 mm with 40 DS cells")
    parser.add_argument("--slides", type=int, nargs="*", default=[10, 1000])
    parser.add_argument("--rows", type=int, nargs="*", default=[24, 100_000])
    arguments = parser.parse_args()
    print("| What | Wall s | CPU s | MiB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as top:
        if not (slide := arguments.slide) and arguments.slides:
            cytotriage.simulate(slide := Path(top, "slide.ndpi"), cytotriage.SlideSpec(diameter_mm=7, ds_cells=40))
            time.sleep(CLOCK_TICK_NS / 1e9)
        for slides in arguments.slides:
            time_resuming(Path(tempfile.mkdtemp(dir=top)), slide.absolute(), slides)
        for rows in arguments.rows:
            time_study(Path(tempfile.mkdtemp(dir=top)), rows)


if __name__ == "__main__":
    main()
