"""Labelled pictures from any source: how they are opened, randomly varied, and split by patient."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from cytotriage.common.arrays import Rgb
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.colours import Colour, SlideColours
from cytotriage.detection.geometry import symmetry
from cytotriage.training.patients import normal_id

HELD_OUT_SHARE = 0.2
MAX_EXAMPLES = 2_000_000
MAX_CELL_EXAMPLES = 100_000  # the cell network keeps its pictures in memory, at 52 kB a cell
MAX_SIDE_PX = 4096
_SPLITS_TRIED = 200


@dataclass(frozen=True)
class Example:
    patient: str = field(repr=False)
    is_positive: bool
    path: Path = field(repr=False)
    zoom: float = 1.0
    """The factor that brings the picture to the model's scale."""
    radius_px: float | None = None
    """The label is of the cell within this distance of the centre. If None, it is of the whole picture."""
    colours: SlideColours | None = None
    slide_sha256: str = ""
    accession: str = field(default="", repr=False)

    def pixels(self) -> Rgb:
        with open_picture(self.path) as picture:
            try:
                pixels = np.asarray((_over_white(picture) if picture.has_transparency_data else picture).convert("RGB"))
            except (OSError, SyntaxError, ValueError) as error:  # Pillow's decoders raise all three
                raise RefusedError(Refusal.CORRUPT, f"{self.path} is damaged: {error}") from error
        if self.zoom == 1:
            return pixels
        interpolation = cv2.INTER_AREA if self.zoom < 1 else cv2.INTER_CUBIC
        return cv2.resize(pixels, None, fx=self.zoom, fy=self.zoom, interpolation=interpolation)


@dataclass
class ExampleSet:
    """The examples and notes that have been read from the sources."""

    examples: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Notes on what was left out, and on the observers' agreement. They never name a patient."""
    is_simulated: bool = False


def open_picture(path: Path) -> Image.Image:
    try:
        picture = Image.open(path, formats=["PNG", "JPEG", "TIFF", "BMP", "WEBP"])
    except (UnidentifiedImageError, ValueError, Image.DecompressionBombError) as error:
        raise RefusedError(Refusal.UNSUPPORTED, f"{path} is not a tile in PNG, JPEG, TIFF, BMP or WebP.") from error
    except OSError as error:
        raise RefusedError(Refusal.UNREADABLE, f"{path} cannot be read: {error.strerror or error}") from error
    if picture.mode not in ("RGB", "RGBA", "P") or max(picture.size) > MAX_SIDE_PX:
        picture.close()
        cause = f"A tile is an 8-bit colour picture of at most {MAX_SIDE_PX:,} px a side."
        found = f"{path} is {picture.width} × {picture.height} px, {picture.mode}."
        raise RefusedError(Refusal.UNSUPPORTED, f"{found} {cause}")
    return picture


def _over_white(picture: Image.Image) -> Image.Image:
    """Lays a picture over white, because viewers save what was not scanned as transparent black."""
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))


def _patient_keys(examples: Sequence[Example]) -> list[str]:
    """Returns each example's patient. Two names that share a slide or an accession count as one patient."""
    joined: dict[str, str] = {}

    def key_of(name: str) -> str:
        key = normal_id(name)
        while key in joined:
            key = joined[key]
        return key

    for names in sorted({(each.patient, each.accession, each.slide_sha256) for each in examples}):
        first, *others = dict.fromkeys(key_of(name) for name in names if name)
        joined |= dict.fromkeys(others, first)
    return [key_of(example.patient) for example in examples]


def split_by_patient(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """Returns the training and held-out examples. Of many random splits, it takes the nearest to 20% of each label."""
    keys = _patient_keys(examples)
    counts = Counter(zip(keys, (example.is_positive for example in examples), strict=True))
    patients = sorted({*keys})
    by_label = np.array([[counts[patient, label] for label in (False, True)] for patient in patients]).reshape(-1, 2)
    for name, holders in zip(("negative", "positive"), np.count_nonzero(by_label, axis=0), strict=True):
        if holders < 2:
            need = "Training needs each label from at least two patients, so that some can be held out."
            raise RefusedError(Refusal.BAD_INPUT, f"There are {name} examples from {holders} of the patients. {need}")
    rng, size = np.random.default_rng(seed), max(1, round(HELD_OUT_SHARE * len(patients)))

    def imbalance(chosen: Sequence[int]) -> float:
        shares = by_label[chosen].sum(axis=0) / by_label.sum(axis=0)
        return float(np.abs(shares - HELD_OUT_SHARE).max()) if ((shares > 0) & (shares < 1)).all() else np.inf

    # Half of the trials hold out one more patient, which is needed if no patient has both labels.
    splits = [rng.permutation(len(patients))[: size + trial % 2].tolist() for trial in range(_SPLITS_TRIED)]
    if imbalance(best := min(splits, key=imbalance)) == np.inf:
        raise RefusedError(Refusal.BAD_INPUT, "Too few patients have each label to hold some out. Add patients.")
    held_out = {patients[index] for index in best}
    parts: tuple[list[Example], list[Example]] = [], []
    for key, example in zip(keys, examples, strict=True):
        parts[key in held_out].append(example)
    return parts


_LEVELS = np.arange(256, dtype=np.float32)[:, None, None]


def turned_crop(pixels: Rgb, side_px: int, rng: np.random.Generator) -> Rgb:
    """Returns a random square of the picture, randomly flipped and turned."""
    y, x = (rng.integers(extent_px - side_px + 1) for extent_px in pixels.shape[:2])
    return np.asarray(symmetry(pixels[y : y + side_px, x : x + side_px], int(rng.integers(8))))


def rescanned(pixels: Rgb, rng: np.random.Generator, glass: Colour = (255, 255, 255)) -> Rgb:
    """Varies the stain and focus as another day's scan might. The hue changes little, as brown and red lie close."""
    density = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.03, 3))
    light = np.multiply(glass, rng.normal(1, 0.01) + rng.normal(0, 0.004, 3))
    pixels = cv2.LUT(pixels, np.clip(light * (_LEVELS / glass) ** density + 0.5, 0, 255).astype(np.uint8))
    return cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.5)) if rng.random() < 0.25 else pixels
