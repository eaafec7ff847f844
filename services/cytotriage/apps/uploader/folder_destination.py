"""Copies slides into the data folder of a single machine."""

from collections.abc import Callable

from cytotriage.apps.uploader.destination import Session
from cytotriage.apps.uploader.payload import Payload
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import new_id

# Kept in the store, so that a moved folder keeps its id and an emptied folder gets a new one.
_STORE_ID = "store-id"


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
