"""Opens a candidate, to learn whether it is whole, what its label says, and the order of its files."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from cytotriage.apps.uploader.grouping import SlideFiles
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.runtime.storage.manifest import MAX_FILES
from cytotriage.slides import FileSource, Label, Slide, open_slide
from cytotriage.slides.limits import MIN_MPP
from cytotriage.slides.refusals import truncated, unsupported

# These say that the bytes are out of reach, and nothing about the slide.
_OUT_OF_REACH = (Refusal.NOT_FOUND, Refusal.UNREADABLE)
_DAMAGED = "The slide opens, but part of it is damaged or not yet written."


@dataclass(frozen=True)
class Inspection:
    paths: list[str] = field(repr=False)
    """In the reader's order."""
    is_whole: bool = False
    label: Label = field(default_factory=Label)
    refusal: RefusedError | None = None
    """Why it does not open."""

    @property
    def flaw(self) -> str:
        return "" if self.is_whole else self.refusal.message if self.refusal else _DAMAGED


def unopened(candidate: SlideFiles, refusal: RefusedError) -> Inspection:
    return Inspection(_listed(candidate)[:MAX_FILES], refusal=refusal)


def inspect(root: Path, candidate: SlideFiles, on_step: Callable[[], None] = lambda: None) -> Inspection:
    paths = _listed(candidate)
    try:
        if len(paths) > MAX_FILES:
            message = f"The slide has {len(paths):,} files, and {MAX_FILES:,} can be uploaded. Export it as fewer."
            raise RefusedError(Refusal.TOO_LARGE, message)
        # OpenSlide would report a file that the scanner has locked as damage.
        for path in paths:
            FileSource(root / path).close()
        with ExitStack() as files:
            slide, opened = (_open_series if candidate.series else _open_named)(root, candidate, files)
            paths = _within(candidate, root, opened)
            label = slide.label()
            if candidate.suspects:
                from cytotriage.slides.formats.dicom_series import unreadable_neighbour

                return Inspection(paths, label=label, refusal=unreadable_neighbour())
            return Inspection(paths, slide.is_whole(on_step), label)
    except RefusedError as error:
        if error.reason in _OUT_OF_REACH:
            raise
        # A new error, since the traceback would keep the readers' buffers alive.
        return Inspection(paths[:MAX_FILES], refusal=RefusedError(error.reason, error.message))


def _listed(candidate: SlideFiles) -> list[str]:
    return [candidate.path, *sorted(candidate.files.keys() - {candidate.path})]


def _open_named(root: Path, candidate: SlideFiles, files: ExitStack) -> tuple[Slide, list[Path]]:
    # Any pixel size will do: the lack of one is the server's to refuse, and waiting would not mend it.
    slide = files.enter_context(open_slide(root / candidate.path, mpp=MIN_MPP))
    return slide, list(slide.paths)


def _open_series(root: Path, candidate: SlideFiles, files: ExitStack) -> tuple[Slide, list[Path]]:
    """From byte sources, since by its path the reader would open every other file in the folder."""
    from cytotriage.slides.formats.dicom_series import group_by_series

    series, unreadable = group_by_series(root / path for path in sorted(candidate.files))
    if unreadable or len(series) != 1:
        raise truncated("a file of its series has changed")
    sources = [files.enter_context(closing(FileSource(path))) for path in series[0]]
    return files.enter_context(open_slide([*sources], mpp=MIN_MPP)), series[0]


def _within(candidate: SlideFiles, root: Path, opened: list[Path]) -> list[str]:
    """Only files that were watched until they were quiet may be sent."""
    watched = {root / path for path in candidate.files}
    if not watched.issuperset(opened):
        raise unsupported("files outside its own folder", "Keep the slide's files together, as the scanner wrote them.")
    # As the reader spells them, which is how the server's will look for them.
    return [path.relative_to(root).as_posix() for path in opened]
