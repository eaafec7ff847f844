"""Packs pixels without loss, to about a sixth. PNG packs them less tightly, and takes several times as long."""

import cv2
import numpy as np
import zstandard

from cytotriage.common.arrays import Rgb
from cytotriage.v1.work_pb2 import Raster

# Short matches cost more than they save in noise, so the search is made to find only long and near ones.
_ZSTANDARD = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=6)


def pack(pixels: Rgb) -> Raster:
    """Red, green and blue come first; any further planes are kept too. All arithmetic wraps at 256."""
    height, width, count = pixels.shape
    planes = np.zeros((count, height + 1, width + 1), np.uint8)
    planes[:, 1:, 1:] = cv2.split(pixels)
    planes[0] -= planes[1]
    planes[2] -= planes[1]
    steps = np.diff(np.diff(planes, axis=1), axis=2).tobytes()
    packed = zstandard.ZstdCompressor(compression_params=_ZSTANDARD).compress(steps)
    return Raster(height=height, width=width, planes=count, packed=packed)


def unpack(raster: Raster) -> Rgb:
    shape = raster.planes, raster.height, raster.width
    steps = np.frombuffer(zstandard.decompress(raster.packed), np.uint8).reshape(shape)
    planes = [cv2.integral(plane)[1:, 1:].astype(np.uint8) for plane in steps]
    planes[0] += planes[1]
    planes[2] += planes[1]
    return cv2.merge(planes)
