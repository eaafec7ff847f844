"""Receives HL7 orders from the laboratory system, over MLLP or from a folder. Every replica may run it."""

import threading
from contextlib import ExitStack
from datetime import tzinfo
from pathlib import Path

from cytotriage.apps.api.ordering.drop_folder import POLL_S, OrderFolder
from cytotriage.apps.api.ordering.handler import OrderHandler
from cytotriage.apps.api.ordering.listener import listening
from cytotriage.cases.db.database import Database
from cytotriage.lis.mllp import tls_context
from cytotriage.lis.profile import Profile
from cytotriage.runtime.lis_settings import Hl7Settings
from cytotriage.runtime.service import PeriodicTask


def start_ordering(
    stack: ExitStack, database: Database, settings: Hl7Settings, profile: Profile, zone: tzinfo | None
) -> None:
    handler, address = OrderHandler(database, profile, zone), settings.orders
    if isinstance(address, Path):
        # Not one of the service's periodic tasks: a share that is down must not stop sign-out.
        folder, stop = OrderFolder(address, profile.file_suffix, handler), threading.Event()
        task = PeriodicTask(folder.take_orders, POLL_S)
        threading.Thread(target=task.repeat, args=[stop], name="orders", daemon=True).start()
        stack.callback(stop.set)
    elif address:
        stack.enter_context(listening(address, tls_context(settings, address, is_listener=True), handler))
