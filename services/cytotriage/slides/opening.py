"""Tells formats apart by their content, and hands each to its reader. Slow imports wait for a file that needs them."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from cytotriage.common.errors import CytotriageError, Refusal, RefusedError
from cytotriage.slides.decoding.segmented_slide import SegmentedSlide, SlideLayout
from cytotriage.slides.formats.ndpi import read_ndpi_layout
from cytotriage.slides.formats.signatures import (
    HEAD_BYTES,
    SLIDE_SUFFIXES,
    is_dicom,
    is_dicom_file,
    is_tiff,
    list_folder,
)
from cytotriage.slides.formats.tiff_directories import read_directories
from cytotriage.slides.refusals import refusing_malformed_headers, truncated, unsupported
from cytotriage.slides.slide import Slide
from cytotriage.slides.source import ByteSource, SlideBytes, open_files


def open_slide(source: str | os.PathLike[str] | ByteSource | list[ByteSource], *, mpp: float | None = None) -> Slide:
    """Open a slide file, a folder that holds one DICOM series, or a byte source for each file of a slide.

    Byte sources stay the caller's to close.

    `mpp` replaces the file's pixel size. Raises only RefusedError and TransientError; neither names the file.
    """
    files = ExitStack()
    try:
        with refusing_malformed_headers():
            if isinstance(source, str | os.PathLike):
                data = _open_path(Path(source), files)
            else:
                data = SlideBytes(source if isinstance(source, list) else [source])
            layout = read_layout(data)
            return SegmentedSlide(layout, mpp, files.close) if layout else _through_openslide(data, mpp, files)
    except BaseException:
        files.close()
        raise


def read_layout(data: SlideBytes) -> SlideLayout | None:
    """None for a format that is left to OpenSlide."""
    head = data.read_at(0, HEAD_BYTES)
    if not head:
        raise RefusedError(Refusal.EMPTY_FILE, "The file is empty. Wait for it to be written, or copy it again.")
    if not any(head):
        raise truncated("it begins with nothing but zeros")
    if is_dicom(head):
        from cytotriage.slides.formats.dicom import read_dicom_layout

        return read_dicom_layout(data)
    if not is_tiff(head):
        return None
    directories = read_directories(data)
    if directories[0].dialect.is_ndpi:
        return read_ndpi_layout(directories)
    from cytotriage.slides.formats.openslide_vendors import needs_openslide
    from cytotriage.slides.formats.tiff import read_tiff_layout

    return None if needs_openslide(directories) else read_tiff_layout(directories)


def _open_path(path: Path, files: ExitStack) -> SlideBytes:
    """Any file of a DICOM series stands for all of them."""
    if not path.is_dir() and not is_dicom((data := open_files([path], files)).read_at(0, HEAD_BYTES)):
        return data
    from cytotriage.slides.formats.dicom_series import find_series

    return open_files(find_series(path), files)


def _through_openslide(data: SlideBytes, mpp: float | None, files: ExitStack) -> Slide:
    directories = read_directories(data) if is_tiff(data.read_at(0, HEAD_BYTES)) else []
    if not data.paths:
        if directories:
            raise unsupported("a vendor's TIFF layout from storage other than a local file", "Analyse a local copy.")
        message = "This is not an NDPI, SVS, TIFF or DICOM file. Slides in other formats must be local files."
        raise RefusedError(Refusal.NOT_A_SLIDE, message)
    from cytotriage.slides.formats.openslide_slide import OpenSlideSlide

    return OpenSlideSlide(data.paths[0], mpp, files, directories)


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
