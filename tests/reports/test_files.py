import csv
import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import openslide
import pytest
from google.protobuf import json_format

import cytotriage
from cytotriage.detection.result import Cause, UnreadArea
from cytotriage.reports.slide import annotations
from cytotriage.reports.slide.output_folder import ReportFolder
from cytotriage.v1.result_pb2 import SlideResult
from tests import planting
from tests.slides import builders


def write_reports(slides, out):
    return list(cytotriage.analyze_batch(slides, out=out))


def table(out):
    with (out / "cytotriage-results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_json_is_exactly_what_the_schema_describes(simulated, tmp_path):
    path, _ = simulated(diameter_mm=1.5, cells=400, ds_cells=5, thick_groups=1)
    write_reports([path, tmp_path / "missing.svs"], tmp_path)
    result, refusal = ((tmp_path / f"{name}.result.json").read_text() for name in ("slide.ndpi", "missing.svs"))
    options = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
    assert json_format.MessageToDict(json_format.Parse(result, SlideResult()), **options) == json.loads(result)
    assert all(json.loads(result)[name] for name in ("cells", "candidates", "thick_groups"))
    parsed = json_format.Parse(refusal, SlideResult())
    assert (parsed.error.reason, parsed.HasField("call")) == ("not_found", False)


def test_ndpa_marks_lead_back_to_the_cell_by_openslides_numbers(tmp_path):
    pixels = planting.planes([planting.cell(2200, 300)])[0]
    path = builders.ndpi(tmp_path / "s.ndpi", pixels, mpp=0.46, centre_offset_nm=(4_000_000, -900_000))
    write_reports(path, tmp_path)
    circle = ElementTree.parse(tmp_path / "s.ndpi.ndpa").find("ndpviewstate/annotation")
    properties = openslide.OpenSlide(path).properties
    for axis, expected_px in ("x", 2200), ("y", 300):
        from_centre_nm = int(circle.findtext(axis)) - int(properties[f"hamamatsu.{axis.upper()}OffsetFromSlideCentre"])
        at_px = from_centre_nm / 1000 / float(properties[f"openslide.mpp-{axis}"]) + len(pixels) / 2
        assert at_px == pytest.approx(expected_px, abs=4)


def test_geojson_is_relative_to_the_scanned_bounds_as_qupath_expects(small_positive):
    result = cytotriage.analyze(small_positive[0])
    shifted = replace(result, slide=replace(result.slide, bounds=result.slide.bounds._replace(x=100, y=40)))
    features = json.loads(annotations.geojson(shifted))["features"]
    cells = [feature for feature in features if feature["properties"]["classification"]["name"] == "DS cell"]
    assert len({feature["id"] for feature in features}) == len(features)
    for feature, cell in zip(cells, result.cells, strict=True):
        (ring,) = feature["geometry"]["coordinates"]
        assert ring[0] == ring[-1]
        assert np.mean(ring[1:], axis=0) == pytest.approx((cell.x_px - 100, cell.y_px - 40), abs=0.1)


def test_annotations_go_round_each_unread_area_and_give_its_cause(small_positive):
    areas = UnreadArea(900, 800, 1000, Cause.BLURRED, shows_chromogen=True), UnreadArea(900, 800, 100, Cause.DARK)
    result = replace(cytotriage.analyze(small_positive[0]), thick_groups=(), unread_areas=areas)
    large, small = json.loads(annotations.geojson(result))["features"][-2:]
    assert large["id"] != small["id"]
    assert large["properties"]["name"] == "Unread area 1: out of focus, shows brown or red"
    assert large["properties"]["classification"]["name"] == "Unread area"
    ring = np.array(large["geometry"]["coordinates"][0])
    assert np.hypot(*(ring - (900, 800)).T) * result.slide.mpp == pytest.approx(530, abs=0.1)
    views = ElementTree.fromstring(annotations.ndpa(result)).findall("ndpviewstate")[-2:]
    assert [[view.findtext(tag) for tag in ("title", "details", "lens", "annotation/radius")] for view in views] == [
        ["Unread area 1", "out of focus, shows brown or red", "5", "530000"],
        ["Unread area 2", "covered", "40", "80000"],
    ]


def test_the_table_counts_unread_areas_and_leaves_them_blank_for_an_earlier_release(small_positive, tmp_path):
    result = replace(cytotriage.analyze(small_positive[0]), unread_areas=(UnreadArea(9, 9, 100, Cause.UNSTAINED),))
    stored = {"file": "a.ndpi", **replace(result, qc=replace(result.qc, unstained_fraction=0.25)).to_json()}
    (tmp_path / "a.result.json").write_text(json.dumps(stored))
    del stored["unread_areas"], stored["qc"]["unstained_fraction"], stored["qc"]["places_to_view"]
    (tmp_path / "b.result.json").write_text(json.dumps(stored))
    ReportFolder(tmp_path).write_table()
    assert [(row["unread_areas"], row["unstained_fraction"]) for row in table(tmp_path)] == [("1", "0.25"), ("", "")]


def test_the_table_keeps_earlier_runs_and_names_stay_text(small_positive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.ndpi", 'é 宫颈 #1 100%, "a".ndpi']
    for name in [*names, names[0]]:
        write_reports(shutil.copy(small_positive[0], name), tmp_path / "out")
    rows = table(tmp_path / "out")
    assert [row["file"] for row in rows] == ["'=1+1.ndpi", names[1]]
    assert all(row["call"] == "positive" and (tmp_path / "out" / row["report"].lstrip("'")).exists() for row in rows)


def test_slides_of_one_name_and_rescans_never_replace_each_others_reports(small_positive, simulated, tmp_path):
    blank = simulated(diameter_mm=0.5, cells=0)[0]
    for folder in "ab":
        (tmp_path / folder).mkdir()
        shutil.copy(small_positive[0], tmp_path / folder)
    write_reports([tmp_path / "a", tmp_path / "b"], tmp_path / "out")
    write_reports(shutil.copy(blank, tmp_path / "a"), tmp_path / "out")
    assert sorted(row["call"] for row in table(tmp_path / "out")) == ["positive", "positive", "unsatisfactory"]


def test_a_persons_own_annotations_are_not_overwritten(small_positive, tmp_path):
    path = shutil.copy(small_positive[0], tmp_path)
    write_reports(path, tmp_path)
    (tmp_path / "slide.ndpi.ndpa").write_text("<annotations>mine</annotations>")
    assert [each.is_resumed for each in write_reports(path, tmp_path)] == [True]
    list(cytotriage.analyze_batch(path, out=tmp_path, force=True))
    assert (tmp_path / "slide.ndpi.ndpa").read_text() == "<annotations>mine</annotations>"
    assert (tmp_path / "slide.ndpi-2.ndpa").exists()
