import time

import pytest
from click.testing import CliRunner
from sqlalchemy import select, update

from cytotriage.admin.retention import expiry, garbage_collection
from cytotriage.apps.uploader.agent import Uploader
from cytotriage.apps.uploader.destination import FolderDestination
from cytotriage.apps.uploader.settings import UploadSettings
from cytotriage.cases.db.case_tables import Base
from cytotriage.cases.db.review_tables import Announcement, Signature
from cytotriage.cli import main
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from tests.lis.conftest import lab, models  # noqa: F401
from tests.pipeline.conftest import rig, tiny  # noqa: F401


@pytest.fixture
def doctor(lab):  # noqa: F811
    return lab.user("dr-lang", "pathologist", "admin")


@pytest.fixture
def outside(tmp_path_factory):
    """The rig's data folder is `tmp_path` itself."""
    return tmp_path_factory.mktemp("outside")


@pytest.fixture
def place(rig, tmp_path):  # noqa: F811
    """The options that name the rig's set-up."""
    if isinstance(rig.slides, FolderStore):
        return ["--data", tmp_path]
    buckets = f"--bucket={rig.slides.bucket.name}", f"--work-bucket={rig.work.bucket.name}"
    return ["--database-url", rig.database.engine.url.render_as_string(False), *buckets]


@pytest.fixture
def later(monkeypatch):
    """Sets the clock by which things expire."""

    def move(days):
        for module in expiry, garbage_collection:
            monkeypatch.setattr(module, "time", type("Clock", (), {"time": lambda: time.time() + days * 86400}))

    return move


def deliver(lab):  # noqa: F811
    with lab.rig.database.writing() as session:
        session.execute(update(Announcement).values(delivered_at=time.time()))


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result.output


def rows(database):
    with database.reading() as session:
        return {
            table.name: session.execute(table.select().order_by(*table.primary_key)).all()
            for table in Base.metadata.sorted_tables
        }


def reports(database):
    with database.reading() as session:
        released = session.execute(select(Signature.report_id, Signature.report, Signature.pdf))
        return {report_id: (report, pdf) for report_id, report, pdf in released}


def watch(root, intake, folder):
    """One look by the uploader of a newly started `serve`. Gives how many scans it sent."""
    data = DataFolder(root)
    destination = FolderDestination(FolderStore(data.slides), lambda name: intake.record([name], "event"))
    quick = {"quiet_s": 0, "poll_s": 0.001, "patience_s": 0, "accession_pattern": "^[^_.]+"}
    with Uploader(UploadSettings(folder=folder, journal=data.journal, scanner="local", **quick), destination) as agent:
        agent.poll()
        return agent.sent_scans
