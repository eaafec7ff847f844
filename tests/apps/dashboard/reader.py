"""One person's browser. It notes every error, policy violation, request and title."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.apps.dashboard.lab import MARKER, TIMEOUT_S

expect.set_options(timeout=TIMEOUT_S * 1000 / 4)

_WATCH = """
addEventListener("securitypolicyviolation", (event) => console.error(`Policy: ${event.violatedDirective}`));
addEventListener("DOMContentLoaded", () => {
  new MutationObserver(() => noteTitle(document.title)).observe(document.head, { childList: true, subtree: true });
});
"""


class Reader:
    def __init__(self, browser, lab, name):
        self.lab, self.name = lab, name
        self.errors, self.addresses, self.titles = [], set(), set()
        self._expected_errors = []
        self.context = browser.new_context(viewport={"width": 1366, "height": 768})
        self.context.expose_function("noteTitle", lambda title: self.titles.add(title))
        self.context.add_init_script(_WATCH)
        self.context.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.context.on("weberror", lambda error: self.errors.append(str(error.error)))
        self.context.on("request", lambda request: self.addresses.add(request.url))
        self.page = self.context.new_page()
        self.page.on("framenavigated", lambda frame: self.addresses.add(frame.url))
        # Playwright intercepts the chooser only some time after its first listener is added.
        self.page.on("filechooser", lambda chooser: None)
        self.dialog = self.page.locator("dialog[open]")
        self.tiles = self.page.locator(".tile")
        self.current = self.page.locator(".tile[aria-selected=true]")
        self.save_state = self.page.locator(".save-state")
        self.sign_in()

    def sign_in(self):
        self.page.goto(self.lab.link(self.name))
        expect(self.page.locator("h1")).to_be_visible()

    def visit(self, path):
        self.page.goto(f"{self.lab.url}/#{path}")

    def open_case(self, case):
        self.visit(f"/cases/{case.id}")
        self.wait_for_case(case.accession)

    def wait_for_case(self, accession):
        expect(self.page.locator(".case h1")).to_have_text(accession)
        self.wait_for_gallery()

    def wait_for_gallery(self):
        expect(self.page.locator(".gallery")).to_have_attribute("aria-busy", "false")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            if len(key) == 1:  # at a hand's pace, or it is taken for a barcode
                self.page.evaluate("new Promise((resolve) => setTimeout(resolve, 45))")

    def type(self, text):
        self.page.keyboard.type(text)

    def scan_barcode(self, text):
        self.type(f"{text}\n")

    def judge(self, *keys):
        """A verdict is taken only on a picture that is shown."""
        for key in keys:
            expect(self.current).to_have_attribute("data-picture", "shown")
            self.press(key)

    def reject_all_cells(self):
        undecided = self.page.locator(".tile[data-kind=cell][data-verdict='']")
        while undecided.count():
            undecided.first.scroll_into_view_if_needed()  # places to view may lie between the cells
            self.wait_for_gallery()
            self.press("r")

    def tab_to(self, control):
        expect(control).to_be_visible()
        for _ in range(60):
            if control.evaluate("element => element === document.activeElement"):
                return
            self.press("Tab")
        raise AssertionError(f"Tab never reaches {control}")

    def open_dialog(self, key, title):
        self.press(key)
        expect(self.dialog.locator("h2")).to_contain_text(title)

    def close_dialog(self):
        self.press("Escape")
        expect(self.dialog).to_have_count(0)

    def button(self, name):
        scope = self.dialog if self.dialog.count() else self.page
        return scope.get_by_role("button", name=name, exact=True)

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def check_accessibility(self):
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(Axe().axe_script)
        found = self.page.evaluate("axe.run({ resultTypes: ['violations'] }).then((result) => result.violations)")
        grave = [each for each in found if each["impact"] in ("serious", "critical")]
        assert not [(each["id"], [node["html"] for node in each["nodes"]]) for each in grave]

    def expect_errors(self, pattern):
        """The browser itself logs every request that fails."""
        self._expected_errors.append(pattern)

    def close(self):
        self.context.close()
        assert not [text for text in self.errors if not any(re.search(each, text) for each in self._expected_errors)]
        assert not [text for text in self.addresses | self.titles if MARKER in text.upper().split("CODE=")[0]]
        assert all(address.startswith((self.lab.url, "data:", "about:")) for address in self.addresses)
