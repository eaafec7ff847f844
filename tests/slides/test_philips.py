from contextlib import closing

import numpy as np
import pytest

from cytotriage.slides import Box, FileSource, open_slide
from tests.slides.builders import MPP, difference, openslide_pixels, picture, read_all, refusal, zero_segment
from tests.slides.vendor_builders import LABEL, Glass, philips

GLASS = Glass.of(picture(1100, 600))


def test_each_padded_level_has_openslides_pixels(tmp_path):
    path = philips(tmp_path / "a.tiff", GLASS, levels=5, skip=lambda column, row, _: column < 2 and row < 2)
    with closing(FileSource(path)) as source, open_slide(source) as slide:
        assert (slide.info.format, slide.info.mpp) == ("philips", pytest.approx(MPP))
        assert sorted(slide.stored_downsamples(0)) == [1, 2, 4, 8, 16]
        for downsample in slide.stored_downsamples(0):
            region = read_all(slide, int(downsample))
            seen = True if region.unscanned is None else ~region.unscanned[..., None]
            expected = openslide_pixels(path, downsample=int(downsample))
            assert np.array_equal(region.pixels * seen, expected * seen)
            assert np.sum(np.logical_not(seen)) == {1: 256**2, 2: 128**2}.get(downsample, 0)
        integrity = slide.verify()
        assert (integrity.absent, integrity.damaged) == ((Box(0, 0, 128, 256), Box(128, 0, 128, 256)), ())
        assert slide.is_whole()


def test_a_zeroed_tile_is_damage(tmp_path):
    with open_slide(zero_segment(philips(tmp_path / "a.tiff", GLASS), 1)) as slide:
        assert (slide.verify().damaged, slide.is_whole()) == ((Box(128, 0, 128, 128),), False)


@pytest.mark.parametrize("label", ["xml", "directory"])
def test_the_label_and_its_barcode(tmp_path, label):
    with open_slide(philips(tmp_path / "a.tiff", GLASS, barcode="C26-0001", label=label)) as slide:
        assert slide.label().barcodes == ("C26-0001",)
        assert difference(slide.label_picture(), LABEL) < 2


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"scans": 2}, "unsupported"), ({"described_levels": 2}, "unsupported"), ({"described_levels": 4}, "truncated")],
)
def test_images_that_differ_from_the_description_are_refused(tmp_path, options, reason):
    assert refusal(philips(tmp_path / "a.tiff", GLASS, **options)).reason == reason
