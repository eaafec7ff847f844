"""Describes a result in words, for both the terminal and the report."""

import math
from collections import Counter
from functools import partial

from cytotriage.common.calls import Call
from cytotriage.common.phrases import counted
from cytotriage.detection.result import Preparation, Quality, Reason, SlideResult
from cytotriage.detection.staining import Control, shows_both_stains
from cytotriage.reports.numbers import percent
from cytotriage.reports.slide.places import CAUSES

_PREPARATIONS = {
    Preparation.H_AND_E_OR_PAP: "it looks like an H&E or Pap stain",
    Preparation.FLUORESCENCE: "it is dark, like a fluorescence scan",
    Preparation.BLANK: "it is blank glass",
}
_percent = partial(percent, style="area")


def headline(result: SlideResult) -> str:
    return f"{result.call.upper()}{' (borderline)' if result.borderline else ''}"


def findings(result: SlideResult) -> str:
    if not result.qc.is_taken_as_dual_stain:
        return "not scored"
    coverage = _percent(result.qc.coverage)
    cells = counted(result.ds_cells, "positive tile" if result.model.scores_tiles else "dual-stained cell")
    return f"{cells}; about {float(f'{result.qc.squamous_cells:.2g}'):,.0f} squamous cells; {coverage} covered"


def notes(result: SlideResult) -> list[str]:
    """Returns a line for each fault, and then for anything else that a reviewer must know."""
    lines = [f"{reason}: {explain(reason, result.qc)}" for reason in result.reasons]
    if Reason.STAIN_UNVERIFIED in result.reasons:
        lines.append(f"{counted(result.qc.brown_cells, 'brown cell')} and {result.qc.red_nuclei:,} with a red nucleus")
    if result.control:
        lines.append(f"the control slide {control_findings(result.control)}")
    if result.model.unlocked:
        lines.append("the model is not locked: it is still being developed, and this call must not be reported")
    if result.thick_groups or result.unread_areas:
        lines.append(_places_note(result))
    if result.screen_missed_cells:
        missed = counted(result.screen_missed_cells, "cell")
        lines.append(f"the screen missed {missed} in the audited tiles, so the slide was run again exhaustively")
    if result.qc.is_taken_as_dual_stain and result.qc.preparation in _PREPARATIONS:
        lines.append(f"scored with the preparation check off, although {_PREPARATIONS[result.qc.preparation]}")
    if (stated := result.slide.stated_mpp) and not math.isclose(stated[0], result.slide.mpp, rel_tol=0.05):
        lines.append(f"analysed at the given {result.slide.mpp:.4g} µm/px, although the file states {stated[0]:.4g}")
    return lines


def _places_note(result: SlideResult) -> str:
    groups, areas = result.thick_groups, result.unread_areas
    causes = Counter[str](area.cause for area in areas)
    by_cause = ", ".join(f"{causes[cause]:,} {words}" for cause, words in CAUSES.items() if causes[cause])
    kinds = [counted(len(groups), "thick group")] if groups else []
    kinds += [f"{counted(len(areas), 'unread area')} ({by_cause})"] if areas else []
    stained = sum(place.shows_chromogen for listed in (groups, areas) for place in listed)
    advice = "" if result.call is Call.POSITIVE else ": view each before signing a negative"
    return " and ".join(kinds) + (f", {stained:,} with brown or red" if stained else "") + advice


def control_findings(control: Control) -> str:
    passed = f"{counted(control.ds_cells, 'dual-stained cell')} on a clean background"
    return f"{control.status}: {'; '.join(control.faults) or passed}"


def explain(reason: Reason, qc: Quality) -> str:
    match reason:
        case Reason.NOT_DUAL_STAIN:
            return f"this is not a dual-stain preparation; {_PREPARATIONS[qc.preparation]}"
        case Reason.DAMAGED:
            return f"{_percent(max(qc.damaged_fraction, 1e-9))} of the scan could not be read; copy or scan it again"
        case Reason.PLANES_UNREAD:
            return f"only {qc.planes_analysed} of {qc.planes_present} focal planes can be read in this format"
        case Reason.SUPERSEDED:
            return "another scan of its DICOM series has more files, or newer ones"
        case Reason.DEPOSIT_CLIPPED:
            return f"cells run past the scanned area, which misses about {_percent(qc.clipped_fraction)} of the deposit"
        case Reason.TOO_FEW_CELLS:
            return f"about {qc.squamous_cells:,} squamous cells, and the specimen needs {qc.min_squamous_cells:,}"
        case Reason.OUT_OF_FOCUS:
            return f"{_percent(qc.out_of_focus_fraction)} of the deposit is out of focus; rescan with more focal planes"
        case Reason.OBSCURED:
            return f"{_percent(qc.obscured_fraction)} of the deposit is too dark to read; clean off any ink, and rescan"
        case Reason.TOO_MANY_UNREAD_AREAS:
            return (
                f"{qc.places_to_view:,} places could not be read, which is too many to view; "
                "clean off any ink, and rescan with more focal planes"
            )
        case Reason.BACKGROUND_STAIN:
            return f"ordinary cells carry chromogen (density {qc.background_stain:.2f}), which hides weak p16"
        case Reason.STAIN_UNVERIFIED:
            return _why_stains_unverified(qc)
        case Reason.CONTROL_FAILED:
            return "the control of its staining run failed, so dual-stained cells may not show"
        case Reason.PIXEL_SIZE_DISPUTED:
            return "the given pixel size is far from the file's own; if the file is right, analyse it again at its own"


def _why_stains_unverified(qc: Quality) -> str:
    """Says why the stains are not verified. It gives no counts, since a blinded reader sees it."""
    if qc.verifies_stains:
        return f"one stain is almost absent from {_percent(qc.unstained_fraction)} of the deposit; restain it"
    if shows_both_stains(qc.brown_cells, qc.red_nuclei):
        return "a stain is so weak that dual-stained cells would be missed; restain it"
    return "its cells do not show both stains, so a stain may have failed, or it may be the wrong slide"
