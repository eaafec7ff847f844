"""Reads wells from tables. A long table has a row for each reaction, and a wide table has a column for each marker."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, get_args

from cytotriage.methylation.qmsp.plate import MAX_WELLS, ReadOptions, Role, Well
from cytotriage.methylation.qmsp.sheets import HEADINGS, column_for, headings
from cytotriage.methylation.qmsp.spellings import NoCt, read_ct, read_position, read_role, reference_spellings
from cytotriage.tables import Column, Table, is_missing
from cytotriage.tables.damage import require_intact, require_not_date
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.words import name_key, without_text_marker

Meaning = TypeVar("Meaning")
_COPIES = re.compile(r"\d([.,]\d+)?E\+(0?\d|10)", re.IGNORECASE)
_YES, _NO = (
    {"TRUE", "YES", "Y", "1", "X", "WAHR", "VRAI", "WAAR"},
    {"FALSE", "NO", "N", "0", "FALSCH", "FAUX", "ONWAAR"},
)
_UNKNOWNS = {"", "SAMPLE", "UNKNOWN", "UNKN", "PATIENT"}
_AFFIXES = re.compile(r"^C[tq][ _.]+|[ _.]+\(?C[tq]\)?$", re.IGNORECASE)
_REPLICATE = re.compile(r"[ _.\-]+\(?rep(licate)?[ _.]?\d\)?$", re.IGNORECASE)
_RENAMED_COPY = re.compile(r"\.\d$")  # as R and pandas make a repeated heading unique
_NOT_A_MARKER = re.compile(r"AGE.*|BMI|.*DATE|ROW|NO|NR|NUMBER|INDEX|BATCH|HPV.*|CIN.*|OUTCOME|HISTOLOGY|CYTOLOGY")
_LOWEST_PLAUSIBLE_CT = 10


def long_wells(table: Table, options: ReadOptions, *, may_be_cut_off: bool) -> dict[str, list[Well]]:
    """Reads a long table, as instruments export it. Wells are keyed by plate name, which is empty if it has none."""
    find = partial(column_for, table, mapping=options.columns)
    each = partial(parse_or_blank, rows=len(table))
    ct_column = table.column(*headings("ct", options.columns))
    cts = ct_column.parse(partial(read_ct, also_not_amplified=options.not_amplified))
    positions, samples = each(find("well"), read_position), each(find("sample"), label)
    markers, dyes, plates = each(find("marker"), marker_label), each(find("dye"), label), each(find("plate"), label)
    roles, tasks = each(find("role"), partial(role_of, find("role"))), each(find("role"), name_key)
    omitted = omitted_rows(table, options)
    # Only a LightCycler 96's export, recognised by its `Gene Name` column, has the instrument's verdict under `Call`.
    verdicts = each(table.find("amp status", *(["call"] if table.find("gene name") else [])), name_key)
    is_uncertain = each(table.find("status"), lambda text: "CALLUNCERTAIN" in name_key(text))  # a LightCycler 480's
    has_commas = any("," in text for text in ct_column.texts)
    quantities = quantities_of(find("quantity"), roles, options.decimal_mark or ("," if has_commas else "."))
    # An empty Ct is a negative well for LightCycler and CFX, but an unused one if the file has a word for negative.
    has_word, has_dash = NoCt.NOT_AMPLIFIED in cts, NoCt.DASH in cts
    blank_is_negative = any(positions) and not (table.find("omit") or has_word or has_dash or options.blank_is_not_run)

    wells, has_markers = defaultdict(list), any(markers)
    for row, ct in enumerate(cts):
        is_set_up = markers[row] or (positions[row] and (samples[row] or dyes[row] or not has_markers))
        if ct is NoCt.BLANK and not is_set_up:
            continue  # an unused well, or a setting below the table
        is_negative = verdicts[row] in ("NOAMP", "NEGATIVE")
        is_unread = ct is NoCt.NOT_RUN or (ct is NoCt.BLANK and not (blank_is_negative or is_negative))
        is_unusable = verdicts[row] == "INVALID" or tasks[row] == "BLOCKEDIPC"
        # A curve that stayed under a threshold set too high is `Amp`, and has no Ct.
        is_contradicted = verdicts[row] == "AMP" if isinstance(ct, NoCt) else verdicts[row] == "NOAMP"
        may_be_unread = ct is NoCt.DASH and (has_word or not positions[row]) and not is_negative
        may_be_unread |= ct is NoCt.BLANK and may_be_cut_off and row == len(cts) - 1
        well = Well(
            positions[row],
            samples[row],
            markers[row] or dyes[row],
            None if isinstance(ct, NoCt) or is_negative else ct,
            roles[row] or "sample",
            omitted=omitted[row] or is_unread or is_unusable,
            quantity=quantities[row],
            dye=dyes[row],
            inconclusive=verdicts[row] == "INCONCLUSIVE" or is_uncertain[row] or is_contradicted or may_be_unread,
        )
        wells[plates[row]].append(well)
    return wells


def omitted_rows(table: Table, options: ReadOptions) -> list[bool]:
    omitted = parse_or_blank(column_for(table, "omit", options.columns), partial(_yes, blank=False), len(table))
    included = parse_or_blank(table.find("include"), _yes, len(table))
    return [is_omitted or not is_included for is_omitted, is_included in zip(omitted, included, strict=True)]


def parse_or_blank(column: Column | None, parse_cell: Callable[[str], Meaning], rows: int) -> list[Meaning]:
    """Parses each cell of a column. A column that the table lacks reads as empty cells."""
    return column.parse(parse_cell) if column else [parse_cell("")] * rows


def label(text: str) -> str:
    """Reads a name. A standard may be named `1.00E+05`, which is safe: a spreadsheet rounds only from 1E+11."""
    return "" if is_missing(text) else without_text_marker(text if _COPIES.fullmatch(text) else require_intact(text))


def marker_label(text: str) -> str:
    return label(require_not_date(text))


def role_of(column: Column | None, text: str) -> Role | None:
    """Reads a well's role. An unknown word is a sample in an instrument's column, but an error in a `role` column."""
    role = read_role(text)
    if not role and column and name_key(column.name) == "ROLE" and name_key(text) not in _UNKNOWNS:
        raise ValueError(f"is not one of {', '.join(get_args(Role))}.")
    return role


def quantities_of(column: Column | None, roles: Sequence[Role | None], decimal_mark: str | None) -> list[float | None]:
    """Returns the standards' quantities. Other wells get None, since the instrument puts its own estimate there."""
    is_standard = [role == "standard" for role in roles]
    if not column:
        return [None] * len(roles)
    numbers = iter(replace(column, decimal_mark=decimal_mark).only(is_standard).numbers())
    return [number if wanted and (number := next(numbers)) > 0 else None for wanted in is_standard]


