"""Writes Ventana's and Philips's TIFFs, tile by tile, so that the speed benchmark can write whole slides too."""

import math
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np
import simplejpeg
import tifffile

from tests.slides.builders import MPP, picture

WHITE_POINT = 235
LABEL = picture(96, 160, seed=9)


@dataclass(frozen=True)
class Glass:
    """What is scanned. `read(plane, x, y, width, height)` may reach past the edges."""

    width_px: int
    height_px: int
    read: Callable
    planes: int = 1

    @classmethod
    def of(cls, *planes):
        def read(plane, x, y, width, height):
            # Past the edges lies more of the glass that the first pixel shows.
            tile, part = np.tile(planes[plane][0, 0], (height, width, 1)), planes[plane][y : y + height, x : x + width]
            tile[: part.shape[0], : part.shape[1]] = part
            return tile

        return cls(planes[0].shape[1], planes[0].shape[0], read, len(planes))


@dataclass(frozen=True)
class Area:
    """A rectangle of camera images. Each list of overlaps is repeated along its axis."""

    glass: Glass
    across_px: tuple = (0,)
    down_px: tuple = (0,)
    origin: tuple = (0, 0)
    """Its first stored tile, as (column, row)."""
    stage_px: tuple = (0, 0)
    joint_changes: dict = field(default_factory=dict)
    """Other attributes for the joints that begin at a (column, row) and lead right."""

    def edges_px(self, tile_px):
        """Returns the left edge of each column of tiles on the glass, and the top edge of each row."""
        both = [0], [0]
        for edges, side, overlaps in zip(
            both, (self.glass.width_px, self.glass.height_px), (self.across_px, self.down_px), strict=True
        ):
            while edges[-1] + tile_px < side:
                edges.append(edges[-1] + tile_px - overlaps[(len(edges) - 1) % len(overlaps)])
        return both


def ventana(
    path,
    *areas,
    tile_px=128,
    levels=3,
    directions=("RIGHT", "UP"),
    mirrored=False,
    skip=lambda column, row, tile: False,
    fill_skipped=True,
    quality=90,
    listed=slice(None),
    **scanner,
):
    """Writes a BIF, or without `directions` a stitched TIFF. `listed` chooses the areas that its header lists."""
    edges = [area.edges_px(tile_px) for area in areas]
    places = {
        (area.origin[0] + column, area.origin[1] + row): (area.glass, x, y)
        for area, (lefts, tops) in zip(areas, edges, strict=True)
        for row, y in enumerate(tops)
        for column, x in enumerate(lefts)
    }
    columns, rows = np.max(list(places), axis=0) + 1
    skipped = set()

    def tile_at(plane, column, row):
        glass, x, y = places.get((column, row), (None, 0, 0))
        tile = glass.read(plane, x, y, tile_px, tile_px) if glass else None
        if tile is None or skip(column, row, tile):
            skipped.add((column, row))
            return None if fill_skipped else tile
        return tile

    planes = range(areas[0].glass.planes)
    pyramids = [
        _pyramid(lambda *place, z=z: tile_at(z, *place), columns, rows, tile_px, levels, quality, WHITE_POINT)
        for z in planes
    ]
    for pyramid in pyramids:
        pyramid[0] |= dict.fromkeys(skipped, b"")
    scanner = {"ScannerModel": "VENTANA DP 200", "Magnification": 20, "ScanRes": MPP, "Z-layers": len(planes)} | scanner
    stitching = directions and _stitching([*zip(areas, edges, strict=True)][listed], tile_px, directions, mirrored)
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        header = f"<Metadata>{_element('iScan', scanner)}</Metadata>"
        writer.write(LABEL, description="Label_Image", extratags=_xmp(header), metadata=None)
        writer.write(LABEL[..., 0], description="Probability_Image", compression="lzw", metadata=None)
        for level in range(levels):
            size_px = [math.ceil(count * tile_px / 2**level) for count in (columns, rows)]
            _write_level(
                writer,
                [pyramid[level] for pyramid in pyramids],
                size_px,
                tile_px,
                description=f"level={level} mag={20 / 2**level:g} quality={quality}",
                extratags=_xmp(stitching) if stitching and not level else [],
            )
    return path


def _stitching(areas, tile_px, directions, mirrored):
    infos = origins = ""
    for index, (area, (lefts, tops)) in enumerate(areas):
        columns, rows = len(lefts), len(tops)
        numbers = np.arange(1, rows * columns + 1).reshape(rows, columns)
        numbers[1::2] = numbers[1::2, ::-1].copy()
        numbers = numbers[::-1, :: -1 if mirrored else 1]
        joints = []
        for row, column in np.ndindex(rows, columns):
            joint = {"FlagJoined": 1, "Confidence": 100, "Tile1": numbers[row, column], "OverlapX": 0, "OverlapY": 0}
            if column + 1 < columns:
                right = {"Tile2": numbers[row, column + 1], "OverlapX": lefts[column] + tile_px - lefts[column + 1]}
                joints.append(joint | right | {"Direction": directions[0]} | area.joint_changes.get((column, row), {}))
            if row:
                above = {"Tile2": numbers[row - 1, column], "OverlapY": tops[row - 1] + tile_px - tops[row]}
                joints.append(joint | above | {"Direction": directions[1]})
        info = {"AOIScanned": 1, "AOIIndex": index, "Width": tile_px, "Height": tile_px, "NumRows": rows}
        info |= {"NumCols": columns, "Pos-X": area.stage_px[0], "Pos-Y": area.stage_px[1]}
        infos += _element("ImageInfo", info, "".join(_element("TileJointInfo", joint) for joint in joints))
        origins += _element(f"AOI{index}", {"OriginX": area.origin[0] * tile_px, "OriginY": area.origin[1] * tile_px})
    return (
        f'<EncodeInfo Ver="2"><SlideStitchInfo>{infos}</SlideStitchInfo><AoiOrigin>{origins}</AoiOrigin></EncodeInfo>'
    )


