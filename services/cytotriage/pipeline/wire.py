"""Converts the stages' values to the messages of work.proto, and back. Nothing is rounded on the way."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

import cv2
import google_crc32c
import numpy as np
import zstandard
from google.protobuf.message import Message

from cytotriage.common.arrays import Rgb
from cytotriage.common.version import __version__
from cytotriage.detection.analysis import Options
from cytotriage.detection.chromogens import Detection
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.counting import CountedTile
from cytotriage.detection.result import Preparation
from cytotriage.detection.scoring import Scores
from cytotriage.detection.screen import Maps
from cytotriage.detection.survey import Survey
from cytotriage.detection.tiling import BandPlan, Target, Window
from cytotriage.runtime.storage.store import changed
from cytotriage.slides.slide import Box, Defects, SlideInfo
from cytotriage.v1 import upload_pb2
from cytotriage.v1 import work_pb2 as pb
from cytotriage.v1.work_pb2 import Raster

# Short matches cost more than they save in noise, so the search is made to find only long and near ones.
_ZSTANDARD = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=6)


def read_options(options: upload_pb2.Options) -> Options:
    return Options(options.exhaustive, options.specimen or Options.specimen, not options.skip_preparation_check)


def write_plan(info: SlideInfo, survey: Survey, generations: Sequence[int], *, exhaustive: bool) -> pb.Plan:
    geometry = {field.name: getattr(info, field.name) for field in pb.Geometry.DESCRIPTOR.fields}
    return pb.Plan(
        software_version=__version__,
        generations=generations,
        geometry=geometry | {"bounds": info.bounds._asdict()},
        colours=asdict(survey.colours),
        preparation=survey.preparation,
        exhaustive=exhaustive,
    )


def read_info(plan: pb.Plan) -> SlideInfo:
    given = plan.geometry
    planes_z_um, stated_mpp = tuple(given.planes_z_um), tuple(given.stated_mpp) or None
    return SlideInfo(**_fields(given, planes_z_um=planes_z_um, bounds=_box(given.bounds), stated_mpp=stated_mpp))


def read_survey(plan: pb.Plan) -> Survey:
    colours = _fields(plan.colours, glass=tuple(plan.colours.glass), counterstain=tuple(plan.colours.counterstain))
    return Survey(SlideColours(**colours), Preparation(plan.preparation))


def write_batch(windows: Sequence[Window]) -> pb.Batch:
    return pb.Batch(
        windows=(
            pb.Window(target=_write_target(window.target), pixels=pack(window.pixels), is_whole=window.is_whole)
            for window in windows
        )
    )


def read_batch(batch: pb.Batch) -> list[Window]:
    return [Window(_read_target(window.target), unpack(window.pixels), window.is_whole) for window in batch.windows]


def checksummed(name: str, content: bytes) -> str:
    """Appends the content's checksum to its name. A changed byte could hide a cell, and a folder keeps no checksums."""
    return f"{name}-{google_crc32c.value(content):08x}"


def read_candidates(name: str, content: bytes) -> pb.Candidates:
    if name != checksummed(name.rpartition("-")[0], content):
        raise changed(name)
    return pb.Candidates.FromString(content)


def write_band(index: int, plan: BandPlan, windows: int) -> pb.Band:
    maps = np.dstack([getattr(plan.maps, field.name) for field in fields(Maps)])
    damaged, absent = ([box._asdict() for box in boxes] for boxes in plan.defects)
    return pb.Band(index=index, maps=pack(maps), damaged=damaged, absent=absent, windows=windows)


def read_maps(band: pb.Band) -> Maps:
    planes = unpack(band.maps)
    return Maps(planes[..., :3], *planes[..., 3:].transpose(2, 0, 1))


def read_defects(band: pb.Band) -> Defects:
    return Defects(tuple(map(_box, band.damaged)), tuple(map(_box, band.absent)))


def write_scores(scores: Scores, model_digest: str, windows: int) -> pb.Scored:
    return pb.Scored(
        model_digest=model_digest,
        windows=windows,
        unread_windows=scores.unread_windows,
        detections=(detection._asdict() for detection in scores.detections),
        scored_tiles=(tile._asdict() for tile in scores.scored_tiles),
        counted_tiles=(tile._asdict() | {"target": _write_target(tile.target)} for tile in scores.counted_tiles),
    )


def read_scores(scored: pb.Scored) -> Scores:
    return Scores(
        [Detection(**_fields(detection)) for detection in scored.detections],
        [CountedTile(_read_target(tile.target), tile.squamous_cells) for tile in scored.counted_tiles],
        scored.unread_windows,
        [Detection(**_fields(tile)) for tile in scored.scored_tiles],
    )


def _write_target(target: Target) -> pb.Target:
    values: dict[str, Any] = vars(target) | {"core": target.core._asdict()}
    return pb.Target(**values)


def _read_target(target: pb.Target) -> Target:
    return Target(**_fields(target, core=_box(target.core)))


def _box(rectangle: pb.Rectangle) -> Box:
    return Box(**_fields(rectangle))


def _fields(message: Message, **converted: object) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields} | converted


def pack(pixels: Rgb) -> Raster:
    """Packs pixels without loss, to about a sixth. PNG packs them less tightly, and takes several times as long.

    Red, green and blue come first, and any further planes are kept too. All arithmetic wraps at 256.
    """
    height, width, count = pixels.shape
    planes = np.zeros((count, height + 1, width + 1), np.uint8)
    planes[:, 1:, 1:] = cv2.split(pixels)
    planes[0] -= planes[1]
    planes[2] -= planes[1]
    steps = np.diff(np.diff(planes, axis=1), axis=2).tobytes()
    packed = zstandard.ZstdCompressor(compression_params=_ZSTANDARD).compress(steps)
    return Raster(height=height, width=width, planes=count, packed=packed)


def unpack(raster: Raster) -> Rgb:
    shape = raster.planes, raster.height, raster.width
    steps = np.frombuffer(zstandard.decompress(raster.packed), np.uint8).reshape(shape)
    planes = [cv2.integral(plane)[1:, 1:].astype(np.uint8) for plane in steps]
    planes[0] += planes[1]
    planes[2] += planes[1]
    return cv2.merge(planes)
