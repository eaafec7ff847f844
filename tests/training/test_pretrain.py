import subprocess
import sys

import cv2
import numpy as np

import cytotriage
from tests import planting


def test_the_training_command_makes_a_bundle_that_has_learnt_to_find_cells(tmp_path, small_positive):
    cells = tmp_path / "cells"
    cells.mkdir()
    nuclei = cv2.circle(np.zeros((200, 200), np.uint8), (100, 100), 5, 255, cv2.FILLED)
    photograph = planting.planes([planting.unstained(200, 200)])[0][:400:2, :400:2]
    for name in "ab":
        cv2.imwrite(str(cells / f"{name}.png"), photograph)
        cv2.imwrite(str(cells / f"{name}_mask.png"), nuclei)
    command = ["model", "pretrain", cells, "--out", tmp_path / "bundle", "--effort", "0.02", "--credit", "ours"]
    subprocess.run([sys.executable, "-m", "cytotriage", *command], check=True)

    path, truth = small_positive
    result = cytotriage.analyze(path, model=tmp_path / "bundle")
    assert "(ours)" in result.model.trained_on
    best = (result.cells + result.candidates)[:5]
    assert sum(any(np.hypot(c.x_px - t.x_px, c.y_px - t.y_px) < 20 for t in truth.ds_cells) for c in best) >= 4
