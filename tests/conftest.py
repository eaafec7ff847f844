import gc
import hashlib
import json
import os
import pickle
import sys
from dataclasses import astuple
from functools import cache
from pathlib import Path

# As the command does, before these libraries load: their pools would only compete with the other workers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")

import pytest
from filelock import FileLock
from hypothesis import settings

from benchmarks.real_slides import LABELS
from cytotriage import SlideSpec, load_real_fields, simulate

os.environ["NO_GCE_CHECK"] = "true"
# An installed package is compiled. Otherwise each worker, and each command that a test starts, compiles it again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

pytest_plugins = ["tests.fixtures_browser", "tests.fixtures_cloud", "tests.fixtures_databases", "tests.selection"]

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


def pytest_collection_finish():
    gc.freeze()  # so that no later garbage collection walks through all the modules and tests


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"a skipped test fails in CI: {report.longrepr}"
    return report


def _simulator_globals():
    """The identity of all that the simulator's modules and the slide writers define."""
    return {
        (module_name, name): id(value)
        for module_name, module in list(sys.modules.items())
        if module_name.startswith(("cytotriage.slides.simulator", "cytotriage.slides.writers"))
        for name, value in vars(module).items()
        if not name.startswith("__")
    }


_UNPATCHED = _simulator_globals()


@pytest.fixture(scope="session")
def simulated(request, tmp_path_factory):
    """Gives the path and truth of a slide, by default a small but adequate one.

    All workers of a run share the file, so callers must not change it. A test that patches the simulator must call
    `simulate` itself.
    """
    own_folder = tmp_path_factory.getbasetemp()
    run_folder = own_folder.parent if hasattr(request.config, "workerinput") else own_folder

    @cache
    def make(suffix=".ndpi", **changes):
        spec = SlideSpec(**{"diameter_mm": 5.2, "cells": 6500} | changes)
        key = repr((suffix, astuple(spec)))  # the spec's own repr leaves out the label and the barcode
        folder = run_folder / "simulated" / hashlib.sha256(key.encode()).hexdigest()[:16]
        path, truth = folder / f"slide{suffix}", folder.with_suffix(".pickle")
        with FileLock(folder.with_suffix(".lock")):
            if not truth.exists():
                assert _UNPATCHED.items() <= _simulator_globals().items(), "the simulator is patched"
                truth.write_bytes(pickle.dumps(simulate(path, spec)))
        return path, pickle.loads(truth.read_bytes())

    return make


@pytest.fixture(scope="session")
def small_positive(simulated):
    return simulated(diameter_mm=1.5, cells=400, ds_cells=12, single_stain_fraction=0.05)
