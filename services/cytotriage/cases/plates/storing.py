"""Stores scored plates, and tracks their positives that are not attached to a case."""

import hashlib
import time
from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.database import lock
from cytotriage.cases.db.plate_tables import Attachment, PlatePositive, StoredPlate
from cytotriage.cases.status import lock_cases, refresh_cases
from cytotriage.cases.summaries import timestamp
from cytotriage.common.calls import Call
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import quoted
from cytotriage.runtime.storage.manifest import normal_accession
from cytotriage.tables import fold, is_missing
from cytotriage.tables.damage import require_intact
from cytotriage.v1.methylation_pb2 import MethylationModel, PlateSummary, ScoredPlate

DEMO_PREFIX = "DEMO-"


def store(session: Session, actor: str, summary: PlateSummary, plate: ScoredPlate) -> tuple[int, bool]:
    """Stores a plate, and returns its id and whether it is new. The file's name plays no part in that."""
    content = ScoredPlate(readings_sha256=plate.readings_sha256, samples=plate.samples)
    digest = hashlib.sha256(summary.model.digest.encode() + content.SerializeToString(deterministic=True)).hexdigest()
    lock_readings(session, plate.readings_sha256)
    if plate_id := session.scalar(select(StoredPlate.id).filter_by(digest=digest)):
        return plate_id, False
    positives = {accession_of(each.score.sample) for each in plate.samples if each.score.call == Call.POSITIVE}
    positives = {each for each in positives if may_attach(summary.model, each)}
    # Locked before the clock is read, so that a signature either sees the plate or is older than it.
    case_ids = [case.id for case in lock_cases(session, Case.accession.in_(positives))]
    summary.MergeFrom(PlateSummary(uploaded_by=actor, uploaded_at=timestamp(time.time()), samples=len(plate.samples)))
    row = StoredPlate(digest=digest, readings=plate.readings_sha256, summary=summary.SerializeToString())
    row.scored = plate.SerializeToString()
    session.add(row)
    session.flush()
    session.add_all(PlatePositive(accession=each, plate_id=row.id) for each in positives)
    refresh_cases(session, case_ids)
    audit.record(session, actor, "upload_plate", plate=row.id, model=summary.model.digest, sha256=plate.file_sha256)
    return row.id, True


def lock_readings(session: Session, readings: str) -> None:
    """Locks every plate that holds these Ct values, whatever it calls the samples. Take it before any case's row."""
    lock(session, f"readings {readings}")


def follow_corrections(session: Session, actor: str, readings: str) -> set[str]:
    """Marks the positives whose wells now count for another case, and unmarks the rest. Returns their accessions.

    Such a positive was typed under the wrong accession, and a corrected plate has been attached. Only a later plate
    corrects one: if an earlier plate holds the wells, that may be the misnamed one, and the right case must be warned.
    """
    rows = session.scalars(select(PlatePositive).join(StoredPlate).where(StoredPlate.readings == readings)).all()
    attached = select(Attachment.wells, Attachment.plate_id, Case.accession).filter_by(readings=readings)
    not_withdrawn = session.execute(attached.filter_by(withdrawal=None).join(Case))
    owners = {well: each for each in not_withdrawn for well in each.wells.split()}
    wells_of = {
        (plate_id, accession_of(sample.score.sample)): sample.wells
        for plate_id in {row.plate_id for row in rows}
        for sample in ScoredPlate.FromString(session.get_one(StoredPlate, plate_id).scored).samples
    }
    changed = set()
    for row in rows:
        its_owners = [owners.get(well) for well in wells_of.get((row.plate_id, row.accession), ())]
        is_corrected = bool(its_owners) and all(
            each and each.plate_id > row.plate_id and each.accession != row.accession for each in its_owners
        )
        if is_corrected != row.is_corrected:
            row.is_corrected = is_corrected
            changed.add(row.accession)
            action = "correct_positive" if is_corrected else "restore_positive"
            audit.record(session, actor, action, _case_id(session, row.accession), plate=row.plate_id)
    return changed


def dismiss_positive(session: Session, actor: str, plate_id: int, sample: str, reason: str) -> None:
    audit.require_reason(reason)
    lock_readings(session, find_plate(session, plate_id)[1].readings_sha256)
    if not (row := session.get(PlatePositive, (accession_of(sample), plate_id))):
        raise RefusedError(Refusal.NOT_FOUND, f"The plate has no positive for {quoted(sample)}.")
    case_id = _case_id(session, row.accession)
    if session.scalar(select(Attachment.id).filter_by(plate_id=plate_id, case_id=case_id, withdrawal=None)):
        raise RefusedError(Refusal.CONFLICT, "The result has been attached. If it is wrong, withdraw it.")
    row.is_dismissed = True
    refresh_cases(session, [case_id])
    audit.record(session, actor, "dismiss_positive", case_id, plate=plate_id, reason=reason.strip())


def _case_id(session: Session, accession: str) -> int | None:
    return session.scalar(select(Case.id).filter_by(accession=accession))


def has_any(session: Session) -> bool:
    return session.scalar(select(StoredPlate.id).limit(1)) is not None


def find_plate(session: Session, plate_id: int) -> tuple[PlateSummary, ScoredPlate]:
    if not (row := session.get(StoredPlate, plate_id)):
        raise RefusedError(Refusal.NOT_FOUND, "There is no such plate.")
    return _summaries(session, [row])[0], ScoredPlate.FromString(row.scored)


def page(session: Session, size: int, before_id: int | None) -> list[PlateSummary]:
    query = select(StoredPlate) if before_id is None else select(StoredPlate).where(StoredPlate.id < before_id)
    return _summaries(session, session.scalars(query.order_by(StoredPlate.id.desc()).limit(size)).all())


def accession_of(sample: str) -> str:
    """Returns the accession that a sample's name gives, or "". One that looks like a date may still have a case."""
    try:
        return "" if is_missing(sample) else normal_accession(fold(require_intact(sample)))
    except ValueError:
        return ""


def may_attach(model: MethylationModel, accession: str) -> bool:
    return not model.simulated or accession.startswith(DEMO_PREFIX)


def _summaries(session: Session, rows: Sequence[StoredPlate]) -> list[PlateSummary]:
    not_withdrawn = Attachment.plate_id.in_([row.id for row in rows]), Attachment.withdrawal.is_(None)
    counts = select(Attachment.plate_id, func.count()).where(*not_withdrawn).group_by(Attachment.plate_id)
    attached = dict(session.execute(counts).all())
    summaries = [PlateSummary.FromString(row.summary) for row in rows]
    for summary, row in zip(summaries, rows, strict=True):
        summary.id, summary.attached = row.id, attached.get(row.id, 0)
    return summaries
