"""Thick groups and unread areas, as a reviewer meets them."""

import math
import re

import pytest
from playwright.sync_api import expect

from cytotriage.cases.db.case_tables import Analysis
from cytotriage.cases.db.database import Database
from cytotriage.reports.slide.places import CAUSES
from cytotriage.runtime.settings import DataFolder
from tests.apps.api.lab import area

AREAS = [
    area(2200, 2000, 1000, "blurred", shows_chromogen=True),
    area(1200, 3000, 500, "blurred"),
    area(3300, 1300, 250, "dark"),
    area(3000, 3400, 120, "missing"),
]
GROUP = {"x_px": 1300, "y_px": 1200, "diameter_um": 150.0, "shows_chromogen": True}
IN_ORDER = ["u1", "g1", "u2", "u3", "u4"]

# The width of all that is drawn over the slide in the places' violet, in screen pixels.
_OUTLINE_WIDTH = """() => {
  const canvas = document.querySelector("canvas.markers");
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const columns = [];
  for (let at = 0; at < data.length; at += 4)
    if (data[at + 3] > 200 && data[at + 2] - data[at + 1] > 60) columns.push((at / 4) % width);
  return Math.max(...columns) - Math.min(...columns);
}"""


def case_with(lab, areas, groups=(), reasons=()):
    """Returns a case with no DS cell, whose stored result has just these places."""
    case = lab.add_case(diameter_mm=2, cells=700, ds_cells=0, thick_groups=0)
    analysis_id = lab.admin.case(case)["scans"][0]["analysis"]["id"]
    database = Database(DataFolder(lab.folder / "data").database)
    with database.writing() as session:
        analysis = session.get_one(Analysis, analysis_id)
        qc = analysis.result["qc"] | {"places_to_view": len(areas) + len(groups), "unstained_fraction": 0.06}
        changes = {"unread_areas": areas, "thick_groups": list(groups), "qc": qc, "cells": [], "ds_cells": 0}
        analysis.result = analysis.result | changes | {"reasons": [*analysis.result["reasons"], *reasons]}
    database.close()
    return case


def viewer_um_per_px(page):
    length, unit = page.inner_text(".scale-bar").split()
    return float(length) * (1000 if unit == "mm" else 1) / page.locator(".scale-bar").bounding_box()["width"]


def view_next_place(reader, finding_id):
    reader.press("g")
    expect(reader.current).to_have_id(f"finding-{finding_id}")
    expect(reader.current).to_have_attribute("data-verdict", "viewed")


def test_each_place_is_shown_whole_with_its_cause_and_must_be_viewed_before_a_negative(lab, signed_in):
    case, reader = case_with(lab, AREAS, [GROUP]), signed_in(lab)
    page, api = reader.page, lab.client(reader.name)
    page.clock.install()
    reader.open_case(case)
    expect(reader.current).to_have_id("finding-u1")
    page.clock.run_for(2000)
    expect(page.locator(".tally")).to_contain_text("5 places to view")  # opening the case is not viewing
    reader.check_accessibility()
    reader.open_dialog("s", "Sign")
    expect(reader.dialog).to_contain_text("View 1 thick group and 4 unread areas first.")
    expect(reader.dialog.get_by_role("radio", name="Negative")).to_be_disabled()
    reader.close_dialog()

    findings = {each["id"]: each for each in api.findings(case)}
    for place in map(findings.get, IN_ORDER):
        view_next_place(reader, place["id"])
        expect(reader.current).to_contain_text(CAUSES[place["cause"]])
        assert ("Brown or red" in reader.current.inner_text()) == place["shows_chromogen"]
        picture = reader.current.locator("img")
        side_um = int(re.search(r"side_um=(\d+)", picture.get_attribute("src"))[1])
        assert place["diameter_um"] < side_um < 2.2 * picture.bounding_box()["width"]
    reader.press("g")
    reader.sees("Every place has been viewed")
    reader.open_dialog("s", "Sign")
    reader.press("n", "Control+Enter")
    reader.sees("This call needs a comment")
    reader.type("Adequate on the glass")
    reader.press("Control+Enter")
    reader.sees("is signed negative")


