import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cytotriage
from cytotriage.admin.verdicts import read_patients
from cytotriage.detection.result import UNEDITED_MARK, Cause, UnreadArea
from cytotriage.reports.slide import annotations
from cytotriage.slides import Box, open_slide
from cytotriage.training.examples import Example, split_by_patient
from cytotriage.training.marks import MarkCutter
from cytotriage.training.patients import PatientKey, SeenPatients
from cytotriage.training.sources import read_sources


def read(tmp_path, *paths, observers=(), mpp=None, for_tiles=False):
    return read_sources(paths, observers, mpp, MarkCutter(tmp_path / "cut", for_tiles), lambda _: None)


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


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("label", "Dual stain +", "Dual stain -"),
        ("label", "DS cell", "DS cell \u2013"),
        ("label", "+", "\u2013"),
        ("reader 1,reader 2,reader 3", "+,+,-", "+,-,-"),
        ("label,observers", "1,1", "0,1"),
        ("reader 1,reader 2,consensus", "1,0,1", "1,1,0"),
    ],
)
def test_no_spelling_turns_a_negative_tile_positive(tmp_path, header, first, second):
    for name in "ab":
        picture(tmp_path / f"{name}.png")
    (tmp_path / "t.csv").write_text(f"tile,Patient No.,{header}\na.png,P1,{first}\nb.png,P1,{second}", "utf-8")
    assert labels(read(tmp_path, tmp_path / "t.csv")) == {"a": ("P1", True), "b": ("P1", False)}


def test_a_listed_tile_is_never_a_patient_of_its_own(tmp_path):
    picture(tmp_path / "17.png")
    (tmp_path / "t.csv").write_text("tile,label\n17.png,1")
    with pytest.raises(cytotriage.RefusedError, match=r"17\.png names no patient"):
        read(tmp_path, tmp_path / "t.csv")


def test_an_accession_has_one_patient(tmp_path):
    (tmp_path / "t.csv").write_text("Accession No,MRN\nA1,007\na1,7\nA1,8")
    with pytest.raises(cytotriage.RefusedError, match=r"line 4.*another patient"):
        read_patients(tmp_path / "t.csv")


@pytest.fixture
def slide(small_positive, tmp_path):
    return Path(shutil.copy(small_positive[0], tmp_path / "P7_scan.ndpi"))


@pytest.mark.parametrize(
    ("name", "write"), [("P7_scan.geojson", annotations.geojson), ("P7_scan.ndpi.ndpa", annotations.ndpa)]
)
def test_a_viewers_annotations_give_pictures_of_the_marked_cells(slide, tmp_path, name, write):
    areas = UnreadArea(900, 900, 1000, Cause.BLURRED), UnreadArea(-50, 900, 300, Cause.MISSING)
    result = replace(cytotriage.analyze(slide), unread_areas=areas)
    (tmp_path / name).write_text(write(result))
    unedited = read(tmp_path, tmp_path)
    assert (unedited.examples, "the machine's calls" in unedited.notes[0]) == ([], True)
    saved = write(result).replace(UNEDITED_MARK, "")
    (tmp_path / name).write_text(
        saved.replace("Candidate 1<", "Not DS<").replace('"name": "Candidate"', '"name": "Negative"', 1)
    )
    examples = read(tmp_path, tmp_path).examples
    with open_slide(slide) as opened:
        boxes = [Box(cell.x_px - 128, cell.y_px - 128, 256, 256) for cell in (*result.cells, result.candidates[0])]
        middles = [region.pixels[96:160, 96:160].tobytes() for region in opened.read(boxes)]
    cut = {example.pixels()[96:160, 96:160].tobytes(): example.is_positive for example in examples}
    assert cut == dict.fromkeys(middles[:-1], True) | {middles[-1]: False}
    assert {example.patient for example in examples} == {"P7"}


