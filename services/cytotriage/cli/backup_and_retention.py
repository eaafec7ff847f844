"""The `backup`, `restore`, `erase` and `expire` commands."""

import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli import options
from cytotriage.cli.console import EXIT_FAILED, ProgressLine
from cytotriage.cli.options import setting
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.common.phrases import counted
from cytotriage.runtime.settings import Connections

if TYPE_CHECKING:
    from cytotriage.admin.backup.restoring import RestoreSummary
    from cytotriage.admin.installation import Installation

_FAULTS_SHOWN = 50
_DAYS_A_YEAR = 365.25
_LOST = """these are lost:
  Orders, imports, plates, verdicts, signatures and changes of roles.
  Lists of staining runs, and what people did with scans: one that was moved is back in its first case.
  Enter the orders, the runs and the scans' cases again before anyone signs."""
_store_options = options.together(options.database_options, options.bucket_option, options.work_bucket_option)


def _days(context: click.Context, parameter: click.Parameter, text: str) -> int | None:
    """Parses an age into days. The unit is required, because mistaking 10 years for 10 days could not be undone."""
    if not text:
        return None
    if not (match := re.fullmatch(r"0*([1-9]\d{0,4}) ?(d|days?|y|years?)", text.strip().lower())):
        raise click.BadParameter("Give whole days or years, such as 90d or 10y.")
    return int(match[1]) if match[2][0] == "d" else math.ceil(int(match[1]) * _DAYS_A_YEAR)


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.option("--keep", metavar="N", type=click.IntRange(1), help="Then delete all but the newest N.  [default: all]")
@click.option("--verify", is_flag=True, help="Check every byte of the backups in FOLDER, instead of making one.")
@_store_options
def backup(folder: Path, keep: int | None, verify: bool, **stores: Any) -> None:
    """Back up, while the services run.

    It adds a backup to FOLDER. Only new slides are copied; a cluster's come from --bucket and --work-bucket.
    """
    from cytotriage.admin.backup.archive import Archive
    from cytotriage.admin.backup.taking import back_up, back_up_database

    line = ProgressLine()
    if verify:
        if keep:
            raise click.UsageError("--verify deletes nothing, so it takes no --keep.")
        if not (archive := Archive(folder)).damaged:
            archive.choose()
        with line.ticking("reading"):
            damaged = archive.verify(partial(line.show, "reading"))
        _exit_on_faults([f"{folder / name} is missing or damaged." for name in damaged])
        for name, snapshot in archive.snapshots.items():
            click.echo(f"{name} is whole, with {counted(snapshot.reports.signed, 'signed report')}.")
        return
    progress = partial(line.show, "copying")
    if stores["bucket"] or options.means_data_folder(stores["data"], stores["database_url"]):
        with _open_installation(**stores) as installation, line.ticking("backing up"):
            skips_bucket = bool(installation.bucket) and options.is_typed("bucket") and not stores["bucket"]
            made = back_up(installation, folder, keep, progress, skips_bucket=skips_bucket)
        slides = f"{made.copied_bytes / 1e6:,.1f} MB of slides and models were new."
        slides = "It has no slides: they are in the bucket." if skips_bucket else slides
    else:
        with options.open_database(None, stores["database_url"]) as database, line.ticking("backing up"):
            made = back_up_database(database, folder, keep)
        slides = "It has no slides: for those, give --bucket and --work-bucket."
    click.echo(f"Backup {made.name} holds {counted(made.snapshot.reports.signed, 'signed report')}. {slides}")
    for note in made.notes:
        click.echo(note, err=True)
    _exit_on_faults(made.faults)


