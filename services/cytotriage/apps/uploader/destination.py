"""Where slides are sent: the interface, and the local data folder. `bucket_destination` adds Cloud Storage."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from cytotriage.apps.uploader.payload import Payload
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import new_id

# Kept in the store, so that a moved folder keeps its id and an emptied folder gets a new one.
_STORE_ID = "store-id"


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


class FolderDestination:
    def __init__(self, store: FolderStore, on_created: Callable[[str], None]) -> None:
        """`on_created` is called with each finished object's name, from any thread, perhaps more than once."""
        self._store, self._on_created = store, on_created

    def identify(self) -> str:
        self._store.create(_STORE_ID, new_id().encode())
        return f"folder {self._store.read(_STORE_ID).decode(errors='replace')}"

    def create(self, name: str, content: bytes) -> None:
        self._store.create(name, content)
        self._on_created(name)

    def upload(self, name: str, payload: Payload, session: Session) -> None:
        self._store.create_from(name, payload.pieces(0, payload.checksums.size_bytes))
        self._on_created(name)
