"""Trains a network on labelled examples, and returns it as an unlocked bundle."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.common.errors import CytotriageError, Refusal, RefusedError
from cytotriage.common.phrases import counted
from cytotriage.detection.models.bundle import FINDER, FLOAT, QUANTISED, Bundle, seal_bundle
from cytotriage.detection.models.card import BEFORE_THAT_AS, CELL_NETWORK, TILE_NETWORKS, ModelCard
from cytotriage.detection.models.cpu import OnnxNetwork
from cytotriage.detection.models.ensembles import sigmoid
from cytotriage.detection.models.gpu import import_keras, load_model
from cytotriage.detection.scoring import Scorer
from cytotriage.training.bundles import NOT_LOCKED, RECORD
from cytotriage.training.epochs import Dataset, Epoch, Schedule, best_epoch, fit_epochs, held_out_logits
from cytotriage.training.examples import MAX_CELL_EXAMPLES, MAX_EXAMPLES, Example, ExampleSet, split_by_patient
from cytotriage.training.export import agreement, network_files, quantised
from cytotriage.training.patch_dataset import PatchDataset
from cytotriage.training.patients import PatientKey, SeenPatients, normal_id
from cytotriage.training.recipe import Recipe, WorkFolder

if TYPE_CHECKING:
    from cytotriage.training.tile_dataset import TileDataset

_EXPORT_TOLERANCE = 0.002


@dataclass(frozen=True)
class Callbacks:
    progress: Callable[[str, float], None]
    epoch: Callable[[Epoch], None]
    note: Callable[[str], None]


@dataclass(frozen=True)
class ModelDetails:
    name: str
    description: str
    """A description of the examples, in the laboratory's words."""
    key: PatientKey


def train_bundle(
    labelled: ExampleSet, recipe: Recipe, start: Bundle, details: ModelDetails, work: WorkFolder, callbacks: Callbacks
) -> tuple[Bundle, list[Epoch]]:
    """Trains the recipe's network, and returns the new bundle and the record of each epoch.

    If `start` has that network, training continues from its weights. Otherwise it begins with a new network, and only
    the nucleus finder and the cell network are copied from `start`.
    """
    is_cell = recipe.network == CELL_NETWORK
    if is_cell and start.card.networks != (CELL_NETWORK,):
        cause = f"Model {start.card.name} is a tile network or an ensemble. Give one cell network as --from."
        raise RefusedError(Refusal.BAD_INPUT, cause)
    examples = _without_repeats(labelled.examples, recipe.network)
    training, held_out = split_by_patient(examples, recipe.seed)
    notes: list[str] = []

    def note(*texts: str) -> None:
        for text in texts:
            notes.append(text)
            callbacks.note(text)

    note(*labelled.notes, f"Training on {_counted(training)}.", f"Held out: {_counted(held_out)}.")
    keras = import_keras()
    from cytotriage.detection.models.architectures import POOLED_BODY, STANDARDISE, tile_network
    from cytotriage.training.cell_dataset import CellDataset
    from cytotriage.training.tile_dataset import TileDataset

    keras.utils.set_random_seed(recipe.seed)
    stem = CELL_NETWORK if is_cell else "tile"
    continues = start.card.networks == (recipe.network,) and start.is_pooled(stem) == recipe.pooled
    model = load_model(start, stem) if continues else tile_network(recipe.network, pooled=recipe.pooled)
    dataset: CellDataset | TileDataset
    if is_cell:
        progress = partial(callbacks.progress, "finding cells")
        dataset = CellDataset(training, held_out, recipe.batch_size, Scorer(start), recipe.seed, progress)
    else:
        dataset = TileDataset(training, held_out, recipe.batch_size)
        if not continues:
            dataset.standardise(model)
    note(*dataset.notes)
    trained = model
    shown: Dataset = dataset
    if recipe.pooled and isinstance(dataset, TileDataset):
        trained = model.get_layer(POOLED_BODY)
        shown = PatchDataset(dataset, *model.get_layer(STANDARDISE).get_weights())
    trained.compile(_optimiser(recipe, dataset.steps), dataset.loss)
    history = fit_epochs(
        trained,
        shown,
        Schedule(recipe.epochs, recipe.patience, recipe.seed, counts_start=continues),
        work.checkpoints(recipe, start.digest, examples),
        lambda number, share: callbacks.progress(f"epoch {number}", share),
        callbacks.epoch,
    )
    best = best_epoch(history)
    note(f"Kept epoch {best.number}, with a held-out AUC of {best.held_out_auc:.4f}. That choice flatters it.")

    callbacks.progress("exporting", 0)
    contents = start.network_files(FINDER) | start.network_files(CELL_NETWORK) | network_files(model, stem)
    exact = _held_out_scores(contents[stem + FLOAT], dataset)
    if not np.allclose(exact, sigmoid(held_out_logits(model, dataset)), rtol=0, atol=_EXPORT_TOLERANCE):
        raise CytotriageError("The exported network does not give the trained one's scores.")
    card, rescore_from = _card(recipe.network, start.card, continues, details, labelled, examples), 0.0
    if isinstance(dataset, TileDataset) and recipe.quantise:
        callbacks.progress("quantising", 0.5)
        rescore_from = _add_quantised(contents, dataset, exact, card.threshold, note)
    record = {"recipe": asdict(recipe), "start": start.digest, "notes": notes, "history": [*map(asdict, history)]}
    contents[stem + RECORD] = json.dumps(record, indent=1).encode()
    names = (name for each in examples for name in (each.patient, each.accession, each.slide_sha256))
    seen = SeenPatients.by(start).add(details.key, names)
    return seal_bundle(card, contents | seen.files, rescore_from), history


