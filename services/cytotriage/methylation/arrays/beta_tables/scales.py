"""Converts percentages and M-values to betas. The stated scale is checked against the values, and never guessed."""

from typing import Literal

import numpy as np

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.arrays.beta_tables.columns import Betas

TableScale = Literal["beta", "percent", "m"]

_OVERSHOOT = 0.1  # batch correction leaves some betas a little outside 0 to 1
_LARGEST_M = 30
_MIN_VALUES = 50


class ScaleCheck:
    """Checks each block as it is read, so that a table on the wrong scale is refused early."""

    def __init__(self, scale: TableScale, samples: list[str], place: str) -> None:
        self._scale, self._samples, self._place = scale, samples, place
        self._lowest, self._highest = np.full(len(samples), np.inf), np.full(len(samples), -np.inf)
        self._measured = np.zeros(len(samples), int)
        self._share_near_zero: float | None = None

    def to_betas(self, values: Betas) -> Betas:
        """Checks a block of probes by samples, and converts it to betas."""
        if not values.size:
            return values
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(values))
        self._highest = np.fmax(self._highest, np.fmax.reduce(values))
        if self._measured.min() < _MIN_VALUES:
            self._measured += np.isfinite(values[:5000]).sum(axis=0)
        low, high = self._lowest.min(), self._highest.max()
        if self._scale == "m":
            self._require_within(-np.inf, np.inf if high == np.inf else _LARGEST_M, "M-values")  # log2(β/0)
            if low >= 0 and high > 1 + _OVERSHOOT and self._measured.min() >= _MIN_VALUES:
                raise refusal(self._place, "none of its values is negative, so they are not M-values. Check --scale.")
            with np.errstate(over="ignore"):
                return np.asarray(1 / (1 + np.exp2(-values)), np.float32)
        top = 100 if self._scale == "percent" else 1
        self._require_within(-_OVERSHOOT, top + _OVERSHOOT * top, "betas" if top == 1 else "percentages")
        if self._share_near_zero is None and (measured := np.isfinite(values).sum()) >= 4 * _MIN_VALUES:
            self._share_near_zero = (values < 0.001 * top).sum() / measured
        betas = values if top == 1 else values / np.float32(top)
        return betas if low >= 0 and high <= top else np.clip(betas, 0, 1)

    def finish(self, *, has_signals: bool) -> None:
        if has_signals and 0 <= self._highest.max() < 0.2 and self._measured.max() >= _MIN_VALUES:
            raise refusal(self._place, "its methylated signals are too small to be intensities. Give unlogged ones.")
        if self._scale != "beta":
            like_betas = (self._lowest >= -_OVERSHOOT) & (self._highest <= 1 + _OVERSHOOT) & (self._measured > 0)
            is_conclusive = like_betas & ((self._measured >= _MIN_VALUES) | like_betas[self._measured > 0].all())
            if is_conclusive.any():
                sample = quoted(self._samples[is_conclusive.argmax()])
                raise refusal(self._place, f"sample {sample} lies between 0 and 1, as betas do. Leave --scale out.")
        elif (self._share_near_zero or 0) > 0.9:
            raise refusal(self._place, "nearly all its values are 0, as detection p-values are. Give the betas.")

    def _require_within(self, least: float, most: float, expected: str) -> None:
        if not (outside := (self._lowest < least) | (self._highest > most)).any():
            return
        at = int(outside.argmax())
        low, high = self._lowest[at], self._highest[at]
        advice = "If they are intensities, give the IDAT files, or both signals of each sample in one table."
        if low < -_OVERSHOOT and high <= _LARGEST_M:
            advice = "If they are M-values, say --scale m."
        elif low >= -_OVERSHOOT and high <= 100:
            advice = "If they are percentages, say --scale percent."
        cause = f"the values of sample {quoted(self._samples[at])} run from {low:g} to {high:g}, so they are not"
        raise refusal(self._place, f"{cause} {expected}. {advice}")
