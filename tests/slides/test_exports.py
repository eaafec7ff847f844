"""Files as converters and the makers of other scanners write them."""

import cv2
import numpy as np
import pytest
import tifffile

from cytotriage.slides import open_slide
from tests.slides.builders import (
    MPP,
    aperio_jpeg_2000,
    dicom,
    difference,
    item,
    picture,
    read_all,
    refusal,
    shrunk,
    tiff,
)

PIXELS = picture(1024, 768)
LABEL = picture(120, 200, seed=2)
RESAMPLED = {"ImageType": ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"]}


@pytest.mark.parametrize(
    "description",
    [
        "Motic V1.0.0\n1024x768 [0,0 1024x768] [512x512] JPEG/RGB Q = 75|AppMag = 40|\nMPP = 0.26|Barcode = C26-1",
        "Grundium Ocus\n1024x768 (512x512)|AppMag = 20|MPP = 0.26|Barcode = C26-1",
        "KFBIO Image Library\n1024x768 JPEG/RGB Q=80;MPP=0.26|Barcode=C26-1",
    ],
)
def test_an_svs_from_another_maker_states_its_pixel_size(tmp_path, description):
    with tifffile.TiffWriter(tmp_path / "a.svs") as writer:
        writer.write(PIXELS, tile=(128, 128), description=description, metadata=None)
        writer.write(shrunk(PIXELS, 2)[:, :500], metadata=None)
        writer.write(shrunk(PIXELS, 4), tile=(128, 128), metadata=None)
        writer.write(LABEL, description="Maker\nlabel 120x200", metadata=None)
    with open_slide(tmp_path / "a.svs") as slide:
        assert (slide.info.format, slide.info.mpp, slide.label().barcodes) == ("svs", 0.26, ("C26-1",))
        assert sorted(slide.stored_downsamples(0)) == [1, 4]
        assert np.array_equal(slide.label_picture(), LABEL)


def series(path, *images):
    """Each image is its pixels and its pixel size. Bio-Formats names them by number."""
    with tifffile.TiffWriter(path, ome=True) as writer:
        for number, (pixels, mpp) in enumerate(images, 1):
            metadata = {"Name": f"Series {number}", "axes": "ZYXS"[-pixels.ndim :]}
            metadata |= {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
            writer.write(pixels, tile=(128, 128) if number < 3 else None, photometric="rgb", metadata=metadata)
    return path


@pytest.mark.parametrize("level_mpp", [None, MPP], ids=["no-pixel-size", "copied-pixel-size"])
def test_a_pyramid_that_was_flattened_into_series(tmp_path, level_mpp):
    planes = np.stack([PIXELS, PIXELS[::-1]])
    levels = [(np.stack([shrunk(plane, scale) for plane in planes]), level_mpp) for scale in (4, 16)]
    with open_slide(series(tmp_path / "a.ome.tif", (planes, MPP), *levels, (LABEL, None))) as slide:
        assert (slide.info.planes_z_um, slide.verify().damaged) == ((0, 1), ())
        for index, plane in enumerate(planes):
            assert sorted(slide.stored_downsamples(index)) == [1, 4, 16]
            assert np.array_equal(read_all(slide, 4, index).pixels, shrunk(plane, 4))


@pytest.mark.parametrize(
    "other",
    [(picture(256, 192, seed=1), None), (LABEL, MPP), (picture(400, 400), None), (PIXELS[::-1], MPP)],
    ids=["a-levels-size", "small-at-full-scale", "large", "same-size"],
)
def test_a_series_that_is_another_area_is_refused(tmp_path, other):
    error = refusal(series(tmp_path / "a.ome.tif", (PIXELS, MPP), other))
    assert "Export each scanned area by itself" in error.message


def channels(path, stack, axes, **channel):
    options = {"tile": (128, 128), "compression": "zlib", "photometric": "minisblack"}
    metadata = {"axes": axes, "PhysicalSizeX": MPP, "PhysicalSizeY": MPP, "Channel": channel}
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(stack, subifds=1, metadata=metadata, **options)
        writer.write(stack[..., ::8, ::8], subfiletype=1, **options)
    return path


@pytest.mark.parametrize("axes", ["ZCYX", "CZYX"])
def test_colours_in_directories_of_their_own(tmp_path, axes):
    planes = np.stack([PIXELS, PIXELS[::-1]])
    stack = planes.transpose(["ZYXC".index(axis) for axis in axes])
    with open_slide(channels(tmp_path / "a.ome.tif", stack, axes)) as slide:
        assert np.array_equal([read_all(slide, plane=plane).pixels for plane in range(2)], planes)
        assert np.array_equal(read_all(slide, 8, 1).pixels, planes[1, ::8, ::8])


def test_channels_that_name_their_colours(tmp_path):
    blue_green_red = {"Color": [65535, 16711935, -16776961]}
    path = channels(tmp_path / "a.ome.tif", PIXELS.transpose(2, 0, 1)[::-1], "CYX", **blue_green_red)
    with open_slide(path) as slide:
        assert np.array_equal(read_all(slide).pixels, PIXELS)


@pytest.mark.parametrize(("count", "channel"), [(3, {"Fluor": ["DAPI", "FITC", "Cy5"]}), (2, {}), (4, {}), (1, {})])
def test_channels_that_are_not_colours_are_unsupported(tmp_path, count, channel):
    path = channels(tmp_path / "a.ome.tif", np.stack([PIXELS[..., 0]] * count), "CYX", **channel)
    assert refusal(path).reason == "unsupported"


@pytest.mark.parametrize("is_ycbcr", [True, False], ids=["libvips", "bio-formats"])
def test_compression_33004_is_rgb_or_ycbcr(tmp_path, is_ycbcr):
    pixels = np.full((256, 256, 3), (238, 236, 242), np.uint8)
    pixels[:100] = picture(256, 100)
    coded = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]] if is_ycbcr else pixels
    with open_slide(
        aperio_jpeg_2000(tmp_path / "a.tif", coded, shrunk(coded, 4).repeat(2, 0).repeat(2, 1), compression=33004)
    ) as slide:
        assert difference(read_all(slide).pixels, pixels) < 1
        assert difference(read_all(slide, 2).pixels[60:], shrunk(pixels, 2)[60:]) < 1


