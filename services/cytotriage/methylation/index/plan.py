"""The settings of an index discovery. It imports nothing slow, so that the command's help can show the defaults."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cytotriage.common.errors import Refusal, RefusedError

POOLS = 100, 1_000, 10_000, 30_000, 50_000, 60_000
ALPHAS = tuple(step / 10 for step in range(11))


@dataclass(frozen=True)
class IndexPlan:
    """The fields are the options of `methylation discover index`."""

    betas: Path
    samples: Path
    outcome: str | None = None
    abundances: Path | None = None
    reference: Path | None = None
    immune: str | None = None
    method: Literal["linear", "nonlinear"] = "linear"
    cpgs: Path | None = None
    weights: Path | None = None
    index_sign: int = 1
    index_offset: float = 0
    index_scale: float = 1
    split: str | None = None
    validation_share: float = 1 / 3
    pools: Sequence[int] = POOLS
    alphas: Sequence[float] = ALPHAS
    folds: int = 10
    rank_once: bool = False
    seed: int = 0
    covariates: Sequence[str] = ()
    tissues: Mapping[str, Path] = field(default_factory=dict)
    manifest: Path | None = None
    sets: Sequence[Path] = ()
    sample: str | None = None
    age: str | None = None
    scale: Literal["beta", "percent", "m"] = "beta"
    decimal_mark: str | None = None
    name: str | None = None
    endpoint: str | None = None
    specificity: float | None = None

    @property
    def is_rescaled(self) -> bool:
        """Whether the index is sign × (the weighted sum - offset) / scale, and not the plain sum."""
        return (self.index_sign, self.index_offset, self.index_scale) != (1, 0, 1)

    def __post_init__(self) -> None:
        is_nonlinear = self.method == "nonlinear"
        rules = {
            "Give either --outcome or --abundances.": bool(self.outcome) != bool(self.abundances),
            "Give either --reference or --immune, for the immune fractions.": bool(self.reference) != bool(self.immune),
            "The non-linear index needs --reference to score new samples.": self.reference or not is_nonlinear,
            "--weights are used as they are, so leave out --cpgs and --method.": not (
                self.weights and (self.cpgs or is_nonlinear)
            ),
            "--index-sign, --index-offset and --index-scale go with --weights.": self.weights or not self.is_rescaled,
            "--index-sign must be 1 or -1.": self.index_sign in (1, -1),
            "--index-offset must be a number.": math.isfinite(self.index_offset),
            "--index-scale must be a number above 0.": 0 < self.index_scale < math.inf,
            "--pools must be whole numbers from 1.": self.pools and min(self.pools) >= 1,
            "--alphas must lie between 0 and 1.": self.alphas and all(0 <= alpha <= 1 for alpha in self.alphas),
            "--endpoint goes with --outcome.": self.outcome or not self.endpoint,
            "--specificity must be above 0, and at most 1.": self.specificity is None or 0 < self.specificity <= 1,
            "--folds must be at least 3.": self.folds >= 3,
            "--validation-share must lie between 0 and 1.": 0 < self.validation_share < 1,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise RefusedError(Refusal.BAD_INPUT, " ".join(broken))
