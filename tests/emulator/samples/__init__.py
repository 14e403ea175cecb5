"""Runs the sample kernels against NumPy. Each check takes edits, (old, new) pairs that plant a bug."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tests.emulator import cupy as cp

HERE = Path(__file__).parent
PTX_HEADER = HERE.parents[2] / "kernels" / "ptx.cuh"
HOPPER = ("-arch=sm_90a",)
SPAN = np.dtype([("values", "u8"), ("count", "i4"), ("scale", "f8"), ("offsets", "u8")], align=True)


def read(file, *edits):
    code = (HERE / file).read_text()
    for old, new in edits:
        if old not in code:
            raise LookupError(f"{file} does not contain {old!r}")
        code = code.replace(old, new)
    header = PTX_HEADER.read_text().replace("#pragma once", "")
    inlined = f'#line 1 "ptx.cuh"\n{header}\n#line 3 "{file}"'
    return f'#line 1 "{file}"\n' + code.replace('#include "ptx.cuh"', inlined)


def load(file, name, *edits, options=()):
    return cp.RawModule(code=read(file, *edits), options=options, name_expressions=[name]).get_function(name)


def small_integers(shape, dtype):
    """Values whose sums and products are exact in any order."""
    return np.random.default_rng(shape).integers(-8, 8, shape).astype(dtype)


def span_of(values, count):
    return np.array([(values.data.ptr, count, 0.5, 0)], SPAN)


def check_scale(*edits):
    x = small_integers(100, np.float32)
    values, out = cp.asarray(x), cp.empty(100)
    load("basic.cu", "scale", *edits)((2,), (64,), (span_of(values, 100), out))
    assert_array_equal(out.get(), x * 0.5)


def check_tree_sum(*edits):
    x, total = small_integers(150, np.float64), cp.zeros(1)
    load("basic.cu", "tree_sum<double,64>", *edits)((3,), (64,), (cp.asarray(x), np.int32(150), total))
    assert total.item() == x.sum()


def check_reverse_runs(*edits):
    x = small_integers((2, 256), np.float32)
    runs = cp.asarray(x)
    load("basic.cu", "reverse_runs", *edits)((2,), (64,), (runs, np.int32(3)), shared_mem=1024)
    assert_array_equal(runs.get(), x[:, ::-1])


def check_histogram(*edits):
    x, counts = small_integers(192, np.int32) + 8, cp.zeros(16, cp.int32)
    load("basic.cu", "histogram", *edits)((3,), (64,), (cp.asarray(x), counts))
    assert_array_equal(counts.get(), np.bincount(x, minlength=16))


def check_last_block_sum(*edits):
    total = cp.empty(1, cp.int32)
    arguments = (cp.empty(5, cp.int32), cp.zeros(1, cp.uint32), total)
    load("basic.cu", "last_block_sum", *edits)((5,), (64,), arguments)
    assert total.item() == 1 + 2 + 3 + 4 + 5


def check_unite(*edits):
    edges = np.random.default_rng(0).integers(0, 200, (128, 2), np.int32)
    parent = cp.arange(200, dtype=cp.int32)
    load("basic.cu", "unite", *edits)((2,), (64,), (cp.asarray(edges), parent))
    roots = parent.get()
    for _ in range(8):
        roots = roots[roots]
    _, labels = connected_components(coo_array((np.ones(128), edges.T), (200, 200)), directed=False)
    assert_array_equal(roots, np.unique(labels, return_index=True)[1][labels])


def check_mma(*edits):
    a, b = small_integers((16, 64), np.float16), small_integers((13, 64), np.float16)
    c = cp.empty((16, 16), cp.float32)
    load("tensor.cu", "mma_product", *edits)((1,), (32,), (cp.asarray(a), cp.asarray(b), np.int32(13), c))
    assert_array_equal(c.get(), a.astype(float) @ np.pad(b, ((0, 3), (0, 0))).T)


def check_wgmma(*edits, columns=64):
    a, b = np.split(small_integers((64 + columns, 64), np.float16), [64])
    c = cp.empty((64, columns), cp.float32)
    kernel = load("tensor.cu", f"wgmma_product<{columns}>", *edits, options=HOPPER)
    kernel((1,), (128,), (cp.asarray(a), cp.asarray(b), c), shared_mem=32 * 1024)
    assert_array_equal(c.get(), a.astype(float) @ b.T)


def check_wide_wgmma(*edits):
    check_wgmma(*edits, columns=128)


CHECKS = [function for name, function in globals().copy().items() if name.startswith("check_")]
