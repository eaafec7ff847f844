"""Times reading beta tables and `methylation preprocess` as whole processes, on made-up arrays of the paper's size."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.processes import timed
from cytotriage.methylation.arrays.beta_tables.betas import write_betas
from cytotriage.methylation.measurements import Measurements
from tests.methylation.simulated_arrays import Platform

ONE_SAMPLE_TARGET_S, MEMORY_TARGET_MIB = 2.0, 6 << 10
EPIC_V2_PROBES, FAILED_SHARE = 937_000, 1e-4
READ = """
import sys
from cytotriage.methylation.arrays.beta_tables.betas import read_betas
print(read_betas(sys.argv[1]).values.size)
"""
BASELINE = """
import sys, numpy, pyarrow.csv, pyarrow.parquet
table = (pyarrow.csv.read_csv if sys.argv[1].endswith("csv") else pyarrow.parquet.read_table)(sys.argv[1])
print(numpy.stack([column.to_numpy() for column in table.columns[1:]], dtype="float32").size)
"""


def write_tables(folder: Path, samples: int, cpgs: int, csv_samples: int) -> None:
    """Writes noisy mixtures of three cell types. Betas have five decimals, and one in 10,000 has failed."""
    random = np.random.default_rng(0)
    probes = EPIC_V2_PROBES * cpgs // 780_000
    profiles = random.beta(0.5, 0.5, (probes, 3)).astype(np.float32)
    mixtures = random.dirichlet([2, 1, 2], samples).astype(np.float32).T
    values = profiles[:cpgs] @ mixtures
    for block in np.array_split(values, 100):
        block[:] = np.clip(block + 0.05 * (random.random(block.shape, np.float32) - 0.5), 0, 1).round(5)
    values.ravel()[random.integers(0, values.size, int(FAILED_SHARE * values.size))] = np.nan
    names, ids = [f"S{at}" for at in range(samples)], [f"cg{at:08}" for at in range(probes)]
    write_betas(Measurements(names, ids[:cpgs], values.T, "beta"), folder / "cohort.parquet")
    write_betas(Measurements(names[:csv_samples], ids[:cpgs], values.T[:csv_samples], "beta"), folder / "cohort.csv")
    one = Measurements(names[:1], [f"{each}_TC21" for each in ids], (profiles @ mixtures[:, :1]).T, "beta")
    for name in "one.csv", "one.csv.gz", "one.parquet":
        write_betas(one, folder / name)
    (folder / "one-row.csv").write_text(f"sample,{','.join(one.markers)}\nS0,{','.join(map(str, one.values[0]))}\n")
    step = probes // 716
    write_betas(Measurements(["Epi", "Fib", "IC"], ids[::step], profiles[::step].T, "beta"), folder / "reference.csv")


def write_idats(folder: Path, arrays: int, cpgs: int) -> None:
    Platform(EPIC_V2_PROBES * cpgs // 780_000).write_cohort(folder, arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=448)
    parser.add_argument("--cpgs", type=int, default=780_000)
    parser.add_argument("--csv-samples", type=int, default=112, help="all 448 make a file of 2.8 GB")
    parser.add_argument("--arrays", type=int, default=16, help="pairs of IDAT files")
    size = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.\n")
    print("| Work | Wall s | CPU s | Peak MiB |\n|---|---|---|---|", flush=True)
    misses = []

    def row(work: str, *arguments: object, repeats: int = 1, target_s: float = np.inf) -> str:
        wall_s, cpu_s, memory_mib, printed = timed(*arguments, repeats=repeats)
        print(f"| {work} | {wall_s:.1f} | {cpu_s:.1f} | {memory_mib:,.0f} |", flush=True)
        if wall_s >= target_s or (memory_mib > MEMORY_TARGET_MIB and BASELINE not in arguments):
            misses.append(work)
        return printed

    with tempfile.TemporaryDirectory() as name:
        folder, command = Path(name), ("-m", "cytotriage", "methylation")
        write_tables(folder, size.samples, size.cpgs, size.csv_samples)
        write_idats(folder, size.arrays, size.cpgs)
        for file, samples in ("cohort.parquet", size.samples), ("cohort.csv", min(size.samples, size.csv_samples)):
            read = row(f"Read {samples} × {size.cpgs:,} from {file}", "-c", READ, folder / file)
            assert read == row("The same by Arrow and NumPy alone, unchecked", "-c", BASELINE, folder / file)
        cell_types = *command, "cell-types", "--reference", folder / "reference.csv", "--json"
        for file in "one.csv", "one.csv.gz", "one.parquet", "one-row.csv":
            work = f"`cell-types`, one EPICv2 sample, {file}"
            row(work, *cell_types, folder / file, repeats=3, target_s=ONE_SAMPLE_TARGET_S)
        cohort = folder / "cohort.parquet"
        row(f"`cell-types`, {size.samples} samples, {cohort.name}", *cell_types, cohort)
        preprocess = *command, "preprocess", "--across-samples", "--out", folder / "clean", "--json"
        row(f"`preprocess`, {size.samples} samples, {cohort.name}, without BMIQ", *preprocess, cohort)
        inputs = folder / "idats", "--manifest", folder / "manifest.csv", "--sample-sheet", folder / "sheet.csv"
        printed = row(f"`preprocess`, {size.arrays} EPICv2 pairs of IDAT files", *preprocess, *inputs)
        assert all(sample["kept"] for sample in json.loads(printed)["samples"])
    sys.exit(f"Missed a target: {'; '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()
