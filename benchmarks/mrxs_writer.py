"""Writes MRXS slides as a scanner lays them out, for the speed benchmark and the tests. OpenSlide reads them."""

import struct
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from cytotriage.slides import Box
from cytotriage.slides.writers.pyramid import encode_jpeg

_SLIDE_ID = "0123456789abcdef" * 2
_DATA_FILES, _PAGE_ENTRIES = 3, 50
_FILL = (255, 254, 253)
_FILTERS = 3


@dataclass(frozen=True)
class Scanner:
    image_px: tuple[int, int] = (256, 256)
    divisions: int = 4
    overlap_px: int = 48
    jitter_px: int = 8
    """How far the camera strays from its grid."""
    position_layer: str | None = "StitchingIntensityLayer"
    levels: int = 8
    first_level: int = 0
    """Above 0, the finest levels are dropped, as when a slide is saved at a lower resolution."""
    image_format: str = "JPEG"
    is_taken: Callable[[int, int], bool] = field(default=lambda column, row: True)


def write_mrxs(
    path: Path,
    planes: Mapping[float, Callable[[list[Box]], list[np.ndarray]]],
    size_px: tuple[int, int],
    mpp: float,
    scanner: Scanner = Scanner(),
    label: np.ndarray | None = None,
) -> Path:
    """`planes` gives, by depth, a function that photographs a row of boxes. They may reach past `size_px`."""
    photo_px = np.multiply(scanner.image_px, scanner.divisions)
    columns, rows = -(-np.array(size_px) // (photo_px - scanner.overlap_px))
    positions = np.dstack(np.meshgrid(range(columns), range(rows))) * (photo_px - scanner.overlap_px)
    if scanner.position_layer:
        positions += np.random.default_rng(0).integers(scanner.jitter_px + 1, size=positions.shape)
        positions -= positions % 2**scanner.first_level
    data = [bytearray(296) for _ in range(_DATA_FILES)]

    def store(content: bytes, number: int) -> tuple[int, int, int]:
        data[number].extend(content)
        return len(data[number]) - len(content), len(content), number

    pyramids = [_store_plane(photograph, positions, scanner, store) for photograph in planes.values()]
    # With several planes, the first value of the focus layer is the extended-focus image.
    pyramids = pyramids[:1] * (len(planes) > 1) + pyramids
    images = [entries for levels in pyramids for entries in levels + [[]] * (_FILTERS - 1) * len(levels)]
    others = {("Scan data layer", "ScanDataLayer_ScanMap"): b"map"}
    if label is not None:
        others["Scan data layer", "ScanDataLayer_SlideBarcode"] = encode_jpeg(label, 95)
    if scanner.position_layer:
        table = b"".join(struct.pack("<Bii", 1, *xy) for xy in positions.reshape(-1, 2) >> scanner.first_level)
        is_packed = scanner.position_layer == "StitchingIntensityLayer"
        others[scanner.position_layer, "default"] = zlib.compress(table) if is_packed else table
    index = _index(images, [[(0, 0, *store(content, 0))] for content in others.values()])
    (folder := path.with_suffix("")).mkdir(exist_ok=True)
    path.write_bytes(encode_jpeg(np.full((8, 8, 3), 200, np.uint8), 80))
    (folder / "Index.dat").write_bytes(index)
    for number, content in enumerate(data):
        (folder / f"Data{number:04}.dat").write_bytes(content)
    sections = _settings(scanner, (columns, rows), mpp, [*planes], [*others])
    lines = (
        line for name, keys in sections.items() for line in (f"[{name}]", *map("{0[0]}={0[1]}".format, keys.items()))
    )
    (folder / "Slidedat.ini").write_text("\n".join(lines) + "\n", encoding="utf-8-sig", newline="\r\n")
    return path


def _store_plane(photograph, positions, scanner: Scanner, store) -> list[list[tuple[int, ...]]]:
    """Returns each level's entries. The grid is made a row of images at a time, to bound the memory."""
    (width_px, height_px), divisions = scanner.image_px, scanner.divisions
    rows, columns = np.multiply(positions.shape[:2], divisions)
    taken = np.array([[scanner.is_taken(x // divisions, y // divisions) for x in range(columns)] for y in range(rows)])
    entries, waiting = ([[] for _ in range(scanner.levels)] for _ in range(2))

    def add(level: int, row: int, strip: np.ndarray) -> None:
        step, lacking_px = 2**level, (height_px - len(strip), -strip.shape[1] % width_px)
        strip = cv2.copyMakeBorder(strip, 0, lacking_px[0], 0, lacking_px[1], cv2.BORDER_CONSTANT, value=_FILL)
        for column in range(0, columns, step):
            if level >= scanner.first_level and taken[row : row + step, column : column + step].any():
                image = np.ascontiguousarray(strip[:, column // step * width_px :][:, :width_px])
                place = store(_encode(image, scanner.image_format), min(level, _DATA_FILES - 1))
                entries[level].append((row * columns + column, *place))
        if level + 1 < scanner.levels:
            waiting[level].append(cv2.resize(strip, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
            if len(waiting[level]) == 2 or row + step >= rows:
                add(level + 1, row - row % (2 * step), np.vstack(waiting[level]))
                waiting[level].clear()

    for row, in_row in enumerate(positions.tolist()):
        photos = photograph([Box(x, y, width_px * divisions, height_px * divisions) for x, y in in_row])
        band = np.hstack(
            [each if scanner.is_taken(x, row) else np.full_like(each, _FILL) for x, each in enumerate(photos)]
        )
        for part, strip in enumerate(np.split(band, divisions)):
            add(0, row * divisions + part, strip)
    return entries[scanner.first_level :]


def _encode(image: np.ndarray, image_format: str) -> bytes:
    if image_format == "JPEG":
        return encode_jpeg(image, 80, "422")
    return cv2.imencode(f".{image_format[:3]}", image[..., ::-1])[1].tobytes()


def _index(*tables: list[list[tuple[int, ...]]]) -> bytes:
    index = bytearray(f"01.02{_SLIDE_ID}".encode())
    roots = len(index)
    index += bytes(8)
    for number, records in enumerate(tables):
        struct.pack_into("<I", index, roots + 4 * number, table := len(index))
        index += bytes(4 * len(records))
        for record, entries in enumerate(records):
            link = table + 4 * record
            # Each list begins with an empty page.
            for page in [[], *(entries[at : at + _PAGE_ENTRIES] for at in range(0, len(entries), _PAGE_ENTRIES))]:
                struct.pack_into("<I", index, link, len(index))
                link = len(index) + 4
                index += struct.pack("<2I", len(page), 0) + np.array(page, "<u4").tobytes()
    return bytes(index)


def _settings(scanner: Scanner, photos, mpp: float, depths_um: list[float], others) -> dict[str, dict[str, object]]:
    zooms = [
        {
            "IMAGE_CONCAT_FACTOR": 1 if level > scanner.first_level else level,
            "IMAGE_FORMAT": scanner.image_format,
            "IMAGE_FILL_COLOR_BGR": int.from_bytes(_FILL, "little"),
            "DIGITIZER_WIDTH": scanner.image_px[0],
            "DIGITIZER_HEIGHT": scanner.image_px[1],
            **dict.fromkeys(("OVERLAP_X", "OVERLAP_Y"), scanner.overlap_px / 2**level),
            **dict.fromkeys(("MICROMETER_PER_PIXEL_X", "MICROMETER_PER_PIXEL_Y"), mpp * 2**level),
        }
        for level in range(scanner.first_level, scanner.levels)
    ]
    stack = {f"ZStackLevel_({z_um:+g})": {"OFFSET_IN_MICROMETERS": z_um} for z_um in depths_um if len(depths_um) > 1}
    layers = {
        "HIER": {
            "Slide zoom level": {f"ZoomLevel_{number}": zoom for number, zoom in enumerate(zooms)},
            "Slide filter level": {f"FilterLevel_{number}": {} for number in range(_FILTERS)},
            "Microscope focus level": {"ExtFocusLevel": {"OFFSET_IN_MICROMETERS": 0}} | stack,
        },
        "NONHIER": {},
    }
    for layer, value in others:
        layers["NONHIER"].setdefault(layer, {})[value] = {"BARCODE_IMAGE_TYPE": "JPEG"}
    sections = {
        "GENERAL": {
            "SLIDE_VERSION": "01.03",
            "SLIDE_ID": _SLIDE_ID,
            "SLIDE_NAME": "100% a slide",
            "IMAGENUMBER_X": photos[0] * scanner.divisions,
            "IMAGENUMBER_Y": photos[1] * scanner.divisions,
            "OBJECTIVE_MAGNIFICATION": 20,
            "CameraImageDivisionsPerSide": scanner.divisions,
        },
        "HIERARCHICAL": (listed := {"INDEXFILE": "Index.dat"}),
        "DATAFILE": {"FILE_COUNT": _DATA_FILES} | {f"FILE_{n}": f"Data{n:04}.dat" for n in range(_DATA_FILES)},
    }
    for kind, of_kind in layers.items():
        listed[f"{kind}_COUNT"] = len(of_kind)
        for number, (name, values) in enumerate(of_kind.items()):
            listed |= {f"{kind}_{number}_NAME": name, f"{kind}_{number}_COUNT": len(values)}
            for place, (value, section) in enumerate(values.items()):
                key = f"{kind}_{number}_VAL_{place}"
                listed |= {key: value, f"{key}_SECTION": f"{key}_SECTION"}
                sections[f"{key}_SECTION"] = section
    return sections