def test_viewing_a_poorly_stained_area_does_not_allow_a_negative(lab, signed_in):
    case, reader = case_with(lab, [area(1200, 3000, 500, "unstained")]), signed_in(lab)
    reader.open_case(case)
    view_next_place(reader, "u1")
    expect(reader.current).to_contain_text(CAUSES["unstained"])
    reader.open_dialog("s", "Sign")
    expect(reader.dialog).to_contain_text("A stain did not reach part of the slide. Ask for a restain.")
    expect(reader.dialog.get_by_role("radio", name="Negative")).to_be_disabled()


def test_the_slide_shows_a_chosen_area_at_its_size_and_takes_a_cell_inside_it(lab, signed_in):
    case, reader = case_with(lab, AREAS[:1]), signed_in(lab)
    page, api = reader.page, lab.client(reader.name)
    reader.open_case(case)
    expect(page.locator(".viewer")).to_have_attribute("aria-busy", "false")
    assert page.evaluate(_OUTLINE_WIDTH) == pytest.approx(1000 / viewer_um_per_px(page), abs=4)

    reader.current.click()
    expect(reader.current).to_have_attribute("data-verdict", "viewed")
    viewer, outline = (page.locator(name).bounding_box() for name in (".viewer", ".cursor"))
    assert 0.85 * viewer["height"] < 1000 / viewer_um_per_px(page) < viewer["height"]
    assert viewer["y"] <= outline["y"] <= viewer["y"] + viewer["height"] - outline["height"]

    page.locator(".viewer").dblclick(position={"x": viewer["width"] / 2 + 60, "y": viewer["height"] / 2})
    expect(page.locator(".scale-bar")).to_have_text("100 µm")
    reader.press("a")
    page.locator(".viewer").click()
    expect(reader.current).to_have_attribute("data-kind", "added")
    expect(reader.save_state).to_have_text("Saved")
    expect(page.locator(".scale-bar")).to_have_text("100 µm")
    added = api.findings(case)[-1]
    assert added["verdict"] == "confirmed"
    assert 0 < math.dist((added["x_px"], added["y_px"]), (2200, 2000)) * 0.46 < 500

    page.locator(".tile[data-kind=cell]").last.click()
    expect(page.locator(".scale-bar")).to_have_text("50 µm")


def test_the_largest_area_can_be_viewed_blinded_in_a_short_window(lab, signed_in):
    case, reader = case_with(lab, AREAS[:2]), signed_in(lab, "reviewer", "blinded")
    reader.page.set_viewport_size({"width": 1280, "height": 560})
    reader.open_case(case)
    expect(reader.current).to_have_id("finding-c1")
    for finding_id in "u1", "u2":
        view_next_place(reader, finding_id)
    reader.press("ArrowLeft", "ArrowLeft")
    expect(reader.current).to_have_attribute("data-kind", "cell")


def test_a_thousand_places_are_a_fault_and_the_gallery_reaches_the_last(lab, signed_in):
    areas = [area(700 + 100 * (each % 32), 700 + 100 * (each // 32), 40, "dark") for each in range(1000)]
    case, reader = case_with(lab, areas, reasons=["too_many_unread_areas"]), signed_in(lab)
    reader.open_case(case)
    reader.sees("1,000 places to view")
    reader.sees("1,000 places could not be read")
    expect(reader.page.locator(".quality .fault", has_text="Places to view")).to_contain_text("1,000")
    expect(reader.page.locator(".quality div", has_text="Poorly stained")).to_contain_text("6%")
    reader.press("End")
    expect(reader.current).to_have_id("finding-u1000")
    expect(reader.current).to_have_attribute("data-verdict", "viewed")
    assert reader.tiles.count() < 50
