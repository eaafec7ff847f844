"""The `cytotriage` command of the small package in infra/uploader, which lacks what the other commands need."""

from pathlib import Path

import click

from cytotriage.cli.console import Program
from cytotriage.cli.doctor.command import doctor, watch_option
from cytotriage.cli.options import BUCKET_FORMS, setting
from cytotriage.cli.upload import upload
from cytotriage.common.version import __version__


@click.group(cls=Program, commands=[upload])
@click.version_option(__version__, prog_name="cytotriage-uploader")
def main() -> None:
    """Send a scanner's slides to cytotriage. Only the uploader is installed here."""


@main.command("doctor")
@setting("--bucket", metavar="NAME", required=True, help=f"Where slides go: {BUCKET_FORMS}.")
@watch_option
@click.pass_context
def check(context: click.Context, bucket: str, watch: Path | None) -> None:
    """Check the key, the way to the bucket, and the folder. Exits with 1 if there is a fault."""
    context.invoke(doctor, bucket=bucket, watch=watch)
