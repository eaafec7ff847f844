"""Opens a slide to check that it is complete, read its label, and learn the order of its files."""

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

# These refusals mean that the file could not be read. They say nothing about the slide.
_ACCESS_FAILURES = (Refusal.NOT_FOUND, Refusal.UNREADABLE)
_DAMAGED = "The slide opens, but part of it is damaged or not yet written."


@dataclass(frozen=True)
class Inspection:
    paths: list[str] = field(repr=False)
    """The slide's files, in the order in which the reader uses them."""
    is_whole: bool = False
    label: Label = field(default_factory=Label)
    refusal: RefusedError | None = None
    """Why the slide does not open."""

    @property
    def flaw(self) -> str:
        return "" if self.is_whole else self.refusal.message if self.refusal else _DAMAGED


def failed_inspection(slide: SlideFiles, refusal: RefusedError) -> Inspection:
    return Inspection(_default_order(slide)[:MAX_FILES], refusal=refusal)


def inspect(root: Path, slide: SlideFiles, on_step: Callable[[], None] = lambda: None) -> Inspection:
    paths = _default_order(slide)
    try:
        if len(paths) > MAX_FILES:
            message = f"The slide has {len(paths):,} files, and {MAX_FILES:,} can be uploaded. Export it as fewer."
            raise RefusedError(Refusal.TOO_LARGE, message)
        # OpenSlide would report a file that the scanner has locked as damage.
        for path in paths:
            FileSource(root / path).close()
        with ExitStack() as files:
            reader, opened = (_open_series if slide.series else _open_named)(root, slide, files)
            paths = _watched_paths(slide, root, opened)
            label = reader.label()
            if slide.unreadable_neighbours:
                from cytotriage.slides.formats.dicom_series import unreadable_neighbour

                return Inspection(paths, label=label, refusal=unreadable_neighbour())
            return Inspection(paths, reader.is_whole(on_step), label)
    except RefusedError as error:
        if error.reason in _ACCESS_FAILURES:
            raise
        # A new error, since the traceback would keep the readers' buffers alive.
        return Inspection(paths[:MAX_FILES], refusal=RefusedError(error.reason, error.message))


def _default_order(slide: SlideFiles) -> list[str]:
    return [slide.path, *sorted(slide.files.keys() - {slide.path})]


def _open_named(root: Path, slide: SlideFiles, files: ExitStack) -> tuple[Slide, list[Path]]:
    # Any pixel size will do: the server refuses a slide without one, and waiting would not help.
    reader = files.enter_context(open_slide(root / slide.path, mpp=MIN_MPP))
    return reader, list(reader.paths)


def _open_series(root: Path, slide: SlideFiles, files: ExitStack) -> tuple[Slide, list[Path]]:
    """Opens a DICOM series from byte sources. Given a path, the reader would open every file in the folder."""
    from cytotriage.slides.formats.dicom_series import group_by_series

    series, unreadable = group_by_series(root / path for path in sorted(slide.files))
    if unreadable or len(series) != 1:
        raise truncated("a file of its series has changed")
    sources = [files.enter_context(closing(FileSource(path))) for path in series[0]]
    return files.enter_context(open_slide([*sources], mpp=MIN_MPP)), series[0]


def _watched_paths(slide: SlideFiles, root: Path, opened: list[Path]) -> list[str]:
    """Returns the relative paths of the opened files. Refuses a slide that uses a file that was not watched."""
    watched = {root / path for path in slide.files}
    if not watched.issuperset(opened):
        raise unsupported("files outside its own folder", "Keep the slide's files together, as the scanner wrote them.")
    # Keep the reader's spelling, since the reader on the server will look for the same names.
    return [path.relative_to(root).as_posix() for path in opened]
