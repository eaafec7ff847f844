"""Runs the methylation service, alone or on the API's port."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from cytotriage.cases.database import Database
from cytotriage.cloud.service import Chore, Service
from cytotriage.cloud.settings import Web
from cytotriage.gate.application import Desk
from cytotriage.gate.rpc import methods_of
from cytotriage.gate.server import start_server
from cytotriage.methylation_service import handlers
from cytotriage.methylation_service.models import load_models, store_models

METHODS = methods_of(handlers)
# One sample of the largest array is about 45 MiB, as text in base64.
_MAX_MESSAGE_BYTES = 128 << 20


def methylation_desk(web: Web, database: Database, models: Sequence[Path]) -> Desk:
    loaded = load_models(models)
    store_models(database, loaded)
    return Desk(handlers.Bench(database, web.url, loaded), METHODS, max_message_bytes=_MAX_MESSAGE_BYTES)


def start_methylation(stack: ExitStack, web: Web, database: Database, models: Sequence[Path]) -> Service:
    has_ended = start_server(stack, web, [methylation_desk(web, database, models)])
    return Service([Chore(database.require_current, 5)], [has_ended])
