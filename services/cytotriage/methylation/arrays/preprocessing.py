"""Preprocesses IDAT files or a beta table: sample QC, Noob, BMIQ, probe filters, then imputation."""

import os
from collections.abc import Callable, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytotriage.common.arrays import Flags
from cytotriage.common.errors import RefusedError, refusal
from cytotriage.methylation.arrays.beta_tables import blocks, streams
from cytotriage.methylation.arrays.beta_tables.betas import BlockStacker, read_betas
from cytotriage.methylation.arrays.beta_tables.columns import MAX_DETECTION_P, Betas
from cytotriage.methylation.arrays.beta_tables.scales import TableScale
from cytotriage.methylation.arrays.bmiq import NoThreeStatesError, bmiq
from cytotriage.methylation.arrays.cell_types import immune_fraction
from cytotriage.methylation.arrays.components import Components, as_variable, principal_components
from cytotriage.methylation.arrays.idat import read_pair
from cytotriage.methylation.arrays.imputation import impute, in_slices
from cytotriage.methylation.arrays.manifest import Manifest
from cytotriage.methylation.arrays.probes import PROBE_IN_BYTES, probe_id
from cytotriage.methylation.arrays.r_data import R_SIGNATURES, r_names
from cytotriage.methylation.arrays.sample_sheet import IdatPair, SampleSheet, find_pairs
from cytotriage.methylation.arrays.signals import require_controls, signals
from cytotriage.methylation.fitting.checkpoints import Progress
from cytotriage.methylation.measurements import Flag, Measurements
from cytotriage.methylation.model import CellReference
from cytotriage.tables.files import open_input
from cytotriage.tables.limits import require_at_most

DENSITY_BINS = 50
_MAX_THREADS = 4
_PROBES_AT_A_TIME = 1 << 15
_NO_THREE_STATES = Flag("bmiq_failed", "Its betas lack the three states of a genome, so BMIQ cannot be fitted.")


@dataclass(frozen=True)
class PreprocessingPlan:
    """The settings of preprocessing. The defaults are those of the WID-LO paper, apart from `each_alone`."""

    manifest: Manifest | None = None
    sheet: SampleSheet | None = None
    exclusions: Mapping[str, Set[str]] = field(default_factory=dict)
    """Probes to leave out, by the name of their list."""
    reference: CellReference | None = None
    """If given, the principal components are also tested against the immune fraction."""
    scale: TableScale = "beta"
    min_intensity: float = 9.5
    """The lowest log2 median allowed for a sample's methylated signals, and for its unmethylated signals."""
    max_failed: float = 0.1
    """The largest fraction of failures allowed among a sample's probes, and among a probe's samples."""
    with_bmiq: bool = True
    each_alone: bool = True
    """Skips the steps that look across samples: dropping the probes that often fail, and imputation.

    A value that was imputed would pass for a measured one when the sample is scored.
    """


@dataclass(frozen=True)
class SampleQuality:
    sample: str
    reasons: tuple[Flag, ...] = ()
    """Why the sample is left out. Empty if it passed."""
    failed_share: float | None = None
    log2_methylated: float | None = None
    log2_unmethylated: float | None = None
    density: tuple[float, ...] = field(default=(), repr=False)
    """The histogram of the sample's betas from 0 to 1, after any normalisation."""


@dataclass(frozen=True, eq=False)
class Preprocessed:
    source: str
    plan: PreprocessingPlan
    steps: list[str]
    """The normalisations that were applied."""
    quality: list[SampleQuality]
    """The quality of every sample, whether it was kept or not."""
    probes_read: int
    probes_removed: dict[str, int]
    """The number of probes removed for each cause. A probe counts under the first cause that applies."""
    betas: Measurements
    """The preprocessed betas of the samples that passed, of which there may be none."""
    gaps: int
    """The number of missing values in the samples and probes that were kept. Imputed unless `each_alone` is set."""
    components: Components | None
    notes: list[str]


@dataclass(frozen=True, eq=False)
class _Normalised:
    quality: list[SampleQuality]
    probes: Sequence[str]
    values: Betas
    """A matrix of probes by samples, including the samples that failed."""
    steps: list[str]
    notes: list[str]


