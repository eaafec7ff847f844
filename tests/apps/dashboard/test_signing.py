"""Several readers, several scans, and blinded reading."""

import re

import pytest
from playwright.sync_api import expect

from tests.apps.dashboard.lab import Lab, new_accession


@pytest.fixture
def strict_lab(tmp_path):
    with Lab(tmp_path, "--reread-share=1", "--countersign-positives") as lab:
        yield lab


def sign(reader, title, call_key, comment=None):
    reader.open_dialog("s", title)
    reader.press(call_key)
    if comment:
        reader.dialog.get_by_label("Comment").fill(comment)
    reader.button("Sign").click()


def test_two_reviewers_get_one_signature_and_one_clear_conflict(lab, signed_in):
    case, first, second = lab.add_case(ds_cells=2), signed_in(lab), signed_in(lab)
    with first.page.expect_response("**/ClaimCase"):
        first.open_case(case)
    second.scan_barcode(case.accession[:-1])
    expect(second.page.locator("tr", has_text=case.accession)).to_contain_text(first.name)
    second.open_case(case)
    second.sees(f"{first.name} is reading this case")
    second.open_dialog("s", "Sign")
    expect(second.dialog.get_by_role("radio", name="Unsatisfactory")).to_be_disabled()
    second.close_dialog()

    with first.page.expect_response("**/ReleaseCase"):
        first.press("l")
    second.open_dialog("s", "Sign")
    first.open_case(case)
    first.judge("c")
    sign(first, "Sign", "p")
    expect(first.page.locator(".report .result")).to_contain_text("Dual-stained cells confirmed1")
    second.expect_errors("409")
    second.press("u", "Control+Enter")
    expect(second.dialog).to_contain_text(f"{first.name} has signed this case")
    second.check_accessibility()
    second.press("Enter")
    second.sees(f"Signed Positive by {first.name}")
    expect(second.tiles.first).to_contain_text(f"{first.name}: confirmed")
    assert len(lab.admin.case(case)["signatures"]) == 1


def test_a_second_reading_and_a_countersignature(strict_lab, signed_in):
    case = strict_lab.add_case(ds_cells=2)
    first, second, pathologist = (signed_in(strict_lab, role) for role in ("reviewer", "reviewer", "pathologist"))
    first.open_case(case)
    first.reject_all_cells()
    sign(first, "Sign", "n", "Adequate on the glass")
    first.sees("It is held for a second reading")

    second.press("n")
    second.wait_for_case(case.accession)
    assert not re.search(f"Negative|{first.name}", second.page.inner_text("main"))
    second.judge("c")
    sign(second, "Sign second reading", "p")
    second.sees("It waits for a pathologist")

    pathologist.press("n")
    pathologist.wait_for_case(case.accession)
    sign(pathologist, "Countersign", "p")
    signatures = [f"Signed by {first.name}", f"Read again by {second.name}", f"Countersigned by {pathologist.name}"]
    expect(pathologist.page.locator(".report section", has_text="Signatures").locator("p")).to_contain_text(signatures)


def test_a_rescan_does_not_hide_a_positive(lab, signed_in):
    case, reader = lab.add_case(ds_cells=3), signed_in(lab)
    lab.admin.sign(case, "unsatisfactory", action="rescan")
    reader.open_case(case)
    lab.add_case(case.accession)
    reader.open_dialog("s", "Not signed")
    reader.press("Enter")
    reader.sees("This case has 2 scans")
    reader.sees("An earlier report stands")
    shown = reader.page.locator(".scan-tabs [aria-current]")
    expect(shown).to_contain_text("Positive")
    reader.press("t")
    expect(shown).to_contain_text("Scan 2")
    reader.sees("Scan 1 is POSITIVE")
    reader.wait_for_gallery()
    reader.check_accessibility()
    reader.press("p")
    reader.sees("has been opened again")
    reader.press("Escape")
    reader.wait_for_case(case.accession)

    reader.open_dialog("d", "Details")
    reader.button("Move to another case").click()
    reader.type(new_accession())
    reader.dialog.get_by_label("Make a new case").check()
    reader.dialog.get_by_label("Reason").fill("The wrong glass was scanned")
    reader.button("Assign").click()
    expect(reader.page.locator(".case-header")).to_contain_text("Unsatisfactory")
    expect(shown).to_have_count(0)


def test_the_cells_that_verify_the_stains_are_shown_before_signing_unless_blinded(lab, signed_in):
    case, reader = lab.add_case(single_stain_fraction=0.3), signed_in(lab)
    lab.add_case(case.accession, single_stain_fraction=0.3, failed_stain="red")
    reader.open_case(case)
    beside_slide = reader.page.locator(".assurance .stain")
    expect(beside_slide).to_have_text(["Brown: Check for brown cytoplasm.", "Red: No cell verifies this stain."])
    expect(beside_slide.locator("img")).to_have_count(6)
    reader.open_dialog("s", "Sign")
    first_scan = reader.dialog.locator(".stain-examples", has_text="of scan 1")
    expect(first_scan).to_contain_text("Red: Check for a red nucleus.")
    expect(first_scan.locator("img")).to_have_count(12)
    for picture in reader.page.locator(".stain img").all():
        expect(picture).not_to_have_js_property("naturalWidth", 0)
    reader.check_accessibility()
    reader.close_dialog()

    reader.page.get_by_role("switch", name="Blinded").click()
    expect(reader.page.locator(".assurance")).not_to_contain_text("Brown")
    reader.open_dialog("s", "Sign")
    expect(reader.page.locator(".stain-examples")).to_have_count(0)


def test_blinded_mode_shows_no_call_and_no_score(lab, signed_in):
    case, reader = lab.add_case(ds_cells=3), signed_in(lab)
    lab.add_case(case.accession, ds_cells=1)
    opinion = re.compile(r"positive|negative|unsatisfactory|threshold|borderline|\b[01]\.\d\d\b", re.IGNORECASE)
    reader.open_case(case)
    assert opinion.search(reader.page.inner_text("main"))
    switch = reader.page.get_by_role("switch", name="Blinded")
    switch.click()
    expect(switch).to_be_checked()
    reader.wait_for_case(case.accession)
    assert not opinion.search(reader.page.inner_text("main"))
    assert not reader.page.locator("[data-call], .score").count()
    reader.check_accessibility()

    reader.press("l")
    row = reader.page.locator("tr", has_text=case.accession)
    expect(row).to_be_visible()
    assert not opinion.search(row.inner_text())
    assert "machine call" not in reader.page.inner_text("main").lower()
