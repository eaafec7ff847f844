"""Users, their roles, and their tokens, sign-in links and sessions."""

import hashlib
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.database import DAY_S, grouped, lock
from cytotriage.cases.db.review_tables import Credential, User
from cytotriage.common.errors import Refusal, RefusedError, require

SESSION_S = 12 * 3600
SECRET_PREFIX = "cyt_"
MAX_TOKEN_DAYS = 3650
ANONYMOUS = "not signed in:"
"""The actor of a refused sign-in. No user's name has a colon."""
_USED_LINK_S = 120  # a mail program or a browser may fetch a link before its reader does
_MAX_NAME_LENGTH = 254
_MAX_PRINTED_LENGTH = 120
_IS_VALID = (
    (Credential.secret_sha256 == bindparam("sha256"))
    & (Credential.kind == bindparam("kind"))
    & (Credential.expires_at > bindparam("now"))
)
_HOLDER = select(User, Credential.id).join(Credential).where(_IS_VALID)  # built once, since every request asks


class Role(StrEnum):
    AGENT = "agent"
    REVIEWER = "reviewer"
    PATHOLOGIST = "pathologist"
    ADMIN = "admin"
    BLINDED = "blinded"
    """This role grants nothing, and keeps a reader in blinded mode."""


READERS = frozenset({Role.REVIEWER, Role.PATHOLOGIST})


class CredentialKind(StrEnum):
    TOKEN = "token"
    LINK = "link"
    SESSION = "session"


class SignedInBy(StrEnum):
    """How a session began. It is stored as the session's label."""

    PROVIDER = ""
    """With single sign-on, even a link's session has this label, so that it cannot set a password."""
    LINK = "link"
    PASSWORD = "password"


@dataclass(frozen=True)
class Person:
    name: str
    roles: frozenset[str]
    is_blinded: bool
    seen_at: float | None
    credential_id: int | None = None
    """The token or the session with which they came."""

    @classmethod
    def of(cls, user: User | None, credential_id: int | None = None) -> "Person | None":
        """Returns None if the user is unknown or has no role."""
        if not (user and (roles := frozenset(user.roles.split()))):
            return None
        return cls(user.name, roles, user.is_blinded or Role.BLINDED in roles, user.seen_at, credential_id)


def set_user(
    session: Session,
    actor: str,
    name: str,
    roles: Collection[str],
    version: int | None = None,
    *,
    full_name: str | None = None,
    title: str | None = None,
) -> User:
    """Adds or changes a user. If `version` is given it must be the user's own, or 0 for a new user."""
    given = {"full_name": full_name, "title": title}
    printed = {key: " ".join(text.split()) for key, text in given.items() if text is not None}
    is_printable = all(len(text) <= _MAX_PRINTED_LENGTH and text.isprintable() for text in printed.values())
    require(is_printable, f"A full name or a title has up to {_MAX_PRINTED_LENGTH} printable characters.")
    name = name.strip().lower()
    is_valid = 0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable() and ":" not in name
    require(is_valid, f"A name has 1 to {_MAX_NAME_LENGTH} printable characters, and no colon.")
    require({*roles} <= {*Role}, f"The roles are {', '.join(Role)}.")
    lock(session, "users")
    known = session.get(User, name)
    was, current = (known.roles, known.version) if known else (None, 0)
    if version == 0 and known:
        raise RefusedError(Refusal.CONFLICT, f"There is already a user {name}. Choose another name.")
    if version not in (None, current):
        raise RefusedError(Refusal.CONFLICT, f"The roles of {name} have changed since you saw them. Look again.")
    in_order = " ".join(role for role in Role if role in roles)
    user = session.merge(User(name=name, roles=in_order, version=current + 1, **printed))
    if not roles:
        user.password_hash = None
        session.execute(delete(Credential).filter_by(user=name))
    if not READERS.intersection(roles):
        session.execute(update(Case).filter_by(claimed_by=name).values(claimed_by=None, claimed_until=0))
    audit.record(session, actor, "set_user", None, None, user=name, roles=user.roles, was=was, **printed)
    return user