def preprocess(source: Path, plan: PreprocessingPlan, progress: Progress = lambda label, share: None) -> Preprocessed:
    """Preprocesses `source`, which is a folder of IDAT files or a beta table."""
    found = (_from_idats if source.is_dir() else _from_table)(source, plan, progress)
    quality, steps, notes, probes_read = found.quality, found.steps, found.notes, len(found.probes)
    passed = np.flatnonzero([not each.reasons for each in quality])
    gaps = np.concatenate([np.isnan(each[:, passed]).sum(axis=1) for each in in_slices(found.values)])
    is_kept, removed = _filter_probes(found.probes, gaps / max(len(passed), 1), plan)
    if not is_kept.any():
        causes = "; ".join(f"{cause}: {count:,}" for cause, count in removed.items())
        raise refusal(str(source), f"no probe is left. {causes}.")
    probes = list(compress(found.probes, is_kept))
    values = found.values[np.ix_(is_kept, passed)]
    del found  # it holds the other copy of the betas
    if len(passed) and not plan.each_alone:
        impute(values, lambda share: progress("Imputing", share))
    betas = Measurements([quality[at].sample for at in passed], probes, values.T, "beta")
    if not plan.manifest or plan.manifest.is_on_y is None:
        notes.append("No manifest named the probes' chromosomes, so only --exclude can have removed those on Y.")
    components = _components(betas, plan) if len(passed) else None
    gaps_kept = int(gaps[is_kept].sum())
    return Preprocessed(str(source), plan, steps, quality, probes_read, removed, betas, gaps_kept, components, notes)


def _from_idats(folder: Path, plan: PreprocessingPlan, progress: Progress) -> _Normalised:
    if not (manifest := plan.manifest):
        raise refusal(str(folder), "IDAT files need their array's manifest. Give its CSV file with --manifest.")
    require_controls(manifest)
    pairs, unlisted = find_pairs(folder, plan.sheet)
    require_at_most(blocks.MAX_CELLS, len(pairs) * len(manifest.probes), "values", str(folder))
    is_type_ii = manifest.is_type_ii if plan.with_bmiq and manifest.is_type_ii.any() else None
    values = np.full((len(pairs), len(manifest.probes)), np.nan, np.float32)
    quality = _for_each(lambda at: _from_pair(pairs[at], manifest, is_type_ii, plan, values[at]), len(pairs), progress)
    if all(each.failed_share is None for each in quality):
        raise refusal(str(folder), f"no pair of files can be used. {quality[0].reasons[0].message}")
    stacker = BlockStacker(len(pairs), None)
    for start in range(0, len(manifest.probes), _PROBES_AT_A_TIME):  # in blocks, which are freed one by one
        part = slice(start, start + _PROBES_AT_A_TIME)
        stacker.add(manifest.probes[part], values.T[part])
    notes = [f"The sample sheet leaves out {unlisted:,} of the folder's arrays."] if unlisted else []
    return _Normalised(
        quality, list(stacker.row_of), stacker.stacked(), ["Noob"] + ["BMIQ"] * (is_type_ii is not None), notes
    )


def _from_pair(
    pair: IdatPair, manifest: Manifest, is_type_ii: Flags | None, plan: PreprocessingPlan, out: Betas
) -> SampleQuality:
    try:
        read = signals(*read_pair(pair.green, pair.red), manifest, str(pair.green))
    except RefusedError as error:
        return SampleQuality(pair.sample, (Flag(error.reason, error.message),))
    p_values, (methylated, unmethylated) = read.detection_p(), read.noob()
    out[:] = np.where(p_values <= MAX_DETECTION_P, methylated / (methylated + unmethylated), np.nan)
    medians = read.log2_medians().tolist()
    too_dim = Flag("low_intensity", f"Its log2 median intensity is {min(medians):.2f}, under {plan.min_intensity:g}.")
    quality = SampleQuality(pair.sample, (too_dim,) if min(medians) < plan.min_intensity else (), None, *medians)
    return _check_and_normalise(quality, out, int(np.isfinite(p_values).sum()), is_type_ii, plan)


