"""Says which rows and results a join left without a partner, and the likely reason. It never joins on a guess."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cytotriage.common.phrases import counted

REASONS = {
    "leading_zeros": "a near match differs in leading zeros, which a spreadsheet may have dropped",
    "punctuation": "a near match differs in spaces or punctuation",
    "look_alikes": "a near match has O for 0, or I for 1",
    "longer_name": "a result's name holds the accession and more; see --accession-pattern",
    "conflict": "the sources of a scan's accession disagree",
    "no_accession": "no accession was found",
    "absent": "nothing like the accession was found",
}
_TOKEN = re.compile(r"[^\W\d_]+|\d+")
_LOOK_ALIKES = str.maketrans("OI", "01")
_MAX_TOKENS, _MIN_CHARACTERS_WITHIN = 12, 3


class Stray(NamedTuple):
    """A result that matches no row."""

    file: str
    line: int
    name: str
    """Its accession, or else the text in which none was found. It is normalised with `fold`."""
    has_accession: bool
    disputed: Sequence[str] = ()


class Mismatch(NamedTuple):
    file: str
    line: int
    reason: str
    """A key of `REASONS`."""
    near_file: str = ""
    near_line: int | None = None


@dataclass(frozen=True)
class Join:
    """What one kind of result matched. It gives line numbers, and never an accession."""

    kind: str
    """`scan` or `methylation result`."""
    rows: int
    results: int
    unmatched_rows: Sequence[Mismatch] = field(repr=False)
    unmatched_results: Sequence[Mismatch] = field(repr=False)

    @property
    def likely_reasons(self) -> str:
        counts = Counter(each.reason for each in self.unmatched_results)
        return " ".join(f"For {counted(count, self.kind)}, {REASONS[reason]}." for reason, count in counts.items())

    def to_json(self, most: int) -> dict[str, Any]:
        sides = {"rows": (self.rows, self.unmatched_rows), "results": (self.results, self.unmatched_results)}
        return {"kind": self.kind} | {
            side: {
                "matched": total - len(unmatched),
                "unmatched": len(unmatched),
                "mismatches": [each._asdict() for each in unmatched[:most]],
            }
            for side, (total, unmatched) in sides.items()
        }


def explain(
    place: str, lines: Sequence[int], accessions: Sequence[str], unmatched: Iterable[int], strays: Sequence[Stray]
) -> tuple[list[Mismatch], list[Mismatch]]:
    """Returns a reason for each of the `unmatched` rows, and for each stray result.

    A stray is compared with every row, since it may be a second scan of an accession that has one already.
    """
    index, line_of = _Lookalikes(accessions if strays else ()), dict(zip(accessions, lines, strict=True))
    of_results, by_accession = [], {"": ("no_accession", "", 0)}
    for stray in strays:
        if stray.disputed:
            reason, near = "conflict", [each for each in stray.disputed if each and each in line_of]
        else:
            reason, near = index.find(stray.name) or ("absent" if stray.has_accession else "no_accession", [])
        of_results.append(
            Mismatch(stray.file, stray.line, reason, *((place, line_of[near[0]]) if near else ("", None)))
        )
        by_accession |= dict.fromkeys(near, (reason, stray.file, stray.line))
    found = ((lines[row], *by_accession.get(accessions[row], ("absent", "", 0))) for row in unmatched)
    return [Mismatch(place, line, reason, file, near or None) for line, reason, file, near in found], of_results


class _Lookalikes:
    """Finds the accession that a name was probably meant to be."""

    def __init__(self, accessions: Iterable[str]) -> None:
        self._by_characters: dict[str, str] = {}
        self._by_numbers: dict[str, str] = {}
        for accession in accessions:
            if tokens := _TOKEN.findall(accession):
                self._by_characters["".join(tokens).translate(_LOOK_ALIKES)] = accession
                self._by_numbers[_without_zeros(tokens)] = accession

    def find(self, name: str) -> tuple[str, list[str]] | None:
        tokens = _TOKEN.findall(name)
        if near := self._by_characters.get("".join(tokens).translate(_LOOK_ALIKES)):
            if near != name:
                return "punctuation" if "".join(_TOKEN.findall(near)) == "".join(tokens) else "look_alikes", [near]
            return "no_accession", [near]  # the pattern does not find it
        if near := self._by_numbers.get(_without_zeros(tokens)):
            return "leading_zeros", [near]
        tokens = tokens[:_MAX_TOKENS]
        for size in range(len(tokens) - 1, 0, -1):
            for start in range(len(tokens) - size + 1):
                near = self._by_numbers.get(_without_zeros(tokens[start : start + size]), "")
                if len(near) >= _MIN_CHARACTERS_WITHIN or (near and not near.isdigit()):
                    return "longer_name", [near]
        return None


def _without_zeros(tokens: Sequence[str]) -> str:
    return "-".join([token.lstrip("0") for token in tokens])
