"""Fast, exact clustering on GPUs and CPUs, behind scikit-learn's interface."""

from gpuclust._backend.settings import config
from gpuclust._centroid.kmeans import KMeans
from gpuclust._centroid.plusplus import kmeans_plusplus
from gpuclust._core.versions import __version__, show_versions
from gpuclust._metrics.distances import nearest_neighbors, pairwise_distances

__all__ = [
    "KMeans",
    "__version__",
    "config",
    "kmeans_plusplus",
    "nearest_neighbors",
    "pairwise_distances",
    "show_versions",
]
