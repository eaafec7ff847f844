import base64
import re
import shutil
import struct
from dataclasses import replace

import numpy as np
import pytest
import simplejpeg
import tifffile
from PIL import ImageCms

import cytotriage
from cytotriage.detection.result import Cause, ThickGroup, UnreadArea
from cytotriage.reports.pictures import crop_jpeg
from cytotriage.reports.slide.page import report_page
from cytotriage.slides import open_slide
from tests import planting


@pytest.fixture
def page(browser):
    with browser.new_page() as opened:
        yield opened


def open_report(page, slide, out):
    (outcome,) = cytotriage.analyze_batch(slide, out=out)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    (report,) = out.glob("*.html")
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return outcome.result


def test_a_positive_report_shows_its_cells_and_the_map_leads_to_them(page, small_positive, tmp_path):
    name = "<img src=x onerror=alert(1)> & co.ndpi"
    result = open_report(page, shutil.copy(small_positive[0], tmp_path / name), tmp_path)
    assert page.inner_text("h1") == name
    assert page.inner_text(".call strong") == "POSITIVE"
    assert page.locator(".gallery.cell img").count() == result.ds_cells
    assert "No real dual-stain slide" in page.inner_text("body")
    page.locator("circle.cell").last.click()
    assert f"x {result.cells[-1].x_px}, y {result.cells[-1].y_px}" in page.inner_text("figure:target")


def test_a_negative_report_shows_the_best_candidates_and_thick_groups(page, simulated, tmp_path):
    result = open_report(page, simulated(thick_groups=3, bubbles=2)[0], tmp_path)
    assert page.inner_text(".call strong") == "NEGATIVE"
    assert "3 thick groups" in page.inner_text(".call")
    assert page.locator(".gallery.candidate img").count() >= 10
    assert page.locator(".gallery.place img[alt^='Thick group']").count() == 3
    assert page.locator(".gallery.place img").count() == 3 + len(result.unread_areas)


def show_with_places(page, path, groups, areas):
    result = cytotriage.analyze(path)
    qc = replace(result.qc, min_squamous_cells=0, places_to_view=len(groups) + len(areas))
    result = replace(result, cells=(), thick_groups=groups, unread_areas=areas, qc=qc)
    with open_slide(path) as slide:
        page.set_content(report_page("slide", result, slide))
    return result


def test_a_report_shows_each_place_whole_with_its_cause_and_marks_it_at_its_size(page, small_positive):
    areas = (
        UnreadArea(900, 900, 200, Cause.BLURRED, shows_chromogen=True),
        UnreadArea(2000, 2000, 1000, Cause.UNSTAINED),
        UnreadArea(-100, 1500, 300, Cause.MISSING),
        UnreadArea(2600, 700, 120, Cause.BLURRED),
    )
    result = show_with_places(page, small_positive[0], (ThickGroup(700, 2400, 400),), areas)
    assert (
        "1 thick group and 4 unread areas (2 out of focus, 1 poorly stained, 1 not scanned), 1 with brown or red: "
        "view each before signing a negative"
    ) in page.inner_text(".call")
    assert [caption.splitlines()[0] for caption in page.locator(".place figcaption").all_inner_texts()] == [
        "Unread area 1 out of focus, shows brown or red",
        "Unread area 2 poorly stained",
        "Thick group 1 too thick",
        "Unread area 3 not scanned",
        "Unread area 4 out of focus",
    ]
    mark = page.locator("a[href='#place-2'] circle")
    assert float(mark.get_attribute("r")) == pytest.approx(500 / result.slide.mpp, abs=1)
    with open_slide(small_positive[0]) as slide:
        whole = base64.b64encode(crop_jpeg(slide, 2000, 2000, 0, 1088)).decode()
    assert page.get_attribute("#place-2 img", "src").endswith(whole)


def test_a_report_pictures_a_hundred_places_and_says_when_there_are_more(page, small_positive):
    areas = tuple(UnreadArea(500 + 10 * each, 1000, 20, Cause.DARK) for each in range(101))
    show_with_places(page, small_positive[0], (), areas)
    assert [page.locator(each).count() for each in (".gallery.place img", "circle.place")] == [100, 101]
    assert "the first 100 of 101" in page.inner_text("body")
    assert "101" in page.locator("tr.fault", has_text="Places to view").inner_text()


def test_a_report_shows_the_cells_that_verify_a_stain_and_says_when_none_does(page, simulated, tmp_path):
    slide, _ = simulated(diameter_mm=0.9, cells=110, single_stain_fraction=0.6, failed_stain="red")
    result = open_report(page, slide, tmp_path)
    assert [page.locator(f".gallery.{stain} img").count() for stain in ("brown", "red")] == [6, 0]
    assert f"x {result.brown_examples[0].x_px}, y {result.brown_examples[0].y_px}" in page.inner_text("#brown-1")
    assert "Check that each cell has brown cytoplasm." in page.inner_text("body")
    assert "Red (Ki-67): No cell verifies this stain." in page.inner_text("body")


def test_an_icc_profile_changes_the_gallery_once_and_never_the_scores(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red, blue = srgb.index(b"rXYZ"), srgb.index(b"bXYZ")
    swapping = bytearray(srgb)
    struct.pack_into("4s", swapping, red, b"bXYZ")
    struct.pack_into("4s", swapping, blue, b"rXYZ")
    pixels = planting.planes([planting.cell(600, 600)])[0]
    results, nuclei = [], []
    for name, profile in ("plain.tif", None), ("profiled.tif", bytes(swapping)):
        tifffile.imwrite(tmp_path / name, pixels, tile=(256, 256), iccprofile=profile)
        results += [
            outcome.result.cells for outcome in cytotriage.analyze_batch(tmp_path / name, mpp=0.46, out=tmp_path)
        ]
        crop = re.search(r'<img src="data:image/jpeg;base64,([^"]+)', (tmp_path / f"{name}.html").read_text())[1]
        nuclei.append(simplejpeg.decode_jpeg(base64.b64decode(crop))[92:100, 92:100].mean(axis=(0, 1)))
    assert results[0] == results[1]
    assert nuclei[0][0] > nuclei[0][2] + 20
    assert np.abs(nuclei[0] - nuclei[1][::-1]).max() < 5
