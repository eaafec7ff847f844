"""How a slide's bands are shared out among tile tasks."""

from cytotriage.detection.geometry import BAND_PX, Frame
from cytotriage.slides import SlideInfo
from cytotriage.slides.decoding.grid import divide_up

# Four bands of a ThinPrep scan: a second's work, beside which a task's own cost is small.
_PIXELS_A_PART = 270_000_000
# A task holds its rows' bytes between checking and cutting them.
_BYTES_A_PART = 48 << 20


def split_into_parts(info: SlideInfo, slide_bytes: int) -> list[range]:
    frame = Frame.of(info)
    bands, band_px = len(frame.bands), BAND_PX * frame.bounds.width * len(info.planes_z_um)
    step = max(1, min(divide_up(_PIXELS_A_PART, band_px), _BYTES_A_PART * bands // slide_bytes))
    return [range(first, min(first + step, bands)) for first in range(0, bands, step)]


def exhaustive_parts(info: SlideInfo) -> list[range]:
    return [range(band, band + 1) for band in range(len(Frame.of(info).bands))]
