"""Hierarchical clustering by Ward's criterion, as in R's `hclust(method = "ward.D2")`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from scipy.stats import rankdata

from cytotriage.common.arrays import Indices, Values


@dataclass(frozen=True)
class Dendrogram:
    merges: Values
    """SciPy's linkage matrix. Each row is a merge: its two parts, its height and its size. Empty for one item."""

    @property
    def order(self) -> Indices:
        """The order in which to draw the items so that no branches cross."""
        return hierarchy.leaves_list(self.merges).astype(np.intp) if len(self.merges) else np.zeros(1, np.intp)

    def cut(self, height: float) -> list[list[int]]:
        """Returns the items of each cluster at this height. Clusters are ordered by their first item."""
        labels = hierarchy.fcluster(self.merges, height, "distance").tolist() if len(self.merges) else [1]
        return [[item for item, each in enumerate(labels) if each == label] for label in dict.fromkeys(labels)]


def ward(distances: Values) -> Dendrogram:
    """Clusters items by their condensed distances, in the form that `scipy.spatial.distance.pdist` returns."""
    return Dendrogram(hierarchy.linkage(distances, "ward").astype(float) if len(distances) else np.empty((0, 4)))


def cluster_rows(values: ArrayLike) -> Dendrogram:
    """Clusters the rows by Euclidean distance. No value may be missing."""
    return ward(pdist(np.asarray(values, float)))


def cluster_rows_by_spearman(values: ArrayLike) -> Dendrogram:
    """Clusters the rows by 1 - Spearman's correlation, which is 0 for a constant row. No value may be missing."""
    return ward(np.nan_to_num(pdist(rankdata(np.asarray(values, float), axis=1), "correlation"), nan=1.0))
