"""Signs a case, and releases its report once every signature that it needs is there."""

import secrets
import time
from dataclasses import replace

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from cytotriage.cases import audit, restores
from cytotriage.cases.db.case_tables import Status
from cytotriage.cases.db.database import DAY_S
from cytotriage.cases.db.plate_tables import PlatePositive
from cytotriage.cases.db.review_tables import Announcement, Signature, User, Verdict, VerdictValue
from cytotriage.cases.plates.case_results import result_of
from cytotriage.cases.review.blockers import SigningState, Step
from cytotriage.cases.review.worklist import require_unclaimed, require_within_limit
from cytotriage.cases.status import find_case, refresh_cases
from cytotriage.cases.summaries import scan_summaries, signature_summary, timestamp
from cytotriage.cases.users import READERS, Person, Role
from cytotriage.common.calls import CALLS, Call
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.common.version import __version__
from cytotriage.reports.notices import REPORT_NOTICE
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from cytotriage.v1.cases_pb2 import Draft, Report, ReportReleased, SignCaseRequest

ACTIONS = ("rescan", "restain")
MAX_COMMENT_LENGTH = 2000
_AT_WORK_FOR_S = 30 * DAY_S


def sign(session: Session, person: Person, request: SignCaseRequest, policy: SignOutPolicy) -> Signature:
    _require_well_formed(request)
    case = find_case(session, request.case_id, for_changing=True)
    reading = SigningState.of(session, case, person)
    first_scan_at = min((scan.received_at for scan in reading.evidence.scans), default=time.time())
    option = reading.option(request.call)
    signature = Signature(
        case_id=case.id,
        case_version=request.version,
        draft_digest=option.draft.digest,
        signer=person.name,
        step=reading.step,
        call=request.call,
        action=(request.action if request.HasField("action") else option.draft.action) or None,
        comment=request.comment.strip(),
        amendment_reason=request.amendment_reason.strip() if reading.step == Step.AMEND else "",
        is_blinded=person.is_blinded and not audit.has_seen_call(session, person.name, case.id, first_scan_at),
        signed_at=time.time(),
        machine_call=reading.evidence.call,
        evidence=reading.evidence.analysis_ids,
        controls=reading.evidence.controls,
        attachment_ids=reading.evidence.attachment_ids,
        is_methylation_only=reading.evidence.is_methylation_only,
    )
    if request.version != case.version:
        return _repeated(signature, request.draft_digest, reading)
    require_unclaimed(case, person.name)
    if signature.action and signature.is_methylation_only:
        raise RefusedError(Refusal.BAD_INPUT, "The case has no slide to rescan or restain.")
    if request.draft_digest not in ("", option.draft.digest):
        raise _conflict("What the report would say has changed")
    if option.obstacles:
        raise RefusedError(Refusal.NOT_READY, " ".join(option.obstacles))
    if _blinding_hides_cells(session, reading, request.call):
        message = "An earlier signer confirmed cells that blinded mode hides. Leave blinded mode."
        raise RefusedError(Refusal.NOT_READY, message)
    if option.needs_comment and not signature.comment:
        raise RefusedError(Refusal.NOT_READY, f"A comment is needed. {option.needs_comment}")
    require_within_limit(session, person, policy.max_slides_a_day, signature.evidence)
    if option.upholds_report and not signature.amendment_reason and signature.action == case.action:
        _require_all_seen(session, reading, request.call)
        signature.step, signature.outcome = Step.REREAD, Status.SIGNED
    elif reading.step == Step.AMEND and not signature.amendment_reason:
        why = reading.difference_from_report or "The case has a signed report."
        raise RefusedError(Refusal.NOT_READY, f"{why} Give the reason for amending it.")
    else:
        signature.outcome = _outcome(session, reading, request.call, policy)
        if signature.outcome == Status.SIGNED:
            _release(session, reading, signature, option.draft, policy)
    session.add(signature)
    session.flush()
    _mark_seen(session, reading, signature)
    case.claimed_by, case.claimed_until = None, 0
    refresh_cases(session, [case.id])
    audit.record(session, person.name, signature.step, case.id, call=request.call, then=signature.outcome)
    return signature


def find_report(session: Session, report_id: str) -> tuple[Report, str | None]:
    """Returns the report, and the id of the report that supersedes it, if one does."""
    if not (stored := session.scalar(select(Signature.report).filter_by(report_id=report_id))):
        raise RefusedError(Refusal.NOT_FOUND, "There is no such report.")
    report = Report.FromString(stored)
    released = select(Signature.report_id).where(Signature.case_id == report.case_id, Signature.report_id.is_not(None))
    latest = session.scalar(released.order_by(Signature.id.desc()).limit(1))
    return report, None if latest == report_id else latest


def _require_well_formed(request: SignCaseRequest) -> None:
    require(request.call in CALLS, f"The call must be one of {', '.join(CALLS)}.")
    require(request.action in ("", *ACTIONS), f"The action must be {' or '.join(ACTIONS)}.")
    require(
        not request.action or request.call != Call.NEGATIVE, "A slide that needs a rescan or restain is not negative."
    )
    longest = max(len(request.comment), len(request.amendment_reason))
    require(longest <= MAX_COMMENT_LENGTH, f"A comment or reason may have {MAX_COMMENT_LENGTH:,} characters.")


