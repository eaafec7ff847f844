"""Passwords: setting one after a sign-in link, changing it, and checking it with a limit on guesses."""

import secrets
import time
from contextlib import suppress
from enum import StrEnum
from functools import cache
from unicodedata import normalize

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.database import Database, has_passed
from cytotriage.cases.db.review_tables import Credential, User
from cytotriage.cases.users import ANONYMOUS, CredentialKind, Person, SignedInBy, start_session
from cytotriage.common.errors import Refusal, require

MIN_LENGTH, MAX_LENGTH = 12, 128
FREE_TRIES = 5
"""After this many wrong passwords in a row, each further try must wait twice as long as the one before."""
_FIRST_WAIT_S, _LONGEST_WAIT_S = 60, 3600
_MAX_TRIES = 100  # NIST SP 800-63B's limit. After that, only a link helps
_SET_WITHIN_S = 3600
_MIN_STRENGTH, _RATED_LENGTH = 3, 72  # zxcvbn's score of 3 is 10^8 guesses. It rates no longer text
WRONG = (
    f"After {FREE_TRIES} wrong passwords, even the right one is refused for a minute, and then for longer. "
    "If you have forgotten it, ask an administrator for a new sign-in link."
)
_HASHER = PasswordHasher()  # argon2id, with RFC 9106's settings for 64 MiB


class PasswordStep(StrEnum):
    """What a session may do about its user's password."""

    NONE = ""
    SET = "set"
    """The session began with a link a short time ago, so the old password is not asked for."""
    CHANGE = "change"


def password_step(session: Session, person: Person) -> PasswordStep:
    current = session.get(Credential, person.credential_id) if person.credential_id else None
    if not current or current.kind != CredentialKind.SESSION or current.label == SignedInBy.PROVIDER:
        return PasswordStep.NONE
    if current.label == SignedInBy.LINK and not has_passed(
        current.created_at + _SET_WITHIN_S, time.time(), _SET_WITHIN_S
    ):
        return PasswordStep.SET
    return PasswordStep.CHANGE if session.get_one(User, person.name).password_hash else PasswordStep.NONE


def set_password(database: Database, person: Person, password: str, old_password: str) -> None:
    """Sets the caller's password, and ends their links and their other sessions."""
    with database.reading() as session:
        step, full_name = password_step(session, person), session.get_one(User, person.name).full_name
    fix = "Open a new sign-in link, and set it within an hour. With single sign-on there are no passwords."
    require(step, f"This sign-in cannot set a password. {fix}", Refusal.NOT_READY)
    _require_strong(password, [person.name, full_name, *full_name.split(), "cytotriage"])
    if step == PasswordStep.CHANGE:
        require(_matching_hash(database, person.name, old_password), f"The current password is wrong. {WRONG}")
    hashed = _HASHER.hash(_encoded(password))
    with database.writing() as session:
        user = _locked_user(session, person.name)
        require(password_step(session, person) == step, "Your sign-in has ended meanwhile.", Refusal.CONFLICT)
        assert user, "users are never deleted"
        user.password_hash, user.password_failures = hashed, 0
        session.get_one(Credential, person.credential_id).label = SignedInBy.PASSWORD
        others = Credential.kind != CredentialKind.TOKEN, Credential.id != person.credential_id
        session.execute(delete(Credential).filter_by(user=user.name).where(*others))
        audit.record(session, user.name, "set_password", by_link=step == PasswordStep.SET)


def sign_in(database: Database, name: str, password: str) -> str | None:
    """Starts a session and returns its secret, or None if the password is wrong or may not be tried yet."""
    if not (name.isprintable() and (hashed := _matching_hash(database, name, password))):
        return None
    with database.writing() as session:
        user = _locked_user(session, name)
        if not user or user.password_hash != hashed:  # it was reset while it was being checked
            return None
        user.password_failures = 0
        return start_session(session, name, SignedInBy.PASSWORD)


def _matching_hash(database: Database, name: str, password: str) -> str | None:
    """Returns the user's stored hash if the password is right.

    The try is counted before it is checked, so that tries at the same time, or on other replicas, gain nothing.
    """
    hashed = None
    with database.writing() as session:
        if (user := _locked_user(session, name)) and user.password_hash and _may_try(user):
            user.password_failures, user.password_tried_at = user.password_failures + 1, time.time()
            hashed, failures = user.password_hash, user.password_failures
    with suppress(VerificationError):
        # An unknown name takes as long as a known one.
        _HASHER.verify(hashed or _hash_of_nothing(), _encoded(password))
        return hashed
    if hashed:
        with database.writing() as session:
            audit.record(session, ANONYMOUS, "wrong_password", user=name, in_a_row=failures)
    return None


def _may_try(user: User) -> bool:
    if user.password_failures < FREE_TRIES:
        return True
    wait_s = min(_FIRST_WAIT_S * 2 ** (user.password_failures - FREE_TRIES), _LONGEST_WAIT_S)
    is_over: bool = has_passed((user.password_tried_at or 0) + wait_s, time.time(), wait_s)
    return is_over and user.password_failures < _MAX_TRIES


def _locked_user(session: Session, name: str) -> User | None:
    return session.scalar(select(User).filter_by(name=name).with_for_update(key_share=True))


def _require_strong(password: str, known_words: list[str]) -> None:
    from zxcvbn import zxcvbn  # its word lists take a while to load

    require(MIN_LENGTH <= len(password) <= MAX_LENGTH, f"A password has {MIN_LENGTH} to {MAX_LENGTH} characters.")
    strength = zxcvbn(password[:_RATED_LENGTH], known_words)["score"]
    require(strength >= _MIN_STRENGTH, "That password is too easy to guess. Try several unrelated words.")


def _encoded(password: str) -> bytes:
    """Normalises a password, since keyboards differ in how they type an accent."""
    return normalize("NFKC", password).encode()


@cache
def _hash_of_nothing() -> str:
    return _HASHER.hash(secrets.token_bytes())
