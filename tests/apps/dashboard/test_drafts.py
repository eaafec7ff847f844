"""The signing dialog shows what will be released, and the pages follow the server."""

import pytest
from playwright.sync_api import expect

from tests.apps.dashboard.lab import Lab, new_accession
from tests.apps.dashboard.reader import Reader
from tests.lis.peers import Receiver, ack
from tests.reports.case.reading import text

PROFILE = """
name = "Cytology South"
[[comments]]
results = ["positive"]
text = "See <b>leaflet</b> 4."
"""


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="module")
def lab(tmp_path_factory, receiver):
    options = "--reread-share=0", "--countersign-positives", f"--hl7-results={receiver.url}"
    folder = tmp_path_factory.mktemp("lab")
    (folder / "report.toml").write_text(PROFILE)
    with Lab(folder, *options, f"--report-profile={folder / 'report.toml'}") as started:
        yield started


def open_draft(reader, title, call_key):
    reader.open_dialog("s", title)
    reader.press(call_key)
    return reader.dialog.locator(".draft")


def release(reader):
    """Signs, and checks that the report's result is the dialog's."""
    shown = reader.dialog.locator(".result").text_content()
    reader.button("Sign").click()
    expect(reader.page.locator(".report .result")).to_have_text(shown)


def test_cells_and_a_request_pass_from_signer_to_signer_and_a_change_is_announced(lab, signed_in):
    case, reviewer, doctor = lab.add_case(ds_cells=4), signed_in(lab), signed_in(lab, "pathologist")
    reviewer.open_case(case)
    reviewer.judge("c", "c", "c")
    open_draft(reviewer, "Sign", "p")
    reviewer.dialog.get_by_label("Repeat of the slide").select_option("restain")
    reviewer.dialog.get_by_label("Comment").fill("Weak red")
    reviewer.button("Sign").click()
    reviewer.sees("It waits for a pathologist")

    doctor.open_case(case)
    draft = open_draft(doctor, "Countersign", "p")
    expect(draft).to_contain_text("Dual-stained cells confirmed3Repeat of the slideRestain requested")
    expect(draft).to_be_in_viewport(ratio=1)
    expect(doctor.dialog.locator("tr", has_text=reviewer.name)).to_contain_text("Weak red")
    expect(doctor.dialog.get_by_alt_text("A confirmed cell")).to_have_count(3)
    expect(doctor.dialog.get_by_text(f"You sign as {doctor.name}")).to_be_in_viewport(ratio=1)
    expect(draft.get_by_text("See <b>leaflet</b> 4.")).to_be_in_viewport(ratio=1)
    doctor.check_accessibility()
    release(doctor)
    blank = {"content_type": "text/html", "body": '<link rel="icon" href="data:,">'}  # in place of the browser's viewer
    doctor.context.route("**/reports/*.pdf?marked", lambda route: route.fulfill(**blank))
    with doctor.context.expect_event("response", lambda reply: ".pdf" in reply.url) as opened:
        doctor.press("p")
    printed = "".join(text(lab.admin.http.get(opened.value.url).content).split())
    shown = doctor.page.locator(".report :is(.letterhead, h1, .report-section :is(h2, dt, dd, p))").all_inner_texts()
    assert "Cytology South" in shown and all("".join(each.split()) in printed for each in shown)

    doctor.open_case(case)
    expect(open_draft(doctor, "Amend", "p")).to_contain_text("No new report is released")
    expect(doctor.dialog.locator("tr", has_text=reviewer.name)).to_contain_text("Weak red")
    doctor.close_dialog()
    doctor.judge("x")
    doctor.sees("The report has 3 confirmed cells, but the verdicts now give 2")
    expect(open_draft(doctor, "Amend", "p")).to_contain_text("cells confirmed2Repeat of the slideRestain requested")
    doctor.press("Control+Enter")
    doctor.sees("Give the reason for the amendment")
    doctor.type("An overlap")
    doctor.dialog.get_by_label("Repeat of the slide").select_option("")
    expect(draft).to_contain_text("The request for a restain is withdrawn")
    release(doctor)
    assert "action" not in lab.admin.case(case)["case"]


