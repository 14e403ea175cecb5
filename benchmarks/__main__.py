"""Time gpuclust beside its peers. Exits with 1 if one of our calls crashes or answers wrongly."""

import argparse
import sys
import time
from pathlib import Path

from joblib import cpu_count

from . import report, results, tables
from .environment import CPU_TARGETS, ROOT
from .job import Job, load_jobs
from .measure import Settings
from .worker import run_jobs

RESULTS = ROOT / "benchmarks" / "results"
PAGE = ROOT / "docs" / "benchmarks.md"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", help="run the jobs whose name contains any of these")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--cpu-target", choices=CPU_TARGETS, default="native", help="what numba compiles for")
    add("--threads", type=int, default=cpu_count(), help="for every library (default: all cores)")
    add("--scale", type=float, default=1.0, help="factor on the number of rows")
    add("--budget", type=float, default=1.0, help="seconds of timed calls for each library in each job")
    add("--no-peers", action="store_true", help="time gpuclust alone")
    add("--output", type=Path, metavar="DIR", help="the results folder (default: benchmarks/results)")
    add("--list", action="store_true", help="print the names of the jobs and run nothing")
    add("--report", action="store_true", help="rewrite docs/benchmarks.md from the results and run nothing")
    return parser


def _select(jobs: dict[str, Job], filters: list[str], native: bool) -> list[str]:
    if filters:
        return [name for name in jobs if any(part in name for part in filters)]
    return [name for name, job in jobs.items() if native or any(peer.target for peer in job.peers)]


def main(argv: list[str] | None = None, package: str = Settings.package) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.report:
        report.write(args.output or RESULTS, PAGE)
        return 0
    native = args.cpu_target == "native"
    if not native and args.device != "cpu":
        parser.error("--cpu-target needs --device cpu")
    jobs = load_jobs(package, args.device)
    names = _select(jobs, args.filters, native)
    if not names:
        parser.error(f"no job's name contains any of {args.filters}; --list prints them")
    if args.list:
        print("\n".join(names))
        return 0

    peers = native and not args.no_peers
    settings = Settings(args.device, args.cpu_target, args.threads, args.scale, args.budget, peers, package)
    # A trial run must not replace the published rows.
    is_stored = args.output or (args.scale == 1 and not (native and args.no_peers))
    path = results.path_for(args.output or RESULTS, args.device, args.cpu_target)
    rows, start = {}, time.perf_counter()
    for row in run_jobs(names, settings):
        rows[row["name"]] = row
        print(f"[{time.perf_counter() - start:3.0f} s] {tables.terminal_lines(row)}", flush=True)
        if is_stored:
            results.store(path, row, jobs)
    print(*filter(None, [tables.growth(rows), tables.tally(rows.values())]), sep="\n")
    print(f"Stored in {path}." if is_stored else "Not stored: give --output to keep a trial run.")
    return int(any("error" in row["ours"] for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
