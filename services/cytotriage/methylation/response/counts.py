"""Reads a table of read counts in genomic bins, as featureCounts, deepTools, MEDIPS or a spreadsheet writes it."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from io import SEEK_END
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from cytotriage.common.arrays import Flags, Values
from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.methylation.arrays.beta_tables import streams
from cytotriage.tables import Table, fold, parse_table
from cytotriage.tables.files import decode, open_input
from cytotriage.tables.limits import require_at_most
from cytotriage.tables.non_data_rows import is_summary
from cytotriage.tables.words import name_key
from cytotriage.tables.workbooks import WORKBOOK_SIGNATURES

Counts = NDArray[np.int32]
"""A row for each bin, and a column for each sample."""
CHROMOSOME = ("chromosome", "chrom", "chr", "seqnames", "'chr'")
START = ("start", "chromstart", "'start'")
END = ("end", "stop", "chromend", "'end'")
MAX_BINS, MAX_KEPT_COUNTS = 100_000_000, 2_000_000_000
_SMALL_BYTES, _BLOCK_BYTES, _MAX_COUNT = 4 << 20, 8 << 20, 2**31 - 1
_ANNOTATION = re.compile("GENEID|BIN|ID|NAME|STRAND|LENGTH|WIDTH|CF")
_FILE_ENDINGS = re.compile(r"(\.(bam|sam|cram|bed|bw|bigwig|sorted|dedup|counts))+$", re.IGNORECASE)

_Block = tuple[pa.Array, Values]
"""A block of bins: their chromosomes, and a matrix with rows for starts, ends and each sample's counts."""


@dataclass(frozen=True)
class BinCounts:
    """The counts of the informative bins, which are those with reads in at least two samples."""

    samples: Sequence[str]
    depths: Values
    """Each sample's total reads, including those in uninformative bins."""
    bins_read: int
    chromosome_names: Sequence[str]
    chromosomes: NDArray[np.int32]
    """Each bin's index in `chromosome_names`."""
    starts: NDArray[np.int32]
    """Each bin's start, counted from 0 as in BED."""
    ends: NDArray[np.int32]
    counts: Counts
    other_columns: Sequence[str] = ()
    """The columns that are neither a patient nor a usual annotation."""

    def chromosome(self, row: int) -> str:
        return self.chromosome_names[int(self.chromosomes[row])]

    def name(self, row: int) -> str:
        """Returns a bin's coordinates, counted from 1 as in genome browsers."""
        return f"chr{self.chromosome(row)}:{self.starts[row] + 1}-{self.ends[row]}"

    def of_samples(self, is_kept: Flags) -> "BinCounts":
        if is_kept.all():
            return self
        rows = (self.counts > 0).sum(axis=1, where=is_kept) >= 2
        return replace(
            self,
            samples=[sample for sample, kept in zip(self.samples, is_kept, strict=True) if kept],
            depths=self.depths[is_kept],
            chromosomes=self.chromosomes[rows],
            starts=self.starts[rows],
            ends=self.ends[rows],
            counts=self.counts[np.ix_(rows, is_kept)],
        )


def chromosome_key(text: str) -> str:
    return fold(text).removeprefix("CHR")


def read_counts(path: Path, patients: Set[str], progress: Callable[[float], None] = lambda share: None) -> BinCounts:
    """Reads the columns that are named after one of `patients` (case-folded), or after a patient's alignment file."""
    place = str(path)
    with open_input(path) as file, streams.refuse_if_damaged(place):
        size = file.seek(0, SEEK_END)
        file.seek(0)
        try:
            return _read(streams.unpacked(file, place), place, patients, lambda: progress(file.tell() / size))
        except pa.ArrowInvalid as error:
            cause = f"a row cannot be read ({quoted(str(error)[-60:])}). Is the file cut short, or a cell not a number?"
            raise refusal(place, cause) from error


def _read(stream: BinaryIO, place: str, patients: Set[str], on_block: Callable[[], None]) -> BinCounts:
    """Reads the counts. A whole genome is too large for `cytotriage.tables`, so that only finds the header."""
    head = stream.read(_SMALL_BYTES)
    is_small = len(head) < _SMALL_BYTES or head.startswith(WORKBOOK_SIGNATURES)
    head = head + streams.whole(stream, place) if is_small else head[: head.rfind(b"\n") + 1]
    table = parse_table(head, place, [CHROMOSOME, START, END], decimal_mark=".")
    samples: dict[str, str] = {}
    for name in table.header:
        from_file = _FILE_ENDINGS.sub("", PureWindowsPath(name.strip("'")).name)
        if sample := next((each for each in (name, from_file) if fold(each) in patients), None):
            if fold(sample) in map(fold, samples.values()):
                raise refusal(place, f"more than one column is named for {quoted(sample)}. Add them up, or rename one.")
            samples[name] = sample
    if not samples:
        raise refusal(place, "none of its columns is named for a sample in the table of patients.")
    names = [table.column(*synonyms).name for synonyms in (CHROMOSOME, START, END)] + list(samples)
    if is_small:
        numbers = np.array([table.column(name).numbers() for name in names[1:]])
        blocks = iter([(pa.array(table.column(names[0]).cells, pa.string()), numbers)])
    else:
        blocks = _stream_blocks(stream, table, decode(head, place).split("\n")[table.header_line - 1], names)
    others = [name for name in table.header if name and name not in names and not _ANNOTATION.fullmatch(name_key(name))]
    return replace(_collect_blocks(blocks, place, names[1:], list(samples.values()), on_block), other_columns=others)


