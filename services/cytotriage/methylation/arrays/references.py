"""Reads a cell-type reference, such as EpiDISH's, which is a table of CpGs by cell types."""

from os import PathLike

import numpy as np

from cytotriage.common.errors import refusal
from cytotriage.methylation.arrays.beta_tables.betas import read_betas
from cytotriage.methylation.arrays.cell_types import Profiles
from cytotriage.methylation.model import CellReference
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.words import name_key

MAX_CELL_TYPES = 50
MAX_REFERENCE_CPGS = 100_000
_IMMUNE = {"IC", "IMMUNE", "IMMUNECELL", "IMMUNECELLS", "LEUKOCYTE", "LEUKOCYTES"}
_SUBTYPES = {"B", "NK", "CD4T", "CD8T", "MONO", "NEUTRO", "EOSINO", "GRAN", "BASO", "TREG"}


def read_reference(path: str | PathLike[str]) -> CellReference:
    """Reads a reference for use in a model, which must have both immune and other cell types."""
    found = read_profiles(path)
    if not 0 < len(found.immune) < len(found.cell_types):
        cause = f"its cell types are {', '.join(found.cell_types)}, but it must have immune cells (IC) and others"
        raise refusal(str(path), f"{cause}, as EpiDISH's centEpiFibIC.m has.")
    return CellReference(cell_types=found.cell_types, immune=found.immune, betas=found.betas)


def read_profiles(path: str | PathLike[str]) -> Profiles:
    """Reads a reference with any cell types, such as one that has only immune subtypes."""
    table, place = read_betas(path), str(path)
    require_at_most(MAX_CELL_TYPES, len(table.samples), "cell types", place)
    require_at_most(MAX_REFERENCE_CPGS, len(table.markers), "CpGs", place)
    values, names = table.values.T, list(table.samples)
    if np.isnan(values).any():
        raise refusal(place, f"it lacks a value for {table.markers[np.isnan(values).any(axis=1).argmax()]}.")
    if len(names) < 2 or np.linalg.matrix_rank(np.column_stack([np.ones(len(values)), values]), 1e-5) <= len(names):
        raise refusal(place, "a reference needs two or more cell types, and enough CpGs to tell them all apart.")
    immune = [name for name in names if name_key(name) in _IMMUNE | _SUBTYPES]
    betas = dict(zip(table.markers, np.round(values.astype(float), 7).tolist(), strict=True))
    return Profiles(names, immune, betas)
