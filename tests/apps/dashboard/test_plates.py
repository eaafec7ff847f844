"""From a plate's export to a signed report."""

from playwright.sync_api import expect

from tests.apps.api.plates import export
from tests.apps.dashboard.lab import MARKER, new_accession
from tests.apps.dashboard.test_worklist import MARKUP, drop


def score(reader, text, name=f"{MARKER}.txt"):
    reader.visit("/plates")
    expect(reader.page.locator("h1")).to_have_text("Methylation plates")
    drop(reader, name, text.encode())
    expect(reader.dialog).to_contain_text("SIMULATED")
    reader.button("Score").click()


def test_a_plate_is_seen_attached_signed_and_withdrawn(lab, signed_in):
    reader, case = signed_in(lab), lab.add_case(f"DEMO-{new_accession()}", ds_cells=2)
    page, alone = reader.page, f"DEMO-{new_accession()}"
    score(reader, export({case.accession: "negative", alone: "positive", MARKUP: "invalid"}))
    rows = page.locator(".samples tbody tr")
    expect(rows).to_contain_text(["Negative", "No case", MARKUP])
    expect(page.locator(".well-map td [data-well=positive]")).to_have_count(8)
    reader.sees("1 positive result on no case yet.")
    reader.check_accessibility()
    assert not lab.admin.case(case)["methylation"]
    reader.button("Choose all as self-collected").click()
    reader.button("Attach 2 results").click()
    reader.dialog.get_by_label("as self-collected").check()
    reader.check_accessibility()
    reader.button("Attach").click()
    reader.sees("2 of 3 samples")
    plate_address = page.url

    rows.get_by_role("link", name=alone).click()
    reader.sees("No slide: Self-collected")
    reader.check_accessibility()
    reader.open_dialog("s", "Sign")
    expect(reader.dialog.locator("[value=negative]")).to_be_disabled()
    reader.press("p")
    reader.button("Sign").click()
    report = page.locator(".report")
    expect(report.locator(".result strong")).to_have_text("Methylation positive")
    expect(report.locator(".result")).to_contain_text("Simulated.By methylation alone")
    expect(report).not_to_contain_text("Ki-67")
    reader.check_accessibility()

    reader.open_case(case)
    expect(page.locator(".case-header dd")).to_contain_text(["Positive 2 cells", "NegativeSimulated 0.0"])
    reader.judge("c")
    reader.open_dialog("s", "Sign")
    reader.press("p")
    reader.button("Sign").click()
    expect(report.locator(".result strong")).to_have_text("Positive")
    expect(report).to_contain_text("Methylation resultNegative (simulated)")
    report_address = page.url

    page.goto(plate_address)
    reader.button("Withdraw all").click()
    reader.type("The wrong plate\n")
    reader.sees("0 of 3 samples")
    page.goto(report_address)
    expect(report).to_contain_text("opened again")
    expect(report).to_contain_text("Methylation resultNegative (simulated)")
    expect(report).not_to_contain_text("Withdrawn")
    reader.open_case(case)
    reader.open_dialog("y", "Methylation")
    expect(reader.dialog).to_contain_text("The wrong plate")
    reader.check_accessibility()


def test_a_bad_file_and_a_failed_plate_say_so_and_blinded_mode_shows_neither(lab, signed_in):
    reader = signed_in(lab)
    reader.expect_errors("400")
    score(reader, "patient,age\n1,40\n", "orders.csv")
    expect(reader.dialog.locator("[role=alert]")).to_contain_text("rders.csv")
    reader.dialog.locator("summary").click()
    reader.check_accessibility()
    reader.close_dialog()
    score(reader, export({f"DEMO-{new_accession()}": "negative"}, contaminated=True))
    expect(reader.page.locator(".banner.danger").first).to_be_visible()
    expect(reader.page.locator(".samples tbody tr")).to_contain_text("No call")
    expect(reader.page.locator(".well-map td [data-well=failed]")).to_have_count(8)
    expect(reader.button("Attach 0 results")).to_be_disabled()
    reader.page.get_by_role("switch").click()
    reader.sees("Leave blinded mode first.")
