"""How jobs form, share the CPUs and end."""

import os
import signal
import unittest
import uuid
from pathlib import Path

from harness.launch import CPUS, JobTest, add_test, built, launched, scenario


class Exit(JobTest):
    def ends_cleanly(self, backend, pes, runs):
        """With chains of messages in flight when main returns."""
        self.need(backend)
        command = launched(pes, scenario("chains_at_exit"), "--backend", backend)
        # More workers than CPUs earns a warning, which is not what is tested here.
        kinds = [{"THREADS": 1}, {"THREADS": 4, "LOG": "error"}] * 2
        for _ in range(runs // len(kinds)):
            for job in [self.start(command, deadline=60, DISABLE_ON_NODE_SHMEM=1, **kind) for kind in kinds]:
                result = job.finish()
                self.assertEqual((result.status, result.out, result.err), (0, "", ""))

    def test_a_static_world_and_a_handle_that_outlives_it(self):
        result = self.succeeds(launched(2, scenario("static_world")))
        self.assertEqual((result.out, result.err), ("ran\n" * 2, ""))

    def test_one_world_can_follow_another(self):
        self.succeeds(launched(3, scenario("worlds_in_turn")), THREADS=7)


for name, size in (("local", 1), ("shmem", 3), ("ucx", 3), ("libfabric", 3)):
    is_slow = name == "libfabric"  # to load
    add_test(Exit, f"200_runs_end_cleanly_on_{name}", Exit.ends_cleanly, name, size, 200, slow=is_slow)
add_test(Exit, "20_runs_end_cleanly_on_libfabric", Exit.ends_cleanly, "libfabric", 3, 20)


class Leftovers(JobTest):
    def setUp(self):
        self.scratch = self.directory()
        self.options = {"cwd": self.scratch, "environment": {"TMPDIR": str(self.scratch)}}

    def tearDown(self):
        self.assertEqual(list(self.scratch.iterdir()), [])

    def assert_holds_no_named_file(self, pid):
        """All that the PE shares or has open dies with it."""
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        shared = {line.split(maxsplit=5)[5] for line in maps if line.split()[1].endswith("s")}
        self.assertEqual(shared, {f"/memfd:lamellar-{kind} (deleted)" for kind in ("heap", "mailbox", "usage")})
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            self.assertRegex(os.readlink(descriptor), r"^(pipe:|socket:|anon_inode:|/memfd:|/dev/null)")

    def test_none_after_a_normal_exit_or_a_signal(self):
        before = set(os.listdir("/dev/shm"))
        self.succeeds(launched(3, [built("examples/histogram")]), **self.options)
        for number in (signal.SIGINT, signal.SIGKILL):
            pes = self.shell_loop(scenario("endless"), 3, **self.options)
            for pe in pes:
                self.assert_holds_no_named_file(pe.read_line().split()[1])
            for pe in pes:
                pe.popen.send_signal(number)
            for pe in pes:
                self.assertNotEqual(pe.finish().status, 0)
        self.assertEqual({name for name in os.listdir("/dev/shm") if "lamellar" in name} - before, set())

    def test_a_job_killed_during_start_up_leaves_its_id_free(self):
        job_id = uuid.uuid4()
        sockets = Path("/proc/net/unix")
        before = sockets.read_text().count("lamellar")
        partial = self.shell_loop(scenario("describe"), 3, [0, 1], JOB_ID=job_id, **self.options)
        while sockets.read_text().count("lamellar") < before + 2:
            self.assertIsNone(partial[0].popen.poll())
        for pe in partial:
            pe.kill()
            pe.finish()
        self.assertEqual(sockets.read_text().count("lamellar"), before)
        for pe in self.shell_loop(scenario("describe"), 3, JOB_ID=job_id, **self.options):
            self.assertEqual(pe.finish().status, 0)

    def test_jobs_started_together_stay_apart(self):
        jobs = {pes: self.start(launched(pes, [built("examples/histogram")]), **self.options) for pes in (2, 3, 4)}
        for pes, job in jobs.items():
            result = job.finish()
            self.assertEqual(result.status, 0, result)
            self.assertIn(f"{pes}000000 updates on {pes} PEs", result.out)


class Forming(JobTest):
    def test_a_program_alone_is_one_local_pe(self):
        self.assertEqual(self.succeeds(scenario("describe")).out.split()[:3], ["0", "1", "local"])

    def test_a_shell_loop_forms_a_job_in_any_order(self):
        ranks = [2, 0, 1]
        for rank, pe in zip(ranks, self.shell_loop(scenario("describe"), 3, ranks, JOB_ID="a b/" * 60)):
            self.assertEqual(pe.finish().out.split()[:3], [str(rank), "3", "shmem"])

    def test_missing_pes_are_named(self):
        alone = self.shell_loop(scenario("describe"), 3, [0], STARTUP_TIMEOUT=0.2)
        self.all_fail(alone, "PEs 1, 2 did not arrive")
        alone = self.shell_loop(scenario("describe"), 3, [2], STARTUP_TIMEOUT=0.2)
        self.all_fail(alone, "PE 0 did not arrive")

    def test_pes_that_differ_are_refused(self):
        def pair(second_command, **second):
            job_id = uuid.uuid4()
            return self.shell_loop(scenario("describe"), 2, [0], JOB_ID=job_id) + self.shell_loop(
                second_command, 2, [1], JOB_ID=job_id, **second
            )

        self.all_fail(pair(scenario("describe"), CMD_QUEUE="get"), "PE 1 has LAMELLAR_CMD_QUEUE=get")
        self.all_fail(pair([built("examples/hello")]), "PE 1 runs another executable")

    def test_bad_settings_give_one_line(self):
        for settings, part in (
            ({"THREADS": "many"}, 'LAMELLAR_THREADS="many" is not valid'),
            ({"NUM_PES": 2, "PE_ID": 0}, "LAMELLAR_JOB_ID must be set"),
            ({"NUM_PES": 2, "PE_ID": 2, "JOB_ID": "x"}, "LAMELLAR_PE_ID=2 is not valid"),
        ):
            self.all_fail([self.start(scenario("describe"), **settings)], part)
        self.all_fail(self.shell_loop(scenario("describe"), 2, BACKEND="local"), "local runs one PE")

    def test_an_unknown_variable_gets_one_warning(self):
        result = self.succeeds(launched(2, scenario("describe")), THREDS=1)
        self.assertEqual(result.err.count("did you mean LAMELLAR_THREADS?"), 1)

    def test_each_warning_prints_once_and_can_be_turned_off(self):
        err = self.succeeds(scenario("warnings")).err
        self.assertEqual([err.count(part) for part in ("Future was dropped", "barrier was called", "but not sent")], [1, 1, 1])
        quiet = {"BLOCKING_CALL_WARNING": "no", "DROPPED_UNUSED_HANDLE_WARNING": 0, "UNSPAWNED_TASK_WARNING": "off"}
        self.assertEqual(self.succeeds(scenario("warnings"), **quiet).err, "")

    def test_a_dropped_array_makes_room_for_the_next(self):
        self.succeeds(launched(3, scenario("arrays_in_turn")), HEAP_SIZE="8M", HEAP_MODE="static")


@unittest.skipIf(len(CPUS) < 2, "needs two CPUs")
class CpuMasks(JobTest):
    def describe(self, pes, cpus, *options):
        """Each PE's worker count and the CPUs of its threads, and what the job warned of."""
        result = self.succeeds(launched(pes, scenario("describe"), *options), cpus=cpus)
        lines = sorted(line.split() for line in result.out.splitlines())
        return [(int(line[3]), [int(cpu) for cpu in line[4].split(",")]) for line in lines], result.err

    def test_workers_follow_the_mask(self):
        for cpus in (CPUS[-1:], CPUS[-2:]):
            for bind in ("cores", "none"):
                self.assertEqual(self.describe(1, cpus, "--bind", bind), ([(len(cpus), cpus)], ""))

    def test_pes_that_share_a_mask_divide_it(self):
        cpus = CPUS[-2:]
        self.assertEqual(self.describe(2, cpus, "--bind", "none"), ([(1, cpus)] * 2, ""))
        self.assertCountEqual(self.describe(2, cpus)[0], [(1, [cpu]) for cpu in cpus])
        self.assertEqual(self.describe(3, cpus), ([(1, cpus)] * 3, ""))

    def test_more_workers_than_cpus_gives_one_warning(self):
        pes, warnings = self.describe(2, CPUS[-2:], "-t", 3)
        self.assertEqual(pes, [(3, CPUS[-2:])] * 2)
        self.assertEqual(warnings.count("more workers than CPUs"), 1)
