"""Opens a scan's slide where it is stored, through ranged reads that are checked against the scanner's checksums."""

import hashlib
import struct
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import google_crc32c
from cachetools import LRUCache

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.pipeline.local_copies import COPIES_BYTES, LocalCopies
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import MANIFESTS, MAX_BLOCK_BYTES, parse_manifest, slide_object, stated_refusal
from cytotriage.runtime.storage.store import Store, changed
from cytotriage.slides import ByteSource, Slide, open_slide
from cytotriage.slides.decoding.grid import divide_up
from cytotriage.v1.upload_pb2 import SlideFile

_MAX_READ_ATTEMPTS = 3
# A band of a 40× scan on three planes, for each of two threads. With less, bytes are merely downloaded twice.
_CACHED_BYTES = 256 << 20


class BlockCache:
    """The downloaded blocks of one process. It lets a task check, screen and cut its rows from one download of them."""

    def __init__(self, max_bytes: int) -> None:
        self.blocks: LRUCache[tuple[str, int, int], bytes] = LRUCache(max_bytes, len)
        self.lock = threading.Lock()


class ObjectSource:
    """A `ByteSource` that reads one generation of a stored object."""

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
        for _ in range(_MAX_READ_ATTEMPTS):
            content = self._store.read_range(self._name, self._generation, start, end - start)
            blocks = {index: content[place * step : (place + 1) * step] for place, index in enumerate(indices)}
            if all(google_crc32c.value(block) == self._checksums[index] for index, block in blocks.items()):
                with self._cache.lock:
                    self._cache.blocks.update({(self._name, self._generation, i): each for i, each in blocks.items()})
                return blocks
        raise changed(self._name)


@dataclass(frozen=True)
class StoredSlide:
    scan_id: str
    generations: tuple[int, ...]
    files: list[tuple[str, ByteSource]] = field(repr=False)
    """Each file's name and bytes. The main file comes first."""
    _copies: LocalCopies

    @property
    def sources(self) -> list[ByteSource]:
        return [source for _, source in self.files]

    @contextmanager
    def open(self, mpp: float | None) -> Iterator[Slide]:
        with ExitStack() as opened:
            try:
                slide = open_slide(dict(self.files), mpp=mpp)
            except RefusedError as error:
                if error.reason not in (Refusal.NOT_A_SLIDE, Refusal.UNSUPPORTED):
                    raise
                # OpenSlide may know the format, but it reads only local files.
                slide = open_slide(opened.enter_context(self._copies.copy_of(self.scan_id, dict(self.files))), mpp=mpp)
            yield opened.enter_context(slide)


class StoredSlides:
    def __init__(self, store: Store, copies: LocalCopies) -> None:
        self._store, self._copies = store, copies
        self.is_remote = type(store) is not FolderStore  # a shared folder is remote too
        # The system caches a folder's files already, so a folder's cache need only fit one block.
        self._cache = BlockCache(_CACHED_BYTES if self.is_remote else MAX_BLOCK_BYTES)

    def find(self, scan_id: str, manifest_sha256: str | None, generations: Sequence[int] = ()) -> StoredSlide:
        """Returns the scan's objects as they are now, or at the `generations` that an analysis has pinned."""
        content = self._store.read(MANIFESTS + scan_id)
        if hashlib.sha256(content).hexdigest() != manifest_sha256:
            raise changed(MANIFESTS + scan_id)
        if (manifest := parse_manifest(content)).HasField("refusal"):
            raise stated_refusal(manifest)
        objects = {slide_object(scan_id, index): file for index, file in enumerate(manifest.files)}
        generations = tuple(generations or (self._generation(name, file) for name, file in objects.items()))
        files: list[tuple[str, ByteSource]] = [
            (file.name, ObjectSource(self._store, name, generation, file, self._cache))
            for (name, file), generation in zip(objects.items(), generations, strict=True)
        ]
        return StoredSlide(scan_id, generations, files, self._copies)

    def _generation(self, name: str, file: SlideFile) -> int:
        """Asks the store. No manifest states it, since a create-only uploader that loses a reply cannot look it up."""
        if (stored := self._store.stat(name)).size_bytes != file.size_bytes:
            raise changed(name)
        return stored.generation


@contextmanager
def slides_with_temporary_cache(store: Store) -> Iterator[StoredSlides]:
    """Opens the store with a temporary cache, for a command that has none of its own."""
    with tempfile.TemporaryDirectory() as cache, LocalCopies(Path(cache), COPIES_BYTES) as copies:
        yield StoredSlides(store, copies)
