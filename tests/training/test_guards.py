"""What `lock` and `evaluate` refuse before they read a slide."""

from pathlib import Path

import pytest

from cytotriage.detection.models.bundle import load_bundle, seal_bundle, write_bundle
from cytotriage.training.patients import PatientKey, SeenPatients
from tests.detection.bundles import shipped_with, tile_bundle


def test_a_model_is_never_locked_for_a_preparation_that_nobody_named(model):
    tile_bundle(Path("ours"), unlocked=True, calibrated_on="Some slides.", preparations=["thinprep"])
    assert "--preparation" in model("lock ours", status=2)
    assert "for surepath slides" in model("lock ours --preparation surepath")


@pytest.mark.parametrize(
    ("slide", "options", "cause"),
    [
        ("C26-0001_again.ndpi", "--out new", "trained or calibrated on the patients in line 2"),
        ("SurePath 7.ndpi", "--out new", "not locked for the preparation of the slides in line 2"),
        ("7.ndpi", "--out new --test call", "has its own 'call'"),
        ("7.ndpi", "--out mine", "other files than an evaluation's"),
    ],
)
def test_evaluate_refuses_at_once(model, slide, options, cause):
    narrow = load_bundle(shipped_with(Path("narrow"), preparations=["thinprep"]))
    seen = SeenPatients({}).add(PatientKey.at(Path("patient.key")), ["C26/0001"])
    write_bundle(seal_bundle(narrow.card, narrow.contents | seen.files), Path("ours"))
    Path(slide).touch()
    Path("blinded.csv").write_text(f"slide,patient,outcome,call\n{slide},P1,1,1")
    Path("mine").mkdir()
    Path("mine/slides.csv").write_text("the training set")
    assert cause in model(f"evaluate ours blinded.csv {options}", status=2)
