"""Summarises a count by category, with box plot statistics and one-way analysis of variance."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.stats import f_oneway

from cytotriage.common.arrays import Values

_WHISKER_IQRS = 1.5


@dataclass(frozen=True)
class BoxStatistics:
    category: str
    patients: int
    mean: float
    minimum: float
    lower_quartile: float
    median: float
    upper_quartile: float
    maximum: float
    lower_whisker: float
    upper_whisker: float


@dataclass(frozen=True)
class Distribution:
    categories: tuple[BoxStatistics, ...]
    anova_f: float | None = None
    anova_p: float | None = None


def distribution(values_by_category: Mapping[str, Values]) -> Distribution:
    groups = {category: values for category, values in values_by_category.items() if len(values)}
    boxes = tuple(_box_statistics(category, values) for category, values in groups.items())
    if len(boxes) < 2 or all(each.minimum == each.maximum for each in boxes):
        return Distribution(boxes)
    anova = f_oneway(*groups.values())
    return Distribution(boxes, float(anova.statistic), float(anova.pvalue))


def _box_statistics(category: str, values: Values) -> BoxStatistics:
    minimum, lower, median, upper, maximum = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist()
    whisker_length = _WHISKER_IQRS * (upper - lower)
    inside = values[(values >= lower - whisker_length) & (values <= upper + whisker_length)]
    whiskers = float(inside.min(initial=lower)), float(inside.max(initial=upper))
    return BoxStatistics(category, len(values), float(values.mean()), minimum, lower, median, upper, maximum, *whiskers)
