"""DBSCAN, OPTICS and HDBSCAN."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sklearn.cluster

import gpuclust

from ..data import Array, blobs, namespace, sample_rows, scaled, shape_name, to_host
from ..job import Job, Peer, Quality, growth

MIN_SAMPLES, SAMPLE_ROWS = 5, 40
ROUNDING = 1e-12
MEGABYTE = 10**6


class Labels(NamedTuple):
    labels: Array
    cores: Array | None = None  # Row numbers, if the library reports them.


def _distances(X: Array, row: int) -> Array:
    """Return one row's distances to all, by float64 direct differences on the data's device."""
    return ((X - X[row].astype(np.float64)) ** 2).sum(axis=1) ** 0.5


def _core_distance(X: Array, row: int) -> float:
    distances = _distances(X, row)
    distances.partition(MIN_SAMPLES - 1)
    return float(distances[MIN_SAMPLES - 1])


def _check_dbscan(eps: float, X: Array, answer: Labels) -> Quality:
    """Hold sampled rows to the definition. Without a list of core rows, only noise can be judged."""
    labels, rows, wrong = to_host(answer.labels), sample_rows(len(X), SAMPLE_ROWS), 0
    is_core = np.zeros(len(X), bool)
    is_core[[] if answer.cores is None else to_host(answer.cores)] = True
    for row in rows.tolist():
        near = to_host((_distances(X, row) <= eps).nonzero()[0])
        is_dense, reached = len(near) >= MIN_SAMPLES, set(labels[near[is_core[near]]])
        if answer.cores is None:
            wrong += is_dense and (labels[near] < 0).any()
        else:
            is_right = reached == {labels[row]} if is_dense else labels[row] in (reached or {-1})
            wrong += is_dense != is_core[row] or not is_right
    return Quality(int(wrong), len(rows))


def _check_optics(X: Array, model: Any) -> Quality:
    """A reached row's reachability is its distance from its predecessor, or that row's core distance."""
    reach, predecessors = to_host(model.reachability_), to_host(model.predecessor_)
    rows = [row for row in sample_rows(len(X), SAMPLE_ROWS).tolist() if predecessors[row] >= 0]
    sources = predecessors[rows].tolist()
    expected = [max(_core_distance(X, p), float(_distances(X, p)[row])) for row, p in zip(rows, sources, strict=True)]
    return Quality(int(np.count_nonzero(~np.isclose(reach[rows], expected, ROUNDING, 1e-14))), len(rows))


def _check_hdbscan(X: Array, model: Any) -> Quality:
    """A row first joins the tree along its lightest edge of mutual reachability."""
    linkage, rows, wrong = to_host(model.linkage_matrix_), sample_rows(len(X), SAMPLE_ROWS // 4), 0
    for row in rows.tolist():
        height, distances = linkage[(linkage[:, :2] == row).any(axis=1), 2][0], to_host(_distances(X, row))
        # No edge is lighter than its length, and of many copies of one row a few will do.
        near = np.flatnonzero(distances <= height * (1 + ROUNDING))
        near = near[np.argsort(distances[near])[:50]]
        edges = [max(distances[other], _core_distance(X, other)) for other in near.tolist() if other != row]
        wrong += not np.isclose(height, max(min(edges, default=np.inf), _core_distance(X, row)), ROUNDING, 0)
    return Quality(int(wrong), len(rows))


def _fit_dbscan(library: Any, eps: float, X: Array, **options: Any) -> Labels:
    model = library.DBSCAN(eps, min_samples=MIN_SAMPLES, **options).fit(X)
    return Labels(model.labels_, model.core_sample_indices_)


def _dbscan_package(eps: float, X: Array) -> Callable[[], Labels]:
    from dbscan import DBSCAN

    def call() -> Labels:
        labels, is_core = DBSCAN(X, eps=eps, min_samples=MIN_SAMPLES)
        return Labels(labels, np.flatnonzero(is_core))

    return call


def _flash_dbscan(eps: float, X: Array) -> Callable[[], Labels]:
    import torch
    from flashlib import flash_dbscan

    return lambda: Labels(flash_dbscan(torch.from_dlpack(X), eps, MIN_SAMPLES))


def _flash_hdbscan(X: Array) -> Callable[[], None]:
    import torch
    from flashlib import flash_hdbscan

    return _unchecked(lambda: flash_hdbscan(torch.from_dlpack(X), 25, MIN_SAMPLES, approximate=False))


def _pyclustering_optics(eps: float, X: Array) -> Callable[[], None]:
    from pyclustering.cluster.optics import optics

    return _unchecked(lambda: optics(X, eps, MIN_SAMPLES - 1).process())


def _hdbscan_rs(X: Array) -> Callable[[], None]:
    from hdbscan_rs import HDBSCAN

    return _unchecked(lambda: HDBSCAN(min_cluster_size=25, min_samples=MIN_SAMPLES).fit_predict(X))


def _unchecked(run: Callable[[], Any]) -> Callable[[], None]:
    """Wrap a peer that does not expose what the check reads."""

    def call() -> None:
        run()

    return call


def separated(device: str, n: int, d: int, scale: float) -> Array:
    return blobs(device, scaled(n, scale), d, 16, "float32" if device == "cuda" else "float64", 40 if d == 2 else 10)


def crowded(device: str, n: int, d: int, scale: float) -> Array:
    return namespace(device).random.default_rng(0).random((scaled(n, scale), d)) / 100


def repeated(device: str, n: int, d: int, scale: float) -> Array:
    random = np.random.default_rng(0)
    return namespace(device).asarray(random.random((10, d))[random.integers(10, size=scaled(n, scale))])


def _name(method: str, n: int, d: int, kind: Callable[..., Array]) -> str:
    return f"{method}/{shape_name(n, d)}-{kind.__name__}"


def dbscan(device: str, n: int, d: int, eps: float, *peers: Peer, kind: Any = separated, **limits: Any) -> Job:
    ours = partial(_fit_dbscan, gpuclust, eps, device=device)
    name = f"{_name('dbscan', n, d, kind)}-eps{eps}"
    return Job(name, partial(kind, device, n, d), ours, partial(_check_dbscan, eps), peers, **limits)


def optics(device: str, n: int, d: int, eps: float, *peers: Peer) -> Job:
    def ours(X: Array) -> Any:
        return gpuclust.OPTICS(max_eps=eps, device=device).fit(X)

    return Job(
        f"{_name('optics', n, d, separated)}-eps{eps}", partial(separated, device, n, d), ours, _check_optics, peers
    )


def hdbscan(device: str, n: int, d: int, *peers: Peer, kind: Any = separated, **limits: Any) -> Job:
    def ours(X: Array) -> Any:
        return gpuclust.HDBSCAN(25, MIN_SAMPLES, device=device).fit(X)

    return Job(_name("hdbscan", n, d, kind), partial(kind, device, n, d), ours, _check_hdbscan, peers, **limits)


def _scikit_learn(eps: float, target: float | None = None, on_host: bool = False) -> Peer:
    def prepare(X: Array) -> Callable[[], Labels]:
        return partial(_fit_dbscan, sklearn.cluster, eps, to_host(X), n_jobs=-1)

    return Peer("scikit-learn", prepare, "scikit-learn", target, on_host=on_host)


def _cpu_jobs() -> Iterator[Job]:
    package = Peer("dbscan", partial(_dbscan_package, 0.03), "dbscan", target=2)
    yield dbscan("cpu", 1_000_000, 2, 0.03, _scikit_learn(0.03, 12), package)
    for n, d, eps, target in (
        (300_000, 3, 0.2, 10),
        (100_000, 8, 1.6, 4),
        (50_000, 32, 5.6, 4),
        (20_000, 300, 22.6, None),
    ):
        yield dbscan("cpu", n, d, eps, _scikit_learn(eps, target))
    yield optics(
        "cpu",
        5000,
        2,
        np.inf,
        Peer("scikit-learn", lambda X: partial(sklearn.cluster.OPTICS().fit, X), "scikit-learn", 50),
    )
    yield optics("cpu", 20_000, 2, 0.5, Peer("pyclustering", partial(_pyclustering_optics, 0.5), "pyclustering", 5))
    for n, d, target in ((1_000_000, 2, 2), (100_000, 8, 2), (20_000, 64, 4)):
        yield hdbscan("cpu", n, d, Peer("hdbscan-rs", _hdbscan_rs, "hdbscan-rs", target))
    for kind in (crowded, repeated):
        yield dbscan("cpu", 1_000_000, 2, 0.1, kind=kind, max_seconds=10, max_bytes=300 * MEGABYTE)
        yield hdbscan("cpu", 1_000_000, 2, kind=kind, max_seconds=10, max_bytes=300 * MEGABYTE)
    yield from growth(*(dbscan("cpu", n, 2, 0.03) for n in (1_000_000, 10_000_000)))
    yield from growth(*(hdbscan("cpu", n, 2) for n in (1_000_000, 10_000_000)))
    yield from growth(*(optics("cpu", n, 2, np.inf) for n in (20_000, 200_000)))


def _gpu_jobs() -> Iterator[Job]:
    yield dbscan("cuda", 10_000_000, 3, 0.06, max_seconds=0.1)
    for n, d, eps in ((1_000_000, 2, 0.03), (200_000, 32, 5.4)):
        flashlib = Peer("FlashLib", partial(_flash_dbscan, eps), "flashlib")
        yield dbscan("cuda", n, d, eps, flashlib, _scikit_learn(eps, on_host=True))
    yield hdbscan("cuda", 1_000_000, 8, max_seconds=1)
    yield hdbscan("cuda", 50_000, 64, Peer("FlashLib", _flash_hdbscan, "flashlib"))
    yield optics("cuda", 20_000, 64, np.inf)


def jobs(device: str) -> Iterator[Job]:
    return _gpu_jobs() if device == "cuda" else _cpu_jobs()
