"""Checks the rights on the Cloud Storage buckets. Its one test object is deleted again."""

from contextlib import suppress

from google.api_core.exceptions import Forbidden, NotFound

from cytotriage.cli.doctor import Diagnoses, Diagnosis
from cytotriage.runtime.settings import Connections
from cytotriage.runtime.storage.bucket_store import RETRY_AND_TIMEOUT, BucketStore
from cytotriage.runtime.storage.manifest import HEARTBEATS, new_id


def uploader_rights(bucket: str) -> Diagnoses:
    rights = _rights(bucket)
    if "create" in rights:
        yield Diagnosis("ok", f"This identity can create objects in {bucket}.")
    else:
        fix = "Grant it roles/storage.objectCreator."
        yield Diagnosis("fault", f"This identity cannot create objects in {bucket}. {fix}")
    if spare := sorted(rights - {"create"}):
        fix = "Leave it only roles/storage.objectCreator, so that a stolen key exposes no slide."
        yield Diagnosis("warning", f"It can also {', '.join(spare)} objects. {fix}")


def slide_bucket(connections: Connections) -> Diagnoses:
    connections.require("bucket")
    if lacking := sorted({"get", "list"} - _rights(connections.bucket)):
        fix = "Grant roles/storage.objectViewer."
        yield Diagnosis("fault", f"This identity cannot {' or '.join(lacking)} objects. {fix}")
    else:
        yield Diagnosis("ok", f"{connections.bucket} can be read.")
    store = BucketStore(connections.bucket)
    with store.translated(), suppress(NotFound):
        try:
            # A right on part of a bucket can only be tested by using it. No object has this random name.
            store.bucket.delete_blob(HEARTBEATS + new_id(), **RETRY_AND_TIMEOUT)
        except Forbidden:
            fix = f"The dispatcher's needs roles/storage.objectUser under {HEARTBEATS}."
            yield Diagnosis("warning", f"This identity cannot delete the uploaders' heartbeats. {fix}")


def work_bucket(connections: Connections) -> Diagnoses:
    connections.require("work_bucket")
    store, name = BucketStore(connections.work_bucket), f"doctor/{new_id()}"
    if _rights(connections.work_bucket) != {"create", "get", "list", "delete"}:
        yield Diagnosis("fault", "This identity lacks rights on it. Grant roles/storage.objectUser.")
        return
    store.create(name, b"test")
    store.read(name)
    store.delete(name)
    yield Diagnosis("ok", f"An object was written to {connections.work_bucket}, read and deleted.")


def _rights(bucket: str) -> set[str]:
    store, prefix = BucketStore(bucket), "storage.objects."
    with store.translated():
        asked = [prefix + right for right in ("create", "get", "list", "delete")]
        return {right.removeprefix(prefix) for right in store.bucket.test_iam_permissions(asked, **RETRY_AND_TIMEOUT)}
