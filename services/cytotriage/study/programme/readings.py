"""Compares readers' calls with the machine's calls, and with each other's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from cytotriage.common.calls import Call
from cytotriage.study.agreement import cohens_kappa
from cytotriage.study.estimates import Estimate
from cytotriage.study.programme.period import Period

ASSISTED, BLINDED, SECOND = KINDS = ("assisted", "blinded", "second")
MIN_CASES, MIN_CASES_FOR_KAPPA = 5, 20
MAX_READERS = 200
# Pairs of the machine's call and the reader's. The pair most likely to be a missed positive comes first.
DISCORDANCES = (
    (Call.POSITIVE, Call.NEGATIVE),
    (Call.POSITIVE, Call.UNSATISFACTORY),
    (Call.UNSATISFACTORY, Call.NEGATIVE),
    (Call.NEGATIVE, Call.POSITIVE),
    (Call.UNSATISFACTORY, Call.POSITIVE),
    (Call.NEGATIVE, Call.UNSATISFACTORY),
)


class SignedCall(NamedTuple):
    case_id: int
    accession: str
    reader: str
    call: str
    machine_call: str | None
    signed_at: float
    is_blinded: bool
    is_second_reading: bool


History = Sequence[SignedCall]
"""All the signatures of one case, oldest first, including those outside the period."""


class PairedCalls(NamedTuple):
    kind: str
    reader: str
    call: str
    other_call: str | None


@dataclass(frozen=True)
class ReaderAgreement:
    kind: str
    reader: str | None
    cases: int
    observed: Estimate
    kappa: Estimate
    only_other_positive: int
    only_reader_positive: int
    one_unsatisfactory: int


@dataclass(frozen=True)
class DiscordantCase:
    case_id: int
    accession: str
    machine_call: str
    call: str
    reader: str
    blinded: bool
    signed_at: datetime
    second_reader: str | None
    second_call: str | None
    latest_call: str
    to_read_again: bool


@dataclass(frozen=True)
class Discordance:
    machine_call: str
    call: str
    cases: int
    to_read_again: int


def count_pairs(histories: Iterable[History], period: Period) -> Counter[PairedCalls]:
    starts_at, ends_at = period.starts_at, period.ends_at
    return Counter(pair for history in histories for at, pair in _pairs(history) if starts_at <= at < ends_at)


def _pairs(history: History) -> Iterator[tuple[float, PairedCalls]]:
    """Yields a case's pairs of calls. Only a reader's first signature counts, since hindsight may affect later ones."""
    readers, checked = set(), set()
    for index, each in enumerate(history):
        if each.reader in readers:
            continue
        readers.add(each.reader)
        if not each.is_second_reading:
            kind = BLINDED if each.is_blinded else ASSISTED
            yield each.signed_at, PairedCalls(kind, each.reader, each.call, each.machine_call)
        elif (before := history[index - 1]).reader not in checked:
            checked.add(before.reader)
            yield each.signed_at, PairedCalls(SECOND, before.reader, before.call, each.call)


def agreements(pairs: Counter[PairedCalls]) -> Iterator[ReaderAgreement]:
    for kind in KINDS:
        by_reader: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        for pair, count in pairs.items():
            if pair.kind == kind and pair.other_call:
                by_reader[pair.reader][pair.call, pair.other_call] = count
        if by_reader:
            yield _agreement(kind, None, sum(by_reader.values(), Counter()))
        busiest = sorted(by_reader, key=lambda reader: (-by_reader[reader].total(), reader))[:MAX_READERS]
        yield from (_agreement(kind, reader, by_reader[reader]) for reader in sorted(busiest))


def _agreement(kind: str, reader: str | None, calls: Counter[tuple[str, str]]) -> ReaderAgreement:
    own, other = zip(*calls.elements(), strict=True)
    found = cohens_kappa(own, other)
    # If either side made only one call, kappa is 0 however well they agree.
    has_kappa = found.pairs >= MIN_CASES_FOR_KAPPA and min(len({*own}), len({*other})) > 1
    return ReaderAgreement(
        kind,
        reader,
        cases=found.pairs,
        observed=found.observed if found.pairs >= MIN_CASES else Estimate(),
        kappa=found.kappa if has_kappa else Estimate(),
        only_other_positive=calls[Call.NEGATIVE, Call.POSITIVE],
        only_reader_positive=calls[Call.POSITIVE, Call.NEGATIVE],
        one_unsatisfactory=sum(count for pair, count in calls.items() if pair.count(Call.UNSATISFACTORY) == 1),
    )


def discordant_cases(histories: Iterable[History], period: Period) -> list[DiscordantCase]:
    """Returns the cases whose signed call differs from the machine's, the most serious kind first.

    Within a kind, cases that still need a second reading come first, and then the oldest.
    """
    starts_at, ends_at = period.starts_at, period.ends_at
    cases = []
    for history in histories:
        differing = [
            (DISCORDANCES.index((each.machine_call, each.call)), index)
            for index, each in enumerate(history)
            if each.machine_call and each.machine_call != each.call and starts_at <= each.signed_at < ends_at
        ]
        if differing:
            severity, index = min(differing)
            case = _discordant(history[index:], period)
            cases.append(((severity, not case.to_read_again, case.signed_at), case))
    return [case for _, case in sorted(cases, key=lambda each: each[0])]


def _discordant(since_then: History, period: Period) -> DiscordantCase:
    first, last = since_then[0], since_then[-1]
    second = next((each for each in reversed(since_then) if each.reader != first.reader), None)
    return DiscordantCase(
        first.case_id,
        first.accession,
        first.machine_call or "",
        first.call,
        first.reader,
        first.is_blinded,
        datetime.fromtimestamp(first.signed_at, period.zone),
        second_reader=second.reader if second else None,
        second_call=second.call if second else None,
        latest_call=last.call,
        to_read_again=not second and last.call != last.machine_call,
    )


def discordances(cases: Iterable[DiscordantCase]) -> list[Discordance]:
    counts = Counter(((case.machine_call, case.call), case.to_read_again) for case in cases)
    return [Discordance(*kind, counts[kind, True] + counts[kind, False], counts[kind, True]) for kind in DISCORDANCES]
