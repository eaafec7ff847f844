"""Lets a batch reuse the results that an earlier run left in its folder of reports.

Each slide has a checkpoint, which says what its result was made from. The slide's SHA-256 decides whether it is still
the same slide. Reading an archive takes hours, so a file whose size, times and inode are unchanged is not read again.
"""

import hashlib
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from cytotriage.common.files import atomic_write
from cytotriage.common.phrases import printable
from cytotriage.detection.models.card import ModelCard
from cytotriage.detection.result import SlideResult, StoredResult
from cytotriage.reports.slide.output_folder import ReportFolder
from cytotriage.slides import Box, Slide, SlideInfo

CHECKPOINT_FOLDER = ".cytotriage-resume"
CLOCK_TICK_NS = 2_000_000_000
"""The coarsest file times, which are FAT's. A file that changed so recently could change again and keep its times."""
_UNREADABLE = OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError

Stamps = dict[str, list[int]]
"""The size, times and inode of each path."""


@dataclass(frozen=True)
class FileState:
    """What the file system said of a slide's files when the slide was opened."""

    files: Stamps
    folders: Stamps
    """Only for a slide that is found by listing a folder, where a new file may belong to it."""
    is_settled: bool

    @classmethod
    def of(cls, slide: Slide, opened_at_ns: int) -> Self:
        paths = [*map(absolute, slide.paths)]
        is_listed = len(paths) > 1 or slide.info.format == "dicom"
        files, folders = _stamps(paths), _stamps({path.parent for path in paths if is_listed})
        times_ns, now_ns = [each for stamp in (files | folders).values() for each in stamp[1:3]], time.time_ns()
        is_recent = any(opened_at_ns - CLOCK_TICK_NS < each < now_ns + CLOCK_TICK_NS for each in times_ns)
        return cls(files, folders, not is_recent)

    @property
    def has_same_files(self) -> bool:
        return all(self.files.values()) and _stamps(self.files) == self.files

    @property
    def is_untouched(self) -> bool:
        return self.is_settled and self.has_same_files and _stamps(self.folders) == self.folders


@dataclass(frozen=True)
class Checkpoint:
    stem: str
    """The name of the slide's reports, without their suffixes."""
    result: SlideResult
    state: FileState
    naming: list[str]
    """The path as it was given, and all else that chose the accessions. A change needs no new analysis."""
    accessions: list[str]
    is_replaced: bool = False
    """Whether a later run marked the result, as it does while the slide is away or cannot be read."""

    def is_of(self, slide: Slide, state: FileState) -> bool:
        """Whether the open slide is the one that was analysed."""
        is_unchanged = self.state.is_settled and [*self.state.files.items()] == [*state.files.items()]
        is_alike = replace(slide.info, icc_profile=None) == self.result.slide
        return is_alike and (is_unchanged or slide.checksum() == self.result.slide_sha256)


class Checkpoints:
    def __init__(self, reports: ReportFolder) -> None:
        self._reports, self._folder = reports, reports.folder / CHECKPOINT_FOLDER

    def load(self, path: Path, settings: str, card: ModelCard) -> Checkpoint | None:
        """Returns a slide's checkpoint, if it was made with these settings and its reports are as they were written."""
        try:
            saved = json.loads(self._file(path).read_bytes())
            info = _slide_info(saved["info"])
            content = json.loads(self._reports.read_result(saved["stem"], info))
            is_replaced = content.pop("is_replaced", False)
            if (saved["settings"], saved["result_sha256"]) != (settings, _digest(content)):
                return None
            result = _restored(stored := StoredResult.from_json(content), info, card)
            state = FileState(dict(saved["files"]), dict(saved["folders"]), saved["is_settled"])
            checkpoint = Checkpoint(saved["stem"], result, state, saved["naming"], saved["accessions"], is_replaced)
            return checkpoint if result.stored() == stored else None  # today's rules must give the stored call
        except _UNREADABLE:
            return None

    def save(self, path: Path, settings: str, checkpoint: Checkpoint) -> None:
        info = checkpoint.result.slide
        saved = {
            "settings": settings,
            "result_sha256": _digest(json.loads(self._reports.read_result(checkpoint.stem, info))),
            "path": str(absolute(path)),
            "info": asdict(replace(info, icc_profile=None)),
            **{name: getattr(checkpoint, name) for name in ("stem", "naming", "accessions")},
            **vars(checkpoint.state),
        }
        self._folder.mkdir(exist_ok=True)
        with atomic_write(self._file(path)) as file:
            file.write(json.dumps(saved).encode())

    def slide_paths(self) -> dict[tuple[str, str], Path]:
        """Returns each slide's absolute path, by the name of its reports and the `file` that its result states."""
        paths = {}
        for file in self._folder.glob("*.json"):
            with suppress(*_UNREADABLE):
                saved = json.loads(file.read_bytes())
                paths[saved["stem"], printable(saved["naming"][0])] = Path(saved["path"])
        return paths

    def forget(self, path: Path) -> None:
        self._file(path).unlink(missing_ok=True)

    def _file(self, path: Path) -> Path:
        return self._folder / f"{_sha256(bytes(absolute(path)))}.json"


def absolute(path: Path) -> Path:
    """Keeps a link's own name, since two links to one file have two results."""
    return path.parent.resolve() / path.name


def _stamps(paths: Iterable[Path | str]) -> Stamps:
    return {str(path): _stamp(Path(path)) for path in paths}


def _stamp(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError:
        return []
    # A program can put back the time of modification, but not that of the inode's last change.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _digest(result: dict[str, Any]) -> str:
    return _sha256(json.dumps(result).encode())


def _slide_info(saved: dict[str, Any]) -> SlideInfo:
    return replace(SlideInfo(**_with_tuples(dict(saved))), bounds=Box(*saved["bounds"]))


def _restored(stored: StoredResult, info: SlideInfo, card: ModelCard) -> SlideResult:
    """Returns the result as analysis gave it, but without the overview picture."""
    shared = {each.name: getattr(stored, each.name) for each in fields(SlideResult) if hasattr(stored, each.name)}
    own = {"slide": info, "slide_sha256": stored.slide.sha256, "model": card, "model_digest": stored.model.digest}
    return SlideResult(**_with_tuples(shared | own))


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in values.items()}
