from contextlib import ExitStack

import pytest
from sqlalchemy import select, update

from cytotriage.apps.api.announcing import Announcer
from cytotriage.apps.api.ordering.handler import OrderHandler
from cytotriage.apps.api.server import start_api
from cytotriage.apps.methylation.server import methylation_routes
from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.review_tables import Announcement
from cytotriage.lis.profile import Profile
from cytotriage.runtime.lis_settings import DeliverySettings, Hl7Settings
from cytotriage.runtime.settings import WebSettings
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from tests.apps.api.lab import Lab
from tests.apps.api.plates import write_models
from tests.apps.api.receiver import LoopbackServer
from tests.lis.peers import Receiver, field, order
from tests.pipeline.conftest import rig, tiny  # noqa: F401
from tests.stack.servers import free_port


class Desk(OrderHandler):
    def answer(self, message):
        (answer,) = self.answers(message)
        return answer

    def send(self, *given, **more):
        """Gives MSA-1."""
        return field(self.answer(order(*given, **more)), "MSA-1")

    def case(self, accession):
        with self.database.reading() as session:
            return session.scalar(select(Case).filter_by(accession=accession))


@pytest.fixture
def desk(migrated_database):
    return Desk(migrated_database, Profile(), None)


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="package")
def models(tmp_path_factory):
    return [write_models(tmp_path_factory.mktemp("models"))]


@pytest.fixture
def lab(rig, tiny, models):  # noqa: F811
    """It queues results, which go out only when a test calls `deliver`."""
    web = WebSettings(
        port=free_port(), policy=SignOutPolicy(reread_share=0, channels=("hl7",), time_zone="Europe/Vienna")
    )
    with ExitStack() as stack:
        start_api(
            stack, web, rig.database, rig.slides, rig.copies, None, [methylation_routes(web, rig.database, models)]
        )
        yield Lab(rig, web.url, tiny)


@pytest.fixture
def doctor(lab):
    return lab.user("dr-lang", "pathologist")


@pytest.fixture
def deliver(lab, receiver):
    """One round, as if every pause had passed."""

    def run(**settings):
        with lab.rig.database.writing() as session:
            session.execute(update(Announcement).values(due_at=0))
        announcer = Announcer(
            lab.rig.database, DeliverySettings(hl7=Hl7Settings(**{"hl7_results": receiver.url} | settings))
        )
        announcer.deliver_due("hl7")

    return run


@pytest.fixture
def certificates(tmp_path):
    """Two that sign themselves, each in a file with its key."""
    paths = tmp_path / "ours.pem", tmp_path / "theirs.pem"
    for path in paths:
        with LoopbackServer() as server:
            server.use_tls(path)
    return paths
