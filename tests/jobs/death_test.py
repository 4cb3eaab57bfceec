"""A PE that dies or falls silent ends the job, and one that is only slow does not."""

import shlex
import signal
import time

from harness import deaths
from harness.launch import JobTest, add_test, built, launched, on_hosts, scenario


class Deaths(JobTest):
    def ends_the_job(self, launcher, backend, command, victim, delay=0, pes=4):
        self.need(backend)
        if backend != "shmem":
            self.need_namespaces()
            command = on_hosts(2, command)
        options = {"BACKEND": backend, "THREADS": 1}
        jobs = self.shell_loop(command, pes, **options) if launcher == "loop" else [self.start(launched(pes, command), **options)]
        # A process that was left would hold its pipe open, and so pass the deadline.
        results = [job.finish() for job in jobs]
        took = time.time() - deaths.fault_time("".join(result.out for result in results))
        self.assertNotIn(0, [result.status for result in results])
        self.assertRegex("".join(result.err for result in results), f"PE {victim} (ended|was ended|has been silent)")
        self.assertLess(took, deaths.BOUND + delay)

    def by_sigkill(self, launcher, backend, victim):
        for command in deaths.killings(victim) if backend == "shmem" else deaths.killings(victim, [5]):
            with self.subTest(command):
                self.ends_the_job(launcher, backend, command, victim)

    def on_the_grid(self, pes):
        for victim, phase in ((1, "flood"), (0, "barrier"), (pes - 1, "get"), (2, "shutdown")):
            command = scenario("victim_in", phase, victim, signal.SIGKILL.value)
            self.ends_the_job("loop", "shmem", ["env", "LAMELLAR_ROUTING=grid", *command], victim, pes=pes)
        self.ends_the_job("loop", "shmem", ["env", "LAMELLAR_ROUTING=grid", *deaths.freezing(1, "flood")], 1, deaths.HEARTBEAT, pes)

    def test_in_a_tree_of_hosts(self):
        # Of the 11 hosts, the one of PE 2 has two below it, and PE 20 is on one of those.
        for victim in (0, 2, 20):
            self.ends_the_job("loop", "ucx", scenario("victim_in", "barrier", victim, signal.SIGKILL.value), victim, pes=22)

    def test_no_frozen_pe_is_left_when_another_ends_the_job(self):
        # Past half the timeout it is killed. Before that it is woken, and hears of the abort.
        for silence, timeout, status in ((2.4, 3, -signal.SIGKILL), (0, 1000, 3)):
            for other in (0, 1):
                with self.subTest(silence=silence, other=other):
                    command = scenario("aborts_beside_a_frozen_pe", other, silence)
                    pes = self.shell_loop(command, 3, HEARTBEAT_TIMEOUT=timeout, THREADS=1)
                    self.assertEqual([pe.finish().status for pe in pes][2], status)

    def test_a_pe_that_freezes_before_its_first_beat_gets_no_more_time(self):
        tardy = f'[ "$LAMELLAR_PE_ID" != 2 ] || export LD_PRELOAD={shlex.quote(str(built("tests/libtardy.so")))}; exec "$@"'
        command = ["sh", "-c", tardy, "-", *scenario("aborts_beside_a_frozen_pe", "3", "0")]
        pes = self.shell_loop(command, 3, HEARTBEAT_TIMEOUT=3, STARTUP_TIMEOUT=1000, THREADS=1)
        results = [pe.finish() for pe in pes]
        self.assertIn("PE 2 has been silent for 3 s", results[0].err)
        self.assertEqual(results[2].status, -signal.SIGKILL)

    def by_sigstop(self, launcher, backend, victim):
        self.ends_the_job(launcher, backend, deaths.freezing(victim), victim, deaths.HEARTBEAT)


for how, network in (("run", "shmem"), ("loop", "shmem"), ("loop", "ucx"), ("run", "libfabric")):
    for pe in (0, 3):
        for body in (Deaths.by_sigkill, Deaths.by_sigstop):
            add_test(Deaths, f"of_pe_{pe}_{body.__name__}_{how}_{network}", body, how, network, pe)
for size in (4, 5, 7, 12):
    add_test(Deaths, f"on_a_grid_of_{size}", Deaths.on_the_grid, size)


class Heartbeats(JobTest):
    def test_a_frozen_pe_is_listed_until_it_thaws(self):
        self.succeeds(launched(4, scenario("sees_a_frozen_pe")), HEARTBEAT_TIMEOUT=0)

    def test_a_pe_that_computes_is_not_silent(self):
        self.succeeds(launched(2, scenario("computes_on_every_thread"), "-t", 1), HEARTBEAT_TIMEOUT=1.5)

    def test_a_job_that_is_suspended_as_a_whole_goes_on(self):
        pes = self.shell_loop(scenario("endless"), 3, HEARTBEAT_TIMEOUT=1.5)
        for pe in pes:
            pe.read_line()
        for number, seconds in ((signal.SIGSTOP, 3), (signal.SIGCONT, 1)):
            for pe in pes:
                pe.popen.send_signal(number)
            time.sleep(seconds)
        self.assertEqual([pe.popen.poll() for pe in pes], [None] * 3)
        for pe in pes:
            pe.kill()
            pe.finish()


class Endings(JobTest):
    def test_abort_gives_every_pe_its_status(self):
        for given, status in ((7, 7), (0, 0), (256, 1)):
            results = [pe.finish() for pe in self.shell_loop(scenario("aborts", given), 3)]
            self.assertEqual([(result.status, result.out) for result in results], [(status, "")] * 3)
            self.assertEqual("".join(result.err for result in results), f"lamellar: PE 1: error: abort({given}): no use going on\n")

    def test_leaving_main_while_a_team_waits(self):
        for pes in (2, 3):
            self.all_fail(self.shell_loop(scenario("leaves_a_team_waiting"), pes), f"PE {pes - 1}: error", "end of the World")

    def test_a_task_may_still_join_a_team_after_main(self):
        self.succeeds(launched(3, scenario("is_late_for_a_team")))

    def test_a_crash_is_named_with_no_launcher(self):
        for fault, number in (("page", signal.SIGSEGV), ("abort", signal.SIGABRT)):
            first, second = (pe.finish() for pe in self.shell_loop(scenario("faults", fault), 2))
            self.assertEqual((first.status, second.status), (113, -number))
            self.assertIn(f"PE 1 ended before the job did: it crashed with signal {number.value}", first.err)

    def test_a_crash_is_named_though_its_core_file_takes_long(self):
        slowly = {"LD_PRELOAD": str(built("tests/libslow_core.so"))}
        first, _ = (pe.finish() for pe in self.shell_loop(scenario("faults", "page"), 2, HEARTBEAT_TIMEOUT=3, environment=slowly))
        self.assertIn(f"PE 1 ended before the job did: it crashed with signal {signal.SIGSEGV.value}", first.err)

    def overflow_is_named(self, backend):
        self.need(backend)
        options = {"BACKEND": backend, "DISABLE_ON_NODE_SHMEM": 1, "STACK_SIZE": "128K"}
        for fault in ("recursion", "frame"):
            pes = self.shell_loop(scenario("faults", fault, "handled"), 2, **options)
            self.all_fail(pes, "PE 1: error", "stack of 128K", "LAMELLAR_STACK_SIZE")
        self.assertEqual(self.run_job(launched(2, scenario("faults", "page", "handled")), **options).status, 42)


for network in ("shmem", "ucx", "libfabric"):
    add_test(Endings, f"a_stack_overflow_is_named_and_other_faults_pass_on_{network}", Endings.overflow_is_named, network)
