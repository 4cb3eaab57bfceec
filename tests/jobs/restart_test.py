"""lamellar-run --max-restarts and --join."""

import re
import signal
import uuid

from chaos import restarts
from chaos.restarts import iterate, results_in, undisturbed
from harness.launch import JobTest, add_test, launched, scenario

KILL, STOP = signal.SIGKILL.value, signal.SIGSTOP.value
KILL_LAUNCHER = "kill -9 $LAUNCHER"


def restartable(pes, command, times=2):
    return launched(pes, command, "--max-restarts", times)


def in_script(command):
    return ["sh", "-c", '"$@"; exit $?', "-", *command]


class OneHost(JobTest):
    def test_a_restart_is_one_line_and_the_lost_pe_has_a_stand_in(self):
        faults = [(0, 2, "work", 3, 0, KILL), (1, 0, "work", 5, 0, signal.SIGSEGV.value), (2, 1, "work", 6, 0, STOP)]
        result = self.succeeds(restartable(3, iterate("memory", *faults), 3), HEARTBEAT_TIMEOUT=2)
        self.assertEqual(result.err.splitlines(), [
            "lamellar-run: PE 2 was ended by signal 9 (Killed); restart 1 of 3",
            "lamellar-run: PE 0 was ended by signal 11 (Segmentation fault); restart 2 of 3",
            "lamellar-run: PE 1 fell silent; restart 3 of 3",
        ])
        self.assertEqual(re.findall(r"PE (\d) stands in", result.out), ["2", "0", "1"])
        self.assertEqual(re.findall(r"attempt (\d) on 3 from (\d)", result.out), [("0", "0"), ("1", "3"), ("2", "5"), ("3", "6")])
        self.assertEqual(results_in(result.out), {undisturbed()})

    def test_the_status_is_that_of_the_last_attempt(self):
        faults = (0, 1, "work", 1, 0, KILL), (1, 1, "work", 2, 0, signal.SIGBUS.value)
        result = self.fails(restartable(2, iterate("memory", *faults), 1), "no restart is left of 1")
        self.assertEqual((result.status, result.err.count("; restart ")), (128 + signal.SIGBUS, 1), result)

    def test_the_programs_own_errors_are_not_retried(self):
        for command, status in (
            (["sh", "-c", "exit 7"], 7),
            (["./absent"], 127),
            (scenario("post_throws"), 1),
            (iterate("/proc/no such directory"), 1),
            (iterate("memory", (0, 1, "work", 1, 0, signal.SIGABRT.value)), 128 + signal.SIGABRT),
            (in_script(iterate("memory", (0, 1, "work", 1, 0, signal.SIGABRT.value))), 128 + signal.SIGABRT),
        ):
            with self.subTest(command):
                result = self.fails(restartable(2, command))
                self.assertEqual((result.status, "restart" in result.err), (status, False), result)

    def test_a_signal_to_the_launcher_is_not_retried(self):
        for number in (signal.SIGTERM, signal.SIGUSR1):
            job = self.start(restartable(2, scenario("endless")))
            job.read_line()
            job.popen.send_signal(number)
            result = job.finish()
            self.assertEqual((result.status, "restart" in result.err), (128 + number, False), result)

    def test_a_pe_under_a_script_is_restarted_and_a_stopped_one_that_is_alone(self):
        for pes, command in ((2, in_script(iterate("memory", (0, 1, "work", 2, 0, KILL)))), (1, iterate("memory", (0, 0, "work", 2, 0, STOP)))):
            result = self.succeeds(restartable(pes, command), HEARTBEAT_TIMEOUT=1)
            self.assertIn(f"attempt 1 on {pes} from 2", result.out)

    def seeded(self, seed):
        restarts.run(seed)


