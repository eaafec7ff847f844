"""The groups to which this package's modules add their commands."""

import click

from cytotriage.cli.console import CommandGroup


@click.group(
    cls=CommandGroup,
    sections={
        "Read assays": ["wells", "levels", "preprocess", "cell-types"],
        "Use a model": ["score", "show"],
        "Make a model": ["discover", "tree", "simulate"],
    },
)
def methylation() -> None:
    """Read DNA methylation assays, fit models, and score samples."""


@methylation.group()
def discover() -> None:
    """Fit a model to a cohort by one of the published methods, and report on it."""


@methylation.group()
def simulate() -> None:
    """Write a simulated plate or cohort, to try the other commands on."""
