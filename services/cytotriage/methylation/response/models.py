"""Converts a discovery's classifiers to models, each with its provenance and validation figures."""

from cytotriage.methylation.model import Model, Provenance
from cytotriage.methylation.response.discovery import ResponseDiscovery
from cytotriage.methylation.response.performance import ResponsePerformance

NAMES = {
    "array": "Array classifier",
    "transferred": "Array classifier on MassARRAY",
    "massarray": "MassARRAY refit",
}
BASES = {
    "independent": "independent",
    "bootstrap_632_plus": ".632+ bootstrap",
    "cross_validated": "cross-validated",
    "out_of_bag": "out of bag",
    "apparent": "apparent, not corrected",
}
"""The label of each basis, with the most trustworthy first."""
NO_CUTOFF = (
    "Methylation levels differ between platforms, so the transferred model has no cut-off: its score is no "
    "calibrated probability, and it gives no call."
)


def headline_performance(found: ResponseDiscovery, name: str) -> ResponsePerformance | None:
    """Returns the headline figure for the treated arm: the one on the most patients, and never an apparent one."""
    figures = found.performance.get(name, {})
    sound = [figures[basis] for basis in BASES if basis in figures and basis != "apparent"]
    return max(sound, key=lambda each: each.patients, default=None)


def _has_cutoff(found: ResponseDiscovery, name: str) -> bool:
    """Whether the model makes calls. A classifier that may be noise gives a score, but calls nobody a non-responder."""
    return name != "transferred" and (best := headline_performance(found, name)) is not None and best.beats_chance


def build_models(found: ResponseDiscovery, trial: str = "Treatment response") -> dict[str, Model]:
    return {
        name: classifier.as_model(
            f"{trial}: {NAMES[name]}",
            "array" if name == "array" else "massarray",
            _provenance(found, name),
            cutoff=0.5 if _has_cutoff(found, name) else None,
        )
        for name, classifier in found.classifiers.items()
    }


def _provenance(found: ResponseDiscovery, name: str) -> Provenance:
    is_simulated = found.study.patients.is_simulated
    trained = found.performance["massarray" if name == "massarray" else "array"]["apparent"]
    platform = "MassARRAY" if name == "massarray" else "sequencing and arrays"
    best, control = headline_performance(found, name), found.performance.get(name, {}).get("control_arm")
    validated = "" if best and best.basis == "independent" else "It awaits an independent cohort of treated patients. "
    for whom, each in ("the treated", best), ("the control arm", control):
        if each:
            validated += f"AUC {each.auc.estimate:.2f} in {each.patients} of {whom} ({BASES[each.basis]}). "
    if best and not best.beats_chance:
        validated += "It is not shown to be better than chance. "
    details: dict[str, float | str] = {"penalty": found.classifiers[name].penalty or 0.0, "seed": found.settings.seed}
    if name == "transferred" and found.transfer:
        validated += NO_CUTOFF
        details["weight_share_transferred"] = found.transfer.weight_share
    return Provenance(
        source="cytotriage methylation discover response",
        trained_on=f"{trained.patients} {'simulated ' * is_simulated}treated patients, of whom {trained.responders} "
        f"responded, by {platform}",
        validated_on=validated,
        simulated=is_simulated,
        details=details,
    )
