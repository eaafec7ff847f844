"""Formats qPCR plates and their methylation levels, for a terminal and as CSV."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields

from cytotriage.common.phrases import counted, printable
from cytotriage.methylation.measurements import Flag, codes
from cytotriage.methylation.qmsp.plate import Plate, Well
from cytotriage.methylation.qmsp.results import RULE_FIELDS, MarkerLevel, PlateLevels, StandardCurve
from cytotriage.reports.spreadsheet import csv_text
from cytotriage.reports.text_table import aligned, text_table

MOST_ROWS = 2000
STATUSES = {
    "passed": "its controls passed",
    "failed": "A CONTROL FAILED, so every result is invalid",
    "no_controls": "it lacks controls, so it gives no calls",
}
_LEVEL_COLUMNS = "sample", "marker", "reference_ct", "ct", "delta_ct", "level", "pmr", "valid", "reasons", "flags"


def format_number(value: float | None, form: str = "z.2f") -> str:
    return "" if value is None else format(value, form)


def sentences(findings: Iterable[Flag]) -> str:
    """Joins the findings' messages. Those about the whole plate are left out, since they appear above its table."""
    return " ".join(each.message for each in findings if each.code not in ("control_failed", "no_controls"))


def terminal_table(header: Sequence[str], rows: Iterable[Iterable[str]], without: Sequence[str] = ()) -> str:
    return aligned(text_table(header, (map(printable, row) for row in rows)), without=without, most_rows=MOST_ROWS)


def plate_heading(levels: PlateLevels) -> str:
    lines = [f"{levels.plate.name}: {STATUSES[levels.status]}"]
    lines += [f"  {each.message}" for each in (*levels.findings, *levels.notes)]
    return "\n".join(map(printable, lines))


def curve_text(curve: StandardCurve) -> str:
    fit = f"slope {curve.slope:.3f}, efficiency {curve.efficiency:.0%}, R² {curve.r_squared:.4f}"
    return f"Standard curve of {printable(curve.marker)}: {fit}"


def steps_text(steps: Iterable[str]) -> str:
    return "\n".join(f"Next: {step}" for step in steps)


def levels_text(levels: PlateLevels) -> str:
    lines = [plate_heading(levels), *(f"  {curve_text(curve)}" for curve in levels.curves)]
    if levels.no_pmr and any(check.role in ("standard", "calibrator") for check in levels.controls):
        lines.append(f"  {printable(levels.no_pmr.message)}")
    header = (
        "sample",
        "marker",
        f"{printable(levels.reference_gene)} Ct",
        "Ct",
        "ΔCt",
        "ΔΔCt",
        "level",
        "PMR",
        "valid",
        "",
    )
    absent = ["PMR"] * bool(levels.no_pmr) + ["ΔΔCt"] * all(each.delta_delta_ct is None for each in levels.results)
    rows = (
        (
            each.sample,
            each.marker,
            format_number(each.reference_ct),
            *_level_cells(each),
            format_number(each.pmr, ".4g"),
            "yes" if each.valid else "NO",
            sentences(each.reasons + each.flags),
        )
        for each in levels.results
    )
    return "\n".join([*lines, "", terminal_table(header, rows, absent)]).rstrip()


def _level_cells(level: MarkerLevel) -> tuple[str, ...]:
    """Formats Ct, ΔCt, ΔΔCt and level. A marker that did not amplify shows no ΔCt, since none was measured."""
    if level.ct is None and level.delta_ct is not None:
        return "not detected", "", "", ""
    return *map(format_number, (level.ct, level.delta_ct, level.delta_delta_ct)), format_number(level.level, ".3g")


def levels_csv(plates: Sequence[PlateLevels]) -> str:
    rows = (
        row | {"reasons": codes(level.reasons), "flags": codes(level.flags), "controls": each.status}
        for each in plates
        for level, row in zip(each.results, each.result_rows(), strict=True)
    )
    return csv_text(rows, (*_LEVEL_COLUMNS, "plate", "controls", *RULE_FIELDS, "delta_delta_ct"))


def wells_text(plate: Plate) -> str:
    rows = (
        (
            well.position,
            well.sample,
            well.marker,
            well.role,
            format_number(well.quantity, "g"),
            format_number(well.ct) or ("" if well.omitted else "none"),
            "omitted" if well.omitted else "inconclusive" if well.inconclusive else "",
        )
        for well in plate.wells
    )
    table = terminal_table(("well", "sample", "marker", "role", "quantity", "Ct", ""), rows)
    return f"{printable(plate.name)}: {counted(len(plate.wells), 'reaction')}\n{table}"


def wells_csv(plates: Sequence[Plate]) -> str:
    """Returns the wells as a CSV that can be read back as the same plates."""
    rows = (
        asdict(well)
        | {"ct": well.ct or "Undetermined", "amp_status": "Inconclusive" * well.inconclusive, "plate": plate.name}
        for plate in plates
        for well in plate.wells
    )
    return csv_text(rows, [*(each.name for each in fields(Well) if each.name != "inconclusive"), "amp_status", "plate"])
