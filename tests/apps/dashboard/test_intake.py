"""Each mistake with a scan, a run, a user or an import is stopped, or has a way back."""

import re

import pytest
from playwright.sync_api import expect

from tests.apps.api.plates import export
from tests.apps.dashboard.lab import MARKER, Lab, new_accession, write_slide
from tests.apps.dashboard.test_plates import score


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Of its own, since it imports cases."""
    with Lab(tmp_path_factory.mktemp("intake"), "--reread-share=0") as started:
        yield started


def drop_paths(reader, *paths):
    """As the operating system does, so that a folder is one."""
    browser = reader.context.new_cdp_session(reader.page)
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
    for step in "dragEnter", "dragOver", "drop":
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 400, "data": data})


def drop_sheet(reader, *lines):
    (path := reader.lab.folder / "sheet.csv").write_text("\n".join(lines))
    drop_paths(reader, path)
    reader.sees("This is a preview")


def order(reader, *accessions):
    drop_sheet(reader, "Accession", *accessions)
    reader.button("Import").click()
    reader.sees("added")


def stray(lab, **slide):
    """Submits a slide that names no case."""
    path = write_slide(lab.folder / f"{new_accession()} stray.ndpi", **slide)
    return lab.submit(path.read_bytes(), path.name)


def row_of(reader, text):
    return reader.page.locator("tbody tr", has_text=text)


def open_list(reader, path, heading):
    reader.visit(path)
    expect(reader.page.locator("h1")).to_have_text(heading)


def test_a_scanned_barcode_makes_no_case_and_a_late_assignment_is_refused(lab, signed_in):
    reader, ordered, other = signed_in(lab), new_accession(), new_accession()
    order(reader, ordered, other)
    scan, raced = stray(lab), stray(lab)
    reader.visit("/scans/unmatched")
    row_of(reader, scan["file"]).get_by_role("button", name="Assign").click()
    for _ in range(2):
        reader.scan_barcode("K41877")
        reader.sees("“K41877” names no case")
        expect(reader.dialog).to_have_attribute("aria-busy", "false")
    reader.check_accessibility()
    reader.scan_barcode(f"{ordered}-1")
    reader.sees(f"looks like a barcode of case {ordered}")
    reader.press("Enter")
    reader.sees(f"The scan is now in case {ordered}.")
    assert lab.admin.call("ScanService/GetScan", scan_id=scan["id"])["scan"]["accession"] == ordered

    reader.expect_errors("409")
    row_of(reader, raced["file"]).get_by_role("button", name="Assign").click()
    lab.admin.call("ScanService/AssignScan", scan_id=raced["id"], accession=other)
    reader.scan_barcode(ordered.replace("-", "\u2010"))
    expect(reader.dialog).to_contain_text(f"is now in case {other}")
    reader.close_dialog()

    reader.page.get_by_label("Accession, barcode or patient").fill(other.replace("-", "\u2013"))
    reader.press("Enter")
    reader.wait_for_case(other)
    reader.open_dialog("d", "Details")
    reader.button("Move to another case").click()
    reader.type(f"{other}-B")
    reader.dialog.get_by_label("Make a new case").check()
    reader.dialog.get_by_label("Reason").fill("A second sample")
    reader.button("Assign").click()
    reader.sees(f"The scan is now in case {other}-B.")


def test_every_dropped_file_can_be_found_afterwards(lab, signed_in, tmp_path):
    reader, good = signed_in(lab), write_slide(tmp_path / f"{MARKER} good.ndpi")
    (cut := tmp_path / f"{MARKER} cut.ndpi").write_bytes(good.read_bytes()[:5000])
    for sheet in (sheets := [tmp_path / "a.csv", tmp_path / "b.csv"]):
        sheet.write_text("Accession\nA\n")
    for paths, why in ([tmp_path], "is a folder"), (sheets, "one spreadsheet at a time"):
        drop_paths(reader, *paths)
        expect(reader.dialog).to_contain_text(why)
        reader.close_dialog()

    reader.expect_errors("400")
    drop_paths(reader, cut, good)
    reader.button("Upload").click()
    reader.sees("good.ndpi. 1 file not added.")
    expect(reader.button("Try again")).to_have_count(0)
    reader.page.reload()
    reader.page.get_by_role("link", name="could not be analysed").click()
    expect(row_of(reader, cut.name)).to_contain_text("Truncated")
    expect(row_of(reader, cut.name).get_by_role("button")).to_have_text(["Dismiss"])

    reader.visit("/scans/unmatched")
    row_of(reader, good.name).get_by_role("button", name="Dismiss").click()
    reader.type("A test\n")
    expect(reader.dialog).to_have_count(0)
    drop_paths(reader, good)
    reader.button("Upload").click()
    reader.page.get_by_role("link", name="was dismissed").click()
    expect(reader.page.locator("h1")).to_have_text("Dismissed scans")
    reader.check_accessibility()
    row_of(reader, good.name).get_by_role("button", name="Assign").click()
    reader.type(accession := new_accession())
    reader.dialog.get_by_label("Make a new case").check()
    reader.dialog.get_by_label("Reason").fill("It was a patient's")
    reader.button("Assign").click()
    reader.sees(f"now in case {accession}")
    expect(row_of(reader, good.name)).to_have_count(0)


def test_an_import_shows_what_it_would_overwrite(lab, signed_in):
    reader, accession = signed_in(lab, "pathologist"), new_accession()
    drop_sheet(reader, "Accession,HPV", f"{accession},18")
    reader.button("Import").click()
    reader.sees("1 case added")
    case = lab.add_case(accession)
    lab.client(reader.name).sign(case, "unsatisfactory", comment="Scant")
    for reason, outcome, genotypes in ("", "1 signed case left unchanged", "18"), ("Retested", "1 updated", "45"):
        drop_sheet(reader, "Accession,HPV", f"{accession},45")
        expect(reader.dialog.locator("tbody tr > *")).to_have_text([f"{accession} Signed", "HPV", "18", "45"])
        reader.check_accessibility()
        reader.dialog.get_by_label("Reason to change 1 signed case").fill(reason)
        reader.button("Import").click()
        reader.sees(outcome)
        assert lab.admin.case(case)["case"]["hpv_genotypes"] == genotypes


def test_back_returns_to_the_same_search_and_page_and_urgent_cases_come_first(lab, signed_in):
    reader, stem = signed_in(lab), new_accession()
    page, rows = reader.page, reader.page.locator("tbody tr")
    drop_sheet(reader, "Accession,Urgent?", *(f"{stem}X{index:03},{'NY'[index == 99]}" for index in range(100)))
    reader.button("Import").click()
    page.get_by_role("link", name="1 urgent case with no scan").click()
    expect(rows.first).to_contain_text(f"{stem}X099")
    page.get_by_label("Accession, barcode or patient").fill(f"{stem}X")
    reader.sees("Search of all cases")
    reader.button("Next").click()
    expect(rows.last).to_contain_text(f"{stem}X098")
    expect(reader.button("Next")).to_be_disabled()
    rows.last.click()
    expect(page.locator(".case h1")).to_have_text(f"{stem}X098")
    page.go_back()
    expect(rows.last).to_contain_text(f"{stem}X098")
    expect(page.get_by_label("Accession, barcode or patient")).to_have_value(f"{stem}X")
    assert MARKER not in str(page.evaluate("history.state"))
    page.locator("h1").click()
    reader.press("l")
    expect(page.locator("h1")).to_have_text("Open cases")


def test_a_run_is_never_reused_unseen_and_can_be_corrected(lab, signed_in):
    def save(**fields):
        for label, text in fields.items():
            reader.dialog.get_by_label(label, exact=False).first.fill(text)
        reader.button("Save").click()

    reader, accession = signed_in(lab, "pathologist"), new_accession()
    order(reader, accession)
    failed = lab.admin.call("StainingService/SaveRun", name="R1", accessions=[accession])["run_id"]
    control = stray(lab, ds_cells=12, failed_stain="red")
    reader.visit("/scans/unmatched")
    row_of(reader, control["file"]).get_by_role("button", name="Control").click()
    reader.dialog.get_by_role("combobox").select_option("R1")
    save()
    reader.sees("The scan is now a control of run R1.")
    assert lab.admin.call("StainingService/GetRun", run_id=failed)["run"]["status"] == "failed"

    open_list(reader, "/staining", "Staining runs")
    drop_sheet(reader, "Run,Accession", "r1,NEW")
    reader.sees("These runs exist already: R1")
    reader.button("Import").click()
    expect(reader.dialog.locator("input:invalid")).to_have_count(1)
    reader.close_dialog()
    reader.expect_errors("409")
    reader.open_dialog("a", "Add a staining run")
    save(Name="r1", Accessions=f"{accession}\nTYPO")
    reader.sees("There is already a run R1")
    save(Name="r22")
    reader.sees("belong to another run too")
    reader.close_dialog()

    case = lab.add_case(accession)
    reader.page.reload()
    reader.button("It was stained in this run").click()
    save()
    reader.sees("The scan is now in run R22.")
    reader.button("Rename, or take slides off").click()
    reader.dialog.get_by_label("TYPO").check()
    reader.check_accessibility()
    save(Name="R2", Reason="Mistyped")
    expect(reader.page.locator("h1")).to_have_text("Run R2")
    expect(reader.page.get_by_text("TYPO")).to_have_count(0)

    run = lab.admin.case(case)["scans"][0]["run"]
    reader.button("Add slides or a lot").click()
    lab.admin.call("StainingService/SaveRun", name="R2", version=run["version"], reagent_lot="K9")
    save(Accessions="LATE")
    reader.sees("Someone has changed the run")
    save()
    reader.sees("Listed, with no scan in this run: LATE")
    reader.sees("K9")

    reviewer = signed_in(lab)
    open_list(reviewer, f"/staining/{failed}", "Run R1")
    expect(reviewer.page.locator(".sheet").get_by_role("button")).to_have_text(["Add slides or a lot", "Analyse again"])


def test_plates_are_offered_once_in_use_and_a_misnamed_positive_leaves_its_case(lab, signed_in):
    reader, accession = signed_in(lab), f"DEMO-{new_accession()}"
    navigation = reader.page.get_by_role("navigation", name="Main")
    order(reader, accession)
    case = lab.add_case(accession)
    expect(row_of(reader, accession)).to_be_visible()
    expect(reader.page.get_by_role("columnheader", name="Methylation")).to_have_count(0)
    expect(navigation).to_have_text("WorklistStainingTally")
    score(reader, export({accession: "positive"}))
    reader.page.get_by_role("button", name="Mark as misnamed").click()
    assert lab.admin.case(case)["positive_plates"]
    reader.type("Typed in the wrong row\n")
    reader.sees("Marked as misnamed")
    expect(reader.page.get_by_label(f"Attach {accession}")).not_to_be_checked()
    assert not lab.admin.case(case)["positive_plates"]
    open_list(reader, "/worklist", "Open cases")
    expect(navigation).to_have_text("WorklistStainingPlatesTally")
    reader.visit("/plates")
    reader.page.get_by_role("switch").click()
    reader.sees("Blinded mode hides plates")
    expect(reader.button("Add a plate")).to_have_count(0)


def test_adding_a_user_changes_none_and_the_audit_trail_can_be_searched(lab, signed_in):
    admin, name, scan = signed_in(lab, "admin"), lab.add_user("reviewer"), stray(lab)
    page, rows, reason = admin.page, admin.page.locator("tbody tr"), "Misread. " * 30 + "End"
    admin.expect_errors("409")
    open_list(admin, "/users", "Users")
    admin.button("Add user").click()
    admin.type(f"{name.upper()}\n")
    admin.sees(f"already a user {name}")
    admin.close_dialog()
    expect(row_of(admin, name)).not_to_contain_text("Locked out")

    fields = {"scan_id": scan["id"], "accession": (accession := new_accession()), "new_case": True, "reason": reason}
    lab.client(name).call("ScanService/AssignScan", **fields)
    lab.client(name).call("ScanService/GetScan", scan_id=scan["id"])
    open_list(admin, "/audit", "Audit trail")
    for label, text in ("User", name.upper()), ("Case", accession.lower()):
        page.get_by_label(label, exact=True).fill(text)
        admin.press("Enter")
    expect(rows).to_have_text([re.compile(f"Assign scan{accession}scan: {scan['file']}; reason: {reason}$")])
    page.get_by_label("Show views too").check()
    expect(rows).to_contain_text(["View scan", "Assign scan"])
    today = rows.first.inner_text()[:10]
    page.get_by_label("To", exact=True).fill("2001-01-01")
    admin.sees("No events")
    page.get_by_label("To", exact=True).fill(today)
    expect(rows).to_have_count(2)
    admin.check_accessibility()
    page.set_viewport_size({"width": 390, "height": 768})
    assert rows.last.bounding_box()["height"] < 768 / 2


@pytest.mark.parametrize("width_px", [390, 1024])
def test_nothing_in_the_top_bar_is_cut_off(lab, signed_in, width_px):
    reader = signed_in(lab, "pathologist", "admin")
    reader.page.set_viewport_size({"width": width_px, "height": 768})
    for control in reader.page.locator("#top-bar :is(a, button, input)").all():
        expect(control).to_be_in_viewport(ratio=1)


def test_a_user_who_is_only_blinded_is_told_so_in_words(lab, signed_in):
    signed_in(lab, "blinded").sees("do not allow you to use the dashboard")
