"""The errors that callers handle. A worker retries a transient one, and never a refusal."""

import sys
from enum import StrEnum


class Refusal(StrEnum):
    """Stable codes for `error.reason`."""

    NOT_FOUND = "not_found"
    UNREADABLE = "unreadable"
    EMPTY_FILE = "empty_file"
    NOT_A_SLIDE = "not_a_slide"
    TRUNCATED = "truncated"
    CORRUPT = "corrupt"
    UNSUPPORTED = "unsupported"
    TOO_LARGE = "too_large"
    MISSING_MPP = "missing_mpp"
    IMPLAUSIBLE_MPP = "implausible_mpp"
    BAD_MODEL = "bad_model"
    BAD_INPUT = "bad_input"
    CONFLICT = "conflict"
    NOT_READY = "not_ready"


class CytotriageError(Exception):
    """The base of every error that this package raises on purpose."""


class RefusedError(CytotriageError):
    """The input cannot give a result, and trying again will not change that."""

    def __init__(self, reason: Refusal, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class TransientError(CytotriageError):
    """The input could not be reached just now. It says nothing about the slide."""


def lacking_extra(extra: str, what: str = "This") -> RefusedError:
    """pip adds an extra to the package that is installed, whether that came from a clone, a wheel or a git URL."""
    command = f'{sys.executable} -m pip install "cytotriage[{extra}]"'
    return RefusedError(Refusal.BAD_INPUT, f"{what} needs the extra `{extra}`. Install it with: {command}")


def refusal(place: str, cause: str, reason: Refusal = Refusal.BAD_INPUT) -> RefusedError:
    return RefusedError(reason, f"{place}: {cause}")


def require(holds: object, message: str, reason: Refusal = Refusal.BAD_INPUT) -> None:
    if not holds:
        raise RefusedError(reason, message) from None
