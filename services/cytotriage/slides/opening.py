"""Finds slides in folders, and opens each with the reader for its format.

To add a format:

1. In formats/signatures.py, add a test of its first bytes, and add its suffix to SLIDE_SUFFIXES.
2. In a new module of formats/, write a function that returns a `SlideLayout`. formats/ndpi.py is a short example.
3. Call that function from `read_layout` below. Import it there if it needs a slow library.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from cytotriage.common.errors import CytotriageError, Refusal, RefusedError
from cytotriage.slides.decoding.segmented_slide import SegmentedSlide, SlideLayout
from cytotriage.slides.formats.ndpi import read_ndpi_layout
from cytotriage.slides.formats.signatures import (
    MIRAX_SUFFIX,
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


def open_slide(
    source: str | os.PathLike[str] | ByteSource | list[ByteSource] | Mapping[str, ByteSource],
    *,
    mpp: float | None = None,
) -> Slide:
    """Opens a slide file, a folder that holds one DICOM series, or a byte source for each file of a slide.

    Several sources are a list, or a mapping from their file names, with the main file first.
    The caller must close its own byte sources. `mpp` replaces the file's pixel size.
    Raises only RefusedError and TransientError; neither names the file.
    """
    files = ExitStack()
    try:
        with refusing_malformed_headers():
            if isinstance(source, str | os.PathLike):
                data = _open_path(Path(source), files)
            elif isinstance(source, Mapping):
                data = SlideBytes([*source.values()], names=[*source])
            else:
                data = SlideBytes(source if isinstance(source, list) else [source])
            layout = read_layout(data)
            return SegmentedSlide(layout, mpp, files.close) if layout else _through_openslide(data, mpp, files)
    except BaseException:
        files.close()
        raise


def read_layout(data: SlideBytes) -> SlideLayout | None:
    """Recognises the format by the file's content, and calls its reader. Returns None to leave it to OpenSlide."""
    head = data.head
    if not head:
        raise RefusedError(Refusal.EMPTY_FILE, "The file is empty. Wait for it to be written, or copy it again.")
    if not any(head):
        raise truncated("it begins with nothing but zeros")
    if is_dicom(head):
        from cytotriage.slides.formats.dicom import read_dicom_layout

        return read_dicom_layout(data)
    if not is_tiff(head):
        from cytotriage.slides.formats.mrxs import read_mrxs_layout

        return read_mrxs_layout(data)
    directories = read_directories(data)
    if directories[0].dialect.is_ndpi:
        return read_ndpi_layout(directories)
    from cytotriage.slides.formats import ome, openslide_vendors, philips, tiff, ventana

    # Converters keep the scanner's own tags, so OME comes first.
    if ome.is_ome(directories[0].description):
        return ome.read_ome_layout(directories)
    if ventana.is_ventana(directories):
        return ventana.read_ventana_layout(directories)
    if philips.is_philips(directories):
        return philips.read_philips_layout(directories)
    return None if openslide_vendors.needs_openslide(directories) else tiff.read_tiff_layout(directories)


def _open_path(path: Path, files: ExitStack) -> SlideBytes:
    """Opens a slide's files. For a DICOM file or a folder, those are all the files of the series."""
    if not path.is_dir() and not is_dicom(head := (data := open_files([path], files)).head):
        if path.suffix.lower() != MIRAX_SUFFIX or is_tiff(head):
            return data
        from cytotriage.slides.formats.mrxs_files import list_files

        return open_files(list_files(path), files)
    from cytotriage.slides.formats.dicom_series import find_series

    return open_files(find_series(path), files)


def _through_openslide(data: SlideBytes, mpp: float | None, files: ExitStack) -> Slide:
    directories = read_directories(data) if is_tiff(data.head) else []
    if not data.paths:
        if directories:
            raise unsupported("a vendor's TIFF layout from storage other than a local file", "Analyse a local copy.")
        message = "This is not an NDPI, SVS, TIFF or DICOM file. Slides in other formats must be local files."
        raise RefusedError(Refusal.NOT_A_SLIDE, message)
    from cytotriage.slides.formats.openslide_slide import OpenSlideSlide

    try:
        return OpenSlideSlide(data.paths[0], mpp, files, directories)
    except RefusedError as error:
        # Every directory and tile of a TIFF has been found in its place, so a new scan would fare no better.
        if directories and error.reason == Refusal.CORRUPT:
            raise unsupported(
                "a vendor's TIFF layout that OpenSlide cannot open", "Export it as SVS, OME-TIFF or DICOM."
            ) from None
        raise


def find_slides(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Returns one path for each slide at or under `paths`. A DICOM series is named by its largest file.

    A path with no slide, or a folder that cannot be listed, is returned too, so that opening it reports the reason.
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
