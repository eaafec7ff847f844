"""Checks the way from a scanner's PC to the server, and its token."""

from cytotriage.apps.uploader.server_destination import ServerDestination
from cytotriage.cli.doctor import Diagnoses, Diagnosis
from cytotriage.common.phrases import printable


def token(url: str) -> Diagnoses:
    user = ServerDestination(url).user()
    yield Diagnosis("ok", f"{url} answers, and knows the token as {printable(user['name'])}'s.")
    if spare := sorted({*user["roles"]} - {"agent"}):
        fix = "Use a user who is only an agent, so that a stolen token exposes no slide."
        yield Diagnosis("warning", f"That user is also {', '.join(spare)}. {fix}")
