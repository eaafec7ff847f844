"""MRXS, with OpenSlide as the reference for sizes, bounds and pixels."""

import hashlib
import shutil
import struct
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import openslide
import pytest

from benchmarks.mrxs_writer import Scanner, write_mrxs
from cytotriage.slides import Box, open_slide
from cytotriage.slides.source import FileSource
from tests.slides.builders import MPP, difference, mask_of, overwrite, picture, read_all, refusal

SMALL = Scanner(image_px=(80, 64), divisions=2, overlap_px=16, jitter_px=5, levels=5)
SIZE_PX = 700, 540


def camera(seed=0, *, flickers=False):
    """If it flickers, each photo has a brightness of its own, which shows which of two lies on top."""
    glass = picture(1024, 1024, seed, grain_px=48)
    return lambda boxes: [glass[y : y + h, x : x + w] | flickers * ((x + y) % 8) for x, y, w, h in boxes]


def mrxs(folder, planes=None, label=None, **options):
    return write_mrxs(folder / "a.mrxs", planes or {0: camera()}, SIZE_PX, MPP, replace(SMALL, **options), label)


def edit_settings(path, old, new):
    settings = path.with_suffix("") / "Slidedat.ini"
    assert old in settings.read_bytes()
    settings.write_bytes(settings.read_bytes().replace(old, new))


def in_the_middle(column, row):
    return column > 0 and row > 0 and (column, row) != (2, 2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"position_layer": "VIMSLIDE_POSITION_BUFFER", "divisions": 1, "is_taken": in_the_middle},
        {"is_taken": in_the_middle, "image_format": "PNG"},
        {"position_layer": None, "image_format": "BMP24"},
        {"position_layer": None, "overlap_px": 0, "is_taken": in_the_middle},
        {"first_level": 1, "overlap_px": 32, "is_taken": in_the_middle},
        {"first_level": 1, "divisions": 1},
    ],
    ids=["usual", "old", "png", "bmp", "exported", "saved-at-half", "photos-joined"],
)
def test_sizes_bounds_and_pixels_are_openslides(tmp_path, options):
    path = mrxs(tmp_path, {0: camera(flickers=True)}, **options)
    with open_slide(path) as slide, openslide.OpenSlide(path) as reference:
        info, stated = slide.info, reference.properties
        assert (info.format, info.width_px, info.height_px) == ("mirax", *reference.dimensions)
        assert (info.mpp, info.planes_present) == (float(stated["openslide.mpp-x"]), 1)
        whole = Box(0, 0, *reference.dimensions)._asdict()
        x, y, width, height = (int(stated.get(f"openslide.bounds-{name}", value)) for name, value in whole.items())
        assert info.bounds == (x, y, min(width, info.width_px - x), min(height, info.height_px - y))
        full, expected = read_all(slide), np.asarray(reference.read_region((0, 0), 0, reference.dimensions))
        is_scanned = expected[..., 3] > 0
        assert np.array_equal(full.pixels[is_scanned], expected[is_scanned, :3])
        assert np.array_equal(~is_scanned, np.zeros_like(is_scanned) if full.unscanned is None else full.unscanned)
        assert (full.pixels[~is_scanned] == [*bytes.fromhex(stated["openslide.background-color"])]).all()
        # OpenSlide puts a lower level's photos between pixels, and this reader on the nearest.
        half, expected = read_all(slide, 2), np.asarray(reference.read_region((0, 0), 1, reference.level_dimensions[1]))
        is_scanned = expected[..., 3] == 255
        errors = [
            difference(np.roll(half.pixels, shift, (0, 1))[is_scanned], expected[is_scanned, :3])
            for shift in ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0))
        ]
        assert errors[0] == min(errors) < 3
        assert slide.verify().damaged == ()
        assert slide.is_whole()


def test_every_plane_of_a_stack_is_read(tmp_path):
    cameras = {z_um: camera(seed) for seed, z_um in enumerate((1.5, 0, -1.5))}
    with open_slide(mrxs(tmp_path, cameras, image_format="PNG")) as slide:
        assert (slide.info.planes_z_um, slide.info.planes_present) == ((-1.5, 0, 1.5), 3)
        for plane, z_um in enumerate(slide.info.planes_z_um):
            (region,) = slide.read([box := Box(20, 20, 600, 400)], plane=plane)
            assert np.array_equal(region.pixels, cameras[z_um]([box])[0])


def test_planes_that_cannot_be_told_apart_are_counted_as_unread(tmp_path):
    path = mrxs(tmp_path, {0: camera(), 2: camera(1)})
    edit_settings(path, b"MICROMETERS=2", b"MICROMETERS=0")
    with open_slide(path) as slide:
        assert (slide.info.planes_z_um, slide.info.planes_present) == ((0,), 3)


