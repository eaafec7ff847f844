"""Reads, writes and simulates whole-slide images. `open_slide` returns a `Slide`, whatever the file's format.

opening.py          chooses the reader for a file. Start here to add a format
formats/            the readers: each finds where a format keeps its tiles
decoding/           decodes those tiles, for every format
deidentification/   copies a slide without its label or metadata
simulator/          draws simulated slides, which writers/ saves as NDPI or SVS
"""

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
