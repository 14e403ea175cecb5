"""Fast, exact clustering on GPUs and CPUs, behind scikit-learn's interface."""

from gpuclust._backend.settings import config
from gpuclust._centroid.kmeans import KMeans
from gpuclust._centroid.plusplus import kmeans_plusplus
from gpuclust._core.versions import __version__, show_versions
from gpuclust._density.dbscan import DBSCAN
from gpuclust._density.hdbscan import HDBSCAN
from gpuclust._density.optics import OPTICS
from gpuclust._density.scores import local_outlier_factor, suggest_eps
from gpuclust._density.snn import SNN
from gpuclust._metrics.distances import nearest_neighbors, pairwise_distances

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "OPTICS",
    "SNN",
    "KMeans",
    "__version__",
    "config",
    "kmeans_plusplus",
    "local_outlier_factor",
    "nearest_neighbors",
    "pairwise_distances",
    "show_versions",
    "suggest_eps",
]
