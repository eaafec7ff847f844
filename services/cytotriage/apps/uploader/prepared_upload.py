"""Prepares a slide for upload: computes its checksums and builds its manifest."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from cytotriage.apps.uploader.accession import find_accessions, find_staining, may_be_reagent_barcode, only_barcode
from cytotriage.apps.uploader.grouping import SlideFiles
from cytotriage.apps.uploader.inspection import Inspection
from cytotriage.apps.uploader.payload import Checksums, checksum_files
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.apps.uploader.watchdog import Watchdog
from cytotriage.detection.models.card import preparation_of
from cytotriage.runtime.storage.manifest import FORMAT_VERSION, MAX_PATH_LENGTH, block_bytes_for
from cytotriage.v1.result_pb2 import Error
from cytotriage.v1.upload_pb2 import Manifest, Options, SlideFile

_MAX_CONFLICTS = 15
# A share can state any time at all, and a Timestamp cannot.
_LATEST_NS = 2**63 - 1


@dataclass(frozen=True)
class PreparedUpload:
    manifest: Manifest = field(repr=False)
    files: list[tuple[Path, Checksums]] = field(repr=False)
    is_whole: bool


@dataclass(frozen=True, repr=False)
class Origin:
    folder: Path
    """The folder to which the slide's paths are relative."""
    scanner: str
    file: str
    """The name that people know the slide by."""
    accession: str = ""
    """The accession that the sender states, if any."""


def prepare_upload(
    origin: Origin, slide: SlideFiles, inspection: Inspection, reading: SlideSettings, watchdog: Watchdog
) -> PreparedUpload:
    paths = [origin.folder / path for path in inspection.paths]
    sha256, checksums = checksum_files(paths, block_bytes_for(slide.size_bytes), watchdog)
    accessions = find_accessions(origin.file, inspection.label, reading, origin.accession)
    preparation = preparation_of(origin.file, reading.preparation)
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        scanner=origin.scanner,
        file=_as_text(origin.file)[-MAX_PATH_LENGTH:],
        accession=accessions[0] if len(accessions) == 1 else "",
        conflicting_accessions=accessions[:_MAX_CONFLICTS] if len(accessions) > 1 else [],
        is_accession_in_doubt=may_be_reagent_barcode(origin.file, inspection.label, reading, origin.accession),
        other_barcode="" if accessions else only_barcode(inspection.label),
        files=[
            SlideFile(
                name=_as_text(path.removeprefix(slide.folder)),
                size_bytes=sums.size_bytes,
                block_bytes=sums.block_bytes,
                block_crc32c=sums.block_crc32c,
            )
            for path, sums in zip(inspection.paths, checksums, strict=True)
        ],
        sha256=sha256,
        series_sha256=hashlib.sha256(_as_text(slide.series).encode()).hexdigest() if slide.series else "",
        options=Options(mpp=reading.mpp, specimen=reading.specimen, preparation=preparation),
        refusal=Error(reason=inspection.refusal.reason, message=inspection.refusal.message)
        if inspection.refusal
        else None,
        **find_staining(origin.file, inspection.label, reading)._asdict(),
    )
    manifest.scanned_at.FromNanoseconds(min(max(0, slide.written_at_ns), _LATEST_NS))
    return PreparedUpload(manifest, list(zip(paths, checksums, strict=True)), inspection.is_whole)


def _as_text(path: str) -> str:
    """Returns the path with its undecodable bytes escaped."""
    return path.encode(errors="backslashreplace").decode()
