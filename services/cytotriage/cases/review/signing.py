"""Signs a case. The last signature that the case needs also stores its report and queues the announcements."""

import secrets
import time
from dataclasses import replace

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from cytotriage.cases import audit, restores
from cytotriage.cases.db.case_tables import Status
from cytotriage.cases.db.database import DAY_S
from cytotriage.cases.db.lab_tables import PlatePositive
from cytotriage.cases.db.review_tables import Signature, User, Verdict, VerdictValue
from cytotriage.cases.delivery import outbox
from cytotriage.cases.review.blockers import SigningState, Step
from cytotriage.cases.review.printing import ReportPrinter
from cytotriage.cases.review.worklist import require_unclaimed, require_within_limit
from cytotriage.cases.status import find_case, refresh_cases
from cytotriage.cases.summaries import signature_summary
from cytotriage.cases.users import READERS, Person, Role
from cytotriage.common.calls import CALLS, Call
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.common.version import __version__
from cytotriage.reports.case.profile import ReportProfile
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from cytotriage.v1.cases_pb2 import Report, SignCaseRequest
from cytotriage.v1.reports_pb2 import ReportPicture

ACTIONS = ("rescan", "restain")
MAX_COMMENT_LENGTH = 2000
_ACTIVE_WITHIN_S = 30 * DAY_S


def pictures_of_draft(session: Session, person: Person, request: SignCaseRequest) -> list[ReportPicture]:
    """Returns the pictures that the signature's report would have."""
    if request.call not in (Call.POSITIVE, Call.UNSATISFACTORY):
        return []
    state = SigningState.of(session, find_case(session, request.case_id), person, ReportProfile())
    return [picture for section in state.option(request.call).draft.sections for picture in section.pictures]


def sign(
    session: Session,
    person: Person,
    request: SignCaseRequest,
    policy: SignOutPolicy,
    printer: ReportPrinter | None = None,
) -> Signature:
    """Checks and stores a signature, releases the report if no other is needed, and updates the case's status."""
    _require_well_formed(request)
    case = find_case(session, request.case_id, for_changing=True)
    printer = printer or ReportPrinter()
    state = SigningState.of(session, case, person, printer.profile)
    first_scan_at = min((scan.received_at for scan in state.contents.scans), default=time.time())
    option = state.option(request.call)
    signature = Signature(
        case_id=case.id,
        case_version=request.version,
        draft_digest=option.draft.digest,
        signer=person.name,
        step=state.step,
        call=request.call,
        action=(request.action if request.HasField("action") else option.draft.action) or None,
        comment=request.comment.strip(),
        amendment_reason=request.amendment_reason.strip() if state.step == Step.AMEND else "",
        is_blinded=person.is_blinded and not audit.has_seen_call(session, person.name, case.id, first_scan_at),
        signed_at=time.time(),
        machine_call=state.contents.call,
        evidence=state.contents.analysis_ids,
        controls=state.contents.controls,
        attachment_ids=state.contents.attachment_ids,
        is_methylation_only=state.contents.is_methylation_only,
    )
    if request.version != case.version:
        return _stored_if_repeat(signature, request.draft_digest, state)
    require_unclaimed(case, person.name)
    require(not (signature.action and signature.is_methylation_only), "The case has no slide to rescan or restain.")
    if request.draft_digest not in ("", option.draft.digest):
        raise _conflict("What the report would say has changed")
    require(not option.obstacles, " ".join(option.obstacles), Refusal.NOT_READY)
    hidden = "An earlier signer confirmed cells that blinded mode hides. Leave blinded mode."
    require(not _blinding_hides_cells(session, state, request.call), hidden, Refusal.NOT_READY)
    if option.needs_comment:
        require(signature.comment, f"A comment is needed. {option.needs_comment}", Refusal.NOT_READY)
    require_within_limit(session, person, policy.max_slides_a_day, signature.evidence)
    if option.upholds_report and not signature.amendment_reason and signature.action == case.action:
        _require_all_seen(session, state, request.call)
        signature.step, signature.outcome = Step.REREAD, Status.SIGNED
    elif state.step == Step.AMEND and not signature.amendment_reason:
        why = state.difference_from_report or "The case has a signed report."
        raise RefusedError(Refusal.NOT_READY, f"{why} Give the reason for amending it.")
    else:
        signature.outcome = _outcome(session, state, request.call, policy)
        if signature.outcome == Status.SIGNED:
            _release(session, state, signature, policy, printer)
    session.add(signature)
    session.flush()
    _mark_seen(session, state, signature)
    case.claimed_by, case.claimed_until = None, 0
    refresh_cases(session, [case.id])
    audit.record(session, person.name, signature.step, case.id, call=request.call, then=signature.outcome)
    return signature


def _require_well_formed(request: SignCaseRequest) -> None:
    require(request.call in CALLS, f"The call must be one of {', '.join(CALLS)}.")
    require(request.action in ("", *ACTIONS), f"The action must be {' or '.join(ACTIONS)}.")
    if request.action:
        require(request.call != Call.NEGATIVE, "A slide that needs a rescan or restain is not negative.")
    longest = max(len(request.comment), len(request.amendment_reason))
    require(longest <= MAX_COMMENT_LENGTH, f"A comment or reason may have {MAX_COMMENT_LENGTH:,} characters.")


