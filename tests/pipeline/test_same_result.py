"""The stages as tasks give what `analyze` gives, to the last digit."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.mrxs_writer import write_mrxs
from cytotriage.apps import tiler as stages
from cytotriage.cases.db.case_tables import Queue
from cytotriage.detection import screen
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.tasks import CANDIDATES
from cytotriage.pipeline.wire import pack, unpack
from tests import planting
from tests.pipeline.conftest import cluster_only
from tests.pipeline.rig import assert_same_as_analyze
from tests.slides import builders

pytestmark = pytest.mark.usefixtures("a_task_a_band")
SMALL = {"diameter_mm": 1.5, "cells": 400, "ds_cells": 12, "single_stain_fraction": 0.05}


@pytest.fixture(scope="module")
def planted():
    """One cell lies on the border between two bands, and so between two tasks."""
    return planting.planes([planting.cell(700, 1536), planting.cell(2200, 300)])[0]


@pytest.mark.parametrize(
    ("dialect", "suffix", "changes"),
    [
        *((dialect, suffix, {}) for dialect in ("sqlite", "postgres") for suffix in (".ndpi", ".svs")),
        ("sqlite", ".ndpi", {"planes": 3}),
        ("sqlite", ".ndpi", {"mpp": 0.3}),
    ],
    indirect=["dialect"],
)
def test_a_simulated_slide(rig, simulated, suffix, changes):
    path, _ = simulated(suffix, **SMALL | changes)
    scan_id = rig.upload(path)
    assert rig.drain() >= 7
    assert rig.scan(scan_id)["ds_cells"] >= 10
    assert_same_as_analyze(rig.scan(scan_id), path)


def test_a_dicom_series_of_two_files(rig, planted, tmp_path):
    paths = [
        builders.dicom(tmp_path / "a.dcm", planted, SOPInstanceUID="1.2.1"),
        builders.dicom(tmp_path / "b.dcm", builders.shrunk(planted, 4), downsample=4, SOPInstanceUID="1.2.2"),
    ]
    scan_id = rig.upload(*paths)
    rig.drain()
    assert rig.scan(scan_id)["ds_cells"] == 2
    assert_same_as_analyze(rig.scan(scan_id), paths[0])


def test_an_mrxs_slide_is_read_where_it_is_stored(rig, planted, tmp_path, monkeypatch):
    glass = np.pad(planted, ((0, 1100), (0, 1100), (0, 0)), "edge")
    camera = {0: lambda boxes: [glass[y : y + height, x : x + width] for x, y, width, height in boxes]}
    path = write_mrxs(tmp_path / "a.mrxs", camera, planted.shape[1::-1], builders.MPP)
    monkeypatch.delattr(LocalCopies, "copy_of")
    scan_id = rig.upload(path, *sorted((tmp_path / "a").iterdir()))
    rig.drain()
    cells = sorted((cell["x_px"], cell["y_px"]) for cell in rig.scan(scan_id)["cells"])
    assert np.abs(np.subtract(cells, [(700, 1536), (2200, 300)])).max() <= 3
    assert_same_as_analyze(rig.scan(scan_id), path)


@pytest.mark.parametrize(("dialect", "is_one_task"), [("sqlite", False), ("postgres", True)], indirect=["dialect"])
def test_files_that_only_openslide_reads_are_downloaded_by_one_task(rig, planted, tmp_path, is_one_task):
    path = builders.vms(tmp_path / "a.vms", planted)
    scan_id = rig.upload(path, tmp_path / "a.jpg", tmp_path / "a_map.jpg")
    assert (rig.drain(Queue.TILER) == 1) == is_one_task  # a folder's slide costs no download, so its bands are shared
    rig.drain()
    assert rig.scan(scan_id)["ds_cells"] == 2
    assert_same_as_analyze(rig.scan(scan_id), path)


def test_damage_where_no_candidate_is_read(rig, tiny_unstained, tmp_path):
    path = builders.zero_segment(shutil.copyfile(tiny_unstained, tmp_path / "slide.ndpi"), 0)
    scan_id = rig.upload(path)
    rig.drain()
    assert "damaged" in rig.scan(scan_id)["reasons"]
    assert_same_as_analyze(rig.scan(scan_id), path)


def test_a_slide_that_is_no_dual_stain_sends_nothing_to_inference(rig, planted, tmp_path):
    path = builders.ndpi(tmp_path / "dark.ndpi", 255 - planted)
    scan_id = rig.upload(path)
    rig.drain()
    assert (rig.scan(scan_id)["reasons"], rig.woken[Queue.INFERENCE]) == (["not_dual_stain"], 0)
    assert_same_as_analyze(rig.scan(scan_id), path)


def test_options_and_candidates_in_several_objects(rig, small_positive, monkeypatch):
    monkeypatch.setattr(stages, "_OBJECT_BYTES", 1)
    options = {"exhaustive": True, "specimen": "anal", "mpp": 0.47}
    scan_id = rig.upload(small_positive[0], options=options)
    rig.drain()
    assert rig.woken[Queue.INFERENCE] > rig.woken[Queue.TILER]
    assert_same_as_analyze(rig.scan(scan_id), small_positive[0], **options)


def test_a_hit_in_the_audit_brings_an_exhaustive_pass(rig, simulated, monkeypatch):
    path, _ = simulated(diameter_mm=1.5, cells=400, ds_cells=60)
    monkeypatch.setattr(screen, "_darkest_without_chromogen", lambda *_: np.zeros(256, np.uint8))
    scan_id = rig.upload(path)
    rig.drain()
    assert rig.scan(scan_id)["exhaustive"]
    assert rig.scan(scan_id)["screen_missed_cells"] > 0
    assert_same_as_analyze(rig.scan(scan_id), path)


@cluster_only
def test_a_slide_is_downloaded_about_once_and_leaves_no_candidates(rig, simulated, emulator, cloud):
    path, _ = simulated()
    rig.upload(path)
    emulator.reset_stats()
    rig.drain()
    assert emulator.stats().traffic(cloud.bucket, "download").bytes_out < 1.05 * path.stat().st_size
    assert 0 < len(rig.work.names(CANDIDATES)) <= rig.woken[Queue.TILER]
    rig.reconciler.delete_spent_candidates()
    assert (rig.work.names(CANDIDATES), rig.tasks()) == ([], [])


@given(arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40), st.sampled_from([3, 8]))))
def test_pixels_are_packed_without_loss(pixels):
    assert np.array_equal(unpack(pack(pixels)), pixels)


def test_large_noise_is_packed_without_loss():
    pixels = np.random.default_rng(0).integers(0, 256, (600, 40_000, 3), np.uint8)  # its sums pass 2^31
    assert np.array_equal(unpack(pack(pixels)), pixels)
