"""KMeans: Lloyd's iterations from given centres, seeding, whole fits and prediction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import sklearn.cluster

import gpuclust

from ..data import Array, blobs, embeddings, sample_rows, scaled, shape_name, structureless, text, to_host
from ..job import Job, Peer, growth
from ._kmeans_check import Fit, Problem, check, dense
from ._kmeans_peers import (
    cuml,
    faiss,
    fastkmeans,
    fit_estimator,
    fitted,
    flash_kmeans,
    flashlib,
    scikit_learn,
    superkmeans,
)

# From one start, objectives part only through rounding and the handling of empty clusters.
SAME_START = 2e-3
OTHER_START = 0.1


@dataclass(frozen=True)
class Shape:
    """A k-means problem before its data is drawn."""

    n: int
    d: int
    k: int
    kind: Callable[..., Array] = blobs
    dtype: str = "float32"
    init: str | None = None  # None stands for k given rows.
    iterations: int = 20
    host_input: bool = False

    def __str__(self) -> str:
        size = f"{shape_name(self.n, self.d)}-k{self.k}"
        extras = [self.dtype != "float32" and self.dtype, self.init, self.host_input and "host-input"]
        return "-".join(filter(None, [size, self.kind.__name__, *extras]))

    def draw(self, device: str, scale: float) -> Problem:
        n = scaled(self.n, scale)
        k = min(self.k, n // 40)
        X = self.kind(device, n, self.d, k, self.dtype)
        X = to_host(X) if self.host_input else X
        return Problem(X, k, self.init or dense(X[sample_rows(n, k)]), self.iterations)

    def memory_limit(self) -> int:
        """Allow one copy of the input, a few numbers for each row and centre cell, and some buffers."""
        return self.n * (self.d * np.dtype(self.dtype).itemsize + 32) + 64 * self.k * self.d + 16 * 10**6


def lloyd(device: str, shape: Shape, *peers: Peer, **options: Any) -> Job:
    return Job(
        f"kmeans/{shape}",
        partial(shape.draw, device),
        partial(fit_estimator, gpuclust.KMeans, device=device),
        check,
        peers,
        objective_tolerance=OTHER_START if shape.init else SAME_START,
        fixed_iterations=True,
        max_bytes=None if shape.kind is text or shape.host_input else shape.memory_limit(),
        **options,
    )


def _against_scikit_learn(name: str, shape: Shape, call: Callable[..., Fit], target: float | None = None) -> Job:
    """Declare a CPU job whose `call` works on either library's module."""
    peer = Peer("scikit-learn", lambda p: partial(call, sklearn.cluster, p), "scikit-learn", target)
    ours = partial(call, gpuclust, device="cpu")
    return Job(f"{name}/{shape}", partial(shape.draw, "cpu"), ours, check, (peer,), OTHER_START)


def _seed(library: Any, problem: Problem, **device: str) -> Fit:
    return Fit(library.kmeans_plusplus(problem.X, problem.k, random_state=0, **device)[0])


def _default_fit(library: Any, problem: Problem, **device: str) -> Fit:
    return fitted(library.KMeans(problem.k, random_state=0, **device).fit(problem.X))


def _predict_job(shape: Shape) -> Job:
    @cache
    def model(library: Any, n: int, **device: str) -> Any:
        # Fitted during the warm-up, to the centres themselves, so that both libraries hold the same ones.
        centres = shape.draw("cpu", n / shape.n).init
        return library.KMeans(len(centres), init=centres, n_init=1, max_iter=1, **device).fit(centres)

    def predict(library: Any, problem: Problem, **device: str) -> Fit:
        trained = model(library, len(problem.X), **device)
        return Fit(trained.cluster_centers_, trained.predict(problem.X))

    return _against_scikit_learn("kmeans-predict", shape, predict)


def _cpu_jobs() -> Iterator[Job]:
    job = partial(lloyd, "cpu")
    for kind in (blobs, structureless):
        yield job(Shape(10_000, 8, 8, kind), scikit_learn(1.5), faiss())
        yield job(Shape(1_000_000, 2, 16, kind), scikit_learn(3), faiss())
        yield job(Shape(1_000_000, 16, 64, kind), scikit_learn(3), faiss())
        yield job(Shape(1_000_000, 16, 64, kind, "float64"), scikit_learn(3))
        yield job(Shape(200_000, 128, 256, kind), scikit_learn(2), faiss(2), superkmeans(2))
    for kind in (embeddings, structureless):
        yield job(Shape(50_000, 768, 1024, kind), scikit_learn(2.5), superkmeans(1))
    for n, d in ((300_000, 5), (100_000, 50), (30_000, 300)):
        for k in (3, 100):
            yield job(Shape(n, d, k), scikit_learn(), faiss())
    yield job(Shape(50_000, 20_000, 20, text, "float64"), scikit_learn())
    for shape in (Shape(1_000_000, 16, 64), Shape(200_000, 128, 256)):
        yield _against_scikit_learn("kmeans++", replace(shape, dtype="float64"), _seed, target=5)
        yield _predict_job(shape)
    yield _against_scikit_learn("kmeans-default-fit", Shape(200_000, 16, 64, dtype="float64"), _default_fit)
    yield from growth(*(job(Shape(n, 16, 64, structureless)) for n in (200_000, 2_000_000)))


def _gpu_jobs() -> Iterator[Job]:
    job = partial(lloyd, "cuda")
    host = scikit_learn(on_host=True)  # Only on the jobs that take it a few seconds.
    main, others = Shape(1_000_000, 128, 1024), (flash_kmeans(), cuml())
    yield job(main, flashlib(2), *others, host)
    # fastkmeans takes only NumPy arrays.
    yield job(replace(main, host_input=True), flashlib(), *others, fastkmeans())
    yield job(replace(main, kind=structureless), flashlib(2), *others)
    yield job(replace(main, k=4096), flashlib(2), *others)
    for init in ("k-means||", "k-means++"):
        yield job(replace(main, k=1000, init=init, iterations=25), flashlib(), cuml(), max_seconds=0.05)
    yield job(Shape(1_000_000, 64, 64), flashlib(2), *others, host)
    yield job(Shape(1_000_000, 64, 64, structureless), flashlib(2), *others)
    # The Triton libraries have no float64 path: they sum in float32.
    yield job(Shape(1_000_000, 64, 64, dtype="float64"), cuml(), host)
    yield job(Shape(10_000_000, 3, 64), flashlib(), cuml(), host)
    yield job(Shape(200_000, 768, 1024, embeddings), flashlib(), cuml(), host)
    yield from growth(*(job(Shape(n, 64, 64, structureless)) for n in (1_000_000, 10_000_000)))


def jobs(device: str) -> Iterator[Job]:
    return _gpu_jobs() if device == "cuda" else _cpu_jobs()