def _stored_if_repeat(wanted: Signature, draft_digest: str, state: SigningState) -> Signature:
    """Returns the stored signature if the request is a repeat after a lost reply. Otherwise raises a conflict."""
    if not (since := [each for each in state.signatures if each.case_version >= wanted.case_version]):
        raise _conflict("This case's scans or results have changed")
    same = ("case_version", "signer", "call", "action", "comment")
    is_same = all(getattr(since[0], name) == getattr(wanted, name) for name in same)
    if is_same and draft_digest in ("", since[0].draft_digest):
        return since[0]
    raise _conflict(f"{since[-1].signer} has signed this case")


def _conflict(change: str) -> RefusedError:
    return RefusedError(Refusal.CONFLICT, f"{change} since you opened it. Your call is not signed. Look again.")


def _mark_seen(session: Session, state: SigningState, signature: Signature) -> None:
    """Marks the confirmed cells and positive plates that the signer saw. Unmarked ones came later, by any clock."""
    analysis_ids = [each.id for each in state.contents.latest_analyses]
    cells = update(Verdict).where(Verdict.analysis_id.in_(analysis_ids), Verdict.verdict == VerdictValue.CONFIRMED)
    for rows in cells, update(PlatePositive).filter_by(accession=state.case.accession):
        session.execute(rows.values(seen_by_signature_id=signature.id))


def _outcome(session: Session, state: SigningState, call: str, policy: SignOutPolicy) -> Status:
    """Returns the status that the signature gives the case: signed, or waiting for a second signature."""
    # Taking a positive back needs a pathologist too.
    involves_positive = Call.POSITIVE in (call, *(each.call for each in (state.released, *state.unreleased) if each))
    if policy.countersign_positives and involves_positive and Role.PATHOLOGIST not in state.person.roles:
        return Status.TO_COUNTERSIGN
    is_first_negative = call == Call.NEGATIVE and state.step in (Step.SIGN, Step.AMEND)
    if not is_first_negative or state.contents.is_methylation_only or not _has_second_reader(session, state.person):
        _require_all_seen(session, state, call)
        return Status.SIGNED
    # A case that was drawn for a second reading stays drawn when it is signed again.
    was_drawn = any(each.outcome == Status.TO_REREAD for each in state.unreleased)
    is_drawn = was_drawn or secrets.SystemRandom().random() < policy.reread_share
    return Status.TO_REREAD if is_drawn or _blinding_hides_warning(session, state) else Status.SIGNED


def _require_all_seen(session: Session, state: SigningState, call: str) -> None:
    """Refuses the last signature on a negative if blinded mode hides something that the signer must judge."""
    if call == Call.NEGATIVE and _blinding_hides_warning(session, state):
        message = "There is more to judge than blinded mode shows, and nobody reads it after you. Leave blinded mode."
        raise RefusedError(Refusal.NOT_READY, message)


def _blinding_hides_warning(session: Session, state: SigningState) -> bool:
    if not state.person.is_blinded:
        return False
    return _unblinded(session, state).option(Call.NEGATIVE) != state.option(Call.NEGATIVE)


def _blinding_hides_cells(session: Session, state: SigningState, call: str) -> bool:
    """Returns whether the report would lose an earlier signer's cells, because blinded mode hides them."""
    if call == Call.NEGATIVE or not state.person.is_blinded:
        return False
    return len(_unblinded(session, state).confirmed) > len(state.confirmed)


def _unblinded(session: Session, state: SigningState) -> SigningState:
    return SigningState.of(session, state.case, replace(state.person, is_blinded=False), state.profile)


def _has_second_reader(session: Session, person: Person) -> bool:
    active = select(User.roles).where(User.name != person.name, User.seen_at > time.time() - _ACTIVE_WITHIN_S)
    role_sets = ({*roles.split()} for roles in session.scalars(active))
    return any(READERS & roles and Role.BLINDED not in roles for roles in role_sets)


def _release(
    session: Session, state: SigningState, signature: Signature, policy: SignOutPolicy, printer: ReportPrinter
) -> None:
    """Stores the report and its PDF on the signature, and queues its announcements."""
    report, signature.report_id = state.report(signature.call), secrets.token_hex(16)
    report.MergeFrom(Report(id=signature.report_id, action=signature.action))
    report.software_version, report.time_zone = __version__, policy.time_zone
    for each in *state.unreleased, signature:
        report.signatures.append(signature_summary(each))
        if user := session.get(User, each.signer):
            report.signatures[-1].signer_full_name, report.signatures[-1].signer_title = user.full_name, user.title
    signature.report, signature.pdf = report.SerializeToString(), printer.pdf(report)
    hold = restores.hold_after_restore(session, state.case, state.contents, state.signatures)
    outbox.add_announcements(session, signature, report.number, policy.channels, hold)
