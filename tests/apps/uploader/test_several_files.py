"""Slides that are more than one file."""

import os

from cytotriage.apps.uploader import inspection
from cytotriage.slides import FileSource, open_slide
from tests.apps.uploader.lab import PIXELS, keeping_mtime
from tests.slides.builders import MPP, cut, dicom, overwrite, picture, shrunk, tiff, vms


def names(manifest):
    return [file.name for file in manifest.files]


def series(folder, **fields):
    return dicom(folder / "z.dcm", PIXELS, **fields), dicom(folder / "7", shrunk(PIXELS, 2), downsample=2, **fields)


def test_a_series_is_one_scan_in_the_readers_order(lab):
    full, _ = series(lab.folder / "case")
    (lab.folder / "case/copy.dcm").write_bytes(full.read_bytes()[:-100])
    dicom(lab.folder / "case/other.dcm", picture(256, 256), SeriesInstanceUID="1.2.4")
    other, manifest = lab.poll()
    assert (names(other), manifest.file, sorted(names(manifest))) == (["other.dcm"], "case/z.dcm", ["7", "z.dcm"])
    (scan_id,) = (scan_id for scan_id, each in lab.scans().items() if each == manifest)
    sources = [FileSource(lab.root / f"store/slides/{scan_id}/{index}") for index in range(2)]
    with open_slide(full) as local, open_slide(sources) as stored:
        assert local.checksum() == stored.checksum() == manifest.sha256
    assert len(lab.poll()) == 2


def test_a_series_that_gains_files_is_not_quiet_and_a_late_file_is_a_new_scan(lab, skip_ahead):
    with lab.uploader(quiet_s=100) as uploader:
        for downsample in 1, 2:
            dicom(lab.folder / f"{downsample}.dcm", shrunk(PIXELS, downsample), downsample=downsample)
            uploader.poll()
            skip_ahead(360)
        uploader.poll()
        assert not lab.manifests()
        skip_ahead(360)
        uploader.poll()
    dicom(lab.folder / "4.dcm", shrunk(PIXELS, 4), downsample=4)
    assert [len(manifest.files) for manifest in lab.poll()] == [2, 3]
    (lab.folder / "2.dcm").unlink()
    assert len(lab.poll()) == 2


def test_a_file_that_joins_during_the_upload_stops_the_manifest(lab):
    dicom(lab.folder / "1.dcm", PIXELS)
    lab.on_created = lambda name: dicom(lab.folder / "2.dcm", shrunk(PIXELS, 2), downsample=2)
    assert not lab.poll()


def test_a_series_beside_an_unreadable_file_is_never_passed_off_as_whole(lab):
    series(lab.folder, BarcodeValue="C1")
    broken = cut(dicom(lab.folder / "plane.dcm", PIXELS), 200)
    assert not lab.poll()
    manifests = lab.poll(patience_s=0)
    assert [(each.file, each.refusal.reason, each.accession) for each in manifests] == [
        ("plane.dcm", "truncated", ""),
        ("z.dcm", "truncated", "C1"),
    ]
    broken.unlink()
    assert sorted(each.refusal.reason for each in lab.poll()) == ["", "truncated", "truncated"]


def test_an_old_unreadable_file_does_not_hold_up_later_series(lab):
    os.utime(cut(dicom(lab.folder / "old.dcm", PIXELS), 200), (0, 0))
    series(lab.folder)
    assert [manifest.file for manifest in lab.poll()] == ["z.dcm"]


def test_a_preallocated_member_without_a_suffix_is_waited_for(lab):
    _, lower = series(lab.folder)
    whole = lower.read_bytes()
    lower.write_bytes(bytes(len(whole)))
    assert not lab.poll()
    with keeping_mtime(lower):
        lower.write_bytes(whole)
    assert [len(manifest.files) for manifest in lab.poll()] == [2]


def test_a_vms_slide_waits_for_its_images_and_opens_from_the_stored_names(lab):
    path = vms(lab.folder / "a.vms", PIXELS)
    whole = (image := lab.folder / "a.jpg").read_bytes()
    image.unlink()
    assert not lab.poll()
    image.write_bytes(whole)
    overwrite(image, len(whole) // 2, bytes(len(whole) // 4))
    assert not lab.poll()
    image.write_bytes(whole)
    lab.poll()
    ((scan_id, manifest),) = lab.scans().items()
    assert names(manifest) == ["a.vms", "a.jpg", "a_map.jpg"]
    for name, content in zip(names(manifest), lab.contents(scan_id, manifest), strict=True):
        (lab.root / name).write_bytes(content)
    with open_slide(lab.root / "a.vms") as copy, open_slide(path) as local:
        assert copy.checksum() == local.checksum() == manifest.sha256


def test_a_key_file_cannot_bring_in_files_from_elsewhere(lab):
    key = vms(lab.root / "a.vms", PIXELS).read_text()
    (lab.folder / "a.vms").write_text(key.replace("File=", "File=../"))
    (manifest,) = lab.poll(patience_s=0)
    assert (names(manifest), manifest.refusal.reason) == (["a.vms"], "unsupported")


def test_a_trestle_slide_takes_its_macro_image(lab):
    path = tiff(lab.folder / "a.tif", PIXELS, software="MedScan", description="OverlapsXY=0 0")
    path.with_suffix(".Full").write_bytes((vms(lab.root / "a.vms", PIXELS).with_suffix(".jpg")).read_bytes())
    (manifest,) = lab.poll()
    with open_slide(path, mpp=MPP) as slide:
        assert (names(manifest), manifest.sha256) == (["a.tif", "a.Full"], slide.checksum())


def test_a_mirax_slide_that_does_not_open_is_kept_with_its_folder(lab, monkeypatch):
    (lab.folder / "x/a").mkdir(parents=True)
    for name in "a.mrxs", "a/Slidedat.ini", "a/Data0000.dat":
        (lab.folder / "x" / name).write_text(name)
    assert not lab.poll()
    (manifest,) = lab.poll(patience_s=0)
    assert (names(manifest), manifest.refusal.reason) == (["a.mrxs", "a/Data0000.dat", "a/Slidedat.ini"], "corrupt")
    (lab.folder / "x/a/Data0001.dat").write_text("more")
    monkeypatch.setattr(inspection, "MAX_FILES", 3)
    assert sorted(manifest.refusal.reason for manifest in lab.poll(patience_s=0)) == ["corrupt", "too_large"]


def test_a_series_is_not_sent_before_the_planes_that_it_declares(lab):
    def write_plane(z_um):
        fields = {"keep": lambda x, y: True, "depth_um": lambda x, y: z_um, "TotalPixelMatrixFocalPlanes": 2}
        dicom(lab.folder / f"{z_um}.dcm", PIXELS, **fields)

    write_plane(0)
    assert not lab.poll()
    write_plane(2)
    assert [len(manifest.files) for manifest in lab.poll()] == [2]


def test_a_late_file_is_reported_at_once_although_it_is_not_whole(lab):
    series(lab.folder)
    lab.poll()
    cut(dicom(lab.folder / "plane.dcm", PIXELS), -100)
    earlier, later = sorted(lab.poll(), key=lambda manifest: len(manifest.files))
    assert (later.refusal.reason, later.series_sha256) == ("truncated", earlier.series_sha256)
    assert len(earlier.series_sha256) == 64
