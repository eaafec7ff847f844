import io
import struct

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from cytotriage.slides import Box, open_slide
from cytotriage.slides.colour import to_srgb
from tests.slides.builders import (
    MPP,
    difference,
    mask_of,
    ome_tiff,
    openslide_pixels,
    overwrite,
    pages,
    picture,
    read_all,
    segment_range,
    set_tag,
    shrunk,
    svs,
    tiff,
    tiles_of,
    zero_segment,
)

CODINGS = {
    "jpeg": {},
    "jpeg-as-rgb": {"compressionargs": {"outcolorspace": "rgb"}, "photometric": "rgb"},
    "big-endian-bigtiff": {"bigtiff": True, "byteorder": ">"},
    "raw": {"compression": None},
    "lzw": {"compression": "lzw", "predictor": True},
    "deflate": {"compression": "zlib"},
    "zstd": {"compression": "zstd"},
    "packbits": {"compression": "packbits"},
    "lzma": {"compression": "lzma"},
    "png": {"compression": "png"},
    "jpeg-xl": {"compression": "jpegxl"},
    "webp": {"compression": "webp"},
    "jpeg-2000": {"compression": "jpeg2000"},
    "jpeg-strips": {"tile": None, "rowsperstrip": 64},
    "raw-strips": {"tile": None, "rowsperstrip": 50, "compression": None},
}


@pytest.mark.parametrize("options", CODINGS.values(), ids=CODINGS)
def test_each_coding_gives_tifffiles_pixels_and_shows_a_zeroed_run(tmp_path, options):
    path = tiff(tmp_path / "a.tif", picture(300, 270, grain_px=4), **options)
    expected = tifffile.imread(path)
    with open_slide(path) as slide:
        assert slide.info.mpp == pytest.approx(MPP)
        assert np.array_equal(read_all(slide).pixels, expected)
        assert difference(read_all(slide, 2).pixels, shrunk(expected, 2)) < 8
        assert slide.verify().damaged == ()
    offset, length = segment_range(path, 1)
    with open_slide(overwrite(path, offset + length // 3, bytes(1024))) as slide:
        (box,) = slide.verify().damaged
        assert np.array_equal(read_all(slide).damaged, mask_of([box], expected.shape))


@pytest.mark.parametrize("compression", ["jpeg", "lzw", "jpeg2000"])
def test_colours_stored_apart(tmp_path, compression):
    options = {"compression": compression, "planarconfig": "separate", "photometric": "rgb"}
    path = tiff(tmp_path / "a.tif", picture(300, 270).transpose(2, 0, 1), **options)
    expected = tifffile.imread(path).transpose(1, 2, 0)
    first_blue_tile = 18
    with open_slide(zero_segment(path, first_blue_tile)) as slide:
        region = read_all(slide)
        assert slide.verify().damaged == (Box(0, 0, 128, 128),)
    assert np.array_equal(region.damaged, mask_of([Box(0, 0, 128, 128)], expected.shape))
    assert np.array_equal(region.pixels, np.where(region.damaged[..., None], 255, expected))


@pytest.mark.parametrize("compression", [33003, 33005])
def test_aperios_jpeg_2000_gives_openslides_pixels(tmp_path, compression):
    pixels = picture(256, 256)
    coded = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]] if compression == 33003 else pixels
    tiles = (imagecodecs.jpeg2k_encode(tile.copy(), codecformat="j2k", mct=False) for tile in tiles_of(coded).values())
    options = {"shape": pixels.shape, "dtype": "uint8", "compression": "jpeg2000", "description": "Aperio |MPP = 0,25"}
    path = set_tag(tiff(tmp_path / "a.svs", tiles, **options), 259, compression)
    with open_slide(path) as slide:
        assert slide.info.mpp == 0.25
        assert cv2.absdiff(read_all(slide).pixels, openslide_pixels(path)).max() <= 1


@pytest.mark.parametrize(
    ("metadata", "depths"),
    [
        ({}, (0, 1, 2)),
        ({"PhysicalSizeZ": 500, "PhysicalSizeZUnit": "nm"}, (0, 0.5, 1)),
        ({"Plane": {"PositionZ": [3.0, 1.0, -1.0]}}, (3, 1, -1)),
    ],
)
def test_ome_planes_and_their_sub_levels(tmp_path, metadata, depths):
    planes = [picture(512, 384, seed) for seed in range(3)]
    with open_slide(ome_tiff(tmp_path / "a.ome.tif", *planes, **metadata)) as slide:
        assert (slide.info.format, slide.info.mpp) == ("ome-tiff", MPP)
        assert slide.info.planes_z_um == tuple(sorted(depths))
        for z_um, plane in zip(depths, planes, strict=True):
            index = slide.info.planes_z_um.index(z_um)
            assert np.array_equal(read_all(slide, plane=index).pixels, plane)
            assert np.array_equal(read_all(slide, 4, plane=index).pixels, shrunk(plane, 4))


