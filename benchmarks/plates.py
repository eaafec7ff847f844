"""Times reading and scoring qPCR plates and one array sample, in the process and as whole commands."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cytotriage.methylation.file_scoring import score_file
from cytotriage.methylation.model import Model
from cytotriage.methylation.model_files import load_model, save_model
from cytotriage.methylation.qmsp.simulated_plate import capacity, made_up_delta_cts, plate_export

PANEL = Path(__file__).parents[1] / "docs/examples/made-up-panel.json"
REPEATS = 5
EPIC_CPGS, MODEL_CPGS, REFERENCE_CPGS = 866_000, 30_000, 716
PLATE_TARGET_MS, ARRAY_TARGET_S = 100, 2


def plates_text(count: int) -> str:
    """Full 384-well plates. Several come as one table with a column `plate`."""
    exports = [
        plate_export(made_up_delta_cts([f"P{plate}-{number}" for number in range(capacity(3))], seed=plate))
        for plate in range(count)
    ]
    if count == 1:
        return exports[0]
    tables = [export.partition("[Results]\n")[2].splitlines() for export in exports]
    rows = [f"{plate}\t{row}" for plate, table in enumerate(tables) for row in table[1:]]
    return "\n".join([f"plate\t{tables[0][0]}", *rows])


def write_array_case(folder: Path) -> None:
    random = np.random.default_rng(0)
    cpgs = [f"cg{number:08}" for number in range(EPIC_CPGS)]
    rows = (f"{cpg},{beta:.6f}" for cpg, beta in zip(cpgs, random.beta(0.4, 0.4, EPIC_CPGS), strict=True))
    (folder / "betas.csv").write_text("\n".join(["cpg,S1", *rows]))
    chosen = [cpgs[index] for index in random.choice(EPIC_CPGS, MODEL_CPGS + REFERENCE_CPGS, replace=False)]
    weights = dict(zip(chosen, random.normal(0, 0.01, MODEL_CPGS).tolist(), strict=False))
    profiles = {cpg: random.random(3).tolist() for cpg in chosen[MODEL_CPGS:]}
    fields = {
        "assay": "array",
        "scale": "beta",
        "tree": {"intercept": 0, "coefficients": weights, "immune_interactions": weights},
        "imputation": {"means": dict.fromkeys(weights, 0.5)},
        "cell_reference": {"cell_types": ["Epi", "Fib", "IC"], "immune": ["IC"], "betas": profiles},
    }
    save_model(Model.model_validate(load_model(PANEL).content | fields), folder / "index.json")


def time_command(label: str, *arguments: object, target: str = "") -> None:
    walls, cpus = [], []
    for _ in range(REPEATS):
        command = [sys.executable, "-m", "cytotriage", "methylation", *map(str, arguments)]
        started, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{label} failed")
        walls.append(time.perf_counter() - started)
        cpus.append(usage.ru_utime + usage.ru_stime)
    print(f"{label}: {statistics.median(walls):.2f} s, {statistics.median(cpus):.2f} CPU s{target}")


def main() -> None:
    model = load_model(PANEL)
    for count in 1, 10, 100:
        content, times_s = plates_text(count).encode(), []
        for _ in range(REPEATS):
            started = time.process_time()
            score_file(model, content)
            times_s.append(time.process_time() - started)
        target = f" (target {PLATE_TARGET_MS} ms)" if count == 1 else ""
        print(f"{count} × 384 wells, in the process: {1000 * statistics.median(times_s):.1f} CPU ms{target}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (plate := folder / "plate.txt").write_text(plates_text(1))
        write_array_case(folder)
        time_command("levels, one plate", "levels", plate)
        time_command("score, one plate", "score", plate, "--model", PANEL)
        array = "score", folder / "betas.csv", "--model", folder / "index.json"
        time_command("score, one EPIC sample", *array, target=f" (target {ARRAY_TARGET_S} s)")


if __name__ == "__main__":
    main()
