"""The slide bucket's layout, and the manifests and heartbeats in it."""

import re
import secrets
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TypeVar

from google.protobuf import json_format

from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.common.identifiers import capitals, plain_hyphens
from cytotriage.runtime.storage.store import Store
from cytotriage.v1.upload_pb2 import Heartbeat, Manifest, Options, SlideFile

FORMAT_VERSION = 1
INBOX, MANIFESTS, HEARTBEATS = "inbox/", "inbox/manifests/", "inbox/heartbeats/"
NOTICES = f"{HEARTBEATS}new/"
"""An empty object for each new scan. It lies among the heartbeats, since a dispatcher may delete only there."""
SLIDES = "slides/"
MAX_MANIFEST_BYTES = 8 << 20
MAX_FILES = 1000
MAX_ACCESSION_LENGTH = 64
MAX_PATH_LENGTH = 4096
MAX_BLOCK_BYTES = 64 << 20
INCOMPLETE = "slide_incomplete"
"""A heartbeat's mildest problem: the uploader works, but a slide has stopped growing before its end."""
SCAN_ID = re.compile(r"[0-9a-f]{32}")
SCANNER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")

_MIN_BLOCK_BYTES = 32 << 10
_MAX_BLOCKS = 8192

Message = TypeVar("Message", Manifest, Heartbeat)
# Polynomials over GF(2), with the lowest power in the highest bit.
_CRC32C_POLYNOMIAL, _ONE = 0x82F63B78, 1 << 31


def new_id() -> str:
    return secrets.token_hex(16)


def slide_object(scan_id: str, index: int) -> str:
    return f"{SLIDES}{scan_id}/{index}"


def create_with_notice(store: Store, name: str, content: bytes) -> None:
    """Creates an object. A manifest is followed by a notice, so that a dispatcher finds it in a short listing."""
    store.create(name, content)
    if name.startswith(MANIFESTS):
        store.create(NOTICES + name.removeprefix(MANIFESTS), b"")


def block_bytes_for(slide_bytes: int) -> int:
    """Chooses the checksum block size. Small blocks waste less of a ranged read; few keep the manifest small."""
    return min(MAX_BLOCK_BYTES, max(_MIN_BLOCK_BYTES, 1 << (slide_bytes // _MAX_BLOCKS).bit_length()))


def normal_accession(text: str) -> str:
    """Returns an accession in capitals and without surrounding space. Empty if the text cannot be one."""
    accession = capitals(text).strip()
    return accession if accession.isprintable() and len(accession) <= MAX_ACCESSION_LENGTH else ""


def to_json(message: Message) -> bytes:
    return json_format.MessageToJson(message, preserving_proto_field_name=True).encode()


def parse_heartbeat(content: bytes) -> Heartbeat:
    beat = _parse(content, Heartbeat())
    _require(re.fullmatch("[a-z_]{0,64}", beat.problem), "its problem is not a code")
    return beat


def parse_manifest(content: bytes) -> Manifest:
    manifest = _parse(content, Manifest())
    # Earlier uploaders left Unicode's dashes as they were.
    for name in "accession", "staining_run", "reagent_lot":
        setattr(manifest, name, plain_hyphens(getattr(manifest, name)))
    manifest.conflicting_accessions[:] = map(plain_hyphens, [*manifest.conflicting_accessions])
    accessions = [manifest.accession, *manifest.conflicting_accessions]
    _require(all(text == normal_accession(text) for text in accessions), "an accession is malformed")
    names = manifest.staining_run, manifest.reagent_lot
    _require(all(text == normal_accession(text) for text in names), "its staining run or lot is malformed")
    _require(not (manifest.accession and manifest.conflicting_accessions), "it both has an accession and disputes it")
    _require(len(accessions) <= 16 and len(manifest.file) <= MAX_PATH_LENGTH, "a field is too long")
    _require(1 <= len(manifest.files) <= MAX_FILES, f"it must list from 1 to {MAX_FILES:,} files")
    _require(re.fullmatch("[0-9a-f]{64}", manifest.sha256), "its checksum is malformed")
    _require(re.fullmatch("([0-9a-f]{64})?", manifest.series_sha256), "its series' checksum is malformed")
    texts = [manifest.file, manifest.refusal.message, *(file.name for file in manifest.files)]
    _require(not any("\0" in text for text in texts), "a name holds a zero byte")  # which PostgreSQL cannot store
    for file in manifest.files:
        # A tiler writes some formats to its disk under these names.
        path = PurePosixPath(file.name)
        _require(path.parts and not path.is_absolute() and ".." not in path.parts, "a file lies outside its folder")
        _require(0 < file.block_bytes <= MAX_BLOCK_BYTES, "a block size is out of range")
        blocks = -(-file.size_bytes // file.block_bytes)
        _require(len(file.block_crc32c) == 4 * blocks, "a file's checksums do not match its size")
    return manifest


def stated_refusal(manifest: Manifest) -> RefusedError:
    reason = Refusal(manifest.refusal.reason) if manifest.refusal.reason in [*Refusal] else Refusal.BAD_INPUT
    return RefusedError(reason, manifest.refusal.message)


def _parse(content: bytes, message: Message) -> Message:
    try:
        json_format.Parse(content, message, ignore_unknown_fields=True)
    except (json_format.ParseError, UnicodeError):
        _require(False, "it is not the JSON that an uploader writes")
    version = message.format_version
    _require(version == FORMAT_VERSION, f"it has format version {version}; upgrade cytotriage")
    _require(SCANNER_NAME.fullmatch(message.scanner), "its scanner's name is malformed")
    return message


def _require(holds: object, problem: str) -> None:
    require(holds, f"The upload's manifest cannot be used: {problem}.")


def given_mpp(options: Options) -> float | None:
    """Returns the pixel size that overrides the file's own, if one was given."""
    return options.mpp if options.HasField("mpp") else None


def file_crc32c(file: SlideFile) -> int:
    """Returns the CRC32C of the whole file, by joining its blocks' checksums as zlib's `crc32_combine` does.

    Blocks cannot be compared: their size depends on the whole slide's, so a file may have others in another manifest.
    """
    crc, blocks = 0, file.block_crc32c
    for index in range(len(blocks) // 4):
        length = min(file.block_bytes, file.size_bytes - index * file.block_bytes)
        crc = _multiply(crc, _power_of_x(8 * length)) ^ int.from_bytes(blocks[4 * index : 4 * index + 4])
    return crc


@lru_cache
def _power_of_x(exponent: int) -> int:
    if not exponent:
        return _ONE
    root = _power_of_x(exponent // 2)
    return _multiply(_multiply(root, root), _ONE >> exponent % 2)


def _multiply(first: int, second: int) -> int:
    product = 0
    for power in range(32):
        if first & (_ONE >> power):
            product ^= second
        second = (second >> 1) ^ (_CRC32C_POLYNOMIAL if second & 1 else 0)
    return product
