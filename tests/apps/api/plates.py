"""A hand-written model that is not marked as simulated, and small plates for it."""

import base64
import zlib

import numpy as np

from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.model import Leaf, Model, Provenance
from cytotriage.methylation.model_files import save_model
from cytotriage.methylation.qmsp.simulated_plate import PAPER_PANEL, plate_export

PROVENANCE = Provenance(source="A test", trained_on="Nothing.", validated_on="Nothing.", simulated=False)
PANEL = Model(
    name="Test panel",
    outcome="CIN3+",
    assay="qmsp",
    scale="delta_ct",
    link="logit",
    cutoff=0.5,
    provenance=PROVENANCE,
    tree=Leaf(intercept=3, coefficients=dict.fromkeys(PAPER_PANEL, -0.1)),
)
INDEX = Model(
    name="Test index",
    outcome="Type O",
    assay="array",
    scale="beta",
    link="identity",
    provenance=PROVENANCE,
    tree=Leaf(intercept=1, coefficients={"cg00000001": 2, "cg00000002": -4}),
)
_DELTA_CTS = {"positive": 3.0, "negative": 30.0, "invalid": 30.0}


def write_models(folder):
    for model in PANEL, INDEX:
        save_model(model, folder / f"{model.assay}.json")
    return folder


def export(samples, **options):
    """`samples` says of each whether it is positive, negative or invalid."""
    values = np.array([[_DELTA_CTS[kind]] * len(PAPER_PANEL) for kind in samples.values()])
    scant, seed = [name for name, kind in samples.items() if kind == "invalid"], zlib.crc32(repr(samples).encode())
    return plate_export(Measurements([*samples], PAPER_PANEL, values, "delta_ct"), scant=scant, seed=seed, **options)


def named(text, name="plate.txt"):
    return {"name": name, "content": base64.b64encode(text.encode()).decode()}
