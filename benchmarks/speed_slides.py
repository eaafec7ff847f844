"""Writes the slides of the speed benchmark, or finds them in a folder from an earlier run."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import cv2
import imagecodecs
import numpy as np
import tifffile
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

from benchmarks.mrxs_writer import write_mrxs
from benchmarks.real_slides import load_fields
from cytotriage.slides import Box, Slide, open_slide
from cytotriage.slides.simulator import CellKind, SlideSpec, Truth, TruthCell, load_real_cells, simulate
from cytotriage.slides.writers import write_ndpi
from tests.slides.vendor_builders import Area, Glass, philips, ventana

Writer: TypeAlias = Callable[[Path, SlideSpec, Path], Truth]
"""Writes a slide, given its path, its contents and the shared folder."""

_SCANNER_NOISE, _SCANNER_QUALITY = 3.0, 90
_JPEG_2000_TILE_PX, _JPEG_2000_PSNR_DB = 256, 50
_COPY_QUALITY = 85  # as in the simulator's SVS
_BLOCK_WIDTH_PX, _BLOCK_HEIGHT_PX = 4096, 1024
_NOISE_ROWS = 509  # a prime, so that the noise does not repeat with the JPEG blocks


def stored_slide(path: Path, spec: SlideSpec, shared: Path, write: Writer) -> Truth:
    """Returns a slide's truth. The slide is written first, unless the folder has it with the same contents."""
    record = path.with_name(f"{path.name}.benchmark.json")
    stored = json.loads(record.read_text()) if path.exists() and record.exists() else {}
    if stored.get("spec") != json.loads(json.dumps(asdict(spec))):
        stored = asdict(write(path, spec, shared))
        record.write_text(json.dumps(stored))
    cells = [TruthCell(**cell | {"kind": CellKind(cell["kind"])}) for cell in stored["stained_cells"]]
    return Truth(spec, stored["squamous_cells"], cells)


def write_slide(path: Path, spec: SlideSpec, shared: Path) -> Truth:
    """Writes re-stained Herlev cells on bare glass, as NDPI or SVS."""
    return simulate(path, spec, real_cells=load_real_cells(shared / "data/cytology/herlev"))


def write_real_scan(path: Path, spec: SlideSpec, shared: Path) -> Truth:
    """Covers the deposit with real fields, and adds noise that JPEG keeps, so that the file has a real scan's size."""
    clean = path.with_name(f"clean-{path.name}")
    truth = simulate(clean, spec, real_fields=load_fields(shared / "data", locked=True))
    noise = np.random.default_rng(spec.seed).standard_normal((_NOISE_ROWS, spec.side_px, 3), np.float32)
    noise = (noise * _SCANNER_NOISE).round().astype(np.int8)
    with open_slide(clean) as slide:

        def render(plane: int, y_px: int, height_px: int) -> np.ndarray:
            (region,) = slide.read([Box(0, y_px, spec.side_px, height_px)])
            return cv2.add(region.pixels, noise[np.arange(y_px, y_px + height_px) % _NOISE_ROWS], dtype=cv2.CV_8U)

        write_ndpi(path, render, width_px=spec.side_px, height_px=spec.side_px, mpp=spec.mpp, quality=_SCANNER_QUALITY)
    clean.unlink()
    return truth


def write_dicom(path: Path, spec: SlideSpec, shared: Path) -> Truth:
    """Copies the JPEG tiles of the SVS of the same name into a DICOM series, as converters do. `path` is a folder."""
    svs = path.with_suffix(".svs")
    truth = stored_slide(svs, spec, shared, write_slide)
    path.mkdir(exist_ok=True)
    with tifffile.TiffFile(svs) as tiff:
        for page in (page for page in tiff.pages if page.is_tiled):
            tiles = [tile for tile, _ in tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts)]
            downsample = spec.side_px // page.imagewidth
            level = _dicom_level(tiles, page.imagewidth, page.tilewidth, spec.mpp, downsample)
            level.save_as(path / f"{downsample}.dcm", enforce_file_format=True)
    return truth


def write_mrxs_copy(path: Path, spec: SlideSpec, shared: Path) -> Truth:
    """Photographs the NDPI of the same name with an overlapping camera."""
    ndpi = path.with_suffix(".ndpi")
    truth = stored_slide(ndpi, spec, shared, write_slide)
    with open_slide(ndpi) as slide:
        write_mrxs(path, {0: lambda boxes: [each.pixels for each in slide.read(boxes)]}, (spec.side_px,) * 2, spec.mpp)
    return truth


