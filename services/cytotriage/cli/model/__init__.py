"""The `model` commands, which train and validate a laboratory's own model."""

import click

from cytotriage.cli.console import CommandGroup
from cytotriage.cli.model.bundles import combine, lock, show
from cytotriage.cli.model.slides import calibrate, evaluate, mine
from cytotriage.cli.model.training import pretrain, train


@click.group(
    cls=CommandGroup,
    commands=[mine, train, calibrate, lock, evaluate, show, combine, pretrain],
    sections={"The loop, in order": ["mine", "train", "calibrate", "lock", "evaluate"]},
)
def model() -> None:
    """Train and validate a laboratory's own slide model."""
