"""The commands of docs/training.md, one after the other, on a few small slides."""

import json
import shutil
from contextlib import closing
from pathlib import Path

from sqlalchemy import select

import cytotriage
from benchmarks.matching import match
from cytotriage.cases import users
from cytotriage.cases.db.case_tables import Analysis, Case, Scan
from cytotriage.cases.db.database import Database
from cytotriage.cases.review import findings
from cytotriage.detection.models.bundle import load_bundle
from cytotriage.detection.result import Cell
from cytotriage.v1.cells_pb2 import Verdict


def review(data, truths):
    """Gives the patients that were put before the reviewer."""
    with closing(Database(data / "cytotriage.db")) as database, database.writing() as session:
        person = users.Person.of(users.set_user(session, "test", "reader", ["reviewer"]))
        rows = session.execute(select(Analysis, Case.accession).select_from(Analysis).join(Scan).join(Case)).all()
        for analysis, patient in rows:
            shown = {
                Cell(f.x_px, f.y_px, 0, 0): f.id for f in findings.gallery(session, analysis, person, with_others=False)
            }
            dual = {*match(truths[patient].ds_cells, [*shown], 0.46).values()}
            said = [
                Verdict(finding_id=shown[cell], verdict="confirmed" if cell in dual else "rejected") for cell in shown
            ]
            findings.set_verdicts(session, person, analysis.id, said)
    return sorted(patient for _, patient in rows)


def table(name, outcomes):
    rows = (f"{patient}_1.ndpi;{patient};{outcome}" for patient, outcome in outcomes.items())
    Path(name).write_text("\n".join(["Slide;Patient;Outcome", *rows]))


def test_from_mining_to_a_validated_model(model, simulated):
    truths = {}
    for seed in range(8):
        spec = {"diameter_mm": 2.6, "cells": 2500, "single_stain_fraction": 0.02, "neutrophils_per_cell": 0}
        path, truths[f"P{seed}"] = simulated(**spec, ds_cells=6 * (seed % 2), seed=seed)
        for suffix in "", ".truth.json":
            shutil.copy(f"{path}{suffix}", f"P{seed}_1.ndpi{suffix}")
    table("wrong.csv", {"P0": "CIN3", "P1": "normal", "P3": "CIN3"})
    table("training.csv", {f"P{seed}": seed % 2 for seed in range(6)})
    table("blinded.csv", {"P6": "CIN1", "P7": "CIN3"})
    anal = "--specimen anal"

    assert "1 false negative, 1 false positive" in model(f"mine shipped wrong.csv --data review {anal}")
    assert review(Path("review"), truths) == ["P0", "P1"]
    table("more.csv", {"P1": 1, "P3": 1})
    model(f"mine shipped more.csv --data review --all {anal}")
    assert review(Path("review"), truths) == ["P0", "P1", "P1", "P3"]
    assert "not made by `model mine`" in model("mine shipped more.csv --data .", status=2)

    said = model("train --data review --network cell --epochs 1 --batch-size 16 --out ours")
    assert "Verdicts on 3 scans" in said
    assert "Epoch 1" in said
    assert Path("ours.curves.png").exists()
    assert not Path("ours.partial").exists()
    assert "12 positive and" in (card := load_bundle(Path("ours")).card).trained_on
    assert "simulated" in card.trained_on
    assert not any(b"P3" in path.read_bytes() for path in Path("ours").glob("*.json"))

    assert "not calibrated" in model("lock ours --preparation thinprep", status=2)
    assert "not locked" in model("evaluate ours blinded.csv --out evaluation", status=2)
    assert "had seen the patients of 3" in model(f"calibrate ours training.csv {anal}")
    assert "--preparation" in model("lock ours", status=2)
    model("lock ours --preparation ThinPrep")
    assert "sensitivity 3 of 3" in Path("ours/MODEL_CARD.md").read_text()
    assert "never changed" in model("calibrate ours training.csv", status=2)

    assert "patients in line 2, 3, 4" in model("evaluate ours wrong.csv --out evaluation", status=2)
    shutil.copy("P5_1.ndpi", "P9_1.ndpi")
    table("renamed.csv", {"P9": 1})
    assert "slides in line 2" in model("evaluate ours renamed.csv --out evaluation", status=2)
    assert "another key" in model("evaluate ours blinded.csv --out evaluation --patient-key other.key", status=2)
    found = json.loads(model(f"evaluate ours blinded.csv --out evaluation --compare shipped --json {anal}"))
    assert found["errors"] == {"false_negatives": 0, "false_positives": 0, "without_a_call": 0}
    assert found["tests"]["call"]["sensitivity"]["estimate"] == found["tests"]["call"]["specificity"]["estimate"] == 1
    assert found["comparisons"][0]["tests"] == ["call", "compared_call"]
    assert found["screen"] == {"slides": 2, "exhaustive_cells": 6, "lost_cells": 0, "lost_positive_slides": 0}

    assert "another model" in model("lock shipped --evaluation evaluation --out released", status=2)
    model("lock ours --evaluation evaluation --out released")
    before, after = (cytotriage.analyze("P7_1.ndpi", model=name) for name in ("ours", "released"))
    assert before.cells == after.cells
    assert after.model.validated_on.startswith("Blinded: 2 slides, some or all of them simulated, 1 positive for CIN3+")
