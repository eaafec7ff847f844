"""Pixels and geometry, on every scale."""

import hashlib
import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import simplejpeg
from hypothesis import given
from hypothesis import strategies as st

from cytotriage.slides import Box, Integrity, open_slide, scaling
from tests.slides.builders import (
    difference,
    ndpi,
    openslide_pixels,
    picture,
    read_all,
    shrunk,
    svs,
    tiff,
    tiles_of,
    vms,
)

WIDTH, HEIGHT = 8192, 768


@pytest.fixture(scope="module")
def pixels():
    return picture(WIDTH, HEIGHT, grain_px=64)


@pytest.fixture(scope="module", params=[ndpi, svs, vms])
def path(request, tmp_path_factory, pixels):
    return request.param(tmp_path_factory.mktemp("slides") / f"a.{request.param.__name__}", pixels)


@pytest.fixture(scope="module")
def slide(path):
    with open_slide(path) as opened:
        yield opened


@pytest.fixture(scope="module")
def reference(path):
    return openslide_pixels(path)


@pytest.mark.parametrize("downsample", [1, 4, 16, 64])
def test_stored_levels_give_openslides_pixels(path, slide, downsample):
    region = read_all(slide, downsample)
    assert np.array_equal(region.pixels, openslide_pixels(path, downsample=downsample))
    assert region.damaged is None
    assert region.unscanned is None


boxes = st.builds(Box, st.integers(-400, WIDTH + 50), st.integers(-400, HEIGHT + 50), *[st.integers(0, 350)] * 2)


@given(st.lists(boxes, max_size=6))
def test_any_boxes_match_and_what_lies_outside_is_unscanned(slide, reference, chosen):
    for box, region in zip(chosen, slide.read(chosen), strict=True):
        rows, columns = np.ogrid[box.y : box.y + box.height, box.x : box.x + box.width]
        outside = (rows < 0) | (rows >= HEIGHT) | (columns < 0) | (columns >= WIDTH)
        expected = reference[rows.clip(0, HEIGHT - 1), columns.clip(0, WIDTH - 1)]
        expected[outside] = 255
        assert np.array_equal(region.pixels, expected)
        assert np.array_equal(region.unscanned, outside) if outside.any() else region.unscanned is None
        assert region.damaged is None


@pytest.mark.parametrize("strip_pixels", [scaling.STRIP_PIXELS, 1])
@pytest.mark.parametrize("downsample", [0.46, 0.99, 1.09, 1.7, 2, 3, 3.95, 4.35, 8, 11.3])
def test_a_mark_stays_in_its_place_at_any_scale(tmp_path, monkeypatch, downsample, strip_pixels):
    monkeypatch.setattr(scaling, "STRIP_PIXELS", strip_pixels)
    pixels = np.full((1024, 2048, 3), 255, np.uint8)
    pixels[700:820, 1800:1900] = 55
    box = Box(*(round(side / downsample) for side in (1700, 620, 300, 300)))
    with open_slide(ndpi(tmp_path / "a.ndpi", pixels, quality=98)) as slide:
        (region,) = slide.read([box], downsample=downsample)
    moments = cv2.moments((255 - region.pixels[..., 1]) / 200)
    assert moments["m10"] / moments["m00"] + 0.5 + box.x == pytest.approx(1850 / downsample, abs=0.5)
    assert moments["m01"] / moments["m00"] + 0.5 + box.y == pytest.approx(760 / downsample, abs=0.5)
    assert moments["m00"] == pytest.approx(100 * 120 / downsample**2, rel=0.06)


@pytest.mark.parametrize("downsample", [2, 3, 8, 12])
def test_other_scales_are_area_averages(slide, pixels, downsample):
    assert difference(read_all(slide, downsample).pixels, shrunk(pixels, downsample)) < 3.5


@pytest.mark.parametrize("downsample", [4, 4.003])
def test_a_level_of_rounded_size_is_not_resampled(tmp_path, downsample):
    path = svs(tmp_path / "a.svs", picture(1027, 515))
    with open_slide(path) as slide:
        (region,) = slide.read([Box(0, 0, 256, 128)], downsample=downsample)
    assert np.array_equal(region.pixels, openslide_pixels(path, downsample=4))


@pytest.mark.parametrize(("downsample", "expected"), [(3.9, 10), (3.95, 200), (40, 200)])
def test_the_coarsest_level_that_is_fine_enough_is_used(tmp_path, downsample, expected):
    levels = np.full((512, 512, 3), 10, np.uint8), np.full((128, 128, 3), 200, np.uint8)
    with open_slide(tiff(tmp_path / "a.tif", *levels)) as slide:
        assert (slide.read([Box(0, 0, 8, 8)], downsample=downsample)[0].pixels == expected).all()


