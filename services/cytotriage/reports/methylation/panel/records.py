"""A search as JSON and CSV."""

from dataclasses import asdict

from cytotriage.common.version import __version__
from cytotriage.methylation.panel.classifier import tree_json
from cytotriage.methylation.panel.discovery import PanelDiscovery, PanelPerformance
from cytotriage.methylation.panel.screening import PanelCandidate
from cytotriage.methylation.panel.search import Finalist
from cytotriage.reports.methylation.folder import spreadsheet


def discovery_json(found: PanelDiscovery) -> dict[str, object]:
    cohort, search, best = found.cohort, found.search, found.search.best.candidate
    return {
        "format_version": 1,
        "software_version": __version__,
        "simulated": cohort.is_simulated,
        "endpoint": cohort.endpoint,
        "samples": len(cohort.values),
        "cases": int(cohort.is_case.sum()),
        "notes": list(cohort.notes),
        "settings": asdict(found.plan),
        "markers": {
            name: {
                "auc": asdict(each.roc.auc),
                "mann_whitney_p": each.mann_whitney_p,
                "kruskal_wallis_p": each.kruskal_wallis_p,
            }
            for name, each in found.markers.items()
        },
        "clusters": [found.names(cluster) for cluster in search.clusters],
        "panels": len(search.candidates),
        "finalists": [_finalist(found, each) for each in search.finalists],
        "selected": search.best.is_selected,
        "panel": found.names(best.panel),
        "stable": found.is_stable,
        "agreeing_folds": found.agreeing_folds,
        "tree": tree_json(best.classifier.tree, cohort.markers),
        "cutoff": best.classifier.cutoff,
        **{name: _performance(getattr(found, name)) for name in ("nested", "test", "training")},
        "nested_folds": [_finalist(found, each) for each in found.fold_winners],
        "model": found.model and found.model.summary(),
    }


def panels_csv(found: PanelDiscovery) -> str:
    rows = [{"panel": " + ".join(found.names(each.panel)), **_figures(each)} for each in found.search.candidates]
    return spreadsheet(rows, list(rows[0]), found.cohort.is_simulated)


def _figures(candidate: PanelCandidate) -> dict[str, object]:
    test = {f"test_{name}": getattr(candidate, name) for name in ("sensitivity", "specificity", "mcc")}
    own = {
        "leaves": len(candidate.classifier.tree.leaves()),
        "bic": candidate.bic,
        "cutoff": candidate.classifier.cutoff,
    }
    return own | test | {"meets_criteria": candidate.meets_criteria}


def _finalist(found: PanelDiscovery, finalist: Finalist) -> dict[str, object]:
    names, held = found.names(finalist.candidate.panel), finalist.robustness
    robustness = asdict(held) | {"predictors": dict(zip(names, held.predictors, strict=True))}
    return {"panel": names, **_figures(finalist.candidate), "robust": held.is_robust, "robustness": robustness}


def _performance(performance: PanelPerformance) -> dict[str, object]:
    measures = {name: asdict(getattr(performance.accuracy, name)) for name in ("sensitivity", "specificity", "counts")}
    return {"auc": asdict(performance.roc.auc), **measures}
