"""The benchmark harness reports what happened. Nothing here asserts a time."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks import report, results, tables
from benchmarks.__main__ import PAGE, main
from benchmarks.job import load_jobs
from benchmarks.jobs._kmeans_check import Fit, Problem, check
from benchmarks.memory import host_peak

TOY_JOBS = """
import os
from benchmarks.job import Job, Peer, Quality

def missing(data):
    import a_library_that_nobody_has

def peer(name, call):
    return Peer(name, lambda data: call, target=2)

def job(name, ours, *peers):
    return Job(name, lambda scale: None, lambda data: ours(), lambda data, answer: answer, peers)

def jobs(device):
    good = peer("good", lambda: Quality(0, 10, 1.0))
    troubled = (
        Peer("missing", missing),
        peer("raises", lambda: 1 / 0),
        peer("dies", lambda: os._exit(9)),
        peer("inexact", lambda: print("noise") or Quality(3, 10, 1.0)),
    )
    yield job("right", lambda: Quality(0, 10, 1.0), *troubled, good)
    yield job("wrong-label", lambda: Quality(1, 10, 1.0), good)
    yield job("wrong-objective", lambda: Quality(0, 10, 1.5), good)
"""


@pytest.fixture(scope="module")
def toy_runs(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, dict[str, int]]:
    """Make two filtered runs into one folder, and return it with their exit statuses."""
    folder = tmp_path_factory.mktemp("benchmarks")
    (folder / "toy_jobs").mkdir()
    (folder / "toy_jobs" / "toy.py").write_text(TOY_JOBS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", str(folder), prepend=":")
        options = ["--budget", "0", "--output", str(folder)]
        return folder, {name: main([name, *options], package="toy_jobs") for name in ("right", "wrong")}


def _row(peer_seconds: float, our_iterations: int = 20, peer_iterations: int = 20) -> results.Row:
    shared = {"bytes": 2e6, "wrong": 0, "checked": 1, "objective": 1.0}
    ours = {"name": "gpuclust", "seconds": 1.0, "iterations": our_iterations}
    peer = {"name": "peer", "seconds": peer_seconds, "iterations": peer_iterations, "target": 2}
    row = {"name": "job", "scale": 1, "ours": shared | ours, "peers": [shared | peer]}
    return row | {"fixed_iterations": True, "max_seconds": None, "max_bytes": None, "tenth": None}


def test_a_wrong_answer_of_ours_fails_the_run_and_gets_no_time(toy_runs):
    folder, statuses = toy_runs
    rows = results.load(folder / "cpu.json")
    assert statuses["wrong"] == 1
    for name in ("wrong-label", "wrong-objective"):
        assert rows[name]["ours"]["error"].startswith("wrong answer")
        assert "seconds" not in rows[name]["ours"]


def test_peers_in_trouble_are_reported_and_do_not_fail_the_run(toy_runs):
    folder, statuses = toy_runs
    peers = {peer["name"]: peer for peer in results.load(folder / "cpu.json")["right"]["peers"]}
    assert statuses["right"] == 0
    assert peers["missing"]["error"].startswith("not installed")
    assert peers["raises"]["error"] == "crashed (ZeroDivisionError)"
    assert peers["dies"]["error"] == "crashed (exit status 9)"
    assert peers["inexact"]["wrong"] == 3
    assert "seconds" in peers["good"]


def test_a_filtered_run_keeps_the_other_rows(toy_runs):
    assert list(results.load(toy_runs[0] / "cpu.json")) == ["right", "wrong-label", "wrong-objective"]


def test_the_report_renders_and_a_second_pass_changes_nothing(toy_runs, tmp_path):
    pytest.importorskip("matplotlib")
    page = Path(shutil.copy(PAGE, tmp_path))
    report.write(toy_runs[0], page)
    text = page.read_text()
    assert all(part in text for part in ("not installed", "3 of 10 wrong", "FAILED", "## Method"))
    assert (tmp_path / "benchmarks-cpu.png").exists()
    report.write(toy_runs[0], page)
    assert page.read_text() == text


def test_losses_and_missed_targets_are_shown():
    assert "**0.50x loss** | 2 MB | 2x **missed**" in tables.comparison([_row(0.5)])
    assert "| 3.00x | 2 MB | 2x met" in tables.comparison([_row(3.0)])


@pytest.mark.parametrize(("ours", "theirs", "expected"), [(10, 20, 2.0), (20, 10, 4.0)])
def test_unequal_iteration_counts_never_flatter_us(ours, theirs, expected):
    row = _row(4.0, ours, theirs)
    assert results.ratio(row, row["peers"][0]) == expected


def test_the_kmeans_check_counts_a_wrong_label_and_accepts_either_side_of_a_tie():
    X, centres = np.array([[0.0], [1.0], [1.0], [2.0]]), np.array([[0.0], [2.0]])
    quality = check(Problem(X, 2, centres, 1), Fit(centres, np.array([0, 0, 1, 0])))
    assert quality[:3] == (1, 4, 0.5)


def test_the_host_peak_sees_an_array_that_was_freed_again():
    _, peak = host_peak(lambda: np.ones(80_000_000, np.uint8).sum())
    if peak is None:
        pytest.skip("This system cannot reset its memory high-water mark.")
    assert 70e6 < peak < 100e6


def test_gpu_jobs_are_declared_without_a_gpu():
    assert load_jobs("benchmarks.jobs", "cuda")


@pytest.mark.full
def test_every_cpu_job_runs_at_a_tiny_scale(tmp_path):
    assert main(["--scale", "0.002", "--budget", "0", "--output", str(tmp_path)]) == 0
    rows = json.loads((tmp_path / "cpu.json").read_text())
    assert [row["name"] for row in rows] == list(load_jobs("benchmarks.jobs", "cpu"))
    assert not [peer for row in rows for peer in row["peers"] if "crashed" in peer.get("error", "")]
