"""Reads a spreadsheet of the cases that a laboratory expects."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from cytotriage.cases.orders.details import merged
from cytotriage.cases.orders.sheet_details import detail_columns, read_details
from cytotriage.common.errors import require
from cytotriage.common.phrases import counted, first_few, printable, quoted
from cytotriage.lis.patients import are_different
from cytotriage.runtime.storage.manifest import MAX_ACCESSION_LENGTH, normal_accession
from cytotriage.tables import fold, is_missing, parse_table
from cytotriage.tables.column import Column
from cytotriage.tables.damage import require_not_date
from cytotriage.v1.orders_pb2 import OrderDetails

MAX_BYTES, MAX_ROWS = 10_000_000, 100_000
MAX_GENOTYPES_LENGTH = 200
NUMBER = ("", " number", " no", " nr", " #", " id")
ACCESSION = [f"{noun}{number}" for noun in ("accession", "case", "specimen", "sample", "lab") for number in NUMBER]
ACCESSION += ["barcode"]
_GENOTYPES = [f"{hpv}{noun}" for hpv in ("hpv ", "") for noun in ("genotype", "genotypes", "genotype(s)")]
_GENOTYPES += ["hpv type", "hpv types", "hpv result", "hpv", "hrhpv"]
YES_OR_NO = dict.fromkeys(("YES", "Y", "TRUE", "1", "1.0", "X", "JA", "OUI", "SI", "SÍ", "SÌ"), True)
YES_OR_NO |= dict.fromkeys(("NO", "N", "FALSE", "0", "0.0", "-", "NEIN", "NEE", "NEJ", "NEI", "NON"), False)
_URGENT = YES_OR_NO | dict.fromkeys(("URGENT", "STAT", "HIGH", "ASAP"), True)
_URGENT |= dict.fromkeys(("ROUTINE", "NORMAL", "LOW"), False)
_YES_NO_SUFFIXES = [f"{mark}{hint}" for mark in ("", "?") for hint in ("", " (y/n)", " (yes/no)", " y/n", " yes/no")]
_IS_URGENT = [
    f"{heading}{suffix}" for suffix in _YES_NO_SUFFIXES for heading in ("urgent", "is urgent", "urgency", "priority")
]
_SELF_HEADINGS = ("self collected", "self collection", "self sample", "self sampled")
_IS_SELF_COLLECTED = [f"{heading}{suffix}" for suffix in _YES_NO_SUFFIXES for heading in _SELF_HEADINGS]
_COLLECTION = ("collection", "collection method", "collected by", "sample type", "specimen type")
_SELF = re.compile(r"(HPV|VAGINAL|SWAB)*SELF(COLLECT(ED|ION)|SAMPL(ED|ING)|TAKEN)?(VAGINAL|SWAB|SAMPLE)*")
_WORDS_SHOWN = 5


@dataclass
class Order:
    """What a file or an order says of one case. An empty value leaves the case's own unchanged."""

    genotypes: list[str] = field(default_factory=list)
    is_urgent: bool | None = None
    is_self_collected: bool | None = None
    details: OrderDetails | None = None


