import pytest

from tests.apps.dashboard.lab import Lab


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    """Shared, so a test keeps to its own cases and users, and imports nothing."""
    with Lab(tmp_path_factory.mktemp("lab"), "--reread-share=0") as started:
        yield started
