"""Stands in for the bucket's notification, in the processes of `serve` that store slides."""

from contextlib import ExitStack, closing, suppress

from cytotriage.apps.dispatcher.intake import Intake
from cytotriage.apps.uploader.folder_destination import FolderDestination
from cytotriage.cases.db.database import Database
from cytotriage.common.errors import TransientError
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore


def open_destination(data: DataFolder, stack: ExitStack) -> tuple[Database, Intake, FolderDestination]:
    database, slides = stack.enter_context(closing(Database(data.database))), FolderStore(data.slides)
    intake = Intake(database, slides, lambda *_: None)  # the analysis looks for tasks every second

    def take(name: str) -> None:
        with suppress(TransientError):  # the reconciler finds it
            intake.take([name], "event")

    return database, intake, FolderDestination(slides, take)
