"""The export's folder, which a second run carries on in."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cytotriage.admin.export.records import COLUMNS, RESULTS
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.files import atomic_write
from cytotriage.common.phrases import counted
from cytotriage.slides.formats.signatures import list_folder

FORMAT_VERSION = 1
NOTICE = "For research use. Pseudonymised, not anonymous."
_SUMMARY = "export.json"


@dataclass(frozen=True)
class ExportFolder:
    root: Path
    key_id: str

    @property
    def slides(self) -> Path:
        return self.root / "slides"

    @property
    def tiles(self) -> Path:
        return self.root / "tiles"

    @property
    def cut_tiles(self) -> Path:
        """A folder for each scan whose tiles are all cut. They move to `tiles` at the very end."""
        return self._unfinished / "cut"

    @property
    def scratch(self) -> Path:
        """Emptied by each run."""
        return self._unfinished / "scratch"

    @property
    def _unfinished(self) -> Path:
        return self.root / ".unfinished"

    @contextmanager
    def filling(self, slide_names: Collection[str]) -> Iterator[dict[str, Any]]:
        """Gives the summary to fill in. The export is complete once this is left without an error."""
        self._require_own(slide_names)
        self._unfinished.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._unfinished / "lock").acquire(timeout=0)
        except Timeout:
            raise RefusedError(Refusal.CONFLICT, f"Another export is writing to {self.root}.") from None
        with lock:
            self._write_summary(complete=False)
            shutil.rmtree(self.scratch, ignore_errors=True)
            for folder in self.scratch, self.cut_tiles:
                folder.mkdir(exist_ok=True)
            summary: dict[str, Any] = {}
            yield summary
            shutil.rmtree(self.cut_tiles, ignore_errors=True)
            shutil.rmtree(self.scratch)
            self._write_summary(complete=True, **summary)
        shutil.rmtree(self._unfinished)

    def publish_tiles(self, batches: Collection[str]) -> None:
        """In place of earlier ones, whose verdicts may have changed."""
        # Once some have moved, a second run must not take the rest for all.
        cut = self.cut_tiles.rename(self.scratch / "moving")
        if self.tiles.exists():
            shutil.rmtree(self.tiles)
        for batch in batches:
            for tile in sorted((cut / batch).glob("*/*")):
                (self.tiles / tile.parent.name).mkdir(parents=True, exist_ok=True)
                tile.rename(self.tiles / tile.parent.name / tile.name)

    def _require_own(self, slide_names: Collection[str]) -> None:
        """Whatever else lay there would be handed on with it."""
        if not (entries := list_folder(self.root) if self.root.exists() else []):
            return
        try:
            earlier = json.loads((self.root / _SUMMARY).read_bytes())
            version, key_id = earlier["format_version"], earlier["key"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise self._refusal("is neither empty nor an export") from None
        if version != FORMAT_VERSION:
            raise self._refusal("holds an export of a later release")
        if key_id != self.key_id:
            raise self._refusal("holds an export under another key", "Give that key with --patient-key")
        own = {_SUMMARY, RESULTS, self.slides.name, self.tiles.name, *COLUMNS}
        strangers = [path for path in entries if path.name not in own]
        strangers += [path for path in self.slides.glob("[!.]*") if path.stem not in slide_names]
        strangers += [path for path in self.tiles.rglob("[!.]*") if path.is_file() and not path.match("P*_S*.png")]
        if strangers:
            found = f"{counted(len(strangers), 'file')} that this export would not, such as"
            raise self._refusal(f"holds {found} {min(strangers).relative_to(self.root)}", "Move such files away")

    def _refusal(self, problem: str, fix: str = "Choose another") -> RefusedError:
        return RefusedError(Refusal.CONFLICT, f"{self.root} {problem}. {fix}, or name a new folder.")

    def _write_summary(self, **fields: Any) -> None:
        summary = {"format_version": FORMAT_VERSION, "key": self.key_id, "notice": NOTICE} | fields
        with atomic_write(self.root / _SUMMARY) as file:
            file.write(json.dumps(summary, indent=2).encode() + b"\n")
