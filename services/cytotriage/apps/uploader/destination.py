"""Where slides are sent: the interface, a bucket or shared folder, and the data folder of `serve`."""

from collections.abc import Callable
from typing import Protocol

from cytotriage.apps.uploader.payload import Payload
from cytotriage.apps.uploader.resuming import Session, send_resumably
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import create_with_notice
from cytotriage.runtime.storage.store import Store


class Destination(Protocol):
    """Storage for uploads. Names are random, so an existing object is ours. Failures are TransientErrors."""

    def identify(self) -> str:
        """Returns an id of this storage, under which the journal records what was sent to it."""

    def create(self, name: str, content: bytes) -> None:
        """Sends a manifest or a heartbeat."""

    def upload(self, name: str, payload: Payload, session: Session) -> None:
        """Uploads one file. The object appears complete or not at all."""


class StoreDestination:
    """A bucket or a shared folder. It reads no slide there, and replaces and deletes nothing."""

    def __init__(self, store: Store, identity: str = "") -> None:
        self._store, self._identity = store, identity

    def identify(self) -> str:
        return self._identity or self._store.identify()

    def create(self, name: str, content: bytes) -> None:
        create_with_notice(self._store, name, content)

    def upload(self, name: str, payload: Payload, session: Session) -> None:
        send_resumably(self._store, name, payload, session)


class FolderDestination:
    """The data folder of `serve`. A copy within one machine is quick, so it starts afresh and leaves nothing behind."""

    def __init__(self, store: FolderStore, on_created: Callable[[str], None]) -> None:
        """`on_created` is called with each finished object's name, from any thread, perhaps more than once."""
        self._store, self._on_created = store, on_created

    def identify(self) -> str:
        return self._store.identify()

    def create(self, name: str, content: bytes) -> None:
        self._store.create(name, content)
        self._on_created(name)

    def upload(self, name: str, payload: Payload, session: Session) -> None:
        self._store.create_from(name, payload.pieces())
        self._on_created(name)
