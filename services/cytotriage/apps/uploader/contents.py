"""What a file's first bytes say about the slide that it belongs to, where its name cannot."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from cytotriage.common.errors import CytotriageError
from cytotriage.slides import FileSource
from cytotriage.slides.formats.openslide_vendors import KEY_FILE_SUFFIXES, read_key_file
from cytotriage.slides.formats.signatures import HEAD_BYTES, is_dicom

UNKNOWN_SERIES = "?"


class Contents(NamedTuple):
    series: str = ""
    """A DICOM file's series UID. UNKNOWN_SERIES if it is or may become DICOM, but cannot be read yet."""
    named_files: tuple[str, ...] = ()
    """Those that a VMS or VMU file lists."""
    is_certain: bool = True
    """False if another look could tell more, even with the same size and mtime."""


def read_contents(path: Path) -> Contents:
    suffix = path.suffix.lower()
    is_dicom_file = suffix == ".dcm"
    # Archives often name DICOM files by a number or a UID.
    may_be_dicom = is_dicom_file or not any(map(str.isalpha, suffix))
    try:
        if suffix in KEY_FILE_SUFFIXES:
            names = tuple(read_key_file(path))
            return Contents(named_files=names, is_certain=bool(names))
        with closing(FileSource(path)) as source:
            head = source.read_at(0, min(source.size, HEAD_BYTES))
        if is_dicom_file := is_dicom_file or is_dicom(head):
            from cytotriage.slides.formats.dicom_series import identify

            return Contents(identify(path)[0] or UNKNOWN_SERIES)
        is_preallocated = len(head) == HEAD_BYTES and not any(head)
        return Contents(UNKNOWN_SERIES, is_certain=False) if may_be_dicom and is_preallocated else Contents()
    except (CytotriageError, OSError):
        return Contents(UNKNOWN_SERIES if is_dicom_file or may_be_dicom else "", is_certain=False)