def _optimiser(recipe: Recipe, steps_an_epoch: int) -> Any:
    optimizers, rate = import_keras().optimizers, recipe.learning_rate
    if recipe.halving_epochs:
        rate = optimizers.schedules.InverseTimeDecay(rate, recipe.halving_epochs * steps_an_epoch, decay_rate=1)
    return optimizers.SGD(rate, momentum=0.9) if recipe.optimiser == "sgd" else optimizers.Adam(rate)


def _without_repeats(examples: Sequence[Example], network: str) -> list[Example]:
    """Removes duplicate images. If the duplicates have different labels, the image is left out altogether."""
    if len(examples) > (limit := MAX_CELL_EXAMPLES if network == CELL_NETWORK else MAX_EXAMPLES):
        raise RefusedError(Refusal.TOO_LARGE, f"There are {len(examples):,} examples; the limit is {limit:,}.")
    labelled = {(example.path.resolve(), example.is_positive): example for example in examples}
    return [example for (path, label), example in labelled.items() if (path, not label) not in labelled]


def _counted(examples: Sequence[Example]) -> str:
    positives, patients = sum(each.is_positive for each in examples), {normal_id(each.patient) for each in examples}
    negatives = counted(len(examples) - positives, "negative example")
    return f"{positives:,} positive and {negatives} of {counted(len(patients), 'patient')}"


def _held_out_scores(onnx_model: bytes, dataset: Dataset) -> Floats:
    network = OnnxNetwork(onnx_model, one_by_one=True)
    return sigmoid(np.concatenate([network(inputs)[:, 0] for inputs in dataset.held_out_inputs()]).astype(float))


def _add_quantised(
    contents: dict[str, bytes], dataset: "TileDataset", exact: Floats, threshold: float, note: Callable[[str], None]
) -> float:
    """Adds the quantised network to `contents` if its held-out scores agree with the float network's.

    Returns the score from which tiles must be scored again by the float network, or 0 if nothing was added.
    """
    quick = quantised(contents["tile" + FLOAT], dataset.sample())
    found = agreement(exact, _held_out_scores(quick, dataset), dataset.held_out_labels, threshold)
    note(found.describe())
    if found.faults:
        return 0.0
    contents["tile" + QUANTISED] = quick
    return found.rescore_from


def _card(
    network: str,
    start: ModelCard,
    continues: bool,
    details: ModelDetails,
    labelled: ExampleSet,
    examples: Sequence[Example],
) -> ModelCard:
    trained_on = f"{_counted(examples)}{f' ({details.description})' if details.description else ''}."
    trained_on += " They include simulated slides." * labelled.is_simulated
    trained_on += f"{BEFORE_THAT_AS}{start.name}: {start.trained_on}" * continues
    published = TILE_NETWORKS.get(network)
    return ModelCard(
        details.name,
        trained_on,
        NOT_LOCKED,
        threshold=published.threshold if published else start.threshold,
        positive_at_cells=published.positive_at_tiles if published else start.positive_at_cells,
        networks=(network,),
        preparations=(published.preparation,) if published else (),
        unlocked=True,
    )
