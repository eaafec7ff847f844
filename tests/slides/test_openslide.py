"""Formats that go through OpenSlide."""

import hashlib
import sqlite3
from contextlib import closing

import numpy as np
import openslide
import pytest

from cytotriage.slides import Box, open_slide
from cytotriage.slides.formats.openslide_vendors import count_vendor_planes
from tests.slides.builders import (
    MPP,
    leica,
    mask_of,
    openslide_pixels,
    picture,
    read_all,
    refusal,
    tiff,
    vms,
    zero_segment,
)


def trestle(path, *images, overlap=0):
    description = f"OverlapsXY={overlap} {overlap};Background Color=F0E0D0"
    return tiff(path, *images, software="MedScan", description=description)


def test_overlapping_tiles_are_left_to_openslide(tmp_path):
    path = trestle(tmp_path / "a.tif", picture(512, 512), overlap=16)
    with open_slide(path, mpp=MPP) as slide:
        assert (slide.info.format, slide.info.width_px) == ("trestle", 464)
        assert np.array_equal(read_all(slide).pixels, openslide_pixels(path))
        assert slide.read([Box(-5, 0, 2, 1)])[0].pixels.tolist() == [[[0xF0, 0xE0, 0xD0]] * 2]


def test_one_bad_tile_costs_only_its_own_area(tmp_path, capfd):
    path = trestle(tmp_path / "a.tif", picture(768, 512))
    expected = openslide_pixels(path)
    with open_slide(zero_segment(path, 2), mpp=MPP) as slide:
        region, damaged = read_all(slide), slide.verify().damaged
    assert damaged == (Box(256, 0, 256, 256),)
    assert np.array_equal(region.damaged, mask_of(damaged, expected.shape))
    assert np.array_equal(region.pixels[~region.damaged], expected[~region.damaged])
    assert capfd.readouterr() == ("", "")


def test_a_check_decodes_only_what_the_screen_has_not(tmp_path, monkeypatch):
    decoded, read_region = np.zeros((768, 1024), int), openslide.OpenSlide.read_region

    def counting(handle, origin_px, level, size_px):
        image = read_region(handle, origin_px, level, size_px)
        decoded[mask_of([(*origin_px, *size_px)], decoded.shape)] += 1
        return image

    monkeypatch.setattr(openslide.OpenSlide, "read_region", counting)
    with open_slide(zero_segment(trestle(tmp_path / "a.tif", picture(1024, 768)), 2), mpp=MPP) as slide:
        slide.read_sharp([Box(0, 0, 256, 128)], downsample=4)
        assert slide.check(range(768)).damaged == (Box(256, 0, 256, 256),)
    assert np.array_equal(decoded, ~mask_of([(256, 0, 256, 256)], decoded.shape))


def test_a_square_that_was_read_in_part_is_still_checked(tmp_path):
    with open_slide(zero_segment(trestle(tmp_path / "a.tif", picture(512, 512)), 1), mpp=MPP) as slide:
        assert slide.read([Box(0, 0, 100, 256)])[0].damaged is None
        assert slide.check(range(512)).damaged == (Box(0, 0, 256, 256),)


def test_alpha_0_is_background_and_unscanned(tmp_path):
    rgba = np.dstack([picture(512, 512), np.full((512, 512), 255, np.uint8)])
    rgba[256:, :300] = 0
    with open_slide(tiff(tmp_path / "a.tif", rgba, compression="zlib")) as slide:
        region = read_all(slide)
        assert slide.verify().absent == (Box(0, 256, 256, 256),)
    assert np.array_equal(region.unscanned, rgba[..., 3] == 0)
    assert np.array_equal(region.pixels, np.where(rgba[..., 3:] == 0, 255, rgba[..., :3]))


def test_a_leica_scan_has_bounds_and_planes_out_of_reach(tmp_path):
    with open_slide(leica(tmp_path / "a.scn", {"planes": 2})) as slide:
        assert (slide.info.format, slide.info.bounds) == ("leica", Box(300, 300, 256, 256))
        assert (slide.info.planes_z_um, slide.info.planes_present) == ((0,), 2)
        assert (slide.label().barcodes, slide.is_whole()) == (("C26-1",), True)
        assert np.array_equal(slide.read([slide.info.bounds])[0].pixels, picture(256, 256, 1))


def test_the_checksum_covers_every_file_and_all_layers_are_counted(tmp_path):
    path = vms(tmp_path / "a.vms", picture(512, 512), layers=3)
    contents = b"".join((tmp_path / name).read_bytes() for name in ("a.vms", "a.jpg", "a_map.jpg"))
    with open_slide(path) as slide:
        assert slide.verify().sha256 == hashlib.sha256(contents).hexdigest()
        assert (slide.info.planes_z_um, slide.info.planes_present) == ((0,), 3)
        with pytest.raises(IndexError):
            read_all(slide, plane=1)
    (tmp_path / "a.jpg").unlink()
    assert refusal(path).reason == "corrupt"


def test_sakura_planes_are_counted_from_the_tile_keys(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a #1.svslide")) as database:
        database.executescript(
            "CREATE TABLE DataManagerSQLiteConfigXPO AS SELECT 'Tiles' AS TableName; CREATE TABLE Tiles (id);"
            "INSERT INTO Tiles VALUES ('Header'), ('T;0|0;1;0;0'), ('T;0|0;1;1;0'), ('T;0|0;1;0;1'), ('T;0|0;1;0;1#')"
        )
    assert count_vendor_planes(tmp_path / "a #1.svslide", {"openslide.vendor": "sakura"}) == 2
