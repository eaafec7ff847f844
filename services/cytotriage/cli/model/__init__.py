"""`cytotriage model`."""

import click

from cytotriage.cli.model.bundles import combine, lock, show
from cytotriage.cli.model.slides import calibrate, evaluate, mine
from cytotriage.cli.model.training import pretrain, train


@click.group(commands=[calibrate, combine, evaluate, lock, mine, pretrain, show, train])
def model() -> None:
    """Make a laboratory's own model: mine, train, calibrate, lock, evaluate."""
