"""`cytotriage demo`."""

from dataclasses import replace
from pathlib import Path

import click

from cytotriage.cli.analyze import analyze
from cytotriage.cli.simulate import write_slide


@click.command()
@click.option("--out", metavar="DIR", type=click.Path(path_type=Path, file_okay=False), default="demo")
@click.pass_context
def demo(context: click.Context, out: Path) -> None:
    """Simulate a few small slides, analyse them and write their reports."""
    from cytotriage.slides.simulator import SlideSpec

    adequate = SlideSpec(diameter_mm=7, scanner="hamamatsu", mucus=3, bubbles=1)
    specs = {
        "many-ds-cells.ndpi": replace(adequate, ds_cells=18, pen_marks=1, thick_groups=1, seed=1),
        "one-weak-ds-cell.svs": replace(adequate, ds_cells=1, stain_strength=0.6, scanner="textbook", seed=2),
        "no-ds-cells.ndpi": replace(adequate, seed=3),
        "scant.ndpi": replace(adequate, cells=1500, seed=4),
        "red-stain-failed.ndpi": replace(adequate, ds_cells=18, failed_stain="red", seed=5),
    }
    for name, spec in specs.items():
        write_slide(out / "slides" / name, spec)
    click.echo()
    context.invoke(analyze, slides=[out / "slides" / name for name in specs], out=out / "reports")
