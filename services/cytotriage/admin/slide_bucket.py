"""Lets a data folder keep its slides in a bucket, which then belongs to that folder alone."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from pathlib import Path

import google_crc32c

from cytotriage.common.errors import Refusal, require
from cytotriage.common.files import atomic_write, flush_to_disk
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import INBOX, MANIFESTS, SLIDES
from cytotriage.runtime.storage.opening import open_store
from cytotriage.runtime.storage.store import Store, StoredCopyError

OWNER = "data-folder-id"
"""The object that names the data folder to which a bucket belongs."""


def adopt_bucket(data: DataFolder, store: Store, *, is_live: bool) -> None:
    """Makes `store` the place of the data folder's slides. It must be empty, or this folder's already."""
    require(not _lies_in(data, store), f"{store.address} lies in the data folder. Give a --bucket outside it.")
    if _owner(store) is None:
        holds_slides = store.names(SLIDES, limit=1) or store.names(MANIFESTS, limit=1)
        require(not holds_slides, f"{store.address} holds other slides. Give an empty bucket.", Refusal.CONFLICT)
        fix = f"To change buckets, first copy every object to {store.address}."
        require(not data.bucket, f"The slides are in {data.bucket}. {fix}", Refusal.CONFLICT)
        store.create(OWNER, _id_of(data))
    else:  # a practice copy has its original's id, and could erase its original's slides
        require(is_live, f"{store.address} is in use. A practice copy needs an empty bucket.", Refusal.CONFLICT)
    require_own_bucket(data, store)
    with atomic_write(data.bucket_file) as file:
        file.write(f"{store.address}\n".encode())
        flush_to_disk(file)


def require_own_bucket(data: DataFolder, store: Store) -> None:
    """Refuses a bucket that is not this folder's. An erasure would find nothing in it, and seem to work."""
    fix = "Check its name, and AWS_ENDPOINT_URL if it is in S3."
    require(_owner(store) == _id_of(data), f"{store.address} is not the bucket of {data.root}. {fix}", Refusal.CONFLICT)


def move_slides(data: DataFolder, report: Callable[[int, int], None]) -> None:
    """Moves the slides that are still in the data folder to its bucket. It is safe to interrupt.

    `report` is called with the number of files moved so far, and the number in all.
    """
    folder, bucket = FolderStore(data.slides), open_store(data.bucket, is_in_use=True)
    if names := folder.names(SLIDES) + folder.names(MANIFESTS):
        require_own_bucket(data, bucket)
    for done, name in enumerate(names):
        report(done, len(names))
        bucket.copy_in(name, data.slides / name)
        copied, original = (reduce(google_crc32c.extend, each.stream(name), 0) for each in (bucket, folder))
        fix = "Delete it there, and start again."
        require(copied == original, f"{name} in {data.bucket} differs from the original. {fix}", Refusal.CONFLICT)
        folder.delete(name)
    folder.discard_unfinished(float("inf"))
    for prefix in SLIDES, INBOX:
        with suppress(FileNotFoundError):
            shutil.rmtree(data.slides / prefix)


def _lies_in(data: DataFolder, store: Store) -> bool:
    """The move would take each slide there for its own copy, and delete it. A link or a mount may hide the place."""
    if not isinstance(store, FolderStore):
        return False
    folder = Path(store.address).resolve()
    places = [*filter(Path.exists, (folder, *folder.parents))]
    return any(place.samefile(own) for own in filter(Path.exists, (data.root, data.slides)) for place in places)


def _id_of(data: DataFolder) -> bytes:
    return FolderStore(data.slides).identify().encode()


def _owner(store: Store) -> bytes | None:
    try:
        return store.read(OWNER)
    except StoredCopyError:
        return None
