"""Marks tests by what they need, and puts the longest first."""

import pytest

_BEYOND_PIP = {"browser", "cloudbox", "postgres", "redis_server", "s3", "shared_data"}
"""Fixtures that need a program or data that pip does not install."""
_LONGEST_FIRST = (
    "tests/detection/test_real_images.py",
    "tests/stack/",
    "tests/lis/test_sign_out.py",
    "tests/training/",
    "tests/apps/dashboard/",
)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        dialect = item.callspec.params.get("dialect") if hasattr(item, "callspec") else None
        if dialect == "postgres" or _BEYOND_PIP.intersection(item.fixturenames):
            item.add_marker("beyond_pip")
    # Short files are left for the end, so that the workers finish together.
    items.sort(key=lambda item: not item.nodeid.startswith(_LONGEST_FIRST))
