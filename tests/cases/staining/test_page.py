"""From barcodes in the watched folder to a signed report, and back."""

import pytest
from playwright.sync_api import expect

from tests.apps.dashboard.lab import MARKER, TIMEOUT_S, Lab, write_slide
from tests.apps.dashboard.test_worklist import drop
from tests.stack.servers import wait_until

PATTERNS = "--barcode-pattern=^[^;]+", r"--run-pattern=;(R\d+)", r"--lot-pattern=;(K\d+)", "--control-pattern=^CTRL"


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path, "--reread-share=0", *PATTERNS) as started:
        yield started


def test_the_control_is_shown_before_signing_and_a_failed_one_reopens_the_case(lab, signed_in):
    def run_status():
        return [run["status"] for run in lab.admin.call("StainingService/ListRuns")["runs"]]

    write_slide(lab.watched / f"{MARKER}.ndpi", ds_cells=12, barcode="CTRL;R0107;K41877")
    reader, case = signed_in(lab, "pathologist"), lab.add_case(seed=3)
    page = reader.page
    wait_until(lambda: run_status() == ["passed"], TIMEOUT_S, "the control")
    reader.visit("/staining")
    reader.sees("K41877")
    drop(reader, "runs.csv", f"Run,Accession\nr0107,{case.accession}\n".encode())
    reader.sees("This is a preview")
    reader.dialog.get_by_label("those very runs").check()
    reader.button("Import").click()
    reader.sees("1 run imported")

    reader.open_case(case)
    reader.open_dialog("s", "Sign")
    expect(reader.dialog).to_contain_text("on a clean background")
    expect(reader.dialog.locator(".control img").last).to_have_js_property("complete", True)
    reader.check_accessibility()
    reader.press("n")
    reader.dialog.get_by_label("Comment").fill("Enough cells by eye")
    reader.button("Sign").click()
    expect(page.locator(".report")).to_contain_text("Staining run R0107, lot K41877, control passed")

    spoilt = write_slide(lab.folder / "spoilt.ndpi", ds_cells=12, failed_stain="red")
    lab.submit(spoilt.read_bytes(), f"{MARKER}-2.ndpi")
    reader.visit("/scans/unmatched")
    reader.button("Control").click()
    reader.dialog.get_by_role("combobox").select_option("R0107")
    reader.button("Save").click()
    reader.sees("No scans here")
    reader.visit("/staining/1")
    reader.sees("1 negative report must be amended")
    reader.check_accessibility()
    reader.button("Add slides or a lot").click()
    reader.dialog.get_by_label("Accessions").fill("c26-9\n")
    reader.button("Save").click()
    reader.sees("C26-9")
    page.get_by_role("link", name=case.accession).click()
    reader.wait_for_case(case.accession)
    reader.open_dialog("s", "Amend")
    expect(reader.dialog.locator("[value=negative]")).to_be_disabled()
    reader.close_dialog()
    reader.visit("/quality")
    expect(page.locator(".lot-name").first).to_have_text("K41877")
