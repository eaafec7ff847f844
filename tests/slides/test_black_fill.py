import cv2
import numpy as np
import pytest

from cytotriage.slides import Box, open_slide
from tests.slides.builders import picture, read_all, shrunk, tiff


def pyramid(path, pixels):
    return tiff(path, pixels, shrunk(pixels, 2), shrunk(pixels, 4))


@pytest.mark.parametrize("downsample", [1, 4])
def test_black_fill_is_unscanned_with_its_fringe(tmp_path, downsample):
    pixels = picture(1024, 512) // 2 + 100
    pixels[:, 601:] = 0
    with open_slide(pyramid(tmp_path / "a.tif", pixels)) as slide:
        region = read_all(slide, downsample)
        (sliver,) = slide.read_sharp([Box(0, 0, 640 // downsample, 512 // downsample)], downsample=downsample)
    assert region.unscanned[:, 601 // downsample :].all()
    assert not region.unscanned[:, : 601 // downsample - 4].any()
    assert region.pixels[:, -8:].max() == 0
    assert sliver.pixels.min() > 60


def test_a_black_nucleus_and_dark_ink_are_not_fill(tmp_path):
    pixels = cv2.circle(np.full((512, 1024, 3), 235, np.uint8), (0, 100), 60, (0, 0, 0), -1)
    pixels[:, 600:] = 10
    with open_slide(pyramid(tmp_path / "a.tif", pixels)) as slide:
        assert read_all(slide).unscanned is read_all(slide, 4).unscanned is None
