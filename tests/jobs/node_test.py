"""What a PE takes from a large node, and what lamellar-check says of a job."""

import json
import re
from pathlib import Path

from harness.launch import JobTest, add_test, built, launched, on_hosts, scenario


class Node(JobTest):
    def test_the_memory_that_one_pe_is_promised_is_not_promised_to_another(self):
        available = int(re.search(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[1]) << 10
        result = self.succeeds(launched(6, scenario("allocates_in_turn", available // 4)), LOG="error")
        self.assertIn("5 no", result.out)

    def test_a_low_soft_limit_on_files_is_raised(self):
        command = ["sh", "-c", 'ulimit -Sn 32; exec "$@"', "-", built("benchmarks/random_posts"), 500]
        self.succeeds(launched(20, command))

    def test_32_workers_have_stacks_for_many_waiters(self):
        self.succeeds(launched(2, scenario("many_wait_for_one_lock", "requests"), "-t", 32), LOG="error")

    def test_the_launcher_keeps_a_pe_on_one_numa_domain(self):
        def cpus(pes, *options):
            show = ["env", f"LD_PRELOAD={built('tests/libunbound.so')}", *launched(pes, ["true"], *options)]
            return sorted(self.succeeds(show, environment={"HWLOC_SYNTHETIC": "numa:2 core:8 pu:1"}).err.split())

        self.assertEqual(cpus(3), ["0,1,2,3,", "4,5,6,7,", "8,9,10,11,"])
        self.assertEqual(cpus(3, "-t", 5), ["0,1,2,3,4,", "10,11,12,13,14,", "5,6,7,8,9,"])
        self.assertEqual(len(cpus(1)[0].split(",")), 17)


class Check(JobTest):
    def setUp(self):
        self.scratch = self.directory()

    def passes_on_two_hosts(self, backend):
        self.need(backend)
        self.need_namespaces()
        result = self.succeeds(launched(5, on_hosts(3, [built("tools/lamellar-check"), "--json"])), BACKEND=backend, cwd=self.scratch)
        report = json.loads(result.out)
        self.assertEqual([(pe["host"], pe["transport"][:3], pe["device"]) for pe in report["pes"]], [(f"host{pe // 3}", "tcp", "lo") for pe in range(5)])
        self.assertEqual(report["checks"], dict.fromkeys(["messages", "puts and gets", "atomics", "ordering", "shared file"], {"passed": True, "error": None}))
        self.assertEqual({name: speed["pe"] for name, speed in report["speed"].items()}, {"within a host": 1, "between hosts": 3})
        self.assertEqual(([*self.scratch.iterdir()], report["routing"]), ([], "direct"))

    def test_warns_of_too_many_workers_and_too_few_files(self):
        command = ["prlimit", "--nofile=200", *launched(2, [built("tools/lamellar-check")], "-t", 70)]
        out = self.succeeds(command, cwd=self.scratch).out
        self.assertRegex(out, r"PEs 0-1: `ulimit -Hn` is 200.*\n  PEs 0-1: there are more workers than CPUs")

    def test_a_directory_that_cannot_be_written_fails_one_check(self):
        result = self.fails([built("tools/lamellar-check"), "--directory", self.scratch / "absent"])
        self.assertRegex(result.out, r"ordering +ok\n  shared file +FAILED: cannot save .*absent")


for network in ("ucx", "libfabric"):
    add_test(Check, f"passes_on_two_hosts_over_{network}", Check.passes_on_two_hosts, network)
