"""Tells a label, a macro image or a thumbnail from a scanned image. Only these may go unread without a test."""

import re

from cytotriage.slides.limits import MAX_MPP, MPP_TOLERANCE
from cytotriage.slides.tiff_directories import Directory
from cytotriage.slides.tiff_tags import Tag

# Ventana stores a map of where it found tissue as "Probability_Image".
PHOTOGRAPH_WORD = re.compile(r"label|macro|overview|thumbnail|preview|probability", re.IGNORECASE)
_NAME = re.compile(rf"(?<![a-z])({PHOTOGRAPH_WORD.pattern})(image)?(?![a-z])", re.IGNORECASE)
_REDUCED_SUBFILE = 1


def names_photograph(name: str, scan_name: str) -> bool:
    """Words that the scan's own name has too do not count: converters name each image after the file."""
    return any(_NAME.search(word) for word in {*name.split()} - {*scan_name.split()})


def is_photograph(directory: Directory, full: Directory) -> bool:
    """By its name. Beside a tiled scan, also an image in strips that is marked as secondary or as coarse."""
    if names_photograph(_name(directory), _name(full)):
        return True
    if directory.is_tiled or not full.is_tiled:
        return False
    if mpp := directory.mpp:
        return min(mpp) > MAX_MPP * (1 + MPP_TOLERANCE)
    return bool(directory.integer(Tag.SUBFILE_TYPE) & _REDUCED_SUBFILE)


def _name(directory: Directory) -> str:
    """In Aperio's descriptions, what follows a bar is free text."""
    return directory.description.partition(b"|")[0].rstrip(b"\0").decode("latin-1")
