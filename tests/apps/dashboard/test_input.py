"""Keys, clicks and barcodes land where they were meant to, on any size of screen."""

import pytest
from playwright.sync_api import expect

# From within the page, since on a busy machine the driver types no faster than a hand.
_SCAN = """(text) => {
  for (const key of [...text, "Enter"]) {
    const event = new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true });
    if (!document.activeElement.dispatchEvent(event)) continue;
    if (key === "Enter") document.activeElement.form.requestSubmit();
    else document.execCommand("insertText", false, key);
  }
}"""
_CUT_OFF = """(selector) => [...document.querySelectorAll(selector)].filter((element) => {
  const frame = (element.closest(".toolbar") ?? document.body).getBoundingClientRect();
  const box = element.getBoundingClientRect();
  return box.right > frame.right + 1 || element.scrollWidth > element.clientWidth + 1;
}).map((element) => element.textContent)"""


@pytest.fixture(scope="module")
def case(lab):
    """Shared, since each reader has verdicts of their own."""
    return lab.add_case(ds_cells=4, planes=3)


@pytest.fixture
def reader(lab, case, signed_in):
    reader = signed_in(lab)
    yield reader
    lab.client(reader.name).call("CaseService/ReleaseCase", case_id=case.id)


def saved(reader, case):
    """Leaves out the places that were viewed in passing."""
    expect(reader.save_state).to_have_text("Saved")
    return {
        key: verdict for key, verdict in reader.lab.client(reader.name).verdicts(case).items() if verdict != "viewed"
    }


def test_a_double_click_acts_once_and_a_mouse_can_take_anything_back(case, reader):
    reader.open_case(case)
    reader.button("Confirm").dblclick(delay=50)
    assert saved(reader, case) == {"c1": "confirmed"}
    reader.button("Reject rest").dblclick(delay=100)
    assert len(saved(reader, case)) > 1
    reader.button("Undo").click()
    assert saved(reader, case) == {"c1": "confirmed"}

    reader.tiles.first.scroll_into_view_if_needed()
    reader.page.locator("#finding-c1").dblclick()
    reader.button("Add cell").click()
    reader.page.locator(".viewer").click()
    reader.sees("That cell is confirmed already")
    reader.page.locator(".viewer").click(position={"x": 60, "y": 150})
    expect(reader.current).to_have_attribute("data-kind", "added")
    for tile in reader.current, reader.page.locator("#finding-c1"):
        expect(tile).to_have_attribute("data-picture", "shown")
        tile.click()
        reader.button("Clear").click()
        reader.page.locator(".gallery").evaluate("gallery => gallery.scrollTo(0, 0)")
    assert not saved(reader, case)


def test_a_letter_that_comes_before_the_dialog_is_for_the_dialog(case, reader):
    reader.open_case(case)
    reader.judge("c")
    reader.press("ArrowLeft")
    held = []
    reader.context.route("**/GetCase", lambda route: held.append(route))
    with reader.page.expect_request("**/GetCase"):
        reader.press("s")
    reader.press("n", "u", "Control+Enter")
    reader.context.unroute("**/GetCase")
    expect(reader.dialog.get_by_role("radio", name="Unsatisfactory")).to_be_checked()
    assert (saved(reader, case), reader.lab.admin.case(case)["signatures"]) == ({"c1": "confirmed"}, [])


def test_a_barcode_and_the_shortcuts_work_whatever_has_the_focus(case, reader):
    page = reader.page
    page.locator("main select").first.focus()
    reader.scan_barcode(case.accession)
    reader.wait_for_case(case.accession)

    slider = page.get_by_role("slider")
    slider.focus()
    reader.judge("c")
    reader.press("Home")
    expect(slider).to_have_value("0")
    reader.press("Escape")
    expect(page.locator(".gallery")).to_be_focused()
    assert saved(reader, case) == {"c1": "confirmed"}

    reader.press("l", "0", "1", "3")
    expect(page.get_by_role("searchbox")).to_have_value("013")
    page.wait_for_timeout(600)  # to pick up the scanner
    page.evaluate(_SCAN, case.accession)
    reader.wait_for_case(case.accession)


def test_a_barcode_chooses_no_call(case, reader):
    reader.open_case(case)
    reader.judge("c")
    reader.open_dialog("s", "Sign")
    reader.press("p")
    expect(reader.dialog.get_by_role("radio", name="Positive")).to_be_checked()
    reader.page.evaluate(_SCAN, "u26-0123")
    expect(reader.dialog.get_by_role("radio", checked=True)).to_have_count(0)
    expect(reader.dialog.locator(".draft")).to_be_empty()


def test_no_cell_is_rejected_below_the_edge_of_a_small_screen(case, reader):
    reader.page.set_viewport_size({"width": 390, "height": 700})
    reader.open_case(case)
    in_view = "tiles => tiles.filter(tile => tile.getBoundingClientRect().bottom < innerHeight + 45).length"
    count = reader.tiles.evaluate_all(in_view)
    reader.press("r")
    assert 0 < len(saved(reader, case)) <= count


def test_the_slide_comes_back_after_an_outage(case, reader):
    reader.expect_errors("net::ERR_|Tile .* failed")
    reader.context.route(tiles := "**/images/*/*/*/*.jpg", lambda route: route.abort())
    reader.open_case(case)
    reader.sees("Part of the slide did not load")
    with reader.page.expect_response(tiles):
        reader.context.unroute(tiles)
    expect(reader.page.locator(".viewer-problem")).to_be_empty()


@pytest.mark.parametrize("width_px", [1024, 390])
def test_nothing_is_cut_off_on_a_narrow_screen(lab, case, signed_in, width_px):
    reader = signed_in(lab, "pathologist", "admin")
    reader.open_case(case)
    reader.judge("c", "u", "x")
    reader.page.set_viewport_size({"width": width_px, "height": 768})
    assert not reader.page.evaluate(_CUT_OFF, "#top-bar > *, .case-header > *, .case-header dd, .toolbar > *")
    reader.page.reload()
    reader.wait_for_gallery()
    expect(reader.page.locator(".case h1")).to_be_in_viewport()
    reader.visit("/tally")
    reader.sees(case.accession)
    assert not reader.page.evaluate(_CUT_OFF, ".step, .title-row > *")
    assert not reader.page.evaluate(
        "[...document.querySelectorAll('.missing td')].some((cell) => cell.scrollWidth > cell.clientWidth)"
    )
