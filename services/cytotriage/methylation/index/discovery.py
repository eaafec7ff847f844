"""Runs the whole index discovery, from a cohort's files to the model and the figures for its report."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cytotriage.common.arrays import Flags
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import counted
from cytotriage.methylation.arrays.references import read_reference
from cytotriage.methylation.fitting.checkpoints import Progress
from cytotriage.methylation.fitting.cross_validation import has_outcomes
from cytotriage.methylation.fitting.cutoffs import cutoff_at_specificity, require_positive_case
from cytotriage.methylation.index import validation
from cytotriage.methylation.index.abundances import Abundances
from cytotriage.methylation.index.annotation import read_annotation
from cytotriage.methylation.index.cohort import IndexCohort, read_cohort, read_outcomes, read_tissue
from cytotriage.methylation.index.enrichment import Enrichment
from cytotriage.methylation.index.fitted import Index, IndexSearch, fit_index, published_index
from cytotriage.methylation.index.plan import IndexPlan
from cytotriage.methylation.index.published import read_cpg_list, read_weights
from cytotriage.methylation.index.training import hold_out
from cytotriage.methylation.index.validation import OddsRatio, ScoredSamples, Trend
from cytotriage.methylation.model import CellReference, Model, Provenance
from cytotriage.tables.files import open_input

_FEWEST_TO_TRAIN, _FEWEST_TO_VALIDATE = 10, 3
_TOP_CPGS = 1000


@dataclass(frozen=True)
class IndexDiscovery:
    plan: IndexPlan
    model: Model
    labels: tuple[str, str]
    """The labels of the controls and of the cases."""
    search: IndexSearch | None
    """None for published weights, which are not fitted here."""
    training: ScoredSamples
    validation: ScoredSamples
    tissues: dict[str, ScoredSamples]
    odds_ratios: list[OddsRatio]
    associations: list[OddsRatio]
    trends: list[Trend]
    enrichments: list[Enrichment]
    abundances: Abundances | None
    notes: list[str]

    @property
    def runs_backwards(self) -> bool:
        """Whether published weights clearly score cases lower than controls. A model made from them would mislead."""
        auc = self.validation.accuracies[0].roc.auc
        return bool(self.plan.weights) and (auc.estimate == 0 or (auc.high or 1) < 0.5)


def discover_index(
    plan: IndexPlan, checkpoints: Path | None = None, progress: Progress = lambda label, share: None
) -> IndexDiscovery:
    """Fits and validates an index, resuming from `checkpoints`. The validation samples never influence the fit."""
    notes: list[str] = []
    for path in plan.tissues.values():  # refuses a missing file before the long fit
        with open_input(path):
            pass
    samples, abundances = read_outcomes(plan)
    reference = read_reference(plan.reference) if plan.reference else None
    listed = read_cpg_list(plan.cpgs) if plan.cpgs else []
    factor = plan.index_sign / plan.index_scale
    weights = read_weights(plan.weights, plan.decimal_mark, factor, plan.index_offset) if plan.weights else None
    if weights and weights.leaf.immune_interactions and not reference:
        raise RefusedError(Refusal.BAD_INPUT, f"{plan.weights} has immune terms, which need --reference.")
    if weights and weights.is_simulated:  # simulated weights make a simulated model, even with real samples
        samples = replace(samples, is_simulated=True)
    annotation = read_annotation(plan)
    cohort = read_cohort(plan, samples, reference, notes, progress)

    is_validation_sample = _validation_mask(cohort, plan)
    trained, held_out = cohort.only(~is_validation_sample), cohort.only(is_validation_sample)
    _require_both_outcomes(held_out.is_case, _FEWEST_TO_VALIDATE, "validation", samples.labels, notes)
    if weights:
        index = published_index(cohort, weights.leaf, str(plan.weights), notes)
    else:
        _require_both_outcomes(trained.is_case, max(_FEWEST_TO_TRAIN, plan.folds), "training", samples.labels, notes)
        index = fit_index(trained, plan, listed, notes, checkpoints, progress)
    draft = _model(plan, index, trained, reference, "Nothing.")
    if plan.specificity:
        draft = draft.model_copy(update={"cutoff": _cutoff(draft, index, trained, plan.specificity)})
    scored = held_out.scored(draft, "validation", notes)
    _require_both_outcomes(scored.is_case, _FEWEST_TO_VALIDATE, "validation", samples.labels, notes)
    model = _model(plan, index, trained, reference, _validated_on(plan, scored, samples.labels), draft.cutoff)
    background = index.search.cpgs if index.search and not listed else cohort.betas.markers
    return IndexDiscovery(
        plan,
        model,
        samples.labels,
        index.search,
        training=trained.scored(model, "training", notes),
        validation=scored,
        tissues={tissue: read_tissue(plan, tissue, model, reference, trained, notes) for tissue in plan.tissues},
        odds_ratios=validation.odds_ratios(scored),
        associations=validation.associations(scored),
        trends=validation.trends(scored),
        enrichments=annotation.enrichments(background, _selections(index, bool(listed)), notes),
        abundances=abundances,
        notes=notes,
    )


def _validation_mask(cohort: IndexCohort, plan: IndexPlan) -> Flags:
    if cohort.samples.is_validation is not None:
        return np.asarray(cohort.samples.is_validation[cohort.table_rows] == 1)
    if plan.weights and not plan.specificity:  # a cut-off needs training samples
        return np.ones(len(cohort.table_rows), bool)
    return hold_out(cohort.is_case, cohort.ages, cohort.immune, plan.validation_share, np.random.default_rng(plan.seed))


def _cutoff(model: Model, index: Index, trained: IndexCohort, specificity: float) -> float:
    """Sets the cut-off on cross-validated values, since an index fits its own training samples too well."""
    if index.search:
        is_case, values = trained.is_case, index.search.tuning.held_out
    else:
        scored = trained.scored(model, "training", [])
        is_case, values = scored.is_case, scored.index
        _require_both_outcomes(is_case, _FEWEST_TO_TRAIN, "training", trained.samples.labels, [])
    cutoff = cutoff_at_specificity(is_case, values, specificity)
    require_positive_case(is_case, values, cutoff)
    return cutoff


def _require_both_outcomes(is_case: Flags, fewest: int, part: str, labels: tuple[str, str], notes: list[str]) -> None:
    if not has_outcomes(is_case, fewest):
        cause = f"The {part} set has {describe_samples(is_case, labels)}, but needs {fewest} of each."
        raise RefusedError(Refusal.BAD_INPUT, " ".join([cause, *notes]))


def describe_samples(is_case: Flags, labels: tuple[str, str]) -> str:
    return f"{counted(len(is_case), 'sample')} ({(~is_case).sum():,} {labels[0]}, {is_case.sum():,} {labels[1]})"


def _validated_on(plan: IndexPlan, scored: ScoredSamples, labels: tuple[str, str]) -> str:
    auc = scored.accuracies[0].roc.auc
    interval = f" (95% CI {auc.low:.2f} to {auc.high:.2f})" if auc.complete else ""
    whose = "" if plan.weights and not plan.specificity else ", held out from the same cohort"
    return f"{describe_samples(scored.is_case, labels)} of {plan.betas.name}{whose}: AUC {auc.estimate:.2f}{interval}."


def _model(
    plan: IndexPlan,
    index: Index,
    trained: IndexCohort,
    reference: CellReference | None,
    validated_on: str,
    cutoff: float | None = None,
) -> Model:
    labels, details = trained.samples.labels, dict[str, float | str]()
    kind = "Published" if plan.weights else "Non-linear" if plan.method == "nonlinear" else "Linear"
    if index.search:
        chosen = index.search.tuning.chosen
        source = f"cytotriage methylation discover index --method {plan.method}"
        source += f" --cpgs {plan.cpgs.name}" if plan.cpgs else ""
        trained_on = f"{describe_samples(trained.is_case, labels)} of {plan.betas.name}."
        details = {"pool": chosen.pool, "alpha": chosen.alpha, "penalty": chosen.penalty, "seed": plan.seed}
    else:
        source = f"The weights in {plan.weights and plan.weights.name}"
        if plan.is_rescaled:
            details = {"sign": plan.index_sign, "offset": plan.index_offset, "scale": plan.index_scale}
        source += f", less {counted(index.omitted, 'CpG')}, and so not on their scale" if index.omitted else ""
        trained_on = f"Not known here. The means for missing CpGs are those of {plan.betas.name}."
    if plan.specificity:
        details["specificity"] = plan.specificity
        trained_on += f" The cut-off was set on {describe_samples(trained.is_case, labels)} of it." * (not index.search)
    return Model(
        name=plan.name or f"{kind} methylation index",
        outcome=labels[1],
        assay="array",
        scale="beta",
        link="identity",
        cutoff=cutoff,
        provenance=Provenance(
            source=source,
            trained_on=trained_on,
            validated_on=validated_on,
            simulated=trained.samples.is_simulated,
            details=details,
        ),
        tree=index.leaf,
        imputation=index.imputation,
        cell_reference=reference if index.leaf.immune_interactions else None,
    )


def _selections(index: Index, is_listed: bool) -> dict[str, list[str]]:
    """Returns the lists of CpGs to test for enrichment. A published CpG's direction is the sign of its weight."""
    weights = index.leaf.immune_interactions | index.leaf.coefficients
    is_hyper, lists = {cpg: weight > 0 for cpg, weight in weights.items()}, {}
    if search := index.search:
        pool = search.tuning.ranking.order[: search.tuning.chosen.pool]
        is_hyper = dict(zip([search.cpgs[column] for column in pool], search.is_hyper[pool].tolist(), strict=True))
        lists["List" if is_listed else "Pool"] = list(is_hyper)
        if len(pool) > _TOP_CPGS and not is_listed:
            lists[f"Top {_TOP_CPGS:,}"] = list(is_hyper)[:_TOP_CPGS]
    selections = {
        f"{name}, {direction}": [cpg for cpg in cpgs if is_hyper[cpg] == (direction == "hyper")]
        for name, cpgs in (lists | {"Index": list(weights)}).items()
        for direction in ("hyper", "hypo")
    }
    return {name: cpgs for name, cpgs in selections.items() if cpgs}
