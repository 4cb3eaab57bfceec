"""The ways in which a PE is made to die, and how soon the job must then end."""

import os
import re
import signal

from harness.launch import built, scenario

# Seconds. On a quiet machine it is 2, which FAILURE_BOUND=2 checks.
BOUND = float(os.environ.get("FAILURE_BOUND", 10))
HEARTBEAT = 1
PHASES = ("barrier", "flood", "get", "shutdown")


def killings(victim, steps=range(1, 7)):
    """Commands whose PE is killed: at each step of start-up, and in each later phase."""
    shim = ["env", f"LD_PRELOAD={built('tests/libmortal.so')}", f"VICTIM={victim}"]
    early = [[*shim, f"STEP={step}", *scenario("victim_in", "barrier", victim, signal.SIGKILL.value)] for step in steps]
    return early + [scenario("victim_in", phase, victim, signal.SIGKILL.value) for phase in PHASES]


def freezing(victim, phase="barrier"):
    return ["env", f"LAMELLAR_HEARTBEAT_TIMEOUT={HEARTBEAT}", *scenario("victim_in", phase, victim, signal.SIGSTOP.value)]


def fault_time(output):
    return float(re.search(r"fault at (\S+)", output)[1])
