"""Puts slides into a store as the manifest's schema describes, without an uploader and its waiting."""

import hashlib
import time

import google_crc32c

from cytotriage.runtime.storage.manifest import MANIFESTS, block_bytes_for, new_id, slide_object, to_json
from cytotriage.v1.upload_pb2 import Manifest, SlideFile


def manifest_of(*paths, **fields):
    contents = [path.read_bytes() for path in paths]
    step = block_bytes_for(sum(map(len, contents)))
    files = [
        SlideFile(
            name=path.relative_to(paths[0].parent).as_posix(),
            size_bytes=len(content),
            block_bytes=step,
            block_crc32c=b"".join(
                google_crc32c.value(content[at : at + step]).to_bytes(4) for at in range(0, len(content), step)
            ),
        )
        for path, content in zip(paths, contents, strict=True)
    ]
    usual = {"format_version": 1, "scanner": "test", "file": paths[0].name, "files": files}
    usual |= {"sha256": hashlib.sha256(b"".join(contents)).hexdigest(), "scanned_at": timestamp(time.time())}
    return Manifest(**usual | fields)


def timestamp(seconds):
    return {"seconds": int(seconds), "nanos": int(seconds % 1 * 1e9)}


def put_files(store, *paths):
    scan_id = new_id()
    for index, path in enumerate(paths):
        store.create(slide_object(scan_id, index), path.read_bytes())
    return scan_id


def put_slide(store, *paths, **fields):
    """Gives the scan's id."""
    scan_id = put_files(store, *paths)
    store.create(MANIFESTS + scan_id, to_json(manifest_of(*paths, **fields)))
    return scan_id
