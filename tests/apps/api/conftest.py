from contextlib import ExitStack

import pytest

from cytotriage.apps.api.server import start_api
from cytotriage.apps.methylation.server import methylation_routes
from cytotriage.apps.uploader.destination import FolderDestination, StoreDestination
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.launch.submitting import submitter
from cytotriage.runtime.settings import WebSettings
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from cytotriage.runtime.storage.folder_store import FolderStore
from tests.apps.api.lab import Lab
from tests.pipeline.conftest import empty_database, rig, tiny  # noqa: F401
from tests.stack.servers import free_port


@pytest.fixture
def policy():
    return SignOutPolicy(reread_share=0)


@pytest.fixture
def lab(rig, tiny, policy, methylation_models):  # noqa: F811
    is_folder = isinstance(rig.slides, FolderStore)
    destination = FolderDestination(rig.slides, print) if is_folder else StoreDestination(rig.slides)
    web = WebSettings(port=free_port(), policy=policy)
    submit = submitter(destination, rig.intake, SlideSettings())
    beside = [methylation_routes(web, rig.database, methylation_models)]
    with ExitStack() as stack:
        start_api(stack, web, rig.database, rig.slides, rig.copies, submit, beside)
        yield Lab(rig, web.url, tiny)
