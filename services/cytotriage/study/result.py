"""The results of an accuracy study, and their JSON form."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from cytotriage.common.version import __version__
from cytotriage.study.accuracy import Accuracy
from cytotriage.study.distributions import Distribution
from cytotriage.study.estimates import Estimate
from cytotriage.study.joining.matching import Join
from cytotriage.study.joining.merged import MergedTable
from cytotriage.study.markers import Kind
from cytotriage.study.notes import Flow, Note
from cytotriage.study.paired import PairedTests
from cytotriage.study.plan import StudyPlan
from cytotriage.study.roc import AucComparison, Roc
from cytotriage.study.vocabulary import histology

FORMAT_VERSION = 1
MAX_LINES_IN_JSON = 100
_CIN3_THRESHOLDS = {"colposcopy": 0.04, "treatment": 0.5}

Thresholds = Mapping[str, float]


def position(risk: Estimate, threshold: float) -> str | None:
    """Returns `above` or `below` if the risk's whole interval is on that side of the threshold, or else `spans`."""
    match risk.complete:
        case _, low, high:
            return "above" if low >= threshold else "below" if high < threshold else "spans"
    return None


@dataclass(frozen=True)
class Strategy:
    """One test at one cut-off."""

    column: str
    kind: Kind
    rule: str
    """The cut-off as text, such as `>=2`. It is empty for a binary test, and for a score without a cut-off."""
    patients: int
    """The number of patients who have a result."""
    cases: int
    accuracy: Accuracy | None
    """None for a score without a cut-off."""
    roc: Roc | None
    label: str
    """What the report calls the test. By default it is the column's name."""
    definition: str
    """The rule of a strategy that combines tests, and otherwise empty."""

    def projection(self, programme_size: int) -> dict[str, Estimate]:
        if not (measures := self.accuracy):
            return {}
        shares = measures.positivity, measures.found_per_test, measures.missed_per_test
        names = "colposcopies", "cases_found", "cases_missed"
        return {name: share.times(programme_size) for name, share in zip(names, shares, strict=True)}

    def to_json(self, thresholds: Thresholds, programme_size: int | None) -> dict[str, Any]:
        names = "column", "label", "kind", "rule", "definition", "patients", "cases"
        content = {name: getattr(self, name) for name in names}
        if self.accuracy:
            risks = {"after_positive": self.accuracy.ppv, "after_negative": self.accuracy.risk_after_negative}
            content |= asdict(self.accuracy)
            content["risk"] = {
                name: asdict(risk) | {action: position(risk, level) for action, level in thresholds.items()}
                for name, risk in risks.items()
            }
        else:
            content |= {each.name: asdict(Estimate()) for each in fields(Accuracy) if each.type is Estimate}
        if self.roc:
            content |= {"auc": asdict(self.roc.auc), "best_cutoff": self.roc.best and asdict(self.roc.best)}
        if programme_size:
            content["projection"] = {name: asdict(each) for name, each in self.projection(programme_size).items()}
        return content


@dataclass(frozen=True)
class Comparison:
    tests: tuple[str, str]
    patients: int
    """The number of patients who have both results."""
    paired: PairedTests
    areas: AucComparison | None

    def to_json(self) -> dict[str, Any]:
        areas = asdict(self.areas) if self.areas else {}
        return {"tests": list(self.tests), "patients": self.patients, **asdict(self.paired), **areas}


@dataclass(frozen=True)
class Population:
    name: str
    patients: int
    cases: int
    tests: dict[str, Strategy]
    """A test's main cut-off is under its column's name, and the others under names such as `ds_cells>=1`."""
    comparisons: list[Comparison]

    def to_json(self, thresholds: Thresholds, programme_size: int | None = None) -> dict[str, Any]:
        return {
            "patients": self.patients,
            "cases": self.cases,
            "tests": {name: strategy.to_json(thresholds, programme_size) for name, strategy in self.tests.items()},
            "comparisons": [comparison.to_json() for comparison in self.comparisons],
        }


@dataclass(frozen=True)
class Study:
    plan: StudyPlan
    source: str
    rows_read: int
    endpoint: str
    overall: Population
    subgroups: list[Population]
    distributions: dict[tuple[str, str], Distribution]
    """Keyed by the name of the numeric test and the name of the column of categories."""
    notes: list[Note]
    models: list[dict[str, str]]
    """The models that produced the joined results, if there are any."""
    joins: list[Join]
    flow: Flow
    merged: MergedTable = field(repr=False, compare=False)
    """The table with the results joined. It holds the patients' identifiers, and is in no report."""

    @property
    def correction(self) -> str:
        return "prevalence" if self.plan.prevalence else "weights" if self.plan.weight else "none"

    @property
    def risk_thresholds(self) -> Thresholds:
        """The clinical risk thresholds. They were set for CIN3+, so another histological endpoint has none."""
        grade = histology(self.endpoint)
        return {} if grade and grade.label not in ("CIN3", "CIN3+") else _CIN3_THRESHOLDS

    def to_json(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "format_version": FORMAT_VERSION,
            "software_version": __version__,
            "table": self.source,
            "rows_read": self.rows_read,
            "endpoint": self.endpoint,
            "correction": self.correction,
            "assumed_prevalence": plan.prevalence,
            "programme_size": plan.programme_size,
            "risk_thresholds": dict(self.risk_thresholds),
            **self.overall.to_json(self.risk_thresholds, plan.programme_size),
            "subgroups": [{"name": each.name, **each.to_json(self.risk_thresholds)} for each in self.subgroups],
            "distributions": [
                {"test": test, "by": by, **asdict(each), "categories": [*map(asdict, each.categories)]}
                for (test, by), each in self.distributions.items()
            ],
            "notes": [
                vars(note) | {"rows": len(note.lines), "lines": list(note.lines[:MAX_LINES_IN_JSON])}
                for note in self.notes
            ],
            "models": self.models,
            "joins": [join.to_json(MAX_LINES_IN_JSON) for join in self.joins],
            "flow": asdict(self.flow),
        }