@pytest.mark.parametrize("volumetric", [False, True])
def test_planes_as_directories_or_as_layers(tmp_path, volumetric):
    stack = np.stack([picture(300, 200, seed) for seed in range(2)])
    reduced = np.stack([shrunk(plane, 4) for plane in stack])
    tile = (1, 128, 128) if volumetric else (128, 128)
    path = tiff(tmp_path / "a.tif", stack, reduced, compression="zlib", volumetric=volumetric, tile=tile)
    with open_slide(path) as slide:
        assert slide.info.planes_present == 2
        assert np.array_equal([read_all(slide, plane=plane).pixels for plane in range(2)], stack)
        assert np.array_equal([read_all(slide, 4, plane=plane).pixels for plane in range(2)], reduced)


def clear_table_entry(path, index, codes=(324, 325), page=0):
    for tag in [pages(path)[page].tags[code] for code in codes]:
        size = tag.valuebytecount // tag.count
        overwrite(path, tag.valueoffset + size * index, bytes(size))
    return path


def test_an_empty_tile_is_unscanned(tmp_path):
    path = clear_table_entry(svs(tmp_path / "a.svs", picture(1024, 512)), 1)
    with open_slide(path) as slide:
        integrity, region = slide.verify(), read_all(slide)
    assert (integrity.absent, integrity.damaged) == ((Box(256, 0, 256, 256),), ())
    assert np.array_equal(region.unscanned, mask_of(integrity.absent, region.pixels.shape))
    assert (region.pixels[region.unscanned] == 255).all()
    assert region.damaged is None


@pytest.mark.parametrize("code", [324, 325])
def test_a_tile_with_half_its_entry_zeroed_is_damaged(tmp_path, code):
    with open_slide(clear_table_entry(svs(tmp_path / "a.svs", picture(1024, 512)), 1, [code])) as slide:
        assert slide.verify().damaged == (Box(256, 0, 256, 256),)
        assert read_all(slide).damaged.sum() == 256 * 256


def test_an_empty_tile_above_scanned_ones_is_damaged(tmp_path):
    with open_slide(clear_table_entry(svs(tmp_path / "a.svs", picture(4096, 256)), 1, page=2)) as slide:
        region = read_all(slide, 4)
    assert np.array_equal(region.damaged, mask_of([Box(256, 0, 256, 64)], region.pixels.shape))


@pytest.mark.parametrize("downsample", [0.7, 1.3, 2, 3, 50])
def test_damage_survives_resampling(tmp_path, downsample):
    path = zero_segment(tiff(tmp_path / "a.tif", picture(512, 512), tile=(16, 16), compression="zlib"), 32 * 20 + 10)
    side = int(512 / downsample)
    with open_slide(path) as slide:
        (region,) = slide.read([Box(0, 0, side, side)], downsample=downsample)
    assert region.damaged[int(328 / downsample), int(168 / downsample)]
    assert region.damaged.sum() <= (16 / downsample + 3) ** 2


def test_zeros_that_optimised_huffman_tables_give_are_not_damage(tmp_path):
    stream = io.BytesIO()
    Image.new("RGB", (128, 128), (128, 128, 128)).save(stream, "jpeg", optimize=True)
    assert bytes(64) in stream.getvalue()
    path = tiff(tmp_path / "a.tif", iter([stream.getvalue()] * 4), shape=(256, 256, 3), dtype="uint8")
    with open_slide(path) as slide:
        assert slide.verify().damaged == ()


def profile_with_red_and_blue_swapped():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    swapped = bytearray(profile)
    struct.pack_into("4s", swapped, red, b"bXYZ")
    struct.pack_into("4s", swapped, blue, b"rXYZ")
    return bytes(swapped)


@pytest.mark.parametrize("channels", [3, 4], ids=["fast-path", "openslide"])
def test_reading_leaves_the_icc_profile_to_display(tmp_path, channels):
    pixels, profile = picture(256, 256), profile_with_red_and_blue_swapped()
    stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)[..., :channels]
    with open_slide(tiff(tmp_path / "a.tif", stored, compression="zlib", iccprofile=profile)) as slide:
        assert np.array_equal(read_all(slide).pixels, pixels)
        assert slide.info.icc_profile == profile
    assert difference(to_srgb(pixels, profile), pixels[..., ::-1]) < 1


@pytest.mark.parametrize("profile", [None, b"not a profile"])
def test_pixels_without_a_usable_profile_are_shown_as_they_are(profile):
    assert np.array_equal(to_srgb(picture(32, 32), profile), picture(32, 32))
