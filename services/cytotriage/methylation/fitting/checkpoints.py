"""Reports a long fit's progress, and saves its finished steps as checkpoints so that it can resume."""

import hashlib
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.version import __version__

Arrays = Mapping[str, NDArray[Any]]
Progress = Callable[[str, float], None]
"""A callback that receives the name of the current stage, and the fraction of it that is finished."""

_SUFFIX = ".checkpoint"


class ResumableJob:
    """A long fit that reports its progress, and saves its finished steps in `folder`, if one is given.

    `inputs` is everything that decides the result: arrays, and settings with a complete repr. Steps that were saved
    under other inputs, or by another release, are never used.
    """

    def __init__(
        self, folder: Path | None = None, inputs: Iterable[object] = (), progress: Progress | None = None
    ) -> None:
        self._folder = folder
        self._key = _digest([__version__, *inputs]) if folder else ""
        self.progress: Progress = progress or (lambda label, share: None)
        self.resumed_steps = 0

    def each(self, label: str, count: int, compute: Callable[[int], Arrays]) -> list[Arrays]:
        """Returns compute(0) to compute(count - 1). The label is shown as progress, and must be unique within the fit.

        A step that draws random numbers must seed them from its own number, or a resumed fit would differ.
        """
        results = []
        for step in range(count):
            self.progress(label, step / count)
            path = self._folder and self._folder / f"{_digest([self._key, label, count, step])}{_SUFFIX}"
            if path and (arrays := _load(path)) is not None:
                self.resumed_steps += 1
            else:
                arrays = compute(step)
                if path:
                    _save(path, arrays)
            results.append(arrays)
        self.progress(label, 1.0)
        return results

    def discard(self) -> None:
        """Deletes the checkpoints. Call it once the results are safely written."""
        if self._folder:
            for path in self._folder.glob(f"*{_SUFFIX}"):
                path.unlink(missing_ok=True)
            with suppress(OSError):
                self._folder.rmdir()


def _digest(inputs: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, np.ndarray) and not item.dtype.hasobject:
            digest.update(f"{item.dtype}{item.shape}{item.flags.f_contiguous}".encode())
            digest.update(item.ravel("A").view(np.uint8).data)
        else:
            digest.update(repr(item.tolist() if isinstance(item, np.ndarray) else item).encode() + b"\0")
    return digest.hexdigest()[:32]


def _load(path: Path) -> Arrays | None:
    try:
        with path.open("rb") as file:
            return dict(np.load(file, allow_pickle=False))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):  # absent or damaged: the step is done again
        return None


def _save(path: Path, arrays: Arrays) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, suffix=_SUFFIX, delete=False) as file:
            np.savez(file, allow_pickle=False, **arrays)
        Path(file.name).replace(path)
    except OSError as error:
        raise RefusedError(Refusal.BAD_INPUT, f"cannot write to {path.parent}: {error.strerror}") from error