def write_ventana_copy(path: Path, spec: SlideSpec, shared: Path) -> Truth:
    """Stores the NDPI of the same name as a DP 200 does: tiles of 1,024 px, of which every fourth overlaps the next."""
    truth = stored_slide(path.with_suffix(".ndpi"), spec, shared, write_slide)
    with open_slide(path.with_suffix(".ndpi")) as slide:
        area, directions = Area(_glass_of(slide), across_px=(0, 0, 0, 24)), ("LEFT", "UP")
        ventana(path, area, tile_px=1024, levels=7, directions=directions, quality=_COPY_QUALITY, ScanRes=spec.mpp)
    return truth


def write_philips_copy(path: Path, spec: SlideSpec, shared: Path) -> Truth:
    """Stores the NDPI of the same name as Philips's TIFF export does, in tiles of 512 px."""
    truth = stored_slide(path.with_suffix(".ndpi"), spec, shared, write_slide)
    with open_slide(path.with_suffix(".ndpi")) as slide:
        philips(path, _glass_of(slide), tile_px=512, levels=8, quality=_COPY_QUALITY)
    return truth


def _glass_of(slide: Slide) -> Glass:
    """Reads an NDPI in wide blocks, since any tile costs as much to decode as the segments that it crosses."""
    colour = slide.read([Box(0, 0, 1, 1)])[0].pixels[0, 0]

    @lru_cache(maxsize=16)
    def block(column: int, row: int) -> np.ndarray:
        (region,) = slide.read(
            [Box(column * _BLOCK_WIDTH_PX, row * _BLOCK_HEIGHT_PX, _BLOCK_WIDTH_PX, _BLOCK_HEIGHT_PX)]
        )
        if region.unscanned is not None:
            region.pixels[region.unscanned] = colour
        return region.pixels

    def read(plane: int, x_px: int, y_px: int, width_px: int, height_px: int) -> np.ndarray:
        (column, left), (row, top) = divmod(x_px, _BLOCK_WIDTH_PX), divmod(y_px, _BLOCK_HEIGHT_PX)
        pixels = block(column, row)[top : top + height_px, left : left + width_px]
        if (rest_px := width_px - pixels.shape[1]) > 0:
            return np.hstack([pixels, block(column + 1, row)[top : top + height_px, :rest_px]])
        return pixels

    return Glass(slide.info.width_px, slide.info.height_px, read)


def write_jpeg_2000_copy(path: Path, spec: SlideSpec, shared: Path) -> Truth:
    """Codes the NDPI whose name has the same start as an SVS with lossy JPEG 2000 tiles (compression 33005)."""
    ndpi, tile_px = path.with_suffix("").with_suffix(".ndpi"), _JPEG_2000_TILE_PX
    truth = stored_slide(ndpi, spec, shared, write_slide)

    def tiles(downsample: int) -> Iterator[bytes]:
        edges_px = range(0, spec.side_px // downsample, tile_px)
        for y_px in edges_px:
            for tile in slide.read([Box(x_px, y_px, tile_px, tile_px) for x_px in edges_px], downsample=downsample):
                yield imagecodecs.jpeg2k_encode(tile.pixels, _JPEG_2000_PSNR_DB, codecformat="j2k", reversible=False)

    options = {"dtype": "uint8", "tile": (tile_px,) * 2, "compression": 33005, "photometric": "rgb", "metadata": None}
    with open_slide(ndpi) as slide, tifffile.TiffWriter(path) as tiff:
        for downsample in 1, 4, 16:
            shape = (*[spec.side_px // downsample] * 2, 3)
            tiff.write(tiles(downsample), shape=shape, description=f"Aperio |MPP = {spec.mpp}", **options)
    return truth


def _dicom_level(tiles: list[bytes], side_px: int, tile_px: int, mpp: float, downsample: int) -> Dataset:
    def dataset(**fields: object) -> Dataset:
        made = Dataset()
        made.update(fields)
        return made

    origin, derivation = ("ORIGINAL", "NONE") if downsample == 1 else ("DERIVED", "RESAMPLED")
    spacing = dataset(PixelSpacing=[round(mpp * downsample / 1000, 8)] * 2)
    level = dataset(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=f"1.2.3.{downsample}",
        SeriesInstanceUID="1.2.3",
        ImageType=[origin, "PRIMARY", "VOLUME", derivation],
        DimensionOrganizationType="TILED_FULL",
        TotalPixelMatrixColumns=side_px,
        TotalPixelMatrixRows=side_px,
        NumberOfFrames=len(tiles),
        Rows=tile_px,
        Columns=tile_px,
        SamplesPerPixel=3,
        PlanarConfiguration=0,
        PixelRepresentation=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PhotometricInterpretation="YBR_FULL_422",
        SharedFunctionalGroupsSequence=[dataset(PixelMeasuresSequence=[spacing])],
        PixelData=encapsulate(tiles),
    )
    level.file_meta = FileMetaDataset()
    level.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return level
