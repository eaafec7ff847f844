"""A DICOM series that gains a file after it was uploaded, from the scanner's folder to the signature."""

import os

import pytest
from sqlalchemy import update

from cytotriage.apps.uploader.destination import FolderDestination
from cytotriage.cases.db.case_tables import Queue, Scan
from cytotriage.pipeline.stages import TaskFailure
from cytotriage.runtime.storage.manifest import MANIFESTS
from tests.apps.api.lab import ApiError
from tests.apps.uploader.lab import Lab as ScannerFolder
from tests.pipeline.conftest import embedded_only
from tests.slides.builders import dicom, item, picture

pytestmark = embedded_only


class Scanner:
    """Writes each focal plane to a file of its own, which says nothing of the others."""

    def __init__(self, lab, root):
        self.rig, self.taken = lab.rig, set()
        self.watched = ScannerFolder(root, lab.rig.slides, FolderDestination(lab.rig.slides, lambda name: None))

    def write_plane(self, z_um, folder="slide", **fields):
        origin = [item(ZOffsetInSlideCoordinateSystem=z_um)]
        path = self.watched.folder / folder / f"{z_um}.dcm"
        return dicom(path, picture(256, 256, z_um), TotalPixelMatrixOriginSequence=origin, **fields)

    def upload(self):
        self.watched.poll()
        (scan_id,) = self.watched.scans().keys() - self.taken
        self.taken.add(scan_id)
        return scan_id

    def take(self, scan_id):
        self.rig.intake.record([MANIFESTS + scan_id], "event")
        return scan_id

    def send_plane(self, z_um, **fields):
        self.write_plane(z_um, **fields)
        return self.take(self.upload())


@pytest.fixture
def scanner(lab, tmp_path):
    return Scanner(lab, tmp_path / "pc")


@pytest.fixture
def reviewer(lab):
    return lab.user("reviewer")


def status(reviewer, case_id):
    return reviewer.case(case_id)["case"]["status"]


def signed_negative(lab, reviewer, scan_id):
    lab.conclude()
    case_id = lab.case_id(scan_id)
    assert reviewer.sign(case_id, "negative")["status"] == "signed"
    return case_id


def sign_negative_again(reviewer, case_id):
    return reviewer.sign(case_id, "negative", comment="It looks fine.", amendment_reason="More planes.")


@pytest.mark.parametrize("is_of_earlier_release", [False, True])
@pytest.mark.parametrize("outcome", ["refused", "damaged"])
def test_a_negative_cannot_rest_on_the_planes_that_came_first(lab, scanner, reviewer, outcome, is_of_earlier_release):
    case_id = signed_negative(lab, reviewer, first := scanner.send_plane(0, BarcodeValue="C1"))
    if is_of_earlier_release:
        with lab.rig.database.writing() as session:
            session.execute(update(Scan).values(series_sha256=None, size_bytes=None, file_checksums=None))
    second = scanner.send_plane(2)
    assert status(reviewer, case_id) == "analysing"
    if outcome == "refused":
        lab.rig.commit(lab.rig.claim(Queue.TILER), TaskFailure("corrupt", "It is damaged.", is_refusal=True))
    else:
        lab.conclude(reasons=["damaged"])
    assert status(reviewer, case_id) == "to_read"
    with pytest.raises(ApiError, match="No scan shows the whole"):
        sign_negative_again(reviewer, case_id)
    listed = lab.rig.scan(first)
    assert (listed["call"], listed["superseded_by"]) == ("unsatisfactory", second)
    (fault,) = reviewer.GetScan(scan_id=first)["scan"]["analysis"]["faults"]
    assert second[:8] in fault["text"]
    assert [fault["reason"]] == listed["reasons"] == ["superseded"]


def test_the_whole_series_can_be_signed_negative(lab, scanner, reviewer):
    case_id = signed_negative(lab, reviewer, scanner.send_plane(0, BarcodeValue="C1"))
    scanner.send_plane(2)
    lab.conclude()
    assert (status(reviewer, case_id), reviewer.case(case_id)["case"]["machine_call"]) == ("to_read", "negative")
    assert reviewer.sign(case_id, "negative", amendment_reason="More planes.")["status"] == "signed"