def _stream_blocks(stream: BinaryIO, table: Table, header: str, names: list[str]) -> Iterator[_Block]:
    separator = max("\t;,|", key=lambda each: len(next(csv.reader([header], delimiter=each))))
    used = [str(table.header.index(name)) for name in names]
    stream.seek(0)
    for _ in range(table.header_line):
        stream.readline()
    for batch in arrow_csv.open_csv(
        stream,
        arrow_csv.ReadOptions(column_names=list(map(str, range(len(table.header)))), block_size=_BLOCK_BYTES),
        arrow_csv.ParseOptions(delimiter=separator),
        # As floats, since R writes 100000 as 1e+05.
        arrow_csv.ConvertOptions(
            include_columns=used, column_types=dict.fromkeys(used, pa.float64()) | {used[0]: pa.string()}
        ),
    ):
        yield batch.column(0), np.array([column.to_numpy(zero_copy_only=False) for column in batch.columns[1:]])


def _collect_blocks(
    blocks: Iterator[_Block], place: str, names: list[str], samples: list[str], on_block: Callable[[], None]
) -> BinCounts:
    codes: dict[str, int] = {}
    coordinates, parts, depths, bins_read, kept = [], [], np.zeros(len(samples)), 0, 0
    for chromosomes, numbers in blocks:
        totals = pa.array([name for name in chromosomes.unique().to_pylist() if is_summary(name)], pa.string())
        is_filled = ~np.isnan(numbers).all(axis=0) & ~np.asarray(pc.is_in(chromosomes, totals))
        if not is_filled.all():
            chromosomes, numbers = chromosomes.filter(is_filled), numbers[:, is_filled]
        whole = _as_counts(numbers, place, names, bins_read)
        bins_read += whole.shape[1]
        depths += whole[2:].sum(axis=1)
        is_informative = np.count_nonzero(whole[2:], axis=0) >= 2
        kept += int(is_informative.sum())
        require_at_most(MAX_BINS, bins_read, "bins", place)
        require_at_most(MAX_KEPT_COUNTS, kept * len(samples), "counts in informative bins", place)
        coded = chromosomes.dictionary_encode()
        own = np.array([codes.setdefault(chromosome_key(name), len(codes)) for name in coded.dictionary.to_pylist()])
        coordinates.append(np.vstack([own[coded.indices.to_numpy()], whole[:2]])[:, is_informative].astype(np.int32))
        parts.append(np.ascontiguousarray(whole[2:, is_informative].T))
        on_block()
    if not kept:
        raise refusal(place, "no bin has reads in two of the patients' samples.")
    if "" in codes:
        raise refusal(place, "a row names no chromosome.")
    chromosome, starts, ends = np.hstack(coordinates)
    starts -= starts % 10 == 1  # bins have round edges, so this start was counted from 1
    counts = BinCounts(samples, depths, bins_read, list(codes), chromosome, starts, ends, np.vstack(parts))
    if (is_reversed := ends <= starts).any():
        raise refusal(place, f"the bin {quoted(counts.name(int(is_reversed.argmax())))} ends before it starts.")
    order = np.lexsort((starts, chromosome))
    if (is_repeat := (np.diff(starts[order]) == 0) & (np.diff(chromosome[order]) == 0)).any():
        raise refusal(place, f"the bin {quoted(counts.name(int(order[is_repeat.argmax()])))} has more than one row.")
    return counts


def _as_counts(numbers: Values, place: str, names: list[str], bins_before: int) -> Counts:
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.int32)
    if (is_wrong := (whole != numbers) | (whole < 0)).any():
        row, column = np.argwhere(is_wrong.T)[0]
        shown = "an empty cell" if np.isnan(numbers[column, row]) else f"{numbers[column, row]:g}"
        cause = f"{shown} is not a whole number from 0 to {_MAX_COUNT:,}. The test needs raw counts, not RPKM or CPM."
        raise refusal(f"{place}, bin {bins_before + row + 1:,}, column {quoted(names[column])}", cause)
    return whole
