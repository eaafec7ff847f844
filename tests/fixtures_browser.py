"""A real browser, and people signed in to the dashboard with it."""

import shutil
from contextlib import ExitStack

import pytest


# Not for longer: Playwright runs an event loop in this thread, and other tests start their own.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    # The shell is the same engine without the windows, and takes half the processor time.
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("neither chromium-headless-shell nor chromium is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def signed_in(browser):
    """Gives a new user's browser. Afterwards it must have logged no error, and put no identity in a URL or title."""
    from tests.apps.dashboard.reader import Reader

    with ExitStack() as readers:

        def sign_in(lab, *roles):
            reader = Reader(browser, lab, lab.add_user(*roles or ["reviewer"]))
            readers.callback(reader.close)
            return reader

        yield sign_in
