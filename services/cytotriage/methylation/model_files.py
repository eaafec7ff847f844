"""Reading and writing a model's JSON file."""

import json
from collections import Counter
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.files import atomic_write
from cytotriage.common.phrases import quoted
from cytotriage.methylation.model import FORMAT_VERSION, Model
from cytotriage.tables.files import read_bytes
from cytotriage.tables.limits import require_at_most

MAX_MODEL_BYTES = 128 << 20
_MAX_FAULTS_SHOWN = 5


def load_model(path: str | PathLike[str]) -> Model:
    return parse_model(read_bytes(Path(path)), str(path))


def parse_model(content: bytes, name: str) -> Model:
    """Parses and validates a model's JSON. `name` is only for messages."""
    require_at_most(MAX_MODEL_BYTES, len(content), "bytes", name)
    try:
        stored = json.loads(content, object_pairs_hook=_refuse_repeated_keys)
        if not isinstance(stored, dict) or "format_version" not in stored:
            raise ValueError("it must be a JSON object with a `format_version`")
        if stored["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is not {FORMAT_VERSION}; upgrade cytotriage")
        return Model.model_validate(stored)
    except (ValueError, RecursionError) as error:
        raise RefusedError(Refusal.BAD_MODEL, f"{name} is not a usable methylation model: {_explain(error)}") from error


def model_json(model: Model) -> str:
    return json.dumps(model.content, indent=1, ensure_ascii=False) + "\n"


def save_model(model: Model, path: str | PathLike[str]) -> None:
    """Writes the model as JSON, replacing any earlier file atomically."""
    target = Path(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(target) as file:
            file.write(model_json(model).encode())
    except OSError as error:
        raise RefusedError(Refusal.BAD_INPUT, f"cannot write the model to {path}: {error.strerror}") from error


def _refuse_repeated_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Refuses a repeated key. `json` would silently keep the last of two coefficients for one marker."""
    if len(merged := dict(pairs)) < len(pairs):
        raise ValueError(f"{quoted(Counter(key for key, _ in pairs).most_common(1)[0][0])} is given twice")
    return merged


def _explain(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error})"
    if not isinstance(error, ValidationError):
        return str(error)
    faults = []
    for fault in error.errors()[:_MAX_FAULTS_SHOWN]:
        place = ".".join(str(step) for step in fault["loc"] if step not in ("leaf", "split"))
        message = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{quoted(place)}: {message}" if place else message)
    return "; ".join(faults)
