"""Checks the settings for HL7. It sends no message."""

import socket
import tempfile
import time
from pathlib import Path

from cytotriage.cases.delivery.outbox import LATE_S
from cytotriage.cli.doctor import Diagnoses, Diagnosis
from cytotriage.lis.profile import DUAL_STAIN, load_profile
from cytotriage.runtime.lis_settings import Hl7Settings, MllpAddress
from cytotriage.runtime.logs import describe

_CONNECT_S = 5
_CHECK_RECEIVER = "Check the address, the firewall and the certificates, and that the laboratory system listens."


def laboratory_system(settings: Hl7Settings) -> Diagnoses:
    profile = load_profile(settings.hl7_profile)
    codes = [profile.codes.dual_stain.code, *(code for code, name in profile.order_codes.items() if name == DUAL_STAIN)]
    yield Diagnosis("ok", f"The dual stain is ordered as {' or '.join(codes)}.")
    for option, place in ("--hl7-orders", settings.orders), ("--hl7-results", settings.results):
        try:
            if isinstance(place, Path):
                tempfile.TemporaryFile(dir=place, prefix=".").close()
                yield Diagnosis("ok", f"The folder of {option} can be written.")
            elif place:
                yield from _listener(settings, place) if option == "--hl7-orders" else _receiver(settings, place)
        except OSError as error:
            fix = "Mount it, or grant this account access." if isinstance(place, Path) else _CHECK_RECEIVER
            yield Diagnosis("fault", f"{option} cannot be used: {describe(error)}. {fix}")
    if isinstance(settings.orders, Path):
        yield from _waiting_files(settings.orders, profile.file_suffix.lower())


def _waiting_files(folder: Path, suffix: str) -> Diagnoses:
    old = [path for path in folder.glob("[!.]*") if path.is_file() and path.stat().st_mtime < time.time() - LATE_S]
    if orders := sum(path.suffix.lower() == suffix for path in old):
        fix = "Check that the API runs, and its log."
        yield Diagnosis("fault", f"Files that --hl7-orders has not taken: {orders:,}. {fix}")
    if others := len(old) - orders:
        fix = "If they are orders, set file_suffix in the profile."
        yield Diagnosis("warning", f"Files in --hl7-orders that do not end in {suffix}: {others:,}. {fix}")


def _listener(settings: Hl7Settings, place: MllpAddress) -> Diagnoses:
    from cytotriage.lis.mllp import tls_context

    tls_context(settings, place, is_listener=True)
    yield Diagnosis("ok", f"Orders are to be taken on port {place.port}, {'with' if place.has_tls else 'without'} TLS.")


def _receiver(settings: Hl7Settings, place: MllpAddress) -> Diagnoses:
    from cytotriage.lis.mllp import tls_context

    tls = tls_context(settings, place, is_listener=False)
    with socket.create_connection((place.host, place.port), _CONNECT_S) as connection:
        if tls:
            tls.wrap_socket(connection, server_hostname=place.host).close()
    yield Diagnosis("ok", "The receiver of --hl7-results takes a connection.")
