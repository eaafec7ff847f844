"""Parses a rule that combines tests, such as `HPV16/18 or (pap>=ASC-US and ds_cells>=2)`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.tables.words import name_key

_MAX_CHARACTERS = 500
_OPERATORS = "and", "or"
_WORD = re.compile(r'[()]|(?:"[^"]*"|[^\s()])+')
_TERM = re.compile(r'(?:"(?P<quoted>[^"]+)"|(?P<plain>[^"<>=]+?)) ?(?:(?P<sign>[<>]=) ?(?P<cutoff>[^ ]+))?')


@dataclass(frozen=True)
class Term:
    """One test in a rule. Without a sign and a cut-off of its own, it has the test's main one."""

    test: str
    sign: str = ""
    cutoff: str = ""


@dataclass(frozen=True)
class Rule:
    operator: str
    parts: tuple["Rule | Term", ...]

    def terms(self) -> Iterator[Term]:
        for part in self.parts:
            yield from part.terms() if isinstance(part, Rule) else [part]


def parse_rule(text: str, spellings: Mapping[str, str]) -> Rule:
    """`spellings` gives each known test by its `name_key`, so that `Pap` in a rule is the test `pap`."""
    words = _WORD.findall(text.replace("≥", ">=").replace("≤", "<="))[::-1]
    try:
        if len(text) > _MAX_CHARACTERS:
            raise ValueError(f"it has over {_MAX_CHARACTERS} characters.")
        return _rule(words, spellings, is_nested=False)
    except ValueError as error:
        raise refusal(f"The strategy {quoted(text)}", str(error)) from None


def _rule(words: list[str], spellings: Mapping[str, str], *, is_nested: bool) -> Rule:
    """Takes a rule off the end of `words`, which are in reverse order."""
    parts, operators = [_part(words, spellings)], set()
    while words and words[-1].lower() in _OPERATORS:
        operators.add(words.pop().lower())
        parts.append(_part(words, spellings))
    if (words.pop() if words else "") != ")" * is_nested:
        raise ValueError("its brackets do not fit. Put a column's name in double quotes if it holds a bracket.")
    if len(operators) > 1:
        raise ValueError("it mixes `and` with `or`. Add brackets, as in `a or (b and c)`.")
    return Rule(operators.pop() if operators else "or", tuple(parts))


def _part(words: list[str], spellings: Mapping[str, str]) -> Rule | Term:
    if words[-1:] == ["("]:
        words.pop()
        return _rule(words, spellings, is_nested=True)
    taken = []
    while words and words[-1].lower() not in (*_OPERATORS, "(", ")"):
        taken.append(words.pop())
    if not (match := _TERM.fullmatch(" ".join(taken))):
        raise ValueError("write each test as COL, COL>=VALUE or COL<=VALUE, with `and` or `or` between them.")
    name = match["quoted"] or match["plain"]
    return Term(spellings.get(name_key(name), name), match["sign"] or "", match["cutoff"] or "")
