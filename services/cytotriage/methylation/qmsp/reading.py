"""Reads plates from a file of any supported format, which is recognised from its content."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from cytotriage.common.errors import Refusal, RefusedError, refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.qmsp import rdml
from cytotriage.methylation.qmsp.plate import MAX_PLATE_BYTES, MAX_WELLS, Plate, ReadOptions, Well
from cytotriage.methylation.qmsp.plate_map import parse_plate_map
from cytotriage.methylation.qmsp.sheets import (
    HEADINGS,
    headings,
    no_ct_values,
    result_grids,
    standard_curve_grids,
    table_of,
    with_channels_joined,
)
from cytotriage.methylation.qmsp.spellings import marker_key, read_position, read_role
from cytotriage.methylation.qmsp.well_tables import long_wells, reference_headings, wide_wells
from cytotriage.tables import fold
from cytotriage.tables.files import unpack
from cytotriage.tables.grids import RawRows
from cytotriage.tables.header import NoHeaderError, find_header
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.packages import WORKBOOK, parts_of
from cytotriage.tables.workbooks import WORKBOOK_SIGNATURES

_ZIP_SIGNATURES = b"PK\x03\x04", b"PK\x07\x08"  # CFX starts with the mark of a split archive


def read_plates(
    content: bytes, name: str, options: ReadOptions | None = None, reference_gene: str = "ACTB"
) -> list[Plate]:
    """Returns one plate, or several if the file names several. A wide table is recognised by `reference_gene`."""
    options = options or ReadOptions()
    if unknown := set(options.columns) - set(HEADINGS):
        raise refusal(name, f"{quoted(min(unknown))} is not a field. Choose from {', '.join(HEADINGS)}.")
    content = unpack(content, name, MAX_PLATE_BYTES)
    by_plate = _archived_wells(content, name) if content.startswith(_ZIP_SIGNATURES) else None
    if by_plate is None:
        is_rdml = rdml.is_rdml(content)
        by_plate = rdml.rdml_wells(content, name) if is_rdml else _table_wells(content, name, options, reference_gene)
    require_at_most(MAX_WELLS, sum(map(len, by_plate.values())), "reactions", name)
    if all(well.omitted and well.ct is None for wells in by_plate.values() for well in wells):
        raise no_ct_values(name, "Analyse the run in the instrument's software, and export it again.")
    if options.plate_map is not None:
        plate_map = parse_plate_map(options.plate_map, options.plate_map_name)
        by_plate = {plate: plate_map.applied_to(wells) for plate, wells in by_plate.items()}
    if named := [*options.roles, *options.quantities]:
        samples = {fold(well.sample) for wells in by_plate.values() for well in wells}
        if absent := [sample for sample in named if fold(sample) not in samples]:
            raise refusal(name, f"it has no control or standard named {quoted(absent[0])}.")
    if options.omit and len(by_plate) > 1:
        raise refusal(name, "it holds several plates, so a position is ambiguous. Use a column `omit`.")
    return [
        Plate(f"{name}, plate {quoted(plate)}" if len(by_plate) > 1 else name, _apply_options(wells, options, name))
        for plate, wells in by_plate.items()
    ]


def _archived_wells(content: bytes, name: str) -> dict[str, list[Well]] | None:
    """Returns the wells of a zip archive by plate, or None if the archive is a workbook."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        parts = parts_of(archive)
        if any(part.startswith(("apldbio/", "setup/plate_setup")) for part in parts):
            advice = "Export its Results from the instrument's software."
            if any("analysis_result" in part for part in parts):
                raise refusal(name, f"it is an instrument's own run file (.eds). {advice}", Refusal.UNSUPPORTED)
            raise no_ct_values(name, f"It is a run file (.eds) with raw fluorescence only. {advice}")
        if WORKBOOK in parts:
            return None
        require_at_most(
            MAX_PLATE_BYTES, sum(part.file_size for part in archive.infolist()), "bytes when unpacked", name
        )
        return rdml.archived_wells(archive, name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise refusal(name, f"the archive is damaged or cut short ({error}).", Refusal.CORRUPT) from error


def _table_wells(content: bytes, name: str, options: ReadOptions, reference_gene: str) -> dict[str, list[Well]]:
    grids = list(map(with_channels_joined, result_grids(content, name, options.sheet)))
    ct = headings("ct", options.columns)
    # Requiring a second column tells the header from a line above it, such as `Quantification Cycle Method, CT`.
    labels = [*headings("sample", options.columns), *headings("well", options.columns)]
    references = [] if "ct" in options.columns else reference_headings(reference_gene)
    try:
        header = find_header(grids, [[*ct, *references], labels], name)
    except NoHeaderError as error:
        with suppress(NoHeaderError):
            if "ct" in options.columns or find_header(grids, [[*ct, *references]], name):
                raise RefusedError(error.reason, f"{error} Name its columns with --column.") from error
        cause = f"No column is headed Ct, Cq or Cp, or {quoted(reference_gene)} as in a wide table."
        advice = "Name that column with --column ct=HEADING, or the gene with --reference."
        raise NoHeaderError(error.reason, no_ct_values(name, f"{cause} {advice}").message) from error
    table = table_of(header, options.decimal_mark)
    if not table.find(*ct):
        return wide_wells(table, reference_gene, options)
    is_ended = content.startswith(WORKBOOK_SIGNATURES) or content.rstrip(b"\0").endswith((b"\n", b"\r"))
    by_plate = long_wells(table, options, may_be_cut_off=not is_ended)
    if any(well.role == "standard" and not well.quantity for well in by_plate.get("", ())):
        by_plate[""] = _with_quantities(by_plate[""], standard_curve_grids(content, name), name, options)
    return by_plate


def _with_quantities(wells: list[Well], grids: list[RawRows], name: str, options: ReadOptions) -> list[Well]:
    """Gives the standards the quantities that a second table holds for the same wells."""
    try:
        header = find_header(grids, [HEADINGS[field] for field in ("well", "ct", "quantity")], name) if grids else None
    except NoHeaderError:
        header = None
    if not header:
        return wells
    table = table_of(header, options.decimal_mark)
    listed = long_wells(table, replace(options, columns={}), may_be_cut_off=False).get("", [])
    quantities = {(well.position, well.marker): well.quantity for well in listed}
    return [replace(well, quantity=well.quantity or quantities.get((well.position, well.marker))) for well in wells]


def _apply_options(wells: Sequence[Well], options: ReadOptions, name: str) -> tuple[Well, ...]:
    """Applies the caller's options and the roles that names imply, and gives each sample and marker one spelling."""
    roles = {fold(sample): role for sample, role in options.roles.items()}
    quantities = {fold(sample): quantity for sample, quantity in options.quantities.items()}
    omit = {read_position(position) or position for position in options.omit}
    if absent := omit - {well.position for well in wells}:
        raise refusal(name, f"it has no well {quoted(min(absent))} to omit.")
    keys = {sample: fold(sample) for sample in {well.sample for well in wells}}
    samples: dict[str, str] = {}
    markers: dict[str, str] = {}
    updated = []
    for well in wells:
        key = keys[well.sample]
        implied = "standard" if key in quantities else read_role(well.sample)
        # An instrument has no task for a calibrator, and only NTC for any negative control.
        role = roles.get(key) or (
            implied if implied and (well.role == "sample" or implied != "standard") else well.role
        )
        updated.append(
            Well(
                well.position,
                samples.setdefault(key, well.sample),
                markers.setdefault(marker_key(well.marker), well.marker),
                well.ct,
                role,
                well.omitted or well.position in omit,
                quantities.get(key, well.quantity) if role == "standard" else None,
                well.dye,
                well.inconclusive,
            )
        )
    return tuple(updated)
