"""Cluster the handwritten digits that scikit-learn ships (Alpaydin and Kaynak, UCI), and compare with its KMeans."""

import time

import sklearn.cluster
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import gpuclust

X, digits = load_digits(return_X_y=True)
print(f"{len(X):,} images of {X.shape[1]} pixels, 10 clusters, best of 10 starts")

for library in (gpuclust, sklearn.cluster):
    model = library.KMeans(10, n_init=10, random_state=0)
    model.fit(X)  # The first call compiles, or loads from the cache.
    start = time.perf_counter()
    model.fit(X)
    seconds = time.perf_counter() - start
    print(
        f"{library.__name__:>16}: device {getattr(model, 'device_', 'cpu')}, {1000 * seconds:.0f} ms, "
        f"inertia {model.inertia_:,.0f}, adjusted Rand index {adjusted_rand_score(digits, model.labels_):.3f}"
    )
