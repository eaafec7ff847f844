import io
from contextlib import ExitStack

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import simplejpeg
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from cytotriage.common.errors import RefusedError
from cytotriage.slides import Box, open_slide
from cytotriage.slides.colour import to_srgb
from cytotriage.slides.deidentification import containers, suffix_for, write_deidentified_copy
from cytotriage.slides.deidentification.profiles import deidentify_profile
from cytotriage.slides.deidentification.streams import deidentify_jpeg, deidentify_jpeg_2000
from cytotriage.slides.formats.tiff_tags import Tag
from cytotriage.slides.source import open_files
from cytotriage.slides.writers.ndpi import image_entries
from tests.admin.export.marked import (
    MARK,
    WORD,
    marked_jpeg,
    marked_jpeg_2000,
    marked_ndpi,
    marked_profile,
    marked_tiff,
    segment,
    traces_in,
)
from tests.slides import builders
from tests.slides.builders import openslide_pixels, pages, picture, read_all

COLOURS = picture(32, 32, grain_px=2)


def copy_of(path, folder, mpp=None):
    copy = folder / f"copy{path.suffix}"
    with ExitStack() as files:
        write_deidentified_copy(open_files([path], files), copy, mpp, lambda _: None)
    return copy


def assert_same_picture(original, copy, box=None, mpp=None):
    with open_slide(original, mpp=mpp) as before, open_slide(copy) as after:
        assert after.info.mpp == pytest.approx(before.info.mpp)
        assert after.info.planes_z_um == before.info.planes_z_um
        assert after.info.bounds == before.info.bounds
        for plane in range(len(before.info.planes_z_um)):
            old, new = (slide.read([box or before.info.bounds], plane=plane)[0] for slide in (before, after))
            assert new.damaged is None
            assert np.array_equal(old.pixels, new.pixels)
        assert np.array_equal(*(to_srgb(COLOURS, slide.info.icc_profile) for slide in (before, after)))
        assert (after.label().barcodes, after.label().texts, after.label_picture()) == ((), (), None)
    with openslide.OpenSlide(copy) as opened:
        assert not opened.associated_images
        assert float(opened.properties["openslide.mpp-x"]) == pytest.approx(before.info.mpp, rel=1e-3)
    assert np.array_equal(openslide_pixels(original, box), openslide_pixels(copy, box))


@pytest.mark.parametrize(
    ("name", "build", "widths_px"),
    [
        ("a.ndpi", lambda path: marked_ndpi(path, (0, -1500)), [1024, 1024, 256, 256]),
        ("a.svs", lambda path: marked_tiff(path, side_px=512), [512, 256]),
        ("b.svs", lambda path: marked_tiff(path, 33005, side_px=512, byteorder=">", bigtiff=True), [512, 256]),
        ("a.tiff", lambda path: marked_tiff(path, first_line="Other", side_px=512), [512, 256]),
    ],
)
def test_a_copy_has_the_same_pixels_and_no_marker(tmp_path, name, build, widths_px):
    original = build(tmp_path / name)
    assert len(traces_in(original.read_bytes())) == 3
    copy = copy_of(original, tmp_path)
    assert traces_in(copy.read_bytes()) == []
    assert [page.imagewidth for page in pages(copy)] == widths_px
    assert_same_picture(original, copy)


@pytest.mark.parametrize(
    ("name", "widths_px", "identifiers"),
    [
        ("ndpi/test3-TRITC_2_(560).ndpi", [3968, 1984, 992, 496], [b"2017", b"950291", b"TRITC", b"NDP.scan"]),
        ("svs/cmu-1-small-region.svs", [2220], [b"CMU-1", b"12/29/09", b"b414003d", b"1004486"]),
        ("svs/tcga-cr-7395-01a-01-ts1.svs", [4443, 2221], [b"Kakadu", b"Hewlett"]),
    ],
)
def test_real_slides(shared_data, tmp_path, name, widths_px, identifiers):
    original = shared_data / "slides" / name
    mpp = 0.5 if "tcga" in name else None  # which states none
    copy = copy_of(original, tmp_path, mpp)
    assert all(each in original.read_bytes() and each not in copy.read_bytes() for each in identifiers)
    assert [page.imagewidth for page in pages(copy)] == widths_px
    assert_same_picture(original, copy, Box(1000, 1500, 1100, 600), mpp)
    with open_slide(original, mpp=mpp) as before, open_slide(copy) as after:
        assert sorted(after.stored_downsamples(0)) == sorted(before.stored_downsamples(0))
    with openslide.OpenSlide(original) as before, openslide.OpenSlide(copy) as after:
        assert after.level_dimensions == before.level_dimensions
        assert after.properties["openslide.vendor"] == before.properties["openslide.vendor"]
        for level in range(1, before.level_count):
            assert np.array_equal(*(each.read_region((999, 999), level, (200, 200)) for each in (before, after)))


