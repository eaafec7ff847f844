"""The format of a methylation model, which docs/methylation-models.md describes.

    Model(name="Example", outcome="CIN3+", assay="qmsp", scale="delta_ct", link="logit", cutoff=0.3,
          tree=Split(splitter="A", split_at=12.5, left=Leaf(intercept=1, coefficients={"B": -0.1}), right=Leaf(...)),
          provenance=Provenance(source="...", trained_on="...", validated_on="Nothing yet", simulated=False))

A model is validated when it is built. `model_files` reads and writes it, and `scoring.score` applies it.
"""

import hashlib
import json
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    StringConstraints,
    Tag,
    model_validator,
)

from cytotriage.methylation.measurements import Scale

FORMAT_VERSION = 1
SIMULATED_NOTICE = "SIMULATED: this model was fitted to made-up data. Its scores say nothing about any person."
_RESEARCH_USE = "For research use. A score is no advice on a patient's management."
Assay = Literal["qmsp", "array", "massarray"]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
Name = Annotated[str, StringConstraints(max_length=200, pattern=r"^[^\s\p{Cc}]([^\p{Cc}]*[^\s\p{Cc}])?$")]

_SCALES: dict[Assay, tuple[Scale, ...]] = {
    "qmsp": ("delta_ct", "delta_delta_ct", "pmr"),
    "array": ("beta", "m_value"),
    "massarray": ("beta", "m_value"),
}


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Leaf(_Part):
    """intercept + Σ coefficient × marker + immune fraction × (immune_coefficient + Σ immune_interaction × marker)."""

    intercept: Number
    coefficients: dict[Name, Number]
    immune_coefficient: Number = 0.0
    immune_interactions: dict[Name, Number] = {}
    thresholds: dict[Name, Number] = {}
    """With these, a marker's value is 1 if it is at least as methylated as its threshold, and 0 if it is not."""


class Split(_Part):
    splitter: Name
    split_at: Number
    left: "Node"
    """The branch for values at or below `split_at`."""
    right: "Node"


def _kind_of(node: object) -> str:
    return "split" if isinstance(node, Split) or (isinstance(node, dict) and "splitter" in node) else "leaf"


Node = Annotated[Annotated[Leaf, Tag("leaf")] | Annotated[Split, Tag("split")], Discriminator(_kind_of)]
Split.model_rebuild()


class Provenance(_Part):
    source: Text
    """The paper and table that the model was copied from, or the command that fitted it."""
    trained_on: Text
    validated_on: Text
    simulated: StrictBool
    """If true, every output of the model shows `SIMULATED_NOTICE`."""
    details: dict[Name, Number | Text] = {}
    """Anything else worth keeping, such as a penalty or a cross-validated AUC."""


class Standardisation(_Part):
    """The training set's mean and SD, which turn the linear predictor x into (x - mean) / sd."""

    mean: Number
    sd: Annotated[Number, Field(gt=0)]


def _in_order(ends: list[float]) -> list[float]:
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError("a range is its lowest and its highest value")
    return ends


Bounds = Annotated[list[Number], AfterValidator(_in_order)]


class Imputation(_Part):
    means: dict[Name, Number]
    """Each marker's training mean, on the model's scale. It replaces a missing value."""
    min_coverage: Annotated[Number, Field(gt=0, le=1)] = 0.9
    """A sample must have this fraction of the markers, and this fraction of their total absolute weight."""
    ranges: dict[Name, Bounds] = {}
    """Each marker's training range, by default the whole scale. A negative must hold for any missing value in it."""