def _yes(text: str, blank: bool = True) -> bool:
    if text and text.upper() not in _YES | _NO:
        raise ValueError("is neither true nor false.")
    return text.upper() in _YES if text else blank


def reference_headings(gene: str) -> list[str]:
    forms = "{}", "{} Ct", "{} Cq", "Ct {}", "Cq {}", "{} (Ct)", "{} (Cq)"
    return [form.format(spelling) for spelling in reference_spellings(gene) for form in forms]


def wide_wells(table: Table, reference_gene: str, options: ReadOptions) -> dict[str, list[Well]]:
    """Reads a wide table, with a row for each sample or replicate. An empty cell is a marker that was not run."""
    find = partial(column_for, table, mapping=options.columns)
    each = partial(parse_or_blank, rows=len(table))
    samples = table.column(*headings("sample", options.columns)).parse(label)
    positions, plates = each(find("well"), read_position), each(find("plate"), label)
    roles = each(find("role"), partial(role_of, find("role")))
    quantities = quantities_of(find("quantity"), roles, options.decimal_mark)
    wells, omitted = defaultdict(list), omitted_rows(table, options)
    for count, (marker, column) in enumerate(_ct_columns(table, reference_gene, options), 1):
        require_at_most(MAX_WELLS, count * len(table), "reactions", table.place)
        for row, ct in enumerate(column.parse(partial(read_ct, also_not_amplified=options.not_amplified))):
            value = None if isinstance(ct, NoCt) else ct
            is_unread = omitted[row] or (value is None and ct is not NoCt.NOT_AMPLIFIED)
            role = roles[row] or "sample"
            wells[plates[row]].append(
                Well(positions[row], samples[row], marker, value, role, is_unread, quantities[row])
            )
    return wells


def _ct_columns(table: Table, reference_gene: str, options: ReadOptions) -> Iterator[tuple[str, Column]]:
    """Yields each column of Ct values with its marker. Columns with the same heading are replicates."""
    others = {name_key(name) for field in HEADINGS for name in headings(field, options.columns)}
    wanted = set(map(name_key, [*reference_spellings(reference_gene), *options.markers]))
    known = {*table.header}
    for column in table.columns():
        heading = column.name
        original = _RENAMED_COPY.sub("", heading)
        is_copy = original in known and heading not in options.markers
        marker = _AFFIXES.sub("", _REPLICATE.sub("", original if is_copy else heading))
        if not marker or name_key(heading) in others:
            continue
        is_candidate = not options.markers and not _NOT_A_MARKER.fullmatch(name_key(marker))
        if name_key(marker) in wanted or (is_candidate and _looks_like_cts(column, options)):
            column.heading(require_not_date)
            yield marker, column


def _looks_like_cts(column: Column, options: ReadOptions) -> bool:
    """Whether most cells are Ct values. One typo then causes an error, and does not make the marker vanish."""
    balance = 0
    for text in column.texts:
        try:
            ct = read_ct(text, options.not_amplified)
        except ValueError:
            balance -= 1
        else:
            if not isinstance(ct, NoCt):
                balance += 2 if ct >= _LOWEST_PLAUSIBLE_CT else -1
            elif ct is NoCt.NOT_AMPLIFIED and not text.isdigit():
                balance += 1
    return balance > 0
