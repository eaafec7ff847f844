"""AccessService."""

from collections.abc import Iterable

from cytotriage.apps.api.context import Call
from cytotriage.apps.api.services.scans import MAX_SLIDE_BYTES
from cytotriage.apps.web.paging import page_size, read_token, row_id, split_page
from cytotriage.cases import audit, audit_search, users
from cytotriage.cases.db.review_tables import Credential, User
from cytotriage.cases.summaries import timestamp
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.common.version import __version__
from cytotriage.reports.notices import RESEARCH_USE
from cytotriage.runtime.settings import TOKEN_DAYS
from cytotriage.v1 import access_pb2 as pb


def get_session(call: Call, request: pb.GetSessionRequest) -> pb.GetSessionResponse:
    with call.lab.database.querying() as session:
        user = _user(session.get_one(User, call.person.name))
    return pb.GetSessionResponse(
        user=user,
        countersign_positives=call.lab.policy.countersign_positives,
        reread_share=call.lab.policy.reread_share,
        software_version=__version__,
        notice=RESEARCH_USE,
        max_slide_bytes=MAX_SLIDE_BYTES,
    )


def set_blinded(call: Call, request: pb.SetBlindedRequest) -> pb.SetBlindedResponse:
    is_free = users.Role.BLINDED not in call.person.roles
    require(is_free or request.blinded, "An administrator keeps you in blinded mode.", Refusal.NOT_READY)
    with call.lab.database.writing() as session:
        session.get_one(User, call.person.name).is_blinded = request.blinded
        audit.record(session, call.person.name, "set_blinded", blinded=request.blinded)
    return pb.SetBlindedResponse()


def list_users(call: Call, request: pb.ListUsersRequest) -> pb.ListUsersResponse:
    with call.lab.database.querying() as session:
        return pb.ListUsersResponse(users=(_user(*each) for each in users.users_with_tokens(session)))


def set_user(call: Call, request: pb.SetUserRequest) -> pb.SetUserResponse:
    with call.lab.database.writing() as session:
        user = users.set_user(session, call.person.name, request.name, request.roles, request.version)
        if user.name == call.person.name and users.Role.ADMIN not in request.roles:
            raise RefusedError(Refusal.NOT_READY, "You would lock yourself out. Have another admin do it.")
    return pb.SetUserResponse(user=_user(user))


def create_token(call: Call, request: pb.CreateTokenRequest) -> pb.CreateTokenResponse:
    with call.lab.database.writing() as session:
        days = request.valid_days or TOKEN_DAYS
        token, secret = users.create_token(session, call.person.name, request.user, request.label, days)
    return pb.CreateTokenResponse(token=_token(token), secret=secret)


def revoke_token(call: Call, request: pb.RevokeTokenRequest) -> pb.RevokeTokenResponse:
    with call.lab.database.writing() as session:
        users.revoke_token(session, call.person.name, request.id)
    return pb.RevokeTokenResponse()


def create_sign_in_link(call: Call, request: pb.CreateSignInLinkRequest) -> pb.CreateSignInLinkResponse:
    with call.lab.database.writing() as session:
        url = users.create_link(session, call.person.name, request.user, call.lab.public_url)
    return pb.CreateSignInLinkResponse(url=url)


def list_audit_events(call: Call, request: pb.ListAuditEventsRequest) -> pb.ListAuditEventsResponse:
    size, (before_id,) = page_size(request.page_size), read_token(request.page_token, row_id) or (None,)
    call.audit_view("view_audit")
    with call.lab.database.querying() as session:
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
    )


def _token(token: Credential) -> pb.Token:
    return pb.Token(
        id=token.id, label=token.label, created_at=timestamp(token.created_at), expires_at=timestamp(token.expires_at)
    )
