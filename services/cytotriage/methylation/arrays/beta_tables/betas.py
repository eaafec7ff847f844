"""Reads and writes beta tables.

cohort = read_betas("cohort.parquet")                    # Measurements: samples by CpGs, float32, NaN where missing
few = read_betas(content, "upload.csv", cpgs=model.inputs)
write_betas(cohort, "clean.csv.gz")
"""

import csv
import gzip
import io
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from cytotriage.common.errors import refusal
from cytotriage.common.files import atomic_write
from cytotriage.methylation.arrays.beta_tables import blocks, streams
from cytotriage.methylation.arrays.beta_tables.blocks import Blocks
from cytotriage.methylation.arrays.beta_tables.columns import Betas
from cytotriage.methylation.arrays.beta_tables.scales import ScaleCheck, TableScale
from cytotriage.methylation.arrays.beta_tables.text_tables import text_blocks
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.methylation.arrays.r_data import R_SIGNATURES, r_matrix_blocks
from cytotriage.methylation.measurements import Measurements
from cytotriage.tables import limits
from cytotriage.tables.files import open_input
from cytotriage.tables.frames import DataFrame, TableSource, frame_columns, source_name
from cytotriage.tables.limits import require_at_most

_MAX_COMPRESSION_RATIO = 50  # real tables shrink to a half or a tenth
_CELLS_AT_A_TIME = 1 << 23


def read_betas(
    source: TableSource | bytes,
    name: str | None = None,
    *,
    cpgs: Iterable[str] | None = None,
    scale: TableScale = "beta",
    max_samples: int = blocks.MAX_SAMPLES,
    progress: Callable[[float], None] = lambda share: None,
) -> Measurements:
    """Reads CSV or TSV (also gzipped), Parquet, Excel, an R or GEO matrix or a data frame, in either orientation.

    The content decides the format; `name` is only for messages. With `cpgs`, only those of them that the table has are
    kept, which is much faster. CpGs come in the table's order, without EPICv2's suffixes, and replicates are averaged.
    Methylated and unmethylated signals become betas, and a value with a detection p above 0.01 is missing.
    A table that is not on `scale` is refused; percentages and M-values are converted only if `scale` says so.
    `values` is in Fortran order, so each CpG's values lie together.
    """
    place = name or ("the table" if isinstance(source, bytes) else source_name(source))
    wanted = None if cpgs is None else {probe_id(cpg) or cpg for cpg in cpgs}
    if not isinstance(source, str | PathLike | bytes):
        source = _frame_as_parquet(source, place)
    opening = io.BytesIO(source) if isinstance(source, bytes) else open_input(Path(source))
    with opening as file, streams.refuse_if_damaged(place):
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        max_bytes = max(limits.MAX_BYTES, _MAX_COMPRESSION_RATIO * size)
        table = _blocks(streams.unpacked(file, place), place, wanted, max_bytes)
        require_at_most(min(max_samples, blocks.MAX_SAMPLES), len(table.samples), "samples", place)
        check, stacker = ScaleCheck(scale, table.samples, place), BlockStacker(len(table.samples), wanted)
        for probes, values in table.blocks:
            stacker.add(probes, check.to_betas(values))
            require_at_most(blocks.MAX_PROBES, stacker.rows, "probes", place)
            require_at_most(blocks.MAX_CELLS, stacker.rows * len(table.samples), "values", place)
            progress(file.tell() / size)
        check.finish(has_signals=table.has_signals)
    return Measurements(table.samples, list(stacker.row_of), stacker.stacked().T, "beta")


