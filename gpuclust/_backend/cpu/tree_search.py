"""Searches a tree for the rows of another, a leaf of them at a time.

The leaf's rows go across the lanes to test a node's box. At a leaf of the searched tree, that leaf's points go
across the lanes instead, and meet each row that still wants them.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.formulas import optional
from gpuclust._backend.cpu.geometry import geometry, nearest_in_box
from gpuclust._backend.cpu.jit import Kernel, inlined, specialised
from gpuclust._backend.cpu.memory import NOTHING, aligned_empty, load, read, store, write
from gpuclust._backend.cpu.vectors import bits, highest_bit, lane, lowest_bit, splat
from gpuclust._backend.cpu.visitors import VISITORS, outside_group
from gpuclust._backend.tree import LEAF, Tree, mark_tree
from gpuclust._backend.visits import NO_GROUP, Columns, Visit

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace

STACK = 64
"""A walk keeps at most one waiting node for each level."""

PAUSE = 2**18
"""After this many nodes a kernel returns at the next leaf of rows, so that Ctrl-C is seen."""

LIMITS, SUMS, MEASURED = 0, LEAF, 2 * LEAF
"""Where the scratch holds each row's limit, the widest sum within it, and the sums to one leaf."""


@inlined
def _box_gap(boxes: np.ndarray, node: int, own_boxes: np.ndarray, own: int) -> float:
    """Return how far a node is from the middle of a leaf of rows, to choose which child to walk first."""
    d, gap = boxes.shape[2], 0.0
    for c in range(d):
        middle = splat(0.5 * (read(own_boxes, 2 * own * d + c) + read(own_boxes, (2 * own + 1) * d + c)), 1)
        step = lane(middle - nearest_in_box(middle, boxes, node, c), 0)
        gap += step * step
    return gap


