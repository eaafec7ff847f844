"""A model bundle: a folder of networks, with a card that holds their checksums and cut-offs. None of it is code."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.geometry import MODEL_MPP
from cytotriage.detection.models.card import CELL_NETWORK, ModelCard

SHIPPED_BUNDLE = Path(__file__).parents[1] / "shipped_model"
FORMAT_VERSION = 3
CARD_FILE, DIGEST_FILE = "bundle.json", "bundle.sha256"
FINDER, COUNTER, DYES = "finder", "counter", "dyes"
FLOAT, QUANTISED, WEIGHTS, OUTLINES = ".onnx", ".int8.onnx", ".weights.h5", ".outlines.json"
"""What follows a network's stem in its files' names. Only a cell network that gives outlines has the last."""
POOLED = ".pooled.json"
"""Marks a CNN4 that takes each filter's maximum over the tile. One without it has the published layers."""
# The fields of format 1, which had no digest file.
_FIRST_CARD_FIELDS = {"name", "trained_on", "validated_on", "threshold", "positive_at_cells", "colour_policy"}


@dataclass(frozen=True)
class Bundle:
    card: ModelCard
    card_json: bytes = field(repr=False)
    contents: Mapping[str, bytes] = field(repr=False, compare=False)
    """The files that the card lists."""
    rescore_from: float = 0.0
    """From this score of the quantised networks, the float ones score a tile again."""

    @property
    def digest(self) -> str:
        """SHA-256 of the card's file, and so of every file that it lists."""
        return _sha256(self.card_json)

    @property
    def files(self) -> dict[str, bytes]:
        """Every file that `read_bundle` needs."""
        return {**self.contents, DIGEST_FILE: f"{self.digest}  {CARD_FILE}\n".encode(), CARD_FILE: self.card_json}

    def network_files(self, stem: str) -> dict[str, bytes]:
        return {name: content for name, content in self.contents.items() if name.startswith(f"{stem}.")}

    def gives_outlines(self, stem: str) -> bool:
        return stem + OUTLINES in self.contents

    def is_pooled(self, stem: str) -> bool:
        return stem + POOLED in self.contents

    @property
    def stems(self) -> list[str]:
        """The stem of the file names of each of the card's networks."""
        first = "tile" if self.card.scores_tiles else CELL_NETWORK
        return [first, *(f"{first}-{number}" for number in range(2, len(self.card.networks) + 1))]


def seal_bundle(card: ModelCard, contents: Mapping[str, bytes], rescore_from: float = 0.0) -> Bundle:
    stored = {
        "format_version": FORMAT_VERSION,
        "card": asdict(card),
        "mpp": MODEL_MPP,
        "rescore_from": rescore_from,
        "sha256": {name: _sha256(content) for name, content in sorted(contents.items())},
    }
    return Bundle(card, (json.dumps(stored, indent=2, ensure_ascii=False) + "\n").encode(), contents, rescore_from)


def load_bundle(folder: Path = SHIPPED_BUNDLE) -> Bundle:
    return read_bundle(lambda name: (folder / name).read_bytes(), str(folder))


@cache
def shipped_bundle() -> Bundle:
    """Returns the shipped bundle, whose networks check every slide, whichever bundle scores it."""
    return load_bundle()


def read_bundle(read_file: Callable[[str], bytes], place: str) -> Bundle:
    try:
        card_json = read_file(CARD_FILE)
        stored = json.loads(card_json)
        if stored["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"it has format version {stored['format_version']}; upgrade cytotriage")
        is_first_format = stored["format_version"] == 1 and {*stored["card"]} <= _FIRST_CARD_FIELDS
        listed = {name: checksum for name, checksum in stored["sha256"].items() if Path(name).name == name}
        if is_first_format:  # whose other files were neither checked nor put into a work store
            listed = {name: listed[name] for name in (FINDER + FLOAT, CELL_NETWORK + FLOAT)}
        contents = {name: read_file(name) for name in listed}
        bundle = Bundle(ModelCard(**stored["card"]), card_json, contents, stored.get("rescore_from", 0.0))
        if not is_first_format and read_file(DIGEST_FILE) != bundle.files[DIGEST_FILE]:
            raise ValueError(f"{CARD_FILE} or {DIGEST_FILE} has changed since the bundle was made")
        for name in {*listed, *(stem + FLOAT for stem in (FINDER, CELL_NETWORK, *bundle.stems))}:
            if _sha256(contents[name]) != listed[name]:
                raise ValueError(f"{name} has changed since the bundle was made")
        return bundle
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{CARD_FILE} lacks {error}" if isinstance(error, KeyError) else error
        raise RefusedError(Refusal.BAD_MODEL, f"{place} is not a usable model bundle: {cause!s:.300}") from error


def require_replaceable(folder: Path, *, even_if_locked: bool = False) -> None:
    if not folder.exists() or not any(folder.iterdir()):
        return
    fix = "Name a new folder with --out."
    present = {path.name for path in folder.iterdir()}
    earlier = load_bundle(folder) if CARD_FILE in present else None
    if not earlier or not present <= {*earlier.files, FINDER + WEIGHTS, CELL_NETWORK + WEIGHTS}:
        raise RefusedError(Refusal.BAD_INPUT, f"{folder} holds files that are not a bundle's. {fix}")
    if not (earlier.card.unlocked or even_if_locked):
        raise RefusedError(Refusal.BAD_INPUT, f"{folder} holds a locked model, which is never changed. {fix}")


def write_bundle(bundle: Bundle, folder: Path, *, even_if_locked: bool = False) -> None:
    """Writes the bundle. An earlier bundle in the folder stays until this one is whole."""
    require_replaceable(folder, even_if_locked=even_if_locked)
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (new := Path(scratch, "new")).mkdir()
        for name, content in bundle.files.items():
            (new / name).write_bytes(content)
        shutil.copymode(folder, new)
        folder.rename(Path(scratch, "old"))
        new.rename(folder)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
