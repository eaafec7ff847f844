"""Makes a bundle from others: locks one and writes its model card, or combines several into an ensemble."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.detection.geometry import MODEL_MPP
from cytotriage.detection.models.bundle import FINDER, Bundle, seal_bundle
from cytotriage.detection.models.card import CELL_NETWORK, EVALUATED_AS, ModelCard
from cytotriage.training.patients import SeenPatients

CARD_PAGE, RECORD, EVALUATION_FILE = "MODEL_CARD.md", ".training.json", "evaluation.json"
NOT_LOCKED = "Nothing. The model is not locked."


def unlocked(card: ModelCard) -> ModelCard:
    """Returns the card as unlocked and not validated, since an earlier validation was of another model."""
    return replace(card, validated_on=NOT_LOCKED, unlocked=True)


def locked(bundle: Bundle, preparations: Sequence[str]) -> Bundle:
    card = bundle.card
    require(card.unlocked, f"Model {card.name} is locked already.", Refusal.NOT_READY)
    fix = "Run `cytotriage model calibrate`: cut-offs hold only for the weights that they were chosen with."
    require(card.calibrated_on, f"Model {card.name} is not calibrated. {fix}", Refusal.NOT_READY)
    named = tuple(sorted({*preparations}))
    fix = "Say which slides the model was calibrated on, with --preparation thinprep or surepath."
    require(named, fix, Refusal.NOT_READY)
    validated_on = "No blinded slides yet. Its accuracy is unknown."
    return _with_page(bundle, replace(card, preparations=named, validated_on=validated_on, unlocked=False))


def with_evaluation(bundle: Bundle, folder: Path) -> Bundle:
    """Returns the same networks and cut-offs, with the evaluation's result on their card."""
    path = folder / EVALUATION_FILE if folder.is_dir() else folder
    try:
        record = json.loads(path.read_bytes())
        digest, validated_on = record["model"]["digest"], str(record["validated_on"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RefusedError(Refusal.BAD_INPUT, f"{path} is not a result of `model evaluate` ({error}).") from error
    require(digest == bundle.digest, f"{path} is the evaluation of another model.", Refusal.NOT_READY)
    return _with_page(bundle, replace(bundle.card, validated_on=f"{validated_on}{EVALUATED_AS}{digest[:12]}."))


def _with_page(bundle: Bundle, card: ModelCard) -> Bundle:
    unit = "tile" if card.scores_tiles else "cell"
    records = (json.loads(content) for name, content in sorted(bundle.contents.items()) if name.endswith(RECORD))
    sections = {
        "Use": "For research use. It ranks p16/Ki-67 dual-stained cells for a person to review, and gives no advice on "
        f"a patient's management. It reads {' and '.join(card.preparations)} slides, at {MODEL_MPP} µm/px.",
        "Rule": f"Networks: {', '.join(card.networks)}. A {unit} counts from a score of {card.threshold}. A slide is "
        f"positive from {card.positive_at_cells}, and negative only if it was read whole and is adequate.",
        "Trained on": "\n\n".join([card.trained_on, *("\n".join(f"- {n}" for n in each["notes"]) for each in records)]),
        "Calibrated on": card.calibrated_on or "Nothing is on record.",
        "Validated on": card.validated_on,
        "Limits": "Another stain, scanner or population needs its own evaluation. The model's digest is in "
        "`bundle.sha256`, and `cytotriage model show` checks every file against it.",
    }
    page = f"# {card.name}\n" + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())
    return seal_bundle(card, {**bundle.contents, CARD_PAGE: page.replace("<", "&lt;").encode()}, bundle.rescore_from)


MAX_NETWORKS = 16


def combined(bundles: Sequence[Bundle], name: str) -> Bundle:
    """Returns an ensemble of the bundles. The first supplies the finder, and the cut-offs until it is calibrated."""
    first, networks = bundles[0], tuple(network for bundle in bundles for network in bundle.card.networks)
    is_allowed = 2 <= len({bundle.digest for bundle in bundles}) == len(bundles) <= len(networks) <= MAX_NETWORKS
    require(is_allowed, f"Name two or more different bundles, of up to {MAX_NETWORKS} networks.")
    kinds = {bundle.card.scores_tiles for bundle in bundles}
    require(len(kinds) == 1, "A cell's score cannot be averaged with a tile's. Name one kind.")
    card = replace(
        unlocked(first.card),
        name=name,
        trained_on=" ".join(f"{bundle.card.name}: {bundle.card.trained_on}" for bundle in bundles),
        networks=networks,
        preparations=tuple(each for each in first.card.preparations if all(b.card.is_for(each) for b in bundles)),
        calibrated_on="",
    )
    contents = first.network_files(FINDER) | SeenPatients.by(*bundles).files
    if card.scores_tiles:
        contents |= first.network_files(CELL_NETWORK)
    members = [bundle.network_files(stem) for bundle in bundles for stem in bundle.stems]
    for stem, files in zip(seal_bundle(card, {}).stems, members, strict=True):
        contents |= {stem + file[file.index(".") :]: content for file, content in files.items()}
    # The ensemble skips rescoring only where the mean is so low that every member would have skipped it.
    return seal_bundle(card, contents, min(b.rescore_from * len(b.stems) for b in bundles) / len(networks))
