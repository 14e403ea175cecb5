"""Pairwise distance matrices and brute-force nearest neighbours."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import sklearn.metrics
import sklearn.neighbors
from scipy.spatial.distance import cdist

import gpuclust

from ..data import Array, blobs, namespace, sample_rows, scaled, shape_name, to_host
from ..environment import import_faiss
from ..job import Job, Peer, Quality, growth

N_NEIGHBORS = 10
SAMPLE_QUERIES = 64
TOLERANCE = {"float32": 1e-5, "float64": 1e-10}  # Relative, and well above the rounding of direct sums.
TORCH_CHUNK = 4096  # Queries in one `cdist`, which holds their whole matrix.


@dataclass
class Pair:
    queries: Array
    rows: Array
    metric: str

    @cached_property
    def sample(self) -> np.ndarray:
        return sample_rows(len(self.queries), SAMPLE_QUERIES)

    @cached_property
    def exact(self) -> np.ndarray:
        """The sampled queries' distances, by direct differences in float64."""
        return cdist(to_host(self.queries[self.sample]), to_host(self.rows), self.metric)

    def agrees(self, found: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return np.isclose(found, expected, rtol=TOLERANCE[self.rows.dtype.name], atol=0)


def _draw(device: str, m: int, n: int, d: int, dtype: str, metric: str, scale: float) -> Pair:
    m, n = scaled(m, scale), scaled(n, scale)
    X = blobs(device, m + n, d, 16, dtype)
    return Pair(X[:m], X[m:], metric)


def _check_matrix(pair: Pair, matrix: Array) -> Quality:
    right = pair.agrees(to_host(matrix[pair.sample]), pair.exact)
    return Quality(int(np.count_nonzero(~right)), right.size)


def _check_neighbors(pair: Pair, answer: tuple[Array, Array]) -> Quality:
    distances, indices = (to_host(part)[pair.sample] for part in answer)
    nearest = np.sort(np.partition(pair.exact, N_NEIGHBORS)[:, :N_NEIGHBORS])
    right = pair.agrees(distances, nearest) & pair.agrees(np.take_along_axis(pair.exact, indices, 1), nearest)
    return Quality(int(np.count_nonzero(~right)), right.size)


def _scikit_learn_matrix(pair: Pair) -> Callable[[], Array]:
    return partial(sklearn.metrics.pairwise_distances, to_host(pair.queries), to_host(pair.rows), pair.metric)


def _scipy_matrix(pair: Pair) -> Callable[[], Array]:
    return partial(cdist, pair.queries, pair.rows, pair.metric)


def _faiss_l1_matrix(pair: Pair) -> Callable[[], Array]:
    faiss = import_faiss()
    return partial(faiss.pairwise_distances, pair.queries, pair.rows, faiss.METRIC_L1)


def _torch_matrix(pair: Pair) -> Callable[[], Array]:
    import torch

    return partial(torch.cdist, torch.from_dlpack(pair.queries), torch.from_dlpack(pair.rows))


def _device_fill(pair: Pair) -> Callable[[], None]:
    """Write an output of the same size and compute nothing, which is the limit for any kernel."""

    def fill() -> None:
        matrix = namespace("cuda").empty((len(pair.queries), len(pair.rows)), pair.rows.dtype)
        matrix.data.memset_async(0x3F, matrix.nbytes)

    return fill


def _scikit_learn_neighbors(pair: Pair) -> Callable[[], tuple[Array, Array]]:
    queries, rows = to_host(pair.queries), to_host(pair.rows)
    search = sklearn.neighbors.NearestNeighbors(n_neighbors=N_NEIGHBORS, algorithm="brute")
    return lambda: search.fit(rows).kneighbors(queries)


def _faiss_neighbors(pair: Pair) -> Callable[[], tuple[Array, Array]]:
    faiss = import_faiss()

    def search() -> tuple[Array, Array]:
        squares, indices = faiss.knn(pair.queries, pair.rows, N_NEIGHBORS)
        return np.sqrt(squares), indices

    return search


def _torch_neighbors(pair: Pair) -> Callable[[], tuple[Array, Array]]:
    import torch

    chunks, rows = torch.from_dlpack(pair.queries).split(TORCH_CHUNK), torch.from_dlpack(pair.rows)

    def search() -> tuple[Array, Array]:
        found = [torch.cdist(chunk, rows).topk(N_NEIGHBORS, largest=False) for chunk in chunks]
        return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])

    return search


def matrix(device: str, n: int, d: int, dtype: str, metric: str, *peers: Peer) -> Job:
    return Job(
        f"pairwise/{shape_name(n, d)}-{metric}-{dtype}",
        partial(_draw, device, n, n, d, dtype, metric),
        lambda pair: gpuclust.pairwise_distances(pair.queries, pair.rows, metric=metric, device=device),
        _check_matrix,
        peers,
    )


def neighbors(device: str, m: int, n: int, d: int, *peers: Peer) -> Job:
    return Job(
        f"neighbors/{shape_name(n, d)}-{m // 1000}k-queries",
        partial(_draw, device, m, n, d, "float32", "euclidean"),
        lambda pair: gpuclust.nearest_neighbors(pair.rows, N_NEIGHBORS, queries=pair.queries, device=device),
        _check_neighbors,
        peers,
    )


def _cpu_jobs() -> Iterator[Job]:
    scikit_learn = Peer("scikit-learn", _scikit_learn_matrix, "scikit-learn")
    yield matrix("cpu", 5000, 16, "float64", "euclidean", replace(scikit_learn, target=2))
    yield matrix("cpu", 5000, 256, "float64", "euclidean", scikit_learn)
    l1_peers = Peer("faiss", _faiss_l1_matrix, "faiss-cpu", target=1), Peer("SciPy", _scipy_matrix, "scipy")
    yield matrix("cpu", 5000, 64, "float32", "cityblock", *l1_peers)
    searches = (
        Peer("scikit-learn", _scikit_learn_neighbors, "scikit-learn"),
        Peer("faiss", _faiss_neighbors, "faiss-cpu"),
    )
    for d in (16, 128):
        yield neighbors("cpu", 5000, 100_000, d, *searches)
    yield from growth(*(neighbors("cpu", 2000, n, 32) for n in (50_000, 500_000)))


def _gpu_jobs() -> Iterator[Job]:
    peers = Peer("device fill", _device_fill, target=0.7), Peer("PyTorch", _torch_matrix, "torch")
    for d in (2, 8, 16, 32):
        yield matrix("cuda", 40_000, d, "float32", "euclidean", *peers)
    searches = (
        Peer("PyTorch", _torch_neighbors, "torch"),
        Peer("scikit-learn", _scikit_learn_neighbors, "scikit-learn", on_host=True),
    )
    for d in (16, 128):
        yield neighbors("cuda", 20_000, 200_000, d, *searches)


def jobs(device: str) -> Iterator[Job]:
    return _gpu_jobs() if device == "cuda" else _cpu_jobs()
