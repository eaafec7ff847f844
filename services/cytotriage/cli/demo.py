"""The `demo` command, which simulates slides and analyses them."""

import os
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from cytotriage.cli.analyze import analyze
from cytotriage.cli.options import FOLDER, PORT
from cytotriage.cli.serve import serve
from cytotriage.cli.simulate import write_slide
from cytotriage.runtime.settings import DataFolder


@click.command()
@click.option("--out", metavar="DIR", type=FOLDER, default="demo", help="The folder for the slides and reports.")
@click.option("--serve", "serves", is_flag=True, help="Then open the dashboard, with a simulated plate, until Ctrl-C.")
@click.option("--port", type=PORT, default=8080, help="The dashboard's port.")
@click.pass_context
def demo(context: click.Context, out: Path, serves: bool, port: int) -> None:
    """Try it on five simulated slides. It writes them, analyses them and writes their reports."""
    from cytotriage.slides.simulator import SlideSpec

    adequate = SlideSpec(diameter_mm=7, scanner="hamamatsu", mucus=3, bubbles=1)
    specs = {
        "many-ds-cells.ndpi": replace(adequate, ds_cells=18, pen_marks=1, thick_groups=1, seed=1),
        "one-weak-ds-cell.svs": replace(adequate, ds_cells=1, stain_strength=0.6, scanner="textbook", seed=6),
        "no-ds-cells.ndpi": replace(adequate, seed=3),
        "scant.ndpi": replace(adequate, cells=1500, seed=4),
        "red-stain-failed.ndpi": replace(adequate, ds_cells=18, failed_stain="red", seed=5),
    }
    accessions = [f"DEMO-{number:04}" for number in range(1, len(specs) + 1)]
    for accession, (name, spec) in zip(accessions, specs.items(), strict=True):
        write_slide(out / "slides" / name, replace(spec, barcode=accession, label="Simulated"))
    click.echo()
    try:
        context.invoke(analyze, slides=[out / "slides" / name for name in specs], out=out / "reports")
    except SystemExit as ended:
        if ended.code or not serves:
            raise
    _add_plate(out, accessions)
    click.echo()
    folders = {"data": out / "data", "watch": out / "slides"}
    context.invoke(serve, **folders, port=port, quiet_s=0.5, log_level="warning", opens_browser=_has_desktop())


def _add_plate(out: Path, accessions: list[str]) -> None:
    from cytotriage.apps.methylation.demo import add_demo_plate
    from cytotriage.cases.db.database import Database
    from cytotriage.cases.migrating import migrate_database

    (data := DataFolder(out / "data")).root.mkdir(mode=0o700, exist_ok=True)
    with closing(Database(data.database)) as database:
        migrate_database(database)
        add_demo_plate(database, out / "simulated-plate.txt", accessions)


def _has_desktop() -> bool:
    """Whether a graphical browser can open. Without a desktop, a text browser would take over the terminal."""
    return sys.stdout.isatty() and (sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}))
