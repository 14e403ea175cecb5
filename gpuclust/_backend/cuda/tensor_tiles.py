"""The shapes that the tensor cores' tile loop needs (see `tensor_tiles.cuh`)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._backend.cuda.launch import round_up
from gpuclust._backend.cuda.structs import Halves

CHUNK, TENSOR_ROWS, TENSOR_THREADS = 64, 128, 256

RESERVED_BYTES = 4 * 1024
"""Covers a screening block's own small arrays, and what the driver reserves for a block."""


class Layout(NamedTuple):
    stages: int
    row_slots: int
    shared_bytes: int


def empty_centres(xp: Any, k: int, d: int, tile_width: int) -> Halves:
    """Allocate the halves of `k` centres, padded to whole tiles and chunks."""
    count, width = round_up(k, tile_width), round_up(d, CHUNK)
    floors, slacks = xp.full(count, np.inf, dtype=np.float32), xp.empty(count, dtype=np.float32)
    return Halves(xp.zeros((count, width), dtype=np.float16), floors, slacks, width)


def plan_tiles(shared_limit: int, centres: Halves, tile_width: int, most_stages: int = 4, own_bytes: int = 0) -> Layout:
    """Return the first layout that fits beside a kernel's `own_bytes` of shared memory.

    Two blocks on a multiprocessor come first, so that one multiplies while the other compares.
    """
    assert centres.values is not None
    chunks = centres.width // CHUNK
    steps = chunks * len(centres.values) // tile_width
    for blocks in (2, 1):
        for stages, row_slots in ((4, chunks), (3, chunks), (3, 3), (2, chunks), (2, 2)):
            shared = 1024 + 2 * CHUNK * TENSOR_ROWS * row_slots + min(stages, steps) * tile_width * (2 * CHUNK + 4)
            if stages <= most_stages and blocks * (shared + own_bytes + RESERVED_BYTES) <= shared_limit:
                return Layout(stages, row_slots, shared)
    raise RuntimeError(f"A block has only {shared_limit} bytes of shared memory.")
