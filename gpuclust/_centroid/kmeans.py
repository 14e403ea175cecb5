"""The KMeans estimator."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from gpuclust._backend.metric import Metric
from gpuclust._backend.protocol import Array
from gpuclust._backend.space import Space
from gpuclust._centroid.lloyd import Clustering, lloyd
from gpuclust._centroid.points import Points, centre_cost, check_cluster_count
from gpuclust._centroid.seeding import SEEDINGS
from gpuclust._core.base import Clusterer
from gpuclust._core.checks import check_integer, check_option, check_random, check_real
from gpuclust._core.inputs import Input, read_rows, read_weights, to_numpy
from gpuclust._core.job import Cost, run_job
from gpuclust._core.progress import Progress, bar, silent

TYPICAL_PASSES = 20
"""How often a fit compares the rows with the centres, for choosing a device."""

INERTIA_TIE = 1e-12
"""A later start must be better by this share, so that rounding never picks between equal clusterings."""


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """K-means clustering with exact labels.

    Each label is the centre that float64 direct differences find nearest, the lowest index winning a tie. The
    result does not depend on the number of threads.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "k-means||", "random"}, callable or array-like, default="k-means++"
        "k-means++" is the greedy variant, with one pass over the rows for each centre. "k-means||" needs six
        passes in all, so it is the faster for many clusters. An array holds the first centres, and a callable
        `init(X, n_clusters, random_state=...)` returns them.
    n_init : "auto" or int, default="auto"
        The number of starts; the one of least inertia is kept. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centres' squared shifts sum to at most `tol` times the mean variance of a column.
    verbose : int, default=0
        Above 0, show progress bars.
    random_state : int or RandomState, optional
    copy_x : bool, default=True
        Accepted for scikit-learn's sake. The input is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for scikit-learn's sake. Both give the same result, and distance bounds are always used.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: rows count as unit vectors, and centres have length 1.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances from the rows (unit rows, for "cosine") to their centres.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Set when `X` is a table whose column names are all strings.
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".

    Examples
    --------
    >>> from gpuclust import KMeans
    >>> model = KMeans(2, random_state=0).fit([[1, 2], [1, 4], [10, 2], [10, 4]])
    >>> model.cluster_centers_
    array([[10.,  3.],
           [ 1.,  3.]])
    >>> model.predict([[0, 0], [12, 3]])
    array([1, 0], dtype=int32)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        device: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`. A row of weight zero is labelled, and otherwise counts as absent."""
        with self._fitting(X) as rows:
            k = check_cluster_count(self.n_clusters, rows)
            max_iter, tol = check_integer(self.max_iter, "max_iter"), check_real(self.tol, "tol")
            progress = bar if check_integer(self.verbose, "verbose", 0) else silent
            check_option(self.algorithm, "algorithm", ("lloyd", "elkan"))
            metric, n_init = self._checked_metric(), self._checked_n_init()
            random = check_random(self.random_state)
            with run_job(self.device, [rows], centre_cost(rows, k, n_init * TYPICAL_PASSES)) as backend:
                points = Points.read(backend, rows, sample_weight, metric)
                _check_directions(points)
                tolerance = tol and tol * points.mean_variance()
                best = _best_of(
                    n_init,
                    lambda: lloyd(points, self._seed(X, points, random, progress), max_iter, tolerance, progress),
                )
                _warn_if_fewer_clusters(points.space, best.labels, k)
                self.cluster_centers_ = rows.deliver(backend, best.centres)
                self.labels_ = rows.deliver(backend, best.labels)
                self.inertia_, self.n_iter_, self.device_ = best.inertia, best.n_iter, backend.name
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Cluster the rows of `X` and return their labels."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Cluster the rows of `X` and return their distances to the centres."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Any:
        """Return the index of each row's nearest centre."""
        rows = self._read_new_rows(X)
        with self._beside_centres(rows) as (space, centres):
            return rows.deliver(space.backend, space.assigner(len(centres)).assign(centres))

    def transform(self, X: Any) -> Any:
        """Return the distance, in `metric`, from each row to every centre."""
        rows = self._read_new_rows(X)
        n_bytes = rows.shape[0] * self._n_features_out * rows.matrix.dtype.itemsize
        cost = Cost(rows.stored * self._n_features_out, n_bytes, "Pass fewer rows at a time, or use predict.")
        with self._beside_centres(rows, cost) as (space, centres):
            return rows.deliver(space.backend, space.pairwise(space.alike(centres), rows.matrix.dtype))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X` under the fitted centres."""
        with self._beside_centres(self._read_new_rows(X)) as (space, centres):
            weights = read_weights(sample_weight, space.backend, space.n)
            distances = space.squared_distances(centres, space.assigner(len(centres)).assign(centres))
            return -float((distances if weights is None else distances * weights.matrix).sum())

    @property
    def _n_features_out(self) -> int:
        return self.cluster_centers_.shape[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @contextmanager
    def _beside_centres(self, rows: Input, cost: Cost | None = None) -> Iterator[tuple[Space, Array]]:
        """Yield new rows and the centres on one device, in a type that holds both exactly."""
        centres = read_rows(self.cluster_centers_, "cluster_centers_")
        if centres.shape[1] != rows.shape[1]:
            raise ValueError(f"X has {rows.shape[1]} features, but cluster_centers_ has {centres.shape[1]}.")
        dtype = np.promote_types(rows.matrix.dtype, centres.matrix.dtype)
        with run_job(self._predict_device, [rows], cost or centre_cost(rows, centres.shape[0], 1)) as backend:
            space = backend.space(rows.place(backend, dtype).matrix, self._checked_metric())
            placed = centres.place(backend, dtype).matrix
            _check_centre_directions(space, placed, "cluster_centers_")
            yield space, placed

    def _checked_metric(self) -> Metric:
        name = check_option(self.metric, "metric", ("euclidean", "l2", "cosine"))
        return Metric("cosine" if name == "cosine" else "euclidean")

    def _checked_n_init(self) -> int:
        is_named = isinstance(self.init, str)
        if is_named or self.init is None or np.isscalar(self.init):
            check_option(self.init, "init", SEEDINGS)
        if isinstance(self.n_init, str):
            check_option(self.n_init, "n_init, unless an integer,", ("auto",))
            return 10 if callable(self.init) or (is_named and self.init == "random") else 1
        n_init = check_integer(self.n_init, "n_init")
        if is_named or callable(self.init) or n_init == 1:
            return n_init
        warnings.warn(
            "Explicit initial center position passed: performing only one init in "
            f"{type(self).__name__} instead of n_init={n_init}.",
            RuntimeWarning,
            stacklevel=3,
        )
        return 1

    def _seed(self, X: Any, points: Points, random: np.random.RandomState, progress: Progress) -> Array:
        space, k = points.space, int(self.n_clusters)
        if isinstance(self.init, str):
            return SEEDINGS[self.init](points, k, random, progress)
        given = self.init
        if callable(given):
            given = given(X if read_rows(X).gpu is not None else _host_matrix(space), k, random_state=random)
        centres = read_rows(given.toarray() if sp.issparse(given) else given, "init")
        for axis, (what, size) in enumerate([("number of clusters", k), ("number of features of the data", space.d)]):
            if centres.shape[axis] != size:
                raise ValueError(f"The shape of the initial centers {centres.shape} does not match the {what} {size}.")
        placed = centres.place(space.backend)
        if placed.extent.largest > float(np.finfo(space.dtype).max):
            raise ValueError(f"init holds a value too large for {space.dtype}, the type of X.")
        _check_centre_directions(space, placed.matrix, "init")
        return points.as_centres(placed.matrix)


def _host_matrix(space: Space) -> Any:
    return space.matrix if space.is_sparse else to_numpy(space.matrix)


def _best_of(n_init: int, run: Callable[[], Clustering]) -> Clustering:
    best = run()
    for _ in range(n_init - 1):
        other = run()
        if other.inertia < best.inertia * (1 - INERTIA_TIE):
            best = other
    return best


def _check_directions(points: Points) -> None:
    if points.space.metric.is_angular and float(points.weigh(points.space.sizes).max()) == 0:
        raise ValueError("With metric='cosine', X needs a row with a direction, but all weighted rows are zero.")


def _check_centre_directions(space: Space, centres: Array, name: str) -> None:
    """The screens take every centre for a unit vector. A row whose squares underflow has no length either."""
    if space.metric.is_angular and float(space.backend.space(centres, space.metric).sizes.min()) == 0:
        raise ValueError(f"With metric='cosine', every row of {name} needs a direction, but one has length 0.")


def _warn_if_fewer_clusters(space: Space, labels: Array, k: int) -> None:
    xp = space.backend.xp
    is_used = xp.zeros(k, dtype=np.bool_)
    is_used[labels] = True
    used = int(xp.count_nonzero(is_used))
    if used < k:
        warnings.warn(
            f"Number of distinct clusters ({used}) found smaller than n_clusters ({k}). Possibly due to "
            "duplicate points in X.",
            ConvergenceWarning,
            stacklevel=3,
        )
