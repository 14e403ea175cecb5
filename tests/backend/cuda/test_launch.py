"""The launcher refuses what a RawKernel would run on regardless."""

import numpy as np
import pytest

from gpuclust._backend.cuda.structs import Rows


@pytest.fixture
def extent(backend, gpu):
    return backend.kernel("extent", "unsigned")


def test_a_launch_with_the_declared_types_runs(extent, gpu):
    found = gpu.zeros(2, dtype=np.uint32)
    extent(1, 256, gpu.arange(8, dtype=np.uint32), 8, found)
    assert int(found[0]) == 7


@pytest.mark.parametrize(
    "spoil",
    [lambda a: a.get(), lambda a: a.astype(np.int32), lambda a: a.astype(np.uint64), lambda a: a[::2]],
    ids=["on the host", "signed", "wider", "strided"],
)
def test_a_wrong_array_is_refused(extent, gpu, spoil):
    with pytest.raises(TypeError, match="needs a C-contiguous device array of uint32"):
        extent(1, 256, spoil(gpu.arange(8, dtype=np.uint32)), 4, gpu.zeros(2, dtype=np.uint32))


@pytest.mark.parametrize("count", [2, 4])
def test_a_wrong_number_of_arguments_is_refused(extent, gpu, count):
    values = gpu.zeros(2, dtype=np.uint32)
    with pytest.raises(TypeError, match=f"takes 3 arguments, got {count}"):
        extent(1, 256, *[values, 2, values, values][:count])


@pytest.mark.parametrize(("number", "error"), [(2.0, TypeError), (2**63, OverflowError)])
def test_a_number_that_its_parameter_cannot_hold_is_refused(extent, gpu, number, error):
    values = gpu.zeros(2, dtype=np.uint32)
    with pytest.raises(error):
        extent(1, 256, values, number, values)


@pytest.mark.parametrize(("dtype", "n", "error"), [("float64", 2, TypeError), ("float32", 2**31, OverflowError)])
def test_the_fields_of_a_struct_are_checked_too(backend, gpu, dtype, n, error):
    rows = Rows(gpu.zeros((2, 2), dtype=dtype), None, None, None, None, n, 2)
    with pytest.raises(error):
        backend.kernel("row_sizes", "float").bind(1, 256, rows)


def test_a_variant_that_the_compile_gate_never_saw_is_refused(backend, gpu):
    with pytest.raises(LookupError, match="extent<int> is not in the catalogue"):
        backend.kernel("extent", "int")
