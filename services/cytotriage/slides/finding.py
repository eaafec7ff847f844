"""Expands the paths that a user names into slides."""

import os
from collections.abc import Iterable
from pathlib import Path

from cytotriage.common.errors import CytotriageError
from cytotriage.slides.formats.signatures import SLIDE_SUFFIXES, is_dicom_file, list_folder


def find_slides(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """One path for each slide: a DICOM series is named by its largest file.

    Whatever is named but holds no slide is kept, as is a folder that cannot be listed, so that each gets its refusal.
    """
    slides: list[Path] = []
    for path in map(Path, paths):
        slides += sorted(_search(path, set())) or [path]
    return list(dict.fromkeys(slides))


def _search(folder: Path, visited: set[Path]) -> list[Path]:
    try:
        entries = list_folder(folder)
        if folder.resolve() in visited:
            return []
        visited.add(folder.resolve())
        subfolders = [entry for entry in entries if entry.is_dir()]
        slides = [entry for entry in entries if entry.suffix.lower() in SLIDE_SUFFIXES and not entry.is_dir()]
        if dicom_files := list(filter(is_dicom_file, entries)):
            from cytotriage.slides.formats.dicom_series import group_by_series

            series, unreadable = group_by_series(dicom_files)
            slides += [max(files, key=lambda file: file.stat().st_size) for files in series] + unreadable
    except (CytotriageError, OSError):
        return [folder]
    return slides + [slide for subfolder in subfolders for slide in _search(subfolder, visited)]
