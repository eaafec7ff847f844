"""Runs the methylation service, alone or on the API's port."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from cytotriage.apps.methylation import handlers
from cytotriage.apps.methylation.models import load_models, store_models
from cytotriage.apps.web.application import ServiceRoutes
from cytotriage.apps.web.rpc import methods_of
from cytotriage.apps.web.server import start_server
from cytotriage.cases.db.database import Database
from cytotriage.runtime.service import PeriodicTask, Service
from cytotriage.runtime.settings import WebSettings

METHODS = methods_of(handlers)
# One sample of the largest array is about 45 MiB, as text in base64.
_MAX_MESSAGE_BYTES = 128 << 20


def methylation_routes(web: WebSettings, database: Database, models: Sequence[Path]) -> ServiceRoutes:
    loaded = load_models(models)
    store_models(database, loaded)
    return ServiceRoutes(
        handlers.MethylationContext(database, web.url, loaded), METHODS, max_message_bytes=_MAX_MESSAGE_BYTES
    )


def start_methylation(stack: ExitStack, web: WebSettings, database: Database, models: Sequence[Path]) -> Service:
    has_ended = start_server(stack, web, [methylation_routes(web, database, models)])
    return Service([PeriodicTask(database.require_current, 5)], [has_ended])
