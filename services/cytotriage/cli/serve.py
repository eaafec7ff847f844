"""The `serve` command, which runs the whole product on one machine."""

import getpass
import sys
from pathlib import Path
from typing import Any

import click

from cytotriage.cli import options
from cytotriage.cli.api_options import pop_settings, pop_web_settings, web_options
from cytotriage.cli.options import setting
from cytotriage.cli.upload import watch_options
from cytotriage.common.errors import Refusal, require
from cytotriage.runtime.settings import DataFolder, ServiceSettings
from cytotriage.runtime.storage.mounts import require_mounted

_HEARTBEAT_S = 5  # short, because the uploader runs on the same machine


@click.command()
@setting("--data", metavar="DIR", type=options.FOLDER, default=options.DEFAULT_DATA, help="For slides and results.")
@setting("--watch", metavar="DIR", type=options.FOLDER, help="Where the scanner saves.  [default: DATA/incoming]")
# It has no variable, since one that is set for a cluster or an uploader must not move the slides.
@click.option(
    "--bucket", metavar="NAME", default="", help=f"Keep the slides there from now on: {options.BUCKET_FORMS}."
)
@setting("--port", type=options.PORT, default=8080, help="The port of the dashboard and the API.")
@setting("--metrics-port", type=options.PORT, help="Serve /metrics and /readyz there, without sign-in.")
@setting("--user", metavar="NAME", help="The user whom the printed link signs in.  [default: this account]")
@click.option("--open", "opens_browser", is_flag=True, help="Open that link in a browser.")
@setting("--log-level", type=click.Choice(["info", "warning"]), help="[default: warning in a terminal, else info]")
@setting("--scanner", metavar="NAME", default="local", help="The scanner's name in results and metrics.")
@watch_options
@options.running_options
@web_options
def serve(
    data: Path,
    watch: Path | None,
    bucket: str,
    port: int,
    metrics_port: int | None,
    user: str | None,
    opens_browser: bool,
    log_level: str | None,
    **given: Any,
) -> None:
    """Run everything on one machine, with the dashboard.

    It analyses every slide that appears in a folder, and needs no other program.
    """
    from cytotriage.apps.uploader.settings import UploadSettings
    from cytotriage.launch import serve
    from cytotriage.runtime.storage.opening import open_store, require_outside

    folder, web = DataFolder(data), pop_web_settings(given, port)
    if watch:
        is_inside = data.resolve().is_relative_to(watch.resolve())
        require(not is_inside, f"{data} lies in the watched folder. Give a --data outside it.")
        require(watch.is_dir(), f"There is no folder {watch} to watch.", Refusal.NOT_FOUND)
    running = pop_settings(ServiceSettings, given, port=metrics_port)
    watched = watch or folder.incoming
    watching = UploadSettings(folder=watched, journal=folder.journal, heartbeat_s=_HEARTBEAT_S, **given)
    if bucket:
        require_outside(open_store(bucket), watched)
    require_mounted(data)
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    watching.folder.mkdir(exist_ok=True)
    setup = serve.Setup(folder, watching, running, web, user or getpass.getuser(), opens_browser, bucket)
    # A line for every task would scroll the sign-in link away.
    sys.exit(serve.serve(setup, log_level or ("warning" if sys.stderr.isatty() else "info")))
