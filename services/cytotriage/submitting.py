"""Takes a slide that was sent to the API down the path of a scanner's: the uploader's checks, then the dispatcher's."""

from pathlib import Path

from cytotriage.api.context import Submit
from cytotriage.cases.recording import record_refused_file
from cytotriage.cloud.manifest import MANIFESTS
from cytotriage.dispatcher.intake import Intake
from cytotriage.errors import Refusal, RefusedError
from cytotriage.uploader.destination import Destination
from cytotriage.uploader.settings import Reading
from cytotriage.uploader.single import SCANNER, upload_file


def submitter(destination: Destination, intake: Intake, reading: Reading) -> Submit:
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
