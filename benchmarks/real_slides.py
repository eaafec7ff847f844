"""Lays real photographs out as slide files, as they are or in counterstain alone."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import tifffile

from cytotriage.slides.simulator.real_fields import Field, load_real_fields

LABELS = Path(__file__).parents[1] / "labels/real-images.jsonl"
GLASS = 242
_HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])


def load_fields(data: Path, *, locked: bool) -> list[Field]:
    return load_real_fields(LABELS, data, locked=locked)


def on_white_glass(pixels: np.ndarray) -> np.ndarray:
    glass = np.percentile(pixels[::4, ::4].reshape(-1, 3), 90, axis=0)
    return cv2.transform(pixels, np.diag(GLASS / glass))


def in_haematoxylin(pixels: np.ndarray) -> np.ndarray:
    """A plainer and darker way than the simulator's, so that a check does not meet only what it was trained on."""
    density = 0.8 * np.log10(GLASS / (np.arange(256) + 1.0)).clip(-0.02)
    colours = (GLASS * 10 ** -(density[:, None] * _HAEMATOXYLIN / _HAEMATOXYLIN.mean())).clip(0, 255).astype(np.uint8)
    return colours[cv2.cvtColor(on_white_glass(pixels), cv2.COLOR_RGB2GRAY)]


def side_by_side(photographs: Sequence[np.ndarray], across: int) -> np.ndarray:
    """They repeat, turned, until they fill the square. Glass surrounds them."""
    side_px = min(min(each.shape[:2]) for each in photographs)
    count = len(photographs)
    tiles = [np.rot90(photographs[i % count][:side_px, :side_px], i // count) for i in range(across**2)]
    pixels = np.vstack([np.hstack(tiles[start : start + across]) for start in range(0, len(tiles), across)])
    return cv2.copyMakeBorder(pixels, *[1024] * 4, cv2.BORDER_CONSTANT, value=(GLASS,) * 3)


def write_slide(path: Path, pixels: np.ndarray, mpp: float) -> Path:
    with tifffile.TiffWriter(path) as tiff:
        for shrink in 1, 4, 16:
            tiff.write(
                cv2.resize(pixels, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA),
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 85},
                photometric="rgb",
                metadata=None,
                resolution=(1e4 / mpp / shrink,) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(shrink > 1),
            )
    return path
