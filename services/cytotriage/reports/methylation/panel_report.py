"""Builds the report of `methylation discover panel`."""

from functools import partial

import numpy as np

from cytotriage.methylation.measurements import NOT_AMPLIFIED_DELTA_CT
from cytotriage.methylation.panel.discovery import PanelDiscovery
from cytotriage.methylation.panel.search import FOLDS, NESTED_RESAMPLES, RUNNERS_UP
from cytotriage.reports.methylation import panel_text
from cytotriage.reports.methylation.discovery_report import DiscoveryReport
from cytotriage.reports.methylation.heat_map import HeatMap
from cytotriage.reports.methylation.panel_tree import (
    cutoff_rule,
    leaf_footnote,
    leaf_table,
    tree_figure,
    tree_paragraphs,
)
from cytotriage.reports.methylation.sections import Page, PageFigure, PageTable, Section
from cytotriage.reports.numbers import p_phrase, percent, point_estimate, thousandths
from cytotriage.reports.plots import BoxPlot, box_figure, roc_figure
from cytotriage.reports.text_table import aligned

_MAX_MARKERS_DRAWN = 18


def panel_report(discovery: PanelDiscovery) -> DiscoveryReport:
    paragraphs = [
        *tree_paragraphs(discovery.cohort, discovery.search.best.candidate.classifier.tree),
        "\n".join(panel_text.verdict(discovery)),
        aligned(panel_text.accuracy_table(discovery), "With 95% intervals"),
    ]
    record, sheets = panel_text.discovery_json(discovery), {"panels": panel_text.panels_csv(discovery)}
    return DiscoveryReport(
        "panel", discovery_page(discovery), record, sheets, {"panel-model.json": discovery.model}, paragraphs
    )


def discovery_page(discovery: PanelDiscovery) -> Page:
    cohort, plan, best, nested = discovery.cohort, discovery.plan, discovery.search.best, discovery.nested
    folds = f"{discovery.agreeing_folds} of {FOLDS} folds chose it"
    label = (
        "Panel" if not best.is_selected else f"Panel: {folds}" if discovery.is_stable else f"Unstable panel: {folds}"
    )
    return Page(
        title=f"A QMSP marker panel for {cohort.endpoint}",
        subtitle=f"{cohort.source} · {cohort.size} · {len(cohort.markers)} markers",
        headlines={
            label: panel_text.panel_name(discovery, best.candidate.panel) if best.is_selected else "None selected",
            "Nested AUC of the search": point_estimate(nested.roc.auc, thousandths),
            "Nested sensitivity": f"{point_estimate(nested.accuracy.sensitivity, percent)}%",
            "Nested specificity": f"{point_estimate(nested.accuracy.specificity, percent)}%",
        },
        summary=panel_text.verdict(discovery),
        notes=cohort.notes,
        sections=[_accuracy(discovery), _tree(discovery), _search(discovery), _markers(discovery)],
        provenance={
            "Method": "doi:10.1186/s13148-023-01517-6, with a nested estimate added",
            "Cohort's SHA-256": cohort.digest,
            "Model's digest": discovery.model.digest if discovery.model else "no model",
            "Search": f"up to {plan.max_markers} markers, {plan.resamples:,} resamples, seed {plan.seed}",
            "Tree": f"alpha {plan.tree.alpha:g}, leaves of at least {plan.tree.min_leaf}, trim {plan.tree.trim:g}",
        },
        is_simulated=cohort.is_simulated,
    )


def _accuracy(discovery: PanelDiscovery) -> Section:
    estimates, endpoint = panel_text.performances(discovery), discovery.cohort.endpoint
    curves = {name: each.roc for name, each in estimates.items()}
    marks = {
        name: (each.accuracy.sensitivity.estimate or 0, each.accuracy.specificity.estimate or 0)
        for name, each in estimates.items()
    }
    nested = (
        f"For the nested estimate the whole search, from clustering to the cut-off, ran again in each of {FOLDS} folds "
        f"with up to {min(discovery.plan.resamples, NESTED_RESAMPLES)} resamples, and its best panel scored the "
        "samples that it had not seen. Each fold has a fifth fewer samples to learn from. The intervals leave out the "
        "luck of the folds, and no estimate from one cohort replaces an independent one."
    )
    return Section(
        "Accuracy",
        [
            PageTable(
                panel_text.accuracy_table(discovery),
                f"Accuracy for {endpoint}",
                "Under each estimate: its 95% interval.",
            ),
            PageFigure(
                "roc", partial(roc_figure, curves, marks), f"ROC curves for {endpoint}. A dot marks the cut-off."
            ),
            nested,
            PageTable(panel_text.fold_table(discovery), "What the folds chose", word_columns=2),
        ],
    )


