"""Finds the files that make up a DICOM slide."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, cast

from pydicom.dataset import Dataset
from pydicom.filereader import read_partial
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.slides.formats.signatures import HEAD_BYTES, is_dicom_file, list_folder
from cytotriage.slides.refusals import refusing_malformed_headers, truncated, unsupported
from cytotriage.slides.source import CHUNK_BYTES, MetadataStream, SlideBytes, open_files

# pydicom's messages quote header fields, which may identify a patient.
logging.getLogger("pydicom").disabled = True
warnings.filterwarnings("ignore", module="pydicom")

_STOP_BEFORE_PIXELS = Tag("PixelData")
_STOP_AFTER_SERIES = Tag("StudyID")


def read_header(data: SlideBytes, start: int, end: int, stop_tag: int = _STOP_BEFORE_PIXELS) -> tuple[Dataset, int]:
    """Reads the header of the file from `start` to `end`, up to `stop_tag`. Also returns that field's offset."""
    # pydicom would inflate all of such a file into memory.
    if DeflatedExplicitVRLittleEndian.encode() in data.read_at(start, HEAD_BYTES):
        raise unsupported("the deflated DICOM transfer syntax")
    stopped = False

    def is_stop(tag: int, *_: object) -> bool:
        nonlocal stopped
        stopped = tag >= stop_tag
        return stopped

    with MetadataStream(data, start, end) as stream:
        try:
            header = read_partial(cast(BinaryIO, stream), is_stop)
        except Exception:
            if stream.tell() < end - start:
                raise
        if not stopped:
            raise truncated("it ends before its pixels begin")
        return header, start + stream.tell()


def group_by_series(paths: Iterable[Path]) -> tuple[list[list[Path]], list[Path]]:
    """Returns each series' files, in an order independent of their names, and the files that cannot be read."""
    series: defaultdict[str, defaultdict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    unreadable = []
    for path in paths:
        try:
            series_uid, instance_uid = identify(path)
        except RefusedError:
            unreadable.append(path)
        else:
            series[series_uid][instance_uid].append(path)
    return [
        [path for _, files in sorted(instances.items()) for path in _without_copies(files)]
        for instances in series.values()
    ], unreadable


def _without_copies(paths: list[Path]) -> list[Path]:
    """Drops files that are whole or partial copies of another. Files with one instance UID may still differ."""
    kept: list[Path] = []
    for path in sorted(paths, key=lambda path: -path.stat().st_size):
        if not any(_begins_with(longer, path) for longer in kept):
            kept.append(path)
    return kept


def _begins_with(longer: Path, shorter: Path) -> bool:
    with ExitStack() as files:
        whole, start = (open_files([path], files) for path in (longer, shorter))
        chunks = ((offset, min(CHUNK_BYTES, start.size - offset)) for offset in range(0, start.size, CHUNK_BYTES))
        return all(whole.read_at(*chunk) == start.read_at(*chunk) for chunk in chunks)


def unreadable_neighbour() -> RefusedError:
    problem = "A DICOM file in the slide's folder is incomplete or unreadable, and may hold part of this slide."
    return RefusedError(Refusal.TRUNCATED, f"{problem} Wait for it to finish, copy it again, or move it away.")


def find_series(path: Path) -> list[Path]:
    """Returns the files of the one series in a folder, or of the series that a file belongs to."""
    is_folder = path.is_dir()
    wanted = None if is_folder else identify(path)[0]
    beside = {*filter(is_dicom_file, list_folder(path if is_folder else path.parent)), *([] if is_folder else [path])}
    series, unreadable = group_by_series(sorted(beside))
    if unreadable:
        raise unreadable_neighbour()
    series = [files for files in series if is_folder or identify(files[0])[0] == wanted]
    if len(series) != 1:
        message = f"This folder holds {len(series)} DICOM series, not one. Name a slide file, or a folder of slides."
        raise RefusedError(Refusal.NOT_A_SLIDE, message)
    return series[0]


def identify(path: Path) -> tuple[str, str]:
    """Returns a file's series UID and instance UID."""
    with ExitStack() as files, refusing_malformed_headers():
        data = open_files([path], files)
        header, _ = read_header(data, 0, data.size, _STOP_AFTER_SERIES)
        return str(header.SeriesInstanceUID), str(header.SOPInstanceUID)
