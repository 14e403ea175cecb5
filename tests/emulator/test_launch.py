"""A launch is refused wherever a GPU would refuse it, or would run it on nonsense."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.emulator import KernelError, counters, samples, settings
from tests.emulator import cupy as cp

ONCE = np.int32(1)


@pytest.fixture
def reverse():
    return samples.load("basic.cu", "reverse_runs")


@pytest.fixture
def run():
    return cp.zeros(256, cp.float32)


@pytest.mark.parametrize(
    "make_arguments",
    [
        pytest.param(lambda run: (run,), id="too few"),
        pytest.param(lambda run: (run, 1), id="Python integer"),
        pytest.param(lambda run: (run, np.int64(1)), id="wide integer"),
        pytest.param(lambda run: (run, cp.ones((), cp.int32)), id="device scalar"),
        pytest.param(lambda run: (run.get(), ONCE), id="host array"),
        pytest.param(lambda run: (run.astype(cp.float64), ONCE), id="wrong dtype"),
        pytest.param(lambda run: (run[::2], ONCE), id="strided"),
    ],
)
def test_arguments_must_match_the_signature(reverse, run, make_arguments):
    with pytest.raises(TypeError, match="argument"):
        reverse((1,), (64,), make_arguments(run), shared_mem=1024)


@pytest.mark.parametrize(("grid", "block"), [((0,), (64,)), ((1, 65536), (64,)), ((1,), (1025,)), ((1,), (64, 32))])
def test_grid_and_block_have_limits(reverse, run, grid, block):
    with pytest.raises(KernelError, match=r"the (grid|block)"):
        reverse(grid, block, (run, ONCE), shared_mem=1024)


def test_large_shared_memory_needs_the_opt_in_on_each_device(reverse, run):
    large = 100 * 1024
    with cp.cuda.Device(1):
        reverse.max_dynamic_shared_size_bytes = large
    with pytest.raises(KernelError, match="max_dynamic_shared_size_bytes"):
        reverse((1,), (64,), (run, ONCE), shared_mem=large)
    reverse.max_dynamic_shared_size_bytes = large
    reverse((1,), (64,), (run, ONCE), shared_mem=large)
    with settings.override(shared_optin_bytes=64 * 1024), pytest.raises(KernelError, match="exceed"):
        reverse.max_dynamic_shared_size_bytes = large


def test_static_shared_memory_counts_only_the_kernels_own():
    assert samples.load("basic.cu", "tree_sum<double,64>").shared_size_bytes == 64 * 8


def test_a_struct_must_have_its_c_layout(run):
    packed = samples.span_of(run, 1).astype([(name, samples.SPAN[name]) for name in samples.SPAN.names])
    with pytest.raises(TypeError, match="32 bytes"):
        samples.load("basic.cu", "scale")((1,), (64,), (packed, cp.empty(1)))


def test_a_pointer_to_freed_memory_is_out_of_bounds():
    span = samples.span_of(cp.zeros(64, cp.float32), 64)
    with pytest.raises(KernelError, match="out-of-bounds read"):
        samples.load("basic.cu", "scale")((1,), (64,), (span, cp.empty(64)))


def test_memory_of_another_device_is_refused(reverse, run):
    with cp.cuda.Device(1):
        with pytest.raises(ValueError, match="current device"):
            reverse((1,), (64,), (run, ONCE), shared_mem=1024)
        with pytest.raises(KernelError, match="device 0 from device 1"):
            samples.load("basic.cu", "scale")((1,), (64,), (samples.span_of(run, 1), cp.empty(1)))


def test_a_kernel_must_be_among_the_name_expressions():
    with pytest.raises(KernelError, match="name expressions"):
        cp.RawModule(code=samples.read("basic.cu")).get_function("scale")


def test_hopper_code_loads_only_on_hopper():
    with settings.override(compute_capability="80"), pytest.raises(KernelError, match="sm_90a"):
        samples.check_wgmma()


def test_python_threads_may_launch_at_once():
    counters.reset()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda check: check(), samples.CHECKS * 4))
    assert counters.launches["scale"] == 4
    assert counters.launches.total() == 4 * len(samples.CHECKS)


@pytest.mark.full
def test_the_portable_fibers_pass_the_same_tests():
    command = [sys.executable, "-m", "pytest", "-q", samples.HERE.parent / "test_planted_bugs.py"]
    environment = {**os.environ, "GPUCLUST_PORTABLE_FIBERS": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
