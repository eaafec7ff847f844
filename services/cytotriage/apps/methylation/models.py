"""Loads, stores and selects the models that the service offers."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import update

from cytotriage import methylation
from cytotriage.cases.db.database import Database, insert_into, lock
from cytotriage.cases.db.record_tables import MethylationModel
from cytotriage.common.errors import Refusal, RefusedError, missing_extra_error
from cytotriage.methylation.model import Model
from cytotriage.methylation.model_files import load_model, model_json

DEMO_MODEL = Path(methylation.__file__).with_name("demo_panel.json")


def load_models(sources: Sequence[Path]) -> list[Model]:
    """Loads the models from files, or from folders of `.json` files. If none is given, loads the demo model."""
    by_name: dict[str, Model] = {}
    for path in [path for source in sources for path in _files_at(source)] or [DEMO_MODEL]:
        model = load_model(path)
        if model.assay == "array" and not find_spec("pyarrow"):
            raise missing_extra_error("methylation", f"{path}, which is for arrays,")
        if by_name.setdefault(model.name, model).digest != model.digest:
            raise RefusedError(
                Refusal.BAD_MODEL, f"{path} and another model are both named “{model.name}”. Edit a `name`."
            )
    return list(by_name.values())


def store_models(database: Database, models: Sequence[Model]) -> None:
    """Copies the models into the database, so that backups include them."""
    rows = [{"digest": model.digest, "content": model_json(model), "is_in_use": True} for model in models]
    is_in_use = MethylationModel.digest.in_([model.digest for model in models])
    with database.writing() as session:
        lock(session, "methylation models")
        session.execute(insert_into(session, MethylationModel).on_conflict_do_nothing(), rows)
        session.execute(update(MethylationModel).values(is_in_use=is_in_use))


def choose_model(models: Sequence[Model], name_or_digest: str) -> Model:
    found = [model for model in models if name_or_digest in ("", model.name, model.digest)]
    if len(found) == 1:
        return found[0]
    names = ", ".join(f"“{model.name}”" for model in models) or "none"
    reason = Refusal.BAD_INPUT if found else Refusal.NOT_FOUND
    raise RefusedError(reason, f"Choose a model. For this, the service has {names}.")


def _files_at(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    files = set(source.glob("[!.]*")) - set(source.glob("*-report.json"))  # a discovery writes one beside its models
    if paths := sorted(path for path in files if path.suffix.lower() == ".json"):
        return paths
    raise RefusedError(Refusal.BAD_MODEL, f"There is no model in {source}. Put a model's .json file there.")
