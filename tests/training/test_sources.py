import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cytotriage
from cytotriage.reports import annotations
from cytotriage.slides import Box, open_slide
from cytotriage.training.examples import Example, split_by_patient
from cytotriage.training.marks import Cutter
from cytotriage.training.patients import Key, Seen
from cytotriage.training.sources import read_sources


def read(tmp_path, *paths, observers=(), mpp=None, for_tiles=False):
    return read_sources(paths, observers, mpp, Cutter(tmp_path / "cut", for_tiles), lambda _: None)


def labels(found):
    return {example.path.stem: (example.patient, example.is_positive) for example in found.examples}


def picture(path, mode="RGB", colour=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, (32, 32), colour).save(path)
    return path


def test_folders_give_each_tile_its_patient_and_label(tmp_path):
    picture(tmp_path / "Positive/batch 1/é1_a.PNG", "RGBA", (0, 0, 0, 0))
    picture(tmp_path / "negative/p2_b_c.jpg")
    for junk in "._p2_b.png", "notes.txt":
        (tmp_path / "negative" / junk).write_text("x")
    found = read(tmp_path, tmp_path, mpp=0.23)
    assert labels(found) == {"é1_a": ("é1", True), "p2_b_c": ("p2", False)}
    assert found.notes == ["Files left out because they are not pictures: 1."]
    assert np.array_equal(found.examples[0].pixels(), np.full((16, 16, 3), 255))
    picture(tmp_path / "negative/17.png")
    with pytest.raises(cytotriage.RefusedError, match=r"17\.png names no patient"):
        read(tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("text"), "is not a tile"),
        (lambda path: picture(path, "L"), "8-bit colour"),
        (lambda path: path.write_bytes(picture(path).read_bytes()[:-30]), "is damaged"),
    ],
)
def test_a_bad_picture_is_refused_by_name(tmp_path, spoil, cause):
    spoil(path := tmp_path / "p_1.png")
    with pytest.raises(cytotriage.RefusedError, match=rf"p_1\.png .*{cause}"):
        Example("p", True, path).pixels()


@pytest.mark.parametrize(
    "table",
    [
        "tile,patient,observer 1,observer 2,observer 3\n"
        "t/a.png,P1,1,1,0\nt/b.png,P1,0,0,0\nt/c.png,P2,1,0,\nt/d.png,P2,1,1,1",
        "Round 2\n\nFile;Patient ID;Reader_A;Reader_B;Reader_C\n"
        "t\\a.png;p1;DS+;pos;DS-\nt\\b.png;p1;not DS;NEG;no\n;;;;\n"
        "t\\c.png;p2;Dual stain;negative;unsure\nt\\d.png;p2;yes;TRUE;+",
        "tile,patient,observer,label\n"
        + "\n".join(
            f"t/{tile}.png,{patient},{observer},{label}"
            for tile, patient, votes in [("a", "P1", "110"), ("b", "P1", "000"), ("c", "P2", "10"), ("d", "P2", "111")]
            for observer, label in zip("xyz", votes, strict=False)
        ),
    ],
)
def test_observers_give_a_consensus_and_their_agreement(tmp_path, table):
    for name in "abcd":
        picture(tmp_path / f"t/{name}.png")
    (tmp_path / "labels.csv").write_text(table)
    found = read(tmp_path, tmp_path / "labels.csv")
    assert labels(found) == {"a": ("P1", True), "b": ("P1", False), "d": ("P2", True)}
    assert found.notes[:2] == [
        "Observers were unanimous on 2 of 4 tiles.",
        "Observers 1 and 2 agree on 75.0% of 4 tiles; kappa 0.50.",
    ]
    assert found.notes[-1] == "Tiles left out for want of a majority: 1."


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.png,P1,maybe so", "line 2.*is not a label"),
        ("gone.png,P1,1", "line 2.*is no file"),
        ("a.png,,1", "names no patient"),
        ("a.png,P1,1\na.png,P1,0", "line 3.*another label"),
        ("a.png,P1,1\na.png,P2,1", "line 3.*another patient"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, rows, cause):
    picture(tmp_path / "a.png")
    (tmp_path / "labels.csv").write_text(f"tile,patient,label\n{rows}")
    with pytest.raises(cytotriage.RefusedError, match=cause):
        read(tmp_path, tmp_path / "labels.csv")


@pytest.fixture
def slide(small_positive, tmp_path):
    return Path(shutil.copy(small_positive[0], tmp_path / "P7_scan.ndpi"))


