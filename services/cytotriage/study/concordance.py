"""The figures of a reading set: concordance with its key and between its readers, and the effect of assistance."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product

from cytotriage.common.calls import CALLS, Call
from cytotriage.study.agreement import cohens_kappa
from cytotriage.study.estimates import Estimate, mcnemar_exact_p, median_estimate, wilson


@dataclass(frozen=True)
class CallSeries:
    """The calls of the key, of the machine or of one round, by slide number."""

    name: str
    calls: Mapping[int, str]
    times_s: Mapping[int, float] = field(default_factory=dict)
    reader: str = ""
    is_assisted: bool = False


@dataclass(frozen=True)
class SetCalls:
    name: str
    key_source: str
    """In words. It is empty if the set has no key, and `key` then has no calls."""
    key: CallSeries
    machine: CallSeries
    rounds: Sequence[CallSeries]
    models: Sequence[str] = ()
    notes: Sequence[str] = ()


# proto/cytotriage/v1/reading_sets.proto describes the fields of the classes below.
@dataclass(frozen=True)
class Concordance:
    name: str
    reference: str
    slides: int
    observed: Estimate
    kappa: Estimate
    positive_agreement: Estimate
    negative_agreement: Estimate
    counts: list[int]


@dataclass(frozen=True)
class PairedShare:
    measure: str
    slides: int
    assisted: Estimate
    unassisted: Estimate
    p: float | None


@dataclass(frozen=True)
class AssistanceEffect:
    agreement: Concordance
    shares: list[PairedShare]
    saved_s: Estimate


@dataclass(frozen=True)
class ReadingTime:
    name: str
    slides: int
    median_s: Estimate
    total_s: float


@dataclass(frozen=True)
class SetFigures:
    with_key: list[Concordance]
    with_machine: list[Concordance]
    between_readers: list[Concordance]
    assistance: list[AssistanceEffect]
    times: list[ReadingTime]
    discordant: list[int]
    notes: list[str]


def set_figures(calls: SetCalls) -> SetFigures:
    """Computes the figures. Rounds are never pooled: they share their slides, so the intervals would be too narrow."""
    rounds = calls.rounds
    alike = (pair for pair in combinations(rounds, 2) if pair[0].is_assisted == pair[1].is_assisted)
    return SetFigures(
        with_key=[concordance(each, calls.key) for each in (*rounds, calls.machine) if calls.key.calls],
        with_machine=[concordance(each, calls.machine) for each in rounds],
        between_readers=[concordance(*pair) for pair in alike],
        assistance=[_assistance(*pair, calls.key) for pair in _pairs_for_assistance(rounds)],
        times=[_reading_time(each) for each in rounds],
        discordant=_discordant([calls.key, *rounds]),
        notes=[*calls.notes],
    )


def concordance(series: CallSeries, reference: CallSeries) -> Concordance:
    slides = series.calls.keys() & reference.calls.keys()
    theirs, own = ([each.calls[slide] for slide in slides] for each in (reference, series))
    found, pairs = cohens_kappa(theirs, own), Counter(zip(theirs, own, strict=True))
    positive, negative = (_share(pairs[call, call], theirs.count(call)) for call in (Call.POSITIVE, Call.NEGATIVE))
    counts = [pairs[row, column] for row in CALLS for column in CALLS]
    return Concordance(
        series.name, reference.name, len(slides), found.observed, found.kappa, positive, negative, counts
    )


def _share(count: int, total: int) -> Estimate:
    return wilson(count / total, total) if total else Estimate()


def _reading_time(series: CallSeries) -> ReadingTime:
    times_s = [*series.times_s.values()]
    return ReadingTime(series.name, len(times_s), median_estimate(times_s), sum(times_s))


def _pairs_for_assistance(rounds: Sequence[CallSeries]) -> Iterator[tuple[CallSeries, CallSeries]]:
    """Pairs a reader's two rounds. A reader with only one is paired with each reader who has only the other."""
    round_counts = Counter(each.reader for each in rounds)
    for one, other in product(rounds, rounds):
        are_single = round_counts[one.reader] == round_counts[other.reader] == 1
        if one.is_assisted and not other.is_assisted and (one.reader == other.reader or are_single):
            yield one, other


def _assistance(assisted: CallSeries, unassisted: CallSeries, key: CallSeries) -> AssistanceEffect:
    slides = assisted.calls.keys() & unassisted.calls.keys()
    keyed = {slide: key.calls[slide] for slide in slides & key.calls.keys()}
    # Each measure is the share of some slides that got a certain call.
    wanted: dict[str, Mapping[int, str]] = {"positivity": dict.fromkeys(slides, Call.POSITIVE)}
    if key.calls:
        wanted["concordance"] = keyed
        for call in Call.POSITIVE, Call.NEGATIVE:
            wanted[f"{call}_agreement"] = {slide: call for slide in keyed if keyed[slide] == call}
    shares = []
    for measure, calls in wanted.items():
        first, second = ({slide for slide in calls if x.calls[slide] == calls[slide]} for x in (assisted, unassisted))
        p = mcnemar_exact_p(len(first - second), len(second - first)) if calls else None
        total = len(calls)
        shares.append(PairedShare(measure, total, _share(len(first), total), _share(len(second), total), p))
    saved_s = median_estimate([unassisted.times_s[slide] - assisted.times_s[slide] for slide in slides])
    return AssistanceEffect(concordance(assisted, unassisted), shares, saved_s)


def _discordant(series: Sequence[CallSeries]) -> list[int]:
    slides = {slide for each in series for slide in each.calls}
    calls = {slide: {each.calls[slide] for each in series if slide in each.calls} for slide in slides}
    differing = (slide for slide in slides if len(calls[slide]) > 1)
    return sorted(differing, key=lambda slide: (not {Call.POSITIVE, Call.NEGATIVE} <= calls[slide], slide))
