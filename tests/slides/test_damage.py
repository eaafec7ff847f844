"""Damaged segments are found by `verify`, and masked by `read`."""

import numpy as np
import pytest

from cytotriage.slides import Box, open_slide, source
from tests.slides.builders import mask_of, ndpi, overwrite, picture, read_all, segment_range, svs, zero_segment

PIXELS = picture(8192, 512)
SEGMENT = 45
BOXES = {ndpi: Box(4096, 176, 4096, 8), svs: Box(3328, 256, 256, 256)}
# Where in the segment to write, given its length, and what.
DAMAGE = {
    "all-zeroed": lambda length: (0, bytes(length)),
    "zeroed-between-its-markers": lambda length: (length // 2, bytes(512)),
    "short-zeroed-run": lambda length: (length // 2, bytes(100)),
    "start-zeroed": lambda length: (0, bytes(200)),
    "end-marker-zeroed": lambda length: (length - 2, bytes(2)),
    "wrong-end-marker": lambda length: (length - 2, b"\xff\xd1"),
    "stray-marker": lambda length: (length // 2, b"\xff\xd3"),
    "erased-flash": lambda length: (length // 2, b"\xff" * 512),
    "foreign-bytes": lambda length: (length // 4, np.random.default_rng(0).bytes(length // 2)),
}


@pytest.fixture(scope="module", params=BOXES)
def whole(request, tmp_path_factory):
    path = request.param(tmp_path_factory.mktemp("whole") / f"a.{request.param.__name__}", PIXELS)
    with open_slide(path) as slide:
        return path, BOXES[request.param], read_all(slide).pixels


@pytest.fixture
def path(whole, tmp_path):
    copy = tmp_path / whole[0].name
    copy.write_bytes(whole[0].read_bytes())
    return copy


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_damage_is_narrowed_to_its_segment(whole, path, damage):
    _, box, expected = whole
    offset, length = segment_range(path, SEGMENT)
    position, data = damage(length)
    with open_slide(overwrite(path, offset + position, data)) as slide:
        assert slide.verify().damaged == (box,)
        region, halved = read_all(slide), read_all(slide, 2)
    assert np.array_equal(region.damaged, mask_of([box], expected.shape))
    assert np.array_equal(halved.damaged, region.damaged[::2, ::2])
    assert np.array_equal(region.pixels, np.where(region.damaged[..., None], 255, expected))


def test_segments_that_straddle_chunks_are_checked(whole, path, monkeypatch):
    offset, length = segment_range(path, SEGMENT)
    monkeypatch.setattr(source, "CHUNK_BYTES", offset + 10)
    with open_slide(overwrite(path, offset + length // 2, bytes(512))) as slide:
        assert slide.verify().damaged == (whole[1],)


@pytest.mark.parametrize("step_px", [1, 100, 256])
def test_checks_of_rows_add_up_to_that_of_the_whole(whole, path, step_px):
    with open_slide(zero_segment(path, SEGMENT)) as slide:
        parts = [slide.check(range(top, top + step_px)) for top in range(0, slide.info.height_px, step_px)]
    assert [box for part in parts for box in part.damaged] == [whole[1]]


def test_a_damaged_lower_level_is_masked_when_read(path):
    with open_slide(zero_segment(path, 1, page=1 if path.suffix == ".ndpi" else 2)) as slide:
        assert 0 < read_all(slide, 4).damaged.mean() <= 1 / 8
        assert read_all(slide).damaged is None
        assert not slide.is_whole()


def test_a_zeroed_quantisation_table_is_damage_to_all_that_share_it(path):
    table = path.read_bytes().index(b"\xff\xdb\x00\x43") + 5
    with open_slide(overwrite(path, table, bytes(64))) as slide:
        damaged = read_all(slide).damaged
        assert damaged.sum() == (damaged.size if path.suffix == ".ndpi" else 256 * 256)
        assert np.array_equal(mask_of(slide.verify().damaged, damaged.shape), damaged)


@pytest.mark.parametrize("write", BOXES)
def test_zeroed_runs_that_strict_decoding_accepts_are_found(tmp_path, write):
    path = write(tmp_path / f"a.{write.__name__}", picture(256, 64, grain_px=2))
    data, (offset, length) = path.read_bytes(), segment_range(path, 0)
    for position in np.linspace(offset + 700, offset + length - 40, 60, dtype=int):
        path.write_bytes(data)
        with open_slide(overwrite(path, position, bytes(32))) as slide:
            assert slide.verify().damaged
            assert read_all(slide).damaged is not None
