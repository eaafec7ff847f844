"""Accounts for a TIFF's bytes. Gaps and overlaps show the faults of a directory that looks sound by itself."""

import struct
from collections.abc import Sequence

import numpy as np

from cytotriage.common.arrays import Mask
from cytotriage.slides.formats.tiff_directories import Directory, largest, with_children
from cytotriage.slides.refusals import corrupt, truncated
from cytotriage.slides.source import Integers

# The least that a further plane could take, beside one that is known: blur compresses well.
_LEAST_PLANE_FRACTION = 0.25


def require_no_lost_plane(directories: Sequence[Directory], spare_bytes: int = 0) -> None:
    """Refuse a file with room for a plane that no directory lists: a chain cut by a zeroed pointer looks complete."""
    data, (gap_starts, gap_ends, _) = directories[0].data, _gaps(directories)
    allowed_bytes = max(spare_bytes, _LEAST_PLANE_FRACTION * largest(directories).segments[1].sum())
    for index in np.flatnonzero(gap_ends - gap_starts > allowed_bytes).tolist():
        start, end = int(gap_starts[index]), int(gap_ends[index])
        if end == data.size:
            raise truncated("its directories stop well before its end, so a focal plane may be missing")
        # A blank gap inside the file is padding, or an erased label.
        step = max(1, (end - start) // 8)
        if any(any(data.read_at(sample, min(4096, end - sample))) for sample in range(start, end, step)):
            raise corrupt("it holds image data that no directory lists, so a focal plane may be missing")


def require_no_overlap(directories: Sequence[Directory]) -> None:
    """For uncompressed pixels, which decode from any offset. Like tiles or fields may share all of their bytes."""
    gap_starts, gap_ends, is_repeat = _gaps(directories)
    if ((gap_ends < gap_starts) & ~is_repeat).any():
        raise corrupt("its tiles overlap")


def _gaps(directories: Sequence[Directory]) -> tuple[Integers, Integers, Mask]:
    """For each listed range: where the earlier ones end, where it starts, and whether it repeats the last."""
    header_bytes = 2 * struct.calcsize(directories[0].dialect.pointer_format)
    ranges = [np.array([[0, header_bytes], [directories[0].data.size, 0]])]
    for directory in with_children(directories):
        values = [(value.offset, value.size_bytes) for value in directory.fields.values() if value.offset]
        ranges += [
            np.column_stack(directory.segments)[directory.segments[1] > 0],
            np.array([(directory.offset, directory.end - directory.offset), *values]),
        ]
    listed = np.concatenate(ranges)
    starts, lengths = listed[np.argsort(listed[:, 0], kind="stable")].T
    return np.maximum.accumulate(starts + lengths)[:-1], starts[1:], (np.diff(starts) == 0) & (np.diff(lengths) == 0)
