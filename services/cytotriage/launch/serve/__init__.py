"""`serve`: all the services on one machine, on a folder and SQLite.

The uploader, the analysis and the API each have a process, so a slide or a share that crashes one spares the others.
"""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib import import_module

from filelock import FileLock, Timeout

from cytotriage.admin.backup.free_space import is_rewrite_due, rewrite
from cytotriage.admin.installation import GONE_BACK, Installation
from cytotriage.apps.uploader.settings import UploadSettings
from cytotriage.cases.db.database import Database
from cytotriage.cases.migrating import migrate_database
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.launch.serve.bucket import prepare_bucket
from cytotriage.pipeline.models import load_locked, publish_models
from cytotriage.runtime.service import run_service
from cytotriage.runtime.settings import DataFolder, ServiceSettings, WebSettings
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.supervisor import supervise


@dataclass(frozen=True)
class Setup:
    data: DataFolder
    watching: UploadSettings
    running: ServiceSettings
    web: WebSettings
    first_user: str
    opens_browser: bool = False
    bucket: str = ""


def serve(setup: Setup, log_level: str) -> int:
    """Runs the services until they are stopped, and returns the exit status."""
    try:
        with FileLock(setup.data.lock, timeout=0):
            setup.data.make_private()
            for root in setup.data.slides, setup.data.work:
                FolderStore(root).clear_partial()
            _prepare(setup)
            setup.data.address.write_text(setup.web.url)
            services = {name: partial(_run, name, setup) for name in ("analysis", "uploader", "api")}
            return supervise("serve", services, log_level)
    except Timeout:
        raise RefusedError(
            Refusal.BAD_INPUT, f"Another `cytotriage serve` is using {setup.data.root}. Stop it first."
        ) from None


def _prepare(setup: Setup) -> None:
    bundles = load_locked(setup.running.models)
    if len(bundles) == 1:  # refuse the wrong model once now, rather than for each slide
        bundles[0].card.require_for(setup.watching.preparation or "")
    with closing(Database(setup.data.database)) as database:
        migrate_database(database)
        prepare_bucket(setup.data, database, setup.bucket)
        if Installation.in_folder(database, setup.data.root).forgotten_removals():
            raise RefusedError(Refusal.CONFLICT, GONE_BACK)
        publish_models(bundles, FolderStore(setup.data.work), database)
    if is_rewrite_due(setup.data):
        print("Rewriting the database after an erasure. This takes about 10 s a gigabyte.", flush=True)
        try:
            rewrite(setup.data)
        except TransientError as error:  # a lack of room must not stop the laboratory
            print(f"{error} It will be tried again at the next start.", flush=True)


def _run(name: str, setup: Setup) -> None:
    start = import_module(f"{__name__}.{name}").start
    run_service(partial(start, setup), setup.running.host, setup.running.port if name == "analysis" else None)
