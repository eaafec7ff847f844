"""Uploads one slide that a person or a program has submitted, with no journal and no waiting."""

from contextlib import closing
from functools import partial
from pathlib import Path, PureWindowsPath

from cytotriage.apps.uploader.destination import Destination, Session
from cytotriage.apps.uploader.grouping import UNKNOWN_SERIES, SlideFiles, stamp_of
from cytotriage.apps.uploader.inspection import Inspection, inspect
from cytotriage.apps.uploader.payload import Payload
from cytotriage.apps.uploader.prepared_upload import Origin, pack_from
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.apps.uploader.watchdog import Throttle, Watchdog
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.runtime.storage.manifest import (
    MANIFESTS,
    MAX_ACCESSION_LENGTH,
    new_id,
    normal_accession,
    slide_object,
    to_json,
)
from cytotriage.slides import FileSource, open_slide
from cytotriage.slides.formats.openslide_vendors import KEY_FILE_SUFFIXES, MIRAX_SUFFIX
from cytotriage.slides.formats.signatures import HEAD_BYTES, is_dicom

SCANNER = "api"


def upload_file(path: Path, file_name: str, accession: str, destination: Destination, patterns: SlideSettings) -> str:
    """Gives the scan's id. `file_name` is the sender's, and `path` has its suffix. A refusal stores nothing."""
    name = PureWindowsPath(file_name).name  # which knows both kinds of slash
    if not name or "\0" in name:
        raise RefusedError(Refusal.BAD_INPUT, "The file's name is empty or malformed. Give its name with its suffix.")
    if accession.strip() and not normal_accession(accession):
        raise RefusedError(Refusal.BAD_INPUT, f"An accession is up to {MAX_ACCESSION_LENGTH} printable characters.")
    candidate = _alone(path)
    verdict = inspect(path.parent, candidate)
    if verdict.refusal:
        raise verdict.refusal
    return _send(Origin(path.parent, SCANNER, name, accession), candidate, verdict, patterns, destination)


def upload_opened(path: Path, scanner: str, accession: str, destination: Destination, reading: SlideSettings) -> str:
    """For a slide, of any number of files, that is known to open. Its label is not asked for an accession."""
    with open_slide(path, mpp=reading.mpp) as slide:
        files = {each.relative_to(path.parent).as_posix(): stamp_of(each.stat()) for each in slide.paths}
    origin = Origin(path.parent, scanner, path.name, accession)
    return _send(origin, SlideFiles(path.name, files), Inspection([*files]), reading, destination)


def _send(
    origin: Origin, candidate: SlideFiles, verdict: Inspection, reading: SlideSettings, destination: Destination
) -> str:
    scan_id, pulse = new_id(), Watchdog()
    parcel = pack_from(origin, candidate, verdict, reading, pulse)
    for index, (path, checksums) in enumerate(parcel.files):
        payload = Payload(path, checksums, pulse, Throttle(None, pulse), lambda offset, length: None)
        urls: list[str | None] = [None]
        destination.upload(slide_object(scan_id, index), payload, Session(partial(urls.__getitem__, -1), urls.append))
    destination.create(MANIFESTS + scan_id, to_json(parcel.manifest))
    return scan_id


def _alone(path: Path) -> SlideFiles:
    """The files beside it are other people's, so none may be taken for a part of it."""
    if path.suffix.lower() in (*KEY_FILE_SUFFIXES, MIRAX_SUFFIX):
        raise RefusedError(Refusal.UNSUPPORTED, "This slide has several files. Put them all in the watched folder.")
    with closing(FileSource(path)) as source:
        head = source.read_at(0, min(source.size, HEAD_BYTES))
    series = ""
    if is_dicom(head):
        from cytotriage.slides.formats.dicom_series import identify

        series = identify(path)[0] or UNKNOWN_SERIES
    return SlideFiles(path.name, {path.name: stamp_of(path.stat())}, series)
