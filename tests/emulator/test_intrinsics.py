"""The emulated intrinsics give what the CUDA programming guide defines."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.emulator import KernelError, samples, settings
from tests.emulator import cupy as cp

LANES = np.arange(32)


def results_of(name, x, rows, dtype):
    out = cp.zeros((rows, len(x)), dtype)
    samples.load("intrinsics.cu", name)((len(x) // 32,), (32,), (cp.asarray(x), out))
    return out.get()


@pytest.mark.parametrize(("c_type", "dtype"), [("float", np.float32), ("long long", np.int64)])
def test_shuffles_read_the_defined_lane(c_type, dtype):
    x = (LANES * -(2**35)).astype(dtype)
    sources = [
        np.full(32, 5),
        LANES // 8 * 8 + 3,
        np.where(LANES % 16 >= 3, LANES - 3, LANES),
        np.where(LANES % 16 < 13, LANES + 3, LANES),
        LANES ^ 6,
        np.where(LANES % 2, 1, 2),
    ]
    assert_array_equal(results_of(f"shuffles<{c_type}>", x, 6, dtype), x[np.array(sources)])


def test_votes_count_only_the_threads_that_have_not_exited():
    x = samples.small_integers(32, np.int32)
    living, bit = x[:24], 1 << LANES[:24]
    expected = [bit @ (living > 0), 0, 1, (living[:, None] == living) @ bit, (living > 0).sum(), 1, 0, 1]
    assert_array_equal(results_of("votes", x, 8, np.uint32)[:, :24], np.broadcast_arrays(*expected))


def test_bit_counts_and_constant_tables():
    x = [0, *(3**power for power in range(15)), *(6**power for power in range(16))]
    expected = [
        [v.bit_count(), (v & -v).bit_length(), 64 - v.bit_length(), 32 - (v % 2**32).bit_length(), prime]
        for v in x
        for prime in [(2, 3, 5, 7)[v % 4]]
    ]
    assert_array_equal(results_of("bits", np.array(x), 5, np.int32).T, expected)


def test_roundings_match_numpy():
    rng = np.random.default_rng(0)
    ties = [0.5, 1.5, 2.5, 2049, 2051, 65519, 65520, 2.0**-25, 3 * 2.0**-25, 2.0**-14 - 2.0**-25]
    x = np.concatenate([ties, rng.normal(size=1014) * 2.0 ** rng.integers(-28, 20, 1014)])
    nearest = x.astype(np.float32)
    below, above = np.nextafter(nearest, -np.inf), np.nextafter(nearest, np.inf)
    with np.errstate(over="ignore"):
        half = nearest.astype(np.float16)
    down, up = np.where(nearest > x, below, nearest), np.where(nearest < x, above, nearest)
    expected = [down, up, above, below, half, np.rint(x), x * x + 0.1]
    assert_array_equal(results_of("roundings", x, 7, np.float64), expected)


def test_atomics_combine_every_thread():
    x = samples.small_integers(128, np.int32)
    extremes, total, flags = cp.zeros(2, cp.int64), cp.zeros(1, cp.uint64), cp.zeros(2, cp.uint32)
    samples.load("intrinsics.cu", "atomics")((2,), (64,), (cp.asarray(x), extremes, total, flags))
    assert extremes.tolist() == [x.min(), x.max()]
    assert total.view(cp.int64).item() == x.sum()
    assert flags.tolist() == [np.bitwise_or.reduce(1 << (x & 7)), 2**32 - 128]


def test_the_seed_decides_the_schedule():
    def arrivals(seed):
        out = cp.empty(4 * 40, cp.int32)
        with settings.override(seed=seed):
            samples.load("intrinsics.cu", "arrivals")((4,), (40,), (cp.zeros(1, cp.int32), out))
        return out.tolist()

    assert arrivals(1) == arrivals(1) != arrivals(2)
    assert sorted(arrivals(1)) == list(range(4 * 40))


def test_padding_adjacent_bytes_and_partial_masks_are_no_faults():
    out = cp.empty(32, cp.int32)
    samples.load("intrinsics.cu", "neighbours")((1,), (32,), (out,))
    assert_array_equal(out.get(), 2 * (LANES // 16 * 16 + (LANES + 1) % 16))


def test_a_partial_mask_orders_only_its_own_lanes():
    kernel = samples.load("intrinsics.cu", "neighbours", ("bytes[next]", "bytes[next ^ 16]"))
    with pytest.raises(KernelError, match=r"shared race|uninitialised"):
        kernel((1,), (32,), (cp.empty(32, cp.int32),))
