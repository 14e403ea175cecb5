"""The stages of an assignment on a GPU (see `assign.cuh`). They are bound once, and never wait for the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gpuclust._backend.cuda.catalogue import METRICS
from gpuclust._backend.cuda.launch import blocks_for, round_up
from gpuclust._backend.cuda.structs import Halves, Queue, Verdicts
from gpuclust._backend.protocol import Array, Assigner

if TYPE_CHECKING:
    from gpuclust._backend.cuda.space import CudaSpace

CHUNK, CANDIDATE_SLOTS = 64, 8
"""As in `tensor_screen.cu` and `assign.cuh`."""

STATIC_SHARED_BYTES = 6 * 1024
"""Covers a screening block's own arrays, and what the driver reserves for a block."""

TUNING: dict[str, int] = {}


def tile_width(k: int, shared_limit: int) -> int:
    """Return how many centres the tensor cores take at a time."""
    return 64 if k <= 64 or shared_limit <= 2**16 else 128


class CudaAssigner(Assigner):
    """Holds the rows' labels and margins, and the queues between the stages."""

    def __init__(self, space: CudaSpace, k: int, on_tensor_cores: bool) -> None:
        backend, xp, n, d = space.backend, space.backend.xp, space.n, space.d
        self._space, self._k, self._frame = space, k, space.device_frame
        self._width = tile_width(k, backend.shared_bytes)
        self._centres = centres = space.dense_alike(xp.zeros((k, d), dtype=space.dtype))
        self.verdicts = Verdicts(xp.zeros(n, dtype=np.int32), xp.zeros(n, dtype=np.float32))
        self.counts = xp.empty(32, dtype=np.int32)
        awake, hard = self._queue(0), self._queue(1)
        transposed, squares = xp.empty((d, k), dtype=space.dtype), xp.empty(k)
        radii, drifts = xp.empty(k, dtype=np.float32), xp.empty(k, dtype=np.float32)
        halves = self._centre_halves() if on_tensor_cores else Halves()
        both = space.rows, centres.rows

        self._stages = [
            backend.kernel("prepare_centres", space.kind).bind(
                blocks_for(k, 4), 128,
                centres.rows, self._frame, halves, xp.zeros((k, d)), transposed, squares, radii, drifts, self.counts,
            ),
            backend.kernel("wake_rows").bind(blocks_for(n, 1024), 1024, n, k, drifts, self.verdicts, awake),
        ]  # fmt: skip
        if space.is_sparse:
            screen = backend.kernel("sparse_screen", space.kind).bind(
                backend.strided_grid(n, 8), 256, *both, transposed, squares, self._frame, awake, self.verdicts, hard
            )
        else:
            unsettled, fewest = awake, 0
            if on_tensor_cores:  # The awake rows' list is free again by the time that this one fills.
                unsettled, fewest = Queue(awake.rows, self.counts[3:4]), 4 * backend.multiprocessors
                self._stages += self._tensor_stages(halves, awake, unsettled, hard)
            screen = backend.kernel("plain_screen", space.kind).bind(
                backend.strided_grid(n, 256), 128, *both, radii, self._frame, fewest, unsettled, self.verdicts, hard
            )
        search = backend.kernel("exact_search", space.kind, METRICS[space.metric.formula]).bind(
            backend.strided_grid(n, 1), min(256, round_up(k, 32)), *both, transposed, self._frame, hard, self.verdicts
        )
        self._stages += [screen, search]

    def assign(self, centres: Array) -> Array:
        self._space.backend.xp.copyto(self._centres.matrix, centres)
        self._centres.measure_rows()
        for launch in self._stages:
            launch()
        return self.verdicts.labels

    def _queue(self, number: int) -> Queue:
        return Queue(self._space.backend.xp.empty(self._space.n, dtype=np.int32), self.counts[number : number + 1])

    def _centre_halves(self) -> Halves:
        xp, count, width = (
            self._space.backend.xp,
            round_up(self._k, self._width),
            round_up(self._space.d, CHUNK),
        )
        floors, slacks = xp.full(count, np.inf, dtype=np.float32), xp.empty(count, dtype=np.float32)
        return Halves(xp.zeros((count, width), dtype=np.float16), floors, slacks, width)

    def _tensor_stages(self, centres: Halves, awake: Queue, unsettled: Queue, hard: Queue) -> list[Callable[[], None]]:
        """Screen, list the candidates of the rows in doubt, and measure those."""
        space, backend, width = self._space, self._space.backend, self._width
        doubtful, candidates = self._queue(2), backend.xp.empty((space.n, CANDIDATE_SLOTS), dtype=np.int32)
        groups, stages, row_slots, shared = _plan_screen(backend.shared_bytes, centres.width // CHUNK, self._k)
        screens = [
            backend.kernel("tensor_screen", width, groups, stages, collects).bind(
                blocks_for(space.n, 64 * groups), 128 * groups,
                space.halves, centres, self._k, row_slots, self._frame.floor, queue, self.verdicts, doubtful, candidates,
                shared=shared,
            )
            for collects, queue in ((False, awake), (True, doubtful))
        ]  # fmt: skip
        measure = backend.kernel("measure_candidates", space.kind).bind(
            backend.strided_grid(space.n, 32), 256,
            space.rows, self._centres.rows, self._frame, space.halves.floors,
            doubtful, candidates, self.verdicts, unsettled, hard,
        )  # fmt: skip
        return [*screens, measure]


def _plan_screen(shared_limit: int, chunks: int, k: int) -> tuple[int, int, int, int]:
    """Return warpgroups, stages, row slots and shared bytes: the first layout that fits.

    Two blocks on a multiprocessor come first, so that one multiplies while the other compares.
    """
    width = tile_width(k, shared_limit)
    steps, groups = chunks * blocks_for(k, width), TUNING.get("groups", 2)
    for blocks in (2, 1) if groups == 2 else (1,):
        for stages, row_slots in ((4, chunks), (3, chunks), (3, 3), (2, chunks), (2, 2)):
            if stages > TUNING.get("stages", 4) or (stages == 2 and blocks == 2):
                continue
            shared = 1024 + 2 * CHUNK * 64 * groups * row_slots + min(stages, steps) * width * (2 * CHUNK + 4)
            if blocks * (shared + STATIC_SHARED_BYTES) <= shared_limit:
                return groups, stages, row_slots, shared
    raise RuntimeError(f"A block has only {shared_limit} bytes of shared memory.")
