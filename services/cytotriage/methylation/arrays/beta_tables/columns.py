"""Classifies the columns of a table with a row for each probe: betas, signals, detection p-values or annotation."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytotriage.common.errors import refusal
from cytotriage.common.phrases import quoted
from cytotriage.tables.words import name_key, without_text_marker

Betas = NDArray[np.float32]

MAX_DETECTION_P = 0.01
_SIGNAL_OFFSET = 100  # Illumina's offset, used by GenomeStudio and so by most betas in GEO
_KINDS = {
    "p": r"detection[ ._]?p(?:[ ._-]?val(?:ue)?s?)?|det[ ._]?p(?:val)?|p[ ._-]?val(?:ue)?s?",
    "u": r"un[ ._-]?meth(?:ylated)?(?:[ ._]?(?:signal|intensity))?|signal[ ._]?a",
    "m": r"meth(?:ylated)?(?:[ ._]?(?:signal|intensity))?|signal[ ._]?b",
    "beta": r"avg[ ._]?beta|beta(?:[ ._]?values?)?",
    "other": r"intensity|(?:avg[ ._])?nbeads(?:[ ._][ab])?|bead[ ._]stderr[ ._][ab]|signal[ ._](?:red|grn)",
}
# R and pandas number the repeats of a name: `Detection.Pval.1`.
_SUFFIXED = re.compile(
    rf"(?:(?P<sample>.*?)[ ._:-]+)??(?:{'|'.join(f'(?P<{kind}>{words})' for kind, words in _KINDS.items())})"
    r"(?P<repeat>\.\d+)?",
    re.I,
)
# Words that match anywhere in a heading; the last match is taken. Signal words count only if both signals exist.
_ANYWHERE = {
    kind: re.compile(rf"(.*)(?:{words})(?:[\W_]*(?:signal|intensit(?:y|ies)))?(.*)", re.I)
    for kind, words in {
        "p": r"detection[\W_]*p(?:[\W_]*val(?:ue)?(?:s(?![a-z\d]))?)?",
        "beta": r"avg[\W_]?beta",
        "u": r"un[\W_]?meth(?:ylated|ylation)?|signal[\W_]?a(?![a-z])",
        "m": r"meth(?:ylated|ylation)?|signal[\W_]?b(?![a-z])",
    }.items()
}
# Headings whose last word alone would mislead: in `S1 Methylated Intensity`, the sample is not `S1 Methylated`.
_AMBIGUOUS = re.compile(r".*(?:(?:meth(?:ylated|ylation)?|val(?:ue)?)[\W_]+intensity|[^\W_]detection[\W_]*p\w*)", re.I)
_PUNCTUATION = " ._:-/\\|,;#@+~()[]{}"
_PROBE_COLUMN = re.compile(r"(CPG|CG|PROBE|TARGET|ILMN|MARKER)?(S|ID|IDS|NAME|SITE)?|IDREF")
_ANNOTATION = re.compile(
    r"CHR(OM(OSOME)?)?(HG\d+)?|MAPINFO|POSITION|STRAND|GENE(S|NAME|SYMBOL)?|SYMBOL|NAME|ILMNID|INDEX"
    r"|UCSC.*|RELATIONTO.*|(INFINIUM)?DESIGN(TYPE)?|TYPE|COLORCHANNEL|ADDRESS[AB](ID)?|PROBEID[AB]|GENOMEBUILD"
    r"|GENOMICCOORDINATE|UNNAMED\d+|INDEXLEVEL\d+"
    r"|SNP(IDS?)?|(SNP)?DISTANCE(TO.*)?|(SNP)?MINORALLELEFREQ(UENCY)?|MAF|(PROBE|CPG|SBE)(RS|MAF)|PROBESNPS\d*"
    r"|(COORDINATE|CHROMOSOME)3\d|(START|END|STRAND)HG\d+|TSSCOORDINATE|GENE(ID|STRAND)|(RANDOM|METHYL\d+)LOCI"
    r"|(450K)?ENHANCER|DHS|DMR|(HMM|CPG)ISLAND.*|(PHANTOM|REGULATORYFEATURE|GENCODE|DNASEHYPER|OPENCHROMATIN|TFBS).*"
)


@dataclass(frozen=True)
class BetaColumns:
    """The columns of a table from which each sample's betas are computed."""

    samples: list[str]
    used: list[int]
    """The columns' positions in the header, in the order in which `betas` expects them."""
    has_signals: bool
    with_p: list[int]
    """The samples that have a column of detection p-values."""

    def betas(self, cells: Betas) -> Betas:
        """Computes betas, as probes by samples, from the `used` columns. A probe that was not detected is missing."""
        count = len(self.samples)
        betas = cells[:, :count]
        if self.has_signals:
            methylated, unmethylated = np.maximum(betas, 0), np.maximum(cells[:, count : 2 * count], 0)
            totals = methylated + unmethylated
            totals[(totals == 0) | np.isinf(totals)] = np.nan  # a bead that the array lacks is written as two zeros
            betas = methylated / (totals + _SIGNAL_OFFSET)
        if self.with_p:
            betas = betas.copy()
            failed = cells[:, -len(self.with_p) :] > np.float32(MAX_DETECTION_P)
            betas[:, self.with_p] = np.where(failed, np.nan, betas[:, self.with_p])
        return betas


