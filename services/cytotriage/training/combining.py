"""`model combine`: an ensemble of other bundles' networks."""

from collections.abc import Sequence
from dataclasses import replace

from cytotriage.common.errors import require
from cytotriage.detection.models.bundle import FINDER, Bundle, seal_bundle
from cytotriage.detection.models.card import CELL_NETWORK
from cytotriage.training.locking import unlocked
from cytotriage.training.patients import SeenPatients

MAX_NETWORKS = 16


def combined(bundles: Sequence[Bundle], name: str) -> Bundle:
    """Returns an ensemble of the bundles. The first supplies the finder, and the cut-offs until it is calibrated."""
    first, networks = bundles[0], tuple(network for bundle in bundles for network in bundle.card.networks)
    is_allowed = 2 <= len({bundle.digest for bundle in bundles}) == len(bundles) <= len(networks) <= MAX_NETWORKS
    require(is_allowed, f"Name two or more different bundles, of up to {MAX_NETWORKS} networks.")
    kinds = {bundle.card.scores_tiles for bundle in bundles}
    require(len(kinds) == 1, "A cell's score cannot be averaged with a tile's. Name one kind.")
    card = replace(
        unlocked(first.card),
        name=name,
        trained_on=" ".join(f"{bundle.card.name}: {bundle.card.trained_on}" for bundle in bundles),
        networks=networks,
        preparations=tuple(each for each in first.card.preparations if all(b.card.is_for(each) for b in bundles)),
        calibrated_on="",
    )
    contents = first.network_files(FINDER) | SeenPatients.by(*bundles).files
    if card.scores_tiles:
        contents |= first.network_files(CELL_NETWORK)
    members = [bundle.network_files(stem) for bundle in bundles for stem in bundle.stems]
    for stem, files in zip(seal_bundle(card, {}).stems, members, strict=True):
        contents |= {stem + file[file.index(".") :]: content for file, content in files.items()}
    # The ensemble skips rescoring only where the mean is so low that every member would have skipped it.
    return seal_bundle(card, contents, min(b.rescore_from * len(b.stems) for b in bundles) / len(networks))
