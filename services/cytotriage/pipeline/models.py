"""Keeps bundles in the work store by digest, so that every worker can run the model that an analysis is using."""

from collections.abc import Sequence
from pathlib import Path

from cytotriage.cases.db.database import Database
from cytotriage.cases.scans.lifecycle import register_models
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.models.bundle import SHIPPED_BUNDLE, Bundle, load_bundle, read_bundle
from cytotriage.detection.models.card import require_distinct
from cytotriage.runtime.storage.store import Store, changed


def load_locked(folders: Sequence[Path]) -> list[Bundle]:
    """Loads the bundles, or the shipped one if none is named. Refuses any that is not locked."""
    bundles = [load_bundle(folder) for folder in folders or [SHIPPED_BUNDLE]]
    for folder, bundle in zip(folders, bundles, strict=False):
        if bundle.card.unlocked:
            fix = "Run `cytotriage model calibrate` and `cytotriage model lock` on it first."
            raise RefusedError(Refusal.BAD_MODEL, f"{folder} is not locked, so it cannot read cases. {fix}")
    require_distinct([bundle.card for bundle in bundles])
    return bundles


def publish_models(bundles: Sequence[Bundle], work: Store, database: Database) -> None:
    """Stores the bundles, and makes them the models of all analyses that start from now on."""
    for bundle in bundles:
        for name, content in bundle.files.items():
            work.create(model_folder(bundle.digest) + name, content)
    with database.writing() as session:
        register_models(session, bundles)


def fetch_model(digest: str, work: Store) -> Bundle:
    try:
        bundle = read_bundle(lambda name: work.read(model_folder(digest) + name), model_folder(digest))
    except RefusedError:  # no fault of the slide
        raise changed(model_folder(digest)) from None
    if bundle.digest != digest:
        raise changed(model_folder(digest))
    return bundle


def model_folder(digest: str) -> str:
    return f"models/{digest}/"
