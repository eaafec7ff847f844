"""The errors that every format shares. None names the file, since a name may identify a patient."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from cytotriage.common.errors import CytotriageError, Refusal, RefusedError, TransientError


def truncated(evidence: str) -> RefusedError:
    message = f"The file is truncated or still being written: {evidence}. Wait for it to finish, or copy it again."
    return RefusedError(Refusal.TRUNCATED, message)


def corrupt(evidence: str) -> RefusedError:
    return RefusedError(Refusal.CORRUPT, f"The file is damaged: {evidence}. Copy or scan it again.")


def unsupported(feature: str, fix: str = "Export the scan as 8-bit RGB with JPEG compression.") -> RefusedError:
    return RefusedError(Refusal.UNSUPPORTED, f"The slide uses {feature}, which is not supported. {fix}")


def several_images() -> RefusedError:
    problem = "The slide holds several scanned areas or images, and only one could be read."
    return RefusedError(Refusal.UNSUPPORTED, f"{problem} Export each scanned area by itself, or scan them as one.")


def describe_os_error(error: OSError) -> RefusedError | TransientError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return RefusedError(Refusal.NOT_FOUND, "There is no such file. Check the path.")
    if isinstance(error, PermissionError) or error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
        return RefusedError(Refusal.UNREADABLE, f"The file cannot be opened ({error.strerror}). Check its access.")
    return unreachable(error)


def unreachable(error: OSError) -> TransientError:
    cause = os.strerror(error.errno) if error.errno else type(error).__name__
    return TransientError(f"The slide's storage did not answer ({cause}). Try again.")


@contextmanager
def refusing_malformed_headers() -> Iterator[None]:
    """Turns a parser's errors into refusals. Parsers raise any type on bad input, and may quote names."""
    try:
        yield
    except CytotriageError:
        raise
    except Exception as error:
        # pydicom raises OSError for bad input too, but without a number.
        if isinstance(error, OSError) and error.errno:
            raise describe_os_error(error) from None
        raise corrupt(f"its header cannot be understood ({type(error).__name__})") from None
