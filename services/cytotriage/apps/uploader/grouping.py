"""Lists the files in the watched folder, and groups them into slides, finished or not.

Paths are relative to the folder, so that it may move or change its drive letter.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from cytotriage.common.errors import CytotriageError
from cytotriage.slides.formats.openslide_vendors import (
    KEY_FILE_SUFFIXES,
    TRESTLE_MACRO_SUFFIX,
    TRESTLE_SUFFIX,
    read_key_file,
)
from cytotriage.slides.formats.signatures import HEAD_BYTES, MIRAX_SUFFIX, SLIDE_SUFFIXES, is_dicom, is_junk
from cytotriage.slides.source import read_head

FileStamp: TypeAlias = tuple[int, int]
"""A file's size in bytes and mtime in ns. Only equality counts, since the share's clock may be wrong."""
UNKNOWN_SERIES = "?"
Files: TypeAlias = dict[str, FileStamp]
"""Stamps by path within the watched folder."""
# An unreadable DICOM file that is this much older or newer than a series is part of something else.
_SAME_SCAN_NS = 600 * 10**9


@dataclass
class FolderListing:
    """The files of each folder, with their stamps. A folder's path is empty or ends with a slash."""

    folders: dict[str, dict[str, FileStamp]] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    """Files and subfolders that are there, but could not be examined."""

    def add(self, root: Path, folder: str, on_step: Callable[[], None]) -> list[str]:
        """Lists one folder, and returns its subfolders."""
        files, subfolders = {}, []
        with os.scandir(root / folder) as entries:
            for entry in entries:
                on_step()
                if is_junk(entry.name):
                    continue
                try:
                    if entry.is_file():
                        files[entry.name] = stamp_of(entry.stat())
                    elif entry.is_dir():
                        subfolders.append(f"{folder}{entry.name}/")
                except FileNotFoundError:
                    continue
                except OSError:
                    self.unreadable.append(folder + entry.name)
        self.folders[folder] = files
        return subfolders


def stamp_of(status: os.stat_result) -> FileStamp:
    return status.st_size, status.st_mtime_ns


def list_tree(root: Path, on_step: Callable[[], None]) -> FolderListing:
    """Lists `root` and its subfolders without opening a file. Raises OSError if `root` cannot be listed."""
    listing = FolderListing()
    waiting, visited = sorted(listing.add(root, "", on_step)), {_identity(root)}
    for folder in waiting:
        try:
            # Links may form a loop. Going breadth first and in order finds each folder under the same name every time.
            if (identity := _identity(root / folder)) not in visited:
                visited.add(identity)
                waiting += sorted(listing.add(root, folder, on_step))
        except FileNotFoundError:
            continue
        except OSError:
            listing.unreadable.append(folder)
    return listing


def _identity(folder: Path) -> str:
    """Returns the real path, which identifies a folder. Some shares make up their inode numbers."""
    return os.path.realpath(folder)


class FileHints(NamedTuple):
    """What a file's first bytes say about which slide it belongs to."""

    series: str = ""
    """A DICOM file's series UID. UNKNOWN_SERIES if it is or may become DICOM, but cannot be read yet."""
    named_files: tuple[str, ...] = ()
    """The files that a VMS or VMU file lists."""
    is_certain: bool = True
    """False if reading the file again could tell more, even at the same size and mtime."""


def read_hints(path: Path) -> FileHints:
    suffix = path.suffix.lower()
    is_dicom_file = suffix == ".dcm"
    # Archives often name DICOM files by a number or a UID.
    may_be_dicom = is_dicom_file or not any(map(str.isalpha, suffix))
    try:
        if suffix in KEY_FILE_SUFFIXES:
            names = tuple(read_key_file(path))
            return FileHints(named_files=names, is_certain=bool(names))
        head = read_head(path, HEAD_BYTES)
        if is_dicom_file := is_dicom_file or is_dicom(head):
            from cytotriage.slides.formats.dicom_series import identify

            return FileHints(identify(path)[0] or UNKNOWN_SERIES)
        is_preallocated = len(head) == HEAD_BYTES and not any(head)
        return FileHints(UNKNOWN_SERIES, is_certain=False) if may_be_dicom and is_preallocated else FileHints()
    except (CytotriageError, OSError):
        return FileHints(UNKNOWN_SERIES if is_dicom_file or may_be_dicom else "", is_certain=False)


