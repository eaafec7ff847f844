"""Ranged reads of a slide's objects, pinned to a generation and checked against the scanner's own file."""

import struct
import threading
from itertools import groupby

import google_crc32c
from cachetools import LRUCache

from cytotriage.runtime.storage.store import Store, changed
from cytotriage.slides.decoding.grid import divide_up
from cytotriage.v1.upload_pb2 import SlideFile

_READS_BEFORE_DOUBT = 3


class BlockCache:
    """Shared by a process's tasks. It lets a task check, screen and cut its rows from one download of them."""

    def __init__(self, max_bytes: int) -> None:
        self.blocks: LRUCache[tuple[str, int, int], bytes] = LRUCache(max_bytes, len)
        self.lock = threading.Lock()


class ObjectSource:
    """A `ByteSource`."""

    def __init__(self, store: Store, name: str, generation: int, file: SlideFile, cache: BlockCache) -> None:
        self._store, self._name, self._generation, self._cache = store, name, generation, cache
        self.size, self._block_bytes = file.size_bytes, file.block_bytes
        self._checksums = struct.unpack(f">{len(file.block_crc32c) // 4}I", file.block_crc32c)

    def read_at(self, offset: int, length: int) -> bytes:
        first, skipped = divmod(offset, self._block_bytes)
        indices = range(first, divide_up(offset + length, self._block_bytes))
        with self._cache.lock:
            blocks = {index: self._cache.blocks.get((self._name, self._generation, index), b"") for index in indices}
        for is_held, run in groupby(indices, lambda index: bool(blocks[index])):
            if not is_held:
                blocks.update(self._download(list(run)))
        return b"".join(blocks.values())[skipped : skipped + length]

    def _download(self, indices: list[int]) -> dict[int, bytes]:
        step = self._block_bytes
        start, end = indices[0] * step, min((indices[-1] + 1) * step, self.size)
        for _ in range(_READS_BEFORE_DOUBT):
            content = self._store.read_range(self._name, self._generation, start, end - start)
            blocks = {index: content[place * step : (place + 1) * step] for place, index in enumerate(indices)}
            if all(google_crc32c.value(block) == self._checksums[index] for index, block in blocks.items()):
                with self._cache.lock:
                    self._cache.blocks.update({(self._name, self._generation, i): each for i, each in blocks.items()})
                return blocks
        raise changed(self._name)
