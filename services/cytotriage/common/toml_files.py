"""Reads a TOML file of settings into a pydantic model."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from cytotriage.common.errors import Refusal, RefusedError


class StrictTable(BaseModel):
    """A TOML table in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


Settings = TypeVar("Settings", bound=StrictTable)


def read_toml(path: Path | None, kind: type[Settings]) -> Settings:
    """Returns the file's settings, or the defaults if there is no path. Validators get the path as their context."""
    try:
        return kind.model_validate(tomllib.loads(path.read_text("utf-8-sig")) if path else {}, context=path)
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")]))
    except (OSError, ValueError) as error:
        cause = f"it cannot be read as TOML in UTF-8 ({error})"
    raise RefusedError(Refusal.BAD_INPUT, f"{path}: {cause}.")
