import base64
import re
import shutil
import struct

import numpy as np
import pytest
import simplejpeg
import tifffile
from PIL import ImageCms
from playwright.sync_api import sync_playwright

import cytotriage
from tests import planting


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"]).new_page()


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
    open_report(page, simulated(thick_groups=3, bubbles=2)[0], tmp_path)
    assert page.inner_text(".call strong") == "NEGATIVE"
    assert "3 stained groups too thick" in page.inner_text(".call")
    assert page.locator(".gallery.candidate img").count() >= 10
    assert page.locator(".gallery.group img").count() == 3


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
