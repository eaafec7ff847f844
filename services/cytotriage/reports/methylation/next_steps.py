"""Says what to do about samples that got no call, with the options of `methylation score` that do it."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from cytotriage.common.phrases import counted, first_few, printable
from cytotriage.methylation.file_scoring import ScoredFile
from cytotriage.methylation.qmsp.results import PlateLevels
from cytotriage.methylation.qmsp.spellings import marker_key

# A cell line is never taken for a control by its name, since whether it is methylated depends on the marker.
_CELL_LINE = re.compile(r"(SIHA|CA ?SKI|HELA|C-?33 ?A|ME-?180|MS-?751|HT-?3|HCT-?116|HEK ?-?293T?)([\W_\d].*)?", re.I)
_MAX_NAMED = 10
_FOR_THE_MODEL = {
    "no_cutoff": "The model has no cut-off. Add the field cutoff to its file, or fit it again with --specificity.",
    "no_calibrator": (
        "If the calibrator has another name, mark it with --control NAME=calibrator. Otherwise run the plate again."
    ),
    "no_standard_curve": "Give each standard's quantity with --standard NAME=QUANTITY.",
    "bad_standard_curve": "Run the plate again with fresh standards.",
}
_FOR_SAMPLES = {
    "Run {} again with more DNA": {"reference_ct_high", "reference_not_amplified"},
    "Run {} again": {"doubtful_negative", "reference_ct_low", "reference_not_run", "missing_marker", "low_coverage"},
    "Score each plate alone for {} with two valid results": {"repeated"},
}


def plate_steps(plates: Sequence[PlateLevels]) -> Iterator[str]:
    """Yields the steps that the plates' controls call for."""
    names = dict.fromkeys(level.sample for plate in plates for level in plate.results)
    if cell_lines := [printable(name) for name in names if _CELL_LINE.fullmatch(name)]:
        for name in cell_lines[:_MAX_NAMED]:
            option = f"--control {shlex.quote(f'{name}=positive_control')}"
            yield f"{name} was read as a sample. If it is a control, add {option} (or =negative_control)."
    elif any(plate.status == "no_controls" for plate in plates):
        yield (
            "If a control was read as a sample, mark it with --control NAME=positive_control, =negative_control or "
            "=no_template. Otherwise run the plate again, with sound controls of both kinds."
        )
    if failed := [printable(plate.plate.name) for plate in plates if plate.status == "failed"]:
        yield f"Find why a control failed, and run the samples of {first_few(failed, _MAX_NAMED)} again."


def next_steps(scored: ScoredFile) -> list[str]:
    steps = list(plate_steps(scored.plates))
    reasons = {each.sample: {reason.code for reason in each.reasons} for each in scored.samples}
    counts = Counter(code for codes in reasons.values() for code in codes)
    steps += [step for code, step in _FOR_THE_MODEL.items() if counts[code]]
    on_plates = {marker_key(level.marker): level.marker for plate in scored.plates for level in plate.results}
    if scored.plates and (absent := [each for each in scored.model.markers if marker_key(each) not in on_plates]):
        lacks, has = (first_few(names, _MAX_NAMED, printable) for names in (absent, [*on_plates.values()]))
        advice = "Give their plates in the same command, or spell the markers in the model as the plate does."
        steps.append(f"The model needs {lacks}, and the file has only {has}. {advice}")
        reasons = {name: codes - {"missing_marker"} for name, codes in reasons.items()}
    for step, causes in _FOR_SAMPLES.items():
        if names := [name for name, codes in reasons.items() if codes & causes and "control_failed" not in codes]:
            steps.append(f"{step.format(counted(len(names), 'sample'))}: {first_few(names, _MAX_NAMED, printable)}.")
            reasons = {name: codes for name, codes in reasons.items() if not codes & causes}
    return steps
