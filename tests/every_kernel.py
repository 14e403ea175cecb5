"""Launches every kernel on small problems, for compute-sanitizer: `python -m tests.every_kernel`."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from tests import datasets, reference


def run():
    for X, k, metric in [
        (datasets.awkward("one_decimal", 301, 3), 5, "euclidean"),
        (datasets.awkward("far_groups", 301, 70, np.float64), 9, "euclidean"),
        (datasets.awkward("normal", 301, 9), 66, "cosine"),
        (datasets.sparse(301, 20), 5, "euclidean"),
    ]:
        init = "random" if k > 64 else "k-means++"
        model = gpuclust.KMeans(k, init=init, n_init=1, max_iter=2, metric=metric, random_state=0, device="cuda")
        centres = model.fit(X).cluster_centers_
        assert_array_equal(model.labels_, reference.labels(X, centres, metric))
        assert_allclose(model.transform(X), reference.distances(X, centres, metric), atol=1e-6)
        _, indices = gpuclust.nearest_neighbors(X, 3, queries=X[:9], metric=metric, device="cuda")
        assert_array_equal(indices, reference.neighbors(X, 3, X[:9], metric)[1])


if __name__ == "__main__":
    run()
