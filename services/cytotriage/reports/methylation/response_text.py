"""Formats a response discovery as sentences, tables, JSON and CSV."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, fields
from typing import Any

from cytotriage.common.phrases import counted, printable
from cytotriage.methylation.model import Model
from cytotriage.methylation.response.discovery import ResponseDiscovery
from cytotriage.methylation.response.models import BASES, NAMES, NO_CUTOFF, headline_performance
from cytotriage.methylation.response.performance import ResponsePerformance
from cytotriage.methylation.response.regions import ArmComparison
from cytotriage.methylation.scoring import score
from cytotriage.reports.numbers import estimate_cell, hundredths, in_one_line, p_value, percent, point_estimate, tenths
from cytotriage.reports.text_table import Cell, TextTable, text_table

Rows = Iterable[list[str | Cell]]
GROUPS = ("Predicted not to respond", "Predicted to respond")
_FATES = {
    "chromosome": "On an excluded chromosome",
    "effect_size": "Too small a fold change",
    "consistency": "In too few of the patients",
    "control_arm": "Significant in the control arm too",
    "rank": "Beyond the top list's length",
    "top": "In the top list",
}
Record = dict[str, Any]
REGION_COLUMNS = ("region", "log2_fold_change", "p", "q", "control_arm_q", "fate")
SCORE_COLUMNS = ("model", "sample", "arm", "responded", "score", "call")


def last_stage(discovery: ResponseDiscovery) -> str | None:
    """Returns the last classifier that was evaluated in the treated arm, even if it gave no model."""
    return next((name for name in reversed(NAMES) if headline_performance(discovery, name)), None)


def verdict(discovery: ResponseDiscovery) -> list[str]:
    top = discovery.screen.top
    lines = [
        f"{counted(len(top.significant), 'region')} of {len(discovery.screen.bins.counts):,} informative bins went "
        f"with response among the treated, and {len(top.bins):,} made the top list."
    ]
    for name, title in NAMES.items():
        if best := headline_performance(discovery, name):
            apparent = discovery.performance[name].get("apparent")
            caveat = (
                apparent
                and f" Its apparent AUC of {point_estimate(apparent.auc, hundredths)} is no estimate of accuracy."
            )
            lines.append(
                f"{title}{'' if name in discovery.classifiers else ' (no model came of it)'}: AUC {_auc(best)} and "
                f"{percent(best.error)}% classed wrongly ({_basis(best)}), against "
                f"{percent(best.null_error)}% for no test. {_chance_sentence(best)}{caveat or ''}"
            )
    if discovery.classifiers:
        lines.append(
            _control_arm_sentence(discovery.performance.get(list(discovery.classifiers)[-1], {}).get("control_arm"))
        )
    if "transferred" in discovery.classifiers:
        lines.append(NO_CUTOFF)
    return lines


def _chance_sentence(best: ResponsePerformance) -> str:
    chance = f"At this size, pure noise passes {best.chance_auc:.2f} once in 40 trials"
    if not best.beats_chance:
        return f"{chance}: it is not shown to be better than chance, and gives no calls."
    return f"{chance}." if best.basis == "independent" else f"{chance}; only new patients can confirm it."


def _control_arm_sentence(control: ResponsePerformance | None) -> str:
    if control is None:
        return "No control arm was scored, so nothing shows that the last classifier is specific to the treatment."
    lead = f"In the control arm the last classifier has an AUC of {_auc(control)} ({_basis(control)})."
    if (control.auc.low or 0) > 0.5 or control.auc.estimate == 1:
        return f"{lead} It predicts response without the treatment too, so it is not specific to it."
    return f"{lead} That neither shows nor rules out that it predicts without the treatment."


def _basis(performance: ResponsePerformance) -> str:
    return f"{BASES[performance.basis]}, n = {performance.patients}"


def _auc(performance: ResponsePerformance) -> str:
    return in_one_line(performance.auc, hundredths).replace("(", "[").replace(")", "]")


def performance_table(discovery: ResponseDiscovery) -> TextTable:
    header = [
        "Classifier",
        "Arm",
        "Basis",
        "Patients",
        "AUC",
        "Noise limit",
        "Error, %",
        "No test, %",
        "Sens., %",
        "Spec., %",
    ]
    rows = (
        [
            title,
            "Control" if key == "control_arm" else "Treated",
            BASES[each.basis],
            str(each.patients),
            estimate_cell(each.auc, hundredths) if each.auc.complete else point_estimate(each.auc, hundredths),
            hundredths(each.chance_auc) if each.chance_auc else "",
            *(
                "" if share is None else percent(share)
                for share in (each.error, each.null_error, each.sensitivity, each.specificity)
            ),
        ]
        for name, title in reversed(NAMES.items())
        for key in [*BASES, "control_arm"]
        if (each := discovery.performance.get(name, {}).get(key))
    )
    return text_table(header, rows)


def filter_table(discovery: ResponseDiscovery) -> TextTable:
    fates = Counter(discovery.screen.top.fates)
    return text_table(["Fate", "Regions"], ([words, f"{fates[fate]:,}"] for fate, words in _FATES.items() if fates))


def region_table(discovery: ResponseDiscovery) -> TextTable:
    checks, name_of = discovery.arrays.checks if discovery.arrays else [], discovery.screen.bins.name
    probes = Counter(name_of(each.bin) for each in checks)
    confirmed = Counter(name_of(each.bin) for each in checks if each.is_confirmed)
    rows = (
        [
            each["region"],
            hundredths(each["log2_fold_change"]),
            f"{each['q']:.1e}",
            p_value(each["control_arm_q"]),
            f"{confirmed[each['region']]} of {probes[each['region']]}" if discovery.arrays else "no arrays",
        ]
        for each in regions(discovery)
        if each["fate"] == "top"
    )
    return text_table(["Region", "log2 fold change", "q", "q in the control arm", "Probes confirmed"], rows)


def array_table(discovery: ResponseDiscovery) -> TextTable:
    """Lists the array classifier's probes. The discovery must have such a classifier."""
    classifier, transfer = discovery.classifiers["array"], discovery.transfer
    checks = {each.probe: each for each in discovery.arrays.checks} if discovery.arrays else {}
    rows = []
    for probe, weight in zip(classifier.markers, classifier.weights, strict=True):
        check, agreement = checks[probe], transfer.probe_agreement.get(probe) if transfer else None
        unit = printable(transfer.units[probe] or "none") if transfer else ""
        numbers = weight, check.beta_difference, check.correlation, agreement.correlation if agreement else None
        shown = ["" if each is None else hundredths(each) for each in numbers]
        rows.append([probe, discovery.screen.bins.name(check.bin), unit, *shown])
    return text_table(["Probe", "Region", "Unit", "Weight", "Beta difference", "Rho with reads", "r with unit"], rows)


