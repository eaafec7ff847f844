"""Redacts accessions in data that no single case owns: plates, receipts and other cases' audit events."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from google.protobuf.message import Message
from sqlalchemy import Text, cast, or_, select, update
from sqlalchemy.orm import Session

from cytotriage.cases.db.lab_tables import Receipt, StoredPlate
from cytotriage.cases.db.review_tables import AuditEvent
from cytotriage.cases.plates.stored_plates import accession_of
from cytotriage.cases.removals import ListPlace
from cytotriage.common.identifiers import ANY_DASH, plain_hyphens
from cytotriage.v1.methylation_pb2 import PlateSummary, ScoredPlate

REDACTED = "[erased]"
_FREE_TEXT = ("reason", "listed", "label")
"""The keys of an audit event's detail that may hold free text or accessions."""
_STREAMED = {"yield_per": 200}


def pattern_of(names: Collection[str]) -> re.Pattern[str]:
    """Returns a pattern that matches any of the names as a whole word, so that C26-1 is not found in C26-12."""
    any_name = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True))) or "(?!)"
    any_name = any_name.replace(r"\-", ANY_DASH)  # as typed in a reason, or stored before dashes were made plain
    return re.compile(rf"(?<![^\W_])(?:{any_name})(?![^\W_])", re.IGNORECASE)


def plates_naming(session: Session, accessions: Collection[str]) -> Iterator[tuple[int, ScoredPlate, set[str]]]:
    """Yields each plate that holds one of the accessions: its id, the plate, and the matching sample names."""
    for plate_id, scored in session.execute(select(StoredPlate.id, StoredPlate.scored), execution_options=_STREAMED):
        plate = ScoredPlate.FromString(scored)
        names = {well.sample for run in plate.runs for well in run.wells} | {s.score.sample for s in plate.samples}
        if named := {name for name in names if accession_of(name) in accessions}:
            yield plate_id, plate, named


def on_later_plates(session: Session, accessions: Collection[str], since: float) -> set[str]:
    """Returns the accessions that are on a plate uploaded at or after `since`."""
    rows = session.execute(select(StoredPlate.id, StoredPlate.summary))
    uploaded_at = {key: PlateSummary.FromString(summary).uploaded_at for key, summary in rows}
    later = {key for key, at in uploaded_at.items() if at.ToMicroseconds() >= since * 1e6}
    plates = plates_naming(session, accessions)
    return {accession_of(name) for plate_id, _, names in plates if plate_id in later for name in names}


def accessions_in(session: Session, wells: Mapping[str, Collection[str]]) -> set[str]:
    """Returns the accessions of the samples in these wells. `wells` is keyed by the plate's digest."""
    plates = session.execute(select(StoredPlate.digest, StoredPlate.scored).where(StoredPlate.digest.in_(wells)))
    return {
        accession_of(sample.score.sample)
        for digest, scored in plates
        for sample in ScoredPlate.FromString(scored).samples
        if sample.wells and {*sample.wells} <= {*wells[digest]}
    }


def accessions_listed_at(session: Session, places: Collection[ListPlace]) -> set[str]:
    """Returns the accessions at these positions in audit events. Skips lists that this database does not have."""
    found = set()
    for place in places:
        event = session.get(AuditEvent, place.event_id)
        listed = [*event.detail.get("listed", ())] if event and event.at == place.event_at else []
        if len(listed) == place.length and not listed[place.index].startswith(REDACTED):
            found.add(plain_hyphens(listed[place.index]))
    return found


def clear_plates(session: Session, accessions: Collection[str]) -> dict[str, list[str]]:
    """Removes the samples, and returns their wells by plate digest. The digest stays, so a re-upload adds nothing."""
    cleared = {}
    for plate_id, plate, names in [*plates_naming(session, accessions)]:
        row = session.get_one(StoredPlate, plate_id)
        summary, samples = PlateSummary.FromString(row.summary), [*plate.samples]
        cleared[row.digest] = [well for each in samples if each.score.sample in names for well in each.wells]
        del plate.samples[:]
        plate.samples.extend(each for each in samples if each.score.sample not in names)
        for run in plate.runs:
            wells = [*run.wells]
            del run.wells[:]
            run.wells.extend(well for well in wells if well.sample not in names)
        summary.samples, pattern = len(plate.samples), pattern_of(names)
        for message in summary, plate:
            _redact_words(message, pattern)
        row.summary, row.scored = summary.SerializeToString(), plate.SerializeToString()
    return cleared


def clear_receipts(session: Session, pattern: re.Pattern[str]) -> None:
    """Redacts HL7 message ids that hold an accession. The fingerprint stays, so a repeated message is ignored."""
    rows = session.execute(select(Receipt.fingerprint, Receipt.control_id), execution_options=_STREAMED)
    if cleared := [{"fingerprint": key, "control_id": REDACTED} for key, text in rows if pattern.search(text)]:
        session.execute(update(Receipt), cleared)


def redacted_events(session: Session, pattern: re.Pattern[str]) -> tuple[list[dict[str, Any]], list[ListPlace]]:
    """Returns the id and redacted detail of each matching event, and the position of each match in a run's list."""
    has_words = or_(*(cast(AuditEvent.detail, Text).contains(f'"{key}"') for key in _FREE_TEXT))
    events = select(AuditEvent.id, AuditEvent.at, AuditEvent.detail).where(has_words)
    changed, places = [], []
    for event_id, at, detail in session.execute(events, execution_options=_STREAMED):
        redacted = detail | {key: _redacted(detail[key], pattern) for key in _FREE_TEXT if key in detail}
        if redacted != detail:
            changed.append({"id": event_id, "detail": redacted})
            listed = detail.get("listed", ())
            indices = (index for index, accession in enumerate(listed) if pattern.fullmatch(accession))
            places += [ListPlace(event_id, at, len(listed), index) for index in indices]
    return changed, places


def _redacted(words: str | dict[str, Any], pattern: re.Pattern[str]) -> object:
    if isinstance(words, str):
        return pattern.sub(REDACTED, words)
    # The order is kept, because the ledger of removals refers to an accession by its position in the list.
    return {f"{REDACTED} {i}" if pattern.fullmatch(key) else key: words[key] for i, key in enumerate(words)}


def _redact_words(message: Message, pattern: re.Pattern[str]) -> None:
    """Redacts the messages, file names and run names in a protobuf message.

    Other fields are left alone. Otherwise, erasing a sample named "1" would also change well "0:1" and sample "1-2".
    """
    for field, value in message.ListFields():
        if field.name in ("message", "file_name") or field.full_name.endswith("PlateRun.name"):
            setattr(message, field.name, pattern.sub(REDACTED, value))
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            for each in value if field.is_repeated else [value]:
                _redact_words(each, pattern)
