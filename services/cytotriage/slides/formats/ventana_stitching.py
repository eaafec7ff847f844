"""Finds where each tile of a Ventana BIF belongs, from the joints that its `EncodeInfo` lists.

A scan has areas, each a rectangle of the stored tiles. An area's tiles are numbered from 1 along a snake, which starts
at the lower left. A joint names two neighbours and their overlap. Its `Direction` adds nothing to their numbers.
"""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.common.errors import RefusedError
from cytotriage.slides.decoding.grid import Block
from cytotriage.slides.decoding.mosaic_level import Pieces
from cytotriage.slides.decoding.segment_level import SegmentLevel
from cytotriage.slides.refusals import unsupported
from cytotriage.slides.slide import Box

_MAX_OVERLAP_SHARE = 0.5
_CERTAIN = 100
_TESTED_JOINTS = 6
_MIRROR_IF_MISMATCH_UNDER = 0.8  # as a share of the mismatch in the documented order


class _Joints(NamedTuple):
    """The joints between the neighbours along one axis. Each array has a row for each line of tiles on that axis."""

    overlaps_px: Floats
    confidences: Floats
    """Zero where the scanner measured no overlap."""


class _Area(NamedTuple):
    tiles: Block
    stage_px: tuple[float, float]
    """Its lower left corner on the scanner's stage, where y points up."""
    joints: tuple[_Joints, _Joints]
    """Across, and down."""


def unknown_layout(feature: str) -> RefusedError:
    return unsupported(f"a Ventana layout with {feature}", "Export it as TIFF or DICOM from the scanner's software.")


def list_areas(stitching: ElementTree.Element) -> list[tuple[ElementTree.Element, ElementTree.Element]]:
    """Returns the `ImageInfo` and the origin of each area that was scanned."""
    areas, origins = list(stitching.iter("ImageInfo")), stitching.findall(".//AoiOrigin/*")
    if not areas or len(areas) != len(origins):
        raise unknown_layout("areas that have no origin")
    return [(area, origin) for area, origin in zip(areas, origins, strict=True) if int(area.get("AOIScanned", 1))]


def place_tiles(stitching: ElementTree.Element, full: SegmentLevel, *, is_dp_series: bool) -> Pieces:
    listed = list_areas(stitching)
    # Each area costs memory by its size, so a short list of areas that repeat the same tiles could fill it.
    if sum(abs(int(area.attrib["NumRows"]) * int(area.attrib["NumCols"])) for area, _ in listed) > full.grid.count:
        raise unknown_layout("areas that have more tiles than it stores")
    areas = [_read_area(area, origin, full) for area, origin in listed]
    if not areas:
        raise unknown_layout("no scanned area")
    tile_px = np.array([full.grid.segment_width_px, full.grid.segment_height_px])
    sources = [(_places(area) + np.array([area.tiles.column, area.tiles.row])) * tile_px for area in areas]
    is_exact = is_dp_series or all((joints.confidences == _CERTAIN).all() for area in areas for joints in area.joints)
    pitch_px = tile_px if is_exact else tile_px - _mean_overlaps_px(areas)
    within = [_places(area) * pitch_px - (_summed_overlaps_px(area, full) if is_exact else 0) for area in areas]
    corners = [stored[0, 0] for stored in sources] if is_dp_series else _corners_on_the_stage(areas, within)
    targets = [corner + places for corner, places in zip(corners, within, strict=True)]
    _require_in_view(targets, tile_px)
    sources_px, targets_px = (np.concatenate([area.reshape(-1, 2) for area in each]) for each in (sources, targets))
    pieces = Pieces(sources_px, targets_px, np.broadcast_to(tile_px, sources_px.shape))
    if not pieces.leave_only_blanks(full):
        raise unknown_layout("pixels outside the areas that it lists")
    return pieces


def _read_area(area: ElementTree.Element, origin: ElementTree.Element, full: SegmentLevel) -> _Area:
    grid, rows, columns = full.grid, int(area.attrib["NumRows"]), int(area.attrib["NumCols"])
    tile_px = grid.segment_width_px, grid.segment_height_px
    (column, row), off_grid = np.divmod([int(origin.attrib["OriginX"]), int(origin.attrib["OriginY"])], tile_px)
    is_inside = 0 <= row < row + rows <= grid.rows and 0 <= column < column + columns <= grid.columns
    if (int(area.attrib["Width"]), int(area.attrib["Height"])) != tile_px or off_grid.any() or not is_inside:
        raise unknown_layout("an area that is not made of its stored tiles")

    def place(number: str) -> tuple[int, int]:
        lap, step = divmod(int(number) - 1, columns)
        return columns - 1 - step if lap % 2 else step, rows - 1 - lap

    across, down = (_Joints(*np.zeros((2, *shape))) for shape in ((rows, columns - 1), (columns, rows - 1)))
    for joint in area.iterfind("TileJointInfo"):
        if not int(joint.get("FlagJoined", 1)):
            continue
        (x, y), second = sorted(place(joint.attrib[name]) for name in ("Tile1", "Tile2"))
        if second not in ((x + 1, y), (x, y + 1)) or y < 0 or second[1] >= rows:
            raise unknown_layout("a joint between tiles that are not neighbours")
        joints, index, axis = (across, (y, x), 0) if second[0] > x else (down, (x, y), 1)
        overlap_px = float(joint.attrib[("OverlapX", "OverlapY")[axis]])
        joints.overlaps_px[index], joints.confidences[index] = (
            overlap_px,
            max(0, int(joint.get("Confidence", _CERTAIN))),
        )
        if not abs(overlap_px) <= _MAX_OVERLAP_SHARE * tile_px[axis]:
            raise unknown_layout("tiles that overlap by more than half")
    stage_px = float(area.get("Pos-X", 0)), float(area.get("Pos-Y", 0))
    return _Area(Block(int(row), int(column), rows, columns), stage_px, (across, down))


