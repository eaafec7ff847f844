"""The export's folder, in which a second run resumes or updates the first."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cytotriage.admin.export.rows import COLUMNS, RESULTS
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.files import atomic_write
from cytotriage.common.phrases import counted
from cytotriage.slides.formats.signatures import list_folder

FORMAT_VERSION = 1
NOTICE = "For research use. Pseudonymised, not anonymous."
_SUMMARY = "export.json"


class ExportFolder:
    def __init__(self, root: Path, key_id: str) -> None:
        self.root, self.key_id = root, key_id
        self.slides, self.tiles = root / "slides", root / "tiles"
        self._unfinished = root / ".unfinished"
        self.cut_tiles = self._unfinished / "cut"
        """Has a subfolder for each scan whose tiles are all cut. They move to `tiles` at the very end."""
        self.scratch = self._unfinished / "scratch"
        """Temporary files, which each run deletes."""

    @contextmanager
    def filling(self, slide_names: Collection[str]) -> Iterator[dict[str, Any]]:
        """Locks the folder, and yields the summary to fill in. Leaving without an error marks the export complete."""
        self._require_no_other_files(slide_names)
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
        """Moves the cut tiles into place. They replace all earlier tiles, whose verdicts may have changed."""
        # Renamed first, so that a run that resumes after a partial move does not take the remainder for all tiles.
        cut = self.cut_tiles.rename(self.scratch / "moving")
        if self.tiles.exists():
            shutil.rmtree(self.tiles)
        for batch in batches:
            for tile in sorted((cut / batch).glob("*/*")):
                (self.tiles / tile.parent.name).mkdir(parents=True, exist_ok=True)
                tile.rename(self.tiles / tile.parent.name / tile.name)

    def _require_no_other_files(self, slide_names: Collection[str]) -> None:
        """Refuses a folder that holds other files, since they would leave the laboratory with the export."""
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
        foreign = [path for path in entries if path.name not in own]
        foreign += [path for path in self.slides.glob("[!.]*") if path.stem not in slide_names]
        foreign += [path for path in self.tiles.rglob("[!.]*") if path.is_file() and not path.match("P*_S*.png")]
        if foreign:
            found = f"{counted(len(foreign), 'file')} that this export would not write, such as"
            raise self._refusal(f"holds {found} {min(foreign).relative_to(self.root)}", "Move such files away")

    def _refusal(self, problem: str, fix: str = "Choose another") -> RefusedError:
        return RefusedError(Refusal.CONFLICT, f"{self.root} {problem}. {fix}, or name a new folder.")

    def _write_summary(self, **fields: Any) -> None:
        summary = {"format_version": FORMAT_VERSION, "key": self.key_id, "notice": NOTICE} | fields
        with atomic_write(self.root / _SUMMARY) as file:
            file.write(json.dumps(summary, indent=2).encode() + b"\n")
