"""Byte sources, file names, and the search for slides."""

import errno
import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from cytotriage.common.errors import TransientError
from cytotriage.slides import Box, FileSource, find_slides, open_slide
from tests.slides.builders import cut, dicom, ndpi, picture, read_all, refusal, shrunk, svs, vms

PIXELS = picture(1024, 512)


class MemorySource:
    def __init__(self, path, fail_after=None, error=None):
        self.data = path.read_bytes()
        self.size = len(self.data)
        self.reads, self.fail_after, self.error = 0, fail_after, error

    def read_at(self, offset, length):
        assert 0 <= offset < offset + length <= self.size
        self.reads += 1
        if self.reads - 1 == self.fail_after:
            raise self.error
        return self.data[offset : offset + length]


@pytest.mark.parametrize("write", [ndpi, svs, dicom])
def test_a_nameless_source_is_read_in_few_requests(tmp_path, write):
    path = write(tmp_path / "a", PIXELS)
    source = MemorySource(path)
    with open_slide(source) as slide, open_slide(path) as local:
        assert slide.info == local.info
        assert source.reads < 30
        source.reads = 0
        assert np.array_equal(read_all(slide).pixels, read_all(local).pixels)
        slide.read([Box(100 * index, 50 * index, 60, 60) for index in range(8)])
        assert slide.verify().sha256 == hashlib.sha256(source.data).hexdigest()
        # One each: the image, the boxes, the checksum and the structure. In a pyramid, a patch of two levels as well.
        assert source.reads == (4 if write is dicom else 6)


@pytest.mark.parametrize("error", [OSError(errno.EIO, "lost", "Doe.ndpi"), TransientError("lost")])
@pytest.mark.parametrize("write", [ndpi, svs, dicom])
def test_a_failure_of_any_one_read_is_transient(tmp_path, write, error):
    def use(source):
        with open_slide(source) as slide:
            read_all(slide)
            slide.verify()
        return source.reads

    path = write(tmp_path / "a", PIXELS)
    for fail_after in range(use(MemorySource(path))):
        with pytest.raises(TransientError) as caught:
            use(MemorySource(path, fail_after, error))
        assert "Doe" not in str(caught.value)


def test_a_file_that_shrinks_while_open_is_transient(tmp_path):
    with open_slide(ndpi(tmp_path / "a.ndpi", PIXELS)) as slide:
        cut(tmp_path / "a.ndpi", 5000)
        with pytest.raises(TransientError, match="changed"):
            read_all(slide)


@pytest.mark.slow
def test_threads_read_the_right_bytes_without_pread_as_on_windows(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "pread")
    content = ndpi(tmp_path / "a.ndpi", PIXELS).read_bytes()
    offsets = range(0, len(content) - 1000, 7)
    with closing(FileSource(tmp_path / "a.ndpi")) as source, ThreadPoolExecutor(8) as pool:
        pieces = list(pool.map(lambda offset: source.read_at(offset, 1000), offsets))
    assert pieces == [content[offset : offset + 1000] for offset in offsets]


def test_a_source_in_a_format_that_needs_a_path_is_refused(tmp_path):
    assert "local files" in refusal(MemorySource(vms(tmp_path / "a.vms", PIXELS))).message


@pytest.mark.parametrize("write", [ndpi, svs, dicom, vms])
def test_names_outside_ascii(tmp_path, write):
    folder = tmp_path / "é 宫颈 #1 100%"
    folder.mkdir()
    path = write(folder / f"é 宫颈 #2 %20.{write.__name__}", PIXELS)
    assert find_slides([tmp_path]) == [path]
    with open_slide(str(path)) as slide:
        assert slide.verify().damaged == ()


def test_folders_expand_to_one_path_a_slide(tmp_path):
    slides = ["a.NDPI", "b/c.mrxs", "b/d.vms", "b/e/f.Svs", "g.isyntax"]
    others = ["a.NDPI.ndpa", "._a.NDPI", "b/c/Data0000.dat", "b/d.jpg", ".trash/h.svs", "Thumbs.db", "@eaDir/i.tif"]
    for name in slides + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    dicom(tmp_path / "z/1.dcm", shrunk(PIXELS, 2), downsample=2)
    dicom(tmp_path / "z/2.DCM", PIXELS)
    dicom(tmp_path / "z/3", PIXELS, SeriesInstanceUID="1.2.4")
    (tmp_path / "z/4.dcm").touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert find_slides([tmp_path]) == [tmp_path / name for name in [*slides, "z/2.DCM", "z/3", "z/4.dcm"]]


def test_named_paths_are_kept_once_in_their_order(tmp_path):
    (tmp_path / "notes.txt").touch()
    (tmp_path / "empty").mkdir()
    named = [tmp_path / name for name in ("notes.txt", "missing.ndpi", "empty")]
    assert find_slides([*named, str(named[0])]) == named


def test_reading_an_ndpi_imports_no_other_formats_library(tmp_path):
    script = (
        "import sys; from cytotriage.slides import *; open_slide(*find_slides(sys.argv[1:])).verify();"
        "print({'openslide', 'pydicom', 'imagecodecs', 'PIL'} & set(sys.modules))"
    )
    ndpi(tmp_path / "a.ndpi", PIXELS)
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "set()\n"