class Joined(JobTest):
    def on_hosts(self, sizes, command, times=2, **settings):
        """The results of a launcher for each size, which has a host name of its own."""
        self.need("ucx")
        self.need_namespaces()
        meeting = {"KVS_ADDRESS": "127.0.0.1:7000", "JOB_ID": uuid.uuid4(), "NUM_PES": len(sizes), "THREADS": 1, "LOG": "error"} | settings
        named = ["unshare", "--uts", "sh", "-c", 'hostname "host$LAMELLAR_PE_ID" && exec "$@"', "-"]
        launchers = [self.start([*named, *launched(pes, command, "--join", "--max-restarts", times)], PE_ID=rank, **meeting) for rank, pes in enumerate(sizes)]
        self.results = [launcher.finish() for launcher in launchers]
        self.out, self.err = ("".join(getattr(result, stream) for result in self.results) for stream in ("out", "err"))
        return [result.status for result in self.results]

    def ends_right(self, statuses, expected, *parts):
        self.assertEqual((statuses, results_in(self.out)), (expected, {undisturbed()}), self.results)
        for part in parts:
            self.assertEqual((self.out + self.err).count(part), 1, self.results)

    def test_a_pe_is_restarted_on_all_hosts(self):
        statuses = self.on_hosts((1, 2), iterate("memory", (0, 2, "work", 4, 0, KILL)))
        self.ends_right(statuses, [0, 0], "PE 2 was ended by signal 9 (Killed); restart 1 of 2", "attempt 1 on 3 from 4", "stands in", "PE 2 stands in")

    def test_the_job_outlives_one_host_after_another(self):
        statuses = self.on_hosts((2, 1, 2, 1), iterate("memory", (0, 2, "save", 2, 500, KILL_LAUNCHER), (1, 4, "work", 6, 0, KILL_LAUNCHER)))
        lines = "the host host1 was lost with PE 2; restart 1 of 2, on 5 PEs", "the host host3 was lost with PE 4; restart 2 of 2, on 4 PEs"
        self.ends_right(statuses, [0, -KILL, 0, -KILL], *lines, "attempt 2 on 4 from 6")

    def test_the_next_launcher_leads_when_the_first_is_lost(self):
        for store in ("memory", self.directory()):
            statuses = self.on_hosts((1, 1, 1), iterate(store, (0, 0, "work", 3, 0, KILL_LAUNCHER)))
            self.ends_right(statuses, [-KILL, 0, 0], "the host host0 was lost with PE 0", "attempt 1 on 2 from 3")

    def test_half_without_the_first_stops(self):
        self.assertEqual(self.on_hosts((1, 1), iterate("memory", (0, 0, "work", 3, 0, KILL_LAUNCHER))), [-KILL, 113])
        self.assertIn("too few are in reach to go on", self.err)

    def test_the_loss_of_both_copies_ends_the_job(self):
        # The second is lost before a save could make new copies.
        statuses = self.on_hosts((1, 1, 1, 1), iterate("memory", (0, 2, "work", 3, 0, KILL_LAUNCHER), (1, 2, "work", 3, 0, KILL_LAUNCHER)))
        self.assertEqual((statuses, results_in(self.out)), ([3, 3, -KILL, -KILL], set()), self.results)
        self.assertIn("both copies of what PE 2 saved have been lost", self.err)

    def test_a_pe_that_is_lost_after_the_other_hosts_have_finished(self):
        late = '[ -e once ] || [ $LAMELLAR_PE_ID = 1 ] || { touch once; sleep 1; kill -9 $$; }; sleep 0.3; echo done'
        self.assertEqual((self.on_hosts((1, 1), ["sh", "-c", late], cwd=self.directory()), self.out), ([0, 0], "done\n" * 3), self.results)

    def test_all_launchers_end_with_the_programs_own_status(self):
        self.assertEqual(self.on_hosts((1, 1), ["sh", "-c", "[ $LAMELLAR_PE_ID = 1 ] && exit 7; exec sleep 600"]), [7, 7])
        self.assertNotIn("restart", self.err)


for number in range(12):
    add_test(OneHost, f"seed_{number:02}", OneHost.seeded, number)