@click.command()
@click.argument("folder", type=options.FOLDER, required=False)
@click.option("--at", "name", metavar="NAME", default="", help="A backup in FOLDER/snapshots.  [default: the newest]")
@click.option(
    "--salvage", metavar="DIR", type=options.FOLDER, help="Add this old data folder's later scans and erasures."
)
@click.option(
    "--in-place", is_flag=True, help="Instead of FOLDER: prepare a database that was restored by other means."
)
@click.option("--live", "is_live", is_flag=True, help="Replace the original, and so take orders and send reports.")
@_store_options
def restore(folder: Path | None, name: str, salvage: Path | None, in_place: bool, is_live: bool, **stores: Any) -> None:
    """Restore a backup.

    It restores from FOLDER into an empty data folder or database, on which no service may be running. The result is
    a practice copy, unless you give --live, now or later.
    """
    from filelock import FileLock, Timeout

    from cytotriage.admin.backup import restoring
    from cytotriage.admin.backup.archive import METHYLATION_MODELS, Archive
    from cytotriage.cases.audit import command_line_actor
    from cytotriage.cases.restores import go_live

    is_folder, root = options.means_data_folder(stores["data"], stores["database_url"]), stores["data"]
    if is_live and not (folder or in_place or name or salvage):
        with options.open_database(root, stores["database_url"]) as database, database.writing() as session:
            was_practice = go_live(session, command_line_actor())
        state = "may now take orders and send reports" if was_practice else "was live already"
        return click.echo(f"This installation {state}.")
    if in_place == bool(folder) or (in_place and name) or (salvage and (in_place or not is_folder)):
        raise click.UsageError("Give either FOLDER or --in-place. --at needs FOLDER, and --salvage also --data.")
    if not folder:
        with _open_installation(**stores, check_schema=False) as installation:
            if not installation.data:
                return _print_summary(restoring.prepare_restored(installation))
            try:
                with FileLock(installation.data.lock, timeout=0):
                    return _print_summary(restoring.prepare_restored(installation))
            except Timeout:
                raise RefusedError(Refusal.CONFLICT, "Stop `cytotriage serve` first.") from None
    archive, line = Archive(folder), ProgressLine()
    name, progress = archive.choose(name), partial(line.show, "copying")
    with line.ticking("restoring"):
        if is_folder:
            folder_root = root or options.DEFAULT_DATA
            bucket = stores["bucket"] if options.is_typed("bucket") else None  # a variable may name a cluster's
            summary = restoring.restore_folder(
                archive, name, folder_root, salvage, progress, is_live=is_live, bucket=bucket
            )
        else:
            with _open_installation(**stores, check_schema=False) as installation:
                summary = restoring.restore_cluster(archive, name, installation, progress, is_live=is_live)
    click.echo(f"Restored backup {name}. Its signed reports match their checksum.")
    if not is_live:
        click.echo("It is a practice copy, which takes no order and sends no report until `cytotriage restore --live`.")
    if any(file.startswith(METHYLATION_MODELS) for file in archive.snapshots[name].files):
        holder = (root or options.DEFAULT_DATA) if is_folder else archive.folder(name)
        click.echo(f"Its methylation models are in {holder / METHYLATION_MODELS}, for --methylation-models.")
    return _print_summary(summary)


@click.command()
@click.argument("accession", required=False)
@click.option("--scan", "scan_id", metavar="SCAN", help="Erase a scan that has no case, instead of a case.")
@click.option("--reason", required=True, help="The reason, for the audit trail. It must not name the patient.")
@click.option("--dry-run", is_flag=True, help="Only say what would be erased.")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
@_store_options
def erase(accession: str | None, scan_id: str | None, reason: str, dry_run: bool, yes: bool, **stores: Any) -> None:
    """Erase one case for good. Its slides, results, orders and signed reports all go."""
    from cytotriage.admin.retention import erasing, erasure_plan
    from cytotriage.admin.retention.garbage_collection import own_incoming
    from cytotriage.cases import audit

    if (accession is None) == (scan_id is None):
        raise click.UsageError("Give either an accession or --scan.")
    choose = erasure_plan.choose_scan if accession is None else erasure_plan.choose_case
    with _open_installation(**stores) as installation:
        request = audit.command_line_actor(), reason, accession or scan_id or "", own_incoming(installation.data)
        _require_may_delete(installation)
        with installation.database.writing() as session:
            shown = choose(session, *request)
            session.rollback()
        click.echo("\n  ".join([shown.names[0], *shown.notes]))
        if dry_run:
            return
        if not yes:
            click.confirm("Erase it? This cannot be undone", abort=True)
        with ProgressLine().ticking("erasing"), installation.database.writing() as session:
            if (choice := choose(session, *request)).notes != shown.notes:
                raise RefusedError(Refusal.CONFLICT, "The data changed meanwhile. Nothing was erased: try again.")
            erasing.apply(session, choice.removal)
        _delete_files(installation)
    click.echo("Erased. It remains in earlier backups, and in whatever other systems were sent.")
    if installation.data:
        click.echo("Back up now, so that a restore knows of this.")


