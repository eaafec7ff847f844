"""Draws a clustered heat map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.cluster import hierarchy

from cytotriage.common.arrays import Indices, Values
from cytotriage.methylation.clustering import Dendrogram
from cytotriage.reports.drawing import COLOURS, INK, MUTED, WIDTH_INCHES, short_label

_MAX_NAMED_ROWS = 60
_LEFT_INCHES, _RIGHT_INCHES, _BOTTOM_INCHES, _BAND_INCHES, _TREE_INCHES = 1.5, 1.6, 0.9, 0.2, 0.9


@dataclass(frozen=True)
class HeatMap:
    values: Values
    """Markers in rows, samples in columns. A missing value is left white."""
    markers: Sequence[str]
    """The rows' names, which are shown only if there are at most 60."""
    groups: Mapping[str, Indices]
    """The columns of each group of samples, such as a diagnosis. They are shown as a band of colour."""
    scale: str
    """The label of the colour bar."""
    marker_tree: Dendrogram
    sample_tree: Dendrogram | None = None
    """If it is None, the samples are in the order of `groups`."""
    cut_height: float | None = None
    """The height to mark on the markers' tree. Lines separate the clusters at that height."""
    colour_map: str = "viridis"
    limits: tuple[float, float] | None = None
    """The values at the two ends of the colour map."""

    def figure(self) -> Figure:
        rows = self.marker_tree.order
        columns = self.sample_tree.order if self.sample_tree else np.concatenate(list(self.groups.values()))
        width, height = WIDTH_INCHES - _LEFT_INCHES - _RIGHT_INCHES, min(max(0.26 * len(rows), 1.5), 8)
        top = _BOTTOM_INCHES + height
        total = top + _BAND_INCHES + 0.15 + (_TREE_INCHES if self.sample_tree else 0)
        figure = Figure(figsize=(WIDTH_INCHES, total))

        def place(x: float, y: float, wide: float, high: float) -> Axes:
            return figure.add_axes((x / WIDTH_INCHES, y / total, wide / WIDTH_INCHES, high / total))

        axes = place(_LEFT_INCHES, _BOTTOM_INCHES, width, height)
        low, high = self.limits or (None, None)
        shown = self.values[np.ix_(rows, columns)]
        image = axes.imshow(shown, self.colour_map, vmin=low, vmax=high, aspect="auto", interpolation="none")
        named = rows if len(rows) <= _MAX_NAMED_ROWS else rows[:0]
        axes.set_yticks(range(len(named)), [short_label(self.markers[row], 20) for row in named], color=INK)
        axes.tick_params(left=False, labelleft=False, labelright=True, bottom=False, labelbottom=False)
        axes.spines[:].set_visible(False)
        figure.colorbar(image, place(_LEFT_INCHES, 0.55, 2.2, 0.13), orientation="horizontal", label=self.scale)

        side = place(0.1, _BOTTOM_INCHES, _LEFT_INCHES - 0.15, height)
        _draw_tree(side, self.marker_tree, is_sideways=True)
        if self.cut_height is not None:
            side.axvline(self.cut_height, color=COLOURS[1], linestyle="--", linewidth=1.2)
            cluster = {row: members[0] for members in self.marker_tree.cut(self.cut_height) for row in members}
            for edge in np.flatnonzero(np.diff([cluster[row] for row in rows])):
                axes.axhline(edge + 0.5, color="white", linewidth=3)
        self._draw_groups(figure, place(_LEFT_INCHES, top + 0.05, width, _BAND_INCHES - 0.05), columns)
        if self.sample_tree:
            above = place(_LEFT_INCHES, top + _BAND_INCHES + 0.03, width, _TREE_INCHES)
            _draw_tree(above, self.sample_tree, is_sideways=False)
        return figure

    def _draw_groups(self, figure: Figure, band: Axes, columns: Indices) -> None:
        colours = [COLOURS[index % len(COLOURS)] for index in range(len(self.groups))]
        codes = np.full(self.values.shape[1], np.nan)
        for code, members in enumerate(self.groups.values()):
            codes[members] = code
        palette = ListedColormap(colours)
        band.imshow([codes[columns]], palette, vmin=-0.5, vmax=len(colours) - 0.5, aspect="auto", interpolation="none")
        band.set_axis_off()
        keys = [Patch(color=colour) for colour in colours]
        names = [f" {short_label(name, 18)}" for name in self.groups]
        figure.legend(keys, names, loc="lower right", ncols=4, borderaxespad=1.6, handlelength=1, columnspacing=1.2)


def _draw_tree(axes: Axes, tree: Dendrogram, *, is_sideways: bool) -> None:
    axes.set_axis_off()
    if not len(tree.merges):
        return
    drawn = hierarchy.dendrogram(tree.merges, no_plot=True)
    forks = np.stack([drawn["icoord"], drawn["dcoord"]], axis=-1)  # SciPy sets the items ten apart
    axes.add_collection(LineCollection(list(forks[..., ::-1] if is_sideways else forks), colors=MUTED, linewidths=0.9))
    along, up = (0, 10 * (len(tree.merges) + 1)), (0, 1.03 * tree.merges[-1, 2] or 1)
    axes.set(xlim=up[::-1] if is_sideways else along, ylim=along[::-1] if is_sideways else up)
