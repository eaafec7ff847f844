"""Joins the uploader to the dispatcher within one process, so that a stored slide is recorded at once."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cytotriage.apps.dispatcher.intake import Intake
from cytotriage.apps.uploader.destination import Destination, FolderDestination, StoreDestination
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.apps.uploader.single import SCANNER, upload_file
from cytotriage.cases.db.database import Database
from cytotriage.cases.scans.recording import record_refused_file
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import MANIFESTS
from cytotriage.runtime.storage.opening import open_store_of

if TYPE_CHECKING:
    from cytotriage.apps.api.services import Submit


def submitter(destination: Destination, intake: Intake, reading: SlideSettings) -> "Submit":
    """Returns the function that gives a slide sent to the API the same checks as a scanner's."""

    def submit(path: Path, file_name: str, accession: str) -> str:
        try:
            scan_id = upload_file(path, file_name, accession, destination, reading)
        except RefusedError as error:
            if error.reason != Refusal.BAD_INPUT:  # the file is at fault, and not the request
                with intake.database.writing() as session:
                    record_refused_file(session, SCANNER, file_name, accession, error)
            raise
        intake.record([MANIFESTS + scan_id], "api")  # so that the caller can ask for it at once
        return scan_id

    return submit


def open_destination(data: DataFolder, stack: ExitStack) -> tuple[Database, Intake, Destination]:
    """Opens a data folder for uploads. Without a bucket, a direct call takes the place of a notice."""
    database, slides = stack.enter_context(closing(Database(data.database))), open_store_of(data)
    intake = Intake(database, slides, lambda *_: None)  # the analysis looks for tasks every second

    def record(name: str) -> None:
        with suppress(TransientError):  # the reconciler finds it
            intake.record([name], "event")

    folder = FolderStore(data.slides)
    if data.bucket:  # the journal keeps the folder's id, so that moving the slides sends none again
        return database, intake, StoreDestination(slides, folder.identify())
    return database, intake, FolderDestination(folder, record)
