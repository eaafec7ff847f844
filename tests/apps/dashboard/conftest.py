import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.apps.dashboard.lab import Lab
from tests.apps.dashboard.reader import Reader


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    """Shared, so a test keeps to its own cases and users, and imports nothing."""
    with Lab(tmp_path_factory.mktemp("lab"), "--reread-share=0") as started:
        yield started


# Not for longer: Playwright cannot be started twice in a thread, and other tests start it too.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def signed_in(browser):
    """Gives a new user's browser. Afterwards it must have logged no error, and put no identity in a URL or title."""
    with ExitStack() as readers:

        def sign_in(lab, *roles):
            reader = Reader(browser, lab, lab.add_user(*roles or ["reviewer"]))
            readers.callback(reader.close)
            return reader

        yield sign_in
