"""Finds p16/Ki-67 dual-stained cells in scanned cytology slides."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cytotriage.common.errors import CytotriageError, RefusedError
from cytotriage.common.version import __version__

if TYPE_CHECKING:
    from cytotriage.common.calls import Call
    from cytotriage.detection.result import SlideResult
    from cytotriage.launch.analyze import analyze, analyze_batch
    from cytotriage.reports.slide.notebook import AnalysedSlide, Outcomes
    from cytotriage.reports.slide.outcome import Outcome
    from cytotriage.reports.study.notebook import StudyReport, study_accuracy
    from cytotriage.reports.study.study_files import write_study_report
    from cytotriage.slides.simulator import Flaw, SlideSpec, load_real_cells, load_real_fields, simulate
    from cytotriage.study.result import Study

__all__ = [
    "AnalysedSlide",
    "Call",
    "CytotriageError",
    "Flaw",
    "Outcome",
    "Outcomes",
    "RefusedError",
    "SlideResult",
    "SlideSpec",
    "Study",
    "StudyReport",
    "__version__",
    "analyze",
    "analyze_batch",
    "load_real_cells",
    "load_real_fields",
    "simulate",
    "study_accuracy",
    "write_study_report",
]

# Loaded on first use, so that `--help` and the small services do not wait for NumPy.
_MODULES = {
    "launch.analyze": ("analyze", "analyze_batch"),
    "common.calls": ("Call",),
    "detection.result": ("SlideResult",),
    "reports.slide.notebook": ("AnalysedSlide", "Outcomes"),
    "reports.slide.outcome": ("Outcome",),
    "slides.simulator": ("Flaw", "SlideSpec", "load_real_cells", "load_real_fields", "simulate"),
    "reports.study.notebook": ("StudyReport", "study_accuracy"),
    "study.result": ("Study",),
    "reports.study.study_files": ("write_study_report",),
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
