"""The assignment of dense rows, through the int16 screen."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.assign import SAFETY, BoundedAssigner
from gpuclust._backend.cpu.dense_tiles import DenseTiles, pair_kernel
from gpuclust._backend.cpu.jit import Kernel, inlined
from gpuclust._backend.cpu.memory import aligned_empty, load, prefetch, read, store, write
from gpuclust._backend.cpu.screen import (
    FLOOR,
    HEADER,
    LANES,
    SLACK,
    fill_panel,
    four_scores,
    header,
    new_panel,
    pack_records,
    panel_header,
    screen_cycles,
)
from gpuclust._backend.cpu.vectors import (
    bits,
    count_bits,
    low_bits,
    lowest_bit,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace


class _Scratch(NamedTuple):
    """One thread's working memory."""

    awake: np.ndarray
    panel: np.ndarray
    scores: np.ndarray
    lanes: np.ndarray
    pair_rows: np.ndarray
    pair_centres: np.ndarray
    pair_distances: np.ndarray
    best: np.ndarray


class DenseAssigner(BoundedAssigner):
    """Accepts a row whose two best bounds lie apart. For another, it measures the centres that might win."""

    def __init__(self, space: CpuSpace, k: int) -> None:
        super().__init__(space, k)
        self._records = space.records
        self._chunks = pool.split(space.n, 8 + space.d / 4 + k * screen_cycles(space.d), LANES)
        # With more candidates a row than this, a full search of exact tiles is the cheaper.
        self._most_candidates = max(4, int(k * (DenseTiles.cycles(space) + 4) / (12 + 2 * space.d)))
        rows, pairs = len(self._chunks[0]) + LANES, len(self._chunks[0]) * min(k, self._most_candidates)
        self._scratch = pool.Stock(
            lambda: _Scratch(
                np.empty(rows, np.int32),
                new_panel(space.d),
                aligned_empty(k * LANES, np.float32),
                aligned_empty(2 * LANES, np.float32),
                np.empty(pairs, np.int32),
                np.empty(pairs, np.int32),
                np.empty(pairs),
                np.empty(rows),
            )
        )

    def _settle(self, centres: CpuSpace) -> list[np.ndarray]:
        space, frame = self.space, self.space.frame
        records = pack_records(centres.matrix, centres.scales, frame)
        measure = pair_kernel(space.metric.formula)

        def settle(start: int, stop: int, own: _Scratch) -> np.ndarray:
            n_awake = self._wake(start, stop, own.awake)
            n_pairs, n_hard = _screen(
                self._records, records, space.d, frame.floor, self._most_candidates, n_awake,
                *own[:6], self.labels, self.margins,
            )  # fmt: skip
            if n_pairs:
                pairs = own.pair_rows, own.pair_centres, n_pairs, own.pair_distances
                measure(space.matrix, space.sizes, centres.matrix, centres.sizes, 2.0, *pairs)
                units = space.metric.is_angular, frame.scale, frame.floor
                _decide(*pairs, *units, start, own.best, self.labels, self.margins)
            return own.awake[:n_hard].copy()

        return pool.run(self._chunks, settle, self._scratch.lend())


