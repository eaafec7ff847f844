"""Shows a fitted tree as a table and as a drawing."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from cytotriage.common.phrases import printable
from cytotriage.methylation.panel.cohort import PanelCohort
from cytotriage.methylation.tree.node import Node, Path
from cytotriage.reports.drawing import MUTED, WIDTH_INCHES, short_label
from cytotriage.reports.numbers import p_phrase, whole
from cytotriage.reports.text_table import TextTable, aligned, text_table

SEPARATED = "* The markers separate this leaf's outcomes, so it has Firth's coefficients, which stay finite."
_LINE_INCHES, _LEVEL_INCHES = 0.17, 1.15


def leaf_table(tree: Node, markers: Sequence[str]) -> TextTable:
    rows = (
        (
            printable(_conditions(tree, path, markers)) + " *" * leaf.is_separated,
            *(whole(leaf.samples), whole(leaf.cases)),
            *(f"{coefficient:z.4g}" for coefficient in leaf.coefficients),
        )
        for path, leaf in tree.leaves().items()
    )
    names = (printable(markers[column]) for column in tree.predictors)
    return text_table(["Leaf", "Samples", "Cases", "Intercept", *names], rows)


def leaf_footnote(tree: Node) -> str:
    return SEPARATED if any(leaf.is_separated for leaf in tree.leaves().values()) else ""


def tree_paragraphs(cohort: PanelCohort, tree: Node) -> list[str]:
    """Describes the cohort and the tree's leaves for a terminal."""
    leaves = aligned(leaf_table(tree, cohort.markers), printable(f"Log odds of {cohort.endpoint}"))
    return [printable(f"{cohort.source}: {cohort.size}."), f"{leaves}\n{leaf_footnote(tree)}".strip()]


def tree_figure(tree: Node, markers: Sequence[str]) -> Figure:
    nodes, leaves = dict(tree.walk()), list(tree.leaves())
    depth = max(map(len, leaves))
    height = 0.5 + _LEVEL_INCHES * depth + _LINE_INCHES * (len(tree.predictors) + 2)
    figure = Figure(figsize=(WIDTH_INCHES, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, len(leaves) - 0.5), ylim=(height - 0.2, -0.2))
    axes.set_axis_off()
    size = min(10, 56 / len(leaves))

    def place(path: Path) -> tuple[float, float]:
        below = [index for index, leaf in enumerate(leaves) if leaf[: len(path)] == path]
        return (below[0] + below[-1]) / 2, _LEVEL_INCHES * len(path)

    for path, node in nodes.items():
        x, y = place(path)
        if node.split:
            lines, fill = [short_label(markers[node.split.splitter], 20), p_phrase(node.split.p)], "white"
        else:
            slopes = zip(node.predictors, node.coefficients[1:], strict=True)
            terms = [f"{slope:+z.3f} × {short_label(markers[column], 14)}" for column, slope in slopes]
            lines, fill = (
                [f"{node.cases} cases in {node.samples}", f"log odds {node.coefficients[0]:z.2f}", *terms],
                "#dbe9fa",
            )
        box = {"boxstyle": "round,pad=0.5", "facecolor": fill, "edgecolor": MUTED}
        axes.text(x, y, "\n".join(lines), ha="center", va="top", size=size, bbox=box)
        if path and (split := nodes[path[:-1]].split):
            above_x, above_y = place(path[:-1])
            axes.plot([above_x, x, x], [above_y + 0.16, above_y + 0.16, y], color=MUTED, linewidth=1)
            backing = {"facecolor": "white", "edgecolor": "none"}
            label = f"ΔCt {'≤' if path[-1][1] else '>'} {split.at:g}"
            axes.text(x, y - 0.45, label, ha="center", va="center", size=size, bbox=backing)
    return figure


def _conditions(tree: Node, path: Path, markers: Sequence[str]) -> str:
    cuts = {above: node.split.at for above, node in tree.walk() if node.split}
    steps = (
        f"{markers[column]} {'<=' if is_left else '>'} {cuts[path[:depth]]:g}"
        for depth, (column, is_left) in enumerate(path)
    )
    return " and ".join(steps) or "all samples"


def cutoff_rule(specificity: float | None) -> str:
    return f"specificity reaches {100 * specificity:g}%" if specificity else "Youden's index is highest"