@pytest.mark.parametrize("barcode", ["", "C2"])
def test_a_late_file_reopens_the_case_that_a_person_chose(lab, scanner, reviewer, barcode):
    reviewer.AssignScan(scan_id=(first := scanner.send_plane(0, BarcodeValue=barcode)), accession="C1")
    case_id = signed_negative(lab, reviewer, first)
    second = scanner.send_plane(2)
    lab.conclude(cells=3)
    assert (status(reviewer, case_id), lab.case_id(second)) == ("to_read", None)
    assert "C1" in lab.rig.scan(second)["conflicting_accessions"]
    with pytest.raises(ApiError, match="held scan"):
        sign_negative_again(reviewer, case_id)
    reviewer.AssignScan(scan_id=second, accession="C1")
    assert reviewer.case(case_id)["case"]["machine_call"] == "positive"


def test_dismissing_the_later_scan_does_not_restore_the_negative(lab, scanner, reviewer):
    reviewer.AssignScan(scan_id=(first := scanner.send_plane(0)), accession="C1")
    case_id = signed_negative(lab, reviewer, first)
    second = scanner.send_plane(2)
    lab.conclude()
    reviewer.DismissScan(scan_id=second, reason="Junk.")
    assert status(reviewer, case_id) == "to_read"
    with pytest.raises(ApiError, match="No scan shows the whole"):
        sign_negative_again(reviewer, case_id)
    assert reviewer.sign(case_id, "unsatisfactory", action="rescan", amendment_reason="Planes.")["status"] == "signed"


def test_the_fuller_scan_wins_whatever_the_order_and_the_files_times(lab, scanner):
    scanner.write_plane(0, BarcodeValue="C1")
    first = scanner.upload()
    os.utime(scanner.write_plane(2), (0, 0))
    for scan_id in (second := scanner.upload()), first:
        scanner.take(scan_id)
        lab.conclude()
    assert [lab.rig.scan(each).get("superseded_by") for each in (first, second)] == [second, None]
    assert lab.rig.scan(second)["case_call"] == "negative"


@pytest.mark.parametrize("fields", [{"BarcodeValue": "C2"}, {"BarcodeValue": "C1", "SeriesInstanceUID": "1.2.4"}])
def test_another_slide_supersedes_nothing(lab, scanner, fields):
    scanner.send_plane(0, BarcodeValue="C1")
    scanner.send_plane(2, folder="other", **fields)
    assert [(each.get("superseded_by"), each.get("held")) for each in lab.rig.scans().values()] == [(None, None)] * 2


@pytest.mark.parametrize("barcodes", [("C1", "C2", ""), ("", "", "C1"), ("", "", "")])
def test_a_shared_uid_alone_does_not_link_a_scan_that_has_no_accession(lab, scanner, barcodes):
    for z_um, barcode in enumerate(barcodes):
        scanner.send_plane(z_um, folder=f"slide{z_um}", BarcodeValue=barcode)
    assert [(each.get("superseded_by"), each.get("held")) for each in lab.rig.scans().values()] == [(None, None)] * 3


def test_a_negative_cannot_rest_on_a_partial_copy(lab, scanner, reviewer):
    scanner.write_plane(0, BarcodeValue="C1")
    whole = scanner.send_plane(2)
    lab.conclude(reasons=["damaged"])
    partial = scanner.send_plane(0, folder="copy", BarcodeValue="C1")
    lab.conclude()
    assert [lab.rig.scan(each).get("superseded_by") for each in (whole, partial)] == [None, whole]
    with pytest.raises(ApiError, match="No scan shows the whole"):
        reviewer.sign(lab.case_id(whole), "negative", comment="It looks fine.")


def test_a_partial_copy_leaves_the_case_with_the_call_of_the_whole_series(lab, scanner, reviewer):
    scanner.write_plane(0, BarcodeValue="C1")
    whole = scanner.send_plane(2)
    lab.conclude()
    scanner.send_plane(0, folder="copy", BarcodeValue="C1")
    signed_negative(lab, reviewer, whole)
    assert lab.rig.scan(whole)["case_call"] == "negative"
