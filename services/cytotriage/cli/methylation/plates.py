"""`cytotriage methylation levels`, `wells` and `simulate plate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from cytotriage.cli.methylation.groups import methylation, simulate
from cytotriage.cli.methylation.options import listed, output_options, read_options, reading_options, seed_option
from cytotriage.cli.options import FILE, OutputFile
from cytotriage.cli.output import echo_json, write_text

_CT = click.FloatRange(1, 100)
_reference = click.option("--reference", metavar="GENE", default="ACTB", help="The reference gene.")
_markers = click.option("--markers", metavar="A,B", help="A wide table's markers.  [default: all that look like Ct]")


@methylation.command()
@click.argument("files", metavar="PLATE...", nargs=-1, required=True, type=FILE)
@_reference
@click.option("--reference-ct-limit", type=_CT, metavar="CT", default=32.0, help="Invalid at or above this Ct.")
@click.option("--marker-ct-limit", type=_CT, metavar="CT", default=50.0, help="Not amplified at or above this Ct.")
@click.option(
    "--max-spread", type=click.FloatRange(0), metavar="CT", default=1.0, help="Flag replicates further apart."
)
@click.option("--zero-without-reference", is_flag=True, help="Give PMR 0, still invalid, where the reference failed.")
@_markers
@reading_options
@output_options
def levels(
    files: tuple[Path, ...],
    reference: str,
    reference_ct_limit: float,
    marker_ct_limit: float,
    max_spread: float,
    zero_without_reference: bool,
    out: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Check the controls of qPCR plates, and give each sample's ΔCt, ΔΔCt, level and percent methylated reference."""
    from cytotriage.methylation.model import Qmsp
    from cytotriage.methylation.qmsp.levels import plate_levels
    from cytotriage.methylation.qmsp.reading import read_plates
    from cytotriage.methylation.qmsp.replicates import Rules
    from cytotriage.reports.methylation import plate_text
    from cytotriage.reports.methylation.next_steps import plate_steps
    from cytotriage.tables.files import read_bytes

    try:
        assay = Qmsp(reference_gene=reference, reference_ct_limit=reference_ct_limit, marker_ct_limit=marker_ct_limit)
    except ValueError as error:
        raise click.UsageError("--reference must be a gene's name, and each limit a number.") from error
    options = read_options(files, **reading)
    plates = [plate for path in files for plate in read_plates(read_bytes(path), str(path), options, reference)]
    found = plate_levels(plates, Rules(assay, max_spread, zero_without_reference))
    if out:
        write_text(out, plate_text.levels_csv(found), (*files, reading["plate_map"]))
    if as_json:
        results = [row for each in found for row in each.result_rows()]
        echo_json({"results": results, "plates": [each.as_json() for each in found]})
    else:
        parts = [*map(plate_text.levels_text, found), plate_text.steps_text(plate_steps(found))]
        click.echo("\n\n".join(filter(None, parts)))


@methylation.command()
@click.argument("file", metavar="PLATE", type=FILE)
@_reference
@_markers
@reading_options
@output_options
def wells(file: Path, reference: str, out: Path | None, as_json: bool, **reading: Any) -> None:
    """List the wells of a qPCR export as they were read. The CSV of --out, once filled in, is a plate map."""
    from cytotriage.methylation.qmsp.reading import read_plates
    from cytotriage.reports.methylation import plate_text
    from cytotriage.tables.files import read_bytes

    plates = read_plates(read_bytes(file), str(file), read_options([file], **reading), reference)
    if out:
        write_text(out, plate_text.wells_csv(plates), (file, reading["plate_map"]))
    if as_json:
        echo_json({"wells": [asdict(well) | {"plate": each.name} for each in plates for well in each.wells]})
    else:
        click.echo("\n\n".join(map(plate_text.wells_text, plates)))


@simulate.command()
@click.argument("out", type=OutputFile(".txt", ".tsv", ".csv"))
@click.option("--markers", metavar="A,B", help="Markers besides ACTB.  [default: ANKRD18CP,LHX8,EPB41L3]")
@click.option("--samples", type=click.IntRange(1, 384), metavar="N", help="[default: as many as fit]")
@click.option("--contaminated", is_flag=True, help="Let the water control amplify.")
@seed_option("the plate")
def plate(out: Path, markers: str | None, samples: int | None, contaminated: bool, seed: int) -> None:
    """Write a simulated 384-well plate to OUT, as a QuantStudio exports one. Its last sample has too little DNA."""
    from cytotriage.methylation.qmsp import simulated_plate

    names = listed(markers) or simulated_plate.PAPER_PANEL
    count = samples or max(1, simulated_plate.capacity(len(names)))
    delta_cts = simulated_plate.made_up_delta_cts([f"SIM-{number:05}" for number in range(1, count + 1)], names, seed)
    scant = delta_cts.samples[-1:]
    write_text(out, simulated_plate.plate_export(delta_cts, scant=scant, contaminated=contaminated, seed=seed))
    click.echo(f"Wrote {out}: {count} simulated samples in duplicate, with controls")
