from contextlib import closing

import pytest
from playwright.sync_api import expect

from cytotriage.cases.db.database import Database
from cytotriage.runtime.settings import DataFolder
from tests.apps.dashboard.lab import Lab
from tests.cases.quality.records import DAY_S, MONDAY_AT, NEGATIVE, POSITIVE, programme

MARKUP = "<i>name</i>"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), "--reread-share=0") as started:
        records = programme(13, 240)
        records.sign(records.case(MARKUP), MARKUP, NEGATIVE, POSITIVE, MONDAY_AT + DAY_S / 2)
        records.scan(POSITIVE, scanner=MARKUP, at=MONDAY_AT + DAY_S)
        with closing(Database(DataFolder(started.folder / "data").database)) as database:
            records.store(database)
        yield started


def test_a_pathologist_finds_the_drift_and_a_case_to_read_again_by_keyboard(lab, signed_in):
    reader = signed_in(lab, "pathologist")
    page = reader.page
    page.get_by_role("link", name="Quality").click()
    reader.sees("No scan of this period has a result.")
    reader.check_accessibility()

    page.get_by_label("ending").fill("2025-04-06")
    drifting, steady = (page.locator(".scanner", has_text=name) for name in ("scanner-2", "scanner-1"))
    expect(drifting.locator("svg .signal")).to_have_count(8)
    expect(steady).to_contain_text("Within limits")
    expect(page.locator(".scanner", has_text=MARKUP)).to_contain_text("not estimable")
    expect(page.locator(".agreement", has_text=MARKUP)).to_contain_text("not estimable")
    reader.tab_to(drifting.locator("summary"))
    reader.press("Enter")
    expect(drifting.get_by_role("row", name="2025-W14")).to_contain_text("(below)")
    reader.check_accessibility()
    assert page.evaluate("document.documentElement.scrollHeight === innerHeight")

    cases = page.locator(".discordant")
    reader.button("Next").click()
    expect(cases).not_to_contain_text(MARKUP)
    page.get_by_label("Kind of discordance").select_option(index=2)
    expect(cases.locator("tbody td:first-of-type [data-call=positive]")).to_have_count(0)
    page.get_by_label("Kind of discordance").select_option(index=0)
    page.get_by_role("button", name="Possible false negatives").press("Enter")
    reader.tab_to(cases.get_by_role("link", name=MARKUP))
    reader.press("Enter")
    expect(page.locator(".case h1")).to_have_text(MARKUP)
    page.go_back()
    reader.sees("2025-01-06 to 2025-04-06")

    page.get_by_role("switch", name="Blinded").click()
    reader.sees("Switch Blinded off")