@pytest.mark.parametrize(
    ("name", "write"), [("P7_scan.geojson", annotations.geojson), ("P7_scan.ndpi.ndpa", annotations.ndpa)]
)
def test_a_viewers_annotations_give_pictures_of_the_marked_cells(slide, tmp_path, name, write):
    result = cytotriage.analyze(slide)
    (tmp_path / name).write_text(
        write(result).replace("Candidate 1<", "Not DS<").replace('"name": "Candidate"', '"name": "Negative"', 1)
    )
    examples = read(tmp_path, tmp_path).examples
    with open_slide(slide) as opened:
        boxes = [Box(cell.x_px - 128, cell.y_px - 128, 256, 256) for cell in (*result.cells, result.candidates[0])]
        middles = [region.pixels[96:160, 96:160].tobytes() for region in opened.read(boxes)]
    cut = {example.pixels()[96:160, 96:160].tobytes(): example.is_positive for example in examples}
    assert cut == dict.fromkeys(middles[:-1], True) | {middles[-1]: False}
    assert {example.patient for example in examples} == {"P7"}


def feature(name, kind, coordinates):
    return {"geometry": {"type": kind, "coordinates": coordinates}, "properties": {"classification": {"name": name}}}


def square(left, top, side):
    return [[[left, top], [left + side, top], [left + side, top + side], [left, top + side], [left, top]]]


def test_no_negative_tile_shows_a_cell_that_was_marked_positive_or_unsure(slide, tmp_path):
    features = [
        feature("Positive", "Point", [100, 100]),
        feature("Ignore*", "Point", [500, 500]),
        feature("Negative", "MultiPoint", [[300, 100], [2000, 2000]]),
        feature("Negative", "Polygon", square(0, 0, 768)),
    ]
    slide.with_suffix(".geojson").write_text(json.dumps(features))
    examples = read(tmp_path, slide.with_suffix(".geojson"), for_tiles=True).examples
    assert sorted((each.is_positive, len(each.pixels())) for each in examples) == [
        (False, 384),
        (False, 384),
        (False, 704),
        (True, 704),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([feature("Tumor", "Point", [9, 9])], "'Tumor' is not a label"),
        ([feature("Positive", "Point", [9e6, 9])], "outside the slide"),
        ([feature("Positive", "Polygon", square(0, 0, 900))], "larger than a tile"),
        ([feature("Negative", "Polygon", [[[0, 0], [900, 0], [0, 900], [0, 0]]])], "by a rectangle"),
        ([feature("Positive", "Polygon", [[]])], "not a viewer's"),
        ({"a": 1}, "not a viewer's"),
    ],
)
def test_bad_annotations_are_refused_by_name(slide, tmp_path, content, cause):
    slide.with_suffix(".geojson").write_text(json.dumps(content))
    with pytest.raises(cytotriage.RefusedError, match=rf"P7_scan\.geojson.*{cause}"):
        read(tmp_path, slide.with_suffix(".geojson"))


@given(
    st.lists(st.tuples(st.integers(0, 30), st.sampled_from(["P{}", "p-{}", "P{:04}"]), st.booleans())),
    st.integers(0, 99),
)
def test_no_patient_is_both_trained_and_checked_on(rows, seed):
    rows += [(patient, "P{}", label) for patient in (40, 41) for label in (False, True)]
    examples = [Example(spelling.format(number), label, Path(str(number))) for number, spelling, label in rows]
    training, held_out = split_by_patient(examples, seed)
    assert len(training) + len(held_out) == len(examples)
    assert not {each.path for each in training} & {each.path for each in held_out}
    assert {each.is_positive for each in training} == {each.is_positive for each in held_out} == {False, True}


def test_one_patient_cannot_be_split():
    with pytest.raises(cytotriage.RefusedError, match="at least two patients"):
        split_by_patient([Example("P1", label, Path()) for label in (False, True)], 0)


def test_seen_patients_are_recognised_only_with_the_key(tmp_path):
    ours, theirs = Key.at(tmp_path / "ours"), Key.at(tmp_path / "theirs")
    seen = Seen({}).add(ours, ["MRN-007"])
    assert [seen.includes(Key.at(tmp_path / "ours"), name) for name in ("mrn 7", "MRN-70")] == [True, False]
    assert not seen.includes(theirs, "MRN-007")
    assert b"MRN" not in seen.files["seen.json"]
    assert (tmp_path / "ours").stat().st_mode & 0o077 == 0
