"""The cells that verify the two stains: which are chosen, and who is shown them."""

import base64
import random

import pytest

import cytotriage
from cytotriage.admin.export.rows import _result as exported
from cytotriage.cases.db.case_tables import Queue
from cytotriage.detection.chromogens import Detection, clearest
from tests.apps.api.lab import result_of
from tests.cases.staining.test_runs import upload
from tests.cases.staining.test_slides import SMALL
from tests.pipeline.conftest import embedded_only
from tests.pipeline.rig import final_result

LISTS = "brown_examples", "red_examples"


def test_the_clearest_single_stained_cells_come_first_in_any_order():
    def cell(x, brown, red=0.0, dual=0.0):
        return Detection(x, 0, 0, dual, red, brown, 1.0, True)

    alone = [cell(9, 0.99), cell(1, 0.95), cell(2, 0.95), cell(0, 0.91)]
    mixed = [cell(3, 1.0, red=0.1, dual=0.9), cell(4, 0.999, red=0.8), cell(5, 0.92, red=1.0, dual=0.9)]
    for seed in range(10):
        assert clearest(random.Random(seed).sample(alone + mixed, 7), "brown", 0.5) == alone + mixed[:2]
    assert [each.x for each in clearest([mixed[2], cell(7, 0.0, red=0.9)], "red", 0.5)] == [7, 5]


def test_each_example_is_a_cell_with_that_stain_alone(simulated):
    path, truth = simulated(**SMALL, ds_cells=3)
    found = cytotriage.analyze(path)
    for examples, has_red in (found.brown_examples, False), (found.red_examples, True):
        scores = [each.score for each in examples]
        assert (len(scores), scores) == (6, sorted(scores, reverse=True))
        for each in examples:
            nearest = min(truth.stained_cells, key=lambda at: abs(at.x_px - each.x_px) + abs(at.y_px - each.y_px))
            assert (nearest.kind.has_brown, nearest.kind.has_red) == (not has_red, has_red)


def stored(lab, **lists):
    """Without `lists`, as an earlier release stored it."""
    scan_id = upload(lab, "A")
    result = {name: value for name, value in result_of(lab.slide).items() if name not in LISTS} | lists
    lab.rig.commit(lab.rig.claim(Queue.TILER), final_result(result))
    return lab.case_id(scan_id), result


@embedded_only
def test_a_reader_can_picture_the_examples_unless_blinded(lab):
    cell = {"x_px": 300, "y_px": 200, "z_um": 0.0, "score": 0.95}
    case_id, result = stored(lab, brown_examples=[cell], red_examples=[cell | {"x_px": 400}])
    reader, blinded = lab.user("reader"), lab.user("other", "reviewer", "blinded")
    (scan,) = reader.case(case_id)["scans"]
    for name, x_px in zip(LISTS, (300, 400), strict=True):
        (example,) = scan["analysis"][name]
        place = {field: example[field] for field in ("analysis_id", "x_px", "y_px", "plane")}
        assert place == {"analysis_id": scan["analysis"]["id"], "x_px": x_px, "y_px": 200, "plane": 0}
        assert base64.b64decode(reader.GetCrop(**place)["jpeg"]).startswith(b"\xff\xd8")
        assert reader.GetResult(analysis_id=place["analysis_id"])["result"][name] == result[name]
        assert exported(result)[name] == result[name]

    report_id = reader.sign(case_id, "negative")["report_id"]
    assert all(reader.GetReport(report_id=report_id)["report"]["scans"][0]["analysis"][name] for name in LISTS)
    for seen in (
        blinded.case(case_id)["scans"][0],
        blinded.GetScan(scan_id=scan["id"])["scan"],
        blinded.GetReport(report_id=report_id)["report"]["scans"][0],
    ):
        assert [seen["analysis"][name] for name in LISTS] == [[], []]


@embedded_only
@pytest.mark.parametrize("name", LISTS)
def test_a_result_of_an_earlier_release_opens_without_them(lab, name):
    case_id, result = stored(lab)
    reader = lab.user("reader")
    analysis = reader.case(case_id)["scans"][0]["analysis"]
    assert analysis[name] == reader.GetResult(analysis_id=analysis["id"])["result"][name] == []
    assert name not in exported(result)
    assert reader.sign(case_id, "negative")["status"] == "signed"