def test_no_verdict_from_another_window_is_overwritten_or_signed_unseen(lab, browser, signed_in):
    case, here = lab.add_case(ds_cells=4), signed_in(lab, "pathologist")
    there = Reader(browser, lab, here.name)
    here.expect_errors("net::ERR_|409")
    for reader in here, there:
        reader.open_case(case)
    here.context.route("**/SetVerdicts", lambda route: route.abort())
    here.press("r")
    there.judge("c", "c", "c")
    expect(there.save_state).to_have_text("Saved")
    here.context.unroute("**/SetVerdicts")
    here.sees("A verdict was not saved")
    expect(here.save_state).to_have_text("Saved")
    verdicts = lab.client(here.name).verdicts(case)
    assert [verdicts[f"c{rank}"] for rank in range(1, 5)] == [*["confirmed"] * 3, "rejected"]

    here.button("Show what is saved").click()
    here.sees("3 confirmed")
    here.judge("x", "x")
    expect(here.save_state).to_have_text("Saved")
    there.open_dialog("s", "Not signed")
    there.close_dialog()
    there.sees("1 confirmed")
    expect(open_draft(there, "Sign", "p")).to_contain_text("Dual-stained cells confirmed1")

    here.judge("c", "c")
    expect(here.save_state).to_have_text("Saved")
    there.expect_errors("409")
    there.press("Control+Enter")
    there.sees("What the report would say has changed")
    there.close()


def test_the_case_and_its_report_follow_the_server(lab, receiver, signed_in):
    case, doctor = lab.add_case(), signed_in(lab, "pathologist")
    receiver.manner = lambda message: ack(message, "AE")
    lab.admin.sign(case, "unsatisfactory")
    doctor.visit(f"/cases/{case.id}/reports/1")
    doctor.sees("The laboratory system rejected it")
    (first,) = lab.admin.call("LaboratoryService/ListDeliveries", case_id=case.id)["deliveries"]
    lab.admin.call("LaboratoryService/DiscardDeliveries", id=first["id"], reason="By phone")
    expect(doctor.button("Send after all")).to_be_visible()
    doctor.visit("/laboratory-system")
    doctor.sees("No result is waiting")
    doctor.page.go_back()
    expect(doctor.button("Send after all")).to_be_visible()
    receiver.manner = ack
    lab.admin.sign(case, "unsatisfactory", amendment_reason="Again")
    expect(doctor.button("Send after all")).to_have_count(0)
    doctor.sees("Superseded")
    doctor.page.get_by_role("link", name="See report 2").click()
    doctor.sees("Delivered by HL7")

    doctor.open_case(case)
    expect(doctor.page.locator(".case-header")).to_contain_text("Signed")
    lab.add_case(case.accession)
    doctor.sees("This case has changed since you opened it")
    doctor.sees("An earlier report stands")
    expect(doctor.page.locator(".case-header")).not_to_contain_text("Signed")


def test_a_signed_case_expects_a_slide_again_only_with_a_reason(lab, signed_in):
    case, reader = lab.add_case(), signed_in(lab)
    lab.admin.sign(case, "unsatisfactory")
    (scan,) = lab.admin.case(case)["scans"]
    move = {"accession": new_accession(), "version": scan["version"], "reason": "Misread"}
    lab.admin.call("ScanService/AssignScan", scan_id=scan["id"], **move)
    lab.admin.call("CaseService/SetSlideExpected", case_id=case.id, reason="Self-collected")
    reader.visit(f"/cases/{case.id}")
    reader.button("A slide will come").click()
    reader.dialog.get_by_label("Reason").fill("She comes for a smear")
    reader.button("Expect a slide").click()
    reader.sees("This case has no scan yet")


def test_an_administrator_ends_a_claim(lab, signed_in):
    case, holder, admin = lab.add_case(), lab.add_user("reviewer"), signed_in(lab, "admin")
    lab.client(holder).call("CaseService/ClaimCase", case_id=case.id)
    admin.open_case(case)
    admin.button("End the claim").click()
    expect(admin.page.get_by_text(f"{holder} is reading")).to_have_count(0)
    assert "claimed_by" not in lab.admin.case(case)["case"]
