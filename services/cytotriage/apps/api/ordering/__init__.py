"""Takes orders from the laboratory system. It needs the `hl7` extra. Every replica may run it."""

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
    desk, place = OrderHandler(database, profile, zone), settings.orders
    if isinstance(place, Path):
        # Not one of the service's periodic tasks: a share that is down must not stop sign-out.
        chore, stop = PeriodicTask(OrderFolder(place, profile.file_suffix, desk).take_orders, POLL_S), threading.Event()
        threading.Thread(target=chore.repeat, args=[stop], name="orders", daemon=True).start()
        stack.callback(stop.set)
    elif place:
        stack.enter_context(listening(place, tls_context(settings, place, is_listener=True), desk))