def read_orders(content: bytes, file_name: str) -> tuple[dict[str, Order], list[str]]:
    """Returns the orders by accession, and notes on how the file was read."""
    name = printable(file_name[:255]) or "The file"
    table = parse_table(content, name, [ACCESSION], max_rows=MAX_ROWS, max_bytes=MAX_BYTES)
    table.require_no_hidden_rows()
    columns = {
        "Accessions": table.column(*ACCESSION),
        "HPV genotypes": table.find(*_GENOTYPES),
        "Urgency": table.find(*_IS_URGENT),
        "Self-collection": (yes_or_no := table.find(*_IS_SELF_COLLECTED)) or table.find(*_COLLECTION),
    }
    self_collection = partial(_is_self_collected, takes_yes=bool(yes_or_no))
    meanings: list[Callable[[str], object]] = [read_accession, _genotypes, _urgency, self_collection]
    parsed = (
        column.parse(meaning_of) if column else [None] * len(table)
        for column, meaning_of in zip(columns.values(), meanings, strict=True)
    )
    orders: dict[str, Order] = {}
    for accession, genotype, is_urgent, is_self_collected in zip(*parsed, strict=True):
        order = orders.setdefault(str(accession), Order())
        if genotype and genotype not in order.genotypes:
            order.genotypes.append(str(genotype))
        if is_urgent is not None:
            order.is_urgent = bool(order.is_urgent or is_urgent)
        if is_self_collected is not None:  # if its rows disagree, a slide is expected
            order.is_self_collected = bool(is_self_collected and order.is_self_collected is not False)
    require(orders, f"{name} has a header, but no case below it.")
    detailed, date_notes = detail_columns(table)
    _add_details(orders, table.column(*ACCESSION), read_details(detailed))
    columns |= detailed
    notes = [column_note(*each) for each in columns.items()] + date_notes
    if without_slide := sum(bool(order.is_self_collected) for order in orders.values()):
        notes.append(f"Self-collected, so to be signed without a slide: {counted(without_slide, 'case')}.")
    if collection := columns["Self-collection"]:
        notes += _unknown_words_note(collection, self_collection)
    listed = [*orders] if len(orders) <= 6 else [*[*orders][:3], "…", *[*orders][-3:]]
    notes.append(f"Read as: {', '.join(listed)}.")
    if unused := [each for each in table.header if each and each not in (c.name for c in columns.values() if c)]:
        notes.append(f"Not used: {', '.join(unused)}.")
    if skipped := len(table.skipped_lines):
        notes.append(f"Skipped {counted(skipped, 'row')} that held a header, a rule, a total or a footer.")
    if repeats := len(table) - len(orders):
        notes.append(f"{counted(repeats, 'row')} repeated an accession, and the genotypes were joined.")
    return orders, notes


def _add_details(orders: dict[str, Order], accessions: Column, rows: Iterable[OrderDetails]) -> None:
    for row, details in enumerate(rows):
        order = orders[read_accession(accessions.cells[row])]
        if order.details and are_different(order.details.patient, details.patient):
            raise accessions.refusal(row, "is on an earlier row with another patient.")
        if details.ByteSize():
            order.details = merged([order.details, details]) if order.details else details


def _unknown_words_note(column: Column, is_self_collected: Callable[[str], bool | None]) -> list[str]:
    words = {text for text in column.texts if is_self_collected(text) is False and YES_OR_NO.get(fold(text), True)}
    shown = first_few(sorted(words), _WORDS_SHOWN, quoted)
    return [f"Not taken to mean self-collected, so a slide is expected: {shown}."] if words else []


def column_note(what: str, column: Column | None) -> str:
    return f"{what}: {f'column “{column.name}”' if column else 'no column'}."


def read_accession(text: str) -> str:
    if is_missing(text) or not (accession := normal_accession(fold(require_not_date(text)))):
        raise ValueError(f"gives no accession. Each row needs one of up to {MAX_ACCESSION_LENGTH} characters.")
    return accession


def _genotypes(text: str) -> str:
    if len(text) > MAX_GENOTYPES_LENGTH:
        raise ValueError(f"is over {MAX_GENOTYPES_LENGTH} characters.")
    text = re.sub(r"\A(\d+)\.0+\Z", r"\1", text)  # a column of numbers with gaps is often saved as 16.0
    return "" if is_missing(text) else printable(" ".join(text.split()))


def _is_self_collected(text: str, *, takes_yes: bool) -> bool | None:
    """Returns whether the text says self-collected. Unknown words mean that a slide is expected, which is safe."""
    is_yes = takes_yes and YES_OR_NO.get(fold(text), False)
    return None if is_missing(text) else is_yes or bool(_SELF.fullmatch(re.sub(r"[\W_]", "", fold(text))))


def _urgency(text: str) -> bool | None:
    if not is_missing(text) and fold(text) not in _URGENT:
        raise ValueError("is not an urgency. Write yes or no.")
    return _URGENT.get(fold(text))
