"""Converts pixels to sRGB for display. Analysis and training use the scanner's own values instead."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from cytotriage.common.arrays import Rgb

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform


def to_srgb(pixels: Rgb, icc_profile: bytes | None) -> Rgb:
    """Converts pixels from `Slide.read`. Without a usable profile they are taken to be sRGB already."""
    transform = _transform_to_srgb(icc_profile) if icc_profile else None
    if transform is None:
        return pixels
    from PIL import Image

    return np.array(transform.apply(Image.fromarray(pixels)))


@lru_cache(maxsize=8)
def _transform_to_srgb(icc_profile: bytes) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        scanner = ImageCms.getOpenProfile(io.BytesIO(icc_profile))
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(scanner))
        # A transform's one-pixel cache is not safe to share between threads.
        flags = ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(scanner, ImageCms.createProfile("sRGB"), "RGB", "RGB", intent, flags)
    except (ImageCms.PyCMSError, ValueError):
        return None
