"""Runs tests in several processes, each of which has a network and a /dev/shm of its own."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from harness.launch import ISOLATED


def discover(directory):
    def leaves(test):
        return [leaf for part in test for leaf in leaves(part)] if isinstance(test, unittest.TestSuite) else [test]

    return {test.id(): test for test in leaves(unittest.TestLoader().discover(directory, pattern="*_test.py"))}


def serve(tests):
    """Runs the test that each line of input names, and answers with a line."""
    for line in sys.stdin:
        result, start = unittest.TestResult(), time.monotonic()
        with contextlib.redirect_stdout(sys.stderr):
            unittest.TestSuite([tests[line.strip()]]).run(result)
        faults = [f"{test}\n{trace}" for test, trace in result.failures + result.errors]
        verdict = "failed" if faults else "skipped" if result.skipped else "passed"
        details = "\n".join(faults or [reason for _, reason in result.skipped])
        print(json.dumps({"verdict": verdict, "details": details, "seconds": time.monotonic() - start}), flush=True)


def run(tests, server_command, at_once):
    """Tests that measure time or CPU use have the attribute `alone`, and come last."""
    environment = {name: value for name, value in os.environ.items() if name != ISOLATED}
    environment["TESTS_STARTED_BY"] = os.environ.get(ISOLATED, str(os.geteuid()))
    idle = queue.Queue()

    def run_one(name):
        server = idle.get()
        try:
            print(name, file=server.stdin, flush=True)
            outcome = json.loads(server.stdout.readline()) | {"name": name}
        finally:
            idle.put(server)
        reason = f" ({outcome['details']})" if outcome["verdict"] == "skipped" else ""
        print(f"{outcome['verdict']:<8}{outcome['seconds']:6.1f} s  {name}{reason}\n", end="", flush=True)
        return outcome

    with contextlib.ExitStack() as servers, ThreadPoolExecutor(at_once) as threads:
        for _ in range(min(at_once, len(tests))):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            idle.put(servers.enter_context(subprocess.Popen(server_command, env=environment, **pipes)))
        alone = [name for name, test in tests.items() if getattr(test, "alone", False)]
        return [*threads.map(run_one, [name for name in tests if name not in alone])] + [*map(run_one, alone)]
