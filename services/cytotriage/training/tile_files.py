"""Reads tiles that are picture files: in `positive/` and `negative/`, or in a table with observers' labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from pathlib import Path

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.phrases import counted
from cytotriage.slides.formats.signatures import is_junk
from cytotriage.study.agreement import cohens_kappa
from cytotriage.study.vocabulary import is_dash, missing_reason, yes_or_no
from cytotriage.tables import Column, Table, fold, read_table
from cytotriage.tables.words import name_key
from cytotriage.training.examples import Example, ExampleSet
from cytotriage.training.patients import normal_id, patient_in

_SUFFIXES = "", " id", " number", " no", " nr", " code"
PATIENT_COLUMN = (*(who + suffix for who in ("patient", "subject", "participant") for suffix in _SUFFIXES), "mrn")
ACCESSION_COLUMN = tuple("accession" + suffix for suffix in _SUFFIXES)
_TILE_COLUMN = ("tile", "file", "image", "path", "file name", "tile file")
_OBSERVER = "OBSERVER|OBS|READER|RATER|REVIEWER"
_PICTURES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"}
_WORDS = {
    True: re.compile(r"(DS|DUAL(STAIN(ED)?)?)(\+|POS(ITIVE)?|CELL)?"),
    False: re.compile(r"(NOT?|NON)(DS|DUAL(STAIN(ED)?)?)(CELL)?|DSNEG(ATIVE)?|MIMIC"),
    None: re.compile(r"UNSURE|UNCERTAIN|DOUBTFUL|IGNORE|CANDIDATE|THICKGROUP|UNREADAREA"),
}


def label_of(text: str) -> bool | None:
    """Parses a label. Returns None if it is empty or unsure."""
    if (answer := yes_or_no(text)) is not None or missing_reason(text):
        return answer
    if is_dash(fold(text)[-1:]) and _WORDS[True].fullmatch(name_key(fold(text)[:-1])):  # a minus, not punctuation
        return False
    for label, words in _WORDS.items():
        if words.fullmatch(name_key(text)):
            return label
    raise ValueError("is not a label: positive or negative, 1 or 0, DS or not DS, or unsure.")


def label_folders(folder: Path) -> dict[bool, Path]:
    named = {fold(path.name): path for path in folder.iterdir() if path.is_dir()}
    return {label: named[name] for label, name in ((True, "POSITIVE"), (False, "NEGATIVE")) if name in named}


def read_folders(folder: Path, zoom: float, into: ExampleSet) -> None:
    others = 0
    for label, labelled in label_folders(folder).items():
        for path in sorted(labelled.rglob("*")):
            if path.is_dir() or any(map(is_junk, path.relative_to(labelled).parts)):
                continue
            if path.suffix.lower() not in _PICTURES:
                others += 1
            else:
                into.examples.append(Example(_patient_of_tile(path), label, path, zoom))
    if others:
        into.notes.append(f"Files left out because they are not pictures: {others:,}.")


def _patient_of_tile(path: Path) -> str:
    if "_" not in path.stem.lstrip("_"):
        cause = "Name tiles <patient>_<anything>, so that no patient is both trained and checked on."
        raise RefusedError(Refusal.BAD_INPUT, f"{path} names no patient. {cause}")
    return patient_in(path)


def read_observers(path: Path, observers: Sequence[str], zoom: float, into: ExampleSet) -> None:
    """Adds a table's tiles with their majority labels. Observers have a column each, or an `observer` column."""
    table = read_table(path, [_TILE_COLUMN, *observers])
    table.require_no_hidden_rows()
    tiles = table.column(*_TILE_COLUMN)
    files = listed_files(tiles, path.parent)
    patients = patients_of(table, files, _patient_of_tile)
    votes: dict[Path, dict[str, bool]] = defaultdict(dict)
    opinions = _opinions(table, observers)
    has_plus = any(fold(text) == "+" for _, column in opinions for text in column.texts)

    def labels_in(column: Column) -> list[bool | None]:
        """Parses a column. A dash means negative if the table has a plus anywhere, and is otherwise empty."""
        return column.parse(lambda text: False if has_plus and is_dash(text) else label_of(text))

    for names, column in opinions:
        for row, (file, name, label) in enumerate(zip(files, names, labels_in(column), strict=True)):
            if label is not None and votes[file].setdefault(name, label) != label:
                raise tiles.refusal(row, "has another label from the same observer in an earlier row.")
    patient_of: dict[Path, str] = {}
    for row, (file, patient) in enumerate(zip(files, patients, strict=True)):
        if normal_id(patient_of.setdefault(file, patient)) != normal_id(patient):
            raise tiles.refusal(row, "belongs to another patient in an earlier row.")
    agreed: dict[Path, list[bool]] = defaultdict(list)
    if not observers and (consensus := table.find("consensus")):
        for file, label in zip(files, labels_in(consensus), strict=True):
            agreed[file] += [] if label is None else [label]
    undecided = 0
    for file, patient in patient_of.items():
        if (label := majority(agreed[file] or votes[file].values())) is None:
            undecided += 1
        else:
            into.examples.append(Example(patient, label, file, zoom))
    into.notes += _agreement([*votes.values()])
    if undecided:
        into.notes.append(f"Tiles left out for want of a majority: {undecided:,}.")


