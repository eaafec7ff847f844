"""Checks a set-up. Nothing here changes it, apart from one test object that is deleted again."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from cytotriage.cli.doctor.findings import Check, Diagnosis
from cytotriage.common.errors import missing_extra_error
from cytotriage.runtime.lis_settings import Hl7Settings
from cytotriage.runtime.settings import Connections, DataFolder


def examine(
    data: DataFolder, watch: Path | None, models: Sequence[Path], connections: Connections, hl7: Hl7Settings
) -> Iterator[tuple[str, Diagnosis]]:
    from cytotriage.cli.doctor import machine
    from cytotriage.runtime.logs import describe

    checks: dict[str, Check] = {"watched folder": partial(machine.watched_folder, watch)} if watch else {}
    try:
        checks |= _checks(data, models, connections)
    except ImportError:
        extra = "upload" if connections == Connections(bucket=connections.bucket) else "cluster"
        yield "packages", Diagnosis("fault", missing_extra_error(extra, "This set-up").message)
    if hl7 != Hl7Settings():
        from cytotriage.cli.doctor.laboratory_system import laboratory_system

        checks["laboratory system"] = partial(laboratory_system, hl7)
    for subject, check in checks.items():
        try:
            yield from ((subject, finding) for finding in check())
        except Exception as error:
            yield subject, Diagnosis("fault", describe(error))


def _checks(data: DataFolder, models: Sequence[Path], connections: Connections) -> dict[str, Check]:
    from cytotriage.cli.doctor import machine

    if connections == Connections():
        return {
            "model": partial(machine.models, models),
            "data folder": partial(machine.data_folder, data),
            "serve": partial(machine.serve, data),
        }
    from cytotriage.cli.doctor import buckets

    if connections == Connections(bucket=connections.bucket):
        return {"bucket": partial(buckets.uploader_rights, connections.bucket)}
    from cytotriage.cli.doctor import cluster

    return {
        "model": partial(machine.models, models),
        "database": partial(cluster.database, connections),
        "Redis": partial(cluster.redis, connections),
        "bucket": partial(buckets.slide_bucket, connections),
        "work bucket": partial(buckets.work_bucket, connections),
        "events": partial(cluster.events, connections),
    }
