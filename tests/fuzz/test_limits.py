"""Stated limits at their real values: just within, and just beyond."""

import base64
import gzip
import json
import os
import struct
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from cytotriage.common.errors import RefusedError
from cytotriage.lis.order_messages import read_requests
from cytotriage.lis.orders import MessageError
from cytotriage.lis.profile import Profile
from cytotriage.methylation.arrays.idat import read_idat
from cytotriage.methylation.model_files import parse_model
from cytotriage.runtime.storage.manifest import parse_manifest
from cytotriage.slides import open_slide
from cytotriage.slides.decoding.codecs import JpegTiles
from cytotriage.slides.decoding.grid import SegmentGrid
from cytotriage.slides.decoding.segment_level import SegmentLevel
from cytotriage.slides.formats.tiff_directories import read_directories
from cytotriage.slides.source import open_files
from cytotriage.training.annotations import read_annotations
from cytotriage.training.examples import open_picture
from tests.apps.api.conftest import empty_database, lab, policy, rig, tiny  # noqa: F401
from tests.apps.api.lab import METHODS, ApiError
from tests.conftest import REPOSITORY
from tests.lis.peers import order
from tests.methylation.simulated_arrays import write_idat
from tests.pipeline.conftest import embedded_only
from tests.slides.builders import picture, tiff

RELEASED = REPOSITORY / "tests/pipeline/released"
MIB = 1 << 20


def wide_slide(path, width_px, mpp):
    tiles = iter([np.full((16, 4096, 3), 200, np.uint8)] + [None] * ((width_px - 1) // 4096))
    open_slide(tiff(path, tiles, shape=(16, width_px, 3), dtype="uint8", tile=(16, 4096)), mpp=mpp).close()


def directories(path, count=1, entries=4, field_bytes=None):
    listed = [(256, 4, 1, 1), (257, 4, 1, 1), (273, 4, 1, 8), (279, 4, 1, 1)]
    listed += [(1000 + extra, 7, field_bytes or 1, 8) for extra in range(entries - 4)]
    table = struct.pack("<H", entries) + b"".join(struct.pack("<HHII", *entry) for entry in listed)
    pointers = [8 + (len(table) + 4) * index for index in range(1, count)]
    path.write_bytes(b"II*\0\x08\0\0\0" + b"".join(table + struct.pack("<I", each) for each in [*pointers, 0]))
    os.truncate(path, path.stat().st_size + (field_bytes or 0))
    with ExitStack() as files:
        read_directories(open_files([path], files))


def manifest(**changes):
    stored = json.loads((RELEASED / "manifest-1.json").read_bytes())
    parse_manifest(json.dumps(stored | {"files": stored["files"] * changes.pop("files", 1)} | changes).encode())


def idat(path, size_bytes):
    write_idat(path, [1], [700])
    os.truncate(path, size_bytes)
    read_idat(path)


def tile(path, side_px):
    Image.new("RGB", (side_px, 1)).save(path, "png")
    open_picture(path).close()


def message(size_bytes=0, characters=0, orders=1):
    content = order("C1", more=["ORC|CA|P1"] * (orders - 1))
    content += b"TQ1|".ljust(characters - len(content.decode()), b"1") + b"\r"
    read_requests(content + b"NTE|".ljust(size_bytes - len(content), b"a"), Profile(), None)


LIMITS = {
    "side-px": (1_000_000, lambda path, n: wide_slide(path, n, 0.1)),
    "side-200-mm": (400_000, lambda path, n: wide_slide(path, n, 0.5)),
    "planes": (128, lambda path, n: open_slide(tiff(path, *[picture(16, 16)] * n, tile=(16, 16))).close()),
    "segments-16-million": (4000, lambda _, n: SegmentGrid(4000, n, 1, 1)),
    "segment-px": (1 << 25, lambda _, n: SegmentGrid(1, 1, n, 1)),
    "segment-bytes": (
        128 * MIB,
        lambda _, n: SegmentLevel(None, JpegTiles(SegmentGrid(1, 1, 1, 1)), *np.array([[8], [n]])),
    ),
    "directories": (4096, directories),
    "entries": (512, lambda path, n: directories(path, entries=n)),
    "header-bytes": (256 * MIB, lambda path, n: directories(path, entries=5, field_bytes=n)),
    "files": (1000, lambda _, n: manifest(files=n)),
    "path": (4096, lambda _, n: manifest(file="a" * n)),
    "accession": (64, lambda _, n: manifest(conflicting_accessions=["A" * n])),
    "idat-bytes": (128 * MIB, idat),
    "model-bytes": (
        128 * MIB,
        lambda _, n: parse_model((RELEASED / "methylation-model-1.json").read_bytes().ljust(n), "a"),
    ),
    "tile-px": (4096, tile),
    "message-bytes": (8 * MIB, lambda _, n: message(size_bytes=n)),
    "message-characters": (100_000, lambda _, n: message(characters=n)),
    "orders": (200, lambda _, n: message(orders=n)),
}


@pytest.mark.parametrize(("limit", "read"), LIMITS.values(), ids=LIMITS)
def test_a_file_is_read_at_its_limit_and_refused_past_it(tmp_path, limit, read):
    read(tmp_path / "a", limit)
    with pytest.raises((RefusedError, MessageError)):
        read(tmp_path / "a", limit + 1)


def test_annotations_past_their_limit_are_not_read(tmp_path):
    (path := tmp_path / "a.geojson").touch()
    os.truncate(path, 256 * MIB + 1)
    with pytest.raises(RefusedError, match="256 MiB"):
        read_annotations(path, None, None, None)


@embedded_only
def test_a_call_is_taken_at_its_limit_and_refused_past_it(lab):  # noqa: F811
    case_id, user = lab.scan("C1", cells=1), lab.user("a", "pathologist", "admin")
    (cell, *_), rows = user.findings(case_id), "accession\nC2\n"
    verdict = {"finding_id": cell["id"], "verdict": "confirmed"}
    calls = [
        (10_000, lambda n: user.SetVerdicts(analysis_id=cell["analysis_id"], verdicts=[verdict] * n)),
        (2000, lambda n: user.sign(case_id, "positive", comment="a" * n)),
        (64, lambda n: user.SaveRun(name="R" * n)),
        (3000, lambda n: user.add_to_run("R", accessions=[f"C{each}" for each in range(n)])),
        (157, lambda n: user.GetQuality(weeks=n)),
        (10_000_000, lambda n: user.ImportCases(content=base64.b64encode(rows.encode().ljust(n, b"\n")).decode())),
    ]
    for limit, call in calls:
        with pytest.raises(ApiError, match=rf"{limit:,}|10 MB"):
            call(limit + 1)
        call(limit)

    def status(method, body, **headers):
        return user.http.post(
            lab.url + METHODS[method].path, body, headers={"Content-Type": "application/json"} | headers
        ).status_code

    assert [status("ListCases", b"{}".ljust(16 * MIB + extra)) for extra in (0, 1)] == [200, 429]
    assert status("ListCases", gzip.compress(b"{}".ljust(17 * MIB), 1), **{"Content-Encoding": "gzip"}) == 429
    assert status("ListModels", b"{}".ljust(128 * MIB + 1)) == 429
    assert status("ListCases", b'{"search":' + b"[" * 100_000) == 400
