"""The structs that kernels take by value. The CUDA headers say what each field means."""

from __future__ import annotations

from typing import NamedTuple

from gpuclust._backend.protocol import Array


class Rows(NamedTuple):
    values: Array
    columns: Array | None
    starts: Array | None
    sizes: Array | None
    scales: Array | None
    n: int
    d: int
    rules: Array | None = None
    first_row: int = 0


class Halves(NamedTuple):
    values: Array | None = None
    floors: Array | None = None
    slacks: Array | None = None
    width: int = 0


class Queue(NamedTuple):
    rows: Array
    count: Array


class Verdicts(NamedTuple):
    labels: Array
    margins: Array


class Tree(NamedTuple):
    points: Array
    rows: Array
    boxes: Array
    capacity: int
    d: int
    places: int


class Sums(NamedTuple):
    values: Array
    rounders: Array
    levels: int
    unit: float


class Seeding(NamedTuple):
    weights: Array | None
    closest: Array
    masses: Array
    potential: Array
    candidates: Array
    gains: Array
    flags: Array
    seeds: Array
    trials: int
