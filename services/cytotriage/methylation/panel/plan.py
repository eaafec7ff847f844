"""The settings of a search. The defaults are the paper's."""

from dataclasses import dataclass, field

from cytotriage.methylation.tree.node import TreeSettings

FOLDS = 5
"""The number of folds. One of them is the test set."""
NESTED_RESAMPLES = 100
MIN_OF_EACH_OUTCOME = 20
MAX_PANELS = 100_000


@dataclass(frozen=True)
class PanelPlan:
    max_markers: int = 6
    cluster_height: float = 0.5
    min_sensitivity: float = 0.8
    min_specificity: float = 0.65
    min_mcc: float = 0.5
    resamples: int = 1000
    seed: int = 0
    name: str | None = None
    tree: TreeSettings = field(default_factory=TreeSettings)
