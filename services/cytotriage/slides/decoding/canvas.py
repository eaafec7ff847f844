"""Assembles a `Region` from decoded pieces."""

import numpy as np

from cytotriage.common.arrays import Mask, Rgb
from cytotriage.slides.slide import Box, Region

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)


def overlap(first: Box, second: Box) -> Box | None:
    x, y = max(first.x, second.x), max(first.y, second.y)
    width = min(first.x + first.width, second.x + second.width) - x
    height = min(first.y + first.height, second.y + second.height) - y
    return Box(x, y, width, height) if width > 0 and height > 0 else None


def window(part: Box, whole: Box) -> tuple[slice, slice]:
    """Returns the slices at which `part` lies in an array that holds `whole`."""
    top, left = part.y - whole.y, part.x - whole.x
    return slice(top, top + part.height), slice(left, left + part.width)


class Canvas:
    """The pixels of `box`. The part outside `image` is prefilled; the caller must paste or mark all of `inside`."""

    def __init__(self, box: Box, image: Box, background: Colour = WHITE) -> None:
        self.box = box
        self.inside = overlap(box, image)
        self.pixels: Rgb = np.empty((box.height, box.width, 3), np.uint8)
        self._background = background
        self._masks: dict[str, Mask] = {}
        if self.inside != box and self.pixels.size:
            rows, columns = window(self.inside or Box(box.x, box.y, 0, 0), box)
            for margin in np.s_[: rows.start], np.s_[rows.stop :], np.s_[:, : columns.start], np.s_[:, columns.stop :]:
                self._fill(margin)
                self._mask("unscanned")[margin] = True

    def paste(self, where: Box, region: Region) -> None:
        if part := self.inside and overlap(where, self.inside):
            target, source = window(part, self.box), window(part, where)
            self.pixels[target] = region.pixels[source]
            for name, mask in ("damaged", region.damaged), ("unscanned", region.unscanned):
                if mask is not None and mask[source].any():
                    self._mask(name)[target] = mask[source]

    def mark_missing(self, where: Box, *, damaged: bool) -> None:
        if part := self.inside and overlap(where, self.inside):
            target = window(part, self.box)
            self._fill(target)
            self._mask("damaged" if damaged else "unscanned")[target] = True

    def finish(self) -> Region:
        return Region(self.pixels, self._masks.get("damaged"), self._masks.get("unscanned"))

    def _fill(self, target: slice | tuple[slice, slice]) -> None:
        # Broadcasting one pixel is many times slower than broadcasting a row.
        area = self.pixels[target]
        area[:] = np.full((area.shape[1], 3), self._background, np.uint8)

    def _mask(self, name: str) -> Mask:
        if name not in self._masks:
            self._masks[name] = np.zeros(self.pixels.shape[:2], bool)
        return self._masks[name]
