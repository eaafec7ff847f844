"""The errors that callers handle. A worker retries a `TransientError`, but never a `RefusedError`."""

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
    """The input could not be reached just now, so a retry may succeed. The slide itself may be sound."""


def missing_extra_error(extra: str, what: str = "This") -> RefusedError:
    """Returns the error for an extra that is not installed, with the command that installs it.

    pip adds the extra to the installed package, whether that came from a clone, a wheel or a git URL.
    """
    command = f'{sys.executable} -m pip install "cytotriage[{extra}]"'
    return RefusedError(Refusal.BAD_INPUT, f"{what} needs the extra `{extra}`. Install it with: {command}")


def refusal(place: str, cause: str, reason: Refusal = Refusal.BAD_INPUT) -> RefusedError:
    return RefusedError(reason, f"{place}: {cause}")


def require(condition: object, message: str, reason: Refusal = Refusal.BAD_INPUT) -> None:
    if not condition:
        raise RefusedError(reason, message) from None