def _places(area: _Area) -> Floats:
    """Returns each tile's (column, row) in the area, by row and column."""
    return np.dstack(np.meshgrid(np.arange(area.tiles.columns), np.arange(area.tiles.rows)))


def _summed_overlaps_px(area: _Area, full: SegmentLevel) -> Floats:
    """Returns how far each tile moves left and up. The DP scanners state each overlap exactly, and most are zero."""
    across, down = map(_completed, area.joints)
    if _is_mirrored(across, area.tiles, full):
        across, down = across[:, ::-1], down[::-1]
    left_px, up_px = (np.pad(overlaps_px, [(0, 0), (1, 0)]).cumsum(axis=1) for overlaps_px in (across, down))
    return np.dstack([left_px, up_px.T])


def _completed(joints: _Joints) -> Floats:
    """Gives a joint that was not measured the mean overlap of the others on its seam."""
    is_measured = joints.confidences > 0
    means_px = (joints.overlaps_px * is_measured).sum(axis=0) / is_measured.sum(axis=0).clip(min=1)
    return np.where(is_measured, joints.overlaps_px, means_px)


def _is_mirrored(overlaps_px: Floats, tiles: Block, full: SegmentLevel) -> bool:
    """Returns whether the numbering starts at the lower right, as some DP 200 files are reported to.

    No header tells. So the busiest joints on which the two orders differ are stitched both ways, and compared.
    """
    orders = np.rint([overlaps_px, overlaps_px[:, ::-1]]).astype(int).clip(min=0)
    lengths = full.lengths[tiles.slices]
    detail = np.minimum(lengths[:, :-1], lengths[:, 1:]) * (orders[0] != orders[1])
    width_px, height_px = full.grid.segment_width_px, full.grid.segment_height_px
    mismatches = np.zeros(2)
    for index in np.argsort(-detail, axis=None, kind="stable")[: min(_TESTED_JOINTS, int((detail > 0).sum()))].tolist():
        row, column = divmod(index, detail.shape[1])
        (pair,) = full.cut(
            [Box((tiles.column + column) * width_px, (tiles.row + row) * height_px, 2 * width_px, height_px)], 1
        )
        if pair.damaged is None:
            # Once stitched, these columns of the left tile lie next to the right tile's first.
            before = pair.pixels[:, width_px - 1 - orders[:, row, column]].astype(np.float32)
            mismatches += np.square(before - pair.pixels[:, [width_px]]).sum(axis=(0, 2))
    return bool(mismatches[1] < _MIRROR_IF_MISMATCH_UNDER * mismatches[0])


def _mean_overlaps_px(areas: Sequence[_Area]) -> Floats:
    """Returns the mean overlap across and down. As in OpenSlide, all tiles get that if the joints are noisy."""
    axes = (np.hstack([np.reshape(area.joints[axis], (2, -1)) for area in areas]) for axis in range(2))
    return np.array([overlaps_px @ confidences / max(1, confidences.sum()) for overlaps_px, confidences in axes])


def _corners_on_the_stage(areas: Sequence[_Area], within: Sequence[Floats]) -> list[Floats]:
    """Returns the top left corner of each area of an iScan. `within` has the places of each area's tiles in it."""
    tops_px = [area.stage_px[1] + places[..., 1].max() for area, places in zip(areas, within, strict=True)]
    return [np.array([area.stage_px[0], max(tops_px) - top_px]) for area, top_px in zip(areas, tops_px, strict=True)]


def _require_in_view(areas_px: Sequence[Floats], tile_px: Floats) -> None:
    """Refuses areas whose tiles are put off the image, or hide much of another area. Those pixels would go unread."""
    starts = np.array([area.min(axis=(0, 1)) for area in areas_px])
    ends = np.array([area.max(axis=(0, 1)) + tile_px for area in areas_px])
    if (starts < 0).any():
        raise unknown_layout("an area that lies off the stage")
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        shared_px = np.minimum(end, ends[index + 1 :]) - np.maximum(start, starts[index + 1 :])
        smaller = np.minimum((end - start).prod(), (ends - starts)[index + 1 :].prod(axis=1))
        if (shared_px.clip(min=0).prod(axis=1) > _MAX_OVERLAP_SHARE * smaller).any():
            raise unknown_layout("areas that cover each other")
