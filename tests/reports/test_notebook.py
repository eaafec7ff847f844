"""The Python API's results in a notebook: their text, their HTML, their pictures and their data frames."""

import base64
import pickle
import pydoc
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import simplejpeg
from bs4 import BeautifulSoup

import cytotriage
from cytotriage.reports.slide.page import report_page
from cytotriage.slides import open_slide
from tests import planting
from tests.reports.test_files import table
from tests.reports.test_page import page  # noqa: F401
from tests.slides import builders
from tests.slides.test_label_pictures import difference

COHORT = {"case id": ["C1", "C2", "C3", "C4"], "biopsy": ["CIN3", "normal", "bad", "CIN1"], "pap": [1, 0, 0, None]}


@pytest.fixture(scope="module")
def pixels():
    return planting.planes([planting.cell(300, 300)])[0][:768, :768]


@pytest.fixture(scope="module")
def result(small_positive):
    return cytotriage.analyze(small_positive[0])


def test_dir_lists_the_api_and_help_shows_it():
    assert dir(cytotriage) == sorted(cytotriage.__all__)
    assert all(getattr(cytotriage, name) for name in dir(cytotriage))
    assert "accession_pattern" in pydoc.render_doc(cytotriage.analyze_batch)


def test_a_result_prints_its_call_and_reasons_in_a_line(result):
    assert isinstance(result, cytotriage.SlideResult) and pickle.loads(pickle.dumps(result)) == result
    assert repr(result).startswith(f"<POSITIVE: {result.ds_cells} dual-stained cells;") and len(repr(result)) < 150
    assert repr(replace(result, cells=())).startswith("<UNSATISFACTORY") and "too_few_cells" in repr(result)


def test_a_crop_is_the_slides_own_pixels_around_the_cell(pixels, tmp_path):
    result = cytotriage.analyze(builders.ndpi(tmp_path / "s.ndpi", pixels, mpp=0.46))
    ((cell,), (row,)) = result.cells, result.to_pandas().itertuples()
    around = pixels[cell.y_px - 50 : cell.y_px + 50, cell.x_px - 50 : cell.x_px + 50]
    assert difference(np.asarray(result.crop(cell, side_um=46)), around) < 3
    assert result.crop(row) == result.crop(cell)
    assert result.to_polars().rows() == [(cell.x_px, cell.y_px, cell.z_um, cell.score)]
    assert replace(result, cells=()).to_pandas().columns.tolist() == ["x_px", "y_px", "z_um", "score"]


def test_a_rescan_is_never_shown_under_the_earlier_call(pixels, tmp_path, caplog):
    result = cytotriage.analyze(path := builders.ndpi(tmp_path / "s.ndpi", pixels, mpp=0.46))
    shutil.copy(path, tmp_path / "copy").replace(path)
    assert "<img" in result._repr_html_()
    builders.ndpi(path, pixels[::-1].copy(), mpp=0.46)
    with pytest.raises(cytotriage.RefusedError, match="has changed"):
        result.crop(result.cells[0])
    assert result._repr_html_() is None and "has changed" in caplog.text
    path.unlink()
    assert result._repr_html_() is None


def test_a_resumed_result_draws_the_same_map(result):
    def drawn(each):
        with open_slide(result.path) as slide:
            image = BeautifulSoup(report_page("s", each, slide, inline=True), "html.parser").image
        jpeg = base64.b64decode(image.attrs.pop("href").partition(",")[2])
        return image.attrs, simplejpeg.decode_jpeg(jpeg)

    (place, picture), (read_place, read_picture) = drawn(result), drawn(replace(result, overview=None))
    shifted = [np.roll(read_picture, step, axis) for step in (-1, 1) for axis in (0, 1)]
    assert place == read_place  # the two are resampled differently, so they are compared by their alignment
    assert difference(picture, read_picture) < 0.6 * min(difference(picture, each) for each in shifted)


def test_an_inline_view_and_the_notebook_keep_their_own_styles(page, result, tmp_path):  # noqa: F811
    named = replace(result, path=shutil.copy(result.path, tmp_path / "<i>s.ndpi"))
    host = "<style>.output, .output td { color: #fff; background: #000 }</style><h1 id=own>A</h1><div class=output>"
    page.set_content(f"<!doctype html>{host}{named._repr_html_()}")

    def style(selector, name):
        return page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{name}")

    assert (page.inner_text(".output h1"), page.inner_text(".call strong")) == ("<i>s.ndpi", "POSITIVE")
    assert page.locator(".gallery.cell img").count() == page.locator("circle.cell").count() == result.ds_cells
    assert (style("#own", "fontSize"), style(".output h1", "fontSize")) == ("32px", "20px")
    assert (style("td", "color"), style("td", "backgroundColor")) == ("rgb(29, 34, 40)", "rgba(0, 0, 0, 0)")
    assert page.locator("a[href]").count() == 0  # with two results in a notebook, a link would lead to the other's cell


def test_a_batch_is_a_frame_of_every_slide_however_far_it_was_iterated(pixels, tmp_path):
    (tmp_path / "scans").mkdir()
    builders.ndpi(tmp_path / "scans/C1.ndpi", pixels, mpp=0.46)
    (tmp_path / "scans/C2.ndpi").write_bytes(b"")
    batch = cytotriage.analyze_batch(tmp_path / "scans", out=tmp_path / "out")
    assert next(batch).result.crop and len(repr(batch)) < 100
    frame = batch.to_polars()
    assert frame["call", "ds_cells", "error"].rows() == [("positive", 1, None), (None, None, "empty_file")]
    assert frame.columns == [name for name in table(tmp_path / "out")[0] if name != "report"]
    for results in frame, batch.to_pandas():
        cohort = pd.DataFrame({"accession": ["C1", "C2"], "y": [1, 0]})
        study = cytotriage.study_accuracy(cohort, "y", ["call"], results=[results])
        assert study.merged.to_columns()["call_missing"] == [None, "refused"]


def test_an_interrupted_batch_gives_no_frame(pixels, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    batch = cytotriage.analyze_batch(builders.ndpi(tmp_path / "s.ndpi", pixels, mpp=0.46), progress=interrupt)
    with pytest.raises(KeyboardInterrupt):
        batch.to_pandas()
    with pytest.raises(cytotriage.RefusedError, match="was stopped"):
        batch.to_pandas()


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_study_takes_frames_and_gives_them(library):
    recode = library.DataFrame({"column": ["biopsy"], "value": ["bad"], "new_value": ["CIN3"]})
    study = cytotriage.study_accuracy(library.DataFrame(COHORT), "biopsy", ["pap"], recode=recode)
    assert study.to_polars()["test", "patients", "sensitivity", "ppv"].rows() == [("pap", 3, 0.5, 1)]
    assert study.tables["table-1"].to_pandas()["specificity"].tolist() == [1]
    assert isinstance(study, cytotriage.Study) and repr(study).startswith("<Study of 1 test for 'CIN3+': 4 patients")


def test_a_study_shows_its_figures_and_a_score_alone_has_no_table_2():
    study = cytotriage.study_accuracy(pl.DataFrame({"y": [1, 1, 0, 0], "x": [0.9, 0.4, 0.5, 0.1]}), "y", ["x"])
    assert "AUC 0.75" in study.figures["roc"].svg and study.figures["roc"].svg in study._repr_html_()
    assert "<html" not in study._repr_html_() and study.tables["table-2"]._repr_html_() is None
