"""The OPTICS ordering on the CPU (see `Space.traverse`). It is sequential, and a row that is taken counts as -1."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuclust._backend.cpu.formulas import optional
from gpuclust._backend.cpu.geometry import geometry, nearest_in_box
from gpuclust._backend.cpu.heaps import precedes
from gpuclust._backend.cpu.jit import Kernel, inlined
from gpuclust._backend.cpu.memory import load, read, store, write
from gpuclust._backend.cpu.tiles import Tiles
from gpuclust._backend.cpu.tree_search import PAUSE, STACK
from gpuclust._backend.cpu.vectors import bits, greatest, highest_bit, lowest_bit, maximum, minimum, splat, where
from gpuclust._backend.space import Traversal
from gpuclust._backend.tree import LEAF, Tree
from gpuclust._backend.visits import NOBODY

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace


class _Frontier(NamedTuple):
    """The waiting rows' reachability by place, and for each node its greatest, its least, and whose that is."""

    reach: np.ndarray
    predecessors: np.ndarray
    most: np.ndarray
    least: np.ndarray
    first_row: np.ndarray
    first_place: np.ndarray


@inlined
def _summarise_leaf(frontier: _Frontier, tree: Tree, leaf: int) -> None:
    node, reach = tree.capacity + leaf, load(frontier.reach, leaf * LEAF, LEAF)
    least = -greatest(0.0 - where(reach < 0.0, np.inf, reach))
    row, place, tied = NOBODY, 0, bits(reach <= least) & ~bits(reach < 0.0)
    while tied:
        at, tied = leaf * LEAF + lowest_bit(tied), tied & (tied - 1)
        row, place = min(row, read(tree.rows, at)), at if read(tree.rows, at) < row else place
    write(frontier.most, node, greatest(reach))
    write(frontier.least, node, least)
    write(frontier.first_row, node, row)
    write(frontier.first_place, node, place)


@inlined
def _summarise_children(frontier: _Frontier, node: int) -> None:
    left, right = 2 * node, 2 * node + 1
    least, rows = frontier.least, frontier.first_row
    winner = left + precedes(read(least, right), read(rows, right), read(least, left), read(rows, left))
    write(frontier.most, node, max(read(frontier.most, left), read(frontier.most, right)))
    write(least, node, read(least, winner))
    write(rows, node, read(rows, winner))
    write(frontier.first_place, node, read(frontier.first_place, winner))


@inlined
def _are_copies(X: np.ndarray, i: int, j: int) -> bool:
    d, c = X.shape[1], 0
    while c < d and read(X, i * d + c) == read(X, j * d + c):
        c += 1
    return c == d


