"""Imports the cases that a laboratory expects, from a spreadsheet."""

import hashlib
import re
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case, Status
from cytotriage.cases.db.database import Database, batches, insert_into
from cytotriage.cases.plates.case_results import SELF_COLLECTED
from cytotriage.cases.staining.controls import hold_controls_named
from cytotriage.cases.status import locked, rank_of, refresh_cases
from cytotriage.common.errors import Refusal, require
from cytotriage.common.phrases import counted, first_few, printable, quoted
from cytotriage.runtime.storage.manifest import MAX_ACCESSION_LENGTH, normal_accession
from cytotriage.tables import fold, is_missing, parse_table
from cytotriage.tables.column import Column
from cytotriage.tables.damage import require_not_date
from cytotriage.v1.cases_pb2 import CaseChange, ImportCasesRequest, ImportCasesResponse

MAX_BYTES, MAX_ROWS = 10_000_000, 100_000
_MAX_GENOTYPES_LENGTH = 200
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
_SHOWN_FIELDS = {"hpv_genotypes": "hpv_genotypes", "is_urgent": "urgent", "no_slide_reason": "self_collected"}
"""The name that a preview gives each column of `Case`."""
_CHANGED_SINCE = "A case in this file has changed since the preview. Preview the file again."
_WORDS_SHOWN = 5


@dataclass
class Order:
    """What a file or an order says of one case. An empty value leaves the case's own unchanged."""

    genotypes: list[str] = field(default_factory=list)
    is_urgent: bool | None = None
    is_self_collected: bool | None = None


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
    notes = [column_note(*each) for each in columns.items()]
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


def _unknown_words_note(column: Column, is_self_collected: Callable[[str], bool | None]) -> list[str]:
    words = {text for text in column.texts if is_self_collected(text) is False and YES_OR_NO.get(fold(text), True)}
    shown = first_few(sorted(words), _WORDS_SHOWN, quoted)
    return [f"Not taken to mean self-collected, so a slide is expected: {shown}."] if words else []


def column_note(what: str, column: Column | None) -> str:
    return f"{what}: {f'column “{column.name}”' if column else 'no column'}."


def import_sheet(database: Database, actor: str, request: ImportCasesRequest) -> ImportCasesResponse:
    """Imports a spreadsheet, or previews it. A signed case changes only after a preview, and with a reason."""
    orders, notes = read_orders(request.content, request.file_name)
    with database.writing() as session:
        audit.record(session, actor, "import", rows=len(orders), dry_run=request.dry_run)
    reason = request.reason.strip()
    run = partial(import_orders, actor=actor, orders=orders, keeps_signed=not reason)
    if reason:
        audit.require_reason(reason)
        require(request.version or request.dry_run, "To change signed cases, give the version of a preview.")
    if request.dry_run:
        reply = run(database.reading, dry_run=True)
    elif request.version:
        preview = run(database.reading, dry_run=True)
        require(preview.version == request.version, _CHANGED_SINCE, Refusal.CONFLICT)
        reply = run(database.writing, dry_run=False, reason=reason, shown=_change_keys(preview.changes))
    else:
        reply = run(database.writing, dry_run=False)
    reply.notes.extend(notes)
    return reply


def import_orders(
    transaction: Callable[[], AbstractContextManager[Session]],
    actor: str,
    orders: dict[str, Order],
    *,
    dry_run: bool,
    keeps_signed: bool = False,
    reason: str = "",
    shown: set[bytes] | None = None,
) -> ImportCasesResponse:
    """Adds and updates cases in batches, so that readers can go on signing. Repeating it completes a partial import.

    With `shown`, it refuses any change that the preview did not show.
    """
    reply = ImportCasesResponse()
    for accessions in batches(sorted(orders)):
        some = {accession: orders[accession] for accession in accessions}
        with transaction() as session:
            imported = {*session.scalars(select(Case.accession).where(Case.accession.in_(some), Case.is_imported))}
            new = {*some} - imported - {*session.scalars(select(Case.accession).where(Case.accession.in_(some)))}
            if not dry_run:
                hold_controls_named(session, {*some} - imported)
            if new and not dry_run:
                new = _add(session, actor, {accession: some[accession] for accession in sorted(new)})
            known = select(Case).where(Case.accession.in_({*some} - new)).order_by(Case.id)
            updates = {}
            for case in session.scalars(known if dry_run else locked(known)).all():
                values = _new_values(some[case.accession], case)
                reply.changes.extend(changes := _changes_in_words(case, values))
                require(shown is None or _change_keys(changes) <= shown, _CHANGED_SINCE, Refusal.CONFLICT)
                if changes and keeps_signed and case.last_signer:
                    reply.kept += 1
                elif values:
                    updates[case] = values
            if updates and not dry_run:
                _update(session, actor, updates, reason)
        reply.added += len(new)
        reply.updated += len(updates)
    reply.unchanged = len(orders) - reply.added - reply.updated - reply.kept
    reply.version = hashlib.sha256(b"".join(sorted(_change_keys(reply.changes)))).hexdigest()
    return reply


