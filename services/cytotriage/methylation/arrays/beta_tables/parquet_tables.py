"""Reads beta tables from Parquet, which is the best format for a large one."""

from collections.abc import Iterator, Set
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cytotriage.common.errors import refusal
from cytotriage.methylation.arrays.beta_tables import blocks
from cytotriage.methylation.arrays.beta_tables.blocks import Blocks, as_numbers, cell_place
from cytotriage.methylation.arrays.beta_tables.columns import (
    BetaColumns,
    Betas,
    classify_columns,
    require_distinct,
    sample_column,
)
from cytotriage.methylation.arrays.probes import probe_id
from cytotriage.tables.limits import require_at_most

_CELLS_AT_A_TIME = 1 << 23
_PROBE_COLUMNS_AT_A_TIME = 2000
_MAX_FOOTER_BYTES = 1 << 30  # a million columns take more than Arrow allows by default


def parquet_blocks(stream: BinaryIO, place: str, wanted: Set[str] | None) -> Blocks:
    """Reads a table in blocks. Arrow's threads are off, since they must not hold a Python stream (see `blocks`)."""
    file = pq.ParquetFile(
        stream,
        buffer_size=1 << 18,
        pre_buffer=False,
        page_checksum_verification=True,
        thrift_string_size_limit=_MAX_FOOTER_BYTES,
        thrift_container_size_limit=blocks.MAX_PROBES,
    )
    names = file.schema_arrow.names
    require_distinct(names, place)
    require_at_most(blocks.MAX_CELLS, file.metadata.num_rows * len(names), "values", place)
    if any(probes := list(map(probe_id, names))):
        return _samples_in_rows(file, place, dict(zip(names, probes, strict=True)), wanted)
    texts = [field.name for field in file.schema_arrow if not pa.types.is_primitive(field.type)]
    first_rows = next(file.iter_batches(1000, columns=texts, use_threads=False), None)
    for name in texts:
        if first_rows and any(probe_id(str(cell)) for cell in first_rows[name].to_pylist()):
            header = [name, *(other for other in names if other != name)]  # pandas stores its index last
            columns = classify_columns(header, 0, place)
            return Blocks(columns.samples, _probes_in_rows(file, place, header, columns), columns.has_signals)
    raise refusal(place, blocks.NO_PROBES)


def _probes_in_rows(
    file: pq.ParquetFile, place: str, header: list[str], columns: BetaColumns
) -> Iterator[tuple[list[str | None], Betas]]:
    names = [header[position] for position in columns.used]
    for batch in file.iter_batches(
        max(1, _CELLS_AT_A_TIME // len(names)), columns=[header[0], *names], use_threads=False
    ):
        probes = [text and probe_id(text) for text in batch[header[0]].cast(pa.string()).to_pylist()]
        cells = np.empty((len(names), len(probes)), np.float32)
        for row, name in zip(cells, names, strict=True):
            row[:] = as_numbers(batch[name], cell_place(place, probes, name))
        yield probes, columns.betas(cells.T)


def _samples_in_rows(
    file: pq.ParquetFile, place: str, probes: dict[str, str | None], wanted: Set[str] | None
) -> Blocks:
    others = [name for name, probe in probes.items() if not probe]
    if not others:
        raise refusal(place, "it has no column of samples' names. Add one as the first column.")
    cells = file.read([others[sample_column(others)]], use_threads=False).column(0).to_pylist()
    samples = ["" if cell is None else str(cell).strip() for cell in cells]
    if not (samples and all(samples)):
        raise refusal(place, "it has no samples, or one without a name. Give each sample a name.")
    require_distinct(samples, place)
    step = _PROBE_COLUMNS_AT_A_TIME  # the first block is always read, to check the table's scale
    kept = [name for at, (name, p) in enumerate(probes.items()) if p and (wanted is None or at < step or p in wanted)]

    def read(names: list[str]) -> tuple[list[str | None], Betas]:
        table = file.read(names, use_threads=False)
        values = [as_numbers(table[name], cell_place(place, samples, name)) for name in names]
        return [probes[name] for name in names], np.stack(values)

    return Blocks(samples, (read(kept[start : start + step]) for start in range(0, len(kept), step)))