@functools.cache
def _tree_kernel(formula: str) -> Kernel:
    step, finish, is_exact, reference, widest_sum, leaf_sums = geometry(formula)

    def take_rows(
        X: np.ndarray,
        sizes: np.ndarray,
        tree: Tree,
        p: float,
        floors: np.ndarray,
        radius: float,
        frontier: _Frontier,
        stack: np.ndarray,
        done: int,
        out: Traversal,
    ) -> int:
        """Take rows until the work calls for a pause, and return how many have been taken in all."""
        (d, stride), visited = tree.points.shape, 0
        for node in range(tree.capacity + stride // LEAF - 1 if done == 0 else 0, 0, -1):
            if node < tree.capacity:
                _summarise_children(frontier, node)
            else:
                _summarise_leaf(frontier, tree, node - tree.capacity)
        while done < len(floors) and visited < PAUSE:
            i, place = int(read(frontier.first_row, 1)), read(frontier.first_place, 1)
            write(out.ordering, done, i)
            write(out.reachability, i, read(frontier.reach, place))
            write(out.predecessors, i, read(frontier.predecessors, place))
            write(frontier.reach, place, -1.0)
            floor, last = read(floors, i), int(read(out.ordering, max(done - 1, 0)))
            # A copy of the last row can lower nothing, but no bound would show that: its distances all tie.
            if done and floor >= read(floors, last) and _are_copies(X, i, last):
                floor = np.inf
            done, home = done + 1, tree.capacity + place // LEAF
            # The row's own ancestors are always entered, to be summed up afresh. A negative entry is such a task.
            write(stack, 0, 1)
            waiting = 1
            while waiting:
                waiting, visited = waiting - 1, visited + 1
                node = read(stack, waiting)
                if node < 0:
                    _summarise_children(frontier, -node)
                    continue
                is_ancestor = node == home >> (highest_bit(home) - highest_bit(node))
                if not is_ancestor:
                    if not floor < read(frontier.most, node):
                        continue
                    gap = splat(0.0, 1)
                    for c in range(d):
                        value = splat(read(tree.points, c * stride + place), 1)
                        gap = step(gap, value, nearest_in_box(value, tree.boxes, node, c), p)
                    if not bits(gap <= widest_sum(splat(min(read(frontier.most, node), radius), 1), d, p)):
                        continue
                if node < tree.capacity:
                    write(stack, waiting, -node)
                    write(stack, waiting + 1, 2 * node)
                    write(stack, waiting + 2, 2 * node + 1)
                    waiting += 3
                    continue
                leaf = node - tree.capacity
                reach, sums = (
                    load(frontier.reach, leaf * LEAF, LEAF),
                    leaf_sums(tree.points, place, tree.points, leaf, p),
                )
                close = bits(reach > floor) & bits(sums <= widest_sum(minimum(reach, radius), d, p))
                if is_exact and close:
                    distances = finish(sums, 1.0, 1.0, d, p)
                    offered = where(distances <= radius, maximum(distances, floor), np.inf)
                    store(frontier.reach, leaf * LEAF, minimum(offered, reach))
                    before = load(frontier.predecessors, leaf * LEAF, LEAF)
                    store(frontier.predecessors, leaf * LEAF, where(offered < reach, i, before))
                left = 0 if is_exact else close
                while left:
                    at, left = leaf * LEAF + lowest_bit(left), left & (left - 1)
                    j = int(read(tree.rows, at))
                    distance = reference(X, i, optional(sizes, i), X, j, optional(sizes, j), p)
                    if distance <= radius and max(distance, floor) < read(frontier.reach, at):
                        write(frontier.reach, at, max(distance, floor))
                        write(frontier.predecessors, at, i)
                if close or is_ancestor:
                    _summarise_leaf(frontier, tree, leaf)
        return done

    return Kernel(take_rows, formula)


def _new_traversal(n: int) -> Traversal:
    return Traversal(np.empty(n, np.int32), np.full(n, np.inf), np.full(n, -1, np.int32))


def traverse_tree(space: CpuSpace, floors: np.ndarray, radius: float, advance: Callable[[int], None]) -> Traversal:
    """Pass over each node in which the row just taken can lower no reachability."""
    tree, out, done = space.tree, _new_traversal(space.n), 0
    nodes = 2 * tree.capacity
    frontier = _Frontier(
        np.where(tree.rows < 0, -1.0, np.inf),
        np.full(len(tree.rows), -1, np.int32),
        np.full(nodes, -1.0),
        np.full(nodes, np.inf),
        np.full(nodes, NOBODY, np.int64),
        np.zeros(nodes, np.int64),
    )
    kernel, stack = _tree_kernel(space.metric.formula), np.empty(2 * STACK, np.int64)
    while done < space.n:
        before, done = (
            done,
            kernel(space.matrix, space.sizes, tree, space.metric.p, floors, radius, frontier, stack, done, out),
        )
        advance(done - before)
    return out


def traverse_tiles(tiles: Tiles, floors: np.ndarray, radius: float, advance: Callable[[int], None]) -> Traversal:
    """Measure each row that is taken against all rows."""
    n = len(floors)
    out, reach, line, i = _new_traversal(n), np.full(n, np.inf), np.zeros((1, n)), 0
    for step in range(n):
        out.ordering[step], out.reachability[i], reach[i] = i, reach[i], -1
        if floors[i] < np.inf:
            limit = np.array([min(radius, max(reach.max(), 0))])
            tiles.fill_within(out.ordering[step : step + 1], range(n), limit, line)
        i = _relax(line, i, floors[i], radius, reach, out.predecessors)
        advance(1)
    return out


@Kernel
def _relax(
    distances: np.ndarray, i: int, floor: float, radius: float, reach: np.ndarray, predecessors: np.ndarray
) -> int:
    """Lower the waiting rows' reachability from row i, and return the next to take."""
    following, least = -1, np.inf
    for j in range(len(reach)):
        offered = max(read(distances, j), floor)
        if read(distances, j) <= radius and offered < read(reach, j):
            write(reach, j, offered)
            write(predecessors, j, i)
        if read(reach, j) >= 0 and (read(reach, j) < least or following < 0):
            following, least = j, read(reach, j)
    return following
