"""Principal components of a cohort, tested for association with batch variables such as plate and chip."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from cytotriage.common.arrays import Values
from cytotriage.common.errors import RefusedError
from cytotriage.methylation.arrays.beta_tables.columns import Betas
from cytotriage.methylation.arrays.imputation import in_slices
from cytotriage.tables import Column, fold, is_missing

Variable = Values | Sequence[str]
"""A number or a category for each sample. NaN and the empty string are missing."""

MOST_VARIABLE_PROBES, COMPONENTS = 1000, 10
_MIN_SAMPLES = 5
_ALPHA = 0.05
_LABELS = re.compile(r"sentrix|slide|chip|plate|batch|pool|cent(re|er)|site|date|(?<![a-z])(id|run|lot)(?![a-z])", re.I)


@dataclass(frozen=True, eq=False)
class Association:
    variable: str
    values: Variable
    test: str
    p_values: Values
    """One p-value for each component."""


@dataclass(frozen=True, eq=False)
class Components:
    scores: Values
    """Samples by components."""
    variance_shares: Values
    associations: list[Association]

    @property
    def threshold(self) -> float:
        """The significance threshold after Bonferroni's correction for all the tests."""
        return _ALPHA / max(len(self.associations) * len(self.variance_shares), 1)


def principal_components(betas: Betas, variables: Mapping[str, Variable]) -> Components | None:
    """Computes components from the most variable complete rows (probes). Returns None for too few samples."""
    spreads = np.concatenate([each.std(axis=1) for each in in_slices(betas)])
    chosen = np.argsort(-spreads, kind="stable")[: min(MOST_VARIABLE_PROBES, np.count_nonzero(spreads > 1e-6))]
    if betas.shape[1] < _MIN_SAMPLES or len(chosen) < 2:
        return None
    values = betas[chosen].T.astype(float)
    left, sizes, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    count = min(COMPONENTS, len(values) - 1, len(chosen))
    scores = left[:, :count] * sizes[:count]
    tested = [_association(name, values, scores) for name, values in variables.items()]
    return Components(scores, sizes[:count] ** 2 / (sizes**2).sum(), [each for each in tested if each])


def as_variable(column: Column, rows: Sequence[int]) -> Variable:
    """Reads a column as numbers if it can, or else as categories. Chip and plate numbers are always categories."""
    if not _LABELS.search(column.name):
        try:
            return np.array(column.numbers())[rows]
        except RefusedError:
            pass  # not numbers, so categories
    spelling: dict[str, str] = {}
    cells = [column.cells[row] for row in rows]
    return ["" if is_missing(cell) else spelling.setdefault(fold(cell), cell) for cell in cells]


def _association(name: str, values: Variable, scores: Values) -> Association | None:
    """Tests a variable against each component. Returns None if it is constant, or differs for every sample."""
    if isinstance(values, np.ndarray):
        is_known = np.isfinite(values)
        if is_known.sum() < _MIN_SAMPLES or not np.ptp(values[is_known]):
            return None
        p_values = [stats.spearmanr(values[is_known], each).pvalue for each in scores[is_known].T]
        return Association(name, values, "Spearman", np.array(p_values))
    labels = np.array(values)
    groups = [scores[labels == label] for label in dict.fromkeys(values) if label]
    if not 1 < len(groups) < sum(map(len, groups)):
        return None
    return Association(name, values, "Kruskal-Wallis", np.asarray(stats.kruskal(*groups).pvalue))
