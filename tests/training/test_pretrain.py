import subprocess
import sys

import cv2
import numpy as np

import cytotriage
from cytotriage.detection.models import cpu, rays
from cytotriage.detection.models.bundle import load_bundle
from cytotriage.training.pretraining import targets
from cytotriage.training.pretraining.scene_sources import SceneSources
from tests import planting

FIT_TWICE = """
import sys
from pathlib import Path
import keras, numpy as np
from cytotriage.detection.models.architectures import dye_network
from cytotriage.training.pretraining import fit

def weights(name, stop_after=None):
    def report(line):
        if stop_after and stop_after in line:
            raise KeyboardInterrupt
    fit.log.info, fit._ROUND_STEPS = report, 3
    keras.utils.set_random_seed(0)
    model, rng = dye_network(), np.random.default_rng(0)
    examples = rng.random((50, 64, 64, 3), np.float32), rng.integers(2, size=(50, 2)).astype(np.float32)
    settings = {"steps": 9, "batch_size": 4, "learning_rate": 0.01, "seed": 0}
    lines = fit.fit(model, fit.TELLING_DYES, examples, Path(sys.argv[1], name), **settings)
    return lines, [each.tobytes() for each in model.get_weights()]

try:
    weights("resumed.npz", stop_after="step 6")
except KeyboardInterrupt:
    print(Path(sys.argv[1], "resumed.npz").exists(), weights("resumed.npz") == weights("whole.npz"))
"""


def test_the_training_command_makes_a_bundle_that_has_learnt_to_find_cells(tmp_path, small_positive):
    cells = tmp_path / "cells"
    cells.mkdir()
    nuclei = cv2.circle(np.zeros((200, 200), np.uint8), (100, 100), 5, 255, cv2.FILLED)
    photograph = planting.planes([planting.unstained(200, 200)])[0][:400:2, :400:2]
    for name in "ab":
        cv2.imwrite(str(cells / f"{name}.png"), photograph)
        cv2.imwrite(str(cells / f"{name}_mask.png"), nuclei)
    command = ["model", "pretrain", cells, "--out", tmp_path / "bundle", "--effort", "0.01", "--credit", "ours"]
    subprocess.run([sys.executable, "-m", "cytotriage", *command], check=True)

    path, truth = small_positive
    result = cytotriage.analyze(path, model=tmp_path / "bundle")
    assert "(ours)" in result.model.trained_on
    best = (result.cells + result.candidates)[:5]
    assert sum(any(np.hypot(c.x_px - t.x_px, c.y_px - t.y_px) < 20 for t in truth.ds_cells) for c in best) >= 4


def test_a_resumed_fit_ends_with_the_weights_and_log_of_an_unbroken_one(tmp_path):
    printed = subprocess.run([sys.executable, "-c", FIT_TWICE, tmp_path], check=True, stdout=subprocess.PIPE, text=True)
    assert printed.stdout.split() == ["True", "True"]


def test_the_shipped_network_gives_the_outlines_that_training_asks_for():
    rng = np.random.default_rng(99)
    sources, network = SceneSources.build(60, rng), cpu.exact_network(load_bundle(), "cell")
    errors = []
    for scene in (targets.cell_scene(sources, rng) for _ in range(200)):
        if scene.subject == "dual":
            (outputs,) = network(scene.colours.unmix(scene.pixels)[None])
            errors.append(np.abs(outputs - targets.cell_target(scene)[0])[rays.STAIN_OUTPUTS :].mean())
    assert len(errors) > 10
    assert np.median(errors) < 0.1  # of a radius