def test_an_ndpi_beyond_4_gib(tmp_path, monkeypatch):
    copy_ndpi = containers.copy_ndpi

    class AfterAHole(io.FileIO):
        def write(self, content):
            length = super().write(content)
            if content == containers.NDPI_HEAD:
                self.seek(2**32 + 7)
            return length

    def copy_after_a_hole(layout, pixel_um, file, on_bytes):
        with AfterAHole(file.name, "w") as holed:
            copy_ndpi(layout, pixel_um, holed, on_bytes)

    monkeypatch.setattr("cytotriage.slides.deidentification.copy_ndpi", copy_after_a_hole)
    monkeypatch.setattr(containers, "CHUNK_BYTES", 101)  # so that markers straddle chunks
    original = marked_ndpi(tmp_path / "a.ndpi", start=2**32 + 5000)
    copy = copy_of(original, tmp_path)
    assert copy.stat().st_size > 2**32
    assert_same_picture(original, copy)
    for path in original, copy:
        path.unlink()
    entries = image_entries((8, 16), 12, 2**32 + 9, np.array([600, 2**32 + 5]))
    words = [np.frombuffer(entries[tag].value, "<u4").tolist() for tag in (Tag.MCU_STARTS, Tag.MCU_STARTS_HIGH)]
    assert words == [[600, 5], [0, 1]]


@pytest.mark.parametrize("build", [builders.ndpi, builders.svs])
def test_a_corrected_pixel_size_goes_into_the_copy(tmp_path, build):
    original = build(tmp_path / "a", picture(768, 448), mpp=5)
    with open_slide(copy_of(original, tmp_path, mpp=0.25)) as copy, open_slide(original, mpp=0.25) as slide:
        assert copy.info.mpp == pytest.approx(0.25)
        assert np.array_equal(read_all(copy, 64).pixels, read_all(slide, 64).pixels)


def test_an_ome_tiff_of_one_plane_becomes_a_plain_pyramid(tmp_path):
    original = ome_jpeg(tmp_path / "a.tiff", 1)
    copy = copy_of(original, tmp_path)
    assert (len(traces_in(original.read_bytes())), traces_in(copy.read_bytes())) == (1, [])
    assert [page.imagewidth for page in pages(copy)] == [512, 128]
    assert_same_picture(original, copy)


@pytest.mark.parametrize(
    ("coding", "colour_space"),
    [
        (
            (uid.JPEGBaseline8Bit, lambda tile: marked_jpeg(simplejpeg.encode_jpeg(tile, 85, "RGB", "420"))),
            "YBR_FULL_422",
        ),
        ((uid.JPEG2000, marked_jpeg_2000), "YBR_ICT"),
    ],
)
def test_a_dicom_series_becomes_an_svs(tmp_path, coding, colour_space):
    pixels, folder = picture(512, 512, grain_px=64), tmp_path / "series"
    paths = [builders.item(ICCProfile=marked_profile())]
    fields = {"coding": coding, "PhotometricInterpretation": colour_space, "PatientName": WORD, "BarcodeValue": WORD}
    builders.dicom(folder / "a", pixels, keep=max, OpticalPathSequence=paths, **fields)
    builders.dicom(folder / "b", builders.shrunk(pixels, 4), downsample=4, **fields)
    builders.dicom(folder / "c", picture(256, 128), ImageType=["ORIGINAL", "PRIMARY", "LABEL", "NONE"], **fields)
    copy = copy_of_series(folder, tmp_path)
    assert traces_in(copy.read_bytes()) == []
    assert [page.imagewidth for page in pages(copy)] == [512, 128]
    with open_slide(folder) as before, open_slide(copy) as after:
        assert (after.info.mpp, after.verify().absent) == (pytest.approx(before.info.mpp), (Box(0, 0, 128, 128),))
        assert np.array_equal(*(to_srgb(COLOURS, slide.info.icc_profile) for slide in (before, after)))
        assert all(np.array_equal(read_all(before, scale).pixels, read_all(after, scale).pixels) for scale in (1, 4))
        assert np.array_equal(read_all(before).pixels[128:], openslide_pixels(copy)[128:])


def test_a_real_dicom_series_gives_its_sources_pixels(shared_data, tmp_path):
    copy, box = copy_of_series(shared_data / "slides/dicom/CMU-1-Small-Region", tmp_path), Box(1000, 1500, 600, 600)
    source = shared_data / "slides/svs/cmu-1-small-region.svs"
    assert np.array_equal(openslide_pixels(copy, box), openslide_pixels(source, box))
    assert b"1.2.826" not in copy.read_bytes()


def copy_of_series(series, folder):
    with ExitStack() as files:
        write_deidentified_copy(open_files(sorted(series.iterdir()), files), folder / "copy.svs", None, lambda _: None)
    return folder / "copy.svs"


