"""De-identified copies of Ventana's and Philips's files."""

from base64 import b64encode

import numpy as np
import openslide
import pytest

from cytotriage.common.errors import RefusedError
from cytotriage.slides import open_slide
from cytotriage.slides.deidentification import suffix_for
from tests.admin.export.marked import WORD, traces_in
from tests.admin.export.test_deidentification import assert_same_picture, copy_of
from tests.slides.builders import picture, read_all
from tests.slides.test_exports import channels
from tests.slides.vendor_builders import LABEL, Area, Glass, philips, ventana

GLASS = Glass.of(picture(600, 400))
MARKED = {"Barcode1D": WORD, "UserName": WORD, "SlideAnnotation": WORD}
MARKED_JOINT = {(0, 0): {"Note": WORD}}


def skips_a_tile(column, row, _):
    return (column, row) == (1, 1)


@pytest.mark.parametrize(
    "build",
    [
        lambda path: ventana(path, Area(GLASS), directions=None, **MARKED),
        lambda path: ventana(path, Area(GLASS, (24,), joint_changes=MARKED_JOINT), **MARKED),
        lambda path: ventana(path, Area(GLASS, (15, 18), (9,), stage_px=(30, 0)), ScannerModel=WORD),
        lambda path: philips(path, GLASS, barcode=WORD, skip=skips_a_tile, levels=5),
        lambda path: philips(path, GLASS, barcode=WORD, label="directory"),
    ],
    ids=["ventana-tiff", "dp-200", "iscan", "philips", "philips-with-a-label-directory"],
)
def test_a_copy_has_the_same_pixels_here_and_in_openslide_and_no_identifier(tmp_path, build):
    original = build(tmp_path / "a.tif")
    copy = copy_of(original, tmp_path)
    assert traces_in(copy.read_bytes()) == []
    assert not any(secret in copy.read_bytes() for secret in (b64encode(WORD.encode()), LABEL[0].tobytes(), b"/9j/"))
    assert_same_picture(original, copy)
    with openslide.OpenSlide(original) as before, openslide.OpenSlide(copy) as after:
        assert after.level_dimensions == before.level_dimensions


def test_a_copy_keeps_left_joints_skipped_tiles_and_every_plane(tmp_path):
    area = Area(Glass.of(*(picture(600, 400, seed) for seed in range(3))), (0, 24, 0, 0))
    original = ventana(tmp_path / "a.bif", area, directions=("LEFT", "UP"), mirrored=True, skip=skips_a_tile)
    with open_slide(original) as before, open_slide(copy_of(original, tmp_path, mpp=0.25)) as after:
        assert (after.info.mpp, suffix_for(after.info.format)) == (0.25, ".bif")
        assert (after.info.planes_z_um, after.verify().absent) == ((-1, 0, 1), before.verify().absent)
        for plane, downsample in np.ndindex(3, 2):
            assert np.array_equal(*(read_all(each, 4**downsample, plane).pixels for each in (before, after)))


def test_separate_channels_are_refused(tmp_path):
    with pytest.raises(RefusedError, match="separate channels"):
        copy_of(channels(tmp_path / "a.tif", picture(512, 512).transpose(2, 0, 1), "CYX"), tmp_path)
