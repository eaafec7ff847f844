"""Builds the report of `methylation discover response`."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from cytotriage.common.phrases import counted
from cytotriage.methylation.index.validation import OddsRatio
from cytotriage.methylation.model import Model
from cytotriage.methylation.response.classifier import FOLDS
from cytotriage.methylation.response.confirmation import MAX_P
from cytotriage.methylation.response.discovery import ResponseDiscovery
from cytotriage.methylation.response.models import BASES, NAMES, headline_performance
from cytotriage.methylation.response.refit import MAX_UNIT_P
from cytotriage.reports.methylation import response_figures, response_text
from cytotriage.reports.methylation.discovery_report import DiscoveryReport, spreadsheet
from cytotriage.reports.methylation.index_figures import forest_figure
from cytotriage.reports.methylation.sections import Blocks, Page, PageFigure, PageTable, Section
from cytotriage.reports.numbers import hundredths, p_phrase, percent, point_estimate
from cytotriage.reports.plots import BoxPlot, box_figure, roc_figure
from cytotriage.reports.text_table import aligned

_MAX_UNITS_DRAWN = 12
_SHORT_NAMES = {"array": "Array", "transferred": "Transferred", "massarray": "Refit"}


def response_report(discovery: ResponseDiscovery, models: Mapping[str, Model]) -> DiscoveryReport:
    is_simulated = discovery.study.patients.is_simulated
    sheets = {
        "regions": spreadsheet(response_text.regions(discovery), response_text.REGION_COLUMNS, is_simulated),
        "scores": spreadsheet(response_text.scores(discovery, models), response_text.SCORE_COLUMNS, is_simulated)
        if models
        else None,
    }
    files = {f"response-{name}-model.json": models.get(name) for name in NAMES}
    paragraphs = [
        "\n".join(response_text.verdict(discovery)),
        aligned(response_text.performance_table(discovery), without=["No test, %"]),
    ]
    record = response_text.discovery_json(discovery, models)
    return DiscoveryReport("response", discovery_page(discovery, models), record, sheets, files, paragraphs)


def discovery_page(discovery: ResponseDiscovery, models: Mapping[str, Model]) -> Page:
    patients, settings, filters = discovery.study.patients, discovery.settings, discovery.settings.filters
    parts = {
        "Accuracy": _accuracy,
        "Regions": _regions,
        "Confirmation on the array": _arrays,
        "MassARRAY": _massarray,
        "Covariates and survival": _clinical,
    }
    return Page(
        title="A methylation classifier of treatment response",
        subtitle=f"{counted(len(patients.samples), 'patient')} · {patients.is_treated.sum()} treated · "
        f"{len(discovery.screen.sizes)} screened by sequencing",
        headlines=_headlines(discovery),
        summary=response_text.verdict(discovery),
        notes=discovery.notes,
        sections=[Section(title, blocks) for title, part in parts.items() if (blocks := list(part(discovery)))],
        provenance={
            "Top list": f"up to {filters.top} at an FDR of {filters.fdr:g}, {filters.fold_change:g}-fold; without "
            f"chromosomes {', '.join(filters.excluded_chromosomes) or '(none)'}",
            "Resampling": f"{FOLDS} folds, {settings.bootstraps:,} bootstraps, seed {settings.seed}",
            **{f"{NAMES[name]}, digest": model.digest for name, model in models.items()},
        },
        is_simulated=patients.is_simulated,
    )


def _headlines(discovery: ResponseDiscovery) -> dict[str, str]:
    headlines = {}
    if (name := response_text.last_stage(discovery)) and (best := headline_performance(discovery, name)):
        headlines[f"{NAMES[name]}: AUC, {BASES[best.basis]}"] = point_estimate(best.auc, hundredths)
        verdict = "Beyond chance" if best.basis == "independent" else "Needs new patients"
        headlines["Evidence"] = verdict if best.beats_chance else "Within chance"
        headlines[f"Error, {BASES[best.basis]}"] = f"{percent(best.error)}%"
        if control := discovery.performance[name].get("control_arm"):
            headlines["AUC in the control arm"] = point_estimate(control.auc, hundredths)
    return headlines or {"Top regions": str(len(discovery.screen.top.bins))}


def _accuracy(discovery: ResponseDiscovery) -> Blocks:
    if not discovery.performance:
        return
    footnote = (
        "Errors are counted at a score of 0.5, which for the transferred classifier is the array's cut-off. No test "
        "is the error of giving everyone the commoner outcome. Intervals are DeLong's, at 95%. The noise limit is the "
        "AUC that pure noise passes once in 40 trials of that size."
    )
    yield PageTable(response_text.performance_table(discovery), "Each classifier, the last one first.", footnote, 3)
    if discovery.arrays:
        yield (
            f"Cross-validated: in each of {FOLDS} folds the dispersions, the tests of all bins, the top list, the "
            "confirmation and the penalty were found again without that fold's outcomes. The screened control "
            "patients could strike regions from the list, so their figure is not corrected."
        )
    if discovery.refit:
        yield (
            f".632+ and out of bag: each of {discovery.settings.bootstraps:,} resamples chose its own units, imputed "
            "values and penalty. No screened patient is among them. These figures have no interval."
        )
    curves = {
        f"{_SHORT_NAMES[name]}, {'control, ' * (key == 'control_arm')}{each.basis}": each.curve
        for name in reversed(NAMES)
        for key, each in discovery.performance.get(name, {}).items()
        if each.curve
    }
    if curves:
        yield PageFigure("roc", partial(roc_figure, curves), "ROC curves. An apparent one flatters its classifier.")


def _regions(discovery: ResponseDiscovery) -> Blocks:
    screen, filters = discovery.screen, discovery.settings.filters
    yield (
        f"Of {screen.bins.bins_read:,} bins, {len(screen.bins.counts):,} have reads in at least two samples. Libraries "
        "were scaled by TMM, and each arm's responders compared with its other patients by the "
        "negative binomial exact test."
    )
    caption = f"Each bin's test. Those in colour pass a false discovery rate of {filters.fdr:g}."
    yield PageFigure("volcano", partial(response_figures.volcano_figure, screen, filters.fdr), caption)
    caption = f"The samples, in Ward's clusters by the most variable bins (up to {response_figures.VARIABLE_BINS:,})."
    yield PageFigure("clusters", partial(response_figures.cluster_figure, screen), caption)
    yield PageTable(
        response_text.filter_table(discovery),
        "The treated arm's significant regions, by the first filter that each failed.",
    )
    yield PageTable(
        response_text.region_table(discovery),
        "The top list.",
        "A fold change above 0 is more methylation in responders.",
    )
    if len(screen.top.bins):
        caption = (
            "The treated, clustered on the top list. The regions were chosen to part them, so this is no evidence."
        )
        yield PageFigure("top-list", partial(response_figures.top_list_figure, screen), caption)


def _arrays(discovery: ResponseDiscovery) -> Blocks:
    if not (stage := discovery.arrays):
        return
    passed, least = [each for each in stage.checks if each.is_confirmed], discovery.settings.min_correlation
    yield (
        f"{counted(len(stage.checks), 'probe')} lie in {len({each.bin for each in stage.checks})} top regions, and "
        f"{len(passed)} were confirmed: the betas follow the reads with a Spearman's rho of at least "
        f"{'the median of these probes' if least is None else least}, and differ in the same direction at P < {MAX_P}."
    )
    if passed:
        caption = "Array against sequencing, for a confirmed probe of each of the first regions."
        yield PageFigure(
            "confirmation", partial(response_figures.confirmation_figure, discovery.screen, stage), caption
        )
    if "array" in discovery.classifiers:
        footnote = (
            "Weights are log odds for each unit of M-value. The last column needs samples that both platforms measured."
        )
        yield PageTable(response_text.array_table(discovery), "The elastic net on the confirmed probes.", footnote, 3)


def _massarray(discovery: ResponseDiscovery) -> Blocks:
    if not (quality := discovery.quality):
        return
    yield (
        f"Quality control dropped {counted(len(quality.dropped_samples), 'sample')} with over 50% missing, then "
        f"{counted(len(quality.dropped_units), 'unit')} with over 20%. It kept {len(quality.ratios.samples)} samples "
        f"and {len(quality.ratios.markers)} units."
    )
    if transfer := discovery.transfer:
        pairs = transfer.logit_agreement
        agreement = "Too few samples were measured on both platforms to compare them."
        if pairs.correlation is not None:
            agreement = (
                f"In {pairs.pairs} samples on both platforms its log odds correlate at {pairs.correlation:.2f}, "
                f"and MassARRAY's differ by {pairs.mean_difference:+.2f} on average."
            )
        yield (
            f"{sum(map(bool, transfer.units.values()))} of the array classifier's {len(transfer.units)} CpGs, with "
            f"{percent(transfer.weight_share)}% of its weight, lie in such a unit. "
            f"{'The others stay at their training means. ' * (None in transfer.units.values())}{agreement}"
        )
    if not (arm := discovery.treated):
        return
    responded, chosen = (
        discovery.study.patients.responded[arm.patient_rows],
        np.argsort(arm.unit_p_values, kind="stable"),
    )
    plots = [
        BoxPlot(
            arm.ratios.markers[unit],
            {name: values[side & ~np.isnan(values)] for name, side in (("Response", responded), ("None", ~responded))},
            f"Methylation, {p_phrase(arm.unit_p_values[unit])}",
        )
        for unit in chosen[:_MAX_UNITS_DRAWN].tolist()
        if arm.unit_p_values[unit] < MAX_UNIT_P and len(values := arm.ratios.values[:, unit].astype(float))
    ]
    if plots:
        caption = (
            f"The first of the {(arm.unit_p_values < MAX_UNIT_P).sum()} units with a Mann-Whitney P under {MAX_UNIT_P} "
            "among the treated, not adjusted for their number."
        )
        yield PageFigure("units", partial(box_figure, plots, 4, 2.4), caption)
    yield PageTable(
        response_text.unit_table(discovery),
        "The lasso on those units.",
        "Weights are log odds for each unit of M-value.",
    )


def _clinical(discovery: ResponseDiscovery) -> Blocks:
    if not (clinical := discovery.clinical):
        return
    yield (
        f"These use the treated patients' scores from fits that left each of them out "
        f"({NAMES[list(discovery.held_out)[-1]]}). Resampled scores "
        "are not independent of each other, so take P values and intervals as approximate."
    )
    yield PageTable(
        response_text.adjustment_table(discovery),
        "The score's odds ratio for response, by Firth's logistic regression.",
    )
    if (joint := clinical.adjustments[-1]).covariates:
        ratios = [
            OddsRatio(group="", term=term, samples=joint.patients, effect=each) for term, each in joint.effects.items()
        ]
        yield PageFigure(
            "forest",
            partial(forest_figure, ratios, "Odds ratio"),
            "Odds ratios for response in one model, with 95% intervals.",
        )
    if clinical.survival:
        footnote = "The hazard ratio is Cox's, of those predicted to respond against the others."
        yield PageTable(response_text.survival_table(discovery), "Survival by predicted group.", footnote)
        yield PageFigure(
            "survival",
            partial(response_figures.survival_figure, clinical.survival),
            "Kaplan-Meier curves. A tick is a censored patient.",
        )
