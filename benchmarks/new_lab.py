"""The loop of docs/training.md, timed, for a simulated laboratory whose stain misleads the shipped model."""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.matching import match
from cytotriage.cases import users
from cytotriage.cases.db.database import Database
from cytotriage.detection.result import Cell
from cytotriage.runtime.settings import DataFolder
from cytotriage.slides.simulator import SlideSpec, load_real_cells, simulate
from tests.apps.api.lab import Client
from tests.stack.processes import ServiceProcess

SLIDES = {"training": 40, "calibration": 24, "blinded": 40}
MIN_MISREAD, MAX_MINUTES = 10, 15


@cache
def herlev(shared: Path):
    return load_real_cells(shared / "data/cytology/herlev")


def write_slide(path: Path, seed: int, shared: Path):
    """Every second slide is positive, mostly with few DS cells, as those are the ones that get missed."""
    rng = np.random.default_rng(seed)
    spec = SlideSpec(
        diameter_mm=7.2,  # large enough for 5,000 squamous cells to be counted
        ds_cells=seed % 2 * round(np.exp(rng.uniform(0, np.log(40)))),
        scanner="rusty",
        stain_strength=rng.uniform(0.7, 1.2),
        single_stain_fraction=0.02,
        precipitate=0.9,
        seed=seed,
    )
    return simulate(path, spec, real_cells=herlev(shared))


def write_cohorts(folder: Path, first_seed: int, shared: Path) -> dict:
    """Gives each patient's truth."""
    truths, seed = {}, first_seed
    with ProcessPoolExecutor() as pool:
        for name, count in SLIDES.items():
            seeds, seed = range(seed, seed + count), seed + count
            paths = [folder / "slides" / f"P{each}.ndpi" for each in seeds]
            made = [*pool.map(write_slide, paths, seeds, [shared] * count)]
            truths |= {path.stem: truth for path, truth in zip(paths, made, strict=True)}
            with (folder / f"{name}.csv").open("w", newline="") as table:
                rows = ((f"slides/{path.name}", path.stem, int(bool(truths[path.stem].ds_cells))) for path in paths)
                csv.writer(table).writerows([("slide", "patient", "outcome"), *rows])
    return truths


def review(data: Path, truths: dict) -> int:
    """Through the dashboard's API, as a reviewer who is never wrong and looks only at the gallery."""
    verdicts = 0
    with ServiceProcess(["serve", "--data", data], {}, data.parent / "serve.log") as serve:
        serve.wait_ready()
        with closing(Database(DataFolder(data).database)) as database, database.writing() as session:
            users.set_user(session, "benchmark", "simulated-reviewer", ["reviewer"])
            _, token = users.create_token(session, "benchmark", "simulated-reviewer", "", 1)
        client = Client(serve.url, "simulated-reviewer", token)
        for case in client.ListCases(page_size=200)["cases"]:
            truth = truths[case["accession"]]
            findings = {Cell(f["x_px"], f["y_px"], 0, 0): f for f in client.findings(case["id"]) if f["kind"] == "cell"}
            dual = {*match(truth.ds_cells, [*findings], truth.spec.mpp).values()}
            said = [
                {"finding_id": f["id"], "verdict": "confirmed" if c in dual else "rejected"}
                for c, f in findings.items()
            ]
            client.SetVerdicts(analysis_id=next(iter(findings.values()))["analysis_id"], verdicts=said)
            verdicts += len(said)
    return verdicts


def run_loop(folder: Path, truths: dict) -> tuple[dict, dict[str, float]]:
    seconds = {}

    def timed(step, work):
        started = time.perf_counter()
        outcome = work()
        seconds[step] = time.perf_counter() - started
        return outcome

    def model(line):
        key = [] if line.split()[0] in ("mine", "lock") else ["--patient-key", "patient.key"]
        command = [sys.executable, "-m", "cytotriage", "model", *line.split(), *key]
        timed(line.split()[0], lambda: subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr))

    model("mine shipped training.csv --data review --all")
    print(timed("review", lambda: review(folder / "review", truths)), "verdicts", file=sys.stderr)
    model("train --data review --network cell --out ours")
    model("calibrate ours calibration.csv")
    model("lock ours --preparation thinprep")
    model("evaluate ours blinded.csv --compare shipped --out evaluation")
    return json.loads((folder / "evaluation/evaluation.json").read_bytes()), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds data/")
    parser.add_argument("--first-seed", type=int, default=8000)
    parser.add_argument("--keep", type=Path, help="a new folder to work in, instead of a temporary one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        started, folder = time.perf_counter(), (arguments.keep or Path(scratch)).resolve()
        truths = write_cohorts(folder, arguments.first_seed, arguments.shared)
        drawing_s = time.perf_counter() - started
        record, seconds = run_loop(folder, truths)
    before, after, minutes = record["compared_errors"], record["errors"], sum(seconds.values()) / 60
    print("| Model | False negatives | False positives | No call |\n|---|---|---|---|")
    for name, errors in ("Shipped", before), ("Fine-tuned", after):
        print(f"| {name} | {' | '.join(map(str, errors.values()))} |")
    print(f"\n{minutes:.1f} minutes: {', '.join(f'{step} {spent:.0f} s' for step, spent in seconds.items())}.")
    print(f"Drawing the slides took {drawing_s:.0f} s more. The screen: {record['screen']}")
    misread = [errors["false_negatives"] + errors["false_positives"] for errors in (before, after)]
    targets = {
        "misread at first": misread[0] >= MIN_MISREAD,
        "errors halved": 2 * (misread[1] + max(0, after["without_a_call"] - before["without_a_call"])) <= misread[0],
        "no more false negatives": after["false_negatives"] <= before["false_negatives"],
        "time": minutes <= MAX_MINUTES,
    }
    missed = [name for name, is_met in targets.items() if not is_met]
    sys.exit(f"Missed a target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
