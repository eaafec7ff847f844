"""Where slides are sent."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from cytotriage.apps.uploader.payload import Payload


class Session(NamedTuple):
    """The journal's place for the address of one object's resumable upload."""

    read: Callable[[], str | None]
    save: Callable[[str | None], None]


class Destination(Protocol):
    """Names are random, so an object that exists already is this one. Every failure is a TransientError."""

    def identify(self) -> str:
        """Tells this storage from any other, so that a journal cannot mistake one for another."""

    def create(self, name: str, content: bytes) -> None: ...

    def upload(self, name: str, payload: Payload, session: Session) -> None:
        """The object appears whole or not at all."""
