"""The groups to which this package's modules add their commands."""

import click


@click.group()
def methylation() -> None:
    """Read DNA methylation assays, fit models to them, and score samples."""


@methylation.group()
def discover() -> None:
    """Fit a model to a cohort by one of the published methods, and report on it."""


@methylation.group()
def simulate() -> None:
    """Write a simulated cohort, to try the other commands on."""
