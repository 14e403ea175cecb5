"""One suite, three targets: `cpu`, `emulated` (the CUDA code on the host) and `cuda` (a real GPU).

A test that takes `device` runs on each; one that takes `gpu` runs on the last two. `--devices` names the targets,
and a target that is named must work: nothing is skipped.
"""

import functools
import sys

import pytest

from gpuclust._backend import select

TARGETS = ("cpu", "emulated", "cuda")


def pytest_addoption(parser):
    parser.addoption(
        "--devices", help=f"a comma-separated choice of {TARGETS}; by default all that are present"
    )


@functools.cache
def _targets(named):
    if named:
        return named.split(",")
    has_gpu = not isinstance(select._try_gpu(None), str)
    return ["cpu", *(["emulated"] if sys.platform == "linux" else []), *(["cuda"] if has_gpu else [])]


def pytest_report_header(config):
    return f"devices: {', '.join(_targets(config.getoption('devices')))}"


def pytest_generate_tests(metafunc):
    targets = _targets(metafunc.config.getoption("devices"))
    if "emulator" in metafunc.fixturenames:
        metafunc.parametrize("target", ["emulated"])
    elif "gpu" in metafunc.fixturenames:
        metafunc.parametrize("target", [target for target in targets if target != "cpu"])
    elif "device" in metafunc.fixturenames:
        metafunc.parametrize("target", targets)


def _backend_cache():
    return functools.cache(select._try_gpu.__wrapped__)


_EMULATED_BACKENDS = _backend_cache()


@pytest.fixture
def device(target, monkeypatch):
    """The `device=` argument that reaches the target."""
    if target == "emulated":
        from tests.emulator import cupy

        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setattr(select, "_try_gpu", _EMULATED_BACKENDS)
    return "cpu" if target == "cpu" else "cuda"


@pytest.fixture
def gpu(device):
    """The CuPy module of a GPU target, on which `device="cuda"` works."""
    return select.open_gpu(None).xp


@pytest.fixture
def emulator(device, monkeypatch):
    """The emulator package, with devices that nothing has opened yet, so that its settings take effect."""
    from tests import emulator

    monkeypatch.setattr(select, "_try_gpu", _backend_cache())
    return emulator


@pytest.fixture(autouse=True)
def _no_device_override(monkeypatch):
    monkeypatch.delenv("GPUCLUST_DEVICE", raising=False)