def classify_columns(header: Sequence[str], id_position: int, place: str) -> BetaColumns:
    """Classifies the columns. Those before the probe IDs are row numbers or annotation, unless the IDs come last."""
    skipped = range(id_position + 1) if any(header[id_position + 1 :]) else [id_position]
    keys = list(map(name_key, header))
    coordinates = ("POS", "START", "END") if any(key.startswith("CHR") for key in keys) else ()  # or else samples
    found: dict[str, list[tuple[str, int]]] = {kind: [] for kind in (*_KINDS, "plain")}
    previous = ""
    for position, name in enumerate(header):
        if position in skipped or not name or keys[position] in coordinates or _ANNOTATION.fullmatch(keys[position]):
            continue
        kind, sample = _kind_and_sample(name, previous)
        if name in ("M", "U") and {"M", "U"} <= set(header):
            kind, sample = name.lower(), "beta"
        found[kind].append((sample, position))
        previous = sample
    with_betas = {sample for sample, _ in found["beta"] + found["plain"]}
    if with_betas or not (found["m"] and found["u"]):
        # Beside other samples' betas, `SssI_methylated` is a control sample's name.
        found["plain"] += [(header[at], at) for sample, at in found["m"] + found["u"] if sample not in with_betas]
    values = sorted(found["beta"] + found["plain"], key=lambda each: each[1])
    samples = [sample for sample, _ in values or found["m"]]
    if not samples:
        raise refusal(place, "it has no column of betas, nor of methylated and unmethylated signals.")
    require_distinct(samples, place)
    used = [position for _, position in values or found["m"]]
    if not values:
        unmethylated = dict(found["u"])
        if unpaired := set(samples) ^ set(unmethylated):
            raise refusal(place, f"sample {quoted(min(unpaired))} lacks its methylated or its unmethylated signal.")
        used += [unmethylated[sample] for sample in samples]
    p_values = dict(found["p"])
    with_p = [index for index, sample in enumerate(samples) if sample in p_values]
    if len(with_p) < len(samples):
        for name in (header[p_values[sample]] for sample in sorted(p_values.keys() - set(samples))):
            if _ANYWHERE["p"].fullmatch(name):  # if it were ignored, failed probes would look measured
                raise refusal(place, f"column {quoted(name)} names no sample. Head it as in 'S1 Detection Pval'.")
    return BetaColumns(samples, used + [p_values[samples[index]] for index in with_p], not values, with_p)


def _kind_and_sample(name: str, previous_sample: str) -> tuple[str, str]:
    """Splits a heading such as `S1 Methylated signal`, `S1Methylated` or `Methylated (S1)` into kind and sample."""
    if (match := _SUFFIXED.fullmatch(name)) and not _AMBIGUOUS.fullmatch(name):
        kind = next(kind for kind in _KINDS if match[kind])
        is_of_previous = kind == "p" and not match["sample"]
        return kind, previous_sample if is_of_previous else (match["sample"] or "beta") + (match["repeat"] or "")
    for kind, pattern in _ANYWHERE.items():
        if match := pattern.fullmatch(name):
            return kind, " ".join(filter(None, (part.strip(_PUNCTUATION) for part in match.groups()))) or "beta"
    return "plain", without_text_marker(name)


def is_probe_heading(name: str) -> bool:
    return bool(_PROBE_COLUMN.fullmatch(name_key(name)))


def require_distinct(samples: Sequence[str], place: str) -> None:
    if repeated := [sample for sample, count in Counter(samples).items() if count > 1]:
        raise refusal(place, f"more than one sample is named {quoted(repeated[0])}. Rename all but one.")


def sample_column(names: Sequence[str]) -> int:
    """Returns which of the non-probe columns names the samples, in a table with a row for each sample."""
    keys = [name_key(name) for name in names]
    known = ("SAMPLE", "SAMPLEID", "SAMPLENAME", "ACCESSION", "GEOACCESSION", "BASENAME", "ID", "INDEXLEVEL0")
    return next((keys.index(key) for key in known if key in keys), 0)
