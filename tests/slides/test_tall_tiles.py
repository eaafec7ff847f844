import numpy as np

from cytotriage.slides import Box, open_slide
from cytotriage.slides.decoding import tall_tiles
from cytotriage.slides.decoding.codecs import JpegTiles
from tests.slides.builders import openslide_pixels, picture, shrunk, tiff, zero_segment

BANDS = [Box(-8, top, 1040, 200) for top in range(0, 600, 200)]


def pyramid(path, seed=0):
    pixels = picture(2048, 1200, seed)
    return tiff(path, pixels, shrunk(pixels, 2), tile=(512, 512))


def read_bands(slide):
    bands = [slide.read([band], downsample=2)[0].pixels for band in BANDS]
    whole = np.vstack(bands)[:, 8:-8]
    for band in bands:
        band[:] = 0  # callers may paint on what they are given
    return whole


def test_bands_that_share_a_tile_decode_it_once(tmp_path, monkeypatch):
    paths, decoded, decode = [pyramid(tmp_path / f"{seed}.tif", seed) for seed in range(2)], [], JpegTiles.decode
    monkeypatch.setattr(JpegTiles, "decode", lambda *given: decoded.append(given[2]) or decode(*given))
    for path in paths:
        with open_slide(path) as slide:
            for _ in range(2):
                assert np.array_equal(read_bands(slide), openslide_pixels(path, downsample=2))
    assert len(decoded) == 2 * 4


def test_kept_tiles_stay_within_their_memory_and_keep_their_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(tall_tiles, "_MAX_KEPT_BYTES", 1 << 20)
    with open_slide(zero_segment(pyramid(tmp_path / "a.tif"), 1, page=1)) as slide:
        damaged_px = [slide.read([band], downsample=2)[0].damaged.sum() for band in BANDS]
    assert damaged_px == [200 * 512, 200 * 512, 112 * 512]
    assert sum(region.pixels.nbytes for region in tall_tiles._kept.values()) <= 1 << 20
