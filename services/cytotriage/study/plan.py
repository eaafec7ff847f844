"""The settings of an accuracy study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from cytotriage.common.errors import require
from cytotriage.study.recoding import RecodeSource
from cytotriage.study.rules import Rule, parse_rule
from cytotriage.tables.frames import TableSource
from cytotriage.tables.words import name_key

MAX_STRATEGIES = 24
MAX_CATEGORIES = 40
COUNTS = ("ds_cells", "positive_tiles")
SCAN_TESTS = ("call", "signed_call", *COUNTS)
METHYLATION_CALL, METHYLATION_SCORE = METHYLATION_TESTS = ("methylation_call", "methylation_score")
HPV16_18 = "HPV16/18"
"""The test that `hpv16_18` adds."""


@dataclass(frozen=True)
class StoredScans:
    """The scans of a database, in the form of `cytotriage results --json`."""

    records: Iterable[dict[str, Any]]

    def __str__(self) -> str:
        return "cytotriage results --json"


ResultSource: TypeAlias = TableSource | StoredScans


@dataclass(frozen=True)
class StudyPlan:
    """What a study measures. Outcomes, tests, weights and subgroups are given by the names of the table's columns."""

    outcome: str
    tests: Sequence[str]
    """The report compares the other tests with the first."""
    endpoint: str | None = None
    """The lowest grade that counts as a case. The default is CIN3+, or AIN2+ for anal histology."""
    cutoffs: Mapping[str, Sequence[float | str]] = field(default_factory=dict)
    """Each test's cut-offs, the main one first. The key `""` applies to every numeric test that has none."""
    lower_is_positive: Sequence[str] = ()
    patient: str | None = None
    duplicates: Literal["keep", "first", "worst"] = "worst"
    prevalence: float | None = None
    weight: str | None = None
    subgroups: Sequence[str] = ()
    hpv16_18: Sequence[str] = ()
    counts_by: Sequence[str] = ()
    programme_size: int | None = None
    results: Sequence[ResultSource] = ()
    """Files that `cytotriage results`, `analyze` or `methylation score` wrote, or a database's scans."""
    accession: str | None = None
    accession_pattern: str | None = None
    sheet: str | None = None
    decimal_mark: str | None = None
    strategies: Mapping[str, str] = field(default_factory=dict)
    """Rules that combine tests, by name. They come after the tests, unless `tests` names them."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What the report calls each test."""
    recode: RecodeSource | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        lists = self.tests, self.lower_is_positive, self.subgroups, self.hpv16_18, self.counts_by, self.results
        listed = all(
            isinstance(each, Sequence) and not isinstance(each, str) for each in (*lists, *self.cutoffs.values())
        )
        require(listed, "Give columns, files and cut-offs as lists.")
        require(
            isinstance(self.strategies, Mapping) and isinstance(self.labels, Mapping),
            "Give strategies and labels as dictionaries, by name.",
        )
        require(
            self.reported and len(self.tests) == len(set(self.tests)), "Name at least one test, and each only once."
        )
        for name in *filter(None, self.cutoffs), *self.lower_is_positive:
            require(name in self.inputs, f"{name!r} has a cut-off or a direction, but is not one of the tests.")
        for name in self.labels:
            require(name in (*self.reported, *self.inputs), f"{name!r} has a label, but is not one of the tests.")
        require(self.duplicates in ("keep", "first", "worst"), "`duplicates` must be keep, first or worst.")
        require(
            self.prevalence is None or 0 < self.prevalence < 1, "The prevalence must be between 0 and 1, such as 0.07."
        )
        require(self.prevalence is None or self.weight is None, "Give a prevalence or sampling weights, not both.")
        require(
            self.programme_size is None or 0 < self.programme_size < 1e12,
            "The programme size must be a number of patients, such as 30000.",
        )
        require(self.results or not self.accession_pattern, "--accession-pattern needs --results.")

    @property
    def reported(self) -> list[str]:
        """The names of the tests and the strategies, in the report's order."""
        return list(dict.fromkeys([*self.tests, *self.strategies]))

    @cached_property
    def rules(self) -> dict[str, Rule]:
        known = *SCAN_TESTS, *METHYLATION_TESTS, HPV16_18, *self.labels, *self.lower_is_positive, *self.cutoffs
        spellings = {name_key(name): name for name in (*known, *self.tests) if name}
        return {name: parse_rule(text, spellings) for name, text in self.strategies.items()}

    @property
    def inputs(self) -> list[str]:
        """The tests whose results are read, including those that only a strategy uses."""
        terms = [term.test for rule in self.rules.values() for term in rule.terms()]
        return list(dict.fromkeys([*(name for name in self.tests if name not in self.strategies), *terms]))