@functools.cache
def _walk_kernel(formula: str, kind: type) -> Kernel:
    step, finish, is_exact, reference, widest_sum, leaf_sums = geometry(formula)
    limit, group, meet, resolve, once_per_group = VISITORS[kind]

    def renew_row(visit: Visit, i: int, q: int, d: int, p: float, floats: np.ndarray, own_groups: np.ndarray) -> None:
        within = limit(visit, i) if i >= 0 else -1.0
        if within != read(floats, LIMITS + q):
            write(floats, LIMITS + q, within)
            write(floats, SUMS + q, lane(widest_sum(splat(within, 1), d, p), 0) if within >= 0 else -1.0)
        write(own_groups, q, group(visit, i) if within >= 0 else NO_GROUP)

    renew = specialised(renew_row, f"{formula}_{kind.__name__}")

    def walk(
        visit: Visit,
        X: np.ndarray,
        x_sizes: np.ndarray,
        own: Tree,
        Y: np.ndarray,
        y_sizes: np.ndarray,
        tree: Tree,
        p: float,
        groups: np.ndarray,
        node_groups: np.ndarray,
        floors: np.ndarray,
        node_floors: np.ndarray,
        heights: tuple[int, int],
        start: int,
        stop: int,
        floats: np.ndarray,
        own_groups: np.ndarray,
        stack: np.ndarray,
    ) -> int:
        """Search for the leaves of rows from `start` on, and return the first that is left to do."""
        (d, stride), visited = own.points.shape, 0
        for packet in range(start, stop):
            if visited > PAUSE:
                return packet
            store(floats, LIMITS, splat(np.nan, LEAF))
            for q in range(LEAF):
                renew(visit, int(read(own.rows, packet * LEAF + q)), q, d, p, floats, own_groups)
            node = 1 if heights[1] < 0 else (tree.capacity + packet) >> heights[1]
            # With heights, only leaves before the row's own node of the lower height are searched.
            end = (
                tree.capacity
                if heights[1] < 0
                else packet + 1
                if heights[0] < 0
                else packet >> heights[0] << heights[0]
            )
            write(stack, 0, node)
            waiting = 1
            while waiting:
                waiting, visited = waiting - 1, visited + 1
                node = read(stack, waiting)
                number = int(read(node_groups, node))
                leaf = (node << (highest_bit(tree.capacity) - highest_bit(node))) - tree.capacity
                if number == NO_GROUP or leaf >= end:
                    continue
                keen = bits(load(floats, LIMITS, LEAF) >= (read(node_floors, node) if floors.size else 0.0))
                if number >= 0:
                    keen &= bits(load(own_groups, 0, LEAF) != resolve(visit, number))
                if not keen:
                    continue
                sums = splat(0.0, LEAF)
                for c in range(d):
                    values = load(own.points, c * stride + packet * LEAF, LEAF)
                    sums = step(sums, values, nearest_in_box(values, tree.boxes, node, c), p)
                keen &= bits(sums <= load(floats, SUMS, LEAF))
                if keen and node < tree.capacity:
                    left = _box_gap(tree.boxes, 2 * node, own.boxes, own.capacity + packet)
                    right = _box_gap(tree.boxes, 2 * node + 1, own.boxes, own.capacity + packet)
                    write(stack, waiting, 2 * node + (left <= right))
                    write(stack, waiting + 1, 2 * node + 1 - (left <= right))
                    waiting += 2
                    continue
                while keen:
                    q, keen = lowest_bit(keen), keen & (keen - 1)
                    sums = leaf_sums(own.points, packet * LEAF + q, tree.points, leaf, p)
                    close = bits(sums <= read(floats, SUMS + q))
                    close &= outside_group(load(groups, leaf * LEAF, LEAF), read(own_groups, q))
                    if floors.size:
                        close &= bits(load(floors, leaf * LEAF, LEAF) <= read(floats, LIMITS + q))
                    if heights[1] >= 0 and leaf == packet:
                        close &= (1 << q) - 1
                    if not close:
                        continue
                    store(floats, MEASURED, sums)
                    i = int(read(own.rows, packet * LEAF + q))
                    while close:
                        at, close = lowest_bit(close), close & (close - 1)
                        j = int(read(tree.rows, leaf * LEAF + at))
                        if is_exact:
                            distance = lane(finish(load(floats, MEASURED + at, 1), 1.0, 1.0, d, p), 0)
                        else:
                            distance = reference(X, i, optional(x_sizes, i), Y, j, optional(y_sizes, j), p)
                        distance = max(distance, read(floors, leaf * LEAF + at)) if floors.size else distance
                        if distance <= limit(visit, i):
                            meet(visit, i, j, distance)
                            if once_per_group:
                                close &= bits(load(groups, leaf * LEAF, LEAF) != read(groups, leaf * LEAF + at))
                        elif limit(visit, i) < 0:
                            break
                    renew(visit, i, q, d, p, floats, own_groups)
        return stop

    return Kernel(walk, f"{formula} {kind.__name__}")


def search_tree(space: CpuSpace, other: CpuSpace, visit: Visit, columns: Columns) -> None:
    """Offer a visit its pairs. One thread sees all of a row's."""
    own, tree = space.tree, other.tree
    marks = [NOTHING if mark is None else mark for mark in mark_tree(space.backend, tree, columns)]
    kind: type = type(visit)
    kernel = _walk_kernel(space.metric.formula, kind)
    arguments = visit, space.matrix, space.sizes, own, other.matrix, other.sizes, tree, space.metric.p, *marks

    def search(start: int, stop: int, scratch: tuple[np.ndarray, ...]) -> range:
        return range(kernel(*arguments, columns.heights or (-1, -1), start, stop, *scratch), stop)

    def new_scratch() -> tuple[np.ndarray, ...]:
        return aligned_empty(3 * LEAF, np.float64), np.empty(LEAF, np.int32), np.empty(STACK, np.int64)

    # What a pause leaves goes back to the pool, since only there does a helper thread learn of Ctrl-C.
    chunks = pool.split(len(own.rows) // LEAF, LEAF * 20 * 2 ** min(len(own.points), 8))
    while chunks:
        chunks = [left for left in pool.run(chunks, search, new_scratch) if left]
