import numpy as np
import openslide
import pytest
import tifffile

from cytotriage.slides.writers import write_ndpi, write_svs
from tests.slides.builders import MPP, difference, ndpi, openslide_pixels, pages, picture, shrunk, svs


@pytest.mark.parametrize(
    ("write", "name", "vendor", "size"),
    [
        (ndpi, "a.ndpi", "hamamatsu", (8192, 512)),
        (ndpi, "a.ndpi", "hamamatsu", (4352, 320)),
        (svs, "a.svs", "aperio", (1280, 1088)),
    ],
)
def test_openslide_reads_every_level_back(tmp_path, write, name, vendor, size):
    pixels = picture(*size, grain_px=256)
    path = write(tmp_path / name, pixels)
    with openslide.OpenSlide(path) as slide:
        assert slide.properties["openslide.vendor"] == vendor
        assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(MPP)
    for downsample, tolerance in (1, 1), (4, 2), (16, 4), (64, 12):
        assert difference(openslide_pixels(path, downsample=downsample), shrunk(pixels, downsample)) < tolerance


def test_tifffile_sees_a_scanners_ndpi(tmp_path):
    planes = [picture(8192, 512, seed, grain_px=64) for seed in range(2)]
    path = ndpi(tmp_path / "a.ndpi", *planes, planes_z_um=(-1.5, 0), reference="ab", macro=picture(150, 50))
    found = pages(path)
    assert [page.tile for page in found] == [(8, width) for width in (4096, 1024, 256, 64) for _ in planes] + [None]
    assert [page.tags[65424].value for page in found[:2]] == [-1500, 0]
    assert [page.tags[65421].value for page in found[::2]] == [20, 5, 1.25, 0.3125, -1]
    with tifffile.TiffFile(path) as file:
        assert {page.tags[65427].value for page in file.pages} == {"ab"}
    assert difference(tifffile.imread(path, key=1), planes[1]) < 1


@pytest.mark.parametrize("write", [write_ndpi, write_svs])
def test_progress_rises_to_one_and_a_failure_leaves_no_file(tmp_path, write):
    def render(plane, y, rows):
        return np.zeros((rows, 256, 3), np.uint8)

    with pytest.raises(ValueError, match="render gave"):
        write(tmp_path / "a", render, width_px=512, height_px=1024, mpp=MPP)
    assert not list(tmp_path.iterdir())
    fractions = []
    write(tmp_path / "a", render, width_px=256, height_px=1024, mpp=MPP, progress=fractions.append)
    assert fractions == [0.25, 0.5, 0.75, 1]
