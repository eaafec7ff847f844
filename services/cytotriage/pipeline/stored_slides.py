"""Opens a scan's slide where it is stored."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from cytotriage.cloud.manifest import MANIFESTS, parse_manifest, slide_object, stated_refusal
from cytotriage.cloud.store import Store, changed
from cytotriage.errors import Refusal, RefusedError
from cytotriage.pipeline.blocks import BlockCache, ObjectSource
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.slides import ByteSource, Slide, open_slide
from cytotriage.v1.upload_pb2 import Manifest

# A band of a 40× scan on three planes, for each of two threads. With less, bytes are merely downloaded twice.
_CACHED_BYTES = 256 << 20


class StoredSlides:
    def __init__(self, store: Store, copies: LocalCopies) -> None:
        self._store, self._copies, self._cache = store, copies, BlockCache(_CACHED_BYTES)

    def manifest(self, scan_id: str, sha256: str) -> Manifest:
        content = self._store.read(MANIFESTS + scan_id)
        if hashlib.sha256(content).hexdigest() != sha256:
            raise changed(MANIFESTS + scan_id)
        manifest = parse_manifest(content)
        if manifest.HasField("refusal"):
            raise stated_refusal(manifest)
        return manifest

    def generations(self, scan_id: str, manifest: Manifest) -> list[int]:
        """An uploader cannot state them: one that may only create never sees the reply that it lost."""
        generations = []
        for index, file in enumerate(manifest.files):
            stored = self._store.stat(name := slide_object(scan_id, index))
            if stored.size_bytes != file.size_bytes:
                raise changed(name)
            generations.append(stored.generation)
        return generations

    def sources(self, scan_id: str, manifest: Manifest, generations: Sequence[int]) -> list[ByteSource]:
        return [
            ObjectSource(self._store, slide_object(scan_id, index), generation, file, self._cache)
            for index, (file, generation) in enumerate(zip(manifest.files, generations, strict=True))
        ]

    @contextmanager
    def open(self, scan_id: str, manifest: Manifest, generations: Sequence[int], mpp: float | None) -> Iterator[Slide]:
        sources = self.sources(scan_id, manifest, generations)
        with ExitStack() as opened:
            try:
                slide = open_slide(sources, mpp=mpp)
            except RefusedError as error:
                if error.reason not in (Refusal.NOT_A_SLIDE, Refusal.UNSUPPORTED):
                    raise
                # OpenSlide may know the format, but it reads only local files.
                files = {file.name: source for file, source in zip(manifest.files, sources, strict=True)}
                slide = open_slide(opened.enter_context(self._copies.copy_of(scan_id, files)), mpp=mpp)
            yield opened.enter_context(slide)
