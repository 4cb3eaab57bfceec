#!/usr/bin/env python3
"""Runs the tests of a build directory, and ends with the line "N passed, N failed, N skipped"."""

import argparse
import collections
import os
import sys
from pathlib import Path

sys.dont_write_bytecode = True

from harness import launch, pool  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=launch.SOURCE / "build-test")
    parser.add_argument("--no-skips", action="store_true", help="fail if any test is skipped")
    parser.add_argument("--suite", choices=["jobs", "slow", "sanitized", "verbs", "aarch64"], default="jobs")
    parser.add_argument("--omit", action="append", default=[], help="leave out the tests whose names hold this")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("patterns", nargs="*", help="run only the tests whose names hold one")
    options = parser.parse_intermixed_args()
    if options.suite != "verbs":  # whose machine has no way out, and devices that no other namespace sees
        launch.isolate()
    launch.set_up(options.build.resolve())
    tests = pool.discover(launch.SOURCE / "tests" / options.suite)
    tests = {name: test for name, test in tests.items() if not name.endswith(launch.SLOW)}
    if options.suite == "slow":
        tests |= {name: test for name, test in pool.discover(launch.SOURCE / "tests/jobs").items() if name.endswith(launch.SLOW)}
    if options.serve:
        return pool.serve(tests)

    chosen = {
        name: test
        for name, test in tests.items()
        if any(part in name for part in options.patterns or [""]) and not any(part in name for part in options.omit)
    }
    # Tests that run together need a network each, and the slow ones the memory.
    at_once = min(len(launch.CPUS) + 1, 8) if launch.ISOLATED in os.environ and options.suite != "slow" else 1
    outcomes = pool.run(chosen, [sys.executable, *sys.argv, "--serve"], at_once)
    for outcome in outcomes:
        if outcome["verdict"] == "failed":
            print(f"\n{'=' * 70}\nFAILED {outcome['name']}\n{outcome['details']}")
    counts = collections.Counter(outcome["verdict"] for outcome in outcomes)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 0 if outcomes and not counts["failed"] and not (options.no_skips and counts["skipped"]) else 1


if __name__ == "__main__":
    sys.exit(main())
