"""Times `cytotriage study accuracy` as a whole process, and its Python API, on made-up cohorts."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

REPEATS = 3
SIZES = (3_000, 30_000, 300_000, 1_000_000)
TARGET_ROWS, TARGET_S = 1_000_000, 5.0
USUAL = "--outcome histology --test cytology --test manual --test cells --cutoff 2 --cutoff 1"
EVERYTHING = f"{USUAL} --test score --cutoff score=0.5 --weight weight --hpv16-18 hpv --subgroup site"
API = """
import sys, time
from cytotriage import study_accuracy
started = time.perf_counter()
study_accuracy(sys.argv[1], "histology", ["cytology", "manual", "cells"], cutoffs={"cells": [2, 1]})
print(time.perf_counter() - started)
"""


def write_cohort(path: Path, rows: int, seed: int = 0) -> None:
    """One hidden severity drives every column. A few results are missing, and a few patients come twice."""
    random = np.random.default_rng(seed)
    severity = random.normal(size=rows)

    def seen(noise: float) -> np.ndarray:
        return severity + random.normal(0, noise, rows)

    def graded(noise: float, edges: list[float], labels: str) -> np.ndarray:
        return np.array(labels.split(","))[np.digitize(seen(noise), edges)]

    cells = random.poisson(np.exp(np.minimum(2.2 * seen(0.7) - 0.1, 7.5))).astype(str)
    columns = {
        "patient": [f"P{number - (number % 1000 == 999):07}" for number in range(rows)],
        "histology": graded(0.5, [0.3, 1.1, 1.65, 2.7, 2.9], "Normal,CIN1,CIN2,CIN3,AIS,Cancer"),
        "cytology": graded(1.1, [-0.35, 0.7, 1.9, 2.3], "NILM,ASC-US,LSIL,ASC-H,HSIL"),
        "manual": graded(0.9, [0], "neg,pos"),
        "cells": np.where(random.random(rows) < 0.01, "", cells),
        "score": seen(1.0).round(6),
        "hpv": graded(2.0, [1, 1.6, 2], "other,31,18,16"),
        "site": random.choice(["North", "South"], rows),
        "weight": np.where(severity > 1, 1, 2.5),
    }
    lines = map(",".join, zip(*(map(str, np.asarray(column).tolist()) for column in columns.values()), strict=True))
    path.write_text("\n".join([",".join(columns), *lines, ""]))


def timed(*arguments: object, repeats: int = REPEATS) -> tuple[float, float, float, str]:
    """Median wall and CPU seconds, peak MiB, and the last output."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as output:
            started = time.perf_counter()
            process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=subprocess.DEVNULL)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            runs.append((time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
            if process.returncode:
                sys.exit(f"{process.args} failed")
            output.seek(0)
            printed = output.read()
    wall_s, cpu_s, memory_mib = zip(*runs, strict=True)
    return statistics.median(wall_s), statistics.median(cpu_s), max(memory_mib), printed


def measure(path: Path, rows: int) -> tuple[str, float]:
    """A row of the table, and the wall time that the target is for."""
    command = ("-m", "cytotriage", "study", "accuracy", path, "--json")
    outs = (), ("--out", path.parent / "report")
    runs = [timed(*command, *options.split(), *out) for options in (USUAL, EVERYTHING) for out in outs]
    wall_s, cpu_s, memory_mib, printed = zip(*runs, strict=True)
    assert all(json.loads(each)["patients"] == rows for each in printed)
    times = " | ".join(f"{wall:.1f} ({cpu:.1f})" for wall, cpu in zip(wall_s, cpu_s, strict=True))
    return f"| {rows:,} | {float(timed('-c', API, path)[-1]):.2f} | {times} | {max(memory_mib):.0f} |", wall_s[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, action="append", help=f"by default, {SIZES}")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    print(
        f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores. Wall seconds, and CPU seconds in brackets.\n"
    )
    print("| Rows | API | Command | With the report | Everything | With the report | Peak MiB |")
    print("|---" * 7 + "|", flush=True)
    is_missed = False
    # A child's peak memory starts at its parent's, so the cohorts are drawn in a process of their own.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for rows in arguments.rows or SIZES:
            path = Path(folder) / "cohort.csv"
            pool.submit(write_cohort, path, rows, arguments.seed).result()
            line, command_s = measure(path, rows)
            print(line, flush=True)
            is_missed |= rows <= TARGET_ROWS and command_s >= TARGET_S
    sys.exit(f"Missed the target of {TARGET_S:.0f} s for {TARGET_ROWS:,} rows" if is_missed else 0)


if __name__ == "__main__":
    main()
