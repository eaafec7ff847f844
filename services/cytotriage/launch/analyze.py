"""Analyses slide files, one or many."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from cytotriage.common.errors import CytotriageError, Refusal, RefusedError, require
from cytotriage.common.phrases import printable
from cytotriage.common.version import __version__
from cytotriage.detection.analysis import Options, analyze_slide
from cytotriage.detection.models.bundle import SHIPPED_BUNDLE, Bundle, load_bundle
from cytotriage.detection.models.card import PREPARATIONS, choose_card, preparation_of, require_distinct
from cytotriage.detection.models.gpu import require_gpu
from cytotriage.detection.scoring import Scorer
from cytotriage.detection.staining import Control
from cytotriage.launch.accessions import AccessionFinder, read_slide_table, table_folder
from cytotriage.launch.replacing import EarlierResults
from cytotriage.launch.resuming import Checkpoint, Checkpoints, FileState
from cytotriage.reports.slide.notebook import AnalysedSlide, as_outcomes
from cytotriage.reports.slide.outcome import Outcome
from cytotriage.reports.slide.output_folder import ReportFolder
from cytotriage.slides import Label, Slide, find_slides, open_slide

if TYPE_CHECKING:
    from cytotriage.tables.frames import TableSource

log = logging.getLogger(__name__)

Models: TypeAlias = Path | str | Sequence[Path | str] | None
"""A bundle, or one for each preparation. By default the shipped one."""


def analyze(
    slide: Path | str,
    *,
    control: Path | str | None = None,
    model: Models = None,
    preparation: str | None = None,
    device: str = "cpu",
    mpp: float | None = None,
    exhaustive: bool = False,
    specimen: str = "cervical",
    check_preparation: bool = True,
    progress: Callable[[float], None] | None = None,
) -> AnalysedSlide:
    """Analyse one slide. Raises `RefusedError` if the file or the model cannot give a result.

    `control` is the control slide of its staining run.
    """
    options, scorers = Options(exhaustive, specimen, check_preparation), _Scorers(model, preparation, device)
    with open_slide(slide, mpp=mpp) as opened:
        judged = _judge_control(Path(control), scorers, options, mpp) if control is not None else None
        result = analyze_slide(opened, scorers.for_slide(Path(slide)), options, progress)
    return AnalysedSlide.of(replace(result, control=judged), Path(slide))


@as_outcomes
def analyze_batch(
    paths: Path | str | Iterable[Path | str] = (),
    *,
    table: "TableSource | None" = None,
    sheet: str | None = None,
    accession_pattern: str | None = None,
    barcode_pattern: str | None = None,
    label_pattern: str | None = None,
    out: Path | str | None = None,
    force: bool = False,
    control: Path | str | None = None,
    model: Models = None,
    preparation: str | None = None,
    device: str = "cpu",
    mpp: float | None = None,
    exhaustive: bool = False,
    specimen: str = "cervical",
    check_preparation: bool = True,
    progress: Callable[[int, int, float], None] | None = None,
) -> Generator[Outcome, None, None]:
    """Yield an outcome for each slide in the files, the folders and the `table`. No slide stops the others.

    With `out`, reports are written there, and a slide whose result there still holds is analysed again only if `force`.
    `progress` is given the slide's index, the number of slides, and the share of that slide that is done.
    `control` is the control slide of their staining run. It gets an outcome only if `paths` names it directly. If the
    control is refused, so is the batch.
    """
    options, scorers = Options(exhaustive, specimen, check_preparation), _Scorers(model, preparation, device)
    named = [Path(each) for each in ([paths] if isinstance(paths, str | Path) else paths)]
    require(table is not None or not sheet, "--sheet needs --table.")
    listed = {} if table is None else read_slide_table(table, sheet)
    accessions = AccessionFinder(listed, accession_pattern, barcode_pattern, label_pattern)
    in_table = {each.resolve() for each in listed}
    slides = [*listed, *(each for each in find_slides(named) if not (in_table and each.resolve() in in_table))]
    reports, judged = ReportFolder(Path(out)) if out else None, None
    if control is not None:
        judged = _judge_control(Path(control), scorers, options, mpp)
        of_control = {each.resolve() for each in find_slides([control])}
        slides = [each for each in slides if each in named or each.resolve() not in of_control]
    tops = named if table is None else [*named, table_folder(table)]
    earlier = EarlierResults(reports) if reports else None
    batch = _Batch(scorers, tops, options, mpp, judged, accessions, reports, earlier, force)
    try:
        for index, path in enumerate(slides):
            yield batch.outcome(path, partial(progress, index, len(slides)) if progress else None)
    finally:
        if reports:
            reports.write_table()


@dataclass(frozen=True)
class _Batch:
    scorers: "_Scorers"
    named: Sequence[Path]
    options: Options
    mpp: float | None
    control: Control | None
    accessions: AccessionFinder
    reports: ReportFolder | None
    earlier_results: EarlierResults | None
    force: bool

    def outcome(self, path: Path, progress: Callable[[float], None] | None) -> Outcome:
        label, naming = Label(), self.accessions.naming(path)
        with ExitStack() as opened:
            try:
                earlier = self._checkpoint(path)
                if earlier and earlier.naming == naming and earlier.state.is_untouched and not earlier.is_replaced:
                    return Outcome(path, earlier.result, accessions=earlier.accessions, is_resumed=True)
                opened_at_ns = time.time_ns()
                slide = opened.enter_context(open_slide(path, mpp=self.mpp))
                state, label = FileState.of(slide, opened_at_ns), self.accessions.label_of(slide)
                if earlier and earlier.is_of(slide, state):
                    result, stem = earlier.result, earlier.stem
                else:
                    result = analyze_slide(slide, self.scorers.for_slide(path, self.named), self.options, progress)
                    result, stem = replace(result, control=self.control), ""
                outcome = Outcome(path, result, accessions=self.accessions.find(path, label), is_resumed=bool(stem))
                write = partial(self._write_reports, outcome, slide, state, stem)
            except Exception as error:
                log.debug("a slide of the batch gave no result", exc_info=True)
                outcome = Outcome(path, error=error, accessions=self.accessions.find(path, label))
                write = partial(self._write_error, outcome)
            try:
                if self.reports and self.earlier_results:
                    self.earlier_results.replace_with(outcome)
                    write(self.reports)
            except (OSError, CytotriageError) as error:
                return replace(outcome, report_error=error)
        return outcome

    def _checkpoint(self, path: Path) -> Checkpoint | None:
        if self.force or not self.reports:
            return None
        card = self.scorers.bundle_for(path, self.named).card
        return Checkpoints(self.reports).load(path, self._settings(path), card)

    def _settings(self, path: Path) -> str:
        """Returns all that a result depends on, apart from the slide."""
        digest = self.scorers.bundle_for(path, self.named).digest
        return repr((__version__, digest, self.scorers.device, self.options, self.mpp, self.control))

    def _write_reports(
        self, outcome: Outcome, slide: Slide, state: FileState, stem: str, reports: ReportFolder
    ) -> None:
        """`stem` names the reports of a resumed result, and is empty for a new one."""
        assert outcome.result
        path, checkpoints = outcome.path, Checkpoints(reports)
        checkpoints.forget(path)  # so that a run that stops among the files leaves nothing to resume
        if stem:
            reports.rewrite_result(stem, outcome)
        else:
            stem = reports.add(outcome, slide)
        if state.has_same_files:  # a slide that changed while it was read has no one checksum
            checkpoint = Checkpoint(stem, outcome.result, state, self.accessions.naming(path), [*outcome.accessions])
            checkpoints.save(path, self._settings(path), checkpoint)

    def _write_error(self, outcome: Outcome, reports: ReportFolder) -> None:
        reports.add(outcome)


def _judge_control(path: Path, scorers: "_Scorers", options: Options, mpp: float | None) -> Control:
    try:
        with open_slide(path, mpp=mpp) as slide:
            return analyze_slide(slide, scorers.for_slide(path), options).stored().as_control()
    except RefusedError as error:
        raise RefusedError(error.reason, f"the control slide {printable(path)}: {error}") from error


class _Scorers:
    def __init__(self, model: Models, preparation: str | None, device: str) -> None:
        if preparation not in (None, *PREPARATIONS) or device not in ("cpu", "gpu"):
            raise RefusedError(Refusal.BAD_INPUT, "Give thinprep or surepath as preparation, and cpu or gpu as device.")
        if device == "gpu":
            require_gpu()
        model = model or SHIPPED_BUNDLE
        self._bundles = [load_bundle(Path(each)) for each in ([model] if isinstance(model, str | Path) else model)]
        self._preparation, self.device = preparation, device
        require_distinct([bundle.card for bundle in self._bundles])

    def for_slide(self, path: Path, named: Sequence[Path] = ()) -> Scorer:
        return _scorer(self.bundle_for(path, named), self.device)

    def bundle_for(self, path: Path, named: Sequence[Path]) -> Bundle:
        """Returns the model for the slide's preparation. A single model also reads slides of unknown preparation."""
        top = next((folder for folder in reversed(path.parents) if folder in named), path.parent)
        preparation = preparation_of(f"{top.absolute().name}/{path.relative_to(top)}", self._preparation)
        bundle = self._bundles[choose_card([each.card for each in self._bundles], preparation)]
        if len(self._bundles) > 1 or (preparation and not bundle.card.unlocked):
            bundle.card.require_for(preparation)
        return bundle


@lru_cache(maxsize=len(PREPARATIONS))
def _scorer(bundle: Bundle, device: str) -> Scorer:
    return Scorer(bundle, device)
