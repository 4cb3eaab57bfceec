"""Runs doctest programs whose cases are SPMD code."""

import re

from harness.launch import JobTest, built, launched, on_hosts

NETWORK_ONLY = {"DISABLE_ON_NODE_SHMEM": "true"}

# Queues, batchers, executors and back ends.
CHOICES = (
    ("geteager", "get", "getslots", "batched", "put", "putslots", "puteager"),
    ("simple", "direct", "team_am"),
    ("lamellar", "asio"),
    ("local", "shmem", "ucx", "libfabric"),
)


def spmd_suite(name):
    """The command of one suite, and the settings that it needs unless a configuration has its own."""
    return [built("tests/spmd"), f"--test-suite={name}"], {"BUFFER_BUDGET": "4M"} if name == "flow_control" else {}


class ParallelCases(JobTest):
    def passes_everywhere(self, command, backend, pes, pes_per_host=None, **settings):
        self.need(backend)
        if pes_per_host:
            self.need_namespaces()
            command = on_hosts(pes_per_host, command)
        result = self.succeeds(launched(pes, [*command, "--no-intro"]), BACKEND=backend, **settings)
        self.assertEqual(len(re.findall(r"test cases: +[1-9]", result.out)), pes, result)
        return result

    def passes_messaging_suites(self, queue, batcher, executor, backend):
        command = [built("tests/spmd"), "--test-suite=messages,travel,completion,flow_control,paths"]
        choices = {"CMD_QUEUE": queue, "BATCHER": batcher, "EXECUTOR": executor}
        self.passes_everywhere(command, backend, 1 if backend == "local" else 2, BUFFER_BUDGET="4M", **choices, **NETWORK_ONLY)
