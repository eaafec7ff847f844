"""`cytotriage methylation cell-types` and `preprocess`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from cytotriage.cli.console import EXIT_REFUSED, progress_line
from cytotriage.cli.methylation.groups import methylation
from cytotriage.cli.methylation.options import scale_option
from cytotriage.cli.options import ANY_PATH, CSV_OUTPUT, FOLDER, json_option, require_extra
from cytotriage.cli.output import protect_inputs

_FORMATS = ("parquet", "csv", "csv.gz")


@methylation.command("cell-types")
@click.argument("betas", type=ANY_PATH)
@click.option("--reference", metavar="FILE", type=ANY_PATH, required=True, help="Cell types, as in centEpiFibIC.m.rda.")
@click.option("--immune-reference", metavar="FILE", type=ANY_PATH, help="Immune subtypes, as in centBloodSub.m.rda.")
@scale_option
@click.option("--out", metavar="CSV", type=CSV_OUTPUT, help="Write the fractions here.")
@json_option
def cell_types(
    betas: Path, reference: Path, immune_reference: Path | None, scale: Any, out: Path | None, as_json: bool
) -> None:
    """Estimate each sample's epithelial, fibroblast and immune fractions.

    BETAS is CSV, TSV, Parquet or a GEO series matrix. Exits with 2 if it is refused, or a sample gets no fractions.
    """
    require_extra("methylation", "pyarrow")
    from cytotriage.common.phrases import printable
    from cytotriage.methylation.arrays.beta_tables.betas import read_betas
    from cytotriage.methylation.arrays.cell_types import cell_fractions
    from cytotriage.methylation.arrays.references import read_profiles, read_reference
    from cytotriage.reports.methylation import arrays_cell_types as shown
    from cytotriage.reports.writing import replace_files

    protect_inputs([betas, reference, immune_reference], [out] if out else [])
    first = read_reference(reference) if immune_reference else read_profiles(reference)
    second = read_profiles(immune_reference) if immune_reference else None
    cpgs = [*first.betas, *(second.betas if second else [])]
    with progress_line() as show:
        table = read_betas(betas, cpgs=cpgs, scale=scale, progress=partial(show, "Reading"))
    found = cell_fractions(table, first, second)
    if out:
        replace_files(out.parent, {out.name: shown.fractions_csv(found)})
    click.echo(json.dumps(shown.fractions_json(found), allow_nan=False) if as_json else shown.fractions_summary(found))
    for sample, cause in (refused := shown.refused_samples(found)).items():
        click.echo(printable(f"Error: {betas}: no fractions for {sample}. {cause}"), err=True)
    if refused:
        sys.exit(EXIT_REFUSED)


@methylation.command()
@click.argument("source", type=ANY_PATH)
@click.option("--out", metavar="DIR", type=FOLDER, required=True, help="Where to write the betas and the report.")
@click.option("--manifest", metavar="CSV", type=ANY_PATH, help="Illumina's manifest. IDAT files and BMIQ need it.")
@click.option("--controls", metavar="FILE", type=ANY_PATH, help="Address and Type, if the manifest lists no controls.")
@click.option("--sample-sheet", metavar="FILE", type=ANY_PATH, help="Names the samples, and gives batch variables.")
@click.option("--exclude", metavar="FILE", type=ANY_PATH, multiple=True, help="Probes to leave out; may be repeated.")
@click.option("--reference", metavar="FILE", type=ANY_PATH, help="Test the components against the immune fraction too.")
@scale_option
@click.option("--min-intensity", type=click.FloatRange(0, 16), default=9.5, help="Lowest log2 median signal allowed.")
@click.option(
    "--max-failed", type=click.FloatRange(0, 0.5), default=0.1, help="Failures allowed per sample or probe, as a share."
)
@click.option("--bmiq/--no-bmiq", "with_bmiq", default=True, help="Use --no-bmiq if the table is already normalised.")
@click.option(
    "--each-alone/--across-samples",
    default=True,
    help="--across-samples drops probes that often fail, and imputes the rest. Use it for discovery, not scoring.",
)
@click.option("--format", "suffix", type=click.Choice(_FORMATS), default=_FORMATS[0], help="Format of the betas.")
@json_option
def preprocess(
    source: Path,
    out: Path,
    manifest: Path | None,
    controls: Path | None,
    sample_sheet: Path | None,
    exclude: tuple[Path, ...],
    reference: Path | None,
    suffix: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Normalise betas and write a quality report. SOURCE is a folder of IDAT files, or a beta table.

    Exits with 2 if an input is refused, if a sample's files cannot be used, or if no sample passes.
    """
    require_extra("methylation", "pyarrow")
    from cytotriage.common.phrases import printable
    from cytotriage.methylation.arrays import preprocessing
    from cytotriage.methylation.arrays.beta_tables.betas import write_betas
    from cytotriage.methylation.arrays.manifest import read_manifest
    from cytotriage.methylation.arrays.preprocessing import read_probe_list
    from cytotriage.methylation.arrays.references import read_reference
    from cytotriage.methylation.arrays.sample_sheet import read_sample_sheet
    from cytotriage.reports.methylation import arrays_quality as shown
    from cytotriage.reports.writing import replace_files

    table = out / f"betas.{suffix}"
    inputs = [source, manifest, controls, sample_sheet, reference, *exclude]
    protect_inputs(inputs, [table, out / shown.REPORT, out / shown.SAMPLES])
    plan = preprocessing.PreprocessingPlan(
        sheet=read_sample_sheet(sample_sheet) if sample_sheet else None,
        exclusions={str(path): read_probe_list(path) for path in exclude},
        reference=read_reference(reference) if reference else None,
        manifest=read_manifest(manifest, controls) if manifest else None,
        **settings,
    )
    replace_files(out, {})  # a folder that cannot be made is refused before the long work
    with progress_line() as show:
        found = preprocessing.preprocess(source, plan, show)
        if found.betas.samples:
            write_betas(found.betas, table, partial(show, "Writing"))
        elif table.exists():
            found.notes.append(f"{printable(table)} is an earlier run's.")
        replace_files(out, shown.quality_files(found))
    click.echo(json.dumps(shown.quality_json(found), allow_nan=False) if as_json else shown.quality_summary(found))
    written = f"The betas are {table}, and the report is " if found.betas.samples else "The report is "
    click.echo(printable(f"{written}{out / shown.REPORT}"), err=as_json)
    is_unreadable = any(each.failed_share is None for each in found.quality)
    if is_unreadable or not found.betas.samples:
        sys.exit(EXIT_REFUSED)
