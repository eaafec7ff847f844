"""Sends slides to the API of `serve` or of a cluster, with a token."""

import os
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import google_crc32c
import requests

from cytotriage.apps.uploader.payload import Payload
from cytotriage.apps.uploader.resuming import Session, send_resumably
from cytotriage.common.errors import TransientError, require
from cytotriage.common.phrases import printable
from cytotriage.runtime.storage.manifest import MANIFESTS, SLIDES
from cytotriage.runtime.storage.uploads import SESSION_HEADER, Chunk, SessionLostError, Upload, UploadProgress
from cytotriage.runtime.urls import require_secure_url

TOKEN_VARIABLE = "CYTOTRIAGE_TOKEN"
"""There is no option for the token, since other accounts can read a command line."""
_TIMEOUTS_S = 20, 120  # a server that stores in a folder reads the whole file before it answers the last chunk
_MAX_MESSAGE_LENGTH = 300


class ServerDestination:
    def __init__(self, url: str) -> None:
        require_secure_url(url, "--server")
        self._url, parts = url.rstrip("/"), urlsplit(url)
        is_bare = self._url.lower() == f"{parts.scheme}://{parts.netloc}".lower() and "@" not in url
        require(is_bare, "--server must be the dashboard's address alone, such as https://cytotriage.example.org.")
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        is_token = self._token and self._token.isascii() and self._token.isprintable()
        require(is_token, f"Set {TOKEN_VARIABLE} to a token from `cytotriage access token`, of the role agent.")
        self._http = requests.Session()
        self._http.auth = self._authorise  # requests would let a .netrc file replace a plain header

    def identify(self) -> str:
        return self._url.lower()

    def user(self) -> dict[str, Any]:
        """Returns the name and the roles of the token's user."""
        return dict(self._call("POST", "/cytotriage.v1.AccessService/GetSession", "user", json={})[0])

    def create(self, name: str, content: bytes) -> None:
        if name.startswith(MANIFESTS):
            self._call("PUT", f"/uploads/{name.removeprefix(MANIFESTS)}", "scan_id", data=content)
        else:
            self._call("POST", "/uploads/heartbeats", data=content)

    def upload(self, name: str, payload: Payload, session: Session) -> None:
        send_resumably(self, name, payload, session)

    def start_upload(self, upload: Upload) -> str | None:
        session: str | None = self._call("POST", _path(upload), "session", params=_parameters(upload))[0]
        return session

    def continue_upload(self, upload: Upload, session: str, chunk: Chunk) -> UploadProgress:
        parameters = _parameters(upload) | {"start": chunk.start, "chunk_crc32c": google_crc32c.value(chunk.content)}
        body, headers = chunk.open() if chunk.content else b"", {SESSION_HEADER: session}
        fields = UploadProgress._fields
        return UploadProgress(*self._call("PUT", _path(upload), *fields, params=parameters, data=body, headers=headers))

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _call(self, verb: str, path: str, *fields: str, **options: Any) -> list[Any]:
        """Returns these fields of the reply. Without them it fails, so a proxy's page never passes for success."""
        try:
            reply = self._http.request(verb, self._url + path, timeout=_TIMEOUTS_S, allow_redirects=False, **options)
        except requests.exceptions.SSLError as error:
            fix = "If its certificate is from a private authority, set REQUESTS_CA_BUNDLE."
            raise TransientError(
                f"No secure connection to {self._url} could be made ({_cause(error)}). {fix}"
            ) from None
        except OSError as error:
            raise TransientError(f"The server {self._url} cannot be reached ({_cause(error)}).") from None
        status = reply.status_code
        try:
            if status == HTTPStatus.OK:
                return [*map(dict(reply.json()).__getitem__, fields)]
            cause = printable(str(reply.json()["message"])[:_MAX_MESSAGE_LENGTH])
        except (LookupError, TypeError, ValueError):
            cause = "The answer is not cytotriage's. Check the address, and any proxy on the way."
        if status == HTTPStatus.UNAUTHORIZED:
            cause = f"The token in {TOKEN_VARIABLE} is wrong, expired or revoked."
        kind = SessionLostError if status == HTTPStatus.CONFLICT else TransientError
        raise kind(f"The server {self._url} answered HTTP {status}. {cause}")


def _cause(error: BaseException) -> str:
    """Returns the system's own words, such as "Connection refused". requests wraps them in several errors."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return printable(str(getattr(error, "strerror", None) or error)[:_MAX_MESSAGE_LENGTH])


def _path(upload: Upload) -> str:
    return f"/uploads/{upload.name.removeprefix(SLIDES)}"


def _parameters(upload: Upload) -> dict[str, int]:
    return {"size_bytes": upload.size_bytes, "crc32c": upload.crc32c}
