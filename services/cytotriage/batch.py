"""Analyses slide files, one or many."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from cytotriage.detection.analysis import Options, analyze_slide
from cytotriage.detection.bundle import SHIPPED_BUNDLE, Bundle, load_bundle
from cytotriage.detection.result import SlideResult
from cytotriage.detection.scoring import Scorer
from cytotriage.errors import CytotriageError
from cytotriage.reports.folder import ReportFolder
from cytotriage.reports.outcome import Outcome
from cytotriage.slides import find_slides, open_slide

log = logging.getLogger(__name__)


def analyze(
    slide: Path | str,
    *,
    model: Path | str | None = None,
    mpp: float | None = None,
    exhaustive: bool = False,
    specimen: str = "cervical",
    check_preparation: bool = True,
    progress: Callable[[float], None] | None = None,
) -> SlideResult:
    """Analyse one slide. Raises `RefusedError` if the file or the model cannot give a result."""
    options, scorer = Options(exhaustive, specimen, check_preparation), _load_scorer(model)
    with open_slide(slide, mpp=mpp) as opened:
        return analyze_slide(opened, scorer, options, progress)


def analyze_batch(
    paths: Path | str | Iterable[Path | str],
    *,
    out: Path | str | None = None,
    model: Path | str | None = None,
    mpp: float | None = None,
    exhaustive: bool = False,
    specimen: str = "cervical",
    check_preparation: bool = True,
    progress: Callable[[int, int, float], None] | None = None,
) -> Iterator[Outcome]:
    """Give an outcome for each slide in the files and folders, as it is finished. No slide stops the others.

    With `out`, reports are written there. `progress` is given the slide's index, the number of slides, and the
    share of that slide that is done.
    """
    options, scorer = Options(exhaustive, specimen, check_preparation), _load_scorer(model)
    slides = find_slides([paths] if isinstance(paths, str | Path) else paths)
    reports = ReportFolder(Path(out)) if out else None
    try:
        for index, path in enumerate(slides):
            with ExitStack() as opened:
                slide = None
                try:
                    slide = opened.enter_context(open_slide(path, mpp=mpp))
                    report_progress = partial(progress, index, len(slides)) if progress else None
                    outcome = Outcome(path, analyze_slide(slide, scorer, options, report_progress))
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


def _load_scorer(model: Path | str | None) -> Scorer:
    return _scorer(load_bundle(Path(model or SHIPPED_BUNDLE)))


@lru_cache(maxsize=2)
def _scorer(bundle: Bundle) -> Scorer:
    return Scorer(bundle)
