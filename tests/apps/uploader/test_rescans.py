"""What is a new scan, and what is not."""

import os
import shutil

import pytest

from cytotriage.apps.uploader.destination import FolderDestination
from cytotriage.apps.uploader.payload import Payload
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.slides import source
from tests.apps.uploader.lab import PIXELS, keeping_mtime, sha256
from tests.slides.builders import dicom, overwrite, picture, vms


def test_new_bytes_are_a_new_scan_and_a_new_mtime_is_not(lab):
    first = sha256(path := lab.scan())
    lab.poll()
    os.utime(path, (1, 1))
    assert len(lab.poll()) == 1
    second = sha256(lab.scan(pixels=picture(512, 512, seed=1)))
    assert [manifest.sha256 for manifest in lab.poll()] == [first, second]


def test_a_moved_folder_is_not_sent_again(lab):
    lab.scan("a/b.ndpi")
    lab.poll()
    renamed = lab.folder.rename(lab.root / "E")
    assert len(lab.poll(folder=renamed)) == 1
    copied = shutil.copytree(renamed, lab.root / "F", copy_function=shutil.copy)
    assert len(lab.poll(folder=copied)) == 1


def test_filing_a_slide_away_is_no_new_scan_but_a_copy_or_another_name_is(lab):
    path = lab.scan("C1.ndpi")
    lab.poll()
    (lab.folder / "done").mkdir()
    filed = path.rename(lab.folder / "done/C1.ndpi")
    assert len(lab.poll()) == 1
    shutil.copy(filed, lab.folder / "C2.ndpi")
    assert [manifest.file for manifest in lab.poll()] == ["C1.ndpi", "C2.ndpi"]


def test_a_journal_keeps_destinations_apart(lab):
    lab.scan()
    lab.poll()
    first = lab.store, lab.destination
    lab.store = FolderStore(lab.root / "other")
    lab.destination = FolderDestination(lab.store, lambda name: None)
    assert len(lab.poll()) == 1
    lab.store, lab.destination = first
    assert len(lab.poll()) == 1


def test_known_files_are_never_opened_even_after_a_restart(lab, monkeypatch):
    lab.scan()
    dicom(lab.folder / "1", PIXELS)
    vms(lab.folder / "v.vms", PIXELS)
    (lab.folder / "notes.txt").write_text("notes")
    assert len(lab.poll()) == 3

    opened, open_shared = set(), source.open_shared
    monkeypatch.setattr(source, "open_shared", lambda path: opened.add(path.name) or open_shared(path))
    lab.scan("new.ndpi")
    dicom(lab.folder / "2", PIXELS, SeriesInstanceUID="1.2.4")
    assert len(lab.poll()) == 5
    assert opened == {"new.ndpi", "2"}


def test_a_file_replaced_just_before_its_manifest_gets_none(lab):
    path = lab.scan(barcodes=["C1"])
    lab.on_created = lambda name: lab.scan(pixels=picture(512, 512, seed=1), barcodes=["C2"])
    assert not lab.poll()
    lab.on_created = lambda name: None
    assert [(manifest.accession, manifest.sha256) for manifest in lab.poll()] == [("C2", sha256(path))]


@pytest.mark.parametrize("fixture", ["lab", "cloud_lab"])
def test_bytes_that_change_unseen_during_the_upload_are_not_sent(request, fixture, large_slide, monkeypatch):
    lab = request.getfixturevalue(fixture)
    (path := lab.folder / "a.ndpi").write_bytes(large_slide)
    read = Payload._checked

    def changing(*given):
        for piece in read(*given):
            yield piece
            with keeping_mtime(path):
                overwrite(path, large_slide.rindex(b"Simulated"), b"Different")

    monkeypatch.setattr(Payload, "_checked", changing)
    assert not lab.poll()
    assert not lab.store.names("slides/")
    assert [manifest.sha256 for manifest in lab.poll()] == [sha256(path)]
