"""Each network trains, exports and scores. That CNN4 learns to a useful AUC is shown in benchmarks/."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

import cytotriage
from cytotriage.detection.models.bundle import load_bundle
from cytotriage.slides import Box, open_slide
from cytotriage.training.export import agreement
from cytotriage.training.recipe import PUBLISHED_CNN4, choose_recipe

ON_KERAS = """
import json, sys
from pathlib import Path
from cytotriage.detection import analysis, scoring
from cytotriage.detection.models import bundle
from cytotriage.slides import open_slide
for folder in sys.argv[2:]:
    with open_slide(sys.argv[1]) as slide:
        scorer = scoring.Scorer(bundle.load_bundle(Path(folder)), "gpu")
        print(json.dumps(analysis.analyze_slide(slide, scorer, analysis.Options()).to_json()))
"""


@pytest.fixture
def slide(simulated):
    return simulated(diameter_mm=0.5, cells=40, ds_cells=2)[0]


@pytest.fixture
def tiles(small_positive, tmp_path):
    path, truth = small_positive
    others = [cell for cell in truth.stained_cells if cell not in truth.ds_cells]
    with open_slide(path) as opened:
        for label, cells in ("positive", truth.ds_cells), ("negative", others):
            (tmp_path / "tiles" / label).mkdir(parents=True)
            for patient, cell in enumerate(cells[:2]):
                (region,) = opened.read([Box(int(cell.x_px) - 100, int(cell.y_px) - 100, 200, 200)])
                cv2.imwrite(str(tmp_path / f"tiles/{label}/p{patient}_a.png"), region.pixels[..., ::-1])


def scores(result):
    return {(cell["x_px"], cell["y_px"]): cell["score"] for cell in (*result["cells"], *result["candidates"])}


@pytest.mark.parametrize("network", ["inception-v3", "efficientnet-v2-b2"])
def test_a_deep_network_trains_exports_and_scores(model, tiles, slide, network):
    model(f"train tiles --network {network} --epochs 1 --out deep --no-quantise")
    result = cytotriage.analyze(slide, model="deep")
    assert (result.model.threshold, result.model.positive_at_cells, result.model.preparations) == (
        0.4,
        2,
        ("surepath",),
    )
    assert len(scores(result.to_json())) >= 4


def test_cnn4_resumes_and_scores_alike_with_the_gpus_code(model, tiles, slide):
    command = [sys.executable, "-m", "cytotriage", "model", "train", "tiles", "--network=cnn4", "--out=cnn4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as interrupted:
        first = next(line for line in interrupted.stdout if line.startswith("Epoch 1"))
        interrupted.send_signal(signal.SIGKILL)
    said = model("train tiles --network cnn4 --epochs 3 --out cnn4")
    assert "Epoch 1" not in said
    assert "Epoch 3" in said
    assert re.search(r"quantised network is dropped:.* it clears \d held-out tiles?, and 30 are needed", said)
    bundle = load_bundle(Path("cnn4"))
    history = json.loads(bundle.contents["tile.training.json"])["history"]
    assert [epoch["number"] for epoch in history] == [1, 2, 3]
    assert f"loss {history[0]['loss']:.4f}" in first
    assert (bundle.card.threshold, bundle.card.positive_at_cells, bundle.card.unlocked) == (0.5, 3, True)

    models = ["cnn4", cytotriage.detection.models.bundle.SHIPPED_BUNDLE]
    on_keras = subprocess.run([sys.executable, "-c", ON_KERAS, slide, *models], stdout=subprocess.PIPE, check=True)
    for folder, line in zip(models, on_keras.stdout.splitlines(), strict=True):
        expected, found = cytotriage.analyze(slide, model=folder).to_json(), json.loads(line)
        assert (found["call"], found["ds_cells"]) == (expected["call"], expected["ds_cells"])
        assert scores(found) == pytest.approx(scores(expected), abs=0.02)
        assert np.ptp([*scores(found).values()]) > 0


def test_the_published_cnn4_is_a_flag_away_and_goes_on_with_its_own_recipe(model, tiles):
    assert "--network cnn4" in model("train tiles --network inception-v3 --published --out deep", status=2)
    model("train tiles --network cnn4 --published --epochs 1 --no-quantise --out paper")
    bundle = load_bundle(Path("paper"))
    recipe = json.loads(bundle.contents["tile.training.json"])["recipe"]
    assert (recipe["optimiser"], recipe["learning_rate"], recipe["batch_size"]) == ("sgd", 0.001, 48)
    assert (22 * 22 * 128, 300) in {tuple(each.dims) for each in onnx.load("paper/tile.onnx").graph.initializer}
    assert choose_recipe("cnn4", bundle, published=False) == PUBLISHED_CNN4
    assert choose_recipe("cnn4", load_bundle(), published=False).pooled


def test_being_told_to_use_a_gpu_that_is_not_there_fails_clearly(slide, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    ended = subprocess.run(
        [sys.executable, "-m", "cytotriage", "analyze", slide, "--device=gpu"], capture_output=True, text=True
    )
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "finds no GPU" in ended.stderr


@pytest.mark.parametrize(
    ("error", "negatives_score", "tiles", "causes"),
    [
        (0.019, 0.01, 100, []),
        (-0.021, 0.022, 100, ["off by up to 0.0210"]),
        (0, 0.4, 100, ["clears 0 held-out tiles", "100% of the negative tiles"]),
        (0, 0.01, 20, ["clears 10 held-out tiles, and 30 are needed"]),
    ],
)
def test_a_quantised_network_is_kept_only_if_it_agrees_and_saves_work(error, negatives_score, tiles, causes):
    labels = np.arange(tiles) % 2 == 1
    exact = np.where(labels, 0.9, negatives_score)
    found = agreement(exact, exact + error, labels, 0.5)
    assert all(cause in fault for cause, fault in zip(causes, found.faults, strict=True))
    assert ("is dropped" in found.describe()) == bool(causes)
