"""Finds the parts of the watched folder that are empty only because their share is not mounted."""

from contextlib import suppress
from pathlib import Path

from cytotriage.apps.uploader.journal import Journal, JournalError
from cytotriage.apps.uploader.listing import FolderListing
from cytotriage.runtime.storage import mounts


def unmounted_folders(root: Path, listing: FolderListing, journal: Journal | None) -> list[str]:
    """Returns the empty folders whose share is not mounted, relative to `root`, which is itself "".

    A share is expected if /etc/fstab names it, or if it held files before.
    The file system's type counts too, since a container's folder stays a mount point when the host's share is away.
    """
    root, present = root.resolve(), mounts.mounted()
    known = journal.mounts if journal else {}
    missing = mounts.unmounted(present) | {point for point, kind in known.items() if present.get(point) != kind}
    away, in_use = [], {}
    for point in missing | present.keys():
        if journal and journal.path.is_relative_to(point):  # the journal is open, so its disk is there
            continue
        if (folder := _folder_at(point, root)) is None or folder not in listing.folders:
            continue
        has_files = any(files for name, files in listing.folders.items() if name.startswith(folder))
        if kind := (present if has_files else known).get(point):
            in_use[point] = kind
        if point in missing and not has_files:
            away.append(folder)
    if journal and in_use != known:
        with suppress(JournalError):  # it is tried again at the next look
            journal.save_mounts(in_use)
    return sorted(away)


def _folder_at(point: Path, root: Path) -> str | None:
    if root.is_relative_to(point):
        return ""
    return f"{point.relative_to(root).as_posix()}/" if point.is_relative_to(root) else None
