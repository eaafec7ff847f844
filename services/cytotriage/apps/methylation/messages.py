"""Converts between the scoring objects and the service's protobuf messages."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, cast, get_args

import numpy as np

from cytotriage.common.errors import RefusedError, require
from cytotriage.common.phrases import printable, quoted
from cytotriage.common.version import __version__
from cytotriage.methylation.arrays.beta_tables.scales import TableScale
from cytotriage.methylation.file_scoring import ScoredFile, score_file
from cytotriage.methylation.measurements import CYCLE_SCALES, Measurements, Scale
from cytotriage.methylation.model import Model
from cytotriage.methylation.qmsp.plate import ReadOptions, Role, Well
from cytotriage.methylation.qmsp.results import PlateLevels
from cytotriage.methylation.qmsp.spellings import marker_key
from cytotriage.methylation.scoring import SampleScore
from cytotriage.tables import fold
from cytotriage.v1 import methylation_pb2 as pb

FORMAT_VERSION = 1
MAX_SAMPLES, MAX_VALUES = 10_000, 20_000_000
_CONTRIBUTIONS_SHOWN = 20
_COMMAND_LINE_HINT = re.compile(r" \(--[a-z-]+\)| with --[a-z-]+( \w+=[A-Z]+)?")
_RANGES = dict.fromkeys((*CYCLE_SCALES, "m_value"), (-50.0, 50.0)) | {"pmr": (0.0, 1e6), "beta": (0.0, 1.0)}


def model_message(model: Model) -> pb.MethylationModel:
    fields: dict[str, Any] = model.summary()
    return pb.MethylationModel(**{name: fields.get(name) for name in pb.MethylationModel.DESCRIPTOR.fields_by_name})


def score_message(score: SampleScore) -> pb.SampleScore:
    fields: dict[str, Any] = score.as_json(_CONTRIBUTIONS_SHOWN)
    return pb.SampleScore(**fields)


def file_name(file: pb.NamedFile, otherwise: str = "The file") -> str:
    return printable(file.name[:255]) or otherwise


def scored_file(model: Model, file: pb.NamedFile, reading: pb.FileReading, array_scale: str = "") -> ScoredFile:
    require(array_scale in ("", *get_args(TableScale)), f"An array's scales are {', '.join(get_args(TableScale))}.")
    scale = cast(TableScale, array_scale or "beta")
    name, options = file_name(file), _read_options(reading)
    try:
        return score_file(model, file.content, name, options, array_scale=scale, max_samples=_max_samples(model))
    except RefusedError as error:
        message = _COMMAND_LINE_HINT.sub("", error.message).replace(" --scale ", " `array_scale` ")
        raise RefusedError(error.reason, message) from error


def _max_samples(model: Model) -> int:
    return min(MAX_SAMPLES, MAX_VALUES // len(model.inputs))


def _read_options(reading: pb.FileReading) -> ReadOptions:
    require({*reading.roles.values()} <= {*get_args(Role)}, f"The roles are {', '.join(get_args(Role))}.")
    require(all(0 < each < math.inf for each in reading.quantities.values()), "A quantity must be above zero.")
    require(reading.decimal_mark in ("", ".", ","), "The decimal mark is a point or a comma.")
    return ReadOptions(
        plate_map=reading.plate_map.content if reading.HasField("plate_map") else None,
        plate_map_name=file_name(reading.plate_map, "The plate map"),
        columns=dict(reading.columns),
        roles=cast(dict[str, Role], dict(reading.roles)),
        quantities=dict(reading.quantities),
        omit=tuple(reading.omit),
        not_amplified=tuple(reading.not_amplified),
        sheet=reading.sheet or None,
        decimal_mark=reading.decimal_mark or None,
    )


def measurements_of(request: pb.ScoreSamplesRequest, model: Model) -> Measurements:
    names, markers = [each.sample for each in request.samples], model.inputs
    require(request.scale in _RANGES, f"The scale must be one of {', '.join(_RANGES)}.")
    most = _max_samples(model)
    require(0 < len(names) <= most, f"With this model, one call takes from 1 to {most:,} samples.")
    require(len({*names}) == len(names), "Each sample needs a name of its own.")
    (low, high), values = _RANGES[request.scale], np.empty((len(names), len(markers)))
    for row, each in zip(values, request.samples, strict=True):
        given = {marker.upper(): value for marker, value in each.values.items()}
        require(len(given) == len(each.values), f"Sample {quoted(each.sample)} has a marker twice.")
        is_on_scale = all(low <= value <= high for value in given.values())
        require(
            is_on_scale,
            f"Sample {quoted(each.sample)} has a {request.scale} that is not from {low:,.0f} to {high:,.0f}.",
        )
        row[:] = [given.get(marker.upper(), math.nan) for marker in markers]
    return Measurements(names, markers, values, cast(Scale, request.scale))


def plate_messages(scored: ScoredFile, name: str, content: bytes) -> tuple[pb.PlateSummary, pb.ScoredPlate]:
    require(scored.plates, f"{name} holds no Ct values, so its controls cannot be checked.")
    require(len(scored.samples) <= MAX_SAMPLES, f"{name} has over {MAX_SAMPLES:,} samples.")
    samples = {fold(each.sample): pb.PlateSample(score=score_message(each)) for each in scored.samples}
    markers, readings = {*map(marker_key, scored.model.markers)}, []
    for number, run in enumerate(scored.plates):
        for level in run.results:
            sample = samples[fold(level.sample)]
            if level.valid and marker_key(level.marker) in markers and sample.score.HasField("score"):
                sample.values[level.marker] = getattr(level, scored.model.scale)
        # The signer does not see the plate, so each result must say if the plate passed with some controls omitted.
        omissions = [pb.Remark(**asdict(note)) for note in run.notes if note.code == "omitted_controls"]
        for key in {fold(level.sample) for level in run.results}:
            samples[key].score.flags.extend(omissions)
        for row, well in enumerate(run.plate.wells):
            place, owner = f"{number}:{well.position or row}", samples.get(fold(well.sample))
            if owner and well.role == "sample" and place not in owner.wells[-1:]:
                owner.wells.append(place)
            if well.ct is not None:
                readings.append(f"{place}={well.ct:.3f}")
    plate = pb.ScoredPlate(
        format_version=FORMAT_VERSION,
        runs=[_run_message(run, samples) for run in scored.plates],
        samples=samples.values(),
        readings_sha256=hashlib.sha256(" ".join(sorted(readings)).encode() or content).hexdigest(),
        file_sha256=hashlib.sha256(content).hexdigest(),
        software_version=__version__,
    )
    worst = min((run.status for run in scored.plates), key=("failed", "no_controls", "passed").index)
    return pb.PlateSummary(file_name=name, model=model_message(scored.model), status=worst), plate


def _run_message(run: PlateLevels, samples: Mapping[str, pb.PlateSample]) -> pb.PlateRun:
    def well_message(well: Well) -> pb.Well:
        """Converts a well, spelling its sample's name as the sample's score does."""
        name = (
            owner.score.sample if well.role == "sample" and (owner := samples.get(fold(well.sample))) else well.sample
        )
        return pb.Well(
            position=well.position, sample=name, marker=well.marker, role=well.role, ct=well.ct, omitted=well.omitted
        )

    return pb.PlateRun(
        name=run.plate.name,
        status=run.status,
        remarks=[pb.Remark(**asdict(each)) for each in (*run.findings, *run.notes)],
        controls=[pb.ControlCheck(**asdict(each)) for each in run.controls],
        wells=map(well_message, run.plate.wells),
    )
