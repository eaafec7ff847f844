"""Renders a plane band by band and encodes its pyramid, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias

import cv2
import numpy as np
import simplejpeg

from cytotriage.common.arrays import Rgb

BAND_ROWS = 256
DOWNSAMPLES = (1, 4, 16, 64)
# Each thread holds a band, which is 69 MB at 90,112 px.
MAX_THREADS = 8

Render: TypeAlias = Callable[[int, int, int], Rgb]
"""Draws a full-width band, given (plane index, first row, number of rows). Called from several threads."""
Encode: TypeAlias = Callable[[Rgb], list[bytes]]


class ReducedLevel:
    """Gathers a lower level's rows, and keeps them only as encoded segments."""

    def __init__(self, encode: Encode, rows_at_once: int) -> None:
        self._encode = encode
        self._rows_at_once = rows_at_once
        self._waiting: list[Rgb] = []
        self._segments: list[bytes] = []

    def add(self, rows: Rgb) -> None:
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= self._rows_at_once:
            self._flush()

    def finish(self) -> list[bytes]:
        self._flush()
        return self._segments

    def _flush(self) -> None:
        if self._waiting:
            self._segments += self._encode(np.concatenate(self._waiting))
            self._waiting.clear()


def encode_plane(
    render: Callable[[int, int], Rgb],
    size_px: tuple[int, int],
    encode: Encode,
    reduced_levels: Sequence[ReducedLevel],
    on_rows: Callable[[int], None],
) -> Iterator[bytes]:
    """Yields the full-resolution segments in order. Each of `reduced_levels` is fed at a quarter of the last's size."""
    width_px, height_px = size_px

    def encode_band(y_px: int) -> tuple[list[bytes], list[Rgb]]:
        shape = (min(BAND_ROWS, height_px - y_px), width_px, 3)
        band = np.ascontiguousarray(render(y_px, shape[0]))
        if band.shape != shape or band.dtype != np.uint8:
            raise ValueError(f"render gave {band.dtype} {band.shape}, not uint8 {shape}")
        segments = encode(band)
        reductions: list[Rgb] = []
        while len(reductions) < len(reduced_levels) and len(band) >= 4:
            band = _halve(_halve(band))
            reductions.append(band)
        return segments, reductions

    threads = min(MAX_THREADS, os.cpu_count() or 1)
    tops_px = range(0, height_px, BAND_ROWS)
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[tuple[list[bytes], list[Rgb]]]] = deque()
        running.extend(pool.submit(encode_band, y_px) for y_px in tops_px[: threads + 1])
        for index, y_px in enumerate(tops_px):
            segments, reductions = running.popleft().result()
            if index + threads + 1 < len(tops_px):
                running.append(pool.submit(encode_band, tops_px[index + threads + 1]))
            for level, rows in zip(reduced_levels, reductions, strict=False):
                level.add(rows)
            on_rows(min(y_px + BAND_ROWS, height_px))
            yield from segments


def _halve(pixels: Rgb) -> Rgb:
    """Halves an image. OpenCV vectorises area averaging only for a factor of exactly two."""
    height_px, width_px = pixels.shape[0] // 2, pixels.shape[1] // 2
    return cv2.resize(pixels[: 2 * height_px, : 2 * width_px], (width_px, height_px), interpolation=cv2.INTER_AREA)


def encode_jpeg(pixels: Rgb, quality: int, subsampling: str = "444") -> bytes:
    stream: bytes = simplejpeg.encode_jpeg(pixels, quality, "RGB", subsampling)
    return stream


def nominal_magnification(mpp: float) -> int:
    """Returns the objective that scanners name for this pixel size: 20 near 0.5 µm/px, 40 near 0.25."""
    return min((10, 20, 40, 80), key=lambda power: abs(power * mpp - 10))
