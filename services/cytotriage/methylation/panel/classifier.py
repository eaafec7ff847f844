"""Fits a tree and its cut-off, and converts them to a model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from cytotriage.common.errors import refusal
from cytotriage.methylation import model
from cytotriage.methylation.fitting.cutoffs import probability_cutoff, require_positive_case
from cytotriage.methylation.panel.cohort import PanelCohort
from cytotriage.methylation.tree.growing import fit_tree
from cytotriage.methylation.tree.node import Node, TreeSettings

_UNIT = re.compile(r"^(d|Δ|delta[ _]?)C[tq][ _.]+|[ _.]+\(?(d|Δ|delta[ _]?)C[tq]\)?$", re.IGNORECASE)
"""The unit in a heading: the column `LHX8 dCt` holds the marker that a plate calls `LHX8`."""


@dataclass(frozen=True)
class PanelClassifier:
    tree: Node
    cutoff: float
    """A probability at or above the cut-off is positive."""

    def as_model(
        self, cohort: PanelCohort, name: str, command: str, validated_on: str, details: Mapping[str, float]
    ) -> model.Model:
        kind = "simulated samples" if cohort.is_simulated else "samples"
        provenance = model.Provenance(
            source=f"cytotriage methylation {command}",
            trained_on=f"{self.tree.samples:,} {kind}, {self.tree.cases:,} with {cohort.endpoint}.",
            validated_on=validated_on,
            simulated=cohort.is_simulated,
            details={"cohort_sha256": cohort.digest, **details},
        )
        try:
            return model.Model(
                name=name,
                outcome=cohort.endpoint,
                assay="qmsp",
                scale="delta_ct",
                qmsp=cohort.assay,
                link="logit",
                cutoff=self.cutoff,
                provenance=provenance,
                tree=_stored(self.tree, [_UNIT.sub("", marker) for marker in cohort.markers]),
            )
        except ValidationError as error:
            cause = "a marker's name is one line of up to 200 characters, and none can be the reference gene"
            raise refusal(cohort.source, f"the tree cannot be a model: {cause}.") from error


def fit_classifier(
    cohort: PanelCohort,
    predictors: Sequence[str],
    splitters: Sequence[str],
    settings: TreeSettings,
    specificity: float | None = None,
) -> PanelClassifier:
    """Fits the tree and its cut-off to all the cohort's samples."""
    tree = fit_tree(cohort.values, cohort.is_case, cohort.columns(predictors), cohort.columns(splitters), settings)
    probabilities = tree.probabilities(cohort.values)
    cutoff = probability_cutoff(cohort.is_case, probabilities, specificity)
    require_positive_case(cohort.is_case, probabilities, cutoff)
    return PanelClassifier(tree, cutoff)


def tree_json(node: Node, markers: Sequence[str]) -> dict[str, object]:
    own = {"n": node.samples, "cases": node.cases, "intercept": node.coefficients[0]}
    fit = {"coefficients": _slopes(node, markers), "separated": node.is_separated}
    if not (split := node.split):
        return own | fit
    test = {"splitter": markers[split.splitter], "split_at": split.at, "statistic": split.statistic, "p": split.p}
    return {**own, **fit, **test, "left": tree_json(split.left, markers), "right": tree_json(split.right, markers)}


def _stored(node: Node, markers: Sequence[str]) -> model.Leaf | model.Split:
    if not (split := node.split):
        return model.Leaf(intercept=node.coefficients[0], coefficients=_slopes(node, markers))
    left, right = _stored(split.left, markers), _stored(split.right, markers)
    return model.Split(splitter=markers[split.splitter], split_at=split.at, left=left, right=right)


def _slopes(node: Node, markers: Sequence[str]) -> dict[str, float]:
    return {markers[column]: slope for column, slope in zip(node.predictors, node.coefficients[1:], strict=True)}
