"""Stored results: one JSON file for each device or CPU target, with one row a job."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def path_for(directory: Path, device: str, cpu_target: str = "native") -> Path:
    return directory / (f"{device}.json" if cpu_target == "native" else f"{device}-{cpu_target}.json")


def load(path: Path) -> dict[str, Row]:
    return {row["name"]: row for row in json.loads(path.read_text())} if path.exists() else {}


def store(path: Path, row: Row, declared: Iterable[str]) -> None:
    """Replace one row, keeping the others that are still declared, in the declared order."""
    rows = load(path) | {row["name"]: row}
    lines = ",\n".join(json.dumps(rows[name]) for name in declared if name in rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(f"[\n{lines}\n]\n")
    draft.replace(path)


def timed_peers(row: Row) -> list[Row]:
    """Return the peers that gave an answer. One that gives none is a hardware limit, not a rival."""
    return [peer for peer in row["peers"] if peer.get("checked") or peer.get("objective") is not None]


def iteration_share(row: Row, peer: Row) -> float:
    """Return the share of a peer's time that counts. Stopping early never earns us a better ratio."""
    if not row["fixed_iterations"]:
        return 1.0
    return min(1.0, row["ours"]["iterations"] / peer["iterations"])


def ratio(row: Row, peer: Row) -> float:
    """Return the peer's time over ours."""
    return peer["seconds"] * iteration_share(row, peer) / row["ours"]["seconds"]
