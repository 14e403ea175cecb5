"""The stages of an assignment on a GPU (see `assign.cuh`). They are bound once, and never wait for the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gpuclust._backend.cuda.catalogue import METRICS
from gpuclust._backend.cuda.launch import blocks_for, round_up
from gpuclust._backend.cuda.structs import Halves, Queue, Verdicts
from gpuclust._backend.cuda.tensor_tiles import TENSOR_ROWS, TENSOR_THREADS, empty_centres, plan_tiles
from gpuclust._backend.protocol import Array, Assigner

if TYPE_CHECKING:
    from gpuclust._backend.cuda.space import CudaSpace

CANDIDATE_SLOTS = 8
"""As in `assign.cuh`."""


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
        halves = empty_centres(xp, k, d, self._width) if on_tensor_cores else Halves()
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

    def _tensor_stages(self, centres: Halves, awake: Queue, unsettled: Queue, hard: Queue) -> list[Callable[[], None]]:
        """Screen, list the candidates of the rows in doubt, and measure those."""
        space, backend, width = self._space, self._space.backend, self._width
        doubtful, candidates = self._queue(2), backend.xp.empty((space.n, CANDIDATE_SLOTS), dtype=np.int32)
        stages, row_slots, shared = plan_tiles(backend.shared_bytes, centres, width)
        screens = [
            backend.kernel("tensor_screen", width, stages, collects).bind(
                blocks_for(space.n, TENSOR_ROWS), TENSOR_THREADS,
                space.halves, centres, self._k, row_slots, self._frame.floor, queue, self.verdicts, doubtful,
                candidates, shared=shared,
            )
            for collects, queue in ((False, awake), (True, doubtful))
        ]  # fmt: skip
        measure = backend.kernel("measure_candidates", space.kind).bind(
            backend.strided_grid(space.n, 32), 256,
            space.rows, self._centres.rows, self._frame, space.halves.floors,
            doubtful, candidates, self.verdicts, unsettled, hard,
        )  # fmt: skip
        return [*screens, measure]
