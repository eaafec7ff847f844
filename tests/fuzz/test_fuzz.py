"""A short run of the fuzzer, and the faults that longer ones have found outside slides."""

import gzip
import json
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from cytotriage.apps.uploader.journal import Journal
from cytotriage.common.errors import RefusedError
from cytotriage.methylation.arrays.beta_tables import text_tables
from cytotriage.methylation.arrays.beta_tables.betas import read_betas, write_betas
from cytotriage.methylation.arrays.idat import read_idat
from cytotriage.methylation.measurements import Measurements
from cytotriage.reports.slide.output_folder import TABLE_FILE, ReportFolder
from tests.conftest import REPOSITORY
from tests.methylation.simulated_arrays import write_idat
from tests.slides.builders import overwrite


def test_spoiled_files_raise_nothing_and_lose_nothing_in_silence():
    """In a process of its own, since this one has threads that a fork would cut off."""
    command = [sys.executable, "-m", "tests.fuzz", "--cases", "40"]
    ran = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ran.stdout.count(" refused") > 30


@pytest.mark.parametrize(
    ("offset", "data", "cause"),
    [(48, struct.pack("<Q", 6101), "damaged"), (96, struct.pack("<I", 999), "damaged"), (6144, bytes(512), "zeroed")],
    ids=["means-shifted", "count-lowered", "sector-zeroed"],
)
def test_an_idat_never_gives_other_bytes_for_intensities(tmp_path, offset, data, cause):
    write_idat(path := tmp_path / "a.idat", np.arange(1000), np.full(1000, 700))
    assert read_idat(path).means.tolist() == [700] * 1000
    with pytest.raises(RefusedError, match=rf"a\.idat.*{cause}"):
        read_idat(overwrite(path, offset, data))


def test_a_changed_beta_in_our_parquet_is_refused_and_a_packed_one_is_read(tmp_path):
    values = np.array([[0.125, 0.875]], np.float32)
    write_betas(Measurements(["a"], ["cg00000001", "cg00000002"], values, "beta"), path := tmp_path / "a.parquet")
    assert read_betas(gzip.compress(path.read_bytes())).values.tolist() == values.tolist()
    with pytest.raises(RefusedError, match=r"a\.parquet.*damaged"):
        read_betas(overwrite(path, path.read_bytes().index(values.tobytes()), struct.pack("<f", 0.5)))


def test_a_small_file_cannot_unpack_to_endless_work(monkeypatch):
    monkeypatch.setattr(text_tables, "_MAX_LINES_OF_SAMPLES", 1000)
    table = b"sample,cg00000001,cg00000002\na,0.1,0.9\n" + b"\n" * 999
    assert read_betas(gzip.compress(table)).samples == ["a"]
    with pytest.raises(RefusedError, match="1,000 lines"):
        read_betas(gzip.compress(table + b"\n"))


@pytest.mark.parametrize("spoiling", ["INSERT INTO sent_files VALUES ('', '\"a', '[1, 2]', 0)", "DROP TABLE openings"])
def test_a_damaged_journal_is_called_so_at_the_start(tmp_path, spoiling):
    Journal(path := tmp_path / "journal.db", "gs://a").close()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(spoiling)
    with pytest.raises(RefusedError, match=r"journal\.db is damaged"):
        Journal(path, "gs://a")


def test_a_spoiled_result_keeps_no_other_out_of_the_table(tmp_path):
    results = [json.dumps({"file": file, "error": {"reason": "a", "message": "b"}}) for file in ("kept", "\ud800", 7)]
    for number, text in enumerate([*results, "[" * 9999]):
        (tmp_path / f"{number}.result.json").write_text(text)
    ReportFolder(tmp_path).write_table()
    assert [row.partition(",")[0] for row in (tmp_path / TABLE_FILE).read_text().splitlines()[1:]] == ["kept"]
