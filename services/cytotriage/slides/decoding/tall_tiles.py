"""Keeps the decoded tiles of lower levels whose tiles are so tall that several bands of the slide cross each."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from cytotriage.slides.decoding.canvas import Canvas
from cytotriage.slides.decoding.codecs import Codec
from cytotriage.slides.decoding.grid import Block
from cytotriage.slides.decoding.segment_level import SegmentLevel
from cytotriage.slides.slide import Box, Region
from cytotriage.slides.source import Integers, SlideBytes

MIN_TALL_TILE_PX = 512
# Two rows of tiles of each of the two levels that are screened, on a ThinPrep slide with tiles of 1,024 px.
_MAX_KEPT_BYTES = 112 << 20

# One store for the process, so that the memory does not grow with the number of open slides. It is used only by
# single dictionary operations, so it needs no lock, which a fork could leave held.
_kept: dict[tuple[int, int, Block], Region] = {}
_serials = count()


class TallTileLevel(SegmentLevel):
    def __init__(self, data: SlideBytes, codec: Codec, offsets: Integers, lengths: Integers) -> None:
        super().__init__(data, codec, offsets, lengths)
        self._serial = next(_serials)

    def cut(self, boxes: Sequence[Box], reduction: int) -> list[Region]:
        grid, image = self.grid.reduced(reduction), self.extent(reduction)
        canvases = [Canvas(box, image) for box in boxes]
        rows: defaultdict[int, defaultdict[Block, list[Canvas]]] = defaultdict(lambda: defaultdict(list))
        for canvas in canvases:
            for tile in grid.block(canvas.inside).split(1, 1) if canvas.inside else []:
                rows[tile.row][tile].append(canvas)
        # Row by row, since the thread that reads the next band may have decoded the last row by then.
        for _, tiles in sorted(rows.items()):
            for (tile, targets), region in zip(tiles.items(), self._tiles(list(tiles), reduction), strict=True):
                for canvas in targets:
                    canvas.paste(grid.box(tile), region)
        return [canvas.finish() for canvas in canvases]

    def _tiles(self, tiles: Sequence[Block], reduction: int) -> list[Region]:
        grid = self.grid.reduced(reduction)
        found = {tile: region for tile in tiles if (region := _kept.get((self._serial, reduction, tile)))}
        if missing := [tile for tile in tiles if tile not in found]:
            decoded = dict(zip(missing, super().cut([*map(grid.box, missing)], reduction), strict=True))
            _kept.update({(self._serial, reduction, tile): region for tile, region in decoded.items()})
            _drop_oldest()
            found |= decoded
        return [found[tile] for tile in tiles]


def _drop_oldest() -> None:
    newer_bytes = 0
    for key, region in reversed(_kept.copy().items()):
        if (newer_bytes := newer_bytes + region.pixels.nbytes) > _MAX_KEPT_BYTES:
            _kept.pop(key, None)
