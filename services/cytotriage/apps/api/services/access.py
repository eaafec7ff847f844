"""AccessService: the session, users, tokens and the audit trail."""

from collections.abc import Iterable

from cytotriage.apps.api.services import Context
from cytotriage.apps.api.services.scans import MAX_SLIDE_BYTES
from cytotriage.apps.web.paging import page_size, read_token, row_id, split_page
from cytotriage.cases import audit, audit_search, passwords, users
from cytotriage.cases.db.review_tables import Credential, User
from cytotriage.cases.orders import sheets
from cytotriage.cases.review import findings, signing
from cytotriage.cases.summaries import timestamp
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.common.version import __version__
from cytotriage.methylation.measurements import NOT_AMPLIFIED_DELTA_CT
from cytotriage.reports import pictures
from cytotriage.reports.case.wording import STEP_LABELS
from cytotriage.reports.notices import RESEARCH_USE
from cytotriage.reports.slide.places import CAUSES
from cytotriage.runtime.settings import TOKEN_DAYS
from cytotriage.slides import deep_zoom, limits
from cytotriage.study.programme.period import DEFAULT_WEEKS
from cytotriage.v1 import access_pb2 as pb

_CONSTANTS = pb.ServerConstants(
    cell_side_um=pictures.CELL_SIDE_UM,
    max_crop_side_um=pictures.MAX_SIDE_UM,
    max_crop_px=pictures.MAX_CROP_PX,
    tile_px=deep_zoom.TILE_PX,
    min_mpp=limits.MIN_MPP,
    max_mpp=limits.MAX_MPP,
    max_comment_length=signing.MAX_COMMENT_LENGTH,
    max_verdicts=findings.MAX_VERDICTS_A_CALL,
    max_import_bytes=sheets.MAX_BYTES,
    default_token_days=TOKEN_DAYS,
    default_quality_weeks=DEFAULT_WEEKS,
    not_amplified_delta_ct=NOT_AMPLIFIED_DELTA_CT,
    cause_labels=CAUSES,
    step_labels=STEP_LABELS,
    min_password_length=passwords.MIN_LENGTH,
)


def get_session(ctx: Context, request: pb.GetSessionRequest) -> pb.GetSessionResponse:
    with ctx.app.database.querying() as session:
        stored = session.get_one(User, ctx.person.name)
        user, password_step = _user(stored), passwords.password_step(session, ctx.person)
    return pb.GetSessionResponse(
        user=user,
        countersign_positives=ctx.app.policy.countersign_positives,
        reread_share=ctx.app.policy.reread_share,
        software_version=__version__,
        notice=RESEARCH_USE,
        max_slide_bytes=MAX_SLIDE_BYTES,
        constants=_CONSTANTS,
        password_step=password_step,
    )


def set_blinded(ctx: Context, request: pb.SetBlindedRequest) -> None:
    may_leave = users.Role.BLINDED not in ctx.person.roles
    require(may_leave or request.blinded, "An administrator keeps you in blinded mode.", Refusal.NOT_READY)
    with ctx.app.database.writing() as session:
        session.get_one(User, ctx.person.name).is_blinded = request.blinded
        audit.record(session, ctx.person.name, "set_blinded", blinded=request.blinded)


def set_password(ctx: Context, request: pb.SetPasswordRequest) -> None:
    passwords.set_password(ctx.app.database, ctx.person, request.password, request.old_password)


def list_users(ctx: Context, request: pb.ListUsersRequest) -> pb.ListUsersResponse:
    with ctx.app.database.querying() as session:
        return pb.ListUsersResponse(users=(_user(*each) for each in users.users_with_tokens(session)))


def set_user(ctx: Context, request: pb.SetUserRequest) -> pb.SetUserResponse:
    printed = {field.name: value for field, value in request.ListFields() if field.name in ("full_name", "title")}
    with ctx.app.database.writing() as session:
        user = users.set_user(session, ctx.person.name, request.name, request.roles, request.version, **printed)
        if user.name == ctx.person.name and users.Role.ADMIN not in request.roles:
            raise RefusedError(Refusal.NOT_READY, "You would lock yourself out. Have another admin do it.")
    return pb.SetUserResponse(user=_user(user))


def create_token(ctx: Context, request: pb.CreateTokenRequest) -> pb.CreateTokenResponse:
    with ctx.app.database.writing() as session:
        days = request.valid_days or TOKEN_DAYS
        token, secret = users.create_token(session, ctx.person.name, request.user, request.label, days)
    return pb.CreateTokenResponse(token=_token(token), secret=secret)


def revoke_token(ctx: Context, request: pb.RevokeTokenRequest) -> None:
    with ctx.app.database.writing() as session:
        users.revoke_token(session, ctx.person.name, request.id)


def create_sign_in_link(ctx: Context, request: pb.CreateSignInLinkRequest) -> pb.CreateSignInLinkResponse:
    with ctx.app.database.writing() as session:
        url = users.create_link(session, ctx.person.name, request.user, ctx.app.public_url)
    return pb.CreateSignInLinkResponse(url=url)


def list_audit_events(ctx: Context, request: pb.ListAuditEventsRequest) -> pb.ListAuditEventsResponse:
    size, (before_id,) = page_size(request.page_size), read_token(request.page_token, row_id) or (None,)
    ctx.audit_view("view_audit")
    with ctx.app.database.querying() as session:
        page, token = split_page(audit_search.page(session, size + 1, before_id, request), size, lambda row: row[:1])
    return pb.ListAuditEventsResponse(events=(event for _, event in page), next_page_token=token)


def _user(user: User, tokens: Iterable[Credential] = ()) -> pb.User:
    return pb.User(
        name=user.name,
        roles=user.roles.split(),
        blinded=user.is_blinded or users.Role.BLINDED in user.roles.split(),
        seen_at=timestamp(user.seen_at),
        tokens=map(_token, tokens),
        version=user.version,
        full_name=user.full_name,
        title=user.title,
        has_password=bool(user.password_hash),
    )


def _token(token: Credential) -> pb.Token:
    return pb.Token(
        id=token.id, label=token.label, created_at=timestamp(token.created_at), expires_at=timestamp(token.expires_at)
    )
