"""Checks that released reports are delivered, and that orders are accepted."""

from cytotriage.cases.db.database import Database
from cytotriage.cases.delivery import outbox
from cytotriage.cases.delivery.outbox import LATE_S
from cytotriage.cli.doctor import Diagnoses, Diagnosis
from cytotriage.common.phrases import counted
from cytotriage.runtime.lis_settings import CHANNEL_OPTIONS

_PAGE = "See Laboratory system in the dashboard."


def announcements(database: Database) -> Diagnoses:
    backlogs = outbox.backlogs(database)
    if not backlogs:
        yield Diagnosis("ok", "No announcement of a report is waiting.")
    for channel, (size, oldest_s, last_error, stopped) in sorted(backlogs.items()):
        waiting = f"Undelivered by {channel}: {size:,}, the oldest for {counted(round(oldest_s / 60), 'minute')}."
        cause = f"{last_error} " if last_error else ""
        fix = f"Check the receiver, and that the API runs with the right {CHANNEL_OPTIONS[channel]}. {_PAGE}"
        if stopped:
            yield Diagnosis("fault", f"{waiting} Rejected or held: {stopped:,}. {cause}{_PAGE}")
        elif oldest_s > LATE_S:
            yield Diagnosis("fault", f"{waiting} {cause}{fix}")
        elif last_error:
            yield Diagnosis("warning", f"{waiting} {cause}{fix}")
        else:
            yield Diagnosis("ok", f"On their way by {channel}: {size:,}.")
    disputed, refused = outbox.order_problems(database)
    if disputed:
        yield Diagnosis("fault", f"Accessions that were ordered for two patients: {disputed:,}. {_PAGE}")
    if refused:
        yield Diagnosis("warning", f"Orders that were refused in the last day: {refused:,}. {_PAGE}")
