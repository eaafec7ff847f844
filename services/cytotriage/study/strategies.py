"""Combines tests by a rule into one binary test, and decides who counts if a result is missing."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cytotriage.common.arrays import Flags, Values
from cytotriage.common.errors import require
from cytotriage.study.markers import Marker, at_cutoffs
from cytotriage.study.rules import Rule, Term


def combine(
    name: str, rule: Rule, markers: Mapping[str, Marker], labels: Mapping[str, str], has_outcome: Flags
) -> Marker:
    """Returns a strategy for the patients who have all its tests, apart from a reflex test that they did not need.

    One positive decides `a or b`, but a negative needs both results. So counting every patient who is decided would
    keep the positives among those who lost a test, drop the negatives, and overstate the sensitivity.
    """
    terms = {term: _at_own_cutoff(term, markers[term.test]) for term in rule.terms()}
    results = {term: marker.as_binary() for term, marker in terms.items()}
    values, reasons = _evaluate(rule, results), dict[int, str]()
    for test in dict.fromkeys(term.test for term in terms):
        if not _is_reflex(test, rule, results, has_outcome):
            values[np.isnan(markers[test].values)] = np.nan
        reasons = markers[test].absences | reasons
    absences = {row: reasons[row] for row in np.flatnonzero(np.isnan(values)).tolist()}
    return Marker(name, "binary", values, absences, cutoffs=(1.0,), definition=_definition(rule, terms, labels))


def _is_reflex(test: str, rule: Rule, results: Mapping[Term, Values], has_outcome: Flags) -> bool:
    """Whether a test is missing mostly where the other tests decide the strategy without it.

    An estimate is unbiased if the same share is counted of those who need the test and of those who do not. Requiring
    the test counts `of_needing` and `of_decided`. Waiving it counts `of_needing` and all. The nearer ratio wins.
    """
    others = {term: values for term, values in results.items() if term.test != test}
    own = {term: values for term, values in results.items() if term.test == test}
    has_test = ~np.isnan(next(iter(own.values())))
    is_decided = ~np.isnan(_evaluate(rule, others | dict.fromkeys(own, np.full(len(has_test), np.nan))))
    is_needing = ~is_decided & ~np.isnan([*others.values()]).any(axis=0)
    groups = has_test[is_needing & has_outcome], has_test[is_decided & has_outcome]
    of_needing, of_decided = (float(group.mean()) if len(group) else 1.0 for group in groups)
    return of_decided < of_needing**2


def _evaluate(rule: Rule, results: Mapping[Term, Values]) -> Values:
    """Returns 1 or 0, or NaN where a missing result could change the answer."""
    parts = np.array([_evaluate(part, results) if isinstance(part, Rule) else results[part] for part in rule.parts])
    deciding, is_open = float(rule.operator == "or"), np.isnan(parts).any(axis=0)
    return np.where((parts == deciding).any(axis=0), deciding, np.where(is_open, np.nan, 1 - deciding))


def _at_own_cutoff(term: Term, marker: Marker) -> Marker:
    if term.sign:
        marker = replace(marker, kind="numeric") if marker.has_area else marker
        marker = at_cutoffs(marker, [term.cutoff], is_reversed=term.sign == "<=")
    require(marker.cutoffs, f"{term.test!r} has no cut-off. In a strategy, write it as {term.test}>=VALUE.")
    return marker


def _definition(rule: Rule, terms: Mapping[Term, Marker], labels: Mapping[str, str]) -> str:
    def words(part: Rule | Term) -> str:
        if isinstance(part, Rule):
            return f"({_definition(part, terms, labels)})"
        marker = terms[part]
        return f"{labels.get(part.test, part.test)} {marker.rule(marker.cutoffs[0]) or 'positive'}"

    return f" {rule.operator} ".join(map(words, rule.parts))
