"""Tells formats apart by their content, and hands each to its reader. Slow imports wait for a file that needs them."""

import os
from contextlib import ExitStack
from pathlib import Path

from cytotriage.errors import Refusal, RefusedError
from cytotriage.slides.limits import refusing_malformed_headers, truncated, unsupported
from cytotriage.slides.ndpi import read_ndpi_layout
from cytotriage.slides.segmented_slide import SegmentedSlide
from cytotriage.slides.slide import Slide
from cytotriage.slides.source import ByteSource, SlideBytes, open_files
from cytotriage.slides.tiff_directories import TIFF_MAGICS, read_directories

_HEAD_BYTES = 4096


def open_slide(source: str | os.PathLike[str] | ByteSource, *, mpp: float | None = None) -> Slide:
    """Open a slide file, a folder that holds one DICOM series, or a byte source, which stays the caller's to close.

    `mpp` replaces the file's pixel size. Raises only RefusedError and TransientError; neither names the file.
    """
    files = ExitStack()
    try:
        with refusing_malformed_headers():
            if isinstance(source, str | os.PathLike):
                return _open(open_files([Path(source)], files), Path(source), mpp, files)
            return _open(SlideBytes([source]), None, mpp, files)
    except BaseException:
        files.close()
        raise


def _open(data: SlideBytes, path: Path | None, mpp: float | None, files: ExitStack) -> Slide:
    head = data.read_at(0, _HEAD_BYTES)
    if not head:
        raise RefusedError(Refusal.EMPTY_FILE, "The file is empty. Wait for it to be written, or copy it again.")
    if not any(head):
        raise truncated("it begins with nothing but zeros")
    if any(magic.startswith(head[:4]) for magic in TIFF_MAGICS):
        directories = read_directories(data)
        if directories[0].dialect.is_ndpi:
            return SegmentedSlide(read_ndpi_layout(directories), mpp, files.close)
        from cytotriage.slides import tiff

        if not tiff.needs_openslide(directories):
            return SegmentedSlide(tiff.read_tiff_layout(directories), mpp, files.close)
    raise unsupported("this format")
