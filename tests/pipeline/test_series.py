"""Uploads of one DICOM series, in both databases."""

import random

import google_crc32c
import pytest
from sqlalchemy import update

from cytotriage.cases.db.case_tables import Scan
from cytotriage.cases.db.database import DAY_S
from cytotriage.runtime.storage.manifest import file_crc32c, new_id
from tests.stack.uploads import manifest_of, timestamp


@pytest.fixture
def send(rig, tmp_path):
    """Uploads a series of one file for each word."""

    def send(words, at, accession="C1"):
        paths = [tmp_path / f"{index}.dcm" for index in range(len(words.split()))]
        for path, word in zip(paths, words.split(), strict=True):
            path.write_text(word)
        return rig.upload(*paths, scanned_at=timestamp(at), accession=accession, series_sha256="a" * 64)

    return send


def current(rig):
    return [scan_id for scan_id, scan in rig.scans().items() if "superseded_by" not in scan]


def test_each_scan_of_a_series_is_superseded_by_its_latest(rig, tiny):
    same = {"accession": "C1", "series_sha256": "a" * 64}
    ids = {at: rig.upload(tiny, sha256=new_id() * 2, scanned_at=timestamp(at), **same) for at in (100, 300, 200)}
    assert [rig.scan(ids[at]).get("superseded_by") for at in (100, 200, 300)] == [ids[300], ids[300], None]


@pytest.mark.parametrize("accession", ["C1", ""])
def test_a_partial_copy_does_not_supersede_the_whole_series(rig, send, accession):
    whole, partial = send("one two", 100), send("one", 200, accession)
    assert (current(rig), rig.scan(partial)["superseded_by"]) == ([whole], whole)
    repeats = {send("one", 300, accession), send("one two", 400)}
    assert (current(rig), rig.scans(states=["duplicate"]).keys()) == ([whole], repeats)


def test_the_whole_series_supersedes_a_newer_part_that_arrived_first(rig, send):
    send("changed", 200)
    send("one", 300)
    whole = send("one two", 100)
    assert current(rig) == [whole]


def test_a_finished_copy_supersedes_one_that_was_cut_off_within_a_file(rig, send):
    send("one two", 100)
    send("one tw", 200)
    finished = send("one two", 300)
    assert current(rig) == [finished]


@pytest.mark.parametrize("copied_at", [200, 2 * DAY_S])
def test_a_finished_copy_of_an_earlier_releases_scan_supersedes_the_partial_one(rig, send, copied_at):
    send("one two", 100)
    with rig.database.writing() as session:
        session.execute(update(Scan).values(series_sha256=None, size_bytes=None, file_checksums=None))
    partial, finished = send("one", copied_at), send("one two", copied_at + 100)
    assert rig.scan(partial)["superseded_by"] == finished
    assert finished in current(rig)


@pytest.mark.parametrize("block_bytes", [7, 250, 1000, 4096])
def test_a_files_checksum_does_not_depend_on_the_block_size(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr("tests.stack.uploads.block_bytes_for", lambda _: block_bytes)
    (path := tmp_path / "a.dcm").write_bytes(random.Random(0).randbytes(1000))
    assert file_crc32c(manifest_of(path).files[0]) == google_crc32c.value(path.read_bytes())
