"""Measures where blur, shade and a weak stain begin to hide cells, in re-stained Herlev cells and real fields."""

import argparse
import tempfile
from pathlib import Path

import cytotriage
from benchmarks.matching import match
from benchmarks.real_slides import load_fields
from cytotriage import Flaw, SlideSpec

SCANNERS = ("hamamatsu", "muted")
CHANGES = {
    "none": {},
    **{f"blur, {um} µm": {"flaws": (Flaw("blur", "side", 1, um),)} for um in (1.5, 2, 3, 6)},
    **{f"ink, density {od}": {"flaws": (Flaw("ink", "patch", 0.04, od),)} for od in (0.2, 0.3, 0.5)},
    **{f"blue group, density {od}": {"flaws": (Flaw("dark_group", "patch", 0.04, od),)} for od in (0.3, 0.5, 1.0)},
    **{f"stain strength {share}": {"stain_strength": share} for share in (0.5, 0.4, 0.3, 0.2)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds data/")
    data = parser.parse_args().shared / "data"
    backgrounds = (
        ({"cells": 1800}, {"real_cells": cytotriage.load_real_cells(data / "cytology/herlev")}),
        ({}, {"real_fields": load_fields(data, locked=False)}),
    )
    print("| Flaw | DS cells found | Lowest brown density | Lowest red density |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "slide.ndpi"
        for name, changes in CHANGES.items():
            found, planted, qcs = 0, 0, []
            for seed, scanner in enumerate(SCANNERS):
                for contents, sources in backgrounds:
                    usual = {"diameter_mm": 2.8, "ds_cells": 60, "single_stain_fraction": 0.06, "stain_strength": 0.75}
                    spec = SlideSpec(**usual | contents | changes, scanner=scanner, seed=seed)
                    truth = cytotriage.simulate(path, spec, **sources)
                    result = cytotriage.analyze(path, check_preparation=False)
                    found += len(match(truth.ds_cells, result.cells, spec.mpp))
                    planted += len(truth.ds_cells)
                    qcs.append(result.qc)
            brown, red = min(qc.brown_density for qc in qcs), min(qc.red_density for qc in qcs)
            print(f"| {name} | {found / planted:.0%} | {brown:.2f} | {red:.2f} |", flush=True)


if __name__ == "__main__":
    main()
