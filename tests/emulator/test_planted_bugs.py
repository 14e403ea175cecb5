"""The emulator passes correct kernels, and names the fault in each one with a planted bug."""

import pytest

from tests.emulator import KernelError, samples, settings
from tests.emulator.errors import CompileException

ORDERS = ("forward", "reverse", "random")
SCALE, SUM, REVERSE = samples.check_scale, samples.check_tree_sum, samples.check_reverse_runs
HISTOGRAM, LAST, UNITE = samples.check_histogram, samples.check_last_block_sum, samples.check_unite
MMA, WGMMA = samples.check_mma, samples.check_wgmma
FILLED = "__syncthreads();  // filled"
FINISH = "wgmma_finish(sums);"
SHARED_FAULT = "shared race|uninitialised"

# The sample, the text to replace, its replacement, and what the report must say.
BUGS = {
    "global read past the end": (SCALE, "i >= span.count", "i > span.count", "out-of-bounds read"),
    "global write before the start": (SCALE, "out[i] =", "out[i - 1] =", "out-of-bounds write .* -8"),
    "null pointer": (SCALE, "span.offsets ?", "true ?", "null pointer"),
    "memset past the end": (
        SCALE,
        "out[i] =",
        "if (!i) memset(out + 100, 0, span.count); out[i] =",
        "bounds",
    ),
    "signed overflow": (SCALE, "* span.scale", "* (span.count * 100000000)", "signed overflow"),
    "division by zero": (SCALE, "* span.scale", "* (7 / (span.count - 100))", "division by zero"),
    "shift by the width": (SCALE, "* span.scale", "* (1u << (span.count - 68))", "shift"),
    "two threads write one place": (SCALE, "out[i] =", "out[i / 2] =", "global race: write after write"),
    "two blocks write one place": (SCALE, "out[i] =", "out[threadIdx.x] =", "global race.*another block"),
    "no barrier after filling": (SUM, FILLED, "", SHARED_FAULT),
    "warp barrier for a block barrier": (SUM, FILLED, "__syncwarp();", SHARED_FAULT),
    "no warp barrier": (SUM, "__syncwarp();", "", "shared race"),
    "shuffle for a warp barrier": (SUM, "__syncwarp();", "__shfl_sync(~0u, t, 0);", "shared race"),
    "warp barrier by halves": (SUM, "__syncwarp();", "__syncwarp(0xffffu << (t & 16));", "shared race"),
    "lane outside its mask": (SUM, FILLED, "__syncwarp(1); __syncthreads();", "leaves out the calling lane"),
    "two barriers": (SUM, FILLED, "if (t % 2) __syncthreads(); else __syncthreads();", "divergent barrier"),
    "lanes that never come": (SUM, FILLED, "if (t % 2) __syncwarp(); __syncthreads();", "never come"),
    "shared index past the end": (SUM, "partial[t + step]", "partial[t + step + 1]", "bounds"),
    "shared slot left unwritten": (SUM, "partial[t] = i", "if (i < n) partial[t] = i", "uninitialised"),
    "plain add for an atomic": (SUM, "atomicAdd(total, partial[0])", "*total += partial[0]", "global race"),
    "block above its bound": (SUM, "bounds__(Threads)", "bounds__((Threads / 2), 1)", r"launch_bounds__\(32"),
    "no barrier before refilling": (REVERSE, "__syncthreads();  // drained", "", "race"),
    "dynamic shared too small": (
        REVERSE,
        "(float*)memory",
        "(float*)memory + 4",
        "out-of-bounds write.*shared",
    ),
    "misaligned vector": (REVERSE, "(run + 4 * threadIdx.x)", "(run + 2 * threadIdx.x)", "misaligned"),
    "shared array not aligned": (HISTOGRAM, "__align__(16) ", "", r"needs __align__\(16\)"),
    "atomic on unwritten shared": (HISTOGRAM, "threadIdx.x < 4", "threadIdx.x < 3", "uninitialised"),
    "read amid shared atomics": (HISTOGRAM, "__syncthreads();  // counted", "", "shared race"),
    "hand-over without a fence": (LAST, "__threadfence();", "", "global race"),
    "plain reads amid atomics": (UNITE, "volatile int*", "int*", "global race"),
    "copy not awaited": (MMA, "copy_wait<0>", "copy_wait<1>", "in flight"),
    "copy not committed": (MMA, "copy_commit();\n  copy_wait", "copy_wait", "in flight"),
    "copy of another lane not ordered": (MMA, "__syncwarp();", "", SHARED_FAULT),
    "copy past the end": (MMA, "i / 8 < b_rows", "true", "out-of-bounds copy_async source"),
    "misaligned matrix row": (MMA, "lane / 16 * 8]", "lane / 16 * 4]", "misaligned load_matrices"),
    "matrix row in global memory": (MMA, "&tile_a[lane % 16][k + lane / 16 * 8]", "a", "not in shared"),
    "mma in part of a warp": (MMA, "float sums[8]", "if (lane == 9) return; float sums[8]", "all 32 lanes"),
    "wgmma not begun": (WGMMA, "wgmma_begin(sums);", "", "outside wgmma_begin"),
    "wgmma not finished": (WGMMA, FINISH, "", "exited between"),
    "wgmma not published": (WGMMA, "wgmma_publish();", "", "no wgmma_publish"),
    "wgmma published before the wait": (
        WGMMA,
        "copy_wait<0>();\n  wgmma_publish();",
        "wgmma_publish(); copy_wait<0>();",
        "no wgmma_publish",
    ),
    "wgmma tile not aligned": (WGMMA, "(Half*)memory", "(Half*)(memory + 512)", "1024-byte-aligned"),
    "wgmma operand overwritten": (
        WGMMA,
        FINISH,
        "__syncthreads(); tile_b[threadIdx.x] = {}; __syncthreads();" + FINISH,
        "overwritten before",
    ),
    "wgmma operand reused without a barrier": (WGMMA, FINISH, FINISH + "tile_b[threadIdx.x] = {};", "race"),
    "wgmma accumulator written early": (WGMMA, FINISH, "sums[3] = 0;" + FINISH, "accumulator was written"),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("check", samples.CHECKS)
def test_correct_kernel_matches_numpy(check, order):
    with settings.override(order=order):
        check()


@pytest.mark.parametrize("check", samples.CHECKS)
def test_correct_kernel_matches_numpy_without_checks(check):
    with settings.override(checks=False):
        check()


@pytest.mark.parametrize("bug", BUGS)
def test_planted_bug_is_reported_in_every_order(bug):
    check, old, new, report = BUGS[bug]
    for order in ORDERS:
        with settings.override(order=order), pytest.raises(KernelError, match=report):
            check((old, new))
    check()


@pytest.mark.parametrize(
    ("check", "old", "new"),
    [
        pytest.param(WGMMA, "(i ^ i / 8 % 8)", "i", id="no swizzle"),
        pytest.param(WGMMA, FINISH, f"float early = sums[0]; {FINISH} sums[0] = early;", id="early read"),
        pytest.param(MMA, "from_b[0], from_b[2]", "from_b[0], from_b[1]", id="wrong fragment"),
        pytest.param(SCALE, "i >= span.count", "i >= span.count - 1", id="output left unwritten"),
    ],
)
def test_planted_bug_gives_a_wrong_answer(check, old, new):
    with pytest.raises(AssertionError, match="not equal"):
        check((old, new))


@pytest.mark.parametrize("loop", ["for (;;) {}", "while (*(volatile double*)out != 1) {}"])
def test_watchdog_stops_a_hang(loop):
    with settings.override(watchdog_seconds=0.05), pytest.raises(KernelError, match="hang"):
        SCALE(("out[i] =", f"{loop} out[i] ="))
    SCALE()


def test_report_names_the_source_line():
    lines = (samples.HERE / "basic.cu").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "out[i] = span" in text)
    with pytest.raises(KernelError, match=rf"at basic\.cu:{line}\b"):
        SCALE(("i >= span.count", "i > span.count"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("atomicAdd(total", "atomicMin(total", id="atomic that CUDA lacks"),
        pytest.param("T partial[Threads]", "T partial[100 * Threads]", id="static shared above 48 KB"),
    ],
)
def test_code_that_cuda_refuses_does_not_compile(old, new):
    with pytest.raises(CompileException):
        SUM((old, new))