def _repeated(wanted: Signature, draft_digest: str, reading: SigningState) -> Signature:
    """The stored signature, if this is the same request again after a lost reply. Otherwise a conflict."""
    if not (since := [each for each in reading.signatures if each.case_version >= wanted.case_version]):
        raise _conflict("This case's scans or results have changed")
    same = ("case_version", "signer", "call", "action", "comment")
    is_same = all(getattr(since[0], name) == getattr(wanted, name) for name in same)
    if is_same and draft_digest in ("", since[0].draft_digest):
        return since[0]
    raise _conflict(f"{since[-1].signer} has signed this case")


def _conflict(change: str) -> RefusedError:
    return RefusedError(Refusal.CONFLICT, f"{change} since you opened it. Yours is not signed: look at it again.")


def _mark_seen(session: Session, reading: SigningState, signature: Signature) -> None:
    """A confirmed cell or a positive plate that lacks this mark came after the signature, whatever the clock says."""
    analysis_ids = [each.id for each in reading.evidence.latest_analyses]
    cells = update(Verdict).where(Verdict.analysis_id.in_(analysis_ids), Verdict.verdict == VerdictValue.CONFIRMED)
    for rows in cells, update(PlatePositive).filter_by(accession=reading.case.accession):
        session.execute(rows.values(seen_by_signature_id=signature.id))


def _outcome(session: Session, reading: SigningState, call: str, policy: SignOutPolicy) -> Status:
    # Taking a positive back is as grave as giving one.
    is_grave = Call.POSITIVE in (call, *(each.call for each in (reading.released, *reading.unreleased) if each))
    if policy.countersign_positives and is_grave and Role.PATHOLOGIST not in reading.person.roles:
        return Status.TO_COUNTERSIGN
    is_first_negative = call == Call.NEGATIVE and reading.step in (Step.SIGN, Step.AMEND)
    if not is_first_negative or reading.evidence.is_methylation_only or not _has_a_colleague(session, reading.person):
        _require_all_seen(session, reading, call)
        return Status.SIGNED
    # Signing again does not draw again.
    was_drawn = any(each.outcome == Status.TO_REREAD for each in reading.unreleased)
    is_drawn = was_drawn or secrets.SystemRandom().random() < policy.reread_share
    return Status.TO_REREAD if is_drawn or _blinding_hides_doubt(session, reading) else Status.SIGNED


def _require_all_seen(session: Session, reading: SigningState, call: str) -> None:
    """Refuses the last signature on a negative if blinded mode hides something that the signer must judge."""
    if call == Call.NEGATIVE and _blinding_hides_doubt(session, reading):
        message = "There is more to judge than blinded mode shows, and nobody reads it after you. Leave blinded mode."
        raise RefusedError(Refusal.NOT_READY, message)


def _blinding_hides_doubt(session: Session, reading: SigningState) -> bool:
    return reading.person.is_blinded and _unblinded(session, reading).option(Call.NEGATIVE) != reading.option(
        Call.NEGATIVE
    )


def _blinding_hides_cells(session: Session, reading: SigningState, call: str) -> bool:
    """Whether the report would lose an earlier signer's cells, because this signer cannot see them."""
    if call == Call.NEGATIVE or not reading.person.is_blinded:
        return False
    return len(_unblinded(session, reading).confirmed) > len(reading.confirmed)


def _unblinded(session: Session, reading: SigningState) -> SigningState:
    return SigningState.of(session, reading.case, replace(reading.person, is_blinded=False))


def _has_a_colleague(session: Session, person: Person) -> bool:
    at_work = select(User.roles).where(User.name != person.name, User.seen_at > time.time() - _AT_WORK_FOR_S)
    return any(
        READERS & roles and Role.BLINDED not in roles for roles in map(set, map(str.split, session.scalars(at_work)))
    )


def _release(
    session: Session, reading: SigningState, signature: Signature, draft: Draft, policy: SignOutPolicy
) -> None:
    case, signature.report_id = reading.case, secrets.token_hex(16)
    number = 1 + sum(bool(each.report_id) for each in reading.signatures)
    signature.report = Report(
        id=signature.report_id,
        number=number,
        case_id=case.id,
        accession=case.accession,
        hpv_genotypes=draft.hpv_genotypes,
        signatures=map(signature_summary, [*reading.unreleased, signature]),
        call=signature.reported_call,
        action=signature.action,
        scans=scan_summaries(session, reading.evidence.scans, with_analyses=True),
        confirmed=draft.confirmed,
        confirmed_by_scan=draft.confirmed_by_scan,
        notice=REPORT_NOTICE,
        software_version=__version__,
        methylation=map(result_of, reading.evidence.methylation),
        methylation_call=case.methylation_call,
        methylation_only=signature.is_methylation_only,
        no_slide_reason=case.no_slide_reason if signature.is_methylation_only else None,
    ).SerializeToString()
    message = ReportReleased(
        report_id=signature.report_id,
        case_id=case.id,
        number=number,
        released_at=timestamp(signature.signed_at),
        methylation_only=signature.is_methylation_only or None,
    ).SerializeToString()
    state = restores.first_state(session, case, reading.evidence, reading.signatures)
    session.add_all(
        Announcement(
            channel=channel,
            case_id=case.id,
            report_id=signature.report_id,
            message=message,
            created_at=signature.signed_at,
            **state,
        )
        for channel in policy.channels
    )
