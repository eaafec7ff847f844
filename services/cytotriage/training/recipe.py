"""The settings of a training run, and the work folder from which an interrupted run resumes."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.detection.models.bundle import Bundle
from cytotriage.training.examples import Example

_MARK = "cytotriage-training.txt"


@dataclass(frozen=True)
class Recipe:
    network: str
    optimiser: str
    learning_rate: float
    batch_size: int
    epochs: int
    patience: int
    """The number of epochs without a lower held-out loss after which training stops."""
    seed: int = 0
    quantise: bool = True
    pooled: bool = False
    """For CNN4: take each filter's maximum over the tile, and train mostly on patches."""
    halving_epochs: int | None = None
    """The learning rate falls to a half after this many epochs, to a third after twice as many, and so on."""


PUBLISHED_CNN4 = Recipe("cnn4", "sgd", 1e-3, 48, epochs=100, patience=10)
# These are our own. The authors' CNN4 hardly learns from a few thousand tiles, and they published no other recipe.
RECIPES = {
    recipe.network: recipe
    for recipe in (
        Recipe("cell", "adam", 2e-4, 64, epochs=30, patience=8),
        Recipe("cnn4", "adam", 1e-3, 16, epochs=100, patience=10, pooled=True, halving_epochs=4),
        Recipe("inception-v3", "adam", 3e-4, 16, epochs=100, patience=10),
        Recipe("efficientnet-v2-b2", "adam", 3e-4, 16, epochs=100, patience=10),
    )
}


def choose_recipe(network: str, start: Bundle, *, published: bool) -> Recipe:
    """Returns the network's recipe. A CNN4 with the published layers goes on with the published recipe."""
    require(network == "cnn4" or not published, "--published is for --network cnn4. No other recipe was published.")
    has_published_layers = start.card.networks == ("cnn4",) == (network,) and not start.is_pooled("tile")
    return PUBLISHED_CNN4 if published or has_published_layers else RECIPES[network]


@dataclass(frozen=True)
class WorkFolder:
    """A folder beside the bundle, which lasts until the bundle is written. It holds pictures of patients' cells."""

    root: Path

    @classmethod
    @contextmanager
    def beside(cls, out: Path) -> Iterator["WorkFolder"]:
        """Creates the folder, and deletes it afterwards unless training was interrupted and can be resumed."""
        root = out.resolve().with_name(f"{out.resolve().name}.partial")
        if root.exists() and not (root / _MARK).exists():
            raise RefusedError(Refusal.BAD_INPUT, f"Training needs the folder {root}. Move it, or give another --out.")
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (root / _MARK).write_text("Run the same `cytotriage model train` again to resume, or delete this folder.\n")
        try:
            yield cls(root)
        except BaseException:
            if not any(root.glob("*/history.json")):
                shutil.rmtree(root)
            raise
        shutil.rmtree(root)

    def checkpoints(self, recipe: Recipe, start_digest: str, examples: Sequence[Example]) -> Path:
        """Returns the checkpoint folder for this recipe and these examples. Epochs and patience do not change it."""
        settings = asdict(recipe) | {"epochs": 0, "patience": 0, "quantise": True}
        digest = hashlib.sha256(json.dumps([settings, start_digest]).encode())
        for each in examples:
            size_bytes = each.path.stat().st_size
            identity = each.patient, each.is_positive, each.path.name, size_bytes, each.zoom, each.radius_px
            digest.update(json.dumps(identity).encode())
        (folder := self.root / digest.hexdigest()[:16]).mkdir(exist_ok=True)
        return folder
