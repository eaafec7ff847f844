"""Deletes removed slides from `DATA/incoming`, the watched folder that `serve` makes for itself."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import google_crc32c

from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import file_crc32c
from cytotriage.runtime.storage.mounts import mounted
from cytotriage.v1.upload_pb2 import SlideFile

_ANNOTATIONS = ".ndpa"  # NDP.view saves them under the slide's name


def own_incoming(data: DataFolder | None) -> Path | None:
    """Returns `DATA/incoming`, or None if it is a link or involves a mount, and so holds the scanner's own files."""
    if not data or data.incoming.is_symlink():
        return None
    folder = data.incoming.resolve()
    return None if any(point.is_relative_to(folder) for point in mounted()) else data.incoming


def delete_copies(incoming: Path, files: Sequence[SlideFile]) -> None:
    """Deletes each file in `incoming`, or any subfolder, that has the name and the checksum of one of `files`."""
    wanted = defaultdict(list)
    for file in files:
        wanted[PurePosixPath(file.name).name].append(file)
    found = [Path(folder, name) for folder, _, names in os.walk(incoming) for name in names if name in wanted]
    for path in found:
        if any(_is_copy(path, incoming, file) for file in wanted[path.name]):
            path.with_name(path.name + _ANNOTATIONS).unlink(missing_ok=True)
            path.unlink()
            with suppress(OSError):  # a folder may be named for the patient too
                for folder in path.relative_to(incoming).parents[:-1]:
                    (incoming / folder).rmdir()


def _is_copy(path: Path, incoming: Path, file: SlideFile) -> bool:
    status = path.lstat()
    if (status.st_size, status.st_dev) != (file.size_bytes, incoming.parent.stat().st_dev):  # or it is on a share
        return False
    if not path.as_posix().endswith(f"/{file.name}"):  # a MIRAX slide's parts have the same names as another's
        return False
    crc32c = 0
    for chunk in FolderStore(path.parent).stream(path.name):
        crc32c = google_crc32c.extend(crc32c, chunk)
    return crc32c == file_crc32c(file)
