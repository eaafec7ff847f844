"""A count by category: the figures of a box plot, and one-way analysis of variance."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.stats import f_oneway

from cytotriage.common.arrays import Values

_WHISKER_REACH = 1.5


@dataclass(frozen=True)
class Spread:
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
    categories: tuple[Spread, ...]
    anova_f: float | None = None
    anova_p: float | None = None


def distribution(values_by_category: Mapping[str, Values]) -> Distribution:
    groups = {category: values for category, values in values_by_category.items() if len(values)}
    spreads = tuple(_spread(category, values) for category, values in groups.items())
    if len(spreads) < 2 or all(each.minimum == each.maximum for each in spreads):
        return Distribution(spreads)
    anova = f_oneway(*groups.values())
    return Distribution(spreads, float(anova.statistic), float(anova.pvalue))


def _spread(category: str, values: Values) -> Spread:
    minimum, lower, median, upper, maximum = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist()
    reach = _WHISKER_REACH * (upper - lower)
    inside = values[(values >= lower - reach) & (values <= upper + reach)]
    whiskers = float(inside.min(initial=lower)), float(inside.max(initial=upper))
    return Spread(category, len(values), float(values.mean()), minimum, lower, median, upper, maximum, *whiskers)
