"""Tells a label, a macro image or a thumbnail from a scanned image. Only these may go unread without a test."""

import math
import re

from cytotriage.slides.formats.tiff_directories import Directory
from cytotriage.slides.formats.tiff_tags import Tag
from cytotriage.slides.limits import MAX_MPP, MPP_TOLERANCE

# Ventana stores a map of where it found tissue as "Probability_Image".
PHOTOGRAPH_WORD = re.compile(r"label|macro|overview|thumbnail|preview|probability", re.IGNORECASE)
_NAME = re.compile(rf"(?<![a-z])(slide)?({PHOTOGRAPH_WORD.pattern})(image)?s?(?![a-z])", re.IGNORECASE)
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
_REDUCED_SUBFILE = 1
# As a scanned area at 0.46 µm, this many pixels would be under 1 mm².
_MAX_SMALL_PIXELS, _MAX_SMALL_SHARE = 1 << 22, 1 / 16


def names_photograph(name: str, scan_name: str) -> bool:
    """Words that the scan's own name has too do not count: converters name each image after the file."""
    own_words = {*name.split()} - {*scan_name.split()}
    return any(_NAME.search(_CAMEL_CASE_BREAK.sub(" ", word)) for word in own_words)


def is_photograph(directory: Directory, full: Directory) -> bool:
    """Judges an image by its name. One in strips beside a tiled scan is also judged by its tags and its size."""
    if names_photograph(_name(directory), _name(full)):
        return True
    if directory.is_tiled or not full.is_tiled:
        return False
    is_reduced = bool(directory.integer(Tag.SUBFILE_TYPE) & _REDUCED_SUBFILE)
    is_small = math.prod(directory.size_px) <= min(_MAX_SMALL_PIXELS, _MAX_SMALL_SHARE * math.prod(full.size_px))
    if not (mpp := directory.mpp):
        return is_reduced or is_small
    # Some writers copy the scan's resolution tags to every image.
    return min(mpp) > MAX_MPP * (1 + MPP_TOLERANCE) or (mpp == full.mpp and is_reduced and is_small)


def _name(directory: Directory) -> str:
    """In Aperio's descriptions, what follows a bar is free text."""
    return directory.description.partition(b"|")[0].rstrip(b"\0").decode("latin-1")
