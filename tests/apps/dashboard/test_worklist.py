"""Getting slides and cases in, and the queues of what went wrong."""

import base64

import pytest
from playwright.sync_api import expect

from tests.apps.dashboard.lab import MARKER, Lab, new_accession, write_slide

MARKUP = "<img src=x onerror=alert(1)>"
FORMULA = '=HYPERLINK("x")'

_DROP = """([name, content]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(content), (byte) => byte.charCodeAt(0))], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture
def own_lab(tmp_path):
    with Lab(tmp_path) as lab:
        yield lab


def drop(reader, name, content):
    reader.page.evaluate(_DROP, [name, base64.b64encode(content).decode()])


def test_import_then_drop_a_slide_then_page_and_filter(own_lab, signed_in):
    reader, accessions = signed_in(own_lab), [new_accession() for _ in range(60)]
    page, rows = reader.page, reader.page.locator("tbody tr")
    reader.expect_errors("400")
    drop(reader, "orders.csv", b"patient,age\n1,40\n")
    expect(reader.dialog).to_contain_text("Nothing was imported")
    reader.close_dialog()

    sheet = "\n".join(["Accession;HPV", *(f"{accession};16" for accession in accessions)])
    with page.expect_file_chooser() as chooser:
        reader.press("i")
    chooser.value.set_files({"name": f"{MARKER}.csv", "mimeType": "text/csv", "buffer": sheet.encode()})
    expect(reader.dialog).to_contain_text("New cases60")
    reader.check_accessibility()
    assert not own_lab.admin.call("CaseService/ListCases")["cases"]
    reader.button("Import").click()
    page.get_by_role("link", name="Awaiting scan 60").click()
    expect(rows).to_have_count(50)
    reader.button("Next").click()
    expect(rows).to_have_count(10)

    drop(reader, f"{MARKER} é.ndpi", write_slide(own_lab.folder / "dropped.ndpi", ds_cells=3).read_bytes())
    reader.dialog.get_by_label("Accession").fill(accessions[0])
    reader.check_accessibility()
    reader.press("Enter")
    page.get_by_role("link", name="To read 1").click()
    expect(rows).to_contain_text([f"{accessions[0]}To read16Positive"])
    page.get_by_label("Machine call").select_option("negative")
    reader.sees("No cases here")
    page.get_by_label("Machine call").select_option("positive")
    expect(rows).to_have_count(1)
    page.locator("h1").click()
    reader.press("ArrowDown", "Enter")
    reader.wait_for_case(accessions[0])


def test_failed_and_unmatched_scans_say_why_and_can_be_put_right(lab, signed_in):
    reader, accession = signed_in(lab), new_accession()
    content = write_slide(lab.folder / "stray.ndpi", ds_cells=2, label=f"{MARKER} lot").read_bytes()
    lab.submit(content, f"{MARKER} stray.ndpi")
    reader.expect_errors("400")  # the cut file has no label
    (lab.watched / f"{MARKER} cut.ndpi").write_bytes(content[:5000])
    reader.page.get_by_role("link", name="could not be analysed").click()
    failed = reader.page.locator("tr", has_text="cut.ndpi")
    expect(failed).to_contain_text("Truncated")
    reader.check_accessibility()
    expect(failed.get_by_role("button", name="Retry")).to_have_count(0)

    reader.visit("/scans/unmatched")
    stray = reader.page.locator("tr", has_text="stray.ndpi")
    expect(stray.get_by_alt_text("The slide's label")).to_be_visible()
    reader.check_accessibility()
    stray.get_by_role("button", name="Assign").click()
    reader.type(accession)
    reader.sees("No case has this accession")
    reader.dialog.get_by_label("Make a new case").check()
    reader.check_accessibility()
    reader.press("Enter")
    expect(stray).to_have_count(0)

    failed.get_by_role("button", name="Dismiss").click()
    reader.type("A test file")
    reader.check_accessibility()
    reader.press("Enter")
    expect(reader.dialog).to_have_count(0)  # or it would take the barcode
    expect(failed).to_have_count(0)
    reader.scan_barcode(accession)
    reader.wait_for_case(accession)
    reader.open_dialog("d", "Details")
    reader.button("Analyse again").click()
    reader.check_accessibility()
    with reader.page.expect_response("**/RetryScan") as retry:
        reader.button("Analyse").click()
    assert retry.value.ok


def test_markup_and_formulas_stay_text(lab, signed_in):
    case = lab.add_case(f"={new_accession()}<b>", f"{FORMULA}{MARKUP}.ndpi", ds_cells=2, label=MARKUP)
    reader, comment = signed_in(lab, "reviewer", "admin"), f"{FORMULA} {MARKUP}"
    injected = reader.page.locator("img[src=x], bdi b")
    reader.sees(case.accession)
    reader.open_case(case)
    reader.sees(MARKUP)
    reader.open_dialog("s", case.accession)
    reader.press("u")
    reader.dialog.get_by_label("Comment").fill(comment)
    expect(injected).to_have_count(0)
    reader.button("Sign").click()
    for text in case.accession, comment, f"{FORMULA}{MARKUP}.ndpi":
        expect(reader.page.locator(".report")).to_contain_text(text)
    expect(injected).to_have_count(0)

    reader.visit("/audit")
    expect(reader.page.locator("tbody")).to_contain_text(case.accession)
    expect(injected).to_have_count(0)
    with reader.page.expect_download() as download:
        reader.page.get_by_role("link", name="Export").click()
    assert f"'{case.accession}" in download.value.path().read_text()


def test_the_worklist_warns_while_the_scanners_folder_is_away(own_lab, signed_in):
    warning = signed_in(own_lab).page.get_by_text("Slides are stuck at a scanner.")
    expect(warning).to_have_count(0)
    own_lab.watched.rmdir()
    expect(warning).to_be_visible(timeout=60_000)
    own_lab.watched.mkdir()
    expect(warning).to_have_count(0, timeout=60_000)