@click.command()
@setting("--keep-slides", metavar="AGE", default="", callback=_days, help="Such as 90d or 5y.  [default: for ever]")
@setting("--keep-cases", metavar="AGE", default="", callback=_days, help="With their reports.  [default: for ever]")
@click.option("--dry-run", is_flag=True, help="Only list what is due.")
@_store_options
def expire(keep_slides: int | None, keep_cases: int | None, dry_run: bool, **stores: Any) -> None:
    """Remove old slides, or erase old cases. Ages count from the last signature. It also finishes any erasure."""
    from cytotriage.admin.retention import expiry
    from cytotriage.admin.retention.garbage_collection import delete_abandoned_uploads
    from cytotriage.cases import audit
    from cytotriage.cases.reading_sets.sets import scans_in_open_sets
    from cytotriage.cases.removals import RemovalKind

    if keep_slides and keep_cases and keep_slides > keep_cases:
        raise click.UsageError("Slides go with their case, so --keep-slides cannot be longer than --keep-cases.")
    if not (keep_slides or keep_cases):
        click.echo("Neither --keep-slides nor --keep-cases is set, so nothing expires.")
    actor = audit.command_line_actor()
    with _open_installation(**stores) as installation:
        _require_may_delete(installation)
        for kind, days, would, did in (
            (RemovalKind.ERASURE, keep_cases, "Would erase", "Erased"),
            (RemovalKind.IMAGES, keep_slides, "Would remove the images of", "Removed the images of"),
        ):
            if not days:
                continue
            cases, scans, line = 0, 0, ProgressLine()
            with line.ticking("expiring"):
                for part in expiry.expire(installation.database, actor, kind, days, dry_run=dry_run):
                    cases, scans = cases + len(part.removal.case_ids), scans + len(part.removal.scans)
                    line.clear()
                    for name in part.names if dry_run else ():  # a real run's output may go into a log
                        click.echo(f"  {name}")
            click.echo(f"{would if dry_run else did} {counted(cases, 'case')} and {counted(scans, 'scan')}.")
        with installation.database.reading() as session:
            if (keep_slides or keep_cases) and (kept := len({*session.scalars(scans_in_open_sets())})):
                click.echo(f"Kept until their reading sets are closed: {counted(kept, 'scan')}.")
        if not dry_run:
            _delete_files(installation)
        if abandoned := delete_abandoned_uploads(installation, dry_run=dry_run):
            verb = "Would delete" if dry_run else "Deleted"
            click.echo(f"{verb} {counted(abandoned, 'upload')} that never finished.")


@contextmanager
def _open_installation(
    data: Path | None, database_url: str, bucket: str, work_bucket: str, *, check_schema: bool = True
) -> Iterator["Installation"]:
    from cytotriage.admin.installation import Installation
    from cytotriage.admin.retention.garbage_collection import require_own_buckets

    with options.open_database(data, database_url, check_schema=check_schema) as database:
        if options.means_data_folder(data, database_url):
            yield Installation.in_folder(database, data or options.DEFAULT_DATA)
        else:
            from cytotriage.admin.installation import open_cluster_store
            from cytotriage.runtime.storage.opening import open_store

            Connections(bucket=bucket, work_bucket=work_bucket).require("bucket", "work_bucket")
            # A restore may fill new folders, and its database may have no tables.
            slides, work = (
                open_cluster_store(database, x) if check_schema else open_store(x) for x in (bucket, work_bucket)
            )
            installation = Installation(database, slides, work, bucket=slides.address)
            if check_schema:
                require_own_buckets(installation)
            yield installation


def _require_may_delete(installation: "Installation") -> None:
    from cytotriage.cases.restores import require_live

    installation.require_own_slide_store()
    if not installation.data:
        with installation.database.reading() as session:
            require_live(session, "it deletes no slide, in case its bucket is the original's")


def _delete_files(installation: "Installation") -> None:
    from cytotriage.admin.backup.free_space import is_rewrite_due
    from cytotriage.admin.retention.garbage_collection import collect_garbage

    line = ProgressLine()
    try:
        with line.ticking("deleting"):
            collect_garbage(installation, partial(line.show, "deleting"))
    except TransientError as error:
        raise TransientError(f"{error} Files are left to delete: `cytotriage expire` finishes that.") from None
    if installation.data and is_rewrite_due(installation.data):
        click.echo("Fragments may remain in the database's unused space, until `serve` rewrites it at its next start.")


def _print_summary(summary: "RestoreSummary") -> None:
    last = summary.last_event_at and datetime.fromtimestamp(summary.last_event_at).astimezone()
    click.echo(f"Signed reports: {summary.reports:,}")
    if last:
        click.echo(f"From {last:%Y-%m-%d %H:%M:%S %Z} on, {_LOST}")
    click.echo(f"Erasures since the backup, now repeated: {summary.erased_again:,}")
    click.echo(f"Later scans in storage, to be analysed: {summary.newer_scans:,}")
    click.echo(f"Announcements that wait for a person: {summary.stopped_announcements:,}")
    click.echo("Every token, password and sign-in is revoked.")
    _exit_on_faults(summary.faults)


def _exit_on_faults(faults: Sequence[str]) -> None:
    for fault in faults[:_FAULTS_SHOWN]:
        click.echo(fault, err=True)
    if faults:
        click.echo(f"Error: the command found {counted(len(faults), 'fault')}.", err=True)
        sys.exit(EXIT_FAILED)
