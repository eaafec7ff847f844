"""Which patients and slides a model has seen, kept so that a bundle names nobody.

A bundle holds only keyed hashes. The key stays with the laboratory: with it, anyone could try every patient number.
"""

import hmac
import json
import os
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cytotriage.common.errors import require
from cytotriage.detection.models.bundle import Bundle
from cytotriage.tables import fold

SEEN_FILE = "seen.json"
_KEY_BYTES = 32


def normal_id(patient: str) -> str:
    """Normalises a patient's id. It ignores case, punctuation and leading zeros, so it errs towards one patient."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"[\W_]", "", fold(patient)) or fold(patient))


def patient_in(file: Path) -> str:
    """Returns the patient in a file name of the form `<patient>_<anything>`."""
    return file.stem.partition("_")[0] or file.stem


@dataclass(frozen=True)
class PatientKey:
    secret: bytes = field(repr=False)

    @classmethod
    def at(cls, path: Path) -> Self:
        """Reads the key in this file, and creates it on first use."""
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(secrets.token_hex(_KEY_BYTES))
        secret = path.read_bytes().strip()
        require(len(secret) >= _KEY_BYTES, f"{path} is too short for a key: it needs {_KEY_BYTES} characters.")
        return cls(secret)

    @property
    def fingerprint(self) -> str:
        return self.hash("")

    def hash(self, patient_or_sha256: str) -> str:
        return hmac.digest(self.secret, normal_id(patient_or_sha256).encode(), "sha256").hex()[:32]

    def pseudonym(self, initial: str, name: str) -> str:
        """Returns an export's name for the exact text. It differs from `hash`, so no bundle can be matched with it."""
        return initial + hmac.digest(self.secret, f"pseudonym {initial} {name}".encode(), "sha256").hex()[:15]

    def patient_pseudonym(self, patient: str | None, accession: str) -> str:
        """Returns a patient's pseudonym. A case whose patient is unknown counts as a patient of its own."""
        return self.pseudonym("P", f"patient {normal_id(patient)}" if patient else f"case {accession}")


@dataclass(frozen=True)
class SeenPatients:
    hashes: dict[str, set[str]]
    """The hashes of patients and slides, by the fingerprint of the key that made them."""

    @classmethod
    def by(cls, *bundles: Bundle) -> Self:
        hashes: dict[str, set[str]] = {}
        for bundle in bundles:
            for fingerprint, listed in json.loads(bundle.contents.get(SEEN_FILE, "{}")).items():
                hashes.setdefault(fingerprint, set()).update(listed)
        return cls(hashes)

    def add(self, key: PatientKey, patients_and_slides: Iterable[str]) -> Self:
        self.hashes.setdefault(key.fingerprint, set()).update(map(key.hash, {*patients_and_slides} - {""}))
        return self

    def includes(self, key: PatientKey, *patients_and_slides: str) -> bool:
        """Whether the model has seen any of these, under their own names or an export's pseudonyms."""
        exported = (key.patient_pseudonym(known, fold(name)) for name in patients_and_slides for known in (name, None))
        return not self.hashes.get(key.fingerprint, set()).isdisjoint(map(key.hash, (*patients_and_slides, *exported)))

    @property
    def files(self) -> dict[str, bytes]:
        return {SEEN_FILE: json.dumps({key: sorted(hashes) for key, hashes in sorted(self.hashes.items())}).encode()}