def find_user(session: Session, name: str) -> User:
    user = session.get(User, name.strip().lower())
    if not user or not user.roles:
        raise RefusedError(Refusal.NOT_FOUND, "There is no such user, or they have no role. Give them one first.")
    return user


def create_token(session: Session, actor: str, name: str, label: str, days: int) -> tuple[Credential, str]:
    limits = f"A token lasts 1 to {MAX_TOKEN_DAYS:,} days, and its label has up to {_MAX_NAME_LENGTH} characters."
    require(0 < days <= MAX_TOKEN_DAYS and len(label) <= _MAX_NAME_LENGTH, limits)
    token, secret = _issue(session, find_user(session, name).name, CredentialKind.TOKEN, days * DAY_S, label)
    audit.record(session, actor, "create_token", user=token.user, token=token.id, label=label)
    return token, secret


def revoke_token(session: Session, actor: str, token_id: int) -> None:
    if not (token := session.scalar(select(Credential).filter_by(id=token_id, kind=CredentialKind.TOKEN))):
        raise RefusedError(Refusal.NOT_FOUND, "There is no such token.")
    session.delete(token)
    audit.record(session, actor, "revoke_token", user=token.user, token=token_id, label=token.label)


def users_with_tokens(session: Session) -> list[tuple[User, list[Credential]]]:
    in_force = select(Credential).filter_by(kind=CredentialKind.TOKEN).where(Credential.expires_at > time.time())
    tokens = grouped(session.scalars(in_force.order_by(Credential.id)), "user")
    return [(user, tokens[user.name]) for user in session.scalars(select(User).order_by(User.name))]


def create_link(session: Session, actor: str, name: str, public_url: str) -> str:
    link, secret = _issue(session, find_user(session, name).name, CredentialKind.LINK, DAY_S)
    audit.record(session, actor, "create_sign_in_link", user=link.user)
    return f"{public_url.rstrip('/')}/sign-in?code={secret}"


def use_link(session: Session, secret: str) -> str | None:
    """Returns the name of the link's user, and makes the link expire soon. Returns None if it is not valid."""
    if not (link := _find(session, secret, CredentialKind.LINK)):
        return None
    link.expires_at = min(link.expires_at, time.time() + _USED_LINK_S)
    return link.user


def start_session(session: Session, name: str, way: SignedInBy) -> str | None:
    """Starts a browser session and returns its secret, or None if the user is unknown or has no role."""
    if not Person.of(session.get(User, name)):
        return None
    session.execute(delete(Credential).where(Credential.expires_at < time.time()))
    audit.record(session, name, "sign_in", by=way)
    return _issue(session, name, CredentialKind.SESSION, SESSION_S, way)[1]


def end_session(session: Session, secret: str) -> None:
    if ended := _find(session, secret, CredentialKind.SESSION):
        session.delete(ended)
        audit.record(session, ended.user, "sign_out")


def identify(session: Session, secret: str, kind: CredentialKind) -> Person | None:
    found = session.execute(_HOLDER, _parameters(secret, kind)).first()
    return Person.of(*found) if found else None


def _issue(
    session: Session, name: str, kind: CredentialKind, valid_s: float, label: str = ""
) -> tuple[Credential, str]:
    secret, now = SECRET_PREFIX + secrets.token_urlsafe(32), time.time()
    credential = Credential(
        user=name, kind=kind, secret_sha256=_hashed(secret), label=label, created_at=now, expires_at=now + valid_s
    )
    session.add(credential)
    session.flush()
    return credential, secret


def _find(session: Session, secret: str, kind: CredentialKind) -> Credential | None:
    return session.scalar(select(Credential).where(_IS_VALID), _parameters(secret, kind))


def _parameters(secret: str, kind: CredentialKind) -> dict[str, object]:
    return {"sha256": _hashed(secret), "kind": kind, "now": time.time()}


def _hashed(secret: str) -> str:
    """Hashes a secret. A fast hash is enough for 256 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
