"""Writes Aperio SVS: a tiled TIFF with a thumbnail in second place and the pixel size in its description."""

from collections.abc import Iterator
from functools import partial
from os import PathLike
from pathlib import Path

import cv2
import tifffile

from cytotriage.common.arrays import Rgb
from cytotriage.common.files import atomic_write
from cytotriage.slides.formats.tiff_tags import APERIO_SUBFILE_TYPES
from cytotriage.slides.slide import Progress
from cytotriage.slides.writers.pyramid import (
    BAND_ROWS,
    DOWNSAMPLES,
    ReducedLevel,
    Render,
    encode_jpeg,
    encode_plane,
    nominal_magnification,
)

TILE_PX = BAND_ROWS
# Up to here, a file stays under classic TIFF's 4 GiB at any quality that scanners use.
MAX_CLASSIC_TIFF_PIXELS = 2**31
LIBRARY = "Aperio Image Library (cytotriage)"


def write_svs(
    path: str | PathLike[str],
    render: Render,
    *,
    width_px: int,
    height_px: int,
    mpp: float,
    quality: int = 85,
    barcode: str = "",
    label: Rgb | None = None,
    progress: Progress | None = None,
) -> None:
    """Writes plane 0 of `render` in 256 px JPEG tiles (YCbCr 4:2:0), with levels at 1, 4, 16 and 64."""
    if min(width_px, height_px) < DOWNSAMPLES[-1]:
        raise ValueError(f"both sides must be at least {DOWNSAMPLES[-1]} px")
    encode = partial(_encode_tiles, quality=quality)
    thumbnail_rows: list[Rgb] = []

    def encode_smallest(rows: Rgb) -> list[bytes]:
        thumbnail_rows.append(rows)
        return encode(rows)

    def on_rows(rows_done: int) -> None:
        if progress:
            progress(rows_done / height_px)

    reduced = [ReducedLevel(encode_level, TILE_PX) for encode_level in (encode, encode, encode_smallest)]
    title = f"{LIBRARY}\r\n{width_px}x{height_px}"
    coding = f"({TILE_PX}x{TILE_PX}) JPEG/YCC Q={quality}"
    properties = f"|AppMag = {nominal_magnification(mpp)}|MPP = {mpp}" + f"|Barcode = {barcode}" * bool(barcode)
    bigtiff = width_px * height_px > MAX_CLASSIC_TIFF_PIXELS

    with atomic_write(Path(path)) as file, tifffile.TiffWriter(file, bigtiff=bigtiff) as tiff:

        def write_level(tiles: Iterator[bytes], downsample: int, description: str) -> None:
            tiff.write(
                tiles,
                shape=(height_px // downsample, width_px // downsample, 3),
                dtype="uint8",
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                description=description.encode(),
                metadata=None,
            )

        tiles = encode_plane(partial(render, 0), (width_px, height_px), encode, reduced, on_rows)
        write_level(tiles, 1, f"{title} [0,0 {width_px}x{height_px}] {coding}{properties}")
        reduced_tiles = [level.finish() for level in reduced]
        thumbnail = cv2.vconcat(thumbnail_rows)
        description = f"{title} -> {thumbnail.shape[1]}x{thumbnail.shape[0]} - {properties}"
        tiff.write(thumbnail, compression="jpeg", rowsperstrip=16, description=description.encode(), metadata=None)
        for downsample, level_tiles in zip(DOWNSAMPLES[1:], reduced_tiles, strict=True):
            size = f"{width_px // downsample}x{height_px // downsample}"
            write_level(iter(level_tiles), downsample, f"{title} -> {size} {coding}")
        if label is not None:
            tiff.write(
                label,
                compression="lzw",
                predictor=True,
                subfiletype=APERIO_SUBFILE_TYPES["label"],
                description=f"{LIBRARY}\r\nlabel {label.shape[1]}x{label.shape[0]}",
                metadata=None,
            )


def _encode_tiles(rows: Rgb, quality: int) -> list[bytes]:
    tiles = []
    for x_px in range(0, rows.shape[1], TILE_PX):
        tile = rows[:, x_px : x_px + TILE_PX]
        if tile.shape[:2] != (TILE_PX, TILE_PX):
            tile = cv2.copyMakeBorder(
                tile, 0, TILE_PX - tile.shape[0], 0, TILE_PX - tile.shape[1], cv2.BORDER_REPLICATE
            )
        tiles.append(encode_jpeg(tile, quality, "420"))
    return tiles
