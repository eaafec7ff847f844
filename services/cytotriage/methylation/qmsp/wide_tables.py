"""Tables with a row for each sample, or each of its replicates, and a column of Ct values for each marker."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from cytotriage.methylation.qmsp.long_tables import label, omitted_rows, parse_or_blank, quantities_of, role_of
from cytotriage.methylation.qmsp.plate import MAX_WELLS, ReadOptions, Well
from cytotriage.methylation.qmsp.sheets import HEADINGS, column_for, headings
from cytotriage.methylation.qmsp.spellings import NoCt, read_ct, read_position, reference_spellings
from cytotriage.tables import Column, Table
from cytotriage.tables.damage import undated
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.words import squeeze

_AFFIXES = re.compile(r"^C[tq][ _.]+|[ _.]+\(?C[tq]\)?$", re.IGNORECASE)
_REPLICATE = re.compile(r"[ _.\-]+\(?rep(licate)?[ _.]?\d\)?$", re.IGNORECASE)
_RENAMED_COPY = re.compile(r"\.\d$")  # as R and pandas make a repeated heading unique
_NOT_A_MARKER = re.compile(r"AGE.*|BMI|.*DATE|ROW|NO|NR|NUMBER|INDEX|BATCH|HPV.*|CIN.*|OUTCOME|HISTOLOGY|CYTOLOGY")
_LOWEST_USUAL_CT = 10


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
    others = {squeeze(name) for field in HEADINGS for name in headings(field, options.columns)}
    wanted = set(map(squeeze, [*reference_spellings(reference_gene), *options.markers]))
    known = {*table.header}
    for column in table.columns():
        heading = column.name
        original = _RENAMED_COPY.sub("", heading)
        is_copy = original in known and heading not in options.markers
        marker = _AFFIXES.sub("", _REPLICATE.sub("", original if is_copy else heading))
        if not marker or squeeze(heading) in others:
            continue
        is_candidate = not options.markers and not _NOT_A_MARKER.fullmatch(squeeze(marker))
        if squeeze(marker) in wanted or (is_candidate and _looks_like_cts(column, options)):
            column.heading(undated)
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
                balance += 2 if ct >= _LOWEST_USUAL_CT else -1
            elif ct is NoCt.NOT_AMPLIFIED and not text.isdigit():
                balance += 1
    return balance > 0
