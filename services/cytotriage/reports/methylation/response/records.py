"""A discovery for programs: JSON, and spreadsheets of its regions and scores."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from typing import Any

from cytotriage.methylation.model import Model
from cytotriage.methylation.response.discovery import ResponseDiscovery
from cytotriage.methylation.response.regions import ArmComparison
from cytotriage.methylation.scoring import score

Record = dict[str, Any]
REGION_COLUMNS = ("region", "log2_fold_change", "p", "q", "control_arm_q", "fate")
SCORE_COLUMNS = ("model", "sample", "arm", "responded", "score", "call")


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
            "log_odds_agreement": asdict(transfer.link_agreement),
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
    """Yields the scores that `methylation score` would give. Those of a model's training patients are optimistic."""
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
