"""What the commands of all the assays share."""

from collections.abc import Iterable
from itertools import product
from pathlib import Path

import click

from cytotriage.cli.options import ANY_PATH
from cytotriage.errors import Refusal, RefusedError

INPUT = ANY_PATH

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
scale_option = click.option(
    "--scale",
    type=click.Choice(["beta", "percent", "m"], case_sensitive=False),
    default="beta",
    help="What the arrays' table holds. One on another scale is refused.",
)


def protect_inputs(inputs: Iterable[Path | None], outputs: Iterable[Path]) -> None:
    for path, output in product(filter(None, inputs), filter(Path.exists, outputs)):
        if path.exists() and path.samefile(output):
            raise RefusedError(Refusal.BAD_INPUT, f"{path} is one of the inputs, and would be replaced. Change --out.")
