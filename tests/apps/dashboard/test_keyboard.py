"""A working day without a mouse."""

import re

import pytest
from playwright.sync_api import expect

from tests.apps.dashboard.lab import Case, Lab, new_accession, write_slide

# From within the page, since on a busy machine the driver types no faster than a hand.
_SMALL_LETTERS = """() => {
  for (const key of "cu") document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  document.execCommand("insertText", false, "u");
}"""


@pytest.fixture
def own_lab(tmp_path):
    with Lab(tmp_path, "--reread-share=0") as lab:
        yield lab


def test_from_the_watched_folder_to_an_amended_report(own_lab, signed_in):
    reader = signed_in(own_lab)
    page, accession = reader.page, new_accession()
    slide = write_slide(own_lab.folder / "first.ndpi", ds_cells=4, planes=3, thick_groups=1, barcode=accession)
    slide.rename(own_lab.watched / f"{accession}.ndpi")
    expect(page.locator("tr", has_text=accession)).to_contain_text("To read")
    following = own_lab.add_case(ds_cells=2)
    reader.check_accessibility()

    reader.scan_barcode(accession)
    reader.wait_for_case(accession)
    case, api = Case(int(page.url.split("/")[-1]), accession), own_lab.client(reader.name)
    expect(page.get_by_alt_text("The slide's label")).to_be_visible()
    expect(page.locator(".assurance")).to_contain_text("accuracy on real dual-stain slides is unknown")
    expect(page.locator("[data-section=below]")).to_contain_text("Threshold")
    reader.judge("c", "x", "u", "c")
    reader.press("z")
    expect(reader.current).to_have_attribute("data-verdict", "")
    reader.check_accessibility()
    reader.open_dialog("?", "Keys")
    reader.check_accessibility()
    reader.close_dialog()

    reader.press("j", "[", "[")
    expect(page.locator(".scale-bar")).to_contain_text("µm")
    reader.press("]")
    expect(reader.current.locator("img")).to_have_attribute("src", re.compile("plane=1"))
    expect(page.locator(".planes output")).to_have_text("0 µm")
    reader.press("a", "ArrowRight", "Enter")
    expect(reader.current).to_have_attribute("data-kind", "added")
    expect(reader.save_state).to_have_text("Saved")
    *found, added = api.findings(case)
    found = [finding for finding in found if finding["kind"] == "cell"]
    assert [finding["verdict"] for finding in found[:4]] == ["confirmed", "rejected", "unsure", ""]
    assert (added["kind"], added["plane"], added["y_px"]) == ("added", 1, found[3]["y_px"])
    assert 5 < added["x_px"] - found[3]["x_px"] < 30

    reader.open_dialog("s", f"Sign {accession}")
    expect(reader.dialog.get_by_role("radio", name="Negative")).to_be_disabled()
    reader.press("p", "Enter")
    reader.check_accessibility()
    assert not api.case(case)["signatures"]
    reader.press("Control+Enter")
    reader.sees(f"{accession} is signed positive")
    reader.wait_for_case(following.accession)

    reader.scan_barcode(accession)
    reader.wait_for_case(accession)
    reader.open_dialog("d", "Details")
    reader.check_accessibility()
    reader.close_dialog()
    reader.open_dialog("s", "Amend")
    reader.press("u", "Control+Enter")
    reader.sees("Give the reason for the amendment")
    reader.type("The control slide failed")
    reader.check_accessibility()
    reader.press("Tab", "Tab", "ArrowDown", "ArrowDown")
    reader.tab_to(reader.button("Sign"))
    reader.press("Enter")
    report = page.locator(".report")
    for text in accession, "Amended report", "Unsatisfactory", "Restain requested", "The control slide failed":
        expect(report).to_contain_text(text)

    reader.tab_to(page.get_by_role("link", name="Report 1"))
    reader.press("Enter")
    expect(report).to_contain_text("Dual-stained cells confirmed2")
    reader.check_accessibility()
    page.emulate_media(media="print")
    expect(page.locator("#top-bar")).to_be_hidden()
    reader.sees("Superseded")
    expect(report.locator(".notice")).to_contain_text("research use")


def test_a_barcode_scanned_on_a_case_gives_no_verdict_and_opens_no_other_patient(lab, signed_in):
    case, reader = lab.add_case(f"CUX-{new_accession()}", ds_cells=3), signed_in(lab)
    reader.open_case(case)
    reader.scan_barcode(f"{case.accession}-1")
    reader.sees("The barcode matches this case")
    reader.page.evaluate(_SMALL_LETTERS)
    reader.scan_barcode(case.accession[2:].lower())
    expect(reader.page.get_by_role("searchbox")).to_have_value("")
    reader.wait_for_case(case.accession)
    reader.scan_barcode(f"{case.accession}7")
    reader.sees("No case matches")
    assert not lab.client(reader.name).verdicts(case)


def test_a_negative_needs_every_group_seen_and_every_cell_rejected(lab, signed_in):
    case, reader = lab.add_case(ds_cells=2, thick_groups=2), signed_in(lab)
    api = lab.client(reader.name)
    places = [finding for finding in api.findings(case) if finding["cause"]]
    assert any(place["kind"] == "group" for place in places)
    reader.open_case(case)
    reader.open_dialog("s", "Sign")
    expect(reader.dialog).to_contain_text("thick group")
    expect(reader.dialog).to_contain_text("above the threshold")
    reader.close_dialog()

    reader.press("r", "z")
    expect(reader.save_state).to_have_text("Saved")
    assert "rejected" not in api.verdicts(case).values()
    reader.reject_all_cells()
    order = [finding["id"] for finding in api.findings(case)]
    for place in places:
        reader.press("End", *["ArrowLeft"] * (len(order) - 1 - order.index(place["id"])))
        expect(reader.page.locator(f"#finding-{place['id']}")).to_have_attribute("data-verdict", "viewed")
    reader.open_dialog("s", "Sign")
    reader.press("n", "Control+Enter")
    reader.sees("This call needs a comment")
    reader.type("Adequate on the glass")
    reader.press("Control+Enter")
    reader.sees("is signed negative")