def ome_jpeg(path, planes):
    metadata = {"axes": "ZYXS", "PhysicalSizeX": 0.46, "PhysicalSizeY": 0.46, "Name": MARK.decode()}
    options, pixels = {"tile": (128, 128), "compression": "jpeg"}, np.stack([picture(512, 512)] * planes)
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(pixels, subifds=1, metadata=metadata, **options)
        file.write(pixels[:, ::4, ::4], subfiletype=1, **options)
    return path


def with_text_among_pixels(path, build):
    build(path, picture(512, 256))
    offset, length = builders.segment_range(path, 0)
    return builders.overwrite(path, offset + length // 2, MARK * 9)


def with_text_after_a_tiles_pixels(path):
    stream = simplejpeg.encode_jpeg(picture(128, 128), 85, "RGB", "444")
    layout = {"shape": (128, 128, 3), "dtype": "uint8", "tile": (128, 128), "subsampling": (1, 1)}
    tifffile.imwrite(
        path, iter([stream[:-2] + MARK * 2 + stream[-2:]]), compression="jpeg", **layout, **builders.PX_PER_CM
    )
    return path


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda path: builders.tiff(path, picture(128, 128), compression="lzw"), "TIFF compression LZW"),
        (lambda path: builders.vms(path, picture(128, 128)), "only OpenSlide reads"),
        (lambda path: builders.dicom(path, *[picture(128, 128)] * 2), "DICOM with several focal planes"),
        (lambda path: builders.dicom(path, picture(128, 128), SpecimenLabelInImage="YES"), "may show the label"),
        (lambda path: ome_jpeg(path, 2), "OME-TIFF with several focal planes"),
        (lambda path: builders.ndpi(path, picture(256, 64), centre_offset_nm=(-19_000_000, 0)), "may show the label"),
        (lambda path: builders.tiff(path, picture(57_000, 16), tile=(16, 4096), resolution=(1e4, 1e4)), "the label"),
        (lambda path: with_text_among_pixels(path, builders.ndpi), "not pixels"),
        (lambda path: with_text_among_pixels(path, builders.svs), "not pixels"),
        (with_text_after_a_tiles_pixels, "not pixels"),
    ],
)
def test_what_cannot_be_cleaned_is_refused_by_name(tmp_path, build, cause):
    with pytest.raises(RefusedError, match=cause):
        copy_of(build(tmp_path / "a"), tmp_path)


def test_other_formats_are_named():
    with pytest.raises(RefusedError, match="the format mirax"):
        suffix_for("mirax")
    with pytest.raises(RefusedError, match="wrapped as JP2"):
        deidentify_jpeg_2000(imagecodecs.jpeg2k_encode(COLOURS, codecformat="jp2"))


@pytest.mark.parametrize("kind", ["matrix", "mft1", "mft2", "mAB"])
def test_a_profile_keeps_its_colours_and_no_text(kind):
    profile = marked_profile(kind)
    shown, cleaned = to_srgb(COLOURS, profile), deidentify_profile(profile)
    assert traces_in(cleaned) == []
    assert np.array_equal(to_srgb(COLOURS, cleaned), shown)
    assert not np.array_equal(shown, COLOURS if kind == "matrix" else to_srgb(COLOURS, marked_profile()))


def test_a_profile_whose_colours_would_change_is_refused_and_a_useless_one_dropped():
    with pytest.raises(RefusedError, match="colour profile"):
        deidentify_profile(marked_profile("floating"))
    assert deidentify_profile(MARK * 20) is None


@given(st.sampled_from([*range(0xE1, 0xEE), 0xFE]), st.binary(max_size=300), st.booleans())
def test_no_comment_changes_a_cleaned_jpeg(marker, content, is_progressive):
    stream = cv2.imencode(".jpg", COLOURS, [cv2.IMWRITE_JPEG_PROGRESSIVE, int(is_progressive)])[1].tobytes()
    last_scan, note = stream.rindex(b"\xff\xda"), segment(marker, content)
    assert deidentify_jpeg(stream[:2] + note + stream[2:last_scan] + note + stream[last_scan:] + content) == stream


@given(st.booleans(), st.integers(0, 900), st.binary(min_size=1, max_size=4), st.integers(1, 2000))
def test_a_damaged_stream_raises_nothing_unforeseen(is_jpeg, position, damage, length):
    clean, stream = deidentify_jpeg_2000, marked_jpeg_2000(COLOURS)
    if is_jpeg:
        clean, stream = deidentify_jpeg, marked_jpeg(simplejpeg.encode_jpeg(COLOURS))
    try:
        cleaned = clean((stream[:position] + damage + stream[position + len(damage) :])[:length])
    except (ValueError, RefusedError):
        return
    assert clean(cleaned) == cleaned