def _add(session: Session, actor: str, orders: dict[str, Order]) -> set[str]:
    """Adds the cases and returns their accessions, without any that a scan has made meanwhile."""
    now, blank = time.time(), Case(hpv_genotypes="")
    ranks = {
        is_urgent: rank_of(Case(status=Status.AWAITING_SCAN, status_at=now, is_urgent=is_urgent), now)
        for is_urgent in (False, True)
    }
    rows = [
        {
            "accession": accession,
            "status": Status.AWAITING_PLATE if order.is_self_collected else Status.AWAITING_SCAN,
            "is_methylation_only": bool(order.is_self_collected),
            "is_imported": True,
            "status_at": now,
            "ordered_at": now,
            "rank": ranks[bool(order.is_urgent)],
        }
        | _column_values(order, blank)
        for accession, order in orders.items()
    ]
    adding = insert_into(session, Case).on_conflict_do_nothing().returning(Case.id, Case.accession)
    added = session.execute(adding, rows).all()
    details = {case_id: _column_values(orders[accession], blank) for case_id, accession in added}
    audit.record_each(session, actor, "import_add", details)
    return {accession for _, accession in added}


def _new_values(order: Order, case: Case) -> dict[str, Any]:
    wanted = _column_values(order, case) | {"is_imported": True, "is_expected": True}
    return {name: value for name, value in wanted.items() if getattr(case, name) != value}


def _changes_in_words(case: Case, values: dict[str, Any]) -> list[CaseChange]:
    def in_words(column: str, value: object) -> str:
        return str(value) if column == "hpv_genotypes" else "yes" if value else "no"

    return [
        CaseChange(
            accession=case.accession,
            field=name,
            old_value=in_words(column, getattr(case, column)),
            new_value=in_words(column, values[column]),
            signed=bool(case.last_signer),
        )
        for column, name in _SHOWN_FIELDS.items()
        if column in values
    ]


def _change_keys(changes: Iterable[CaseChange]) -> set[bytes]:
    return {each.SerializeToString(deterministic=True) for each in changes}


def _update(session: Session, actor: str, updates: dict[Case, dict[str, Any]], reason: str) -> None:
    details, stale_ids = {}, []
    for case, values in updates.items():
        was = {name: getattr(case, name) for name in _SHOWN_FIELDS if name in values}
        details[case.id] = values | {"was": was} | ({"reason": reason} if reason and case.last_signer else {})
        if was or case.status in (Status.EMPTY, Status.NOT_ORDERED):
            stale_ids.append(case.id)  # its version changes too, so nobody signs a value that they did not see
        for name, value in values.items():
            setattr(case, name, value)
        case.ordered_at = case.ordered_at or time.time()
    refresh_cases(session, stale_ids)
    audit.record_each(session, actor, "import_update", details)


def _column_values(order: Order, case: Case) -> dict[str, Any]:
    return {
        "hpv_genotypes": ", ".join(order.genotypes)[:_MAX_GENOTYPES_LENGTH] or case.hpv_genotypes,
        "is_urgent": bool(case.is_urgent if order.is_urgent is None else order.is_urgent),
        "no_slide_reason": _no_slide_reason(order, case),
    }


def _no_slide_reason(order: Order, case: Case) -> str | None:
    """Returns why the case will have no slide. An import never overwrites a reason that a person gave."""
    if order.is_self_collected is None or case.no_slide_reason not in (None, SELF_COLLECTED):
        return case.no_slide_reason
    return SELF_COLLECTED if order.is_self_collected else None


def read_accession(text: str) -> str:
    if is_missing(text) or not (accession := normal_accession(fold(require_not_date(text)))):
        raise ValueError(f"gives no accession. Each row needs one of up to {MAX_ACCESSION_LENGTH} characters.")
    return accession


def _genotypes(text: str) -> str:
    if len(text) > _MAX_GENOTYPES_LENGTH:
        raise ValueError(f"is over {_MAX_GENOTYPES_LENGTH} characters.")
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
