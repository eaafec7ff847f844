"""Each image in a slide's files is read, is a reduced copy of what is read, or is a photograph of the glass."""

import numpy as np
import pytest
import tifffile
from pydicom import uid

from cytotriage.slides import Box, open_slide
from tests.slides.builders import (
    MPP,
    PX_PER_CM,
    dicom,
    item,
    leica,
    ndpi,
    ome_tiff,
    picture,
    refusal,
    set_tag,
    shrunk,
    svs,
)

FULL = picture(1024, 1024)
OTHER = picture(768, 768, seed=1)
LABEL = picture(200, 300, seed=2)
TILED = {"tile": (128, 128)}
REDUCED = TILED | {"subfiletype": 1}


def origin(x_mm, z_um=0):
    offsets = {"XOffsetInSlideCoordinateSystem": x_mm, "YOffsetInSlideCoordinateSystem": 40}
    return {"TotalPixelMatrixOriginSequence": [item(**offsets, ZOffsetInSlideCoordinateSystem=z_um)]}


def series(folder, pixels, **fields):
    dicom(folder / "a.dcm", FULL, PyramidUID="1.2.5", **origin(20))
    return dicom(folder / "b.dcm", pixels, **fields)


def with_alpha(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])


def appended(path, pixels, **options):
    tifffile.imwrite(path, pixels, append="force", compression="zlib", metadata=None, **options)
    return path


def beside_full(folder, pixels, full=FULL, **options):
    return appended(appended(folder / "a.tif", full, **TILED, **PX_PER_CM), pixels, **options)


def ome_images(folder, names):
    with tifffile.TiffWriter(folder / "a.ome.tif", ome=True) as writer:
        for name, pixels in zip(names, (FULL, OTHER), strict=True):
            writer.write(pixels, metadata={"Name": name, "PhysicalSizeX": MPP, "PhysicalSizeY": MPP}, **TILED)
    return folder / "a.ome.tif"


def ndpi_stack(folder):
    return ndpi(folder / "a.ndpi", FULL, FULL, planes_z_um=(0, 1), centre_offset_nm=(0, 0))


def ndpi_with_a_second_full_scale(folder):
    path = ndpi(folder / "a.ndpi", FULL)
    with tifffile.TiffFile(path) as file:
        full, lower = (file.pages[index].tags[282].valueoffset for index in (0, 2))
    content = bytearray(path.read_bytes())
    content[lower : lower + 8] = content[full : full + 8]
    path.write_bytes(content)
    return path


SECOND_AREAS = {
    "dicom-same-pixel-size": lambda p: series(p, OTHER),
    "dicom-half-the-size": lambda p: series(p, OTHER[:512, :512]),
    "dicom-other-origin": lambda p: series(p, OTHER[:128, :128], downsample=8, **origin(30)),
    "dicom-other-pyramid": lambda p: series(p, OTHER[:128, :128], downsample=8, PyramidUID="1.2.6"),
    "dicom-same-size-other-depth": lambda p: series(p, FULL[::-1], **origin(30, z_um=3)),
    "dicom-no-pixel-size": lambda p: series(p, OTHER, SharedFunctionalGroupsSequence=[]),
    "dicom-same-instance-uid": lambda p: series(p, OTHER, SOPInstanceUID=uid.generate_uid(entropy_srcs=["a.dcm"])),
    "dicom-other-class": lambda p: series(p, OTHER, SOPClassUID=uid.VLMicroscopicImageStorage),
    "dicom-other-optical-path": lambda p: series(p, FULL, OpticalPathSequence=[item(OpticalPathIdentifier="2")]),
    "ndpi-plane-elsewhere": lambda p: set_tag(ndpi_stack(p), 65422, 9_000_000, page=1),
    "ndpi-level-elsewhere": lambda p: set_tag(ndpi_stack(p), 65422, 9_000_000, page=5),
    "ndpi-same-pixel-size": ndpi_with_a_second_full_scale,
    "tiff-same-shape": lambda p: beside_full(p, OTHER, **TILED, **PX_PER_CM),
    "tiff-marked-as-reduced": lambda p: beside_full(p, OTHER, **REDUCED),
    "tiff-an-eighth": lambda p: beside_full(p, OTHER[:128, :128], **REDUCED),
    "tiff-same-shape-in-strips": lambda p: beside_full(p, OTHER),
    "tiff-other-shape-in-strips": lambda p: beside_full(p, OTHER[:300], subfiletype=1, **PX_PER_CM),
    "tiff-unlabelled": lambda p: beside_full(p, OTHER, description="unlabelled area", **TILED),
    "tiff-small-in-strips-at-full-scale": lambda p: beside_full(p, LABEL, **PX_PER_CM),
    "tiff-small-in-tiles": lambda p: beside_full(p, LABEL, **TILED),
    "ome-macrophages": lambda p: ome_images(p, ["scan", "SlideMacrophages"]),
    "svs-same-shape": lambda p: appended(svs(p / "a.svs", FULL), OTHER, **TILED),
    "svs-in-strips": lambda p: appended(svs(p / "a.svs", FULL), OTHER[:300]),
    "ome-not-in-the-xml": lambda p: appended(ome_tiff(p / "a.tif", FULL), OTHER, **TILED),
    "ome-named-after-the-file": lambda p: ome_images(p, ["label_study.czi #1", "label_study.czi #2"]),
    "alpha-ignored": lambda p: beside_full(p, with_alpha(OTHER), with_alpha(FULL), **TILED),
    "alpha-marked-as-reduced": lambda p: beside_full(p, with_alpha(OTHER), with_alpha(FULL), **REDUCED),
    "leica-not-brightfield": lambda p: leica(p / "a.scn", {}, {"offset_px": 600, "light": "fluorescence"}),
    "leica-two-objectives": lambda p: leica(p / "a.scn", {}, {"offset_px": 600, "objective": 40}),
}


