"""Computes a file's checksum from its manifest entry."""

from functools import lru_cache

from cytotriage.v1.upload_pb2 import SlideFile

# Polynomials over GF(2), with the lowest power in the highest bit.
_CRC32C_POLYNOMIAL, _ONE = 0x82F63B78, 1 << 31


def file_crc32c(file: SlideFile) -> int:
    """Returns the CRC32C of the whole file, by joining its blocks' checksums as zlib's `crc32_combine` does.

    Blocks cannot be compared: their size depends on the whole slide's, so a file may have others in another manifest.
    """
    crc, blocks = 0, file.block_crc32c
    for index in range(len(blocks) // 4):
        length = min(file.block_bytes, file.size_bytes - index * file.block_bytes)
        crc = _multiply(crc, _power_of_x(8 * length)) ^ int.from_bytes(blocks[4 * index : 4 * index + 4])
    return crc


@lru_cache
def _power_of_x(exponent: int) -> int:
    if not exponent:
        return _ONE
    root = _power_of_x(exponent // 2)
    return _multiply(_multiply(root, root), _ONE >> exponent % 2)


def _multiply(first: int, second: int) -> int:
    product = 0
    for power in range(32):
        if first & (_ONE >> power):
            product ^= second
        second = (second >> 1) ^ (_CRC32C_POLYNOMIAL if second & 1 else 0)
    return product
