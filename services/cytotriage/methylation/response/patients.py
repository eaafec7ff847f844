"""Reads the trial's table of patients, with each one's response, arm, covariates and follow-up."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.cohort_columns import covariate_terms, is_simulated, require_one_sample_each
from cytotriage.methylation.response.massarray import SAMPLE, distinct_names
from cytotriage.study.vocabulary import missing_reason, yes_or_no
from cytotriage.tables import Column, fold, read_table

_ID = (*SAMPLE, "patient", "patient id", "id")
_RESPONSE = re.compile(r"CR|COMPLETE (REMISSION|RESPONSE)|RESPON(DER|SE)|SENSITIVE")
_NO_RESPONSE = re.compile(r"RD|NR|REFRACTORY( DISEASE)?|NON?[ -]?RESPON(DER|SE)|RESISTANT")
_EVENTS = {"DEAD": True, "DECEASED": True, "DIED": True, "EVENT": True, "ALIVE": False, "CENSORED": False}


@dataclass(frozen=True)
class PatientColumns:
    outcome: str
    responders: Sequence[str] = ()
    """Values of the outcome that mean a response, whatever they usually mean."""
    non_responders: Sequence[str] = ()
    arm: str | None = None
    treated: str | None = None
    covariates: Sequence[str] = ()
    survival: Sequence[tuple[str, str]] = ()
    """Pairs of columns: a follow-up time, and whether it ended in the event."""


@dataclass(frozen=True)
class Patients:
    """The patients with a known response and arm. Other missing values are NaN."""

    samples: Sequence[str]
    responded: Flags
    is_treated: Flags
    covariates: Mapping[str, Mapping[str, Values]]
    """Each covariate's terms: one for a number, or else one for each level but the commonest."""
    survival: Mapping[str, tuple[Values, Values]]
    listed: frozenset[str]
    """The case-folded name of every sample in the table, including those that were left out."""
    is_simulated: bool

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {fold(sample): row for row, sample in enumerate(self.samples)}

    def rows(self, samples: Sequence[str]) -> Indices:
        """Returns each sample's row, or -1 for a sample that is not one of these patients."""
        return np.array([self.row_of.get(fold(sample), -1) for sample in samples], np.intp)


def read_patients(path: Path, columns: PatientColumns) -> Patients:
    followed = [name for pair in columns.survival for name in pair]
    needs = [columns.outcome, *filter(None, [columns.arm]), *columns.covariates, *followed]
    table = read_table(path, [_ID, *needs])
    table.require_no_hidden_rows()
    if not len(table):
        raise refusal(table.place, "it has no rows below its header.")
    samples = distinct_names(table.column(*_ID))
    require_one_sample_each(table)
    responded = np.array(table.column(columns.outcome).parse(lambda text: _response(text, columns)), float)
    treated = _arms(table.column(columns.arm), columns.treated or "") if columns.arm else np.ones(len(table))
    is_known = (~np.isnan(responded + treated)).tolist()

    def known(name: str) -> Column:
        return table.column(name).only(is_known)

    return Patients(
        [sample for sample, kept in zip(samples, is_known, strict=True) if kept],
        responded[is_known] == 1,
        treated[is_known] == 1,
        {known(name).name: covariate_terms(known(name), naming_base=True) for name in columns.covariates},
        {
            known(time).name: (_times(known(time)), np.array(known(event).parse(_event), float))
            for time, event in columns.survival
        },
        frozenset(map(fold, samples)),
        is_simulated(table),
    )


def _response(text: str, columns: PatientColumns) -> bool | None:
    word = fold(text)
    if word in map(fold, [*columns.responders, *columns.non_responders]):
        return word in map(fold, columns.responders)
    if missing_reason(text):
        return None
    if (
        answer := True if _RESPONSE.fullmatch(word) else False if _NO_RESPONSE.fullmatch(word) else yes_or_no(text)
    ) is None:
        raise ValueError("is not CR, RD, yes or no. Say what it means with --responder or --non-responder.")
    return answer


def _arms(column: Column, treated: str) -> Values:
    arms = sorted({fold(text) for text in column.texts if not missing_reason(text)})
    if fold(treated) not in arms or len(arms) > 2:
        cause = f"it must hold {quoted(treated)} and at most one other arm, but has {', '.join(map(quoted, arms[:6]))}."
        raise refusal(f"{column.place}, column {quoted(column.name)}", cause)
    return np.array(column.parse(lambda text: None if missing_reason(text) else fold(text) == fold(treated)), float)


def _times(column: Column) -> Values:
    times = np.array(column.numbers())
    if (times < 0).any():
        raise column.refusal(int((times < 0).argmax()), "is a negative time.")
    return times


def _event(text: str) -> bool | None:
    if (happened := _EVENTS.get(fold(text), yes_or_no(text))) is None and not missing_reason(text):
        raise ValueError("must be 1, yes or dead for an event, and 0, no, alive or censored for none.")
    return happened
