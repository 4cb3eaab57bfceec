#!/usr/bin/env python3
"""Runs a random mix of all features under random settings, with more PEs than cores and at times
beside busy threads. In half of the runs it kills or freezes a random PE at a random moment. A seed fixes all but the timing."""

import os
import random
import re
import signal
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import campaigns, deaths, launch, suites  # noqa: E402


def mix(seed, busy_threads=0, *fault):
    return [launch.built("tests/chaos-mix"), seed, busy_threads, *fault]


def run(seed, grid=False):
    """Gives what happened and how long the job outlived its fault, or raises AssertionError."""
    draw = random.Random(seed)
    queue, batcher, executor = map(draw.choice, suites.CHOICES[:3])
    backend = draw.choice([name for name in suites.CHOICES[3][1:] if name in launch.features()])
    pes = min(len(launch.CPUS), 8) + draw.randint(1, 4)
    pes = draw.choice([4, 5, 7, 12]) if grid else pes
    settings = {"CMD_QUEUE": queue, "BATCHER": batcher, "EXECUTOR": executor, "BACKEND": backend, "LOG": "error"}
    settings["ROUTING"] = "grid" if grid or seed % 3 == 2 else "direct"
    settings |= {"THREADS": draw.randint(1, 3), "BUFFER_BUDGET": draw.choice(["256K", "4M", "64M"])}
    number = draw.choice([0, 0, 0, signal.SIGKILL, signal.SIGKILL, signal.SIGSTOP])
    victim = draw.randrange(pes)
    settings["HANDLER_THREAD"] = draw.choice(["any", "any", "main"])
    busy_threads = draw.choice([0, 0, 2])
    command = mix(seed, busy_threads, victim, int(number), int(2 ** draw.uniform(0, 8) if backend == "shmem" else draw.uniform(0, 1000)))
    if number == signal.SIGSTOP:
        settings |= {"HEARTBEAT_TIMEOUT": 2, "STARTUP_TIMEOUT": 15}
    if backend != "shmem":
        hosts = launch.ISOLATED in os.environ and draw.random() < 0.5
        settings["DISABLE_ON_NODE_SHMEM"] = not hosts
        command = launch.on_hosts(2, command) if hosts else command
    story = f"seed {seed}: {pes} PEs, {busy_threads} busy threads, victim {victim}, {settings}"
    try:
        # Operations on a GlobalLockArray take turns, and beside busy threads each turn waits for a CPU.
        result = launch.Process(launch.launched(pes, command), deadline=max(launch.DEADLINE, 50 * (pes - 4)), **settings).finish()
    except AssertionError as hang:
        raise AssertionError(f"{story}\n{hang}") from None
    if "fault at" not in result.out:
        assert (result.status, result.err) == (0, ""), f"{story}\n{result}"
        return f"{backend}, no fault", 0
    named = re.search(rf"PEs? [0-9, ]*\b{victim}\b[0-9, ]* (ended|was ended|has been silent|did not arrive)", result.err)
    assert result.status != 0 and named and "wrong result" not in result.err, f"{story}\n{result}"
    return f"{backend}, {number.name}", time.time() - deaths.fault_time(result.out)


def main():
    parser = campaigns.parser(__doc__)
    parser.add_argument("--grid", action="store_true", help="route every run on the grid, with 4, 5, 7 or 12 PEs")
    options = parser.parse_args()
    return campaigns.main(options, lambda seed: run(seed, options.grid))


if __name__ == "__main__":
    sys.exit(main())
