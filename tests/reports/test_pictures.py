"""Crops, tiles and labels."""

import gc
import math
import subprocess
import sys
import weakref
from itertools import product

import numpy as np
import openslide
import pytest
import simplejpeg
from openslide.deepzoom import DeepZoomGenerator
from PIL import ImageCms

from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.reports.pictures import crop_jpeg, label_jpeg, tile_jpeg
from cytotriage.slides import deep_zoom, open_slide
from tests.slides.builders import MPP, difference, ndpi, picture, shrunk, svs, tiff, vms, zero_segment

PIXELS = picture(2048, 1280, grain_px=128)
TOP_LEVEL = 11
GLASS = np.full_like(PIXELS, 235)
decoded = simplejpeg.decode_jpeg


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    path = ndpi(tmp_path_factory.mktemp("stack") / "a.ndpi", PIXELS, 255 - PIXELS, planes_z_um=(0, 3))
    with open_slide(path) as slide:
        yield slide


@pytest.fixture
def built_from_below(monkeypatch):
    """As a full-size slide without a pyramid is."""
    monkeypatch.setattr(deep_zoom, "_MAX_STORED_PIXELS", 512**2)


def count_reads(slide):
    """Gives a list that gains the stored pixels of each read from a slide with one level."""
    read, stored_pixels = slide.read, []

    def counting(boxes, *, downsample, plane):
        stored_pixels.append(sum(box.width * box.height for box in boxes) * downsample**2)
        return read(boxes, downsample=downsample, plane=plane)

    slide.read = counting
    return stored_pixels


def assert_tiles_agree_with_openslide(path):
    with open_slide(path) as slide, openslide.OpenSlide(path) as reference:
        tiles = DeepZoomGenerator(reference, tile_size=512, overlap=0)
        for level, (columns, rows) in enumerate(tiles.level_tiles):
            for column, row in product(range(columns), range(rows)):
                ours = decoded(tile_jpeg(slide, 0, level, column, row))
                theirs = np.array(tiles.get_tile(level, (column, row)))
                assert ours.shape[1::-1] == tiles.get_tile_dimensions(level, (column, row))
                if ours.shape == theirs.shape and min(ours.shape[:2]) >= 100:
                    assert difference(ours, theirs) < 5
            for beyond in (level, columns, 0), (level, 0, rows), (tiles.level_count, 0, 0):
                with pytest.raises(RefusedError):
                    tile_jpeg(slide, 0, *beyond)


@pytest.mark.parametrize(
    ("write", "name", "size_px"),
    [
        (ndpi, "a.ndpi", (2048, 1280)),
        (svs, "a.svs", (2049, 1025)),
        (tiff, "a.tif", (700, 1537)),
        (vms, "a.vms", (1024, 640)),
    ],
)
def test_every_tile_has_the_size_and_content_that_openslide_gives(tmp_path, write, name, size_px):
    assert_tiles_agree_with_openslide(write(tmp_path / name, picture(*size_px, grain_px=128)))


@pytest.mark.usefixtures("built_from_below")
class TestWithoutAPyramid:
    def test_the_tiles_are_the_same(self, tmp_path):
        assert_tiles_agree_with_openslide(tiff(tmp_path / "a.tif", picture(2049, 1301, grain_px=128)))

    def test_all_low_levels_cost_one_pass_in_small_reads_and_go_with_the_slide(self, tmp_path):
        with open_slide(tiff(tmp_path / "a.tif", PIXELS)) as slide:
            stored_pixels = count_reads(slide)
            for level in range(TOP_LEVEL):
                tile_jpeg(slide, 0, level, 0, 0)
        assert (max(stored_pixels), sum(stored_pixels)) == (512**2, 2048 * 1280)
        still_held = weakref.ref(slide)
        del slide
        gc.collect()
        assert still_held() is None

    def test_a_request_that_runs_out_of_time_leaves_its_work_to_the_next(self, tmp_path, monkeypatch):
        monkeypatch.setattr(deep_zoom, "_BUILD_WITHIN_S", 0)
        with open_slide(tiff(tmp_path / "a.tif", PIXELS)) as slide:
            for _ in range(3):
                with pytest.raises(TransientError, match="no pyramid"):
                    tile_jpeg(slide, 0, TOP_LEVEL - 2, 0, 0)
            assert difference(decoded(tile_jpeg(slide, 0, TOP_LEVEL - 2, 0, 0)), shrunk(PIXELS, 4)) < 3

    def test_damage_shows_from_afar(self, tmp_path):
        with open_slide(zero_segment(tiff(tmp_path / "a.tif", GLASS), 0)) as slide:
            tile = decoded(tile_jpeg(slide, 0, TOP_LEVEL - 4, 0, 0))
        assert tile[:8, :8].min(axis=2).max() < 100 < tile[8:].min()


