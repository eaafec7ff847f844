"""A file that was submitted, not found in a folder."""

import pickle

import pytest

from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.apps.uploader.single import upload_file
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from tests.apps.uploader.lab import PIXELS
from tests.emulator import Fault
from tests.slides.builders import cut, dicom, shrunk, tiff, vms, zero_segment

BY_NAME = SlideSettings(accession_pattern=r"^C\d+")


def submit(lab, path, file_name="slide.ndpi", accession="", patterns=BY_NAME):
    scan_id = upload_file(path, file_name, accession, lab.destination, patterns)
    lab.manifests()
    return lab.scans()[scan_id]


def refusal_of(lab, *arguments):
    with pytest.raises(RefusedError) as caught:
        submit(lab, *arguments)
    assert lab.created == []
    return caught.value


def test_it_is_stored_as_the_watched_folder_would_store_it(lab):
    options = {"accession_pattern": r"^C\d+", "mpp": 0.5, "specimen": "anal"}
    path = lab.scan("C1 first.ndpi")
    (watched,) = lab.poll(**options)
    submitted = submit(
        lab, path.rename(lab.root / "spooled.ndpi"), r"C:\scans\C1 first.ndpi", "", SlideSettings(**options)
    )
    watched.scanner, watched.files[0].name = "api", "spooled.ndpi"
    assert submitted == watched
    assert [name.rpartition("/")[0] for name in lab.created][-1] == "inbox/manifests"


def test_a_bucket_that_fails_on_the_way(cloud_lab, emulator, large_slide):
    (path := cloud_lab.folder / "spooled.ndpi").write_bytes(large_slide)
    emulator.set_faults(Fault("reply_dropped", count=2))
    assert submit(cloud_lab, path).files[0].size_bytes == len(large_slide)


@pytest.mark.parametrize(
    ("stated", "barcodes", "file_name", "accession", "conflict"),
    [
        ("", [], "slide.ndpi", "", []),
        (" c1 ", [], "slide.ndpi", "C1", []),
        ("c1", ["C1"], "C1 again.ndpi", "C1", []),
        (" ", ["C2"], "slide.ndpi", "C2", []),
        ("C1", ["C2"], "slide.ndpi", "", ["C1", "C2"]),
        ("C1", [], "C3.ndpi", "", ["C1", "C3"]),
    ],
)
def test_the_stated_accession_is_one_more_source(lab, stated, barcodes, file_name, accession, conflict):
    manifest = submit(lab, lab.scan("C9.ndpi", barcodes=barcodes), file_name, stated)
    assert (manifest.accession, manifest.conflicting_accessions) == (accession, conflict)


@pytest.mark.parametrize(
    ("file_name", "stated"), [("", ""), ("a\0.ndpi", ""), ("a.ndpi", "C" * 65), ("a.ndpi", "C\n1")]
)
def test_a_name_or_accession_that_cannot_be_kept_is_refused(lab, file_name, stated):
    assert refusal_of(lab, lab.scan(), file_name, stated).reason is Refusal.BAD_INPUT


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: cut(path, 0), Refusal.EMPTY_FILE),
        (lambda path: cut(path, 20_000), Refusal.TRUNCATED),
        (lambda path: path.write_text("a shopping list"), Refusal.NOT_A_SLIDE),
    ],
)
def test_what_is_no_whole_slide_is_refused_without_its_name(lab, spoil, reason):
    spoil(path := lab.scan("marker.ndpi"))
    error = refusal_of(lab, path, "marker.ndpi", "marker")
    assert error.reason is reason
    assert "marker" not in error.message.lower()


def test_a_damaged_slide_and_one_without_a_pixel_size_are_stored(lab):
    for path in zero_segment(lab.scan(), 0), tiff(lab.folder / "a.tif", PIXELS, resolution=None, resolutionunit=None):
        assert not submit(lab, path, path.name).HasField("refusal")


@pytest.mark.parametrize("suffix", [".vms", ".svs"])
def test_a_slide_of_several_files_is_refused_even_if_they_lie_beside_it(lab, suffix):
    assert refusal_of(lab, vms(lab.folder / f"a{suffix}", PIXELS), f"a{suffix}").reason is Refusal.UNSUPPORTED


@pytest.mark.parametrize("suffix", [".dcm", ".ndpi"])
def test_dicom_files_beside_it_are_other_submissions(lab, suffix):
    full, reduced = (
        dicom(lab.folder / f"a{suffix}", PIXELS),
        dicom(lab.folder / "b.dcm", shrunk(PIXELS, 4), downsample=4),
    )
    cut(dicom(lab.folder / "arriving.dcm", PIXELS), 300)
    assert "lacks the full-resolution file" in refusal_of(lab, reduced, "b.dcm").message
    assert len(submit(lab, full, full.name).files) == 1


def test_no_manifest_follows_a_failed_upload(lab):
    def fail(name):
        raise TransientError("The disk is full.")

    lab.on_created = fail
    with pytest.raises(TransientError):
        submit(lab, lab.scan())
    assert lab.scans() == {}


def test_the_patterns_are_checked_and_can_go_to_another_process(lab):
    reading = lab.settings(label_pattern="C.*", mpp=0.25).reading
    assert pickle.loads(pickle.dumps(reading)) == SlideSettings(label_pattern="C.*", mpp=0.25)
    for wrong in {"barcode_pattern": "("}, {"mpp": 5}, {"specimen": "other"}:
        with pytest.raises(RefusedError):
            SlideSettings(**wrong)
