"""Gives all figures the same style and layout, and renders them as SVG."""

import io
import math
import warnings
from collections.abc import Callable, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytotriage.common.phrases import printable

INK, MUTED, FAINT = "#1d2228", "#57606a", "#e4e7eb"
COLOURS = ("#0b62c4", "#c2571a", "#1a7f5a", "#8250a8", "#a3791a", "#3d4650")
WIDTH_INCHES = 10.5
MAX_PANELS = 12
_MAX_LABEL_CHARACTERS = 34


def svg(name: str, draw: Callable[[], Figure]) -> str:
    """Draws a figure as SVG. The same data gives the same bytes, and labels are never parsed as maths."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rc("font", size=10, family=["DejaVu Sans", "sans-serif"])
        matplotlib.rc("text", parse_math=False, color=INK)
        matplotlib.rc("svg", fonttype="none", hashsalt=name)
        matplotlib.rc("axes", edgecolor=MUTED, labelcolor=INK, titlesize=10, titlelocation="left", axisbelow=True)
        matplotlib.rc("axes.spines", top=False, right=False)
        matplotlib.rc("xtick", color=MUTED, labelsize=9)
        matplotlib.rc("ytick", color=MUTED, labelsize=9)
        matplotlib.rc("grid", color=FAINT)
        matplotlib.rc("legend", frameon=False, fontsize=9)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw it
        file = io.StringIO()
        draw().savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + file.getvalue().partition("<svg")[2]


def panels(count: int, across: int, height_inches: float, margins_inches: Sequence[float]) -> tuple[Figure, list[Axes]]:
    """Returns a figure with a grid of panels.

    The margins are each panel's left, bottom, right and top. They are fixed, since measuring labels doubles the time.
    """
    left, bottom, right, top = margins_inches
    down, width_inches = math.ceil(count / across), WIDTH_INCHES / across
    figure = Figure(figsize=(WIDTH_INCHES, height_inches * down))
    total_inches = height_inches * down
    size = (width_inches - left - right) / WIDTH_INCHES, (height_inches - bottom - top) / total_inches
    corners = (
        ((index % across * width_inches + left), (down - 1 - index // across) * height_inches + bottom)
        for index in range(count)
    )
    return figure, [figure.add_axes((x / WIDTH_INCHES, y / total_inches, *size)) for x, y in corners]


def short_label(text: str, characters: int = _MAX_LABEL_CHARACTERS) -> str:
    """Shortens a label by cutting out its middle, since the end often holds a cut-off or a category."""
    text, half = printable(text), characters // 2
    return text if len(text) <= characters else f"{text[: half - 1]}…{text[-half:]}"