@pytest.mark.parametrize(("write", "decoded_pixels"), [(ndpi, 4096 * 104), (svs, 256 * 256)])
def test_only_the_segments_needed_are_decoded_and_each_once(tmp_path, monkeypatch, pixels, write, decoded_pixels):
    decode, sizes = simplejpeg.decode_jpeg, []

    def counting(*arguments, **options):
        decoded = decode(*arguments, **options)
        sizes.append(decoded.size // 3)
        return decoded

    monkeypatch.setattr(simplejpeg, "decode_jpeg", counting)
    with open_slide(write(tmp_path / "a", pixels)) as slide:
        slide.read([Box(10, 0, 100, 64), Box(60, 30, 100, 70)])
    assert sum(sizes) == decoded_pixels


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["jpeg", "zstd"])
def test_no_pyramid_is_read_in_bounded_memory(tmp_path, compression):
    band = picture(8192, 256, grain_px=512)
    tiles = (band[:, x : x + 256] for _ in range(24) for x in range(0, 8192, 256))
    options = {"shape": (6144, 8192, 3), "dtype": "uint8", "tile": (256, 256), "compression": compression}
    with open_slide(tiff(tmp_path / "a.tif", tiles, **options)) as slide:
        tracemalloc.start()
        region = read_all(slide, 32)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert difference(region.pixels, np.tile(shrunk(band, 32), (24, 1, 1))) < 2
    assert peak_bytes < 50e6  # The level is 151 MB.


def test_a_whole_file_verifies_with_its_checksum(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1024, 4096, 3), np.uint8)
    path = ndpi(tmp_path / "a.ndpi", noise, quality=95)
    fractions = []
    with open_slide(path) as slide:
        assert slide.verify(fractions.append) == Integrity(hashlib.sha256(path.read_bytes()).hexdigest(), (), ())
    assert len(fractions) > 1
    assert fractions[-1] == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_read_what_a_serial_run_does(slide, reference):
    chosen = [Box(190 * index, 13 * index, 200, 200) for index in range(40)]

    def all_match():
        with ThreadPoolExecutor(3) as pool:
            regions = pool.map(lambda box: slide.read([box])[0], chosen)
        for (x, y, width, height), region in zip(chosen, regions, strict=True):
            assert np.array_equal(region.pixels, reference[y : y + height, x : x + width])

    all_match()
    children = [multiprocessing.get_context("fork").Process(target=all_match) for _ in range(2)]
    for child in children:
        child.start()
    all_match()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0]


@pytest.mark.parametrize("downsample", [2, 4, 8])
@pytest.mark.parametrize("sampling", ["444", "422", "420", "440", "411"])
def test_a_row_of_reduced_tiles_has_the_pixels_of_each_tile_alone(tmp_path, monkeypatch, sampling, downsample):
    tiles = tiles_of(picture(640, 256, grain_px=3)).values()
    encoded = (simplejpeg.encode_jpeg(np.ascontiguousarray(tile), 85, "RGB", sampling) for tile in tiles)
    path = tiff(tmp_path / "a.tif", encoded, shape=(250, 600, 3), dtype="uint8", photometric="ycbcr")
    decode, calls = simplejpeg.decode_jpeg, []
    monkeypatch.setattr(simplejpeg, "decode_jpeg", lambda *given, **named: calls.append(1) or decode(*given, **named))
    side_px = 128 // downsample
    with open_slide(path) as slide:
        (together,) = slide.read([Box(0, 0, 5 * side_px, 2 * side_px)], downsample=downsample)
        assert len(calls) == (10 if sampling in ("440", "411") else 2)
        for (x, y), tile in tiles_of(together.pixels, side_px).items():
            assert np.array_equal(tile, slide.read([Box(x, y, side_px, side_px)], downsample=downsample)[0].pixels)


def test_tiles_with_tables_of_their_own_are_read_reduced(tmp_path):
    pixels = picture(512, 128, grain_px=64)
    tiles = zip(tiles_of(pixels).values(), (95, 95, 70, 95), strict=True)
    encoded = (simplejpeg.encode_jpeg(np.ascontiguousarray(tile), quality) for tile, quality in tiles)
    with open_slide(tiff(tmp_path / "a.tif", encoded, shape=pixels.shape, dtype="uint8", photometric="ycbcr")) as slide:
        region = read_all(slide, 2)
    assert region.damaged is None
    assert difference(region.pixels, shrunk(pixels, 2)) < 2
