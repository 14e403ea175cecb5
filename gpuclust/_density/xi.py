"""Finds clusters as valleys of a reachability plot (Ankerst et al., 1999, section 4.3), on the host.

A valley runs from a steep fall to a steep rise. The predecessor test is Schubert and Gertz's (2018).
"""

from __future__ import annotations

import numpy as np

from gpuclust._backend.cpu.jit import Kernel, inlined

FAR = 5.0
"""A last row this many times farther out than any other of its valley, and above the valley's rim, is no part of it."""


def xi_clusters(
    plot: np.ndarray, predecessor_places: np.ndarray, xi: float, min_samples: int, min_size: int, correct: bool
) -> np.ndarray:
    """Return each cluster's first and last place, inner clusters before those that hold them."""
    plot = np.append(plot, np.inf)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = plot[:-1] / plot[1:]
    falls, found, count = np.empty((len(plot), 2), np.int64), np.empty((0, 2), np.int64), len(plot)
    while count > len(found):
        found = np.empty((count, 2), np.int64)
        arguments = 1 - xi, min_samples, min_size, correct, falls, np.empty(len(plot)), found
        count = _find_valleys(plot, ratios, predecessor_places, *arguments)
    return found[:count].copy()


def leaf_labels(clusters: np.ndarray, n: int) -> np.ndarray:
    """Label, by place, the clusters that overlap no earlier one."""
    labels = np.full(n, -1, np.int64)
    _label_leaves(clusters, labels)
    return labels


@inlined
def _area_end(ratios: np.ndarray, start: int, rises: bool, keep: float, patience: int) -> int:
    """Follow a steep area until the plot turns back, or more than `patience` places in a row are not steep."""
    end = start
    for place in range(start, len(ratios)):
        ratio = ratios[place]
        if ratio <= keep if rises else ratio >= 1 / keep:
            end = place
        elif (ratio > 1 if rises else ratio < 1) or place - end > patience:
            break
    return end


@inlined
def _level_ends(plot: np.ndarray, fall: tuple[int, int], rise: tuple[int, int], keep: float) -> tuple[int, int]:
    """Shorten the higher wall of a valley to about the height of the lower."""
    first, last = fall[0], rise[1]
    rim, beyond = plot[first], plot[last + 1]
    if rim * keep >= beyond:
        while first < fall[1] and plot[first + 1] > beyond:
            first += 1
    elif beyond * keep >= rim:
        while last > rise[0] and plot[last - 1] > rim:
            last -= 1
    return first, last


@inlined
def _before_far_rows(plot: np.ndarray, first: int, last: int, rise_start: int) -> int:
    """The wall that closes the plot is no real row, so a far one just before it must close the valley instead."""
    inner = 0.0
    for place in range(first + 1, last + 1):
        is_far = plot[place] > FAR * inner > 0 and not plot[place] <= plot[first] < np.inf
        if place > rise_start and is_far:
            return place - 1
        inner = max(inner, plot[place])
    return last


@Kernel
def _find_valleys(
    plot: np.ndarray,
    ratios: np.ndarray,
    predecessors: np.ndarray,
    keep: float,
    min_samples: int,
    min_size: int,
    correct: bool,
    falls: np.ndarray,
    peaks: np.ndarray,
    found: np.ndarray,
) -> int:
    """Write as many clusters as fit, and return how many there are. `peaks` holds the highest place since each fall."""
    n_falls, count, place, peak = 0, 0, 0, 0.0
    while place < len(ratios):
        peak = max(peak, plot[place])
        rises = ratios[place] <= keep
        if not (rises or ratios[place] >= 1 / keep):
            place += 1
            continue
        still_open = 0
        for fall in range(n_falls):
            if peak < np.inf and peak <= plot[falls[fall, 0]] * keep:
                falls[still_open, 0], falls[still_open, 1] = falls[fall, 0], falls[fall, 1]
                peaks[still_open] = max(peaks[fall], peak)
                still_open += 1
        n_falls, end = still_open, _area_end(ratios, place, rises, keep, min_samples)
        for fall in range(n_falls - 1 if rises else -1, -1, -1):
            if plot[end + 1] * keep < peaks[fall]:
                continue
            first, last = _level_ends(plot, (falls[fall, 0], falls[fall, 1]), (place, end), keep)
            if end == len(ratios) - 1:
                last = _before_far_rows(plot, first, last, place)
            while correct and last >= place and plot[first] <= plot[last] and not first <= predecessors[last] < last:
                last -= 1
            if last - first + 1 >= min_size and last >= place:
                if count < len(found):
                    found[count, 0], found[count, 1] = first, last
                count += 1
        if not rises:
            falls[n_falls, 0], falls[n_falls, 1], peaks[n_falls] = place, end, 0.0
            n_falls += 1
        place, peak = end + 1, 0.0
    return count


@Kernel
def _label_leaves(clusters: np.ndarray, labels: np.ndarray) -> None:
    """A later cluster never ends before the rise that closed an earlier one, so only its start can overlap."""
    label, taken = 0, -1
    for cluster in range(len(clusters)):
        first, last = clusters[cluster, 0], clusters[cluster, 1]
        if first > taken:
            for place in range(first, last + 1):
                labels[place] = label
            label, taken = label + 1, last
