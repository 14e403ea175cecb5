"""The compile gate accepts the samples on every architecture, and reports what g++ cannot see."""

import pytest

from tests.emulator import samples
from tests.emulator.errors import CompileException
from tests.emulator.nvrtc import ARCHITECTURES, compile_kernels

SUM = "tree_sum<double,64>"


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_ptx_header_compiles(arch):
    on_hopper = arch == "90"
    names = ["mma_product", *(["wgmma_product<64>", "wgmma_product<128>"] if on_hopper else [])]
    compiled = compile_kernels(samples.read("tensor.cu"), names, arch, samples.HOPPER if on_hopper else ())
    assert compiled.cubin.startswith(b"\x7fELF")
    assert list(compiled.kernels) == names
    assert compiled.kernels["mma_product"].static_shared_bytes == 2 * 16 * 64 * 2
    assert all(kernel.registers > 0 and kernel.spill_bytes == 0 for kernel in compiled.kernels.values())


@pytest.mark.parametrize(
    ("file", "names"), [("basic.cu", [SUM]), ("intrinsics.cu", ["shuffles<float>", "shuffles<long long>"])]
)
def test_the_other_samples_are_real_cuda(file, names):
    assert compile_kernels(samples.read(file), names, "75").cubin


def test_spills_are_reported():
    code = """
    __global__ void __launch_bounds__(1024, 2) crowded(volatile float* x) {
      float held[100];
      #pragma unroll
      for (int i = 0; i < 100; ++i) held[i] = x[i];
      #pragma unroll
      for (int i = 0; i < 100; ++i) x[i] = held[99 - i];
    }"""
    crowded = compile_kernels(code, ["crowded"], "80").kernels["crowded"]
    assert crowded.registers <= 32
    assert min(crowded.spill_bytes, crowded.stack_bytes) >= 4 * (100 - 32)


def test_a_failure_carries_the_log():
    with pytest.raises(CompileException, match=r"basic\.cu\(\d+\).*INFINITY"):
        compile_kernels(samples.read("basic.cu", ("T(0)", "INFINITY")), [SUM], "80")
