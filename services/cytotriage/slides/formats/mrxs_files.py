"""Reads the container of an MRXS slide: Slidedat.ini, and the index that locates each record in the data files."""

import configparser
import struct
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from cytotriage.slides.formats.signatures import list_folder
from cytotriage.slides.limits import MAX_METADATA_BYTES, require_at_most
from cytotriage.slides.refusals import corrupt, truncated, unsupported
from cytotriage.slides.source import Integers, SlideBytes

_SETTINGS_NAME, _SETTINGS_MARK = "slidedat.ini", b"[GENERAL]"
_MAX_SETTINGS_BYTES = 1 << 20
_INDEX_VERSION = b"01.02"
_PAIR = struct.Struct("<2I")


class Layer(NamedTuple):
    """One of the lists in Slidedat.ini, such as that of the zoom levels."""

    name: str
    values: list[str]
    sections: list[str]


def list_files(path: Path) -> list[Path]:
    """Returns a slide's files: the .mrxs, which holds only a preview, and then those of the folder of its name."""
    folder = path.with_suffix("")
    others = [other for other in list_folder(folder) if other.is_file()] if folder.is_dir() else []
    if not any(other.name.lower() == _SETTINGS_NAME for other in others):
        raise corrupt("its folder of data files, or the Slidedat.ini in it, is missing")
    return [path, *others]


def find_settings(data: SlideBytes) -> int | None:
    """Returns which of the files is Slidedat.ini. None means that they are not an MRXS slide."""
    for file in reversed(range(1, len(data.starts))):
        if data.names:
            if PurePosixPath(data.names[file]).name.lower() == _SETTINGS_NAME:
                return file
        elif data.sizes[file] <= _MAX_SETTINGS_BYTES and _SETTINGS_MARK in data.read_at(data.starts[file], 16):
            return file
    return None


class MrxsFiles:
    def __init__(self, data: SlideBytes, settings_file: int) -> None:
        self.data = data
        self.settings = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False, allow_no_value=True)
        self.settings.read_string(self._read(settings_file, _MAX_SETTINGS_BYTES).decode("utf-8-sig", "replace"))
        listed, index_name = self.settings["DATAFILE"], self.settings["HIERARCHICAL"]["INDEXFILE"].lower()
        data_names = [listed[f"FILE_{number}"].lower() for number in range(int(listed["FILE_COUNT"]))]
        files = _files_by_name(data, [_SETTINGS_NAME, index_name, *data_names])
        if index_name not in files:
            raise truncated("its index file is missing")
        self._data_files = np.array([files.get(name, -1) for name in data_names])
        self._index = self._read(files[index_name], MAX_METADATA_BYTES)
        head = _INDEX_VERSION + self.settings["GENERAL"]["SLIDE_ID"].encode()
        if not self._index.startswith(head):
            raise corrupt("its index file is another slide's, or of an unknown version")
        self._images_table, self._others_table = _PAIR.unpack_from(self._index, len(head))

    def layers(self, kind: str) -> list[Layer]:
        """Returns the layers of images (`HIER`), or those of all other records (`NONHIER`)."""
        listed, layers = self.settings["HIERARCHICAL"], []
        for prefix in (f"{kind}_{number}" for number in range(int(listed[f"{kind}_COUNT"]))):
            require_at_most(count := int(listed[f"{prefix}_COUNT"]), len(listed), "values in one layer")
            keys = [f"{prefix}_VAL_{number}" for number in range(count)]
            values, sections = ([listed.get(key + suffix, "") for key in keys] for suffix in ("", "_SECTION"))
            layers.append(Layer(listed[f"{prefix}_NAME"], values, sections))
        return layers

    def images(self, record: int) -> tuple[Integers, Integers, Integers]:
        """Returns the number, offset and length of each image of one zoom level on one plane."""
        numbers, *places = self._entries(self._images_table, record, 4).T
        return numbers, *self._locate(*places)

    def read_other(self, layer_name: str, value: str | None = None) -> bytes | None:
        """Returns a record that is not part of the scan: the layer's first, unless `value` names one."""
        records = [(layer.name, each) for layer in self.layers("NONHIER") for each in layer.values]
        for record, (name, each) in enumerate(records):
            if name == layer_name and value in (None, each):
                offsets, lengths = self._locate(*self._entries(self._others_table, record, 5).T[2:])
                require_at_most(lengths[0], MAX_METADATA_BYTES, "bytes in one header field")
                return self.data.read_at(int(offsets[0]), int(lengths[0]))
        return None

    def _entries(self, table: int, record: int, fields: int) -> Integers:
        (first,) = struct.unpack_from("<I", self._index, table + 4 * record)
        pages = [np.empty(0, np.int64), *self._pages(first, fields)]
        return np.concatenate(pages).reshape(-1, fields)

    def _pages(self, position: int, fields: int) -> Iterator[Integers]:
        """Follows a linked list. A page is a count, the next page's position, and that many entries."""
        unread_bytes = len(self._index)
        while position:
            count, following = _PAIR.unpack_from(self._index, position)
            if (unread_bytes := unread_bytes - _PAIR.size - 4 * count * fields) < 0:
                raise corrupt("its index runs in a loop, or past its end")
            yield np.frombuffer(self._index, "<u4", count * fields, position + _PAIR.size).astype(np.int64)
            position = following

    def _locate(self, offsets: Integers, lengths: Integers, data_numbers: Integers) -> tuple[Integers, Integers]:
        files = self._data_files[data_numbers]
        if (files < 0).any():
            raise truncated("one of its data files is missing")
        if (offsets + lengths > np.array(self.data.sizes)[files]).any():
            raise truncated("one of its data files ends early")
        return np.array(self.data.starts)[files] + offsets, lengths

    def _read(self, file: int, max_bytes: int) -> bytes:
        require_at_most(self.data.sizes[file], max_bytes, "bytes in one header file")
        return self.data.read_at(self.data.starts[file], self.data.sizes[file])


def _files_by_name(data: SlideBytes, expected: list[str]) -> dict[str, int]:
    """Numbers the files after the .mrxs. Sources without names must be the expected ones, in the order of names."""
    if not data.names and len(expected) != len(data.starts) - 1:
        fix = "Give the sources as a mapping from their file names."
        raise unsupported("unnamed byte sources that are not the files which its Slidedat.ini lists", fix)
    names = [PurePosixPath(name).name.lower() for name in data.names[1:]] or sorted(expected)
    return {name: file for file, name in enumerate(names, 1)}
