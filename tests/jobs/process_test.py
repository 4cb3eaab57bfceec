"""A PE is a process like any other: it has streams, children, and threads that are not ours."""

import re
import shlex

from harness.launch import CPUS, JobTest, add_test, built, launched, on_hosts, scenario


def words(command):
    return shlex.join(map(str, command))


class Streams(JobTest):
    def test_may_be_closed(self):
        close = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "-"]
        program = scenario("prints_beside_an_array")
        for command in ([*close, *program], launched(2, [*close, *program]), [*close, *launched(2, program)]):
            self.succeeds(command)

    def test_lines_leave_at_once_though_one_came_before_the_world(self):
        self.assertEqual(self.succeeds(launched(2, scenario("prints_before_its_world"))).out.count("step\n"), 2)

    def test_standard_input_may_be_a_file(self):
        path = self.directory() / "graph.txt"
        path.write_text("1 2\n2 3\n1 3\n")
        for pes in (1, 3):
            command = words(launched(pes, [built("examples/triangle_count"), "/dev/stdin"]))
            self.assertEqual(self.succeeds(["sh", "-c", f'{command} <"$0"', path]).out, "triangles: 1\n")


class Children(JobTest):
    def test_a_forked_one_does_not_hide_a_death(self):
        for victim in (0, 1):
            pes = self.shell_loop(scenario("is_killed_after_forking", victim), 2, HEARTBEAT_TIMEOUT=0)
            self.assertIn(f"PE {victim} ended before the job did", pes[1 - victim].finish().err)
            pes[victim].finish()

    def test_a_forked_one_may_not_send_and_may_leave_main(self):
        result = self.succeeds(launched(2, scenario("forks_a_child_that_returns")))
        self.assertEqual(result.out, "a process that a PE has forked may not call the runtime\n" * 2)

    def test_a_program_that_a_pe_starts_is_a_job_of_its_own(self):
        tool = scenario("prints_its_size")
        for command, size in ((tool, 1), (launched(3, tool), 3), (scenario("runs_a_command", words(tool)), 1)):
            result = self.succeeds(launched(2, scenario("runs_a_command", words(command))), STARTUP_TIMEOUT=20)
            self.assertEqual((result.out, result.err), (f"a job of {size}\n", ""))


class OpenMp(JobTest):
    def setUp(self):
        if not built("tests/with-openmp").exists() or len(CPUS) < 2:
            self.skipTest("needs OpenMP and two CPUs")

    def test_binding_the_main_thread_costs_no_worker(self):
        result = self.succeeds([built("tests/with-openmp")], cpus=CPUS[:2], environment={"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"})
        self.assertEqual((result.out, result.err), ("2 1 2\n", ""))

    def test_places_that_leave_cpus_out_are_named(self):
        result = self.succeeds([built("tests/with-openmp")], cpus=CPUS[:2], environment={"OMP_PLACES": f"{{{CPUS[0]}}}"})
        self.assertRegex(result.err, r"\A.*OpenMP's places leave out 1 of this PE's CPUs.*\n\Z")


class BlockedThreads(JobTest):
    def is_reported(self, kind, pattern):
        job = self.start(scenario("blocks_a_thread", kind), THREADS=1, DEADLOCK_WARNING_TIMEOUT=0.3)
        self.assertTrue(any(re.search(pattern, line) for line in job.popen.stderr))
        self.assertEqual(job.finish().status, 0)


for name, report in {
    "handler": r"the handler .*TakesMutex has blocked thread \S+ for",
    "task": r"a task has blocked thread \S+ for",
    "for_each": "a thread has waited .* for a lock of the runtime",
}.items():
    add_test(BlockedThreads, f"in_a_{name}", BlockedThreads.is_reported, name, report)


class OneCause(JobTest):
    def is_printed_once(self, arguments, part, hosts):
        command = scenario(*arguments)
        if hosts:
            self.need_namespaces()
            self.need("ucx")
            command = on_hosts(2, command)
        self.all_fail(self.shell_loop(command, 6, THREADS=1), part)

    def test_a_first_pe_that_cannot_start_is_not_taken_for_killed(self):
        limit = ["sh", "-c", '[ "$LAMELLAR_PE_ID" != 0 ] || ulimit -f 1000; exec "$@"', "-"]
        lines = "".join(pe.finish().err for pe in self.shell_loop([*limit, *scenario("prints_its_size")], 6)).splitlines()
        self.assertIn("ulimit -f", lines[0])
        self.assertLessEqual(len(lines), 2, lines)
        self.assertNotIn("killed", lines[-1])


for name, cause in {
    "file": "/no/such/file",
    "mismatch": "called broadcast with root",
    "own": "the same text",
    "first_exits": "PE 0 ended",
    "overflow": "Bottomless overflowed its stack of 8M",
}.items():
    for several in (False, True):
        arguments = ("overflows_in_a_handler",) if name == "overflow" else ("all_fail_alike", name)
        add_test(OneCause, f"{name}_on_{'hosts' if several else 'a_host'}", OneCause.is_printed_once, arguments, cause, several)
