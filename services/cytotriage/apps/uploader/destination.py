"""Where slides are sent: the interface, and the local data folder. `bucket_destination` adds Cloud Storage."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from cytotriage.apps.uploader.payload import Payload


class Session(NamedTuple):
    """Reads and saves the URL of one object's resumable upload."""

    read: Callable[[], str | None]
    save: Callable[[str | None], None]


class Destination(Protocol):
    """Storage for uploads. Names are random, so an existing object is ours. Failures are TransientErrors."""

    def identify(self) -> str:
        """Returns an id of this storage, under which the journal records what was sent to it."""

    def create(self, name: str, content: bytes) -> None: ...

    def upload(self, name: str, payload: Payload, session: Session) -> None:
        """Uploads one file. The object appears complete or not at all."""
