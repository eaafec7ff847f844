"""De-identifies a slide, by copying its compressed pixels into a new file that holds nothing else.

Nothing is blanked. Each module lists what it copies, so a field that nobody has thought of is left behind.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tifffile import COMPRESSION

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.files import flush_to_disk
from cytotriage.slides.decoding.grid import divide_up
from cytotriage.slides.decoding.segment_level import SegmentLevel
from cytotriage.slides.decoding.segmented_slide import SegmentedSlide, SlideLayout
from cytotriage.slides.deidentification.containers import copy_dicom, copy_ndpi, copy_tiff
from cytotriage.slides.deidentification.streams import cannot_deidentify
from cytotriage.slides.deidentification.vendors import copy_philips, copy_ventana
from cytotriage.slides.formats.pyramid import stored_parts
from cytotriage.slides.formats.tiff_tags import Tag
from cytotriage.slides.opening import read_layout
from cytotriage.slides.refusals import corrupt, refusing_malformed_headers
from cytotriage.slides.slide import Box, Progress, SlideInfo
from cytotriage.slides.source import SlideBytes, open_files
from cytotriage.slides.writers.ndpi import GLASS_WIDTH_UM

SUFFIXES = {
    "ndpi": ".ndpi",
    "svs": ".svs",
    "dicom": ".svs",
    "tiff": ".tiff",
    "ome-tiff": ".tiff",
    "ventana": ".bif",
    "philips": ".tiff",
}
"""The suffix of the copy, by `SlideInfo.format`."""
LABEL_END_UM = 20_000
_CHECK_STEP_PX = 1024
_MAX_THREADS = 4
_COPYING_SHARE = 0.3


def suffix_for(slide_format: str) -> str:
    if slide_format not in SUFFIXES:
        raise cannot_deidentify(f"the format {slide_format}")
    return SUFFIXES[slide_format]


def write_deidentified_copy(data: SlideBytes, path: Path, mpp: float | None, progress: Progress) -> None:
    """Writes a de-identified copy. `mpp` replaces the pixel size. After an error, `path` must not be shared."""
    with refusing_malformed_headers():
        layout = _read_layout(data)
        info = SegmentedSlide(layout, mpp, lambda: None).info
    _require_clear_of_label(info, shows_label=layout.shows_label)
    stated = info.stated_mpp
    pixel_um = stated if stated and math.isclose(sum(stated) / 2, info.mpp) else (info.mpp, info.mpp)
    with path.open("wb") as file:
        copiers = {"ndpi": copy_ndpi, "dicom": copy_dicom, "ventana": copy_ventana, "philips": copy_philips}
        copy = copiers.get(layout.format, copy_tiff)
        copy(layout, pixel_um, file, lambda done_bytes: progress(_COPYING_SHARE * min(1, done_bytes / data.size)))
        flush_to_disk(file)
    with ExitStack() as files:
        copied = _read_layout(open_files([path], files))
        _require_only_pixels(copied, lambda share: progress(_COPYING_SHARE + (1 - _COPYING_SHARE) * share))


def _read_layout(data: SlideBytes) -> SlideLayout:
    if not (layout := read_layout(data)):
        raise cannot_deidentify("a format that only OpenSlide reads")
    suffix_for(layout.format)  # refuses a format that is read, but cannot be copied
    return layout


def _require_clear_of_label(info: SlideInfo, *, shows_label: bool) -> None:
    """Refuses a scan that may show the label. Only NDPI gives a scan's place on the glass; its label is at the left."""
    reaches_label = max(info.width_px, info.height_px) * info.mpp > GLASS_WIDTH_UM - LABEL_END_UM
    if info.centre_offset_nm:
        left_um = (GLASS_WIDTH_UM - info.width_px * info.mpp) / 2 + info.centre_offset_nm[0] / 1000
        reaches_label |= left_um < LABEL_END_UM
    if reaches_label or shows_label:
        problem = "The scanned area reaches the label's end of the glass, so its pixels may show the label."
        raise RefusedError(Refusal.UNSUPPORTED, f"{problem} Scan the deposit alone.")


def _require_only_pixels(layout: SlideLayout, progress: Progress) -> None:
    """Decodes the copy strictly, to refuse stray bytes among the pixels, such as the remains of another file."""
    is_jpeg = layout.directories[0].integer(Tag.COMPRESSION) == COMPRESSION.JPEG

    def is_damaged(band: tuple[SegmentLevel, range]) -> bool:
        level, rows_px = band
        if not is_jpeg:  # a JPEG 2000 decoder takes almost any bytes
            return bool(level.check(rows_px).damaged)
        reduction = max(level.reductions)
        box = Box(0, rows_px.start // reduction, level.extent(reduction).width, divide_up(len(rows_px), reduction))
        return level.cut([box], reduction)[0].damaged is not None

    bands = []
    for part in (part for _, level in layout.images for part in stored_parts(level)):
        step_px = part.segment_height_px * divide_up(_CHECK_STEP_PX, part.segment_height_px)
        bands += [(part, range(top_px, top_px + step_px)) for top_px in range(0, part.grid.height_px, step_px)]
    pool = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))
    try:
        for done, damaged in enumerate(pool.map(is_damaged, bands), 1):
            if damaged:
                raise corrupt("some of its bytes are not pixels, and could be anything")
            progress(done / len(bands))
    finally:
        pool.shutdown(cancel_futures=True)
