"""The `upload` command, which runs on a scanner's PC."""

import re
import signal
import socket
import sys
import threading
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.apps.uploader import defaults
from cytotriage.cli.console import EXIT_FAILED, EXIT_REFUSED, progress_line
from cytotriage.cli.options import (
    ANY_PATH,
    PORT,
    SPECIMEN,
    bucket_option,
    means_server,
    preparation_option,
    require_extra,
    server_option,
    setting,
    together,
)
from cytotriage.common.errors import CytotriageError, Refusal, RefusedError
from cytotriage.common.phrases import printable

if TYPE_CHECKING:
    from cytotriage.apps.uploader.agent import Uploader
    from cytotriage.apps.uploader.destination import Destination
    from cytotriage.apps.uploader.settings import UploadSettings


reading_options = together(
    setting("--accession-pattern", metavar="RE", help="Finds the accession in a file's name."),
    setting("--barcode-pattern", metavar="RE", help="Finds the accession in a barcode.  [default: the whole barcode]"),
    setting("--label-pattern", metavar="RE", help="Finds the accession in the label's text, otherwise unused."),
    setting("--run-pattern", metavar="RE", help="Finds the staining run in a barcode, the label's text or the path."),
    setting("--lot-pattern", metavar="RE", help="Finds the reagent lot in a barcode, the label's text or the path."),
    setting("--control-pattern", metavar="RE", help="Matches a control slide's barcode, label text or path."),
    setting("--mpp", type=float, help="Pixel size in µm, instead of what the files state."),
    setting("--specimen", type=SPECIMEN, default=defaults.SPECIMEN, help="Sets how many squamous cells are adequate."),
    preparation_option,
)
watch_options = together(
    reading_options,
    setting("--quiet-s", default=defaults.QUIET_S, help="How long a slide's files must stay unchanged."),
    setting("--patience-s", default=defaults.PATIENCE_S, help="How long to wait for a quiet slide to become whole."),
)
"""Shared with `serve`. Each parameter is named for its field of UploadSettings."""


@click.command()
@click.argument("folder", metavar="DIR", type=ANY_PATH)
@server_option
@bucket_option
@setting("--scanner", metavar="NAME", help="The scanner's name in results.  [default: this computer's]")
@setting("--journal", metavar="FILE", type=ANY_PATH, help="Records what is sent.  [default: in the user's settings]")
@watch_options
@setting("--max-mbit-per-s", type=float, help="A cap on the bandwidth.")
@setting("--cap-hours", metavar="7-18", help="When the cap holds, by this computer's clock.  [default: always]")
@setting("--poll-s", default=defaults.POLL_S, help="Seconds between checks of the folder.")
@setting("--heartbeat-s", default=defaults.HEARTBEAT_S, help="Seconds between heartbeats.")
@click.option("--once", is_flag=True, help="Upload what is there and exit, with status 1 if a slide is left.")
@click.option("--dry-run", is_flag=True, help="List each slide with its accession, and upload nothing.")
@setting("--port", type=PORT, help="Serve /healthz, /readyz and /metrics.")
@setting("--host", default="127.0.0.1", help="The address for --port.")
def upload(
    server: str,
    bucket: str,
    scanner: str | None,
    journal: Path | None,
    once: bool,
    dry_run: bool,
    port: int | None,
    host: str,
    **options: Any,
) -> None:
    """Send a scanner's slides to a server or a bucket.

    It watches DIR, and uploads each slide once the scanner has finished it. Nothing in DIR is changed.
    """
    from cytotriage.apps.uploader.settings import UploadSettings

    scanner = scanner or re.sub(r"[^A-Za-z0-9._-]", "-", socket.gethostname()).lstrip("._-")[:63] or "scanner"
    journal = journal or Path(click.get_app_dir("cytotriage")) / "uploads.sqlite"
    settings = UploadSettings(scanner=scanner, journal=journal, **options)
    if (once or dry_run) and not settings.folder.is_dir():
        raise RefusedError(Refusal.NOT_FOUND, "There is no such folder. Check the path, and that the share is mounted.")
    if dry_run:
        sys.exit(_list_slides(settings))
    if not (server or bucket):
        raise click.UsageError("Say where slides go with --server or --bucket, or try the folder with --dry-run.")
    destination = _server(server) if means_server(server, bucket) else _bucket(bucket, settings.folder)
    sys.exit(_upload(settings, destination, host, port, once=once))


