"""The soft step against whole-matrix oracles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust._backend.cpu import functions
from gpuclust._backend.cpu import soft as cpu_soft
from gpuclust._backend.cpu.jit import Kernel
from gpuclust._backend.cpu.memory import load, store
from gpuclust._backend.cuda import soft as cuda_soft
from gpuclust._backend.select import CPU
from gpuclust._backend.soft import Components
from tests import datasets
from tests.reference import soft
from tests.reference.means import unit
from tests.support import cross, full, run_python, space_of
from tests.test_processes import OLDER_CPUS

KINDS = ("fuzzy", "diagonal", "full")


def components(kind, X, k, m=2.0):
    rng, d = np.random.default_rng(1), X.shape[1]
    centres = X[rng.integers(len(X), size=k)] + 0.3 * rng.standard_normal((k, d))
    if kind == "fuzzy":
        return Components(centres, m=m)
    factors = rng.uniform(0.5, 1, (k, d)) / d**0.5
    if kind == "full":
        factors = factors[:, None] * np.eye(d) + np.triu(rng.standard_normal((k, d, d))) / (4 * d)
    return Components(centres, factors, rng.standard_normal(k))


def assert_moments(found, points, parts, shares):
    weights, firsts, seconds = soft.moments(points, parts.centres, shares)
    pairs = [(found.weights, weights), (found.firsts, firsts)]
    if parts.kind != "fuzzy":
        pairs.append((found.seconds, seconds if parts.kind == "full" else seconds.diagonal(axis1=1, axis2=2)))
    for actual, expected in pairs:
        assert_allclose(actual, expected, rtol=1e-10, atol=1e-11 * np.abs(expected).max())


def check(backend, X, parts, weights=None, metric="euclidean"):
    points = unit(X.astype(np.float64)) if metric == "cosine" else X.astype(np.float64)
    if parts.kind == "fuzzy":
        shares, squares = soft.memberships(points, parts.centres, parts.m)
        masses = shares**parts.m
        scores = (masses * squares).sum(axis=1)
    else:
        shares, scores = soft.responsibilities(points, *parts[:3])
        masses = shares
    space, each = space_of(backend, X, metric), np.ones(len(X)) if weights is None else weights
    found = space.soft_step(parts, None if weights is None else backend.to_device(weights))
    assert_moments(found, points, parts, masses * each[:, None])
    assert found.score == pytest.approx(scores @ each, rel=1e-10)
    rows = space.soft_labels(parts, with_shares=True)
    assert_allclose(backend.to_host(rows.scores), scores, rtol=1e-10, atol=1e-13)
    assert_allclose(backend.to_host(rows.shares), shares, atol=1e-7 if X.dtype == np.float32 else 1e-11, rtol=0)
    assert_array_equal(backend.to_host(rows.labels), shares.argmax(axis=1))


def some_weights(n):
    return np.random.default_rng(2).random(n) * (np.arange(n) % 7 != 3)


SHAPES = [(1, 1, 1), (257, 3, 9), (129, 33, 2), (63, 5, 33), (256, 4, 8), (128, 32, 3), (513, 17, 5), (31, 66, 7)]


@pytest.mark.parametrize(("kind", "shape"), cross(KINDS, SHAPES))
def test_sums_scores_and_shares_are_the_definitions(backend, kind, shape):
    n, d, k = shape
    X = datasets.normal(n, d)
    check(backend, X, components(kind, X, k))


@pytest.mark.parametrize("dtype", [np.float64, full(np.float32)])
@pytest.mark.parametrize("kind", KINDS)
def test_weighted_rows_far_from_the_origin_lose_nothing(backend, size, kind, dtype):
    X = datasets.awkward("offset", size(140, 9001, 70_001), 6, dtype)
    check(backend, X, components(kind, X, 11), some_weights(len(X)))


@pytest.mark.targets("cuda")
@pytest.mark.parametrize(("n", "d", "k"), [(1_100_003, 2, 3), (9001, 3, 1100), (5003, 131, 6), (40_001, 40, 13)])
@pytest.mark.parametrize("kind", KINDS)
def test_shapes_that_fill_a_gpu_follow_the_definitions(backend, kind, n, d, k):
    X = datasets.normal(n, d, np.float32)
    check(backend, X, components(kind, X, k), some_weights(n))


@pytest.mark.parametrize("m", [1.001, 1.3, 2.0, 7.0])
def test_rows_on_one_centre_or_on_two_belong_there_alone(backend, m):
    X = datasets.normal(40, 3)
    check(backend, X, Components(X[[5, 9, 5, 0]], m=m))


def test_under_cosine_rows_count_by_their_direction(backend):
    X = datasets.awkward("uneven_rows", 70, 5, np.float64)
    X[3] = 0
    check(backend, X, components("fuzzy", unit(X), 4, 1.5), some_weights(70), "cosine")


@pytest.mark.parametrize("kind", KINDS[1:])
def test_given_shares_replace_the_components_own(backend, kind):
    X, weights, shares = datasets.normal(300, 5), some_weights(300), np.random.default_rng(0).random((300, 3))
    parts = components(kind, X, 3)
    found = space_of(backend, X).soft_step(parts, backend.to_device(weights), backend.to_device(shares))
    assert_moments(found, X, parts, shares * weights[:, None])


@pytest.mark.parametrize("kind", KINDS)
def test_several_chunks_add_up_to_the_whole(gpu, backend, monkeypatch, kind):
    monkeypatch.setattr(cuda_soft, "FEWEST_ROWS", 1)
    monkeypatch.setattr(cuda_soft, "CHUNK_SHARES", 1)
    X, weights, shares = datasets.normal(300, 3), some_weights(300), np.random.default_rng(0).random((300, 5))
    parts = components(kind, X, 5)
    check(backend, X, parts, weights)
    assert_moments(space_of(backend, X).soft_step(parts, None, gpu.asarray(shares)), X, parts, shares)


@pytest.mark.parametrize("kind", KINDS)
def test_the_cpu_and_a_gpu_agree_to_rounding(gpu, backend, size, kind):
    X = datasets.normal(size(150, 0, 200_000), 4)
    parts = components(kind, X, 5, 1.7)
    here, there = (space_of(each, X).soft_step(parts, None) for each in (CPU, backend))
    for a, b in zip(here, there, strict=True):
        assert_allclose(a, b, rtol=1e-12, atol=1e-14 * len(X))


@pytest.mark.parametrize("kind", KINDS)
def test_any_thread_count_gives_the_same_bits(three_threads, monkeypatch, kind):
    monkeypatch.setattr(cpu_soft, "SUM_BYTES", 0)
    X, results = datasets.normal(400_000, 4), set()
    parts = components(kind, X, 24)
    for n_threads in (1, 2, 3):
        with gpuclust.config(n_threads=n_threads):
            results.add(b"".join(np.asarray(part).tobytes() for part in space_of(CPU, X).soft_step(parts, None)))
    assert len(results) == 1


@Kernel
def _exp_and_log(powers, values):
    for at in range(0, len(values), 4):
        store(powers, at, functions.exp(load(powers, at, 4)))
        store(values, at, functions.log(load(values, at, 4)))


def test_the_vector_exp_and_log_are_numpys_to_a_few_roundings():
    rng = np.random.default_rng(0)
    powers = np.r_[rng.uniform(-459, 700, 4000), rng.uniform(-1, 1, 4000), 0, -1e-300, -461, -np.inf]
    values = np.r_[10 ** rng.uniform(-300, 300, 4000), 1 + rng.uniform(-0.4, 0.5, 4000) ** 5, 1, 2, 2**0.5, 0.5**0.5]
    expected = np.where(powers > -460, np.exp(powers), 0), np.log(values)
    _exp_and_log(powers, values)
    assert_allclose((powers, values), expected, rtol=4 * np.finfo(float).eps, atol=0)


@pytest.mark.full
@pytest.mark.parametrize("name", OLDER_CPUS)
def test_code_for_an_older_cpu_passes_these_tests(name):
    paths = ["tests/backend/test_soft.py", "tests/selection/test_silhouette.py"]
    arguments = ["-q", "-x", "--devices=cpu", "-k", "definitions or numpys or centre or weighted", *paths]
    run_python(f"import pytest; raise SystemExit(pytest.main({arguments}))", NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES="")