def unit_table(discovery: ResponseDiscovery) -> TextTable:
    rows = []
    if discovery.refit and discovery.treated:
        classifier, units = discovery.refit.classifier, list(discovery.treated.ratios.markers)
        for unit, weight in zip(classifier.markers, classifier.weights, strict=True):
            at = units.index(unit)
            p_values = [
                p_value(arm.unit_p_values[at] if arm else None) for arm in (discovery.treated, discovery.control)
            ]
            rows.append([printable(unit), hundredths(weight), *p_values, percent(discovery.refit.chosen_shares[at])])
    return text_table(["Unit", "Weight", "P, treated", "P, control arm", "Kept in resamples, %"], rows)


def adjustment_table(discovery: ResponseDiscovery) -> TextTable:
    rows: Rows = (
        [
            printable(", ".join(each.covariates) or "Nothing"),
            str(each.patients),
            estimate_cell(effect.odds_ratio, hundredths),
            p_value(effect.p),
        ]
        for each in (discovery.clinical.adjustments if discovery.clinical else [])
        for effect in list(each.effects.values())[:1]
    )
    return text_table(["Adjusted for", "Patients", "Odds ratio per SD", "P"], rows)


def survival_table(discovery: ResponseDiscovery) -> TextTable:
    rows: Rows = (
        [
            printable(name),
            *(
                (
                    "not reached" if curve.median is None else tenths(curve.median),
                    f"{curve.events} events in {curve.patients}",
                )
                for curve in each.curves
            ),
            estimate_cell(each.hazard_ratio, hundredths),
            p_value(each.log_rank_p),
        ]
        for name, each in (discovery.clinical.survival if discovery.clinical else {}).items()
    )
    return text_table(["Time", *(f"Median, {group.lower()}" for group in GROUPS), "Hazard ratio", "Log-rank P"], rows)


