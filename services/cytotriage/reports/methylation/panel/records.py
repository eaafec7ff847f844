"""A search as JSON and CSV."""

from dataclasses import asdict

from cytotriage.common.version import __version__
from cytotriage.methylation.panel.classifier import tree_json
from cytotriage.methylation.panel.discovery import PanelDiscovery, PanelPerformance
from cytotriage.methylation.panel.screening import PanelCandidate
from cytotriage.methylation.panel.search import Finalist
from cytotriage.reports.methylation.folder import spreadsheet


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