@pytest.mark.parametrize("make", SECOND_AREAS.values(), ids=SECOND_AREAS)
def test_a_second_area_is_refused(tmp_path, make):
    error = refusal(make(tmp_path))
    assert error.reason == "unsupported"
    assert "Export each scanned area by itself" in error.message


def same_spacing_as_full():
    return {"SharedFunctionalGroupsSequence": [item(PixelMeasuresSequence=[item(PixelSpacing=[MPP / 1000] * 2)])]}


ONE_AREA = {
    "dicom-origin-of-its-own-pixel": lambda p: series(p, shrunk(FULL, 8), downsample=8, **origin(20.002)),
    "dicom-copied-pixel-size": lambda p: series(p, shrunk(FULL, 8), downsample=8, **same_spacing_as_full()),
    "dicom-photograph": lambda p: series(p, OTHER, SOPClassUID=uid.VLPhotographicImageStorage),
    "tiff-copied-pixel-size": lambda p: beside_full(p, shrunk(FULL, 8), **TILED, **PX_PER_CM),
    "tiff-shifted-and-darker": lambda p: beside_full(p, np.roll(shrunk(FULL, 8), 2, (0, 1)) // 2, **REDUCED),
    "tiff-thumbnail": lambda p: beside_full(p, shrunk(FULL, 5)),
    "tiff-named-label": lambda p: beside_full(p, LABEL, description="Label_Image", **PX_PER_CM),
    "tiff-marked-label": lambda p: beside_full(p, LABEL, subfiletype=1),
    "tiff-coarse-photograph": lambda p: beside_full(p, LABEL, resolution=(300, 300), resolutionunit="inch"),
    "ome-macro": lambda p: ome_images(p, ["label_study.czi #1", "macro image"]),
    "ome-slide-preview": lambda p: ome_images(p, ["scan", "SlidePreview"]),
    "ome-slide-label": lambda p: ome_images(p, ["scan", "SlideLabel"]),
    "ome-joined-words": lambda p: ome_images(p, ["scan", "WholeMacroPhoto"]),
    "ome-labels": lambda p: ome_images(p, ["scan", "labels"]),
    "tiff-unnamed-label": lambda p: beside_full(p, LABEL),
    "tiff-unnamed-label-of-the-scans-shape": lambda p: beside_full(p, LABEL[:200, :200]),
    "tiff-marked-label-with-copied-pixel-size": lambda p: beside_full(p, LABEL, subfiletype=1, **PX_PER_CM),
    "alpha-level": lambda p: beside_full(p, with_alpha(shrunk(FULL, 4)), with_alpha(FULL), **REDUCED),
}


@pytest.mark.parametrize("make", ONE_AREA.values(), ids=ONE_AREA)
def test_copies_and_photographs_are_no_second_area(tmp_path, make):
    with open_slide(make(tmp_path)) as slide:
        assert (slide.info.width_px, slide.info.planes_present, slide.verify().damaged) == (1024, 1, ())


def test_a_large_unnamed_image_in_strips_is_refused_beside_any_scan(tmp_path):
    glass = np.full((128, 128, 3), 240, np.uint8)
    tiles = (glass for _ in range(72 * 72))
    appended(tmp_path / "a.tif", tiles, shape=(72 * 128, 72 * 128, 3), dtype=np.uint8, **TILED, **PX_PER_CM)
    assert refusal(appended(tmp_path / "a.tif", np.tile(glass, (16, 17, 1)))).reason == "unsupported"


def test_each_focal_plane_may_be_a_pyramid_of_its_own(tmp_path):
    with open_slide(series(tmp_path, FULL, PyramidUID="1.2.6", **origin(20, z_um=3))) as slide:
        assert slide.info.planes_z_um == (0, 3)


def test_both_regions_of_a_leica_scan_are_read(tmp_path):
    with open_slide(leica(tmp_path / "a.scn", {}, {"offset_px": 600})) as slide:
        assert slide.info.bounds == Box(300, 300, 556, 556)
        regions = slide.read([Box(300, 300, 256, 256), Box(600, 600, 256, 256)])
    assert np.array_equal([each.pixels for each in regions], [picture(256, 256, seed) for seed in (1, 2)])


@pytest.mark.slow
def test_a_deposit_is_told_from_another_of_the_same_outline(tmp_path, small_positive):
    with open_slide(small_positive[0]) as slide:
        deposit = slide.read([Box(0, 0, *[slide.info.width_px] * 2)])[0].pixels[::2, ::2]
    for name, pixels in ("copy", deposit), ("other", deposit[::-1, ::-1]):
        (tmp_path / name).mkdir()
        beside_full(tmp_path / name, shrunk(pixels, 8), deposit, **REDUCED)
    with open_slide(tmp_path / "copy/a.tif") as slide:
        assert sorted(slide.stored_downsamples(0)) == [1, 8]
    assert refusal(tmp_path / "other/a.tif").reason == "unsupported"


@pytest.mark.parametrize("side_px", [512, 256])
def test_a_second_area_in_the_place_of_an_analysed_level_is_damage(tmp_path, side_px):
    with open_slide(beside_full(tmp_path, OTHER[:side_px, :side_px], **TILED, **PX_PER_CM)) as slide:
        assert slide.verify().damaged == (slide.info.bounds,)