def _from_table(path: Path, plan: PreprocessingPlan, progress: Progress) -> _Normalised:
    table = read_betas(path, scale=plan.scale, progress=lambda share: progress("Reading", share))
    if plan.sheet:
        plan.sheet.rows_of(table.samples)  # refuses before the long work
    values, is_type_ii = table.values.T.astype(np.float32, copy=False), None
    notes = ["A beta table does not show intensities, so samples were judged by their missing values alone."]
    if plan.manifest and plan.with_bmiq:
        designs = dict(zip(plan.manifest.probes, plan.manifest.is_type_ii.tolist(), strict=True))
        if absent := [probe for probe in table.markers if probe.startswith("cg") and probe not in designs]:
            cause = f"it lacks {len(absent):,} of the table's CpGs, such as {absent[0]}. Is it of another array?"
            raise refusal(plan.manifest.place, cause)
        is_type_ii = np.array([designs.get(probe, False) for probe in table.markers]) if any(designs.values()) else None
    # A probe that no sample has was masked by the table's maker, and did not fail.
    assayed = sum(int(np.isfinite(each).any(axis=1).sum()) for each in in_slices(values))
    if plan.each_alone or not assayed:
        if (absent_share := 1 - assayed / len(values)) > plan.max_failed and assayed:
            advice = "If the table's maker masked them, give --across-samples, or raise --max-failed."
            notes.append(f"{absent_share:.1%} of the probes are missing in every sample, and count as failed. {advice}")
        assayed = len(values)

    def check_sample(at: int) -> SampleQuality:
        betas = values[:, at].copy()
        quality = _check_and_normalise(SampleQuality(table.samples[at]), betas, assayed, is_type_ii, plan)
        values[:, at] = betas
        return quality

    quality = _for_each(check_sample, len(table.samples), progress)
    return _Normalised(quality, table.markers, values, ["BMIQ"] * (is_type_ii is not None), notes)


def _for_each(check: Callable[[int], SampleQuality], count: int, progress: Progress) -> list[SampleQuality]:
    quality = []
    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        for each in pool.map(check, range(count)):
            quality.append(each)
            progress("Samples", len(quality) / count)
    return quality


def _check_and_normalise(
    quality: SampleQuality, betas: Betas, assayed: int, is_type_ii: Flags | None, plan: PreprocessingPlan
) -> SampleQuality:
    """Checks a sample's failed probes, and normalises `betas` in place if it passes."""
    is_measured, reasons = np.isfinite(betas), quality.reasons
    failed = (assayed - int(is_measured.sum())) / assayed
    if failed > plan.max_failed or not is_measured.any():
        reasons += (Flag("failed_probes", f"{failed:.1%} of its probes failed, over {100 * plan.max_failed:g}%."),)
    if is_type_ii is not None and not reasons:
        try:
            betas[:] = bmiq(betas, is_type_ii)
        except NoThreeStatesError:
            reasons = (_NO_THREE_STATES,)
    counts = np.histogram(betas[is_measured], DENSITY_BINS, (0, 1))[0]
    density = counts * DENSITY_BINS / max(counts.sum(), 1)
    return replace(quality, reasons=reasons, failed_share=failed, density=tuple(density.tolist()))


def _filter_probes(
    probes: Sequence[str], failed_shares: NDArray[np.floating], plan: PreprocessingPlan
) -> tuple[Flags, dict[str, int]]:
    lists = dict(plan.exclusions)
    if plan.manifest and plan.manifest.is_on_y is not None:
        lists = {"chromosome Y": set(compress(plan.manifest.probes, plan.manifest.is_on_y))} | lists
    filters = {"Not at a CpG": np.array([not probe.startswith("cg") for probe in probes])}
    filters |= {f"On {name}": np.array([probe in listed for probe in probes]) for name, listed in lists.items()}
    if not plan.each_alone:
        filters[f"Failed in over {100 * plan.max_failed:g}% of samples"] = failed_shares > plan.max_failed
    is_kept, removed = np.ones(len(probes), bool), {}
    for cause, applies in filters.items():
        removed[cause] = int(np.count_nonzero(is_kept & applies))
        is_kept &= ~applies
    return is_kept, removed


def _components(betas: Measurements, plan: PreprocessingPlan) -> Components | None:
    rows = plan.sheet.rows_of(betas.samples) if plan.sheet else []
    variables = {column.name: as_variable(column, rows) for column in (plan.sheet.variables if plan.sheet else [])}
    if plan.reference:
        variables["Immune fraction"] = immune_fraction(betas, plan.reference)
    return principal_components(betas.values.T.astype(np.float32, copy=False), variables)


def read_probe_list(path: Path) -> frozenset[str]:
    """Returns every probe that is named anywhere in a text file, a workbook or an R vector."""
    place = str(path)
    with open_input(path) as file, streams.refuse_if_damaged(place):
        stream = streams.unpacked(file, place)
        if streams.head(stream).startswith(R_SIGNATURES):
            names = r_names(streams.whole(stream, place), place)
        else:
            text = streams.whole(streams.as_lines(stream, place, joins_sheets=True), place)
            names = [name.decode() for name in PROBE_IN_BYTES.findall(text)]
    if not (probes := frozenset(filter(None, map(probe_id, names)))):
        raise refusal(place, "it names no probe, such as cg00000029. Give a list of probe IDs.")
    return probes
