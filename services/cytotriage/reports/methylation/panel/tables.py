"""A search's tables and verdict, as text for people."""

from collections import Counter
from collections.abc import Sequence

from cytotriage.common.phrases import counted, printable
from cytotriage.methylation.panel.discovery import PanelDiscovery, PanelPerformance
from cytotriage.methylation.panel.search import Finalist
from cytotriage.reports.numbers import estimate_cell, hundredths, p_value, percent, thousandths, whole
from cytotriage.reports.text_table import TextTable, text_table

FINALISTS_SHOWN = 20


def panel_name(found: PanelDiscovery, panel: Sequence[int]) -> str:
    return printable(", ".join(found.names(panel)))


def verdict(found: PanelDiscovery) -> list[str]:
    search, plan = found.search, found.plan
    met = sum(each.meets_criteria for each in search.candidates)
    robust = sum(each.is_selected for each in search.finalists)
    criteria = (
        f"sensitivity above {100 * plan.min_sensitivity:g}%, specificity above {100 * plan.min_specificity:g}% "
        f"and MCC above {plan.min_mcc:g}"
    )
    name, cutoff = panel_name(found, search.best.candidate.panel), search.best.candidate.classifier.cutoff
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
            f"{panel_name(found, each.candidate.panel)} missed the criteria, but is robust and has a higher AUC in the "
            f"resamples: {each.robustness.auc:.3f} against {search.best.robustness.auc:.3f}."
            for each in better[:1]
        ),
        found.stability,
        "Quote the nested figures. The test set helped to choose the panel, so its own can err high.",
    ]


def performances(found: PanelDiscovery) -> dict[str, PanelPerformance]:
    return {"Nested": found.nested, "Test set (optimistic)": found.test, "Training set (optimistic)": found.training}


def accuracy_table(found: PanelDiscovery) -> TextTable:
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
        for name, each in performances(found).items()
    )
    return text_table(["Estimate", "Samples", "AUC", "Sensitivity, %", "Specificity, %"], rows)


def marker_table(found: PanelDiscovery) -> TextTable:
    rows = (
        (
            printable(name),
            str(number),
            estimate_cell(found.markers[name].roc.auc, thousandths),
            p_value(found.markers[name].mann_whitney_p),
            p_value(found.markers[name].kruskal_wallis_p),
        )
        for number, cluster in enumerate(found.search.clusters, 1)
        for name in found.names(cluster)
    )
    return text_table(["Marker", "Cluster", "AUC", "Mann-Whitney P", "Kruskal-Wallis P"], rows)


def finalist_table(found: PanelDiscovery) -> TextTable:
    def cells(each: Finalist) -> list[str | tuple[str, ...]]:
        candidate, held = each.candidate, each.robustness
        splitters = list(
            dict.fromkeys(node.split.splitter for _, node in candidate.classifier.tree.walk() if node.split)
        )
        return [
            panel_name(found, candidate.panel),
            (standing(each), f"splits on {panel_name(found, splitters)}" if splitters else "no split"),
            (
                f"{percent(candidate.sensitivity)} / {percent(candidate.specificity)}",
                f"MCC {hundredths(candidate.mcc)}",
            ),
            (whole(held.splitter), f"of {held.resamples:,}"),
            ("/".join(map(str, held.predictors)), f"of {held.resamples:,}"),
            tuple("-" if sd is None else hundredths(sd) for sd in held.coefficient_sds),
            thousandths(held.auc),
        ]

    header = ["Panel", "Standing", "Test sens. / spec., %", "Splitter", "Predictors", "SD", "Resampled AUC"]
    return text_table(header, map(cells, found.search.finalists[:FINALISTS_SHOWN]))


def standing(finalist: Finalist) -> str:
    faults = ["misses the criteria"] * (not finalist.candidate.meets_criteria)
    return ", ".join(faults + ["not robust"] * (not finalist.robustness.is_robust)) or "passes"


def fold_table(found: PanelDiscovery) -> TextTable:
    winners = Counter((panel_name(found, each.candidate.panel), standing(each)) for each in found.fold_winners)
    return text_table(["Best panel", "Standing", "Folds"], ((*key, str(n)) for key, n in winners.most_common()))
