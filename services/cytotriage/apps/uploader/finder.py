"""Finds the slides in the watched folder, and notices when a network share is not mounted."""

import errno
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cytotriage.apps.uploader.grouping import (
    FileHints,
    FileStamp,
    FolderListing,
    SlideFiles,
    group_folder,
    list_tree,
    read_hints,
    stamp_of,
)
from cytotriage.apps.uploader.journal import Journal, JournalError, UploadState, hashed_path
from cytotriage.runtime.storage import mounts


class SlideFinder:
    def __init__(self, root: Path, journal: Journal | None = None, on_step: Callable[[], None] = lambda: None) -> None:
        self._root, self._journal, self._on_step = root, journal, on_step
        self._hints = journal.read_contents() if journal else {}
        self._unsaved: set[str] = set()

    def find(self) -> tuple[list[SlideFiles], list[str]]:
        """Returns the slides, and the paths that could not be read. Raises OSError if the folder cannot be."""
        listing = list_tree(self._root, self._on_step)
        if "" in (unmounted := unmounted_folders(self._root, listing, self._journal)):
            raise OSError(errno.ENODEV, "Its share is not mounted")
        found = [slide for folder in listing.folders for slide in group_folder(listing, folder, self._hints_of)]
        if self._journal and (paths := self._unsaved.copy()):
            with suppress(JournalError):  # this cache only saves a later run from opening the files again
                self._journal.save_contents({path: self._hints[path] for path in paths})
                self._unsaved -= paths
        return found, listing.unreadable + unmounted

    def is_unchanged(self, slide: SlideFiles) -> bool:
        try:
            if any(stamp_of((self._root / path).stat()) != stamp for path, stamp in slide.files.items()):
                return False
            if not slide.may_gain_files:
                return True
            listing = FolderListing()
            subfolders = listing.add(self._root, slide.folder, self._on_step)
            if (own_folder := slide.path.rpartition(".")[0] + "/") in subfolders:
                listing.add(self._root, own_folder, self._on_step)
            return slide in group_folder(listing, slide.folder, self._hints_of)
        except FileNotFoundError:
            return False

    def _hints_of(self, path: str, stamp: FileStamp) -> FileHints:
        """Returns a file's hints. They are cached, so that only new and changed files are opened."""
        known = self._hints.get(path) or self._hints.get(hashed_path(path))
        known_stamp, hints = known or (None, FileHints())
        if known_stamp == stamp and (hints.is_certain or self._is_settled(path, stamp)):
            return hints
        self._on_step()
        fresh = read_hints(self._root / path)
        if (stamp, fresh) != (known_stamp, hints):
            self._hints[path] = stamp, fresh
            self._unsaved.add(path)
        return fresh

    def _is_settled(self, path: str, stamp: FileStamp) -> bool:
        return self._journal is not None and self._journal.standing({path: stamp}) is UploadState.SETTLED


def unmounted_folders(root: Path, listing: FolderListing, journal: Journal | None) -> list[str]:
    """Returns the empty folders whose share is not mounted, relative to `root`, which is itself "".

    A share is expected if /etc/fstab names it, or if it resources files before.
    The file system's type counts too, since a container's folder stays a mount point without the host's share.
    """
    root, present = root.resolve(), mounts.mounted()
    known = journal.mounts if journal else {}
    missing = mounts.unmounted(present) | {point for point, kind in known.items() if present.get(point) != kind}
    unmounted, in_use = [], {}
    for point in missing | present.keys():
        if journal and journal.path.is_relative_to(point):  # the journal is open, so its disk is there
            continue
        if (folder := _folder_at(point, root)) is None or folder not in listing.folders:
            continue
        has_files = any(files for name, files in listing.folders.items() if name.startswith(folder))
        if kind := (present if has_files else known).get(point):
            in_use[point] = kind
        if point in missing and not has_files:
            unmounted.append(folder)
    if journal and in_use != known:
        with suppress(JournalError):  # the next scan of the folder tries again
            journal.save_mounts(in_use)
    return sorted(unmounted)


def _folder_at(point: Path, root: Path) -> str | None:
    if root.is_relative_to(point):
        return ""
    return f"{point.relative_to(root).as_posix()}/" if point.is_relative_to(root) else None
