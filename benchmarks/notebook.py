"""Times data frames, inline views and the plate's page, each on a small and a large input, in CPU seconds."""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import cytotriage
from benchmarks.interfaces.files import write_cohort
from cytotriage.methylation.file_scoring import score_file
from cytotriage.methylation.model import Model
from cytotriage.methylation.model_files import load_model
from cytotriage.methylation.qmsp.plate import ReadOptions
from cytotriage.methylation.qmsp.simulated_plate import made_up_delta_cts, plate_export
from cytotriage.reports.methylation.plate_page import plate_page

KIT = load_model(Path(__file__).parents[1] / "docs/examples/made-up-kit.json")


def report(what: str, work: Callable[[], object]) -> None:
    """Prints the time of the second call, since the first loads libraries."""
    work()
    start = time.process_time()
    work()
    print(f"| {what} | {time.process_time() - start:.3f} |", flush=True)


def time_study(folder: Path, rows: int) -> None:
    write_cohort(table := folder / "table.csv", rows)
    measure = partial(cytotriage.study_accuracy, outcome="histology", tests=["cytology"])
    for kind, source in ("a CSV", table), ("pandas", pd.read_csv(table)), ("Polars", pl.read_csv(table)):
        report(f"`study_accuracy` from {kind}, {rows:,} rows", partial(measure, source))
    study = measure(table)
    report(f"The study inline, {rows:,} rows", lambda: replace(study)._repr_html_())


def time_slide(path: Path, size: str) -> None:
    result = cytotriage.analyze(path)
    report(f"A result inline, {size}", result._repr_html_)
    report(f"A resumed result inline, {size}", replace(result, overview=None)._repr_html_)
    report(f"`crop`, {size}", partial(result.crop, result.cells[0]))


def time_plates(count: int) -> None:
    names = ([f"S{plate}-{number}" for number in range(43)] for plate in range(count))
    exports = [plate_export(made_up_delta_cts(samples)).splitlines()[3:] for samples in names]
    rows = (f"{row}\t{plate}" for plate, export in enumerate(exports) for row in export[1:])
    content = "\n".join([f"{exports[0][0]}\tplate", *rows, ""]).encode()
    scoring = partial(score_file, KIT, content, options=ReadOptions(roles={"SssI 100%": "calibrator"}))
    report(f"Thresholds on ΔΔCt, {count} × 384 wells", scoring)
    report(f"The plate's page, {count} × 384 wells", partial(plate_page, scoring(), "", {}))


def time_index(samples: int, cpgs: int) -> None:
    """One beta in a hundred is missing."""
    random, names = np.random.default_rng(0), [f"cg{number:08}" for number in range(cpgs)]
    betas = np.where(random.random((cpgs, samples)) < 0.01, np.nan, random.beta(0.5, 0.5, (cpgs, samples)))
    fields = {
        "tree": {"intercept": 0, "coefficients": dict(zip(names, random.normal(size=cpgs).tolist(), strict=True))},
        "imputation": {"means": dict.fromkeys(names, 0.5), "ranges": {name: [0, 1] for name in names}},
    }
    model = Model.model_validate(KIT.content | {"assay": "array", "scale": "beta", "qmsp": {}} | fields)
    frame = pd.DataFrame(betas, names, [f"S{number}" for number in range(samples)])
    report(f"An index's calls from pandas, {samples:,} × {cpgs:,} CpGs", partial(score_file, model, frame))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slide", type=Path, help="a positive slide, instead of a simulated full one")
    large = parser.parse_args().slide
    print("| What | CPU s |\n|---|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for rows in 24, 100_000:
            time_study(Path(folder), rows)
        cytotriage.simulate(small := Path(folder, "small.ndpi"), cytotriage.SlideSpec(diameter_mm=2, ds_cells=5))
        time_slide(small, "a 2 mm slide")
        if not large:
            cytotriage.simulate(large := Path(folder, "large.ndpi"), cytotriage.SlideSpec(ds_cells=400))
        time_slide(large, "a full slide")
    for count in 1, 100:
        time_plates(count)
    for size in (1, 100), (500, 30_000):
        time_index(*size)


if __name__ == "__main__":
    main()
