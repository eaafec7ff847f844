"""The photograph of the glass's label."""

import cv2
import numpy as np
import openslide
import pytest
import tifffile

from cytotriage import SlideSpec, simulate
from cytotriage.common.errors import TransientError
from cytotriage.slides import open_slide, photographs
from cytotriage.slides.simulator.label import draw_label
from tests.slides.builders import dicom, difference, ndpi, pages, picture, shrunk, svs, tiff, vms, zero_segment

PIXELS, LABEL, GLASS = picture(512, 512), picture(256, 128, seed=1), picture(1152, 384, seed=2)
LABEL_END = np.rot90(GLASS[:, :346], -1).copy()


def picture_of(path):
    with open_slide(path, mpp=0.5) as slide:
        return slide.label_picture()


def aperio(path, *images, name="Aperio Image Library"):
    """Each image is its pixels, the second line of its description, and its subfile type."""
    with tifffile.TiffWriter(path) as writer:
        writer.write(PIXELS, tile=(128, 128), description=f"{name}\r\n512x512|Title = label", metadata=None)
        for pixels, line, subfile_type in [(shrunk(PIXELS, 4), "512x512 -> 128x128", 1), *images]:
            options = {"compression": "lzw", "rowsperstrip": 16, "metadata": None}
            writer.write(pixels, description=f"{name}\r\n{line}", subfiletype=subfile_type, **options)
    return path


def dicom_with(folder, **kinds):
    for kind, pixels in kinds.items():
        dicom(folder / f"{kind}.dcm", pixels, ImageType=["ORIGINAL", "PRIMARY", kind, "NONE"])
    return dicom(folder / "scan.dcm", PIXELS)


def test_the_label_end_of_a_hamamatsu_macro_is_turned_upright(tmp_path):
    assert difference(picture_of(ndpi(tmp_path / "a.ndpi", PIXELS, macro=GLASS)), LABEL_END) < 3
    assert difference(picture_of(ndpi(tmp_path / "square.ndpi", PIXELS, macro=PIXELS)), PIXELS) < 3


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        ([(GLASS[:, :1024], "macro 1024x384", 0), (LABEL, "label 256x128", 0)], LABEL),
        ([(GLASS[:, :1024], "", 9), (LABEL, "", 1)], LABEL),
        ([(GLASS[:, :1024], "macro 1024x384", 9)], GLASS[:, :1024]),
    ],
)
def test_aperio_gives_its_label_or_else_its_macro(tmp_path, monkeypatch, images, expected):
    monkeypatch.setattr(f"{__name__}.PIXELS", picture(1024, 1024))
    assert np.array_equal(picture_of(aperio(tmp_path / "a.svs", *images)), expected)


def test_dicom_gives_its_label_or_else_its_overview(tmp_path):
    overview = picture(384, 128, seed=3)
    assert difference(picture_of(dicom_with(tmp_path / "both", OVERVIEW=overview, LABEL=LABEL)), LABEL) < 4
    assert difference(picture_of(dicom_with(tmp_path / "one", OVERVIEW=overview)), overview) < 4


def test_through_openslide(tmp_path):
    path = vms(tmp_path / "a.vms", PIXELS)
    assert picture_of(path) is None
    cv2.imwrite(str(tmp_path / "macro.jpg"), GLASS[..., ::-1])
    path.write_text(path.read_text() + "MacroImage=macro.jpg\n")
    assert difference(picture_of(path), LABEL_END) < 4
    (tmp_path / "macro.jpg").write_bytes((tmp_path / "macro.jpg").read_bytes()[:5000])
    assert picture_of(path) is None


def test_a_file_without_one(tmp_path):
    paths = ndpi(tmp_path / "a.ndpi", PIXELS), aperio(tmp_path / "a.svs"), tiff(tmp_path / "a.tif", PIXELS)
    assert [picture_of(path) for path in (*paths, dicom_with(tmp_path / "series"))] == [None] * 4


def test_a_damaged_label_is_none_and_no_fault_of_the_slide(tmp_path):
    for path in ndpi(tmp_path / "a.ndpi", PIXELS, macro=GLASS), svs(tmp_path / "a.svs", PIXELS, label=LABEL):
        with open_slide(zero_segment(path, 0, page=-1)) as slide:
            assert slide.label_picture() is None
            assert slide.is_whole()


def test_a_large_label_is_shrunk_and_a_huge_one_is_not_read(tmp_path, monkeypatch):
    path = svs(tmp_path / "a.svs", PIXELS, label=picture(2048, 512))
    assert difference(picture_of(path), shrunk(picture(2048, 512), 2)) < 1
    monkeypatch.setattr(photographs, "MAX_LABEL_PIXELS", 1_000_000)
    assert picture_of(path) is None


def test_it_is_read_only_on_demand_and_an_outage_is_not_taken_for_damage(tmp_path):
    path = ndpi(tmp_path / "a.ndpi", PIXELS, macro=GLASS)
    content, macro_offset = path.read_bytes(), pages(path)[-1].dataoffsets[0]

    class MacroOutOfReach:
        size = len(content)

        def read_at(self, offset, length):
            if offset <= macro_offset < offset + length:
                raise OSError(5, "gone")
            return content[offset : offset + length]

    with open_slide(MacroOutOfReach()) as slide, pytest.raises(TransientError):
        slide.label_picture()


@pytest.mark.parametrize(("suffix", "name"), [(".ndpi", "macro"), (".svs", "label")])
def test_the_simulator_draws_a_label_only_if_it_is_given_one(tmp_path, suffix, name):
    spec = SlideSpec(diameter_mm=0.2, barcode="C26-1", label="Zoë Doe\n" + "long " * 50)
    simulate(path := tmp_path / f"a{suffix}", spec)
    assert difference(picture_of(path), draw_label(spec)) < 2
    assert difference(draw_label(spec), draw_label(SlideSpec(barcode="C26-2"))) > 5
    with openslide.OpenSlide(path) as reference:
        assert name in reference.associated_images
    simulate(path, SlideSpec(diameter_mm=0.2))
    assert picture_of(path) is None


def test_real_labels_agree_with_openslide(shared_data):
    hamamatsu, aperio = (
        shared_data / "slides" / name for name in ("ndpi/test3-DAPI-2-(387).ndpi", "svs/cmu-1-small-region.svs")
    )
    with openslide.OpenSlide(hamamatsu) as reference:
        macro = np.array(reference.associated_images["macro"].convert("RGB"))
    assert difference(picture_of(hamamatsu), np.rot90(macro[:, :356], -1).copy()) < 0.5
    with openslide.OpenSlide(aperio) as reference:
        assert np.array_equal(picture_of(aperio), reference.associated_images["label"].convert("RGB"))
    # Its converter kept only the label's first seven rows.
    assert picture_of(shared_data / "slides/dicom/CMU-1-Small-Region") is None
