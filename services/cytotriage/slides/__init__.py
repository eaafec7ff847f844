"""Slide files: readers, writers and the simulator."""

from cytotriage.slides.opening import find_slides, open_slide
from cytotriage.slides.slide import Box, Integrity, Label, Region, Slide, SlideInfo
from cytotriage.slides.source import ByteSource, FileSource

__all__ = [
    "Box",
    "ByteSource",
    "FileSource",
    "Integrity",
    "Label",
    "Region",
    "Slide",
    "SlideInfo",
    "find_slides",
    "open_slide",
]
