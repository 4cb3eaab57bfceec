#!/usr/bin/env python3
"""Kills or freezes the PEs of an iterative program at random moments, under `lamellar-run --max-restarts`.
Every run must end with the undisturbed result. A seed fixes all but the timing."""

import functools
import random
import re
import signal
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import campaigns, launch  # noqa: E402

STEPS = 8


def iterate(store, *faults):
    """A fault is (attempt, PE, phase, step, microseconds, action)."""
    return [launch.built("tests/chaos-iterate"), store, *(word for fault in faults for word in fault)]


@functools.cache
def undisturbed():
    (result,) = results_in(launch.Process(iterate("memory")).finish().out)
    return result


def results_in(output):
    """A PE that is lost after the result was printed has it printed again."""
    return set(re.findall(r"^result (\d+)$", output, re.MULTILINE))


def draw_faults(draw, pes, is_network):
    faults = []
    for attempt in range(draw.choice([1, 1, 2, 3])):
        # Any step may have been saved by the time that a fault strikes, so only the first can count on one.
        phase = draw.choice(["work", "save", "save", "save", "start", "end"] if attempt == 0 else ["start", "restore", "restore", "end"])
        step = draw.randrange(STEPS) if phase in ("work", "save") else 0
        delay = draw.uniform(0, 400_000) if phase == "start" and is_network else 2 ** draw.uniform(3, 14)
        number = draw.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGSTOP]).value
        faults.append((attempt, draw.choice([0, draw.randrange(pes)]), phase, step, int(delay), number))
    return faults


def run(seed):
    """Gives what kind of run it was, or raises AssertionError."""
    draw = random.Random(seed)
    backends = [name for name in ("shmem", "ucx", "libfabric") if name in launch.features()]
    backend, pes, in_memory = backends[seed % len(backends)], draw.randint(2, 6), seed % 2 == 0
    faults = draw_faults(draw, pes, backend != "shmem")
    settings = {"BACKEND": backend, "DISABLE_ON_NODE_SHMEM": backend != "shmem", "THREADS": draw.randint(1, 2), "LOG": "error"}
    if any(fault[-1] == signal.SIGSTOP for fault in faults):
        settings["HEARTBEAT_TIMEOUT"] = 1
    with tempfile.TemporaryDirectory() as directory:
        command = launch.launched(pes, iterate("memory" if in_memory else directory, *faults), "--max-restarts", 5)
        story = f"seed {seed}: {' '.join(map(str, command))}, {settings}"
        try:
            result = launch.Process(command, **settings).finish()
        except AssertionError as hang:
            raise AssertionError(f"{story}\n{hang}") from None
    named = re.findall(r"^lamellar-run: PE (\d+) .*; restart \d of 5$", result.err, re.MULTILINE)
    assert (result.status, results_in(result.out)) == (0, {undisturbed()}), f"{story}\n{result}"
    assert named == [str(fault[1]) for fault in faults], f"{story}\n{result}"
    # No step that was saved before the first fault is done again.
    saved = STEPS if faults[0][2] == "end" else faults[0][3]
    resumed = re.findall(r"^attempt [1-9] on \d+ from (\d+)$", result.out, re.MULTILINE)
    assert min(map(int, resumed)) >= saved, f"{story}\n{result}"
    return f"{backend}, {'memory' if in_memory else 'files'}", 0


if __name__ == "__main__":
    sys.exit(campaigns.main(campaigns.parser(__doc__).parse_args(), run))
