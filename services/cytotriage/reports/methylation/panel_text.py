"""Formats a panel discovery as sentences, tables, JSON and CSV."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from cytotriage.common.phrases import counted, printable
from cytotriage.common.version import __version__
from cytotriage.methylation.panel.classifier import tree_json
from cytotriage.methylation.panel.discovery import PanelDiscovery, PanelPerformance
from cytotriage.methylation.panel.search import Finalist, PanelCandidate
from cytotriage.reports.methylation.discovery_report import spreadsheet
from cytotriage.reports.numbers import estimate_cell, hundredths, p_value, percent, thousandths, whole
from cytotriage.reports.text_table import TextTable, text_table

FINALISTS_SHOWN = 20


def panel_name(discovery: PanelDiscovery, panel: Sequence[int]) -> str:
    return printable(", ".join(discovery.names(panel)))


def verdict(discovery: PanelDiscovery) -> list[str]:
    search, plan = discovery.search, discovery.plan
    met = sum(each.meets_criteria for each in search.candidates)
    robust = sum(each.is_selected for each in search.finalists)
    criteria = (
        f"sensitivity above {100 * plan.min_sensitivity:g}%, specificity above {100 * plan.min_specificity:g}% "
        f"and MCC above {plan.min_mcc:g}"
    )
    name, cutoff = panel_name(discovery, search.best.candidate.panel), search.best.candidate.classifier.cutoff
    better = [
        each
        for each in search.finalists
        if each.robustness.is_robust and each.robustness.auc > search.best.robustness.auc
    ]
    return [
        f"Of {counted(len(search.candidates), 'panel')}, {met:,} had {criteria} in the test set. "
        f"Of those, {robust:,} proved robust.",
        f"The panel is {name}, positive from a probability of {cutoff:.3f}."
        if search.best.is_selected
        else f"No panel is selected, and no model is written. The figures are those of the best finalist, {name}.",
        *(
            f"{panel_name(discovery, each.candidate.panel)} missed the criteria, but is robust and has a higher AUC "
            f"in the resamples: {each.robustness.auc:.3f} against {search.best.robustness.auc:.3f}."
            for each in better[:1]
        ),
        discovery.stability,
        "Quote the nested figures. The test set helped to choose the panel, so its own can err high.",
    ]


def performances(discovery: PanelDiscovery) -> dict[str, PanelPerformance]:
    return {
        "Nested": discovery.nested,
        "Test set (optimistic)": discovery.test,
        "Training set (optimistic)": discovery.training,
    }


def accuracy_table(discovery: PanelDiscovery) -> TextTable:
    rows = (
        (
            name,
            (
                whole(sum(vars(each.accuracy.counts).values())),
                f"{counted(each.accuracy.counts.false_negatives, 'case')} missed",
            ),
            estimate_cell(each.roc.auc, thousandths),
            estimate_cell(each.accuracy.sensitivity, percent),
            estimate_cell(each.accuracy.specificity, percent),
        )
        for name, each in performances(discovery).items()
    )
    return text_table(["Estimate", "Samples", "AUC", "Sensitivity, %", "Specificity, %"], rows)


def marker_table(discovery: PanelDiscovery) -> TextTable:
    rows = (
        (
            printable(name),
            str(number),
            estimate_cell(discovery.markers[name].roc.auc, thousandths),
            p_value(discovery.markers[name].mann_whitney_p),
            p_value(discovery.markers[name].kruskal_wallis_p),
        )
        for number, cluster in enumerate(discovery.search.clusters, 1)
        for name in discovery.names(cluster)
    )
    return text_table(["Marker", "Cluster", "AUC", "Mann-Whitney P", "Kruskal-Wallis P"], rows)


def finalist_table(discovery: PanelDiscovery) -> TextTable:
    def cells(each: Finalist) -> list[str | tuple[str, ...]]:
        candidate, robustness = each.candidate, each.robustness
        splitters = list(
            dict.fromkeys(node.split.splitter for _, node in candidate.classifier.tree.walk() if node.split)
        )
        return [
            panel_name(discovery, candidate.panel),
            (standing(each), f"splits on {panel_name(discovery, splitters)}" if splitters else "no split"),
            (
                f"{percent(candidate.sensitivity)} / {percent(candidate.specificity)}",
                f"MCC {hundredths(candidate.mcc)}",
            ),
            (whole(robustness.splitter), f"of {robustness.resamples:,}"),
            ("/".join(map(str, robustness.predictors)), f"of {robustness.resamples:,}"),
            tuple("-" if sd is None else hundredths(sd) for sd in robustness.coefficient_sds),
            thousandths(robustness.auc),
        ]

    header = ["Panel", "Standing", "Test sens. / spec., %", "Splitter", "Predictors", "SD", "Resampled AUC"]
    return text_table(header, map(cells, discovery.search.finalists[:FINALISTS_SHOWN]))


def standing(finalist: Finalist) -> str:
    faults = ["misses the criteria"] * (not finalist.candidate.meets_criteria)
    return ", ".join(faults + ["not robust"] * (not finalist.robustness.is_robust)) or "passes"


def fold_table(discovery: PanelDiscovery) -> TextTable:
    winners = Counter((panel_name(discovery, each.candidate.panel), standing(each)) for each in discovery.fold_winners)
    return text_table(["Best panel", "Standing", "Folds"], ((*key, str(n)) for key, n in winners.most_common()))


def discovery_json(discovery: PanelDiscovery) -> dict[str, object]:
    cohort, search, best = discovery.cohort, discovery.search, discovery.search.best.candidate
    return {
        "format_version": 1,
        "software_version": __version__,
        "simulated": cohort.is_simulated,
        "endpoint": cohort.endpoint,
        "samples": len(cohort.values),
        "cases": int(cohort.is_case.sum()),
        "notes": list(cohort.notes),
        "settings": asdict(discovery.plan),
        "markers": {
            name: {
                "auc": asdict(each.roc.auc),
                "mann_whitney_p": each.mann_whitney_p,
                "kruskal_wallis_p": each.kruskal_wallis_p,
            }
            for name, each in discovery.markers.items()
        },
        "clusters": [discovery.names(cluster) for cluster in search.clusters],
        "panels": len(search.candidates),
        "finalists": [_finalist(discovery, each) for each in search.finalists],
        "selected": search.best.is_selected,
        "panel": discovery.names(best.panel),
        "stable": discovery.is_stable,
        "agreeing_folds": discovery.agreeing_folds,
        "tree": tree_json(best.classifier.tree, cohort.markers),
        "cutoff": best.classifier.cutoff,
        **{name: _performance(getattr(discovery, name)) for name in ("nested", "test", "training")},
        "nested_folds": [_finalist(discovery, each) for each in discovery.fold_winners],
        "model": discovery.model and discovery.model.summary(),
    }


def panels_csv(discovery: PanelDiscovery) -> str:
    rows = [
        {"panel": " + ".join(discovery.names(each.panel)), **_candidate_fields(each)}
        for each in discovery.search.candidates
    ]
    return spreadsheet(rows, list(rows[0]), discovery.cohort.is_simulated)


def _candidate_fields(candidate: PanelCandidate) -> dict[str, object]:
    test = {f"test_{name}": getattr(candidate, name) for name in ("sensitivity", "specificity", "mcc")}
    own = {
        "leaves": len(candidate.classifier.tree.leaves()),
        "bic": candidate.bic,
        "cutoff": candidate.classifier.cutoff,
    }
    return own | test | {"meets_criteria": candidate.meets_criteria}


def _finalist(discovery: PanelDiscovery, finalist: Finalist) -> dict[str, object]:
    names, held = discovery.names(finalist.candidate.panel), finalist.robustness
    robustness = asdict(held) | {"predictors": dict(zip(names, held.predictors, strict=True))}
    return {"panel": names, **_candidate_fields(finalist.candidate), "robust": held.is_robust, "robustness": robustness}


def _performance(performance: PanelPerformance) -> dict[str, object]:
    measures = {name: asdict(getattr(performance.accuracy, name)) for name in ("sensitivity", "specificity", "counts")}
    return {"auc": asdict(performance.roc.auc), **measures}