@Kernel
def _screen(
    records: np.ndarray,
    centres: np.ndarray,
    d: int,
    floor: float,
    most_candidates: int,
    n_awake: int,
    awake: np.ndarray,
    panel: np.ndarray,
    scores: np.ndarray,
    lanes: np.ndarray,
    pair_rows: np.ndarray,
    pair_centres: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
) -> Any:
    """Label the awake rows, and list the (row, centre) pairs of those in doubt.

    A row in doubt is left with, in place of its margin, a distance that every unlisted centre exceeds. Rows with
    too many candidates move to the front of `awake`. Returns the counts of pairs and of those hard rows.
    """
    k, width, n_pairs, n_hard = len(centres), records.shape[1], 0, 0
    for r in range(n_awake, n_awake + LANES if n_awake else 0):
        write(awake, r, read(awake, n_awake - 1))
    for first in range(0, n_awake, LANES):
        fill_panel(panel, records, awake, first)
        for r in range(first + LANES, min(first + 2 * LANES, n_awake) if width > 8 else 0):
            for word in range(0, min(width, 80), 16):
                prefetch(records, read(awake, r) * width + word)
        best = second = splat(np.float32(np.inf), LANES)
        winner = splat(np.int32(0), LANES)
        for j in range(0, k, 4):
            s0, s1, s2, s3 = four_scores(panel, centres, d, j, k)
            for centre in range(j, min(j + 4, k)):
                store(scores, centre * LANES, s0)
                winner = where(s0 < best, centre, winner)
                best, second = minimum(s0, best), minimum(maximum(s0, best), second)
                s0, s1, s2 = s1, s2, s3
        count = min(LANES, n_awake - first)
        store(panel, HEADER * LANES, winner)
        for r in range(LANES):
            label = read(panel, HEADER * LANES + r)
            write(labels, read(awake, first + r), label)
            write(lanes, LANES + r, header(centres, label, SLACK))
        own_floor = panel_header(panel, FLOOR)
        slack = load(lanes, LANES, LANES) + panel_header(panel, SLACK)
        reach = sqrt(maximum(0.0, best + own_floor + slack * 2.0)) * (1 + SAFETY) + floor
        margin = sqrt(maximum(0.0, second + own_floor)) * (1 - SAFETY) - reach
        store(lanes, 0, where(margin > 0.0, margin, reach))
        for r in range(count):
            write(margins, read(awake, first + r), read(lanes, r))
        doubtful = low_bits(count) & ~bits(margin > 0.0)
        if doubtful:
            store(lanes, 0, reach * reach * (1 + SAFETY) - own_floor)
            n_pairs, n_hard = _list_candidates(
                scores,
                lanes,
                k,
                doubtful,
                most_candidates,
                awake,
                first,
                pair_rows,
                pair_centres,
                n_pairs,
                n_hard,
            )
    return n_pairs, n_hard


@inlined
def _list_candidates(
    scores: np.ndarray,
    limits: np.ndarray,
    k: int,
    doubtful: int,
    most: int,
    awake: np.ndarray,
    first: int,
    pair_rows: np.ndarray,
    pair_centres: np.ndarray,
    n_pairs: int,
    n_hard: int,
) -> tuple[int, int]:
    """Scan the scores once for all of a panel's doubtful rows. A NaN limit admits every centre."""
    limit, start, room = load(limits, 0, LANES), n_pairs, n_pairs + count_bits(doubtful) * most
    for centre in range(k):
        close = doubtful & ~bits(load(scores, centre * LANES, LANES) > limit)
        if n_pairs + count_bits(close) > room:
            while doubtful:
                write(awake, n_hard, read(awake, first + lowest_bit(doubtful)))
                n_hard, doubtful = n_hard + 1, doubtful & (doubtful - 1)
            return start, n_hard
        while close:
            write(pair_rows, n_pairs, read(awake, first + lowest_bit(close)))
            write(pair_centres, n_pairs, centre)
            n_pairs, close = n_pairs + 1, close & (close - 1)
    return n_pairs, n_hard


@Kernel
def _decide(
    rows: np.ndarray,
    centres: np.ndarray,
    count: int,
    distances: np.ndarray,
    is_angular: bool,
    scale: float,
    floor: float,
    first_row: int,
    best: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
) -> None:
    """Give each listed row the first of its nearest candidates, and the margin that the others leave it."""
    for pair in range(count):
        write(best, read(rows, pair) - first_row, np.inf)
    for pair in range(count):
        row = read(rows, pair)
        if read(distances, pair) < read(best, row - first_row):
            write(best, row - first_row, read(distances, pair))
            write(labels, row, read(centres, pair))
    for pair in range(count):
        distance = read(distances, pair)
        write(distances, pair, (np.sqrt(2 * distance) if is_angular else distance) * scale)
        row = read(rows, pair)
        if read(centres, pair) != read(labels, row):
            write(margins, row, min(read(margins, row), read(distances, pair)))
    for pair in range(count):
        row = read(rows, pair)
        if read(centres, pair) == read(labels, row):
            write(
                margins,
                row,
                read(margins, row) * (1 - SAFETY) - read(distances, pair) * (1 + SAFETY) - 2 * floor,
            )
