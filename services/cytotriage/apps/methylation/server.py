"""MethylationService's handlers, and the server that runs them alone or on the API's port."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from prometheus_client import Counter

from cytotriage.apps.methylation import messages
from cytotriage.apps.methylation.models import choose_model, load_models, store_models
from cytotriage.apps.web.application import ServiceRoutes
from cytotriage.apps.web.context import AppContext, RequestContext
from cytotriage.apps.web.paging import page_size, read_token, row_id, split_page
from cytotriage.apps.web.rpc import Handler, bind_methods
from cytotriage.apps.web.server import start_server
from cytotriage.cases.db.database import Database
from cytotriage.cases.plates import stored_plates
from cytotriage.cases.scans.lifecycle import imports_cases
from cytotriage.methylation.model import Model
from cytotriage.methylation.scoring import SampleScore, score
from cytotriage.runtime.service import PeriodicTask, Service
from cytotriage.runtime.settings import WebSettings
from cytotriage.v1 import methylation_pb2 as pb

_MAX_MESSAGE_BYTES = 128 << 20  # one sample of the largest array is about 45 MiB, as text in base64
_SAMPLES = Counter("cytotriage_methylation_samples", "Samples scored.", ["model", "call"])
_PLATES = Counter("cytotriage_methylation_plates", "New plates, by how their controls fared.", ["status"])


@dataclass(frozen=True)
class MethylationContext(AppContext):
    models: Sequence[Model]


Context: TypeAlias = RequestContext[MethylationContext]


def list_models(ctx: Context, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
    models = [*map(messages.model_message, ctx.app.models)]
    with ctx.app.database.querying() as session:
        is_in_use = any(each.assay == "qmsp" and not each.simulated for each in models) or stored_plates.has_any(
            session
        )
    return pb.ListModelsResponse(models=models, plates_in_use=is_in_use)


def score_samples(ctx: Context, request: pb.ScoreSamplesRequest) -> pb.ScoreSamplesResponse:
    model = choose_model(ctx.app.models, request.model)
    scores = _count_calls(model, score(model, messages.measurements_of(request, model)))
    return pb.ScoreSamplesResponse(model=messages.model_message(model), scores=map(messages.score_message, scores))


def score_file(ctx: Context, request: pb.ScoreFileRequest) -> pb.ScoreFileResponse:
    model = choose_model(ctx.app.models, request.model)
    scored = messages.scored_file(model, request.file, request.reading, request.array_scale)
    scores = _count_calls(model, scored.samples)
    return pb.ScoreFileResponse(model=messages.model_message(model), scores=map(messages.score_message, scores))


def upload_plate(ctx: Context, request: pb.UploadPlateRequest) -> pb.UploadPlateResponse:
    # Only QMSP models triage a screening sample. Another assay's "negative" must never reach a report.
    model = choose_model([each for each in ctx.app.models if each.assay == "qmsp"], request.model)
    scored = messages.scored_file(model, request.file, request.reading)
    summary, plate = messages.plate_messages(scored, messages.file_name(request.file), request.file.content)
    with ctx.app.database.writing() as session:
        plate_id, is_new = stored_plates.store(session, ctx.person.name, summary, plate)
    if is_new:
        _count_calls(model, scored.samples)
        _PLATES.labels(summary.status).inc()
    return pb.UploadPlateResponse(plate_id=plate_id, new=is_new)


def list_plates(ctx: Context, request: pb.ListPlatesRequest) -> pb.ListPlatesResponse:
    size, (before_id,) = page_size(request.page_size), read_token(request.page_token, row_id) or (None,)
    with ctx.app.database.querying() as session:
        page, token = split_page(stored_plates.page(session, size + 1, before_id), size, lambda plate: (plate.id,))
    ctx.audit_list("list_plates", [plate.id for plate in page])
    return pb.ListPlatesResponse(plates=page, next_page_token=token)


def get_plate(ctx: Context, request: pb.GetPlateRequest) -> pb.GetPlateResponse:
    with ctx.app.database.querying() as session:
        summary, plate = stored_plates.find_plate(session, request.plate_id)
        matches, can_open_cases = stored_plates.matches(session, summary, plate), not imports_cases(session)
    ctx.audit_list("view_plate", [summary.id])
    # Audited as a view of the worklist, so that a later signature on one of these cases does not count as blinded.
    ctx.audit_list("list_cases", [match.case_id for match in matches if match.case_id])
    return pb.GetPlateResponse(summary=summary, plate=plate, matches=matches, can_open_cases=can_open_cases)


def attach_plate(ctx: Context, request: pb.AttachPlateRequest) -> pb.AttachPlateResponse:
    with ctx.app.database.writing() as session:
        return pb.AttachPlateResponse(attached=stored_plates.attach(session, ctx.person.name, request))


def dismiss_positive(ctx: Context, request: pb.DismissPositiveRequest) -> None:
    with ctx.app.database.writing() as session:
        stored_plates.dismiss_positive(session, ctx.person.name, request.plate_id, request.sample, request.reason)


def withdraw_results(ctx: Context, request: pb.WithdrawResultsRequest) -> pb.WithdrawResultsResponse:
    with ctx.app.database.writing() as session:
        count = stored_plates.withdraw(session, ctx.person.name, request.result_ids, request.reason)
    return pb.WithdrawResultsResponse(withdrawn=count)


def _count_calls(model: Model, scores: Sequence[SampleScore]) -> Sequence[SampleScore]:
    for call in "positive", "negative", None:
        _SAMPLES.labels(model.name, call or "no_call").inc(sum(each.call == call for each in scores))
    return scores


_HANDLERS: dict[str, Handler] = {
    "MethylationService.ListModels": list_models,
    "MethylationService.ScoreSamples": score_samples,
    "MethylationService.ScoreFile": score_file,
    "MethylationService.UploadPlate": upload_plate,
    "MethylationService.ListPlates": list_plates,
    "MethylationService.GetPlate": get_plate,
    "MethylationService.AttachPlate": attach_plate,
    "MethylationService.DismissPositive": dismiss_positive,
    "MethylationService.WithdrawResults": withdraw_results,
}
METHODS = bind_methods(_HANDLERS)


def methylation_routes(web: WebSettings, database: Database, models: Sequence[Path]) -> ServiceRoutes:
    loaded = load_models(models)
    store_models(database, loaded)
    return ServiceRoutes(MethylationContext(database, web.url, loaded), METHODS, max_message_bytes=_MAX_MESSAGE_BYTES)


def start_methylation(stack: ExitStack, web: WebSettings, database: Database, models: Sequence[Path]) -> Service:
    has_ended = start_server(stack, web, [methylation_routes(web, database, models)])
    return Service([PeriodicTask(database.require_current, 5)], [has_ended])
