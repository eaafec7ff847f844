"""The summaries that the commands print."""

from cytotriage.methylation.model import SIMULATED_NOTICE
from cytotriage.methylation.panel.classifier import Classifier
from cytotriage.methylation.panel.cohort import Cohort
from cytotriage.methylation.panel.discovery import Discovery
from cytotriage.reports.methylation.panel import tables
from cytotriage.reports.methylation.panel.tree import leaf_footnote, leaf_table
from cytotriage.reports.text import printable
from cytotriage.reports.text_table import aligned


def tree_summary(cohort: Cohort, classifier: Classifier) -> str:
    cutoff = f"Youden's index is highest at a probability of {classifier.cutoff:.3f}, in these same samples."
    return _summary(cohort, classifier, [cutoff])


def discovery_summary(found: Discovery) -> str:
    paragraphs = ["\n".join(tables.verdict(found)), aligned(tables.accuracy_table(found), "With 95% intervals")]
    return _summary(found.cohort, found.search.best.candidate.classifier, paragraphs)


def _summary(cohort: Cohort, classifier: Classifier, findings: list[str]) -> str:
    leaves = aligned(leaf_table(classifier.tree, cohort.markers), printable(f"Log odds of {cohort.endpoint}"))
    paragraphs = [
        SIMULATED_NOTICE * cohort.is_simulated,
        printable(f"{cohort.source}: {cohort.size}."),
        f"{leaves}\n{leaf_footnote(classifier.tree)}".strip(),
        *findings,
        "For research use.",
    ]
    return "\n\n".join(filter(None, paragraphs))
