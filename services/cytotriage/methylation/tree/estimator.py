"""The tree as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from cytotriage.common.arrays import Values
from cytotriage.methylation.tree.growing import fit_tree
from cytotriage.methylation.tree.node import TreeSettings

Columns = Sequence[int | str] | None


class LogisticTree(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A tree with a logistic regression in each leaf, which splits where the regression changes along a splitter.

    `predictors` and `splitters` are positions, or a data frame's names. By default every column is a predictor, and
    every predictor a splitter. The other settings are those of `TreeSettings`. The fitted `tree_` is a `Node`.
    """

    def __init__(
        self,
        predictors: Columns = None,
        splitters: Columns = None,
        *,
        alpha: float = TreeSettings.alpha,
        min_leaf: int = TreeSettings.min_leaf,
        trim: float = TreeSettings.trim,
    ) -> None:
        self.predictors = predictors
        self.splitters = splitters
        self.alpha = alpha
        self.min_leaf = min_leaf
        self.trim = trim

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        values, labels = validate_data(self, x, y, dtype=np.float64)
        if (kind := type_of_target(labels, "y", raise_unknown=True)) != "binary":
            raise ValueError(f"Only binary classification is supported. y is {kind}.")
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise ValueError("y has one class, and needs two.")
        predictors = self._positions(self.predictors, range(values.shape[1]))
        splitters = self._positions(self.splitters, predictors)
        settings = TreeSettings(self.alpha, self.min_leaf, self.trim)
        self.tree_ = fit_tree(values, labels == self.classes_[1], predictors, splitters, settings)
        return self

    def predict_proba(self, x: ArrayLike) -> Values:
        check_is_fitted(self)
        probabilities = self.tree_.probabilities(validate_data(self, x, dtype=np.float64, reset=False))
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """Returns the more probable class. For triage, apply a lower cut-off to `predict_proba` instead."""
        likelier = self.predict_proba(x).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _positions(self, columns: Columns, default: Sequence[int]) -> Sequence[int]:
        if columns is None:
            return default
        known: dict[int | str, int] = {position: position for position in range(self.n_features_in_)}
        known |= {name: position for position, name in enumerate(getattr(self, "feature_names_in_", ()))}
        if unknown := [column for column in columns if column not in known]:
            raise ValueError(f"There is no column {unknown[0]!r}.")
        return list(dict.fromkeys(known[column] for column in columns))
