"""Client options, timeouts and error messages for the HTTP requests that the API itself makes."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2

from cytotriage.common.errors import TransientError
from cytotriage.common.version import __version__
from cytotriage.runtime.logs import describe
from cytotriage.runtime.urls import is_https

logging.getLogger("httpx2").setLevel(logging.WARNING)  # it logs addresses, and a webhook's may be a credential


def client_options(url: str) -> dict[str, Any]:
    """Returns the options of an HTTP client. It has no timeout, so use it only inside `outbound_call`."""
    return {
        "follow_redirects": False,
        "timeout": None,
        "trust_env": is_https(url),  # plain HTTP is for loopback, and must not leave it through a proxy
        "headers": {"user-agent": f"cytotriage/{__version__}"},
    }


@asynccontextmanager
async def outbound_call(peer: str, timeout_s: float) -> AsyncIterator[None]:
    """Limits the time of a whole request, and turns its failure into a TransientError that omits the URL."""
    try:
        async with asyncio.timeout(timeout_s):
            yield
    except TimeoutError:
        raise TransientError(f"{peer} gave no answer within {timeout_s:g} s.") from None
    except httpx2.HTTPStatusError as error:
        raise TransientError(f"{peer} answered with status {error.response.status_code}.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise TransientError(f"{peer} cannot be reached ({_root_cause(error)}).") from None


def _root_cause(error: BaseException) -> str:
    if isinstance(error, ssl.SSLError):
        return f"TLS: {error.reason}"
    if isinstance(error, ConnectionError):
        return type(error).__name__  # asyncio puts the address into its text
    cause = error.__cause__ or error.__context__
    return _root_cause(cause) if cause else describe(error)