def majority(labels: Iterable[bool | None]) -> bool | None:
    """Returns the commoner label, or None for a tie."""
    tally = Counter(labels)
    return None if tally[True] == tally[False] else tally[True] > tally[False]


def listed_files(column: Column, folder: Path) -> list[Path]:
    """Returns a column's files. Paths are relative to the table's folder, with either kind of slash."""

    def existing(text: str) -> Path:
        if not text or not (path := folder / text.replace("\\", "/")).exists():
            raise ValueError(f"is no file in {folder}.")
        return path.resolve()

    return column.parse(existing)


def patients_of(table: Table, files: Sequence[Path], by_name: Callable[[Path], str] = patient_in) -> list[str]:
    if not (column := table.find(*PATIENT_COLUMN)):
        return [*map(by_name, files)]
    if "" in (patients := column.identifiers()):
        raise column.refusal(patients.index(""), "names no patient.")
    return patients


def _opinions(table: Table, observers: Sequence[str]) -> list[tuple[Sequence[str], Column]]:
    """Returns each column of labels, with the observer of each row."""
    if not observers and (who := table.find(*_OBSERVER.split("|"))) and (label := table.find("label", "verdict")):
        return [(who.identifiers(), label)]
    numbered = [name for name in table.header if re.fullmatch(rf"({_OBSERVER}|LABEL)(\d+|[A-R])", name_key(name))]
    columns = [*map(table.column, observers or numbered)] or [
        table.column("label", "labels", "verdict", "class", "consensus", "ds")
    ]
    return [([column.name] * len(table), column) for column in columns]


def _agreement(votes: Sequence[dict[str, bool]]) -> list[str]:
    """Returns notes on the observers' agreement. They are numbered, not named, as the notes go into the bundle."""
    pairs: dict[tuple[str, str], list[tuple[bool, bool]]] = defaultdict(list)
    for tile in votes:
        for first, second in combinations(sorted(tile), 2):
            pairs[first, second].append((tile[first], tile[second]))
    if not pairs:
        return []
    shared = [tile for tile in votes if len(tile) > 1]
    number = {name: index for index, name in enumerate(sorted({name for tile in votes for name in tile}), 1)}
    notes = [
        f"Observers were unanimous on {sum(len({*tile.values()}) == 1 for tile in shared):,} of "
        f"{counted(len(shared), 'tile')}."
    ]
    for (first, second), labels in sorted(pairs.items()):
        found = cohens_kappa(*zip(*labels, strict=True))
        kappa = "not estimable" if found.kappa.estimate is None else f"{found.kappa.estimate:.2f}"
        agree = f"agree on {found.observed.estimate:.1%} of {counted(found.pairs, 'tile')}"
        notes.append(f"Observers {number[first]} and {number[second]} {agree}; kappa {kappa}.")
    return notes