def test_a_level_that_is_rounded_up_has_no_white_edge(tmp_path):
    with open_slide(svs(tmp_path / "a.svs", np.full((1025, 2049, 3), 90, np.uint8))) as slide:
        for tile in *((level, 0, 0) for level in range(10)), (10, 1, 0), (11, 2, 1):
            assert decoded(tile_jpeg(slide, 0, *tile)).max() < 95


def test_a_crop_is_centred_on_its_point_and_plane(stack):
    expected = PIXELS[500:700, 800:1000]
    assert difference(decoded(crop_jpeg(stack, 900, 600, 0, 200 * MPP)), expected) < 3
    assert difference(decoded(crop_jpeg(stack, 900, 600, 1, 200 * MPP)), 255 - expected) < 3
    assert difference(decoded(tile_jpeg(stack, 1, TOP_LEVEL, 1, 0)), 255 - PIXELS[:512, 512:1024]) < 3


def test_a_wide_crop_is_coarser_and_one_at_the_edge_is_still_square(stack):
    assert difference(decoded(crop_jpeg(stack, 1024, 640, 0, 1024 * MPP)), shrunk(PIXELS[128:1152, 512:1536], 2)) < 3
    sides_px = [decoded(crop_jpeg(stack, 2047, 0, 0, side_um)).shape[:2] for side_um in (10, 88, 236, 2000)]
    assert sides_px == [(22, 22), (191, 191), (512, 512), (512, 512)]


def test_a_finer_scan_gives_the_same_crop(tmp_path):
    with open_slide(ndpi(tmp_path / "a.ndpi", PIXELS, mpp=MPP / 2)) as slide:
        assert difference(decoded(crop_jpeg(slide, 900, 600, 0, 200 * MPP)), shrunk(PIXELS[400:800, 700:1100], 2)) < 3


def test_damage_is_hatched_and_glass_is_left_clean(tmp_path):
    with open_slide(zero_segment(tiff(tmp_path / "a.tif", GLASS), 0)) as slide:
        for jpeg in tile_jpeg(slide, 0, TOP_LEVEL, 0, 0), crop_jpeg(slide, 128, 128, 0, 256 * MPP):
            lost, beside = decoded(jpeg)[:128, :128], decoded(jpeg)[:, 128:]
            assert lost.min(axis=2).max() < 100 < beside.min()
            assert lost[..., 0].std() > 80


def test_the_profile_is_applied_once_and_its_transform_built_once(tmp_path, monkeypatch):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapping = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    build, builds = ImageCms.buildTransform, []
    monkeypatch.setattr(ImageCms, "buildTransform", lambda *arguments: builds.append(1) or build(*arguments))
    with open_slide(tiff(tmp_path / "a.tif", PIXELS, iccprofile=swapping)) as slide:
        for jpeg in tile_jpeg(slide, 0, TOP_LEVEL, 0, 0), crop_jpeg(slide, 256, 256, 0, 512 * MPP):
            assert difference(decoded(jpeg), PIXELS[:512, :512, ::-1]) < 3
    assert len(builds) <= 1


@pytest.mark.parametrize(
    ("draw", "arguments", "reason"),
    [
        *((tile_jpeg, (plane, 0, 0, 0), Refusal.NOT_FOUND) for plane in (-1, 2)),
        *((tile_jpeg, (0, level, 0, 0), Refusal.NOT_FOUND) for level in (-1, TOP_LEVEL + 1, 2**32 - 1)),
        *((tile_jpeg, (0, TOP_LEVEL, *at), Refusal.NOT_FOUND) for at in ((-1, 0), (0, -1), (4, 0), (0, 2**32 - 1))),
        *((crop_jpeg, (0, 0, plane, 88), Refusal.NOT_FOUND) for plane in (-1, 2)),
        *((crop_jpeg, (*at, 0, 88), Refusal.BAD_INPUT) for at in ((-1, 0), (0, -1), (2048, 0), (0, 1280))),
        *((crop_jpeg, (0, 0, 0, side), Refusal.BAD_INPUT) for side in (-88, 0, 9.9, 2001, math.inf, math.nan)),
    ],
)
def test_what_is_out_of_range_is_refused_before_any_read(stack, monkeypatch, draw, arguments, reason):
    monkeypatch.setattr(stack, "read", None)
    with pytest.raises(RefusedError) as caught:
        draw(stack, *arguments)
    assert caught.value.reason is reason


def test_a_label(stack, tmp_path):
    label = picture(300, 200, grain_px=64)
    with open_slide(svs(tmp_path / "a.svs", PIXELS, label=label)) as slide:
        assert difference(decoded(label_jpeg(slide)), label) < 2
    assert label_jpeg(stack) == b""


def test_pictures_need_no_template_engine():
    program = "import sys, cytotriage.reports.pictures; assert 'jinja2' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
