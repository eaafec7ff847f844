"""Writes the slides of the speed benchmark, or finds them in a folder from an earlier run."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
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
from cytotriage.slides import Box, open_slide
from cytotriage.slides.simulator import CellKind, SlideSpec, Truth, TruthCell, load_real_cells, simulate
from cytotriage.slides.writers import write_ndpi

Writer: TypeAlias = Callable[[Path, SlideSpec, Path], Truth]
"""Writes a slide, given its path, its contents and the shared folder."""

_SCANNER_NOISE, _SCANNER_QUALITY = 3.0, 90
_JPEG_2000_TILE_PX, _JPEG_2000_PSNR_DB = 256, 50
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
