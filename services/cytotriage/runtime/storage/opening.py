"""Opens the store that a `--bucket` or `--work-bucket` option names."""

import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from cytotriage.common.errors import Refusal, RefusedError, missing_extra_error, require
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore, SharedFolderStore
from cytotriage.runtime.storage.manifest import MANIFESTS, SLIDES
from cytotriage.runtime.storage.store import Store


def open_store(address: str, *, is_in_use: bool = False) -> Store:
    """Opens `NAME` or `gs://NAME` in Cloud Storage, `s3://NAME`, or a folder's path. It makes no request.

    If a folder `is_in_use`, finding it empty means that it is not mounted.
    """
    if address.startswith("s3://"):
        if not find_spec("boto3"):
            raise missing_extra_error("s3", "An S3 bucket")
        from cytotriage.runtime.storage.s3_store import S3Store

        return S3Store(address)
    if is_cloud_storage(address):
        try:
            from cytotriage.runtime.storage.bucket_store import BucketStore
        except ImportError:
            raise missing_extra_error("upload", "A Cloud Storage bucket") from None
        return BucketStore(address)
    folder = Path(url2pathname(urlsplit(address).path) if address.startswith("file:///") else address)
    if not folder.is_absolute():
        forms = "Give NAME for Cloud Storage, s3://NAME, or a folder's absolute path."
        raise RefusedError(Refusal.BAD_INPUT, f"{address!r} is neither a bucket nor a folder. {forms}")
    return SharedFolderStore(folder, is_in_use=is_in_use)


def open_store_of(data: DataFolder) -> Store:
    """Opens the store of a data folder's slides, which is the folder itself or its bucket."""
    folder = FolderStore(data.slides)
    if not data.bucket:
        return folder
    unfinished = f"Some slides have not yet moved to {data.bucket}. Start `cytotriage serve`, which moves them."
    require(not (folder.names(MANIFESTS) or folder.names(SLIDES)), unfinished, Refusal.NOT_READY)
    return open_store(data.bucket, is_in_use=True)


def is_cloud_storage(address: str) -> bool:
    return address.startswith("gs://") or bool(re.fullmatch(r"[^/\\:]*/?", address) and address != "/")


def require_outside(store: Store, watched: Path) -> None:
    """Refuses a folder inside the watched one. Its own DICOM files would be uploaded again without end."""
    is_inside = isinstance(store, SharedFolderStore) and Path(store.address).is_relative_to(watched.absolute())
    require(not is_inside, f"{store.address} lies in the watched folder. Give a --bucket outside it.")
