"""Files from scanners and from other people's converters."""

import hashlib

import numpy as np
import pydicom
import pytest
import tifffile

from cytotriage.slides import Integrity, find_slides, open_slide
from tests.slides.builders import difference, openslide_pixels, read_all, refusal

CMU_1 = "slides/svs/cmu-1-small-region.svs"
# The file's format, its pixel size or the refusal for it, and an independent reader.
FILES = {
    "slides/ndpi/test3-DAPI-2-(387).ndpi": ("ndpi", 0.228, openslide_pixels),
    "slides/ndpi/test3-TRITC_2_(560).ndpi": ("ndpi", 0.228, openslide_pixels),
    CMU_1: ("svs", 0.499, openslide_pixels),
    "slides/svs/tcga-cr-7395-01a-01-ts1.svs": ("svs", "missing_mpp", openslide_pixels),
    "slides/tiff/CMU-1-Small-Region.jpeg.tiff": ("tiff", "implausible_mpp", openslide_pixels),
    "slides/tiff/CMU-1-Small-Region.jp2.tiff": ("tiff", "implausible_mpp", tifffile.imread),
    "slides/dicom/sm_image.dcm": (
        "dicom",
        0.499,
        lambda path: pydicom.dcmread(path).pixel_array.reshape(5, 5, 10, 10, 3).swapaxes(1, 2).reshape(50, 50, 3),
    ),
    "stains/openslide_os2/OS-2-ndpi.ome.tif": ("ome-tiff", 0.227, tifffile.imread),
    "stains/openslide_os2/OS-2-vsi.ome.tif": ("ome-tiff", 0.346, tifffile.imread),
}


@pytest.mark.parametrize("name", FILES)
def test_pixels_equal_an_independent_readers(shared_data, name):
    path, (format_name, mpp, read_reference) = shared_data / name, FILES[name]
    is_refused = isinstance(mpp, str)
    if is_refused:
        assert refusal(path).reason == mpp
    with open_slide(path, mpp=0.5 if is_refused else None) as slide:
        assert (slide.info.format, round(slide.info.mpp, 3)) == (format_name, 0.5 if is_refused else mpp)
        assert np.array_equal(read_all(slide).pixels, read_reference(path))
        assert slide.verify() == Integrity(hashlib.sha256(path.read_bytes()).hexdigest(), (), ())


@pytest.mark.parametrize("downsample", [2, 4, 8])
def test_a_scanners_lower_levels(shared_data, downsample):
    path = shared_data / "slides/ndpi/test3-DAPI-2-(387).ndpi"
    with open_slide(path) as slide:
        assert np.array_equal(read_all(slide, downsample).pixels, openslide_pixels(path, downsample=downsample))


def test_a_dicom_series_that_openslide_refuses_matches_its_source(shared_data):
    with open_slide(shared_data / "slides/dicom/CMU-1-Small-Region") as slide:
        assert slide.info.mpp == pytest.approx(0.499)
        assert difference(read_all(slide).pixels, openslide_pixels(shared_data / CMU_1)) == 0
        assert slide.verify().damaged == ()


def test_every_real_slide_is_found_and_covered_above(shared_data):
    found = find_slides([shared_data / "slides", shared_data / "stains"])
    others = set(found) - {shared_data / name for name in FILES}
    assert len(found) == len(FILES) + 1
    assert [path.parent.name for path in others] == ["CMU-1-Small-Region"]
