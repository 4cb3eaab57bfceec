"""Runs many seeded jobs, and counts how they ended."""

import argparse
import collections
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import launch


def parser(description):
    common = argparse.ArgumentParser(description=description)
    common.add_argument("--build", type=Path, default=launch.SOURCE / "build-test")
    common.add_argument("--first-seed", type=int, default=0)
    common.add_argument("--runs", type=int, default=1000)
    common.add_argument("--at-once", type=int, default=2)
    return common


def main(options, run):
    """`run(seed)` gives a kind of run and how long it outlived its fault, or raises AssertionError."""
    launch.isolate()
    launch.set_up(options.build.resolve())
    outcomes = collections.defaultdict(list)

    def attempt(seed):
        try:
            kind, seconds = run(seed)
        except AssertionError as failure:
            print(failure, flush=True)
            kind, seconds = "FAILED", 0
        outcomes[kind].append(seconds)

    with ThreadPoolExecutor(options.at_once) as threads:
        list(threads.map(attempt, range(options.first_seed, options.first_seed + options.runs)))
    for kind, times in sorted(outcomes.items()):
        print(f"{kind}: {len(times)} runs" + (f", the longest ended {max(times):.1f} s after its fault" if max(times) else ""))
    return "FAILED" in outcomes