def _tree(discovery: PanelDiscovery) -> Section:
    cohort, classifier = discovery.cohort, discovery.search.best.candidate.classifier
    tree = classifier.tree
    groups = {name: discovery.probabilities[rows] for name, rows in cohort.by_diagnosis().items()}
    counted = {f"{name} ({(each >= classifier.cutoff).sum()}/{len(each)})": each for name, each in groups.items()}
    plot = BoxPlot("", counted, f"Probability of {cohort.endpoint}", classifier.cutoff)
    return Section(
        "The tree",
        [
            PageFigure("tree", partial(tree_figure, tree, cohort.markers), "The tree, fitted to the training set."),
            PageTable(
                leaf_table(tree, cohort.markers),
                f"Log odds of {cohort.endpoint}, per cycle of ΔCt",
                leaf_footnote(tree),
            ),
            PageFigure(
                "probabilities",
                partial(box_figure, [plot], 1, 3.4),
                "All samples, those of the training set included, with how many are positive. The dashed line is the "
                f"cut-off, where {cutoff_rule(discovery.plan.specificity)} in the training set.",
            ),
        ],
    )


def _search(discovery: PanelDiscovery) -> Section:
    count = len(discovery.search.finalists)
    key = (
        f"All that met the criteria, and the {RUNNERS_UP} others with the best BIC in the training set. "
        "Splitter: the resamples whose tree split on the same markers. Predictors: those in which each marker had "
        "P < 0.05 in some leaf. SD: the mean standard deviation of each leaf's coefficients. A robust panel has every "
        "count above half and every SD below 1; a hopeless one is given up early. Of those that pass, the highest mean "
        "AUC on the resamples' test sets wins."
    )
    shown = panel_text.FINALISTS_SHOWN
    caption = f"The finalists: the first {shown} of {count:,}" if count > shown else "The finalists"
    return Section("The search", [PageTable(panel_text.finalist_table(discovery), caption, key, word_columns=2)])


def _markers(discovery: PanelDiscovery) -> Section:
    cohort, rows_of = discovery.cohort, discovery.cohort.by_diagnosis()
    drawn = sorted(cohort.markers, key=lambda name: -(discovery.markers[name].roc.auc.estimate or 0))[
        :_MAX_MARKERS_DRAWN
    ]
    order = f" The {len(drawn)} with the highest AUC are drawn." * (len(drawn) < len(cohort.markers))
    plots = [
        BoxPlot(
            f"{name}: {p_phrase(discovery.markers[name].kruskal_wallis_p)}",
            {diagnosis: cohort.values[rows, cohort.markers.index(name)] for diagnosis, rows in rows_of.items()},
            "ΔCt",
            is_reversed=True,
        )
        for name in drawn
    ]
    height = discovery.plan.cluster_height
    amplified = cohort.values[cohort.values < NOT_AMPLIFIED_DELTA_CT]
    low, high = np.quantile(amplified if amplified.size else cohort.values, [0.01, 0.99])
    heat = HeatMap(
        cohort.values.T,
        cohort.markers,
        {name: rows[np.argsort(-cohort.values[rows].mean(axis=1))] for name, rows in rows_of.items()},
        "ΔCt; the darkest did not amplify",
        discovery.search.dendrogram,
        cut_height=height,
        colour_map="viridis_r",
        limits=(low, high + 3),
    )
    curves = {name: discovery.markers[name].roc for name in drawn}
    key = f"Mann-Whitney compares {cohort.endpoint} with the rest, and Kruskal-Wallis all diagnoses. P is not adjusted."
    return Section(
        "The markers",
        [
            PageFigure(
                "clusters",
                heat.figure,
                f"Ward's clustering on 1 less Spearman's correlation, cut at {height:g}. A panel takes at most one "
                "marker from each cluster. Columns are samples, by diagnosis.",
            ),
            PageTable(
                panel_text.marker_table(discovery), f"Each marker alone, with a low ΔCt for {cohort.endpoint}", key
            ),
            PageFigure("marker-roc", partial(roc_figure, curves), f"ROC curves of the markers.{order}"),
            PageFigure(
                "marker-boxes",
                partial(box_figure, plots),
                f"ΔCt by diagnosis, more methylated upwards, with Kruskal-Wallis's P. 30 is no amplification.{order}",
            ),
        ],
    )