def philips(
    path,
    glass,
    *,
    tile_px=128,
    levels=3,
    skip=lambda column, row, tile: False,
    quality=90,
    barcode="",
    label="xml",
    scans=1,
    described_levels=None,
):
    """`label` says where the label's photograph is stored: "xml", "directory" or None."""

    def attribute(name, content):
        return f'<Attribute Name="{name}">{content}</Attribute>'

    def spacing(level):
        return attribute("DICOM_PIXEL_SPACING", '"{0:.9f}" "{0:.9f}"'.format(MPP * 2**level / 1000))

    def image(kind, content):
        return f'<DataObject ObjectType="DPScannedImage">{attribute("PIM_DP_IMAGE_TYPE", kind)}{content}</DataObject>'

    def tile_at(column, row):
        tile = glass.read(0, column * tile_px, row * tile_px, tile_px, tile_px)
        return None if skip(column, row, tile) else tile

    described = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{spacing(level)}</DataObject>'
        for level in range(described_levels or levels)
    )
    images = scans * image(
        "WSI", spacing(0) + attribute("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", f"<Array>{described}</Array>")
    )
    if label == "xml":
        images += image(
            "LABELIMAGE", attribute("PIM_DP_IMAGE_DATA", b64encode(simplejpeg.encode_jpeg(LABEL, 98)).decode())
        )
    header = attribute("PIM_DP_UFS_BARCODE", b64encode(barcode.encode()).decode())
    header += attribute("PIM_DP_SCANNED_IMAGES", f"<Array>{images}</Array>")
    columns, rows = math.ceil(glass.width_px / tile_px), math.ceil(glass.height_px / tile_px)
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for level, tiles in enumerate(_pyramid(tile_at, columns, rows, tile_px, levels, quality, 255)):
            description = f"level={level}" if level else f'<DataObject ObjectType="DPUfsImport">{header}</DataObject>'
            size_px = [math.ceil(count / 2**level) * tile_px for count in (columns, rows)]
            _write_level(
                writer,
                [tiles],
                size_px,
                tile_px,
                description=description,
                software="Philips DP v1.0",
                subfiletype=int(level > 0),
            )
        if label == "directory":
            writer.write(LABEL, description="Label", metadata=None)
    return path


def _pyramid(tile_at, columns, rows, tile_px, levels, quality, fill):
    """Returns each level's JPEG tiles by (column, row). A tile is empty where `tile_at` gives None for all of it."""
    coded = [{} for _ in range(levels)]

    def build(level, column, row):
        if column << level >= columns or row << level >= rows:
            return None
        if level:
            parts = [build(level - 1, 2 * column + x, 2 * row + y) for y in range(2) for x in range(2)]
            blank = np.full((tile_px, tile_px, 3), fill, np.uint8)
            filled = [blank if part is None else part for part in parts]
            tile = cv2.resize(
                np.vstack([np.hstack(filled[:2]), np.hstack(filled[2:])]),
                (tile_px, tile_px),
                interpolation=cv2.INTER_AREA,
            )
            tile = None if all(part is None for part in parts) else tile
        else:
            tile = tile_at(column, row)
        coded[level][column, row] = (
            b"" if tile is None else simplejpeg.encode_jpeg(np.ascontiguousarray(tile), quality, "RGB", "420")
        )
        return tile

    for row, column in np.ndindex(math.ceil(rows / 2 ** (levels - 1)), math.ceil(columns / 2 ** (levels - 1))):
        build(levels - 1, column, row)
    return coded


def _write_level(writer, planes, size_px, tile_px, **options):
    tiles = (plane[place] for plane in planes for place in sorted(plane, key=lambda place: place[::-1]))
    shape, tile = (size_px[1], size_px[0], 3), (tile_px, tile_px)
    if len(planes) > 1:
        shape, tile, options = (len(planes), *shape), (1, *tile), options | {"volumetric": True}
    writer.write(
        tiles, shape=shape, dtype="u1", tile=tile, compression="jpeg", photometric="rgb", metadata=None, **options
    )


def _element(name, attributes, content=""):
    return "<{0} {1}>{2}</{0}>".format(name, " ".join(f'{key}="{value}"' for key, value in attributes.items()), content)


def _xmp(text):
    return [(700, "B", len(text) + 1, text.encode() + b"\0", True)]
