"""The `simulate` command, which writes a slide whose truth is known."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli.console import progress_line
from cytotriage.cli.options import real_fields_option
from cytotriage.common.phrases import counted

if TYPE_CHECKING:
    from cytotriage.slides.simulator import SlideSpec
    from cytotriage.slides.simulator.real_fields import Field
    from cytotriage.slides.simulator.shapes import Shape


@click.command()
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--preparation", metavar="NAME", help="thinprep (20 mm, the default) or surepath (13 mm).")
@click.option("--diameter-mm", type=float, help="The deposit's diameter, for a smaller and quicker slide.")
@click.option("--cells", type=int, help="Epithelial cells: 60,000 on a full deposit by default.")
@click.option("--ds-cells", type=int, help="Dual-stained cells: none by default.")
@click.option("--clustered-ds-fraction", type=float, help="The share of dual-stained cells in clusters (0.3).")
@click.option("--single-stain-fraction", type=float, help="Share of cells that are brown only or red only (0.01).")
@click.option("--mimic-pairs", type=int, help="Red nuclei beside or over a brown cell (10 in 60,000 cells).")
@click.option("--neutrophils-per-cell", type=float, help="Neutrophils for each epithelial cell (0.2).")
@click.option("--thick-groups", type=int, help="Piles of brown and unstained cells (1 in 60,000 cells).")
@click.option("--mucus", type=int, help="Patches of mucus (12 in 60,000 cells).")
@click.option("--pen-marks", type=int, help="Marks of a pen (2 in 60,000 cells).")
@click.option("--bubbles", type=int, help="Air bubbles (3 in 60,000 cells).")
@click.option("--precipitate", type=float, help="Share of brown-only cells with a clump of red crystals (0).")
@click.option("--mpp", type=float, help="Pixel size in µm (0.46).")
@click.option("--planes", type=int, help="Focal planes, 3 µm apart; NDPI only (1).")
@click.option("--scanner", metavar="NAME", help="Colours: textbook (default), hamamatsu, warm, violet, muted, rusty.")
@click.option("--stain-strength", type=float, help="The strength of both chromogens (1).")
@click.option("--background-stain", type=float, help="Optical density of brown in every cell (0).")
@click.option("--red-background-stain", type=float, help="Optical density of red in every cell (0).")
@click.option("--counterstain-strength", type=float, help="The strength of the haematoxylin (1).")
@click.option("--failed-stain", metavar="COLOUR", help="Leave out brown or red.")
@click.option("--blur-um", type=float, help="Gaussian blur of the whole slide (0.3).")
@click.option("--blurred-fraction", type=float, help="Share of the deposit's width far out of focus (0).")
@click.option("--clipped-fraction", type=float, help="Share of the deposit's width outside the scan (0).")
@click.option("--brightness", type=float, help="The brightness of the glass, limited to white (1).")
@click.option(
    "--flaw",
    "flaws",
    metavar="KIND:SHAPE:SIZE",
    multiple=True,
    help="Spoil a part, as in blur:stripe:0.13. The DS cells lie in the first. See docs/simulator.md.",
)
@click.option("--real-cells", metavar="DIR", type=click.Path(path_type=Path), help="Re-stain the cells in this folder.")
@click.option("--real-cells-mpp", type=click.FloatRange(0.05, 2), help="Their pixel size, if not the public set's.")
@real_fields_option
@click.option("--barcode", help="The barcode, stored in the file as a scanner would store it.")
@click.option("--label", help="The label's text, stored in the file.")
@click.option("--seed", type=int, help="The random seed (0).")
def simulate(
    out: Path,
    real_cells: Path | None,
    real_cells_mpp: float | None,
    real_fields: tuple[Path, Path] | None,
    flaws: tuple[str, ...],
    **options: Any,
) -> None:
    """Write a simulated slide. OUT ends in .ndpi or .svs, and the ground truth goes to OUT.truth.json."""
    from cytotriage.slides.simulator import Flaw, SlideSpec, load_real_cells, load_real_fields

    given = {name: value for name, value in options.items() if value is not None}
    spec = SlideSpec(**given, flaws=tuple(map(Flaw.parse, flaws)))
    cells = load_real_cells(real_cells, real_cells_mpp) if real_cells else ()
    write_slide(out, spec, cells, load_real_fields(*real_fields) if real_fields else ())


def write_slide(path: Path, spec: "SlideSpec", cells: Sequence["Shape"] = (), fields: Sequence["Field"] = ()) -> None:
    from cytotriage.slides import simulator

    with progress_line() as show:
        truth = simulator.simulate(path, spec, real_cells=cells, real_fields=fields, progress=partial(show, "drawing"))
    squamous = counted(truth.squamous_cells, "squamous cell")
    click.echo(f"Wrote {path}: {squamous}, and {counted(len(truth.ds_cells), 'dual-stained cell')}")
