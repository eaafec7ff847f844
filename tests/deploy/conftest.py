"""`make check-deploy` runs these in one process, so that each server starts once."""

import pytest

from tests.deploy.site import Tofu


@pytest.fixture(scope="session")
def tofu(tmp_path_factory):
    return Tofu(tmp_path_factory.mktemp("tofu"))


@pytest.fixture(scope="session")
def sites(tofu):
    """`cpu` has every optional part as well."""
    return tofu.test()


@pytest.fixture(params=["cpu", "gpu"])
def site(sites, request):
    return sites[request.param]
