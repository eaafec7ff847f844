"""The settings of an accuracy study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal, TypeAlias

from cytotriage.common.errors import require

MAX_STRATEGIES = 24
MAX_CATEGORIES = 40


@dataclass(frozen=True)
class StoredScans:
    """The scans of a database, in the form of `cytotriage results --json`."""

    records: Iterable[dict[str, Any]]

    def __str__(self) -> str:
        return "cytotriage results --json"


ResultSource: TypeAlias = str | PathLike[str] | StoredScans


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
    """Files that `cytotriage results` or `analyze` wrote, or a database's scans."""
    accession: str | None = None
    accession_pattern: str | None = None
    sheet: str | None = None
    decimal_mark: str | None = None

    def __post_init__(self) -> None:
        lists = self.tests, self.lower_is_positive, self.subgroups, self.hpv16_18, self.counts_by, self.results
        listed = all(
            isinstance(each, Sequence) and not isinstance(each, str) for each in (*lists, *self.cutoffs.values())
        )
        require(listed, "Give columns, files and cut-offs as lists.")
        require(0 < len(self.tests) == len(set(self.tests)), "Name at least one test, and each only once.")
        for name in *filter(None, self.cutoffs), *self.lower_is_positive:
            require(name in self.tests, f"{name!r} has a cut-off or a direction, but is not one of the tests.")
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
