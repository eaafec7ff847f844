"""The `doctor` command, which chooses the checks that suit the set-up and prints their diagnoses."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from cytotriage.cli import options
from cytotriage.cli.api_options import hl7_options, pop_settings, report_profile_option
from cytotriage.cli.console import EXIT_FAILED
from cytotriage.cli.doctor import Check, Diagnoses, Diagnosis
from cytotriage.common.errors import missing_extra_error
from cytotriage.common.phrases import counted
from cytotriage.runtime.lis_settings import Hl7Settings
from cytotriage.runtime.settings import Connections, DataFolder

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}

watch_option = options.setting("--watch", metavar="DIR", type=options.ANY_PATH, help="Where the scanner saves.")


@click.command()
@options.data_option
@watch_option
@options.server_option
@options.connection_options
@options.model_option
@hl7_options
@report_profile_option
def doctor(
    data: Path | None,
    watch: Path | None,
    server: str,
    models: tuple[Path, ...],
    report_profile: Path | None,
    **given: Any,
) -> None:
    """Check a set-up, and say what to fix. Exits with 1 if there is a fault.

    With a cluster's settings it checks the cluster; with only --server or --bucket, a scanner's PC; otherwise `serve`.
    """

    hl7 = pop_settings(Hl7Settings, given)
    is_folder = data and options.means_data_folder(data, given["database_url"])
    connections = Connections() if is_folder else Connections(**given)
    is_scanners_pc = not data and connections == Connections(bucket=connections.bucket)
    server = server if is_scanners_pc and options.means_server(server, connections.bucket) else ""
    folder, has_fault = DataFolder(data or options.DEFAULT_DATA), False
    for subject, diagnosis in examine(folder, watch, models, connections, hl7, report_profile, server):
        has_fault |= diagnosis.grade == "fault"
        grade = click.style(f"{diagnosis.grade:8}", fg=_COLOURS[diagnosis.grade], bold=True)
        click.echo(f"{grade}{subject}: {diagnosis.text}")
    sys.exit(EXIT_FAILED if has_fault else 0)


def examine(
    data: DataFolder,
    watch: Path | None,
    models: Sequence[Path],
    connections: Connections,
    hl7: Hl7Settings,
    report_profile: Path | None,
    server: str = "",
) -> Iterator[tuple[str, Diagnosis]]:
    from cytotriage.cli.doctor import machine
    from cytotriage.runtime.logs import describe

    checks: dict[str, Check] = {"watched folder": partial(machine.watched_folder, watch)} if watch else {}
    try:
        checks |= _server_checks(server) if server else _checks(data, models, connections)
    except ImportError:
        extra = "upload" if connections == Connections(bucket=connections.bucket) else "cluster"
        yield "packages", Diagnosis("fault", missing_extra_error(extra, "This set-up").message)
    if hl7 != Hl7Settings():
        from cytotriage.cli.doctor.laboratory_system import laboratory_system

        checks["laboratory system"] = partial(laboratory_system, hl7)
    if report_profile:
        checks["report profile"] = partial(_report_profile, report_profile)
    for subject, check in checks.items():
        try:
            yield from ((subject, diagnosis) for diagnosis in check())
        except Exception as error:
            yield subject, Diagnosis("fault", describe(error))


def _report_profile(path: Path) -> Diagnoses:
    from cytotriage.reports.case.profile import load_report_profile

    profile = load_report_profile(path)
    yield Diagnosis("ok", f"It has {counted(len(profile.comments), 'standard comment')}.")


def _server_checks(url: str) -> dict[str, Check]:
    from cytotriage.cli.doctor.server import token

    return {"server": partial(token, url)}


def _checks(data: DataFolder, models: Sequence[Path], connections: Connections) -> dict[str, Check]:
    from cytotriage.cli.doctor import machine

    if connections == Connections():
        from cytotriage.cli.doctor.stores import data_folders_bucket

        return {
            "model": partial(machine.models, models),
            "data folder": partial(machine.data_folder, data),
            **({"bucket": partial(data_folders_bucket, data)} if data.bucket else {}),
            "serve": partial(machine.serve, data),
        }
    if connections == Connections(bucket=connections.bucket):
        return {"bucket": partial(_checks_of(connections.bucket).uploader_rights, connections.bucket)}
    from cytotriage.cli.doctor import cluster

    return {
        "model": partial(machine.models, models),
        "database": partial(cluster.database, connections),
        "Redis": partial(cluster.redis, connections),
        "bucket": partial(_checks_of(connections.bucket).slide_bucket, connections),
        "work bucket": partial(_checks_of(connections.work_bucket).work_bucket, connections),
        "events": partial(cluster.events, connections),
    }


def _checks_of(bucket: str) -> ModuleType:
    from cytotriage.runtime.storage.opening import is_cloud_storage

    return import_module(f"cytotriage.cli.doctor.{'buckets' if is_cloud_storage(bucket) else 'stores'}")