class SlideFiles(NamedTuple):
    """The files that seem to make up one slide. Two are equal only if none of the files has changed."""

    path: str
    """The file that gives the slide its name. In a DICOM series, that is the largest."""
    files: Files
    series: str = ""
    may_gain_files: bool = False
    unreadable_neighbours: tuple[tuple[str, FileStamp], ...] = ()
    """Unreadable DICOM files in the same folder, which may turn out to be part of the slide."""

    @property
    def folder(self) -> str:
        return self.path[: self.path.rfind("/") + 1]

    @property
    def key(self) -> str:
        """An id that stays the same while the slide is being written."""
        return f"{self.folder}\0{self.series}" if self.series else self.path

    @property
    def size_bytes(self) -> int:
        return sum(size_bytes for size_bytes, _ in self.files.values())

    @property
    def written_at_ns(self) -> int:
        return max(mtime_ns for _, mtime_ns in self.files.values())


def group_folder(
    listing: FolderListing, folder: str, hints_of: Callable[[str, FileStamp], FileHints]
) -> Iterator[SlideFiles]:
    names = listing.folders[folder]
    slides: list[tuple[str, str]] = []
    others: Files = {}
    for name, stamp in names.items():
        suffix = name[name.rfind(".") :].lower()
        if suffix in SLIDE_SUFFIXES:
            slides.append((name, suffix))
        else:
            others[folder + name] = stamp
    # Windows finds a file whatever the case of its letters.
    spellings = {path.lower(): path for path in others}
    for name, suffix in slides:
        path, stem = folder + name, folder + name[: -len(suffix)]
        files = {path: names[name]}
        if suffix == MIRAX_SUFFIX:
            files |= {f"{stem}/{part}": stamp for part, stamp in listing.folders.get(f"{stem}/", {}).items()}
            yield SlideFiles(path, files, may_gain_files=True)
            continue
        wanted = [stem + TRESTLE_MACRO_SUFFIX] if suffix == TRESTLE_SUFFIX else []
        if suffix in KEY_FILE_SUFFIXES:
            wanted = [folder + named for named in hints_of(path, names[name]).named_files]
        for other in wanted:
            if found := other if other in others else spellings.get(other.lower()):
                files[found] = others[found]
        yield SlideFiles(path, files, may_gain_files=suffix in KEY_FILE_SUFFIXES)
    yield from _group_series(others, hints_of)


def _group_series(files: Files, hints_of: Callable[[str, FileStamp], FileHints]) -> Iterator[SlideFiles]:
    by_series: defaultdict[str, Files] = defaultdict(dict)
    for path, stamp in files.items():
        if series := hints_of(path, stamp).series:
            by_series[series][path] = stamp
    unreadable = by_series.pop(UNKNOWN_SERIES, {})
    for path, stamp in unreadable.items():
        yield SlideFiles(path, {path: stamp})
    for series, members in by_series.items():
        times_ns = [mtime_ns for _, mtime_ns in members.values()]
        near = range(min(times_ns) - _SAME_SCAN_NS, max(times_ns) + _SAME_SCAN_NS + 1)
        unreadable_neighbours = tuple(sorted((path, stamp) for path, stamp in unreadable.items() if stamp[1] in near))
        _, largest = max((size_bytes, path) for path, (size_bytes, _) in members.items())
        yield SlideFiles(largest, members, series, may_gain_files=True, unreadable_neighbours=unreadable_neighbours)
