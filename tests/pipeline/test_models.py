import pytest

from cytotriage.cases import users
from cytotriage.cases.db.case_tables import Analysis, Queue
from cytotriage.cases.review import findings
from cytotriage.detection.geometry import tile_around
from cytotriage.detection.models import cpu
from cytotriage.pipeline.models import load_locked, publish_models
from tests.detection.bundles import shipped_with, tile_bundle
from tests.pipeline.rig import assert_same_as_analyze


def test_each_preparation_has_its_model_and_a_tile_network_fills_the_gallery(
    rig, small_positive, a_task_a_band, tmp_path, monkeypatch
):
    path = small_positive[0]
    tiles = tile_bundle(tmp_path / "tiles", preparations=["surepath"])
    cells = shipped_with(tmp_path / "cells", preparations=["thinprep"])
    publish_models(load_locked([tiles, cells]), rig.work, rig.database)
    rig.stages[Queue.INFERENCE].load_current(rig.database)
    scan_id = rig.upload(path)
    rig.drain()
    assert (rig.scan(scan_id)["state"], rig.scan(scan_id)["error"]["reason"]) == ("refused", "bad_model")
    for preparation, model in ("thinprep", cells), ("surepath", tiles):
        rig.retry(scan_id, preparation=preparation)
        with monkeypatch.context() as patch:
            patch.delattr(cpu, "_session")  # a service that is ready has loaded every network
            rig.drain()
        assert_same_as_analyze(rig.scan(scan_id), path, model=model)
    with rig.database.writing() as session:
        person = users.Person.of(users.set_user(session, "test", "reader", ["reviewer"]))
        gallery = findings.gallery(session, session.get(Analysis, 3), person, with_others=False)
    counted = [finding for finding in gallery if finding.above_threshold]
    assert len(counted) == rig.scan(scan_id)["positive_tiles"] > 5
    for each in counted:
        assert (each.tile.x_px, each.tile.y_px, each.tile.side_um) == pytest.approx(
            tile_around(each.x_px, each.y_px, 0.46)
        )
