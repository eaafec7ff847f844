import struct
from types import SimpleNamespace

import numpy as np
import pytest

from cytotriage.slides import Box, open_slide
from cytotriage.slides.formats.ndpi import _listed_starts
from cytotriage.slides.writers import ndpi as ndpi_writer
from tests.slides.builders import (
    difference,
    ndpi,
    openslide_pixels,
    overwrite,
    pages,
    picture,
    read_all,
    refusal,
    set_tag,
    shrunk,
    zero_segment,
)


def test_every_plane_is_read_in_order_of_depth(tmp_path):
    planes = [picture(512, 256, seed, grain_px=64) for seed in range(3)]
    path = ndpi(tmp_path / "a.ndpi", *planes, planes_z_um=(0, 1.5, -1.5), centre_offset_nm=(1200, -3400))
    with open_slide(path) as slide:
        assert (slide.info.planes_z_um, slide.info.planes_present) == ((-1.5, 0, 1.5), 3)
        assert slide.info.centre_offset_nm == (1200, -3400)
        for index, expected in enumerate([planes[2], planes[0], planes[1]]):
            assert difference(read_all(slide, plane=index).pixels, expected) < 1
            assert difference(read_all(slide, 4, plane=index).pixels, shrunk(expected, 4)) < 3


def test_damage_on_a_plane_that_openslide_never_reads_is_found(tmp_path):
    path = zero_segment(ndpi(tmp_path / "a.ndpi", *[picture(512, 256)] * 3, planes_z_um=(-1, 0, 1)), 5, page=2)
    with open_slide(path) as slide:
        assert slide.verify().damaged == (Box(0, 40, 512, 8),)
        assert [read_all(slide, plane=plane).damaged is None for plane in range(3)] == [True, True, False]


def test_a_plane_that_lacks_a_lower_level_is_read_from_a_finer_one(tmp_path):
    planes = [picture(512, 256, seed, grain_px=64) for seed in range(2)]
    path = ndpi(tmp_path / "a.ndpi", *planes, planes_z_um=(0, 1))
    found = pages(path)
    overwrite(path, found[2].offset + 2 + 12 * len(found[2].tags), struct.pack("<Q", found[4].offset))
    with open_slide(path) as slide:
        assert difference(read_all(slide, 4, plane=1).pixels, shrunk(planes[1], 4)) < 1


def test_levels_beyond_4_gib(tmp_path, monkeypatch):
    write_level = ndpi_writer._Level.write

    def write_after_a_hole(level, file, segments):
        file.seek(max(file.tell(), 2**32 + 1000))
        return write_level(level, file, segments)

    monkeypatch.setattr(ndpi_writer._Level, "write", write_after_a_hole)
    pixels = picture(1024, 512, grain_px=64)
    path = ndpi(tmp_path / "a.ndpi", pixels)
    assert path.stat().st_size > 2**32
    with open_slide(path) as slide:
        assert difference(read_all(slide).pixels, pixels) < 1
        assert np.array_equal(read_all(slide, 4).pixels, openslide_pixels(path, downsample=4))
    with path.open("r+b") as file:
        file.truncate(2**32 + 5000)
    assert refusal(path).reason == "truncated"
    path.unlink()


def test_starts_past_4_gib_need_no_high_words():
    listed = SimpleNamespace(integers=lambda tag: np.array([600, 2**32 - 9, 5, 2**31, 7]))
    assert _listed_starts(listed).tolist() == [600, 2**32 - 9, 2**32 + 5, 2**32 + 2**31, 2**33 + 7]


def test_a_level_wider_than_jpeg_allows(tmp_path):
    path = ndpi(tmp_path / "a.ndpi", picture(69_632, 64))
    assert b"\xff\xc0\x00\x11\x08\x00\x40\x00\x00" in path.read_bytes()[:1000]
    with open_slide(path) as slide:
        assert np.array_equal(read_all(slide).pixels, openslide_pixels(path))
        assert slide.verify().damaged == ()


def test_a_small_level_has_the_size_of_its_jpeg(tmp_path):
    path = ndpi(tmp_path / "a.ndpi", picture(1280, 320, grain_px=256))
    with open_slide(path) as slide:
        expected = read_all(slide, 64).pixels
    with open_slide(set_tag(path, 256, 21, page=3)) as slide:
        (region,) = slide.read([Box(0, 0, 21, 5)], downsample=64)
    assert np.array_equal(region.pixels[:, :20], expected)
    assert region.damaged is None
    assert region.unscanned.sum(axis=0).tolist() == [0] * 20 + [5]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path, tag: overwrite(path, tag.offset, struct.pack("<H", 65429)),
        lambda path, tag: overwrite(path, tag.valueoffset + 40, bytes(40)),
        lambda path, tag: set_tag(path, tag.code, 7, field_offset=4),
    ],
    ids=["missing", "zeroed", "short"],
)
def test_markers_are_looked_for_when_their_list_is_bad(tmp_path, spoil):
    path = ndpi(tmp_path / "a.ndpi", picture(8192, 128))
    expected = openslide_pixels(path)
    with open_slide(spoil(path, pages(path)[0].tags[65426])) as slide:
        assert np.array_equal(read_all(slide).pixels, expected)
        assert slide.verify().damaged == ()
