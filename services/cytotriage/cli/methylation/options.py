"""The options that the methylation commands share."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

import click

from cytotriage.cli.options import CSV_OUTPUT, FILE, decimal_option, json_option, sheet_option, together

if TYPE_CHECKING:
    from cytotriage.methylation.qmsp.plate import ReadOptions

_MAX_NAME_CHARACTERS = 160  # leaves room for a response model's stage


scale_option = click.option(
    "--scale",
    type=click.Choice(["beta", "percent", "m"], case_sensitive=False),
    default="beta",
    help="The scale of the array table's values. A table on another scale is refused.",
)
reading_options = together(
    click.option("--plate-map", metavar="FILE", type=FILE, help="What is in each well, if the export does not say."),
    click.option("--column", "columns", metavar="FIELD=HEADING", multiple=True, help="Such as 'ct=Cycle Number'."),
    click.option("--control", "controls", metavar="NAME=ROLE", multiple=True, help="Such as 'HeLa=positive_control'."),
    click.option("--standard", "standards", metavar="NAME=QUANTITY", multiple=True, help="Such as 'STD_1=1e6'."),
    click.option("--omit", metavar="A1,B2", help="Leave these wells out."),
    click.option("--not-amplified", metavar="TEXT", multiple=True, help="A Ct that means no amplification, e.g. 40."),
    sheet_option,
    decimal_option,
)
output_options = together(
    click.option("--out", metavar="CSV", type=CSV_OUTPUT, help="Write a CSV table too."),
    json_option,
)


def seed_option(draws: str) -> Callable[[Any], Any]:
    return click.option("--seed", type=click.IntRange(0, 2**32), default=0, help=f"Random seed for {draws}.")


def specificity_option(default: str) -> Callable[[Any], Any]:
    def checked(_: click.Context, __: click.Parameter, share: float | None) -> float | None:
        if share is not None and not 0 < share <= 1:
            raise click.BadParameter("it must be a fraction above 0, such as 0.7 for 70%.")
        return share

    meaning = f"Set the cut-off at this specificity, such as 0.7.  [default: {default}]"
    return click.option("--specificity", type=float, metavar="SHARE", callback=checked, help=meaning)


def name_option(default: str | None = None) -> Callable[[Any], Any]:
    def checked(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
        if name is not None and not (len(name) <= _MAX_NAME_CHARACTERS and name.isprintable() and name.strip()):
            raise click.BadParameter(f"it must be one line of up to {_MAX_NAME_CHARACTERS} characters.")
        return name and name.strip()

    return click.option("--name", default=default, callback=checked, help="The model's name, unique within a service.")


def listed(text: str | None) -> list[str]:
    return [each.strip() for each in (text or "").split(",") if each.strip()]


def read_options(
    files: Sequence[Path],
    *,
    plate_map: Path | None,
    columns: Sequence[str],
    controls: Sequence[str],
    standards: Sequence[str],
    omit: str | None,
    not_amplified: Sequence[str],
    sheet: str | None,
    decimal_mark: str | None,
    markers: str | None = None,
) -> "ReadOptions":
    from cytotriage.methylation.qmsp.plate import ReadOptions, Role
    from cytotriage.tables.files import read_bytes

    if len(files) > 1 and (omit or plate_map):
        raise click.UsageError("--omit and --plate-map go with one file.")
    roles = _pairs(controls, "--control")
    if not set(roles.values()) <= set(get_args(Role)):
        raise click.BadParameter(f"a role is one of {', '.join(get_args(Role))}.", param_hint="--control")
    quantities = {name: click.FLOAT(text) for name, text in _pairs(standards, "--standard").items()}
    if not all(0 < quantity < math.inf for quantity in quantities.values()):
        raise click.BadParameter("a quantity is a number above 0.", param_hint="--standard")
    return ReadOptions(
        plate_map=read_bytes(plate_map) if plate_map else None,
        plate_map_name=str(plate_map),
        columns={field.strip().lower(): heading for field, _, heading in (each.partition("=") for each in columns)},
        roles=cast(dict[str, Role], roles),
        quantities=quantities,
        omit=listed(omit),
        not_amplified=not_amplified,
        markers=listed(markers),
        sheet=sheet,
        decimal_mark=decimal_mark,
    )


def _pairs(texts: Sequence[str], flag: str) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("it takes a sample's name, then =, then the value.", param_hint=flag)
    return {name: value.strip() for name, _, value in (text.rpartition("=") for text in texts)}
