"""A k-d tree with no pointers, built by sorting, on any device.

Rows are put in an order in which every aligned run of 2**h leaves is compact. Node 1 is the root, node i has the
children 2i and 2i + 1, and leaf l is node `capacity + l`. The last leaf is filled up with copies of a point, whose
row number is -1, and leaves past it are empty.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust._backend.visits import MIXED_GROUPS, NO_GROUP, Array, Columns

if TYPE_CHECKING:
    from gpuclust._backend.protocol import Backend

LEAF_BITS = 5
LEAF = 1 << LEAF_BITS
"""The rows in a leaf: a warp, or a few vector registers."""


class Tree(NamedTuple):
    points: Array
    """float64, as (coordinate, place)."""
    rows: Array
    """The int32 row number at each place."""
    boxes: Array
    """float64, as (node, low or high, coordinate)."""
    capacity: int


class Marks(NamedTuple):
    """A search's `Columns`, in the tree's order and summed up for each node."""

    groups: Array
    node_groups: Array
    floors: Array | None
    node_floors: Array | None


def build_tree(backend: Backend, points: Array) -> Tree:
    """Index float64 points, given as (coordinate, row)."""
    xp, (d, n) = backend.xp, points.shape
    leaves = -(-n // LEAF)
    height = (leaves - 1).bit_length()
    arranged, rows = xp.empty((d, leaves * LEAF)), xp.arange(leaves * LEAF, dtype=np.int32)
    arranged[:, :n], arranged[:, n:], rows[n:] = points, points[:, -1:], -1
    # One sort makes several levels along one axis. Two turns for each axis keep the cells near to cubes.
    levels = max(1, -(-height // (2 * d)))
    for top in range(height, 0, -levels):

        def sort_nodes(start: int, stop: int, top: int = top) -> None:
            _sort_along_widest(backend, arranged[:, start:stop], rows[start:stop], top)

        backend.each_block(len(rows), LEAF << top, sort_nodes)
    lows, highs = backend.leaf_ranges(arranged)
    corners = [
        _fold(xp, leaf_values.T, 1 << height, empty, combine)
        for leaf_values, empty, combine in ((lows, np.inf, xp.minimum), (highs, -np.inf, xp.maximum))
    ]
    return Tree(arranged, rows, xp.ascontiguousarray(xp.stack(corners, axis=1)), 1 << height)


def _sort_along_widest(backend: Backend, points: Array, rows: Array, height: int) -> None:
    """Sort, in place, each node of the given height along the axis on which it is widest."""
    xp, (d, size) = backend.xp, points.shape
    leaves, place_bits = size // LEAF, (size - 1).bit_length()
    nodes = -(-leaves >> height)
    repeat_last = xp.minimum(xp.arange(nodes << height), leaves - 1)
    lows, highs = (values[:, repeat_last].reshape(d, nodes, -1) for values in backend.leaf_ranges(points))
    leaf = xp.arange(leaves)
    node = leaf >> height
    axis = xp.argmax(highs.max(axis=2) - lows.min(axis=2), axis=0)[node]
    # Offsets from one of the node's own values keep their leading bits, however far it or an outlier lies.
    offsets = points.reshape(d, leaves, LEAF)[axis, leaf]
    offsets -= points[axis, (node << height) * LEAF + LEAF // 2][:, None]
    # A key is the node, then those leading bits in an order-keeping form, then the place within the node.
    keys, low_bits = offsets.view(np.int64), min(height + LEAF_BITS, place_bits)
    keys ^= (keys >> 63) & (2**63 - 1)
    keys >>= place_bits + 1
    keys <<= low_bits
    keys += ((node << (63 - place_bits + low_bits)) + ((leaf * LEAF) & (2**low_bits - 1)))[:, None]
    keys += xp.arange(LEAF)
    order = xp.sort(keys.reshape(-1)).reshape(leaves, LEAF)
    order &= 2**low_bits - 1
    order += ((node << height) * LEAF)[:, None]
    for values in (*points, rows):
        values[...] = xp.take(values, order.reshape(-1))


def _fold(xp: Any, leaf_values: Array, capacity: int, empty: float, combine: Callable[..., Array]) -> Array:
    """Return a value for each node, combining those of its children."""
    nodes = xp.full((2 * capacity, *leaf_values.shape[1:]), empty, dtype=leaf_values.dtype)
    nodes[capacity : capacity + len(leaf_values)] = leaf_values
    while capacity > 1:
        nodes[capacity // 2 : capacity] = combine(
            nodes[capacity : 2 * capacity : 2], nodes[capacity + 1 : 2 * capacity : 2]
        )
        capacity //= 2
    return nodes


def mark_tree(backend: Backend, tree: Tree, columns: Columns) -> Marks:
    """Let a search pass over a whole node: one of a single group, of none, or with every floor too high."""
    xp = backend.xp
    groups = xp.where(tree.rows < 0, np.int32(NO_GROUP), xp.take(columns.groups, tree.rows))
    # As unsigned numbers, negative groups come last.
    first = _fold(xp, backend.leaf_ranges(groups.view(np.uint32))[0], tree.capacity, 2**32 - 1, xp.minimum).view(
        np.int32
    )
    last = _fold(xp, backend.leaf_ranges(groups)[1], tree.capacity, NO_GROUP, xp.maximum)
    node_groups = xp.where(first == last, last, np.int32(MIXED_GROUPS))
    if columns.floors is None:
        return Marks(groups, node_groups, None, None)
    floors = xp.take(columns.floors, tree.rows)
    return Marks(
        groups, node_groups, floors, _fold(xp, backend.leaf_ranges(floors)[0], tree.capacity, np.inf, xp.minimum)
    )