def _upload(settings: "UploadSettings", destination: "Destination", host: str, port: int | None, *, once: bool) -> int:
    import logging

    from cytotriage.apps.uploader.agent import Uploader
    from cytotriage.runtime.logs import configure_logging
    from cytotriage.runtime.service import serve_probes

    configure_logging("uploader")
    log, stop = logging.getLogger(__name__), threading.Event()
    with Uploader(settings, destination) as uploader:
        # Windows service wrappers stop a console program with Ctrl-C or Ctrl-Break.
        for name in {"SIGINT", "SIGTERM", "SIGBREAK"} & signal.Signals.__members__.keys():
            signal.signal(signal.Signals[name], lambda *_: stop.set())
        if port:
            serve_probes(host, port, alive=uploader.stalled, ready=uploader.problem)
        if once:
            if sys.stderr.isatty():
                logging.disable(logging.WARNING)  # the progress line and the summary say it instead
            return _upload_present(uploader, settings, stop)
        log.info("watching", extra={"scanner": settings.scanner})
        uploader.run(stop)
    log.info("stopped")
    return 0


def _server(url: str) -> "Destination":
    require_extra("upload", "requests")
    from cytotriage.apps.uploader.server_destination import ServerDestination

    return ServerDestination(url)


def _bucket(bucket: str, watched: Path) -> "Destination":
    from cytotriage.apps.uploader.destination import StoreDestination
    from cytotriage.runtime.storage.opening import open_store, require_outside

    require_outside(store := open_store(bucket), watched)
    return StoreDestination(store)


def _upload_present(uploader: "Uploader", settings: "UploadSettings", stop: threading.Event) -> int:
    from cytotriage.apps.uploader.agent import upload_present

    with progress_line() as show:
        left = upload_present(uploader, settings, stop, show)
    click.echo(f"Slides uploaded: {uploader.sent_scans:,}. Left: {len(left):,}.")
    for trouble, count in Counter(left).most_common():
        click.echo(f"  {count:,}: {trouble}")
    if problem := uploader.problem():
        click.echo(f"Problem: {problem}")
    elif left and not stop.is_set():
        click.echo("--dry-run names the slides that are not whole, and --patience-s 0 sends them as they are.")
    return EXIT_FAILED if left or problem or not uploader.has_listed_folder.is_set() else 0


def _list_slides(settings: "UploadSettings") -> int:
    from cytotriage.apps.uploader.accession import find_accessions, find_staining
    from cytotriage.apps.uploader.finder import SlideFinder
    from cytotriage.apps.uploader.inspection import Inspection, inspect

    slides, unreadable = SlideFinder(settings.folder).find()
    whole_count = 0
    for slide in sorted(slides, key=lambda slide: slide.written_at_ns):
        try:
            inspection = inspect(settings.folder, slide)
        except CytotriageError as error:
            inspection = Inspection([], refusal=RefusedError(Refusal.UNREADABLE, str(error)))
        match find_accessions(slide.path, inspection.label, settings.reading):
            case []:
                case = "no accession"
            case [accession]:
                case = f"accession {accession}"
            case several:
                case = f"CONFLICT between {', '.join(several)}"
        run, lot, is_control = find_staining(slide.path, inspection.label, settings.reading)
        case = ("CONTROL" if is_control else case) + f", run {run}" * bool(run) + f", lot {lot}" * bool(lot)
        whole_count += inspection.is_whole
        size = f"{slide.size_bytes / 1e6:,.1f} MB" + f" in {len(slide.files)} files" * (len(slide.files) > 1)
        state = "whole" if inspection.is_whole else f"NOT WHOLE\n    {inspection.flaw}"
        click.echo(f"{printable(slide.path)}: {size}, {case}, {state}")
    for path in unreadable:
        click.echo(f"{printable(path)}: CANNOT BE READ")
    click.echo(f"Slides: {len(slides):,}. Whole: {whole_count:,}. Nothing was uploaded.")
    return EXIT_REFUSED if unreadable or whole_count < len(slides) else 0