class CellReference(_Part):
    """The cell-type profiles for estimating the immune fraction. They let a sample be scored on its own."""

    cell_types: list[Name] = Field(min_length=2)
    immune: list[Name] = Field(min_length=1)
    """The cell types whose fractions add up to the immune fraction."""
    betas: dict[Name, list[Number]] = Field(min_length=2)
    """For each CpG, a value for each cell type."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.cell_types)) < len(self.cell_types) or not set(self.immune) < set(self.cell_types):
            raise ValueError("`cell_types` must differ, and `immune` must name some of them, but not all")
        if any(len(row) != len(self.cell_types) for row in self.betas.values()):
            raise ValueError("each CpG of `betas` must have a value for each cell type")
        return self


class Qmsp(_Part):
    """How Ct values become the model's input. The defaults are those of the QMSP panel's paper."""

    reference_gene: Name = "ACTB"
    reference_ct_limit: Annotated[Number, Field(gt=0)] = 32.0
    """A sample is invalid if its reference gene has this Ct or a higher one."""
    marker_ct_limit: Annotated[Number, Field(gt=0)] = 50.0
    """A marker with this Ct or a higher one counts as not amplified."""
    control_lag_limit: Annotated[Number, Field(gt=0)] = 5.0
    """The most cycles that a marker may lag the reference gene in fully methylated DNA. Not from the paper."""
    calibrator_cts: dict[Name, Bounds] = {}
    """The range of Ct in which each gene of the calibrator must lie. Its error would shift every ΔΔCt of the plate."""


class Model(_Part):
    format_version: Literal[1] = 1
    name: Name
    outcome: Text
    """What a high score stands for, such as `CIN3+`."""
    assay: Assay
    scale: Scale
    """The scale of the values that the coefficients multiply."""
    clip: Annotated[Number, Field(gt=0, lt=0.5)] | None = None
    """Required for the scale `m_value`, and not allowed for others. See `measurements.m_values`."""
    qmsp: Qmsp = Qmsp()
    link: Literal["logit", "identity"]
    """With `logit` the score is a probability; with `identity`, the linear predictor."""
    standardisation: Standardisation | None = None
    cutoff: Number | None = None
    """A score at or above the cut-off is positive. A model without a cut-off makes no call."""
    provenance: Provenance
    tree: Node
    """A plain regression is a single leaf."""
    imputation: Imputation | None = None
    """How missing markers are filled in. Without it, a sample needs every marker. QMSP models never have it."""
    cell_reference: CellReference | None = None
    """Required if a leaf has immune terms."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        has_immune_terms = any(leaf.immune_coefficient or leaf.immune_interactions for leaf in self.leaves.values())
        no_mean = [marker for marker in self.markers if self.imputation and marker not in self.imputation.means]
        is_qmsp, is_logit = self.assay == "qmsp", self.link == "logit"
        ranges, genes = self.imputation and self.imputation.ranges, {self.qmsp.reference_gene, *self.markers}
        rules = {
            f"`scale` must be {' or '.join(_SCALES[self.assay])} for this assay": self.scale in _SCALES[self.assay],
            "`clip` goes with the scale m_value, which needs it": (self.clip is None) != (self.scale == "m_value"),
            "`tree` must use at least one marker": bool(self.markers),
            "two markers differ only in letter case": len({*map(str.upper, self.markers)}) == len(self.markers),
            "`standardisation` needs the link identity": not (is_logit and self.standardisation),
            "`cutoff` must be a probability, between 0 and 1": not is_logit
            or self.cutoff is None
            or 0 < self.cutoff < 1,
            "`qmsp` is only for that assay": is_qmsp or self.qmsp == Qmsp(),
            "a QMSP marker is never imputed, so leave out `imputation`": not (is_qmsp and self.imputation),
            "the reference gene cannot be a marker": self.qmsp.reference_gene not in self.markers or not is_qmsp,
            f"`imputation.means` lacks {', '.join(no_mean[:5])}": not no_mean,
            "`imputation.ranges` must cover every marker": not ranges or ranges.keys() >= {*self.markers},
            "`qmsp.calibrator_cts` must give a range for the reference gene and each marker": (
                self.qmsp.calibrator_cts.keys() == genes
                or not (self.qmsp.calibrator_cts or self.scale == "delta_delta_ct")
            ),
            "immune terms need a `cell_reference`": bool(self.cell_reference) or not has_immune_terms,
            "`cell_reference` is only for arrays": self.assay == "array" or not self.cell_reference,
        }
        if broken := [rule for rule, holds in (rules | self._threshold_rules()).items() if not holds]:
            raise ValueError("; ".join(broken))
        return self

    def _threshold_rules(self) -> dict[str, bool]:
        if not (leaf := next((leaf for leaf in self.leaves.values() if leaf.thresholds), None)):
            return {}
        others = self.standardisation, self.imputation, self.cell_reference, leaf.intercept
        return {
            "`thresholds` go with one leaf, the link identity, an intercept of 0 and no imputation or other terms": (
                leaf is self.tree and self.link == "identity" and not any(others)
            ),
            "`thresholds` and `coefficients` must name the same markers": leaf.thresholds.keys() == {*self.markers},
            "with `thresholds`, each coefficient must be above 0": all(each > 0 for each in leaf.coefficients.values()),
            "with `thresholds`, `cutoff` must be above 0 and at most the sum of the coefficients": (
                self.cutoff is not None and 0 < self.cutoff <= sum(leaf.coefficients.values())
            ),
        }

    @property
    def thresholds(self) -> dict[str, float]:
        """Each marker's threshold, if the model counts the markers that reach theirs. Empty for a regression."""
        return self.tree.thresholds if isinstance(self.tree, Leaf) else {}

    @property
    def notice(self) -> str:
        """The warning that every table of its scores carries."""
        return SIMULATED_NOTICE if self.provenance.simulated else _RESEARCH_USE

    @cached_property
    def leaves(self) -> dict[str, Leaf]:
        """The leaves, keyed by their conditions, such as `A <= 12.5 and B > 3`. A lone leaf is `all samples`."""
        return {leaf_name(path): node for path, node in walk(self.tree) if isinstance(node, Leaf)}

    @cached_property
    def markers(self) -> tuple[str, ...]:
        """The markers that the tree uses, in order of appearance."""
        names: list[str] = []
        for _, node in walk(self.tree):
            names += [node.splitter] if isinstance(node, Split) else [*node.coefficients, *node.immune_interactions]
        return tuple(dict.fromkeys(names))

    @property
    def inputs(self) -> tuple[str, ...]:
        """What a reader must supply: the markers, and the CpGs of the cell reference."""
        return tuple(dict.fromkeys([*self.markers, *(self.cell_reference.betas if self.cell_reference else ())]))

    @property
    def content(self) -> dict[str, object]:
        """The fields to store. Defaults are left out, so that a field added by a later release changes no digest."""
        return {"format_version": self.format_version} | self.model_dump(exclude_defaults=True)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the content, whatever the file's spacing, order of keys or spelling of numbers."""
        return hashlib.sha256(json.dumps(self.content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()

    def summary(self) -> dict[str, object]:
        """Returns the description of the model that every output carries, ready for JSON."""
        shown = self.model_dump(include={"name", "outcome", "assay", "scale", "link", "cutoff"})
        notice = {"notice": SIMULATED_NOTICE} if self.provenance.simulated else {}
        return shown | {"digest": self.digest, "markers": len(self.markers)} | self.provenance.model_dump() | notice


Path = tuple[tuple[Split, bool], ...]
"""The splits from the root to a node, each with whether the path takes the left branch."""


def walk(node: Leaf | Split, path: Path = ()) -> Iterator[tuple[Path, Leaf | Split]]:
    yield path, node
    if isinstance(node, Split):
        yield from walk(node.left, (*path, (node, True)))
        yield from walk(node.right, (*path, (node, False)))


def leaf_name(path: Path) -> str:
    conditions = [f"{split.splitter} {'<=' if is_left else '>'} {split.split_at:g}" for split, is_left in path]
    return " and ".join(conditions) or "all samples"
