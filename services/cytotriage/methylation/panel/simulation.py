"""Simulates a cohort with the paper's markers, clusters and diagnoses. No number here is a finding."""

import numpy as np

from cytotriage.common.arrays import Values
from cytotriage.methylation.cohort_columns import SIMULATED_COLUMN
from cytotriage.methylation.measurements import NOT_AMPLIFIED_DELTA_CT

CLUSTERS = (
    ("SST", "GHSR"),
    ("EPB41L3", "PAX1"),
    ("ZIC1", "ZSCAN1", "LHX8", "POU4F3", "SOX1", "ASCL1", "ZNF582"),
    ("JAM3",),
    ("C13ORF18",),
    ("ANKRD18CP",),
    ("ST6GALNAC5",),
)
MARKERS = tuple(marker for cluster in CLUSTERS for marker in cluster)
PLANTED_PANEL = ("EPB41L3", "LHX8", "ANKRD18CP")
_OTHERS, _CASES = {"NILM": 94, "CIN0": 31, "CIN1": 38, "CIN2": 45}, {"CIN3": 91, "Cancer": 5}
PAPER_SAMPLES = sum((_OTHERS | _CASES).values())
_SHARED_BY_ALL, _SHARED_IN_CLUSTER = 0.25, 0.55  # shares of a marker's variance
_POOL_PER_SAMPLE = 10


def simulate_cohort(samples: int = PAPER_SAMPLES, seed: int = 0) -> tuple[Values, list[str]]:
    """Returns ΔCt by sample and marker, and each sample's histology. Only the planted panel decides who has CIN3+."""
    rng = np.random.default_rng(seed)
    values = _delta_cts(_POOL_PER_SAMPLE * samples, rng)
    epb41l3, lhx8, ankrd18cp = (values[:, MARKERS.index(marker)] for marker in PLANTED_PANEL)
    log_odds = np.where(ankrd18cp <= 8.5, 7.6 - 0.9 * lhx8, 3.2 - 0.17 * epb41l3 - 0.13 * ankrd18cp)
    severity = log_odds + rng.logistic(size=len(values))
    cases = round(samples * sum(_CASES.values()) / PAPER_SAMPLES)
    rows: list[int] = []
    histology: list[str] = []
    for is_kind, count, grades in (severity <= 0, samples - cases, _OTHERS), (severity > 0, cases, _CASES):
        drawn = np.flatnonzero(is_kind)[:count]
        rows += drawn[np.argsort(severity[drawn] + rng.normal(0, 8, count))].tolist()
        mildest_first = [grade for grade, number in grades.items() for _ in range(number)]
        histology += [mildest_first[rank * len(mildest_first) // count] for rank in range(count)]
    order = rng.permutation(samples)
    return values[rows].take(order, axis=0), [histology[row] for row in order]


def cohort_rows(samples: int, seed: int) -> list[dict[str, object]]:
    """Returns the cohort as a table, with the column that marks every model fitted to it as simulated."""
    values, histology = simulate_cohort(samples, seed)
    return [
        {
            "sample": f"SIM-{number:05}",
            "histology": grade,
            **dict(zip(MARKERS, row, strict=True)),
            SIMULATED_COLUMN: "yes",
        }
        for number, (grade, row) in enumerate(zip(histology, values.tolist(), strict=True), 1)
    ]


def _delta_cts(samples: int, rng: np.random.Generator) -> Values:
    cluster_of = [index for index, cluster in enumerate(CLUSTERS) for _ in cluster]
    methylation = (
        np.sqrt(_SHARED_BY_ALL) * rng.normal(size=(samples, 1))
        + np.sqrt(_SHARED_IN_CLUSTER) * rng.normal(size=(samples, len(CLUSTERS)))[:, cluster_of]
        + np.sqrt(1 - _SHARED_BY_ALL - _SHARED_IN_CLUSTER) * rng.normal(size=(samples, len(MARKERS)))
    )
    amplifies = methylation + rng.normal(0, 0.4, methylation.shape) > -0.6
    return np.where(amplifies, (9 - 2.5 * methylation).round(2), NOT_AMPLIFIED_DELTA_CT)
