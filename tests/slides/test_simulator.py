import json
from collections import Counter

import numpy as np
import openslide
import pytest

import cytotriage
from benchmarks.real_slides import LABELS
from cytotriage import SlideSpec
from cytotriage.slides.simulator.stains import HELD_OUT_SCANNERS, degrees_between, random_palette


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "vendor"), [(".ndpi", "hamamatsu"), (".svs", "aperio")])
def test_openslide_finds_each_stain_where_the_truth_puts_it(simulated, suffix, vendor):
    path, truth = simulated(suffix, diameter_mm=2, cells=300, ds_cells=15, single_stain_fraction=0.1)
    slide = openslide.OpenSlide(path)
    assert slide.properties["openslide.vendor"] == vendor
    assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(0.46, rel=1e-3)
    assert Counter(cell.kind for cell in truth.stained_cells)["red_only"] == len(truth.ds_cells) == 15
    assert 300 - 60 < truth.squamous_cells < 300  # some of the stained cells are too scant to count
    unmixing = np.linalg.inv(truth.spec.palette.vectors)
    for cell in truth.stained_cells:
        pixels = np.array(slide.read_region((int(cell.x_px) - 1, int(cell.y_px) - 1), 0, (3, 3)))[..., :3]
        _, _, red = unmixing @ np.log10(243 / (pixels.mean(axis=(0, 1)) + 1))
        assert (red > 0.2) == cell.kind.has_red, cell
    stored = json.loads(path.with_name(f"{path.name}.truth.json").read_text())
    assert len(stored["stained_cells"]) == len(truth.stained_cells)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_bytes(tmp_path):
    def written(seed):
        cytotriage.simulate(tmp_path / "s.ndpi", SlideSpec(diameter_mm=0.6, ds_cells=2, mucus=1, bubbles=1, seed=seed))
        return (tmp_path / "s.ndpi").read_bytes()

    assert written(1) == written(1) != written(2)


def test_a_real_scan_is_never_overwritten(tmp_path):
    (tmp_path / "scan.ndpi").write_bytes(b"precious")
    with pytest.raises(cytotriage.RefusedError, match="not overwritten"):
        cytotriage.simulate(tmp_path / "scan.ndpi", SlideSpec(diameter_mm=0.5))
    assert (tmp_path / "scan.ndpi").read_bytes() == b"precious"


@pytest.mark.parametrize("wrong", [{"mpp": 4.6}, {"cells": -1}, {"scanner": "x"}, {"blur_um": float("nan")}], ids=str)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(cytotriage.RefusedError, match=next(iter(wrong))):
        SlideSpec(**wrong)


@pytest.mark.slow
def test_training_never_draws_a_held_out_scanners_chromogens():
    rng = np.random.default_rng(0)
    for palette in (random_palette(rng) for _ in range(3000)):
        for held_out in HELD_OUT_SCANNERS.values():
            assert degrees_between(palette.vectors, held_out.vectors)[1:].max() >= 4


def test_a_folder_without_cells_is_refused(tmp_path):
    with pytest.raises(cytotriage.RefusedError, match="holds no cells"):
        cytotriage.load_real_cells(tmp_path)


@pytest.mark.parametrize("layout", ["cric", "bttfa_lbc/upright"])
def test_cells_of_all_sizes_are_cut_from_points_and_from_nucleus_masks(shared_data, tmp_path, layout):
    source = shared_data / "cytology" / layout
    images = sorted(source.glob("*.jpg"))[:8]
    for path in source.iterdir():
        if path.stem.removesuffix("_mask") in {image.stem for image in images}:
            (tmp_path / path.name).symlink_to(path)
    if layout == "cric":
        header, *rows = (source / "classifications.csv").read_text().splitlines()
        kept = [row for row in rows if (tmp_path / row.split(",")[1]).exists()]
        (tmp_path / "classifications.csv").write_text("\n".join([header, *kept]))
    cells = cytotriage.load_real_cells(tmp_path)
    half_nucleus = [cell for cell in cells if (cell.nucleus_diameter_um / cell.diameter_um) ** 2 > 0.4]
    assert len(cells) > 50
    assert len(half_nucleus) > len(cells) / 10
    assert max(cell.diameter_um for cell in cells) > 50


def test_real_cells_are_stained_in_place_where_the_truth_puts_them(real_fields, tmp_path):
    fields = real_fields("mendeley/NL_36", "dab_cytokeratin", "red_cytoplasm")
    spec = SlideSpec(diameter_mm=1.5, ds_cells=12, single_stain_fraction=0.1)
    truth = cytotriage.simulate(tmp_path / "s.svs", spec, real_fields=fields)
    slide, unmixing = openslide.OpenSlide(tmp_path / "s.svs"), np.linalg.inv(spec.palette.vectors)
    assert len(truth.ds_cells) == 12 < len(truth.stained_cells) < truth.squamous_cells
    for cell in truth.stained_cells:
        pixels = np.array(slide.read_region((int(cell.x_px) - 1, int(cell.y_px) - 1), 0, (3, 3)))[..., :3]
        assert ((unmixing @ np.log10(243 / (pixels.mean(axis=(0, 1)) + 1)))[2] > 0.2) == cell.kind.has_red, cell
    with pytest.raises(cytotriage.RefusedError, match="Ask for fewer"):
        cytotriage.simulate(tmp_path / "s.svs", SlideSpec(diameter_mm=1.5, ds_cells=5000), real_fields=fields)


def test_no_source_slide_but_the_two_scans_is_both_locked_and_trained_on():
    rows = [json.loads(line) for line in LABELS.read_text().splitlines()]
    locked, tuning = ({row["source"] for row in rows if row["is_locked"] is flag} for flag in (True, False))
    assert locked & tuning == {"cytospin/csf_carcinoma", "cytospin/csf_sparse_scratches"}
    assert len(locked) / len(locked | tuning) == pytest.approx(1 / 3, abs=0.02)


@pytest.mark.parametrize("text", ["image,x,y", "[]", '{"is_locked": false}', ""])
def test_a_bad_table_of_fields_is_refused_by_name(tmp_path, text):
    (tmp_path / "labels.jsonl").write_text(text)
    with pytest.raises(cytotriage.RefusedError, match=r"labels\.jsonl"):
        cytotriage.load_real_fields(tmp_path / "labels.jsonl", tmp_path)


@pytest.mark.parametrize(
    "text", ["blur", "blur:stripe:x", "smear:side:0.1", "blur:ring:0.1", "ink:rim:2", "blur:rim:.1:nan"]
)
def test_a_flaw_that_makes_no_sense_is_refused(text):
    with pytest.raises(cytotriage.RefusedError, match=r"flaw|needs"):
        cytotriage.Flaw.parse(text)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["side", "stripe", "patch", "rim"])
def test_a_flaw_lies_over_the_dual_stained_cells_and_leaves_the_rest(simulated, shape):
    flaws = (cytotriage.Flaw("white_fill", shape, 0.2, angle_degrees=40),)
    path, truth = simulated(
        diameter_mm=1, cells=200, ds_cells=3, clustered_ds_fraction=0, single_stain_fraction=0.4, flaws=flaws
    )
    slide = openslide.OpenSlide(path)
    is_white = {
        cell: min(slide.read_region((int(cell.x_px), int(cell.y_px)), 0, (1, 1)).getpixel((0, 0))) > 240
        for cell in truth.stained_cells
    }
    assert all(is_white[cell] for cell in truth.ds_cells)
    assert sum(is_white.values()) < 0.6 * len(is_white)
