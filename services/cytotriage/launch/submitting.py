"""Takes a slide that was sent to the API down the path of a scanner's: the uploader's checks, then the dispatcher's."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path

from cytotriage.apps.api.context import Submit
from cytotriage.apps.dispatcher.intake import Intake
from cytotriage.apps.uploader.destination import Destination
from cytotriage.apps.uploader.folder_destination import FolderDestination
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.apps.uploader.single import SCANNER, upload_file
from cytotriage.cases.db.database import Database
from cytotriage.cases.scans.recording import record_refused_file
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import MANIFESTS


def submitter(destination: Destination, intake: Intake, reading: SlideSettings) -> Submit:
    def submit(path: Path, file_name: str, accession: str) -> str:
        try:
            scan_id = upload_file(path, file_name, accession, destination, reading)
        except RefusedError as error:
            if error.reason != Refusal.BAD_INPUT:  # the file is at fault, and not the request
                with intake.database.writing() as session:
                    record_refused_file(session, SCANNER, file_name, accession, error)
            raise
        intake.take([MANIFESTS + scan_id], "api")  # so that the caller can ask for it at once
        return scan_id

    return submit


def open_destination(data: DataFolder, stack: ExitStack) -> tuple[Database, Intake, FolderDestination]:
    database, slides = stack.enter_context(closing(Database(data.database))), FolderStore(data.slides)
    intake = Intake(database, slides, lambda *_: None)  # the analysis looks for tasks every second

    def take(name: str) -> None:
        with suppress(TransientError):  # the reconciler finds it
            intake.take([name], "event")

    return database, intake, FolderDestination(slides, take)
