"""Reads a table of bacterial abundances, and classifies each sample's community as L-type or O-type."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cytotriage.common.arrays import Flags, Values
from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.cohort_columns import unique_keys
from cytotriage.methylation.index.samples import SAMPLE_NAMES
from cytotriage.tables import Column, Table, fold, read_table
from cytotriage.tables.header import NoHeaderError
from cytotriage.tables.words import name_key

L_SPECIES = "crispatus", "gasseri", "iners", "jensenii"
_IS_L = re.compile(rf"(?<![a-z])(lactobacillus|l)[\W_]*(s__)?({'|'.join(L_SPECIES)})(?![a-z])", re.I)
_L_NAMES = [f"{genus} {species}" for genus in ("Lactobacillus", "L") for species in L_SPECIES]
_TAXON_NAMES = "species", "taxon", "taxonomy", "organism", "name"
_AMOUNT_NAMES = "abundance", "relative abundance", "count", "reads", "percent", "proportion"
_NO_TAXON = re.compile(r"(GRAND)?(TOTAL|SUM)(READS|COUNTS?)?|READS|READCOUNT|(SEQUENCING)?DEPTH|LIBRARYSIZE")
_RANK_SEPARATOR = re.compile(r"[|;]")
_ROUNDING = 1.02


@dataclass(frozen=True)
class Abundances:
    keys: list[str]
    species: list[str]
    shares: Values
    """Fractions, as samples by species. A sample without reads, or with an unknown amount, is all NaN."""

    @property
    def is_lactobacillus(self) -> Flags:
        """Whether each species is one of the four in `L_SPECIES`."""
        return np.array([_IS_L.search(name) is not None for name in self.species], bool)

    @property
    def lactobacilli(self) -> Values:
        return np.asarray(self.shares[:, self.is_lactobacillus].sum(axis=1).round(9))

    def is_o_type(self, keys: Sequence[str]) -> Values:
        """Returns 1 for a sample in which `L_SPECIES` make up less than half, 0 otherwise, and NaN if it is unknown."""
        shares = self.lactobacilli
        known = dict(zip(self.keys, np.where(np.isnan(shares), np.nan, shares < 0.5), strict=True))
        return np.array([known.get(key, np.nan) for key in keys])


def read_abundances(path: Path, keys: Sequence[str], ignored: Sequence[str], decimal_mark: str | None) -> Abundances:
    """Reads a table with species in rows, in columns or in long form. `keys` are the samples; `ignored` is skipped."""
    wanted = set(filter(None, keys))
    try:
        table = read_table(path, [[*SAMPLE_NAMES, *_L_NAMES, *wanted]], decimal_mark=decimal_mark)
    except NoHeaderError as error:
        raise refusal(str(path), "no header names the samples of the sample table, or a column 'sample'.") from error
    columns = table.columns()
    if any(fold(column.name) in wanted for column in columns):
        found, species, amounts = _species_in_rows(table, columns, wanted)
    elif (taxa := table.find(*_TAXON_NAMES)) and (numbers := table.find(*_AMOUNT_NAMES)):
        found, species, amounts = _long_form(table.column(*SAMPLE_NAMES), taxa, numbers)
    else:
        names, skipped = table.find(*SAMPLE_NAMES) or columns[0], {"", *map(name_key, ignored)}
        columns = [column for column in columns if column.name != names.name and name_key(column.name) not in skipped]
        columns = [column for column in columns if re.search(r"\d", column.packed) or _IS_L.search(column.name)]
        found, species = unique_keys(names), [column.name for column in columns]
        amounts = np.reshape([_amounts(column) for column in columns], (len(columns), len(table))).T
    is_kept = _are_taxa(species) & ~np.isnan(amounts).all(axis=0)  # drops headings and rows of units
    is_wanted = np.array([key in wanted for key in found], bool)
    if not is_wanted.any():
        raise refusal(table.place, "it has none of the samples of the sample table.")
    kept = np.array(found)[is_wanted].tolist(), np.array(species, str)[is_kept].tolist()
    return _as_shares(Abundances(*kept, amounts[is_wanted][:, is_kept]), table.place)


def _species_in_rows(table: Table, columns: list[Column], wanted: Set[str]) -> tuple[list[str], list[str], Values]:
    samples = [table.column(column.name) for column in columns if fold(column.name) in wanted]
    words = [column.cells for column in columns if any(re.search("[A-Za-z]{3}", text) for text in column.texts)]
    lineages = [cells for cells in words if any(map(_IS_L.search, cells))] or words  # or a column for each rank
    species = [" ".join(filter(None, parts)) for parts in zip(*lineages, strict=True)] or [""] * len(table)
    return [fold(column.name) for column in samples], species, np.array([_amounts(column) for column in samples])


def _long_form(samples: Column, taxa: Column, numbers: Column) -> tuple[list[str], list[str], Values]:
    keys, rows = np.unique(samples.identifiers(), return_inverse=True)
    species, columns = np.unique(taxa.cells, return_inverse=True)
    amounts = np.zeros((len(keys), len(species)))
    np.add.at(amounts, (rows, columns), _amounts(numbers))
    return keys.tolist(), species.tolist(), amounts


def _amounts(column: Column) -> Values:
    values = np.array(column.numbers())
    if (values < 0).any():
        raise column.refusal(int(np.nanargmin(values)), "is negative. Give counts, fractions or percentages, not logs.")
    return values


def _are_taxa(names: list[str]) -> Flags:
    """Whether each name is a taxon to count. Totals, and the higher ranks that MetaPhlAn lists, would count twice."""
    parents = {name[: found.start()] for name in names for found in _RANK_SEPARATOR.finditer(name)}
    return np.array([name not in parents and not _NO_TAXON.fullmatch(name_key(name)) for name in names], bool)


def _as_shares(found: Abundances, place: str) -> Abundances:
    """Converts counts to fractions. Fractions and percentages are not rescaled, since the table may be partial."""
    if not found.is_lactobacillus.any():
        examples = ", ".join(map(quoted, found.species[:3]))
        cause = f"it names none of Lactobacillus {', '.join(L_SPECIES)}. The types need species, and it has {examples}."
        raise refusal(place, cause)
    if not (found.shares == 0).any():  # a table either leaves its zeros empty, or means "unknown" by an empty cell
        found = replace(found, shares=np.nan_to_num(found.shares))
    totals = np.nan_to_num(found.shares.sum(axis=1, keepdims=True))
    if not (whole := next((top for top in (1, 100) if totals.max() <= top * _ROUNDING), None)):
        if found.is_lactobacillus.all():
            raise refusal(place, "it counts only the four lactobacilli, so their share is unknown. Add the others.")
        if np.median(totals) < 1000 and (found.shares % 1 > 0).any():
            cause = f"its abundances are not counts, yet add up to {totals.max():g} in a sample."
            raise refusal(place, f"{cause} Remove whatever is not a species, such as higher ranks or ages.")
    return replace(found, shares=found.shares / np.where(totals > 0, whole or totals, np.nan))
