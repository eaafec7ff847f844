"""Stored slides, open for the API to take pictures of."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Self

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.slide_pool import SlidePool
from cytotriage.pipeline.stored_slides import StoredSlides
from cytotriage.runtime.storage.store import Store
from cytotriage.slides import Slide
from cytotriage.slides.limits import MIN_MPP

# Ten reviewers, each with a case and the next.
MAX_OPEN_SLIDES = 20


class OpenSlides:
    """Safe to use from several threads."""

    def __init__(self, store: Store, copies: LocalCopies) -> None:
        self._stored, self._pool = StoredSlides(store, copies), SlidePool(copies, MAX_OPEN_SLIDES)

    def get(self, scan_id: str, manifest_sha256: str, mpp: float | None) -> AbstractContextManager[Slide]:
        """If neither `mpp` nor the file gives a usable pixel size, `info.mpp` is NaN: a label or a tile needs none."""
        key = scan_id, manifest_sha256, mpp
        return self._pool.get(key, partial(self._open, *key))

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _open(self, scan_id: str, manifest_sha256: str, mpp: float | None) -> Iterator[Slide]:
        stored = self._stored.find(scan_id, manifest_sha256)
        with ExitStack() as held:
            try:
                slide = held.enter_context(stored.open(mpp))
            except RefusedError as error:
                if mpp is not None or error.reason not in (Refusal.MISSING_MPP, Refusal.IMPLAUSIBLE_MPP):
                    raise
                slide = held.enter_context(stored.open(MIN_MPP))
                slide.info = replace(slide.info, mpp=math.nan)
            yield slide
