"""A laboratory's first case, from an empty data folder to the PDF, as its people do it."""

import base64

import pytest
from hl7.client import MLLPClient
from playwright.sync_api import expect

from tests.apps.dashboard.lab import MARKER, TIMEOUT_S, Lab, write_slide
from tests.lis.peers import field, order, segments
from tests.reports.case.reading import images, pages, text
from tests.stack.servers import LOOPBACK, free_port, wait_until

ACCESSION, PASSWORD = f"{MARKER}-1", "quince lantern drizzle"
DETAILS = "NTE|1||Previous LEEP", "OBX|1|ST|HPVGENO||16", "OBX|2|ST|CYTO^Cytology||HSIL"


@pytest.fixture
def lab(tmp_path, receiver):
    (tmp_path / "hl7.toml").write_text("send_pdf = true")
    (tmp_path / "report.toml").write_text('name = "Cytology South"\naddress = "1 Example Street"')
    options = [f"--{name}-profile={tmp_path / name}.toml" for name in ("hl7", "report")]
    options += [f"--hl7-orders=mllp://:{(port := free_port())}", f"--hl7-results={receiver.url}"]
    options += [f"--accession-pattern=^{MARKER}-\\d+", "--time-zone=Asia/Tokyo"]
    with Lab(tmp_path, *options) as started, MLLPClient(LOOPBACK, port) as started.lis:
        yield started


def test_an_order_and_a_scan_become_a_pdf_that_a_reader_with_a_password_has_signed(lab, receiver, signed_in):
    def case():
        return lab.admin.call("CaseService/GetCase", case_id=1)

    assert field(lab.lis.send_message(order(ACCESSION, more=DETAILS)), "MSA-1") == "AA"
    write_slide(lab.folder / "slide.ndpi", ds_cells=2).rename(lab.watched / f"{ACCESSION}.ndpi")
    reader = signed_in(lab, "pathologist")
    page = reader.page
    named = {"name": reader.name, "full_name": "Мария Ланг", "title": "Pathologist"}
    lab.admin.call("AccessService/SetUser", roles=["pathologist"], version=1, **named)

    reader.expect_errors("401")
    reader.button("Set a password").click()
    for label in "New password", "Repeat it":
        reader.dialog.get_by_label(label).fill(PASSWORD)
    reader.press("Enter")
    reader.sees("Your password is set")
    reader.button("Log out").click()
    reader.sees("You are not signed in")
    page.get_by_label("User name").fill(reader.name)
    page.get_by_label("Password").fill(PASSWORD)
    reader.press("Enter")

    wait_until(lambda: case()["case"]["status"] == "to_read", TIMEOUT_S, "the analysis")
    page.get_by_role("link", name=ACCESSION).click()
    reader.wait_for_case(ACCESSION)
    for words in "Müller, Anna", "Previous LEEP", "HSIL":
        expect(page.get_by_role("region", name="Order")).to_contain_text(words)
    reader.judge("c")
    reader.open_dialog("s", "Sign")
    reader.press("p")
    expect(reader.dialog.locator(".draft")).to_contain_text("Müller, Anna")
    expect(reader.dialog.get_by_label("Repeat of the slide")).to_be_in_viewport(ratio=1)
    reader.button("Sign").click()
    expect(page.locator(".report .result")).to_contain_text("Positive")

    (signature,) = case()["signatures"]
    pdf = reader.context.request.get(f"{lab.url}/reports/{signature['report_id']}.pdf").body()
    assert all("Müller, Anna · Record no. 111" in each for each in pages(pdf)) and len(images(pdf)) == 1
    for words in "Cytology South", "Positive HPV genotype 16", "Signed by Мария Ланг, Pathologist", "For research use":
        assert words in text(pdf)
    wait_until(lambda: receiver.messages, TIMEOUT_S, "the result")
    assert segments(receiver.messages[0], "OBX")[-1][5] == f"^AP^PDF^Base64^{base64.b64encode(pdf).decode()}"