@pytest.mark.parametrize("fields", [{}, {"ImagedVolumeWidth": 0.47, "ImagedVolumeHeight": 0.35}])
def test_a_dicom_series_whose_every_level_is_marked_as_resampled(tmp_path, fields):
    dicom(tmp_path / "b.dcm", shrunk(PIXELS, 2), downsample=2)
    with open_slide(dicom(tmp_path / "a.dcm", PIXELS, **RESAMPLED, **fields)) as slide:
        assert (slide.info.mpp, sorted(slide.stored_downsamples(0))) == (pytest.approx(MPP), [1, 2])


def test_a_lower_dicom_level_does_not_pass_for_the_scan_by_a_copied_pixel_size(tmp_path):
    copied = {"SharedFunctionalGroupsSequence": [item(PixelMeasuresSequence=[item(PixelSpacing=[MPP / 1000] * 2)])]}
    alone = dicom(tmp_path / "alone/a.dcm", PIXELS, downsample=4, ImagedVolumeWidth=1.88, **copied)
    dicom(tmp_path / "two/b.dcm", shrunk(PIXELS, 2), downsample=8, **copied)
    for path in alone, dicom(tmp_path / "two/a.dcm", PIXELS, downsample=4, **copied):
        assert "lacks the full-resolution file" in refusal(path).message


def test_a_sound_tiff_that_openslide_cannot_open_is_not_called_damaged(tmp_path):
    description = '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"><collection/></scn>'
    error = refusal(tiff(tmp_path / "a.scn", PIXELS, description=description))
    assert (error.reason, "Export it as SVS" in error.message) == ("unsupported", True)
