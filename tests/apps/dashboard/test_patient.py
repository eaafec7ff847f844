"""The patient on the case page and in the search, from an import."""

import pytest
from playwright.sync_api import expect

from tests.apps.dashboard.lab import MARKER, Lab, new_accession

FAMILY_NAME = f"{MARKER}-Müller <b>"


@pytest.fixture
def own_lab(tmp_path):
    with Lab(tmp_path, "--reread-share=0") as started:
        yield started


def test_a_reader_imports_a_patient_finds_her_by_name_and_sees_her_order(own_lab, signed_in, tmp_path):
    reader, (earlier, accession) = signed_in(own_lab), (new_accession(), new_accession())
    page, strip = reader.page, reader.page.get_by_role("region", name="Order")

    def preview(*rows):
        heading = "Accession,Surname,First name,MRN,DOB,Clinician,Collected,Specimen type,Clinical notes,Cytology,HPV"
        (path := tmp_path / "cases.csv").write_text("\n".join([heading, *rows]), "utf-8")
        with page.expect_file_chooser() as chooser:
            reader.press("i")
        chooser.value.set_files(path)

    her = f"{FAMILY_NAME},Anna,4711,29.02.1980,Dr Eva Weiß"
    preview(f"{earlier},{her},2024-03-01,,,,", f"{accession},{her},2026-01-30,ThinPrep,Previous LEEP,HSIL,16")
    expect(reader.dialog).to_contain_text("Record numbers: column “MRN”")
    reader.button("Import").click()
    reader.sees("2 cases added")
    own_lab.add_case(accession, ds_cells=2)

    page.get_by_label("Accession, barcode or patient").fill("anna mueller")
    row = page.locator("tbody tr", has_text=accession)
    expect(row).to_contain_text(f"{FAMILY_NAME}, Anna 4711 · born 1980-02-29")
    reader.check_accessibility()
    row.get_by_role("link").click()
    reader.wait_for_case(accession)
    for text in FAMILY_NAME, "4711", "1980-02-29", "Dr Eva Weiß", "ThinPrep", "Previous LEEP", "Cytology: HSIL":
        expect(strip).to_contain_text(text)
    reader.check_accessibility()
    reader.open_dialog("o", "Order")
    expect(reader.dialog.locator("tr", has_text=earlier)).to_contain_text("2024-03-01")
    reader.check_accessibility()
    reader.close_dialog()

    page.get_by_role("switch", name="Blinded").click()
    reader.sees("Hidden: blinded")
    expect(strip).to_contain_text("Previous LEEP")
    for text in "HSIL", earlier:
        expect(page.locator("body")).not_to_contain_text(text)
    reader.press("l")
    expect(page.locator("tbody")).to_contain_text(accession)
    preview(f"{accession},Novák,Berta,222,1975-11-03,,,,,,")
    expect(reader.dialog.locator("tr", has_text="Another patient")).to_contain_text("Novák, Berta")
    expect(reader.dialog).not_to_contain_text("HSIL")
