"""Many logistic regressions at once, each on its own rows and columns of one table.

A search fits millions of tiny regressions. Side by side, each of Newton's steps is a few large matrix products.
"""

import numpy as np

from cytotriage.study.estimates import Flags, Indices, Values

INTERCEPT, UNUSED, FIRST_COLUMN = 0, 1, 2
"""The design matrix's columns: ones, zeros, and then the table's columns."""
RIDGE = 1e-10
"""Keeps a singular matrix solvable, and is too small to move a fit."""
_CACHED_VALUES = 32_000
_MAX_STEPS = 100
_MAX_EXPONENT = 300.0


class DesignMatrix:
    """A table's standardised columns and its outcome, on which many logistic regressions are fitted at once.

    A search fits millions of tiny regressions. Side by side, each of Newton's steps is a few large matrix products.
    """

    def __init__(self, values: Values, is_case: Flags) -> None:
        spreads = values.std(axis=0)
        self.centres = np.r_[0, 0, values.mean(axis=0)]
        self.scales = np.r_[1, 1, np.where(np.ptp(values, axis=0) > 0, spreads, 1)]
        self.is_case = is_case
        rows = np.column_stack([np.ones(len(values)), np.zeros(len(values)), values])
        self.columns: Values = np.ascontiguousarray(((rows - self.centres) / self.scales).T)
        self._against = self.columns * np.where(is_case, -1, 1)  # times coefficients: the log odds of being wrong
        first, second = np.triu_indices(len(self.columns))
        self._products = np.ascontiguousarray((self.columns[first] * self.columns[second]).T)
        self._product_of = np.empty((len(self.columns),) * 2, np.intp)
        self._product_of[first, second] = self._product_of[second, first] = np.arange(len(first))

    def maximise(self, rows: Flags, columns: Indices, starts: Values, tolerance: float) -> tuple[Values, Values]:
        """Returns each fit's coefficients and deviance. A separated fit stops within `tolerance` of its limit."""
        coefficients, steps = starts.copy(), np.zeros_like(starts)
        deviances, gains = np.full(len(rows), np.inf), np.full(len(rows), np.inf)
        active = np.arange(len(rows))
        at_a_time = max(8, _CACHED_VALUES // rows.shape[1])
        for _ in range(_MAX_STEPS):
            for first in range(0, len(active), at_a_time):
                fits = active[first : first + at_a_time]
                tried = coefficients[fits] + steps[fits]
                deviance, step, gain = self._newton(rows[fits], columns[fits], tried)
                is_better = deviance <= deviances[fits] + tolerance / 10
                steps[fits] /= 4
                taken = fits[is_better]
                coefficients[taken], steps[taken] = tried[is_better], step[is_better]
                deviances[taken], gains[taken] = deviance[is_better], gain[is_better]
            if not len(active := active[gains[active] > tolerance]):
                break
        return coefficients + steps, deviances - np.minimum(gains, tolerance)

    def _newton(self, rows: Flags, columns: Indices, coefficients: Values) -> tuple[Values, Values, Values]:
        """Returns the deviance, the next Newton step, and the fall in deviance that the step predicts."""
        fits = np.arange(len(rows))[:, None]
        spread_out = np.zeros((len(rows), len(self.columns)))
        spread_out[fits, columns] = coefficients
        odds = spread_out @ self._against
        np.exp(odds.clip(-_MAX_EXPONENT, _MAX_EXPONENT, out=odds), out=odds)
        odds *= rows
        totals = odds + 1
        wrong = np.divide(odds, totals, out=odds)
        gradients = -(wrong @ self._against.T)[fits, columns]
        weights = np.divide(wrong, totals, out=wrong)
        products = self._product_of[columns[:, :, None], columns[:, None, :]]
        information = (weights @ self._products)[fits[:, :, None], products] + RIDGE * np.eye(columns.shape[1])
        steps = np.asarray(np.linalg.solve(information, gradients[:, :, None])[:, :, 0], float)
        return 2 * np.log(totals, out=totals).sum(axis=1), steps, (steps * gradients).sum(axis=1)