def test_byte_sources_give_the_same_slide(tmp_path):
    label = picture(96, 64, grain_px=48)
    with open_slide(path := mrxs(tmp_path, label=label)) as slide, ExitStack() as files:
        sources = {f"x/{file.name}": files.enter_context(closing(FileSource(file))) for file in slide.paths}
        assert [*sources][:2] == ["x/a.mrxs", "x/Data0000.dat"]
        assert slide.checksum() == hashlib.sha256(b"".join(file.read_bytes() for file in slide.paths)).hexdigest()
        with_stray = {"a.mrxs": sources["x/a.mrxs"], "Backup.txt": sources["x/Index.dat"]} | sources
        for given in sources, [*sources.values()], with_stray:
            with open_slide(given) as remote:
                assert (remote.info, remote.paths) == (slide.info, ())
                assert np.array_equal(read_all(remote).pixels, read_all(slide).pixels)
                assert difference(remote.label_picture(), label) < 2
        assert "mapping" in refusal([*with_stray.values()]).message
    with open_slide(mrxs(path.parent)) as unlabelled:
        assert unlabelled.label_picture() is None


def test_damage_is_placed_where_its_pixels_are_and_is_found_by_the_bands_that_are_analysed(tmp_path):
    path = mrxs(tmp_path, is_taken=lambda column, row: row < 2, jitter_px=0)
    data = tmp_path / "a/Data0000.dat"
    overwrite(data, data.read_bytes().rindex(b"\xff\xda") + 20, bytes(64))
    with open_slide(path) as slide:
        damaged, region = slide.check(range(slide.info.bounds.height)).damaged, read_all(slide)
        assert not slide.is_whole()
    assert damaged == (Box(656, 176, 80, 64),)
    assert np.array_equal(region.damaged, mask_of(damaged, region.pixels.shape))


def test_photos_that_the_index_lost_stay_on_the_lower_levels(tmp_path):
    path = mrxs(tmp_path, position_layer=None)
    with open_slide(path) as slide:
        bounds, coarse = slide.info.bounds, read_all(slide, 4).pixels
    index = tmp_path / "a/Index.dat"
    overwrite(index, index.read_bytes().index(struct.pack("<I", 50), 45 + 60 + 8) + 4, bytes(4))
    with open_slide(path) as slide:
        assert slide.info.bounds == bounds
        assert np.array_equal(read_all(slide, 4).pixels, coarse)
        assert mask_of(slide.verify().absent, (540, 700))[400:].all()


@pytest.mark.parametrize("spoiled", [bytes(90), b"\x7f"], ids=["zeroed", "off-the-image"])
def test_photos_whose_positions_are_spoiled_are_not_left_out_in_silence(tmp_path, spoiled):
    path = mrxs(tmp_path, position_layer="VIMSLIDE_POSITION_BUFFER")
    data = tmp_path / "a/Data0000.dat"
    overwrite(data, data.stat().st_size - len(spoiled), spoiled)
    assert (refusal(path).reason, "lacks photos" in refusal(path).message) == ("corrupt", True)


def loop_the_index(folder):
    index = (folder / "Index.dat").read_bytes()
    (first,) = struct.unpack_from("<I", index, 45)
    overwrite(folder / "Index.dat", first + 4, struct.pack("<I", first))


@pytest.mark.parametrize(
    ("spoil", "reason", "cause"),
    [
        (shutil.rmtree, "corrupt", "folder"),
        (lambda folder: (folder / "Data0001.dat").unlink(), "truncated", "data files is missing"),
        (lambda folder: (folder / "Data0001.dat").write_bytes(bytes(999)), "truncated", "ends early"),
        (lambda folder: (folder / "Index.dat").unlink(), "truncated", "index file"),
        (loop_the_index, "corrupt", "loop"),
        (lambda folder: edit_settings(folder, b"SLIDE_ID=0", b"SLIDE_ID=1"), "corrupt", "another slide's"),
        (lambda folder: edit_settings(folder, b"FORMAT=JPEG", b"FORMAT=JPEGXR"), "unsupported", "JPEG XR"),
        (lambda folder: edit_settings(folder, b"NUMBER_X=10", b"NUMBER_X=10000000"), "too_large", "tiles"),
        (lambda folder: edit_settings(folder, b"NUMBER_Y=10", b"NUMBER_Y=12"), "corrupt", "positions"),
        (lambda folder: edit_settings(folder, b"PIXEL_X=0.46", b"PIXEL_X=0"), "missing_mpp", "--mpp"),
    ],
)
def test_a_spoiled_slide_is_refused_with_the_cause(tmp_path, spoil, reason, cause):
    path = mrxs(tmp_path)
    spoil(tmp_path / "a")
    assert (refusal(path).reason, cause in refusal(path).message) == (reason, True)
