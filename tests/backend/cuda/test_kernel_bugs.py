"""Bugs planted in the shipped kernels are caught: by the emulator, the oracles, or the run-time self-check."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import KMeans, kmeans_plusplus, nearest_neighbors, pairwise_distances
from gpuclust._backend.cuda import launch, source
from tests import datasets, reference


@pytest.fixture
def plant(emulator, monkeypatch):
    """Changes a piece of text in every source that is compiled from then on."""

    def change(old, new):
        assert any(old in path.read_text() for path in source.FOLDER.glob("*.cu*")), f"no kernel has {old!r}"
        monkeypatch.setattr(launch, "load_source", lambda file: source.load_source(file).replace(old, new))

    return change


def check_fit(kind="normal", d=20):
    X = datasets.awkward(kind, 200, d)
    model = KMeans(20, init=X[:20], max_iter=3, tol=0, device="cuda").fit(X)
    assert_array_equal(model.labels_, reference.labels(X, model.cluster_centers_))
    assert_array_equal(model.cluster_centers_, reference.lloyd(X, X[:20], 3))


def check_narrow_fit():
    check_fit(d=3)


def check_ties():
    X = datasets.awkward("grid", 200, 3)
    model = KMeans(1, device="cuda").fit(X)
    model.cluster_centers_ = X[:20]
    assert_array_equal(model.predict(X), reference.labels(X, X[:20]))


def check_distances():
    X = datasets.normal(5, 40)
    assert np.allclose(pairwise_distances(X, device="cuda"), reference.distances(X, X))


def check_neighbors():
    X = datasets.awkward("grid", 400, 3)
    assert_array_equal(nearest_neighbors(X, 9, queries=X[:8], device="cuda")[1], reference.neighbors(X, 9, X[:8])[1])


def check_seeds():
    X = datasets.normal(300, 20, np.float32)
    assert_array_equal(*(kmeans_plusplus(X, 6, random_state=0, device=name)[1] for name in ("cuda", "cpu")))


DIFFERS = "Arrays are not equal"

# The check, the text to replace, its replacement, and what the failure must say.
BUGS = {
    "no barrier between tiles": (check_distances, "__syncthreads();  // The last columns", "//", "race"),
    "no wait for a copy": (check_fit, "copy_wait<Stages - 2>();", "", "tensor_screen"),
    "one column too many": (check_distances, "if (j + n < y.n)", "if (j + n <= y.n)", "out-of-bounds|race"),
    "one row too many": (check_narrow_fit, "i < x.n && labels[i]", "i <= x.n && labels[i]", "out-of-bounds"),
    "margins that never wear": (check_narrow_fit, "- (own + fastest)", "", DIFFERS),
    "rows that never leave a sum": (check_narrow_fit, "(moves[at] % 2 ? -1 : 1)", "(moves[at] % 2 ? 0 : 1)", DIFFERS),
    "the last centre wins a tie": (check_ties, "other.winner < winner", "other.winner > winner", DIFFERS),
    "the last row wins a tie": (check_neighbors, "held_index > index", "held_index < index", DIFFERS),
}


@pytest.mark.parametrize("check", dict.fromkeys(bug[0] for bug in BUGS.values()))
def test_the_checks_pass_with_nothing_planted(emulator, check):
    check()


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(plant, bug):
    check, old, new, report = BUGS[bug]
    plant(old, new)
    with pytest.raises(AssertionError, match=report):
        check()


@pytest.mark.parametrize(
    ("check", "old", "new", "problem"),
    [
        (check_fit, "(piece ^ row % 8)", "(piece ^ row % 4)", "gave a wrong result"),
        (check_fit, "IsCentre ? -2 * rounded", "IsCentre ? -2.01f * rounded", "gave a wrong result"),
        (check_fit, "Leaders leaders[2];", "Leaders leaders[2]; static_assert(N < 0);", "did not compile"),
        (check_seeds, "back, centre.z, centre.w", "back, centre.w, centre.z", "gave a wrong result"),
    ],
    ids=["wrong swizzle", "imprecise products", "unknown instruction", "wrong fragment"],
)
def test_faulty_tensor_cores_cost_one_warning_and_no_exactness(plant, check, old, new, problem):
    plant(old, new)
    with pytest.warns(RuntimeWarning, match=f"{problem}(?s:.*)self-check"):
        check()
    with warnings.catch_warnings(action="error"):
        check()
