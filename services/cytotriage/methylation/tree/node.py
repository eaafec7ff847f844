"""A fitted tree, and the settings for growing one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from cytotriage.common.arrays import Values

MAX_ALPHA = 0.25
"""Above this, the test's approximate P values are too rough."""

Path = tuple[tuple[int, bool], ...]
"""The splitters from the root to a node, each with whether the path takes the left branch."""


@dataclass(frozen=True)
class TreeSettings:
    alpha: float = 0.05
    """A node splits if its smallest P value, times the number of splitters, is below this."""
    min_leaf: int = 20
    trim: float = 0.1
    """The share of a node's samples, at each end of a splitter, that the test leaves out."""

    def __post_init__(self) -> None:
        if not (0 <= self.alpha <= MAX_ALPHA and self.min_leaf >= 1 and 0 < self.trim < 0.5):
            raise ValueError(f"alpha must be from 0 to {MAX_ALPHA}, min_leaf at least 1, and trim between 0 and 0.5")


@dataclass(frozen=True)
class FittedSplit:
    splitter: int
    """The column that is split on."""
    at: float
    statistic: float
    p: float
    """The p-value after Bonferroni's adjustment."""
    left: "Node"
    """The branch for values at or below `at`."""
    right: "Node"


@dataclass(frozen=True)
class Node:
    samples: int
    cases: int
    predictors: tuple[int, ...]
    """The predictors' columns."""
    coefficients: tuple[float, ...]
    """The intercept, then the slopes. A slope is 0 if its predictor is constant or collinear in this node."""
    wald_p: tuple[float, ...]
    """The p-value of Wald's test for each predictor."""
    is_separated: bool
    """Whether the outcomes are separated. No finite coefficients then fit best, so these are Firth's."""
    split: FittedSplit | None

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, "Node"]]:
        yield path, self
        if split := self.split:
            yield from split.left.walk((*path, (split.splitter, True)))
            yield from split.right.walk((*path, (split.splitter, False)))

    def leaves(self) -> dict[Path, "Node"]:
        """Returns the leaves by their paths, from left to right."""
        return {path: node for path, node in self.walk() if not node.split}

    def probabilities(self, values: Values) -> Values:
        """Returns each row's probability of being a case."""
        if split := self.split:
            is_left = values[:, split.splitter] <= split.at
            return np.where(is_left, split.left.probabilities(values), split.right.probabilities(values))
        return np.asarray(expit(self.coefficients[0] + values[:, self.predictors] @ np.array(self.coefficients[1:])))
