"""Greedy k-means++ on dense rows. The screen finds the few rows that a candidate can bring nearer."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.formulas import optional, squared_gap
from gpuclust._backend.cpu.jit import Kernel
from gpuclust._backend.cpu.memory import NOTHING, aligned_empty, load, prefetch_row, read, store, write
from gpuclust._backend.cpu.screen import (
    FLOOR,
    LANES,
    fill_panel,
    four_scores,
    panel_header,
    screen_cycles,
)
from gpuclust._backend.cpu.vectors import bits, convert, lane_numbers, low_bits, lowest_bit, minimum, total
from gpuclust._backend.protocol import GAIN_TIE, Seeder

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace


class DenseSeeder(Seeder):
    """Rows go in groups of `LANES`: a group has one mass, and for each candidate one word that flags its rows."""

    def __init__(self, space: CpuSpace, first: int, weights: np.ndarray | None, fractions: np.ndarray) -> None:
        groups, trials = -(-space.n // LANES), fractions.shape[1]
        self._space, self._fractions = space, fractions
        self.seeds = np.full(len(fractions) + 1, first, np.int64)
        self._weights = NOTHING
        if weights is not None:
            self._weights = np.zeros(groups * LANES)
            self._weights[: space.n] = weights
        self._closest = np.zeros(groups * LANES)
        self._closest[: space.n] = np.inf
        self._masses = np.empty(groups)
        self._flags = np.full((trials, groups), -1, np.int64)
        self._chunks = pool.split(groups, LANES * (4 + space.d / 4 + trials * screen_cycles(space.d)))
        # Every step reads every row, so they are transposed once.
        records = space.records
        self._panels = panels = aligned_empty(groups * LANES * records.shape[1], np.int32).reshape(groups, -1)
        pool.run(
            self._chunks,
            lambda start, stop, numbers: _transpose(records, start, stop, numbers, panels),
            lambda: np.empty(LANES, np.int32),
        )
        self._commit(first, 0)

    def add_seed(self, step: int) -> None:
        space, records = self._space, self._space.records
        candidates = np.empty(self._fractions.shape[1], np.int64)
        cumulative = np.cumsum(self._masses)
        potential = cumulative[-1]
        if potential == 0:
            return
        targets = self._fractions[step - 1] * potential
        groups = np.searchsorted(cumulative, targets, side="right")
        _draw(
            self._closest,
            self._weights,
            groups,
            targets - np.where(groups, cumulative[groups - 1], 0),
            candidates,
        )
        chosen = records[candidates]

        def gains(start: int, stop: int, _: object) -> np.ndarray:
            out = np.zeros(len(candidates))
            _gains(
                space.matrix, space.scales, self._panels, space.frame.scale, space.frame.floor, self._weights,
                self._closest, candidates, chosen, start, stop, self._flags, out,
            )  # fmt: skip
            return out

        gain = sum(pool.run(self._chunks, gains), np.zeros(len(candidates)))
        best = int((gain >= gain.max() - GAIN_TIE * potential).argmax())
        self.seeds[step] = candidates[best]
        self._commit(int(candidates[best]), best, 1 / step)

    def _commit(self, seed: int, trial: int, share: float = 1.0) -> None:
        space, flags = self._space, self._flags[trial]
        pool.run(
            pool.split(len(flags), 10 + LANES * share * (60 + space.d)),
            lambda start, stop, _: _commit(
                space.matrix,
                space.scales,
                self._weights,
                seed,
                flags,
                start,
                stop,
                self._closest,
                self._masses,
            ),
        )


@Kernel
def _draw(closest: np.ndarray, weights: np.ndarray, groups: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """Find the row of each group at which the running mass passes a target; it is never one of no mass."""
    for trial in range(len(groups)):
        running = 0.0
        for i in range(read(groups, trial) * LANES, (read(groups, trial) + 1) * LANES):
            mass = read(closest, i) * optional(weights, i)
            if mass > 0 and running <= max(read(targets, trial), 0.0):
                write(out, trial, i)
            running += mass


@Kernel
def _transpose(records: np.ndarray, start: int, stop: int, numbers: np.ndarray, panels: np.ndarray) -> None:
    for group in range(start, stop):
        store(numbers, 0, minimum(lane_numbers(LANES) + group * LANES, len(records) - 1))
        fill_panel(panels[group], records, numbers, 0)


@Kernel
def _gains(
    X: np.ndarray,
    scales: np.ndarray,
    panels: np.ndarray,
    scale: float,
    floor: float,
    weights: np.ndarray,
    closest: np.ndarray,
    candidates: np.ndarray,
    chosen: np.ndarray,
    start: int,
    stop: int,
    flags: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Add up how much each candidate would lower the potential, and flag the rows that it would take.

    A group is measured one turn after it is screened, by when its flagged rows have been fetched.
    """
    (n, d), trials, n_groups = X.shape, len(candidates), flags.shape[1]
    for group in range(start, stop + 1):
        first, wanted = group * LANES, 0
        if group < stop:
            panel = panels[group]
            for r in range(first + LANES, first + 2 * LANES if d > 8 else 0):
                prefetch_row(panels, r, chosen.shape[1])
            limit = convert(load(closest, first, LANES) * (scale * scale) + floor * floor, np.float32)
            for t in range(0, trials, 4):
                s0, s1, s2, s3 = four_scores(panel, chosen, d, t, trials)
                for trial in range(t, min(t + 4, trials)):
                    close = low_bits(n - first, LANES) & ~bits(s0 + panel_header(panel, FLOOR) > limit)
                    write(flags, trial * n_groups + group, close)
                    s0, s1, s2, wanted = s1, s2, s3, wanted | close
        while wanted:
            prefetch_row(X, first + lowest_bit(wanted), d)
            wanted &= wanted - 1
        for trial in range(trials if group > start else 0):
            seed, close, gain = read(candidates, trial), read(flags, trial * n_groups + group - 1), 0.0
            while close:
                i = first - LANES + lowest_bit(close)
                distance = squared_gap(X, i, optional(scales, i), X, seed, optional(scales, seed))
                gain += max(read(closest, i) - distance, 0.0) * optional(weights, i)
                close &= close - 1
            write(gains, trial, read(gains, trial) + gain)


@Kernel
def _commit(
    X: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    seed: int,
    flags: np.ndarray,
    start: int,
    stop: int,
    closest: np.ndarray,
    masses: np.ndarray,
) -> None:
    """Bring the flagged rows nearer, and renew the masses of their groups."""
    n, d = X.shape
    for group in range(start, stop):
        ahead = read(flags, min(group + 4, stop - 1))
        while ahead:
            prefetch_row(X, (group + 4) * LANES + lowest_bit(ahead), d)
            ahead &= ahead - 1
        first = group * LANES
        close = read(flags, group) & low_bits(n - first, LANES)
        if not close:
            continue
        while close:
            i = first + lowest_bit(close)
            distance = squared_gap(X, i, optional(scales, i), X, seed, optional(scales, seed))
            write(closest, i, min(distance, read(closest, i)))
            close &= close - 1
        values = load(closest, first, LANES)
        write(masses, group, total(values * load(weights, first, LANES) if weights.size else values))
