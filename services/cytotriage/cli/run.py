"""The `run` and `migrate` commands, for a cluster."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from cytotriage.cli import options
from cytotriage.cli.api_options import pop_settings, pop_web_settings, web_options
from cytotriage.cli.console import ProgressLine
from cytotriage.cli.options import setting
from cytotriage.cli.upload import reading_options
from cytotriage.runtime.settings import Connections, ServiceSettings, SignOnSettings, WebSettings

# Each service's default port for probes, and what it needs besides PostgreSQL.
_SERVICES = {
    "dispatcher": (9401, ["redis_url", "bucket", "work_bucket"]),
    "tiler": (9402, ["redis_url", "bucket", "work_bucket"]),
    "inference": (9403, ["redis_url", "work_bucket"]),
    "aggregator": (9404, ["redis_url"]),
    "api": (9405, ["bucket"]),
    "methylation": (9406, []),
}


@click.command()
@click.argument("service", type=click.Choice(_SERVICES))
@options.connection_options
@options.running_options
@setting("--metrics-port", type=options.PORT, help="For /healthz, /readyz and /metrics.  [default: 9401 to 9406]")
@setting("--port", type=options.PORT, help="For api or methylation [default: 8080]; for others, as --metrics-port.")
@setting("--cache", metavar="DIR", type=options.FOLDER, help="For copies of slides.  [default: ~/.cache/cytotriage]")
@setting(
    "--max-unscored",
    type=click.IntRange(1),
    default=128,
    help="Tilers wait while this many objects await inference.",
)
@web_options
@reading_options
def run(
    service: str, port: int | None, metrics_port: int | None, cache: Path | None, max_unscored: int, **given: Any
) -> None:
    """Run one service of a cluster. New analyses use the dispatcher's --model; --device is for inference."""
    from cytotriage.apps.uploader.settings import SlideSettings
    from cytotriage.runtime.supervisor import supervise

    default_port, needs = _SERVICES[service]
    connections = pop_settings(Connections, given)
    connections.require("database_url", *needs)
    options.require_extra("cluster", "celery")
    web = pop_web_settings(given, port or WebSettings.port) if service == "api" else None
    if service == "methylation":  # it releases no report, so it needs none of the announcements' secrets
        sign_on = pop_settings(SignOnSettings, given)
        web = pop_settings(WebSettings, given, host=given["host"], port=port or WebSettings.port, sign_on=sign_on)
    running = pop_settings(ServiceSettings, given, port=metrics_port or (None if web else port) or default_port)
    settings = connections, running, cache or Path("~/.cache/cytotriage").expanduser(), max_unscored, web
    sys.exit(supervise(service, {service: partial(_run, service, *settings, pop_settings(SlideSettings, given))}))


def _run(service: str, *settings: Any) -> None:
    from cytotriage.launch.cluster import Cluster

    Cluster(*settings).run(service)


@click.command()
@options.database_options
def migrate(data: Path | None, database_url: str) -> None:
    """Create or upgrade a cluster's database. `serve` does this for its own."""
    from cytotriage.cases.migrating import migrate_database

    with options.open_database(data, database_url, check_schema=False) as database, ProgressLine().ticking("migrating"):
        migrate_database(database)
    click.echo("The database is up to date.")
