"""A set from its making to its report, in a browser."""

import pytest
from playwright.sync_api import expect

from tests.apps.dashboard.lab import MARKER, Lab


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path, "--reread-share=0") as started:
        yield started


def start_reading(reader):
    reader.page.reload()
    reader.page.get_by_role("link", name="Sets").click()
    reader.page.get_by_role("link", name="2 to read").click()


def wait_for_slide(reader, heading):
    expect(reader.page.locator(".case h1")).to_have_text(heading)
    reader.wait_for_gallery()
    expect(reader.page.locator(".viewer")).to_have_attribute("aria-busy", "false")
    assert MARKER not in reader.page.content()


def give_call(reader, key):
    reader.open_dialog("s", "Your call")
    reader.press(key, "Control+Enter")


def test_two_people_read_a_set_with_and_without_help(lab, signed_in):
    positive, negative = lab.add_case(ds_cells=3, diameter_mm=0.8, cells=80), lab.add_case(diameter_mm=0.8, cells=80)
    head, anna, ben = signed_in(lab, "pathologist"), signed_in(lab), signed_in(lab)
    head.page.get_by_role("link", name="Sets").click()
    head.button("Make a set").click()
    head.dialog.get_by_label("Name").first.fill("Validation <2027>")
    head.dialog.get_by_label("Key").select_option("glass")
    table = f"Accession;Glass\n{positive.accession};pos\n{negative.accession};neg\n".encode()
    head.dialog.get_by_label("Or a table").set_input_files(
        {"name": "glass.csv", "mimeType": "text/csv", "buffer": table}
    )
    head.check_accessibility()
    head.button("Make the set").click()
    head.sees("It has 1 positive, 1 negative, 0 unsatisfactory.")
    head.close_dialog()
    for reader, way in (anna, "assisted"), (ben, "unassisted"):
        head.button("Invite a reader").click()
        head.dialog.locator("select").first.select_option(reader.name)
        head.dialog.locator("select").last.select_option(way)
        head.button("Invite").click()
        head.sees(f"{reader.name}, {way}")

    start_reading(anna)
    for heading in "1 of 2", "2 of 2":
        wait_for_slide(anna, heading)
        if is_positive := anna.page.locator(".case-header [data-call=positive]").count():
            anna.judge("c")
            expect(anna.save_state).to_have_text("Saved")
            anna.page.reload()
            anna.sees("1 confirmed")
        give_call(anna, "p" if is_positive else "u")
    anna.sees("You have read every slide")
    anna.sees("once the set is closed")

    start_reading(ben)
    wait_for_slide(ben, "1 of 2")
    expect(ben.tiles).to_have_count(0)
    assert "Machine call" not in ben.page.inner_text("main")
    ben.press("+", "f", "f", "a", "Enter")
    expect(ben.current).to_have_attribute("data-picture", "shown")
    ben.check_accessibility()
    ben.open_dialog("s", "Your call")
    expect(ben.dialog.get_by_label("Negative")).to_be_disabled()
    ben.close_dialog()
    ben.press("z")
    give_call(ben, "n")
    wait_for_slide(ben, "2 of 2")
    give_call(ben, "n")
    ben.sees("You have read every slide")
    assert not [each for each in anna.addresses | ben.addresses if "/images/" in each or "GetLabel" in each]

    head.page.reload()
    expect(head.page.locator(".differs")).to_have_count(2)
    head.check_accessibility()
    head.button("Close the set").click()
    head.button("Close the set").click()
    head.sees("Closed 20")
    with head.context.expect_page() as opened:
        head.page.get_by_role("link", name="Report").click()
    report = opened.value
    expect(report.locator("h1")).to_have_text("Validation <2027>")
    expect(report.locator("h2").first).to_have_css("color", "rgb(22, 64, 110)")
    expect(report.locator("tbody tr").first).to_contain_text(f"{anna.name}, assisted 2 50.0")
    assert MARKER not in report.content()
    assert all(
        each["total_s"] > 0.2 for each in lab.admin.call("ReadingSetService/GetReadingSetReport", set_id=1)["times"]
    )

    ben.page.reload()
    ben.page.locator("td:has(.differs) a").click()
    ben.sees("Above the threshold")
    expect(ben.button("Confirm")).to_have_count(0)
    assert lab.client(anna.name).verdicts(positive) == {}
