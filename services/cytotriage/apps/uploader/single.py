"""Uploads one slide that a person or a program has submitted, with no journal and no waiting."""

from functools import partial
from pathlib import Path, PureWindowsPath

from cytotriage.apps.uploader.destination import Destination
from cytotriage.apps.uploader.grouping import UNKNOWN_SERIES, SlideFiles, stamp_of
from cytotriage.apps.uploader.inspection import Inspection, inspect
from cytotriage.apps.uploader.payload import Payload
from cytotriage.apps.uploader.prepared_upload import Origin, prepare_upload
from cytotriage.apps.uploader.resuming import Session
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.apps.uploader.watchdog import Throttle, Watchdog
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.runtime.storage.manifest import (
    MANIFESTS,
    MAX_ACCESSION_LENGTH,
    new_id,
    normal_accession,
    slide_object,
    to_json,
)
from cytotriage.slides import open_slide
from cytotriage.slides.formats.openslide_vendors import KEY_FILE_SUFFIXES
from cytotriage.slides.formats.signatures import HEAD_BYTES, MIRAX_SUFFIX, is_dicom
from cytotriage.slides.source import read_head

SCANNER = "api"


def upload_file(path: Path, file_name: str, accession: str, destination: Destination, patterns: SlideSettings) -> str:
    """Uploads a file and returns the scan's id. A refused file stores nothing.

    `file_name` is the name that the sender gave, and `path` must have the same suffix.
    """
    name = PureWindowsPath(file_name).name  # this splits at both kinds of slash
    require(name and "\0" not in name, "The file's name is empty or malformed. Give its name with its suffix.")
    if accession.strip() and not normal_accession(accession):
        raise RefusedError(Refusal.BAD_INPUT, f"An accession is up to {MAX_ACCESSION_LENGTH} printable characters.")
    slide = _single_file_slide(path)
    inspection = inspect(path.parent, slide)
    if inspection.refusal:
        raise inspection.refusal
    return _send(Origin(path.parent, SCANNER, name, accession), slide, inspection, patterns, destination)


def upload_opened(path: Path, scanner: str, accession: str, destination: Destination, reading: SlideSettings) -> str:
    """Uploads a slide of any number of files that is known to open. Its label is not read for an accession."""
    with open_slide(path, mpp=reading.mpp) as slide:
        files = {each.relative_to(path.parent).as_posix(): stamp_of(each.stat()) for each in slide.paths}
    origin = Origin(path.parent, scanner, path.name, accession)
    return _send(origin, SlideFiles(path.name, files), Inspection([*files]), reading, destination)


def _send(
    origin: Origin, slide: SlideFiles, inspection: Inspection, reading: SlideSettings, destination: Destination
) -> str:
    scan_id, watchdog = new_id(), Watchdog()
    upload = prepare_upload(origin, slide, inspection, reading, watchdog)
    for index, (path, checksums) in enumerate(upload.files):
        payload = Payload(path, checksums, watchdog, Throttle(None, watchdog), lambda offset, length: None)
        urls: list[str | None] = [None]
        destination.upload(slide_object(scan_id, index), payload, Session(partial(urls.__getitem__, -1), urls.append))
    destination.create(MANIFESTS + scan_id, to_json(upload.manifest))
    return scan_id


def _single_file_slide(path: Path) -> SlideFiles:
    """Treats a file as a whole slide. The files beside it belong to other senders, so they are never used."""
    if path.suffix.lower() in (*KEY_FILE_SUFFIXES, MIRAX_SUFFIX):
        raise RefusedError(Refusal.UNSUPPORTED, "This slide has several files. Put them all in the watched folder.")
    series = ""
    if is_dicom(read_head(path, HEAD_BYTES)):
        from cytotriage.slides.formats.dicom_series import identify

        series = identify(path)[0] or UNKNOWN_SERIES
    return SlideFiles(path.name, {path.name: stamp_of(path.stat())}, series)
