"""Computes one array's probe signals from its beads, with detection p-values and Noob background correction."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from cytotriage.common.arrays import Flags, Values
from cytotriage.common.errors import refusal
from cytotriage.methylation.arrays.idat import Idat
from cytotriage.methylation.arrays.manifest import Addresses, Manifest

_MIN_SHARE_OF_BEADS = 0.9  # the releases of one array differ by 2%
_MIN_NEGATIVE_CONTROLS = 5
_SD_PER_MAD = 1.4826
_HUBER_K = 1.5
_NOOB_OFFSET = 15
_MIN_MEAN_SIGNAL = 10
_GREEN, _RED = 0, 1


@dataclass(frozen=True, eq=False)
class Signals:
    """The signals of each probe in the manifest. They are NaN for a probe whose bead is not on this array."""

    intensities: Values
    """Two rows: the methylated signals, then the unmethylated signals."""
    is_red: Flags
    """The channel of each of `intensities`."""
    out_of_band: tuple[Values, Values]
    """The green, then the red, intensities of the type I beads that are read in the other colour."""
    negatives: tuple[Values, Values]
    dye_controls: tuple[Values, Values]

    def log2_medians(self) -> Values:
        """Returns the log2 median of the methylated intensities, and of the unmethylated ones."""
        return np.log2(np.maximum([np.median(_measured(each)) for each in self.intensities], 1))

    def detection_p(self) -> Values:
        """Returns the p-value that each probe's total is only background, by a normal fit to the negative controls."""
        centres = np.array([np.median(each) for each in self.negatives])
        spreads = np.maximum([_mad(each) for each in self.negatives], 1e-6)
        reds = self.is_red.sum(axis=0)  # how many of the probe's two signals are red
        centre, spread = (np.array([2 * each[_GREEN], each.sum(), 2 * each[_RED]])[reds] for each in (centres, spreads))
        return np.asarray(special.ndtr((centre - self.intensities.sum(axis=0)) / spread))

    def noob(self) -> Values:
        """Subtracts the background (Triche et al. 2013), and scales red to green (Fortin et al. 2017)."""
        corrected, dyes = np.maximum(self.intensities, 1), []
        for channel in _GREEN, _RED:
            mean, sd = huber(np.maximum(self.out_of_band[channel], 1))
            is_here = self.is_red == channel
            own = corrected[is_here]
            signal = max(huber(_measured(own))[0] - mean, _MIN_MEAN_SIGNAL)
            corrected[is_here] = expected_signal(own, mean, sd, signal) + _NOOB_OFFSET
            controls = np.maximum(self.dye_controls[channel], 1)
            dyes.append(expected_signal(controls, mean, sd, signal).mean() + _NOOB_OFFSET)
        corrected[self.is_red] *= dyes[_GREEN] / dyes[_RED]
        return corrected


def require_controls(manifest: Manifest) -> None:
    controls = manifest.controls
    if len(controls["negative"]) < _MIN_NEGATIVE_CONTROLS or not (len(controls["green"]) and len(controls["red"])):
        cause = "the negative and normalisation controls are not listed. If the manifest is whole but has no [Controls]"
        raise refusal(manifest.place, f"{cause} section, give a table of their Address and Type with --controls.")


def signals(green: Idat, red: Idat, manifest: Manifest, place: str) -> Signals:
    order = np.argsort(green.addresses, kind="stable")
    known = green.addresses[order]
    # The last column stands for every bead that the array lacks.
    beads = np.full((2, len(order) + 1), np.nan)
    beads[:, :-1] = [np.where(each.beads > 0, each.means, np.nan)[order] for each in (green, red)]

    def at(addresses: Addresses) -> Values:
        ranks = np.argsort(addresses)  # a search in order is several times faster
        found = np.empty_like(ranks)
        found[ranks] = np.searchsorted(known, addresses[ranks])
        return beads[:, np.where(known.take(found, mode="clip") == addresses, found, -1)]

    a, is_type_i = at(manifest.address_a), ~manifest.is_type_ii
    is_red_i, b = manifest.is_red[is_type_i], at(manifest.address_b[is_type_i])
    negatives, dye_green, dye_red = (at(manifest.controls[kind]) for kind in ("negative", "green", "red"))
    controls = [_measured(each) for each in (*negatives, dye_green[_GREEN], dye_red[_RED])]
    if (share := np.isfinite(a).mean()) < _MIN_SHARE_OF_BEADS or not all(map(len, controls)):
        cause = f"it has {share:.0%} of the manifest's probes, or lacks its controls. Is the manifest of another array?"
        raise refusal(place, cause)
    pairs = np.stack([b, a[:, is_type_i]], axis=1)  # by colour, allele and probe
    in_band = np.where(is_red_i, pairs[_RED], pairs[_GREEN])
    out_of_band = _measured(pairs[_GREEN][:, is_red_i]), _measured(pairs[_RED][:, ~is_red_i])
    if not all(map(len, out_of_band)):
        raise refusal(manifest.place, "it lacks type I probes of both colours, which show the background.")
    own_colour = _measured(in_band[:, ~is_red_i]), _measured(in_band[:, is_red_i])
    if all(2 * own.mean() < other.mean() for own, other in zip(own_colour, out_of_band, strict=True)):
        raise refusal(place, "its probes shine in the wrong colour. Are the Grn and Red files swapped?")
    a[:, is_type_i] = in_band  # type II is methylated in green and unmethylated in red, as `a` already has it
    is_red = np.stack([manifest.is_red, manifest.is_red | manifest.is_type_ii])
    return Signals(a, is_red, out_of_band, (controls[0], controls[1]), (controls[2], controls[3]))


def huber(values: Values) -> tuple[float, float]:
    """Returns Huber's robust mean, and the standard deviation estimated from the median absolute deviation."""
    mean, sd = float(np.median(values)), max(_mad(values), 1e-6)
    for _ in range(1000):
        earlier, mean = mean, float(np.clip(values, mean - _HUBER_K * sd, mean + _HUBER_K * sd).mean())
        if abs(mean - earlier) < 1e-6 * sd:
            break
    return mean, sd


def expected_signal(observed: Values, mean: float, sd: float, mean_signal: float) -> Values:
    """Returns the expected true signal, taking each observation as an exponential signal plus normal background."""
    centre = observed - mean - sd**2 / mean_signal
    density_over_tail = math.sqrt(2 / math.pi) / special.erfcx(-centre / (sd * math.sqrt(2)))
    return np.asarray(np.maximum(centre + sd * density_over_tail, 1e-6))


def _mad(values: Values) -> float:
    return _SD_PER_MAD * float(np.median(np.abs(values - np.median(values))))


def _measured(values: Values) -> Values:
    return values[np.isfinite(values)]