def feature(name, kind, coordinates):
    named = {"names" if isinstance(name, list) else "name": name}
    return {"geometry": {"type": kind, "coordinates": coordinates}, "properties": {"classification": named}}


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
        (False, 764),
        (True, 764),
    ]


def test_a_negative_picture_keeps_to_its_rectangle_and_out_of_a_positive_one(slide, tmp_path):
    features = [
        feature("Positive", "Polygon", square(0, 0, 384)),
        feature("Negative", "Polygon", square(384, 0, 384)),
        feature("Negative", "Point", [100, 600]),
        feature("Negative", "Polygon", square(2000, 2000, 200)),
    ]
    slide.with_suffix(".geojson").write_text(json.dumps(features))
    examples = read(tmp_path, slide.with_suffix(".geojson"), for_tiles=True).examples
    sides = sorted((each.is_positive, len(each.pixels())) for each in examples)
    assert sides == [(False, 200), (False, 384), (True, 384)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([feature(["DS cell", "Negative"], "Point", [9, 9])], "'DS cell: Negative' is not a label"),
        ([feature("DS 0", "Point", [9, 9])], "'DS 0' is not a label"),
        ([feature("Negative", "Polygon", square(0, 0, 900) + square(400, 400, 50))], "by a rectangle"),
        ([feature("Negative", "LineString", [[0, 9], [900, 9]])], "by a rectangle"),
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


@pytest.mark.parametrize("seed", range(5))
def test_two_names_for_one_slide_or_accession_are_one_patient(seed):
    examples = [
        Example(patient, label, Path(str(number)), slide_sha256=sha256, accession=accession)
        for number in range(5)
        for label in (False, True)
        for patient, accession, sha256 in [
            (f"P{number}", f"C26/{number}", f"f{number}"),
            (f"C26-{number}", "", ""),
            (f"scan{number}", "", f"f{number}"),
        ]
    ]
    training, held_out = split_by_patient(examples, seed)
    assert not {each.path for each in training} & {each.path for each in held_out}


def test_one_patient_cannot_be_split():
    with pytest.raises(cytotriage.RefusedError, match="at least two patients"):
        split_by_patient([Example("P1", label, Path()) for label in (False, True)], 0)


def test_seen_patients_are_recognised_only_with_the_key(tmp_path):
    ours, theirs = PatientKey.at(tmp_path / "ours"), PatientKey.at(tmp_path / "theirs")
    seen = SeenPatients({}).add(ours, ["MRN-007"])
    assert [seen.includes(PatientKey.at(tmp_path / "ours"), name) for name in ("mrn 7", "MRN-70")] == [True, False]
    assert not seen.includes(theirs, "MRN-007")
    seen.add(ours, [ours.patient_pseudonym("P12", "A1"), ours.patient_pseudonym(None, "A2")])
    assert [seen.includes(ours, name) for name in ("p-012", "a2", "A3")] == [True, True, False]
    assert b"MRN" not in seen.files["seen.json"]
    assert (tmp_path / "ours").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("name", "positives"), [("DS", [True]), ("", [])])
def test_an_arrow_marks_its_tip_and_a_ruler_is_counted_as_left_out(slide, tmp_path, name, positives):
    def view(title, kind, inner):
        return f'<ndpviewstate><title>{title}</title><annotation type="{kind}">{inner}</annotation></ndpviewstate>'

    ends = "<x1>-90000</x1><y1>-90000</y1><x2>88000</x2><y2>88000</y2>"
    corners = "".join(f"<point><x>{x}</x><y>{y}</y></point>" for x, y in square(0, 0, 768 * 460)[0])
    views = view(name, "pointer", ends), view("DS", "linearmeasure", ends), view("negative", "freehand", corners)
    (path := tmp_path / f"{slide.name}.ndpa").write_text(f"<annotations>{''.join(views)}</annotations>")
    found = read(tmp_path, path, for_tiles=True)
    assert sorted(each.is_positive for each in found.examples) == [False, False, False, *positives]
    assert "as rulers do: 1." in found.notes[0]
