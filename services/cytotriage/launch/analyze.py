"""Analyses slide files, one or many."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeAlias

from cytotriage.common.errors import CytotriageError, Refusal, RefusedError
from cytotriage.common.phrases import printable
from cytotriage.detection.analysis import Options, analyze_slide
from cytotriage.detection.models.bundle import SHIPPED_BUNDLE, Bundle, load_bundle
from cytotriage.detection.models.card import PREPARATIONS, choose_card, preparation_of, require_distinct
from cytotriage.detection.models.gpu import require_gpu
from cytotriage.detection.result import SlideResult
from cytotriage.detection.scoring import Scorer
from cytotriage.detection.staining import Control
from cytotriage.reports.slide.outcome import Outcome
from cytotriage.reports.slide.output_folder import ReportFolder
from cytotriage.slides import find_slides, open_slide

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
) -> SlideResult:
    """Analyse one slide. Raises `RefusedError` if the file or the model cannot give a result.

    `control` is the control slide of its staining run.
    """
    options, scorers = Options(exhaustive, specimen, check_preparation), _Scorers(model, preparation, device)
    with open_slide(slide, mpp=mpp) as opened:
        judged = _judge_control(Path(control), scorers, options, mpp) if control is not None else None
        return replace(analyze_slide(opened, scorers.for_slide(Path(slide)), options, progress), control=judged)


def analyze_batch(
    paths: Path | str | Iterable[Path | str],
    *,
    out: Path | str | None = None,
    control: Path | str | None = None,
    model: Models = None,
    preparation: str | None = None,
    device: str = "cpu",
    mpp: float | None = None,
    exhaustive: bool = False,
    specimen: str = "cervical",
    check_preparation: bool = True,
    progress: Callable[[int, int, float], None] | None = None,
) -> Iterator[Outcome]:
    """Yield an outcome for each slide in the files and folders, as it is finished. No slide stops the others.

    With `out`, reports are written there. `progress` is given the slide's index, the number of slides, and the
    share of that slide that is done. `control` is the control slide of their staining run. It gets an outcome only if
    `paths` names it directly. If the control is refused, so is the batch.
    """
    options, scorers = Options(exhaustive, specimen, check_preparation), _Scorers(model, preparation, device)
    named = [Path(each) for each in ([paths] if isinstance(paths, str | Path) else paths)]
    slides, reports, judged = find_slides(named), ReportFolder(Path(out)) if out else None, None
    if control is not None:
        judged = _judge_control(Path(control), scorers, options, mpp)
        of_control = {each.resolve() for each in find_slides([control])}
        slides = [each for each in slides if each in named or each.resolve() not in of_control]
    try:
        for index, path in enumerate(slides):
            with ExitStack() as opened:
                slide = None
                try:
                    slide = opened.enter_context(open_slide(path, mpp=mpp))
                    report_progress = partial(progress, index, len(slides)) if progress else None
                    result = analyze_slide(slide, scorers.for_slide(path, named), options, report_progress)
                    outcome = Outcome(path, replace(result, control=judged))
                except Exception as error:
                    log.debug("slide %d of the batch gave no result", index + 1, exc_info=True)
                    outcome = Outcome(path, error=error)
                try:
                    if reports:
                        reports.add(outcome, slide)
                except (OSError, CytotriageError) as error:
                    outcome = replace(outcome, report_error=error)
            yield outcome
    finally:
        if reports:
            reports.write_table()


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
        self._preparation, self._device = preparation, device
        require_distinct([bundle.card for bundle in self._bundles])

    def for_slide(self, path: Path, named: Sequence[Path] = ()) -> Scorer:
        """Returns the model for the slide's preparation. A single model also reads slides of unknown preparation."""
        top = next((folder for folder in reversed(path.parents) if folder in named), path.parent)
        preparation = preparation_of(f"{top.absolute().name}/{path.relative_to(top)}", self._preparation)
        bundle = self._bundles[choose_card([each.card for each in self._bundles], preparation)]
        if len(self._bundles) > 1 or (preparation and not bundle.card.unlocked):
            bundle.card.require_for(preparation)
        return _scorer(bundle, self._device)


@lru_cache(maxsize=len(PREPARATIONS))
def _scorer(bundle: Bundle, device: str) -> Scorer:
    return Scorer(bundle, device)
