"""Makes a bundle from others: locks one and writes its model card, or combines several into an ensemble."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.detection.geometry import MODEL_MPP
from cytotriage.detection.models.bundle import Bundle, seal_bundle
from cytotriage.detection.models.card import ModelCard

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
    return _with_page(bundle, replace(bundle.card, validated_on=f"{validated_on} Evaluated as {digest[:12]}."))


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
