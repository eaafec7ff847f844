"""The `cytotriage` command of the small package in infra/uploader, which lacks what the other commands need."""

from pathlib import Path

import click

from cytotriage.cli.console import Program
from cytotriage.cli.doctor.command import doctor, watch_option
from cytotriage.cli.options import bucket_option, means_server, server_option
from cytotriage.cli.upload import upload
from cytotriage.common.version import __version__


@click.group(cls=Program, commands=[upload])
@click.version_option(__version__, prog_name="cytotriage-uploader")
def main() -> None:
    """Send a scanner's slides to cytotriage. Only the uploader is installed here."""


@main.command("doctor")
@server_option
@bucket_option
@watch_option
@click.pass_context
def check(context: click.Context, server: str, bucket: str, watch: Path | None) -> None:
    """Check the credentials, the way out, and the folder. Exits with 1 if there is a fault."""
    if not (server or bucket):
        raise click.UsageError("Say where slides go with --server or --bucket.")
    where = {"server": server} if means_server(server, bucket) else {"bucket": bucket}
    context.invoke(doctor, watch=watch, **where)