def write_betas(
    betas: Measurements, path: str | PathLike[str], progress: Callable[[float], None] = lambda share: None
) -> None:
    """Writes a row for each CpG. The suffix chooses Parquet, TSV (`.tsv`, `.txt`) or CSV, and `.gz` compresses it.

    An earlier file is replaced atomically. Every value reads back as exactly the same float32.
    """
    suffixes = Path(path).name.lower().split(".")[1:]
    # A spreadsheet would run a name such as `=A1` as a formula. The reader removes the apostrophe again.
    names = ["cpg", *(f"'{name}" if name.startswith(tuple("=+-@'")) else name for name in betas.samples)]
    schema = pa.schema(zip(names, [pa.string()] + [pa.float32()] * len(betas.samples), strict=True))
    with atomic_write(Path(path)) as file, ExitStack() as stack:
        if suffixes[-1:] == ["parquet"]:
            from pyarrow.parquet import ParquetWriter

            writer = ParquetWriter(
                file, schema, compression="none", use_dictionary=False, write_statistics=False, write_page_checksum=True
            )
        else:
            sink = stack.enter_context(gzip.GzipFile("", "wb", 1, file, 0)) if suffixes[-1:] == ["gz"] else file
            separator, header = "\t" if {"tsv", "txt"} & {*suffixes[-2:]} else ",", io.StringIO()
            csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
            sink.write(header.getvalue().encode())
            options = arrow_csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
            writer = arrow_csv.CSVWriter(sink, schema, write_options=options)
        with writer:
            step = max(1, _CELLS_AT_A_TIME // len(names))
            for start in range(0, len(betas.markers), step):
                rows = np.ascontiguousarray(betas.values[:, start : start + step], np.float32)
                columns = [pa.array(row, mask=np.isnan(row)) for row in rows]
                writer.write_batch(pa.record_batch([pa.array(betas.markers[start : start + step]), *columns], schema))
                progress(start / len(betas.markers))


def _frame_as_parquet(frame: DataFrame, place: str) -> bytes:
    """Converts a frame for the Parquet reader, since an array's table is too large to turn into text."""
    from pyarrow.parquet import write_table

    def as_arrow(column: Any) -> Any:  # Parquet cannot hold the categories of Polars as they come
        cells = pa.chunked_array(column)
        return pa.array(cells.to_pylist()) if pa.types.is_dictionary(cells.type) else cells

    columns, file = frame_columns(frame), io.BytesIO()
    try:
        table = pa.table([as_arrow(column) for _, column in columns], [name for name, _ in columns])
    except pa.ArrowException as error:
        raise refusal(place, f"a column mixes numbers and text ({error}).") from error
    write_table(table, file, compression="none", use_dictionary=False, write_statistics=False)
    return file.getvalue()


def _blocks(stream: BinaryIO, place: str, wanted: Set[str] | None, max_bytes: int) -> Blocks:
    start = streams.head(stream)
    if start.startswith(b"PAR1"):
        from cytotriage.methylation.arrays.beta_tables.parquet_tables import parquet_blocks

        # Parquet needs random access, and each backward seek in a compressed stream would decompress it again.
        is_plain = isinstance(stream, io.BufferedReader | io.BytesIO)
        return parquet_blocks(stream if is_plain else io.BytesIO(streams.whole(stream, place)), place, wanted)
    if start.startswith(R_SIGNATURES):
        return r_matrix_blocks(streams.whole(stream, place), place)
    if start.startswith(b"IDAT"):
        raise refusal(place, "it is an IDAT file. Convert it to betas with `cytotriage methylation preprocess`.")
    return text_blocks(streams.as_lines(stream, place), place, wanted, max_bytes)


class BlockStacker:
    """Stacks blocks of probes and averages replicates. It frees each block once copied, to halve the peak memory."""

    def __init__(self, samples: int, wanted: Set[str] | None) -> None:
        self._samples, self._wanted = samples, wanted
        self.row_of: dict[str, int] = {}
        self.rows = 0
        self._firsts: list[Betas] = []
        self._replicates: list[tuple[list[int], Betas]] = []

    def add(self, probes: Sequence[str | None], values: Betas) -> None:
        row_of, wanted = self.row_of, self._wanted
        firsts, replicates, replicated = [], [], []
        for at, probe in enumerate(probes):
            if probe in row_of:
                replicates.append(at)
                replicated.append(row_of[probe])
            elif probe and (wanted is None or probe in wanted):
                row_of[probe] = len(row_of)
                firsts.append(at)
        self.rows += len(firsts) + len(replicates)
        self._firsts.append(values if len(firsts) == len(probes) else values[firsts])
        if replicates:
            self._replicates.append((replicated, values[replicates]))

    def stacked(self) -> Betas:
        stacked, end = np.empty((len(self.row_of), self._samples), np.float32), len(self.row_of)
        while self._firsts:
            block = self._firsts.pop()
            end -= len(block)
            for start in range(0, len(block), 512):  # it is often a transposition, which is fast within the cache
                stacked[end : end + len(block)][start : start + 512] = block[start : start + 512]
        if self._replicates:
            rows, group = np.unique(np.concatenate([rows for rows, _ in self._replicates]), return_inverse=True)
            others = np.concatenate([values for _, values in self._replicates])
            sums, counts = np.nan_to_num(stacked[rows]), np.isfinite(stacked[rows]).astype(np.float32)
            np.add.at(sums, group, np.nan_to_num(others))
            np.add.at(counts, group, np.isfinite(others))
            with np.errstate(invalid="ignore"):
                stacked[rows] = sums / counts
        return stacked
