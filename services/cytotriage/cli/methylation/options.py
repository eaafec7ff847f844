"""The options that the methylation commands share."""

from collections.abc import Callable
from typing import Any

import click

_MAX_NAME_CHARACTERS = 160  # leaves room for a response model's stage


scale_option = click.option(
    "--scale",
    type=click.Choice(["beta", "percent", "m"], case_sensitive=False),
    default="beta",
    help="The scale of the array table's values. A table on another scale is refused.",
)


def seed_option(draws: str) -> Callable[[Any], Any]:
    return click.option("--seed", type=click.IntRange(0, 2**32), default=0, help=f"Random seed for {draws}.")


def name_option(default: str | None = None) -> Callable[[Any], Any]:
    def checked(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
        if name is not None and not (len(name) <= _MAX_NAME_CHARACTERS and name.isprintable() and name.strip()):
            raise click.BadParameter(f"it must be one line of up to {_MAX_NAME_CHARACTERS} characters.")
        return name and name.strip()

    return click.option("--name", default=default, callback=checked, help="The model's name, unique within a service.")


def listed(text: str | None) -> list[str]:
    return [each.strip() for each in (text or "").split(",") if each.strip()]
