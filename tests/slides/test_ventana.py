from contextlib import closing

import numpy as np
import openslide
import pytest
import tifffile

from cytotriage.slides import Box, FileSource, open_slide
from tests.slides.builders import (
    MPP,
    cut,
    difference,
    mask_of,
    openslide_pixels,
    picture,
    read_all,
    refusal,
    shrunk,
    zero_segment,
)
from tests.slides.vendor_builders import LABEL, Area, Glass, ventana

PIXELS = picture(800, 560, grain_px=32)
GLASS = Glass.of(PIXELS)
ISCAN = {"ScannerModel": "iScan HT"}


def assert_shows(slide, pixels, plane=0):
    """Each 32 px square is compared, so that one misplaced tile shows."""
    for downsample in 1, 2, 4, 8:
        expected = shrunk(pixels, downsample)
        (region,) = slide.read([Box(0, 0, *expected.shape[1::-1])], downsample=downsample, plane=plane)
        errors = np.abs(region.pixels.mean(axis=2) - expected.mean(axis=2)).astype(np.float32)
        assert shrunk(errors, 32 // downsample).max() < 4
        assert region.damaged is region.unscanned is None


@pytest.mark.parametrize(
    ("areas", "options"),
    [
        ([Area(GLASS)], {"directions": None}),
        ([Area(GLASS, (24,))], {}),
        ([Area(GLASS, (16,), (8,))], {}),
        (
            [
                Area(
                    Glass.of(PIXELS[:, :780]),
                    (12, 20),
                    (8,),
                    joint_changes={(0, 0): {"Confidence": 0}, (1, 0): {"Confidence": 0}},
                )
            ],
            ISCAN,
        ),
        ([Area(GLASS, (16,), (8,), stage_px=(40, 700)), Area(GLASS, (16,), (8,), (1, 6), (200, 0))], ISCAN),
    ],
    ids=["tiff", "across", "both-ways", "iscan", "iscan-two-areas"],
)
def test_each_level_has_openslides_pixels(tmp_path, areas, options):
    path = ventana(tmp_path / "a.bif", *areas, **options)
    with closing(FileSource(path)) as source, open_slide(source) as slide, openslide.OpenSlide(path) as reference:
        assert (slide.info.format, slide.info.mpp, slide.info.bounds[2:]) == ("ventana", MPP, reference.dimensions)
        for downsample in 1, 2, 4:
            region, expected = read_all(slide, downsample), openslide_pixels(path, downsample=downsample)
            seen = True if region.unscanned is None else ~region.unscanned[..., None]
            assert np.array_equal(region.pixels * seen, expected)
        assert (slide.verify().damaged, slide.is_whole()) == ((), True)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("directions", [("LEFT", "UP"), ("RIGHT", "DOWN")])
def test_each_joint_of_a_dp_200_has_its_own_overlap(tmp_path, directions, mirrored):
    area = Area(GLASS, (0, 24, 0, 0, 16, 0), (0, 8, 0, 0), stage_px=(25165, 175179))
    with open_slide(ventana(tmp_path / "a.bif", area, directions=directions, mirrored=mirrored)) as slide:
        assert_shows(slide, PIXELS)
        assert slide.verify().damaged == ()


def test_joints_of_full_confidence_are_exact_whatever_the_scanner(tmp_path):
    with open_slide(ventana(tmp_path / "a.bif", Area(GLASS, (0, 24)), ScannerModel="Another")) as slide:
        assert_shows(slide, PIXELS)


def test_a_joint_that_was_not_measured_takes_the_overlap_of_its_seam(tmp_path):
    unjoined = {"FlagJoined": 0, "Confidence": 0, "OverlapX": 0, "Tile1": 0}
    with open_slide(ventana(tmp_path / "a.bif", Area(GLASS, (0, 24), joint_changes={(1, 2): unjoined}))) as slide:
        assert_shows(slide, PIXELS)


def test_the_areas_of_a_dp_200_lie_at_their_origins(tmp_path):
    path = ventana(tmp_path / "a.bif", Area(GLASS, (24,)), Area(Glass.of(PIXELS[::-1]), (16,), origin=(2, 6)))
    with open_slide(path) as slide:
        first, second, between = slide.read([Box(0, 0, 800, 560), Box(256, 768, 800, 560), Box(0, 640, 900, 128)])
    assert max(difference(first.pixels, PIXELS), difference(second.pixels, PIXELS[::-1])) < 3
    assert between.unscanned.all()


def test_every_focal_plane_is_read(tmp_path):
    planes = [picture(400, 256, seed, grain_px=32) for seed in range(5)]
    with open_slide(
        ventana(tmp_path / "a.bif", Area(Glass.of(*planes), (24,)), quality=95, **{"Z-spacing": 2})
    ) as slide:
        assert (slide.info.planes_z_um, slide.info.planes_present) == ((-4, -2, 0, 2, 4), 5)
        for plane, stored in enumerate([2, 1, 0, 3, 4]):
            assert_shows(slide, planes[stored], plane)


def test_planes_that_are_declared_but_not_stored_are_counted(tmp_path):
    with open_slide(ventana(tmp_path / "a.bif", Area(GLASS), **{"Z-layers": 3})) as slide:
        assert (slide.info.planes_z_um, slide.info.planes_present, slide.is_whole()) == ((0,), 3, False)


def test_a_skipped_tile_is_absent_and_the_lower_levels_still_show_what_it_held(tmp_path):
    path = ventana(tmp_path / "a.bif", Area(GLASS, (24,)), skip=lambda *tile: tile[:2] == (2, 1), fill_skipped=False)
    with open_slide(path) as slide:
        integrity, region = slide.verify(), read_all(slide)
        assert (integrity.absent, integrity.damaged, slide.is_whole()) == ((Box(208, 128, 128, 128),), (), True)
        assert np.array_equal(region.unscanned, mask_of([Box(232, 128, 80, 128)], region.pixels.shape))
        assert difference(read_all(slide, 4).pixels[32:64, 58:78], shrunk(PIXELS, 4)[32:64, 58:78]) < 8


@pytest.mark.parametrize("page", [2, 4], ids=["full", "lower"])
def test_damage_is_found_where_its_tile_belongs(tmp_path, page):
    with open_slide(zero_segment(ventana(tmp_path / "a.bif", Area(GLASS, (24,))), 1, page)) as slide:
        assert not slide.is_whole()
        if page == 2:
            assert slide.verify().damaged == (Box(104, 0, 128, 128),)
        else:
            assert np.array_equal(np.nonzero(read_all(slide, 4).damaged[0])[0], np.arange(104, 214))


@pytest.mark.parametrize("bare_px", [0, 2000], ids=["all-busy", "small-deposit"])
def test_lower_levels_that_are_placed_otherwise_are_damage(tmp_path, bare_px):
    scanned = np.pad(PIXELS, [(0, bare_px), (0, bare_px), (0, 0)], constant_values=235)
    raw, stitched = ventana(tmp_path / "a.bif", Area(Glass.of(scanned), (24,))), tmp_path / "b.bif"
    with tifffile.TiffFile(raw) as file, tifffile.TiffWriter(stitched) as writer:
        for page in file.pages[0], file.pages[2], file.pages[4]:
            pixels = page.asarray()
            if page.index == 4:
                pixels[: len(scanned) // 4, : scanned.shape[1] // 4] = shrunk(scanned, 4)
            xmp = [(700, "B", len(tag.value), tag.value, True) for tag in page.tags.getall(700, [])]
            options = {"compression": "zlib", "description": page.description, "extratags": xmp, "metadata": None}
            writer.write(pixels, tile=(128, 128), **options)
    with open_slide(stitched) as slide:
        assert slide.verify().damaged == (slide.info.bounds,)


def test_the_label_and_its_barcodes(tmp_path):
    with open_slide(ventana(tmp_path / "a.bif", Area(GLASS), Barcode1D="", Barcode2D="C26-0001")) as slide:
        assert slide.label().barcodes == ("C26-0001",)
        assert np.array_equal(slide.label_picture(), LABEL)


@pytest.mark.parametrize(
    ("areas", "options", "cause"),
    [
        ([Area(GLASS, joint_changes={(0, 0): {"Tile2": 3}})], {}, "not neighbours"),
        ([Area(GLASS, joint_changes={(0, 0): {"OverlapX": 100}})], {}, "more than half"),
        ([Area(GLASS), Area(GLASS, origin=(0, 6))], {"listed": slice(1)}, "outside the areas"),
        ([Area(GLASS)], {"listed": slice(0)}, "no origin"),
        ([Area(GLASS), Area(GLASS, origin=(0, 6))], ISCAN, "cover each other"),
        ([Area(GLASS, stage_px=(-300, 0))], ISCAN, "off the stage"),
        ([Area(GLASS)] * 3, {}, "more tiles than it stores"),
    ],
)
def test_an_unknown_layout_is_unsupported_and_names_an_export(tmp_path, areas, options, cause):
    error = refusal(ventana(tmp_path / "a.bif", *areas, **options))
    assert error.reason == "unsupported"
    assert cause in error.message
    assert "Export it as TIFF or DICOM" in error.message


def test_a_file_that_is_still_being_written_is_truncated(tmp_path):
    path = ventana(tmp_path / "a.bif", Area(GLASS, (24,)))
    assert refusal(cut(path, path.stat().st_size - 500)).reason == "truncated"
