"""The chart: for each job, the fastest peer's time over ours."""

from collections.abc import Iterable
from pathlib import Path

from .results import Row, ratio, timed_peers

WIN, LOSS = "#2a78b5", "#d1603d"


def draw(rows: Iterable[Row], title: str, path: Path) -> None:
    """Write the chart of `rows`, each of which has a timed peer."""
    from matplotlib.figure import Figure

    bars = {row["name"]: min((ratio(row, peer), peer["name"]) for peer in timed_peers(row)) for row in rows}
    ratios = [value for value, _ in bars.values()]
    figure = Figure(figsize=(9, 1.2 + 0.24 * len(bars)), layout="constrained")
    axes = figure.subplots()
    # Bars start at 1 on a log axis, so that a loss looks as large as the same win.
    axes.barh(list(bars), [r - 1 for r in ratios], left=1, color=[WIN if r >= 1 else LOSS for r in ratios])
    for position, (value, peer) in enumerate(bars.values()):
        axes.text(max(value, 1) * 1.03, position, f"{value:.2f}x {peer}", va="center", fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlim=(min(*ratios, 1) / 1.2, max(*ratios, 1) * 3), ylim=(len(bars) - 0.4, -0.6))
    axes.set(title=title, xlabel="Fastest peer's time over gpuclust's")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
