"""Opens a scan's slide where it is stored."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.pipeline.blocks import BlockCache, ObjectSource
from cytotriage.pipeline.local_copies import COPIES_BYTES, LocalCopies
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import MANIFESTS, MAX_BLOCK_BYTES, parse_manifest, slide_object, stated_refusal
from cytotriage.runtime.storage.store import Store, changed
from cytotriage.slides import ByteSource, Slide, open_slide
from cytotriage.v1.upload_pb2 import SlideFile

# A band of a 40× scan on three planes, for each of two threads. With less, bytes are merely downloaded twice.
_CACHED_BYTES = 256 << 20


@dataclass(frozen=True)
class StoredSlide:
    scan_id: str
    generations: tuple[int, ...]
    files: list[tuple[str, ByteSource]] = field(repr=False)
    """Each with its name, and the main one first."""
    _copies: LocalCopies

    @property
    def sources(self) -> list[ByteSource]:
        return [source for _, source in self.files]

    @contextmanager
    def open(self, mpp: float | None) -> Iterator[Slide]:
        with ExitStack() as opened:
            try:
                slide = open_slide(self.sources, mpp=mpp)
            except RefusedError as error:
                if error.reason not in (Refusal.NOT_A_SLIDE, Refusal.UNSUPPORTED):
                    raise
                # OpenSlide may know the format, but it reads only local files.
                slide = open_slide(opened.enter_context(self._copies.copy_of(self.scan_id, dict(self.files))), mpp=mpp)
            yield opened.enter_context(slide)


class StoredSlides:
    def __init__(self, store: Store, copies: LocalCopies) -> None:
        self._store, self._copies = store, copies
        # The system caches a folder's files already, so that gets the least in which any block fits.
        self._cache = BlockCache(MAX_BLOCK_BYTES if isinstance(store, FolderStore) else _CACHED_BYTES)

    def find(self, scan_id: str, manifest_sha256: str | None, generations: Sequence[int] = ()) -> StoredSlide:
        """Its objects as they are now, unless an analysis has pinned their `generations`."""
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
        """An uploader cannot state it: one that may only create never sees the reply that it lost."""
        if (stored := self._store.stat(name)).size_bytes != file.size_bytes:
            raise changed(name)
        return stored.generation


@contextmanager
def borrowed_slides(store: Store) -> Iterator[StoredSlides]:
    """For a command, which has no cache of its own."""
    with tempfile.TemporaryDirectory() as cache, LocalCopies(Path(cache), COPIES_BYTES) as copies:
        yield StoredSlides(store, copies)
