"""From order to result through a running `serve`, with a person at the dashboard."""

import pytest
from hl7.client import MLLPClient
from playwright.sync_api import expect

from tests.apps.dashboard.lab import MARKER, Lab
from tests.lis.peers import BERTA, ack, field, order
from tests.stack.servers import LOOPBACK, free_port

MARKUP = "<i>Müller</i> is unknown"


@pytest.fixture
def lab(tmp_path, receiver):
    options = f"--hl7-orders=mllp://:{(port := free_port())}", f"--hl7-results={receiver.url}", "--time-zone=Asia/Tokyo"
    with Lab(tmp_path, *options) as started, MLLPClient(LOOPBACK, port) as started.lis:
        yield started


def test_a_rejection_shows_and_the_result_is_sent_again(lab, receiver, signed_in):
    accession = f"{MARKER}-1"
    for message, code in (order(accession), "AA"), (order(accession, patient=BERTA), "AE"), (order(""), "AE"):
        assert field(lab.lis.send_message(message), "MSA-1") == code
    receiver.manner = lambda message: ack(message, "AE", MARKUP)
    case = lab.add_case(accession, diameter_mm=0.5, cells=40)
    assert all(
        "two patients. Choose the right one" in str(each["obstacles"]) for each in lab.admin.case(case)["options"]
    )
    reader = signed_in(lab, "pathologist")
    page = reader.page
    reader.sees("Results or orders that are stuck")
    page.get_by_role("link", name="Laboratory system").click()
    reader.sees("OBR-3 has no accession")

    reader.button("Choose the patient").click()
    page.get_by_label("Müller, Anna").check()
    page.get_by_label("Reason").fill("Checked the vial")
    reader.check_accessibility()
    reader.button("Choose").click()
    expect(reader.dialog).to_have_count(0)
    lab.admin.sign(case, "unsatisfactory")
    reader.sees(MARKUP)
    page.get_by_role("link", name=accession).click()
    expect(page.locator(".report")).to_contain_text(f"rejected it (AE). {MARKUP}")

    page.get_by_role("link", name="Tally").click()
    reader.sees("in Asia/Tokyo")
    expect(page.locator(".steps b")).to_have_text(["1", "1", "1", "1", "0"])
    reader.check_accessibility()
    page.locator(".missing tr", has_text="Rejected").get_by_role("link").click()
    reader.button("Discard").click()
    page.get_by_label("Reason").fill("Given by telephone")
    reader.button("Discard").click()
    reader.sees("No result is waiting.")

    reader.visit("/cases/1/reports/1")
    reader.sees("Given by telephone")
    reader.button("Send after all").click()
    page.get_by_role("link", name="Laboratory system").click()
    reader.sees(MARKUP)
    receiver.manner = ack
    reader.button("Send again").click()
    reader.sees("No result is waiting.")
    assert (len(receiver.messages), len(set(receiver.messages))) == (3, 1)
    assert field(receiver.messages[0], "PID-5") == "Müller^Anna"
    assert not [line for line in lab.serve.lines if MARKER in line or "ller" in line.replace("caller", "")]
