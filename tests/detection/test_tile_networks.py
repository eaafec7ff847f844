"""Bundles of tile networks, with a small stand-in for a trained one."""

import shutil

import numpy as np
import pytest

import cytotriage
from cytotriage.detection.geometry import tile_around
from cytotriage.detection.models.bundle import load_bundle, write_bundle
from cytotriage.detection.models.ensembles import TileEnsemble
from cytotriage.detection.scoring import Scorer
from cytotriage.training.bundles import combined
from tests.cli.test_cli import lines, run
from tests.detection.bundles import red_tile_network, shipped_with, tile_bundle


@pytest.fixture
def only_dual(simulated):
    return simulated(diameter_mm=1.5, cells=300, ds_cells=10, single_stain_fraction=0, planes=2)


def tiles_of(cells):
    return {tile_around(cell.x_px, cell.y_px, 0.46) for cell in cells}


@pytest.mark.slow
@pytest.mark.parametrize("exhaustive", [False, True])
def test_each_positive_tile_counts_once_and_points_at_its_cell(only_dual, tmp_path, exhaustive):
    path, truth = only_dual
    result = cytotriage.analyze(path, model=tile_bundle(tmp_path / "tiles"), exhaustive=exhaustive)
    assert tiles_of(result.cells) >= tiles_of(truth.ds_cells)
    assert result.positive_tiles == len(tiles_of(result.cells)) == result.ds_cells <= len(truth.ds_cells) + 2
    on_a_cell = [
        c for c in result.cells if any(np.hypot(c.x_px - t.x_px, c.y_px - t.y_px) < 12 for t in truth.ds_cells)
    ]
    assert tiles_of(on_a_cell) == tiles_of(truth.ds_cells)
    assert result.qc.squamous_cells == pytest.approx(truth.squamous_cells, rel=0.2)


@pytest.mark.slow
def test_a_tile_network_leaves_the_quality_rules_in_force(simulated, tmp_path):
    never = tile_bundle(tmp_path / "never", {"tile.onnx": red_tile_network(bias=-1000)})
    assert cytotriage.analyze(simulated()[0], model=never).call == "negative"
    assert cytotriage.analyze(simulated(failed_stain="red")[0], model=never).reasons == ["stain_unverified"]


@pytest.mark.slow
def test_the_float_network_scores_all_that_the_quantised_one_does_not_clear(only_dual, tmp_path):
    exact = cytotriage.analyze(only_dual[0], model=tile_bundle(tmp_path / "exact"))
    for bias in -10, np.nan:
        rough = tile_bundle(tmp_path / str(bias), {"tile.int8.onnx": red_tile_network(bias=bias)})
        assert cytotriage.analyze(only_dual[0], model=rough).cells == exact.cells
    blind = tile_bundle(tmp_path / "blind", {"tile.int8.onnx": red_tile_network(bias=-1000)})
    assert not cytotriage.analyze(only_dual[0], model=blind).cells  # so the quantised one does run


def test_a_first_pass_that_overflows_clears_no_tile():
    exact, quick = (lambda tiles: np.full((len(tiles), 1), 9.0)), (lambda _: np.array([[-np.inf], [np.nan], [-9]]))
    assert (TileEnsemble([exact], [quick], 0.25)(np.zeros(3)) > 0.5).tolist() == [True, True, False]


@pytest.mark.parametrize(("threshold", "first_pass"), [(0.015, True), (0.5, False)])
def test_a_low_threshold_and_a_calibration_get_float_scores(tmp_path, threshold, first_pass):
    networks = {"tile.onnx": red_tile_network(bias=-8), "tile.int8.onnx": red_tile_network(bias=-12)}
    scorer = Scorer(load_bundle(tile_bundle(tmp_path / "low", networks, threshold=threshold)), first_pass=first_pass)
    assert scorer.tile_networks(np.zeros((1, 384, 384, 3), np.uint8)) == pytest.approx([0.018], abs=0.001)


def test_a_score_that_is_not_a_number_gives_no_call(only_dual, tmp_path):
    broken = tile_bundle(tmp_path / "broken", {"tile.onnx": red_tile_network(gain=np.inf)})
    with pytest.raises(cytotriage.CytotriageError, match="not a number"):
        cytotriage.analyze(only_dual[0], model=broken)


@pytest.mark.slow
def test_an_ensemble_averages_its_networks(only_dual, tmp_path):
    never = tile_bundle(tmp_path / "never", {"tile.onnx": red_tile_network(bias=-1000)}, networks=["inception-v3"])
    single = tile_bundle(tmp_path / "single", threshold=0.4)
    assert run("model", "combine", single, never, "--out", tmp_path / "both").exit_code == 0
    alone, both = (cytotriage.analyze(only_dual[0], model=model) for model in (single, tmp_path / "both"))
    assert (both.model.networks, both.model.unlocked) == (("cnn4", "inception-v3"), True)
    assert both.cells[0].score == pytest.approx(alone.cells[0].score / 2, abs=1e-6)
    assert "cannot be averaged" in run("model", "combine", single, "shipped", "--out", tmp_path / "mixed").stderr


@pytest.mark.slow
def test_an_ensemble_of_one_cell_network_twice_gives_its_scores(only_dual, tmp_path):
    twins = [load_bundle(), load_bundle(shipped_with(tmp_path / "twin", name="twin"))]
    write_bundle(combined(twins, "both"), tmp_path / "both")
    assert cytotriage.analyze(only_dual[0], model=tmp_path / "both").cells == cytotriage.analyze(only_dual[0]).cells


@pytest.mark.slow
def test_each_slide_gets_the_model_for_its_preparation(only_dual, tmp_path):
    models = [
        f"--model={shipped_with(tmp_path / name, name=name, preparations=[name])}" for name in ("thinprep", "surepath")
    ]
    slides = [shutil.copy(only_dual[0], tmp_path / name) for name in ("a-SurePath.ndpi", "b.ndpi")]
    named, unnamed = lines(run("analyze", *slides, *models, "--json"))
    assert (named["model"]["name"], unnamed["error"]["reason"]) == ("surepath", "bad_model")
    named, unnamed = lines(run("analyze", *slides, models[0], "--preparation=thinprep", "--json"))
    assert (named["error"]["reason"], unnamed["model"]["name"]) == ("bad_model", "thinprep")
    (day := tmp_path / "SurePath/monday").mkdir(parents=True)
    shutil.copy(only_dual[0], day)
    assert lines(run("analyze", day.parent, models[0], "--json"))[0]["error"]["reason"] == "bad_model"
    assert "Several of the models" in run("analyze", slides[1], models[0], models[0]).stderr


@pytest.mark.slow
def test_analyze_runs_an_unlocked_model_and_says_so_but_serve_refuses_it(only_dual, tmp_path):
    model = tile_bundle(tmp_path / "draft", unlocked=True)
    assert "not locked" in run("analyze", only_dual[0], "--model", model, "--out", tmp_path / "reports").stdout
    page = next((tmp_path / "reports").glob("*.html")).read_text()
    assert "not locked" in page
    assert "Positive tiles" in page
    refused = run("serve", "--data", tmp_path / "data", "--model", model)
    assert (refused.exit_code, "is not locked" in refused.stderr) == (2, True)
    narrow = shipped_with(tmp_path / "narrow", preparations=["surepath"])
    assert "is for surepath slides" in run("serve", "--data", tmp_path / "data", "--model", narrow).stderr
