import json
import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from benchmarks.real_slides import LABELS
from cytotriage import SlideSpec, load_real_fields, simulate

os.environ["NO_GCE_CHECK"] = "true"

pytest_plugins = ["tests.fixtures_cloud"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared_data():
    """Third parties' slides and cells, which are not ours to ship."""
    folder = Path(os.environ.get("CYTOTRIAGE_SHARED", REPOSITORY.parent / "shared")) / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not at ../shared/data, and CYTOTRIAGE_SHARED does not name it")
    return folder


@pytest.fixture(scope="session")
def real_fields(shared_data, tmp_path_factory):
    """Gives the labelled fields whose source starts with any of these names. Tests use none of the locked ones."""

    @cache
    def load(*sources):
        rows = [row for row in LABELS.read_text().splitlines() if json.loads(row)["source"].startswith(sources)]
        (table := tmp_path_factory.mktemp("labels") / "some.jsonl").write_text("\n".join(rows))
        return load_real_fields(table, shared_data)

    return load


@pytest.fixture
def methylation_models():
    """What the API of a test is started with. With none it has the demo model."""
    return []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"a skipped test fails in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """Gives the path and truth of a slide, by default a small but adequate one. Callers must not change the file."""

    @cache
    def make(suffix=".ndpi", **changes):
        path = tmp_path_factory.mktemp("simulated") / f"slide{suffix}"
        return path, simulate(path, SlideSpec(**{"diameter_mm": 5.2, "cells": 6500} | changes))

    return make


@pytest.fixture(scope="session")
def small_positive(simulated):
    return simulated(diameter_mm=1.5, cells=400, ds_cells=12, single_stain_fraction=0.05)
