"""Rows of results as Markdown tables and as lines for the terminal."""

from collections.abc import Iterable, Sequence

from .results import Row, iteration_share, ratio, timed_peers

GROWTH_LIMIT = 15  # Ten times the rows may cost this factor: a little over 10, since caches stop helping.
MEMORY_FLOOR = 4e6  # Peaks below this are the allocator's noise.
COLUMNS = ("Job", "Library", "Time", "Ratio", "Extra memory", "Target", "Answer")


def _seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.9995 else f"{value * 1e3:.3g} ms"


def _megabytes(value: float | None) -> str:
    return "" if value is None else f"{value / 1e6:,.0f} MB"


def _verdict(target: str, met: bool) -> str:
    return f"{target} {'met' if met else '**missed**'}"


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    escaped = ([cell.replace("|", "\\|") for cell in cells] for cells in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *escaped))


def _title(row: Row) -> str:
    return row["name"] if row["scale"] == 1 else f"{row['name']} (rows x {row['scale']:g})"


def _answer(entry: Row, ours: Row) -> str:
    notes = [f"{entry['wrong']:,} of {entry['checked']:,} wrong"] if entry["wrong"] else []
    if entry["iterations"] is not None:
        notes.append(f"{entry['iterations']} iterations")
    if entry["objective"] is not None and ours["objective"]:
        excess = (entry["objective"] - ours["objective"]) / abs(ours["objective"])
        notes += [f"objective {excess:+.2%}"] if abs(excess) >= 5e-5 else []
    return ", ".join(notes)


def _our_cells(row: Row) -> list[str]:
    ours = row["ours"]
    if "error" in ours:
        return [ours["name"], "", "", "", "", f"**FAILED**: {ours['error']}"]
    targets = [
        _verdict(f"under {show(row[limit])}", ours[figure] <= row[limit])
        for figure, limit, show in (("seconds", "max_seconds", _seconds), ("bytes", "max_bytes", _megabytes))
        if row[limit] is not None and ours[figure] is not None
    ]
    time, memory = _seconds(ours["seconds"]), _megabytes(ours["bytes"])
    return [ours["name"], time, "", memory, ", ".join(targets), _answer(ours, ours)]


def _peer_cells(row: Row, peer: Row) -> list[str]:
    target = "" if peer["target"] is None else f"{peer['target']:g}x"
    if "error" in peer:
        return [peer["name"], "", "", "", target and f"{target} not measured", peer["error"]]
    value = ratio(row, peer)
    shown = f"{value:.2f}x" + (" (scaled)" if iteration_share(row, peer) < 1 else "")
    return [
        peer["name"],
        _seconds(peer["seconds"]),
        f"**{shown} loss**" if value < 1 and peer in timed_peers(row) else shown,
        _megabytes(peer["bytes"]),
        target and _verdict(target, value >= peer["target"]),
        _answer(peer, row["ours"]),
    ]


def _cells(row: Row) -> list[list[str]]:
    return [_our_cells(row), *(_peer_cells(row, peer) for peer in row["peers"])]


def terminal_lines(row: Row) -> str:
    lines = ["  {:<14}{:>9}  {:<20}{:>9}  {:<22}  {}".format(*cells).rstrip() for cells in _cells(row)]
    return "\n".join([_title(row), *lines]).replace("**", "")


def tally(rows: Iterable[Row]) -> str:
    """Count the targets met and the losses."""
    rows = list(rows)
    verdicts = [cells[4] for row in rows for cells in _cells(row)]
    targets = " ".join([*verdicts, growth({row["name"]: row for row in rows})])
    met, missed, unknown = (targets.count(word) for word in (" met", "missed", "not measured"))
    losses = sum(any(ratio(row, peer) < 1 for peer in timed_peers(row)) for row in rows)
    failed = sum("error" in row["ours"] for row in rows)
    return (
        f"Targets: {met} met, {missed} missed, {unknown} not measured. "
        f"Jobs: {len(rows)}, of which {losses} have a faster peer and {failed} failed."
    )


def machines(rows: Iterable[Row]) -> str:
    """Describe each machine. A file holds several when a filtered run was made on another one."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["environment"]["hardware"], []).append(row)
    paragraphs = []
    for rank, (hardware, group) in enumerate(sorted(groups.items(), key=lambda item: -len(item[1]))):
        software, blas = (
            "; ".join(sorted({item for row in group for item in row["environment"][key]}, key=str.lower))
            for key in ("software", "blas")
        )
        scope = f" (only {', '.join(row['name'] for row in group)})" if rank else ""
        paragraphs.append(f"- Hardware{scope}: {hardware}\n- Software: {software}\n- BLAS: {blas}")
    return "\n".join(paragraphs)


def comparison(rows: Iterable[Row]) -> str:
    lines = [["" if i else _title(row), *cells] for row in rows for i, cells in enumerate(_cells(row))]
    return _table(COLUMNS, lines)


def growth(rows: dict[str, Row]) -> str:
    """Tabulate what ten times the rows cost, or return nothing if no such pair was measured."""
    passed = {name: row for name, row in rows.items() if "error" not in row["ours"]}
    lines = []
    for row in passed.values():
        if row["tenth"] not in passed:
            continue
        small, large = passed[row["tenth"]]["ours"], row["ours"]
        time = large["seconds"] / small["seconds"]
        memory = max(large["bytes"] or 0, MEMORY_FLOOR) / max(small["bytes"] or 0, MEMORY_FLOOR)
        lines.append(
            [
                _title(row),
                f"{_seconds(small['seconds'])} to {_seconds(large['seconds'])} ({time:.1f}x)",
                "" if large["bytes"] is None else " to ".join(_megabytes(r["bytes"]) for r in (small, large)),
                _verdict(f"under {GROWTH_LIMIT}x", max(time, memory) <= GROWTH_LIMIT),
            ]
        )
    return _table(("Ten times the rows", "Time", "Extra memory", "Target"), lines) if lines else ""


def cpu_targets(native: dict[str, Row], others: dict[str, dict[str, Row]]) -> str:
    """Tabulate our time for each instruction set beside the native one."""

    def cell(row: Row | None) -> str:
        if row is None:
            return ""
        return "**FAILED**" if "error" in row["ours"] else _seconds(row["ours"]["seconds"])

    titles = {name: _title(row) for rows in others.values() for name, row in rows.items()}
    columns = [native, *others.values()]
    lines = [[title, *(cell(rows.get(name)) for rows in columns)] for name, title in titles.items()]
    return _table(("Job", "native", *others), lines) if lines else ""