def discovery_json(discovery: ResponseDiscovery, models: Mapping[str, Model]) -> Record:
    screen = discovery.screen
    record: Record = {
        "format_version": 1,
        "simulated": discovery.study.patients.is_simulated,
        "settings": asdict(discovery.settings),
        "performance": {
            name: {key: _scalar_fields(each) | {"chance_auc": each.chance_auc} for key, each in row.items()}
            for name, row in discovery.performance.items()
        },
        "models": {name: model.summary() for name, model in models.items()},
        "screen": {
            "bins_read": screen.bins.bins_read,
            "informative_bins": len(screen.bins.counts),
            "normalisation_factors": dict(
                zip(screen.bins.samples, (screen.sizes / screen.bins.depths).tolist(), strict=True)
            ),
            "significant": {
                arm: significant_counts(comparison, discovery.settings.filters.fdr)
                for arm, comparison in (("treated", screen.treated), ("control", screen.control))
                if comparison
            },
            "fates": Counter(screen.top.fates),
            "top_regions": [each for each in regions(discovery) if each["fate"] == "top"],
        },
        "notes": discovery.notes,
    }
    if discovery.arrays:
        record["confirmation"] = [
            _scalar_fields(each) | {"bin": screen.bins.name(each.bin)} for each in discovery.arrays.checks
        ]
    if quality := discovery.quality:
        record["massarray_qc"] = {"dropped_samples": quality.dropped_samples, "dropped_units": quality.dropped_units}
    if transfer := discovery.transfer:
        record["transfer"] = {
            "units": transfer.units,
            "weight_share": transfer.weight_share,
            "probe_agreement": {probe: asdict(each) for probe, each in transfer.probe_agreement.items()},
            "log_odds_agreement": asdict(transfer.logit_agreement),
        }
    if clinical := discovery.clinical:
        record["adjustments"] = list(map(asdict, clinical.adjustments))
        record["survival"] = {
            name: asdict(each)
            | {"curves": dict(zip(("negative", "positive"), map(_scalar_fields, each.curves), strict=True))}
            for name, each in clinical.survival.items()
        }
    return record


def significant_counts(comparison: ArmComparison, fdr: float) -> dict[str, int]:
    changes = comparison.log2_fold_changes[comparison.q_values <= fdr]
    return {"higher_in_responders": int((changes > 0).sum()), "lower_in_responders": int((changes < 0).sum())}


def regions(discovery: ResponseDiscovery) -> Iterator[Record]:
    """Yields each significant region of the treated arm, the most significant first."""
    screen = discovery.screen
    for row, fate in zip(screen.top.significant.tolist(), screen.top.fates, strict=True):
        numbers = [float(column[row]) for column in vars(screen.treated).values()]
        control_q = float(screen.control.q_values[row]) if screen.control else None
        yield dict(zip(REGION_COLUMNS, (screen.bins.name(row), *numbers, control_q, fate), strict=True))


def scores(discovery: ResponseDiscovery, models: Mapping[str, Model]) -> Iterator[Record]:
    """Yields the scores that `methylation score` would give. Scores of training patients are optimistic."""
    patients = discovery.study.patients
    for name, model in models.items():
        if measured := discovery.study.betas if model.assay == "array" else discovery.study.ratios:
            for row, result in zip(patients.rows(measured.samples), score(model, measured), strict=True):
                if row >= 0:
                    arm = "treated" if patients.is_treated[row] else "control"
                    cells = name, result.sample, arm, int(patients.responded[row]), result.score, result.call
                    yield dict(zip(SCORE_COLUMNS, cells, strict=True))


def _scalar_fields(value: Any) -> Record:
    """Returns a dataclass as a dict, without the curves and arrays that its repr also leaves out."""
    whole = asdict(value)
    return {field.name: whole[field.name] for field in fields(value) if field.repr}
