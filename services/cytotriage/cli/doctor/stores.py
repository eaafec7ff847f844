"""Checks an S3 bucket or a shared folder by using it. `buckets` checks Cloud Storage, which can state its rights."""

from contextlib import suppress
from typing import TYPE_CHECKING, cast

from cytotriage.cli.doctor import Diagnoses, Diagnosis
from cytotriage.common.errors import TransientError
from cytotriage.runtime.settings import Connections, DataFolder
from cytotriage.runtime.storage.manifest import NOTICES, new_id
from cytotriage.runtime.storage.opening import open_store, open_store_of
from cytotriage.runtime.storage.store import Store, StoredCopyError
from cytotriage.runtime.urls import is_secure_url

if TYPE_CHECKING:
    from cytotriage.runtime.storage.s3_store import S3Store


def uploader_rights(bucket: str) -> Diagnoses:
    store, name = open_store(bucket), NOTICES + new_id()  # the dispatcher deletes a notice of no scan
    store.create(name, b"")
    store.names(NOTICES, limit=1)
    yield Diagnosis("ok", f"This identity can create and list objects in {bucket}.")
    yield from _encryption(store)
    with suppress(TransientError):
        store.read(name)
        yield Diagnosis("warning", "It can also read slides. A scanner's PC that uses --server needs no such right.")


def slide_bucket(connections: Connections) -> Diagnoses:
    store, name = open_store(connections.bucket), NOTICES + new_id()
    store.names(NOTICES, limit=1)
    with suppress(StoredCopyError):
        store.read(name)
    yield Diagnosis("ok", f"{connections.bucket} can be read.")
    yield from _encryption(store)
    try:
        store.delete(name)
    except TransientError as error:
        yield Diagnosis("warning", f"{error} The dispatcher must be able to delete the uploaders' heartbeats.")


def work_bucket(connections: Connections) -> Diagnoses:
    yield from _round_trip(open_store(connections.work_bucket))


def data_folders_bucket(data: DataFolder) -> Diagnoses:
    from cytotriage.admin.slide_bucket import require_own_bucket

    require_own_bucket(data, store := open_store_of(data))
    yield from _round_trip(store)
    yield from _encryption(store)


def _round_trip(store: Store) -> Diagnoses:
    store.create(name := f"doctor/{new_id()}", b"test")
    store.create(name, b"another")
    content = store.read(name)
    store.delete(name)
    if content == b"test":
        yield Diagnosis("ok", f"An object was written to {store.address}, read and deleted.")
    else:
        yield Diagnosis("fault", "The server replaced an object. It must support If-None-Match: upgrade it.")


def _encryption(store: Store) -> Diagnoses:
    if store.address.startswith("s3://") and not is_secure_url(cast("S3Store", store).client.meta.endpoint_url):
        yield Diagnosis("warning", "Slides cross the network unencrypted. Give AWS_ENDPOINT_URL an https:// address.")
