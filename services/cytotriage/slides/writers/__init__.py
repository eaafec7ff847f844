"""Writers of slide files, in the layouts that scanners use."""

from cytotriage.slides.writers.ndpi import write_ndpi
from cytotriage.slides.writers.pyramid import Render
from cytotriage.slides.writers.svs import write_svs

__all__ = ["Render", "write_ndpi", "write_svs"]
