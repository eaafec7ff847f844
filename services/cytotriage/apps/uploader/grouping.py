"""Sorts a folder's files into slides, finished or not."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from cytotriage.apps.uploader.contents import UNKNOWN_SERIES, Contents
from cytotriage.apps.uploader.listing import FolderListing, Stamp
from cytotriage.slides.formats.openslide_vendors import (
    KEY_FILE_SUFFIXES,
    MIRAX_SUFFIX,
    TRESTLE_MACRO_SUFFIX,
    TRESTLE_SUFFIX,
)
from cytotriage.slides.formats.signatures import SLIDE_SUFFIXES

Files: TypeAlias = dict[str, Stamp]
"""By path within the watched folder."""

# An unreadable DICOM file that is this much older or newer than a series is part of something else.
_SAME_SCAN_NS = 600 * 10**9


class SlideFiles(NamedTuple):
    """The files that seem to make up one slide. Two are equal only if none of the files has changed."""

    path: str
    """Of the file that names the slide: in a DICOM series, the largest."""
    files: Files
    series: str = ""
    may_gain_files: bool = False
    suspects: tuple[tuple[str, Stamp], ...] = ()
    """Unreadable DICOM files beside it, which may turn out to be part of it."""

    @property
    def folder(self) -> str:
        return self.path[: self.path.rfind("/") + 1]

    @property
    def key(self) -> str:
        """Stays the same while the slide is written."""
        return f"{self.folder}\0{self.series}" if self.series else self.path

    @property
    def size_bytes(self) -> int:
        return sum(size_bytes for size_bytes, _ in self.files.values())

    @property
    def written_at_ns(self) -> int:
        return max(mtime_ns for _, mtime_ns in self.files.values())


def group_folder(
    listing: FolderListing, folder: str, contents_of: Callable[[str, Stamp], Contents]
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
            wanted = [folder + named for named in contents_of(path, names[name]).named_files]
        for other in wanted:
            if found := other if other in others else spellings.get(other.lower()):
                files[found] = others[found]
        yield SlideFiles(path, files, may_gain_files=suffix in KEY_FILE_SUFFIXES)
    yield from _group_series(others, contents_of)


def _group_series(files: Files, contents_of: Callable[[str, Stamp], Contents]) -> Iterator[SlideFiles]:
    by_series: defaultdict[str, Files] = defaultdict(dict)
    for path, stamp in files.items():
        if series := contents_of(path, stamp).series:
            by_series[series][path] = stamp
    unreadable = by_series.pop(UNKNOWN_SERIES, {})
    for path, stamp in unreadable.items():
        yield SlideFiles(path, {path: stamp})
    for series, members in by_series.items():
        times_ns = [mtime_ns for _, mtime_ns in members.values()]
        near = range(min(times_ns) - _SAME_SCAN_NS, max(times_ns) + _SAME_SCAN_NS + 1)
        suspects = tuple(sorted((path, stamp) for path, stamp in unreadable.items() if stamp[1] in near))
        _, largest = max((size_bytes, path) for path, (size_bytes, _) in members.items())
        yield SlideFiles(largest, members, series, may_gain_files=True, suspects=suspects)
