"""Reads the tables that users supply: CSV and other delimited text, gzip, xlsx and xls."""

from cytotriage.tables.column import Column
from cytotriage.tables.limits import MAX_BYTES
from cytotriage.tables.reading import parse_table, read_table
from cytotriage.tables.table import Table
from cytotriage.tables.words import fold, is_missing

__all__ = ["MAX_BYTES", "Column", "Table", "fold", "is_missing", "parse_table", "read_table"]
