"""lamellar-run."""

import os
import select
import signal
import sys
from pathlib import Path

from harness.launch import JobTest, built, launched, scenario


def shell(script):
    return ["sh", "-c", script]


class Launcher(JobTest):
    def test_every_spelling_of_the_options(self):
        show = shell("echo $LAMELLAR_NUM_PES $LAMELLAR_THREADS $LAMELLAR_BACKEND")
        for options in (
            "-n 2 -t 4 --backend shmem",
            "-n2 -t4 --backend=shmem --bind none --",
            "-N=2 -T=4 --lamellae=shmem",
            "--pes 2 --threads-per-pe 4 --lamellae shmem",
        ):
            with self.subTest(options):
                result = self.succeeds([built("tools/lamellar-run"), *options.split(), *show])
                self.assertEqual(result.out, "2 4 shmem\n" * 2)

    def test_arguments_reach_the_program_untouched(self):
        arguments = ["-n", "5", "--help", "--", "", "a b", "$HOME", "-N=1", "[x,y]", "++"]
        result = self.succeeds(launched(1, ["printf", "%s|", *arguments]))
        self.assertEqual(result.out.split("|")[:-1], arguments)

    def test_misuse_is_refused_once(self):
        for command, status, part in (
            (launched(0, ["true"]), 2, "not in range"),
            (launched("two", ["true"]), 2, "two"),
            (launched(2, []), 2, "no program"),
            (launched(2, ["true"], "--nope"), 2, "--nope is not an option"),
            (launched(2, ["true"], "-t", 0), 2, "LAMELLAR_THREADS"),
            (launched(2, ["true"], "--backend", "carrier-pigeon"), 2, "allowed: local, shmem"),
            (launched(2, ["./absent"]), 127, "No such file"),
        ):
            with self.subTest(part):
                result = self.fails(command)
                self.assertEqual((result.status, result.err.count(part)), (status, 1), result)

    def test_adds_nothing_to_the_environment_but_the_job(self):
        names = {line.split("=")[0] for line in self.succeeds(launched(1, ["env", "-0"])).out.split("\0") if line}
        self.assertEqual(names - set(os.environ), {"LAMELLAR_NUM_PES", "LAMELLAR_PE_ID", "LAMELLAR_JOB_ID", "_LAMELLAR_ATTEMPT"})

    def test_lines_stay_whole(self):
        script = (
            "import os\n"
            "for line in range(200):\n"
            "    for piece in range(5): os.write(1, os.environ['LAMELLAR_PE_ID'].encode() * 3000)\n"
            "    os.write(1, b'\\n')\n"
        )
        lines = self.succeeds(launched(3, [sys.executable, "-c", script])).out.splitlines()
        self.assertEqual(sorted(lines), sorted([pe * 15000 for pe in "012"] * 200))

    def test_standard_input_goes_to_pe_0(self):
        result = self.succeeds(launched(3, shell("echo $LAMELLAR_PE_ID:$(cat)")), text="typed")
        self.assertCountEqual(result.out.split(), ["0:typed", "1:", "2:"])

    def test_signals_are_forwarded(self):
        script = (
            "import signal, sys\n"
            "signal.pthread_sigmask(signal.SIG_BLOCK, {int(sys.argv[1])})\n"
            "print('ready', flush=True)\n"
            "print(signal.sigwait({int(sys.argv[1])}).name)\n"
        )
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            job = self.start(launched(2, [sys.executable, "-c", script, int(number)]))
            self.assertEqual([job.read_line(), job.read_line()], ["ready\n"] * 2)
            job.popen.send_signal(number)
            self.assertEqual(job.finish().out, f"{number.name}\n" * 2)

    def test_a_reader_that_has_stalled_keeps_no_signal_back(self):
        deaf = shell('[ $LAMELLAR_PE_ID = 0 ] && exec sleep 600; trap "" TERM; exec yes')
        for command in (launched(2, ["yes"]), [*shell('exec "$@" 2>&1'), "-", *launched(2, deaf)]):
            job = self.start(command)
            with open(f"/proc/{job.popen.pid}/fd/1", "wb") as pipe:
                while select.select([], [pipe], [], 0)[1]:
                    os.sched_yield()
            job.popen.terminate()
            self.assertEqual(job.popen.wait(60), 128 + signal.SIGTERM)
            job.finish()

    def test_a_failure_ends_even_pes_that_ignore_sigterm(self):
        script = "trap '' TERM; [ $LAMELLAR_PE_ID = 1 ] && exit 7; exec sleep 600"
        self.assertEqual(self.fails(launched(3, shell(script)), "ending the others").status, 7)

    def test_a_job_that_a_script_detaches_outlives_the_launcher(self):
        script = 'exec 3< <(LAMELLAR_JOB_ID=apart exec setsid timeout 60 stdbuf -oL "$@" 2>&1); read -r _ pid <&3; echo $pid'
        pid = int(self.succeeds(launched(1, ["bash", "-c", script, "-", *scenario("endless")])).out)
        # A SIGKILL from the lifeline would be pending by now, and would keep it from stopping.
        os.kill(pid, signal.SIGSTOP)
        while (state := Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]) not in "TZX":
            os.sched_yield()
        os.kill(pid, signal.SIGKILL)
        self.assertEqual(state, "T")

    def test_pes_die_with_the_launcher(self):
        under_a_script = [*shell('"$@"; exit $?'), "-", *scenario("endless")]
        for command in (launched(2, scenario("endless")), launched(2, under_a_script), launched(2, under_a_script, "--max-restarts", 1)):
            job = self.start(command)
            pes = [os.pidfd_open(int(job.read_line().split()[1])) for _ in range(2)]
            job.popen.kill()
            for pe in pes:
                self.assertEqual(select.select([pe], [], [], 30)[0], [pe])
                os.close(pe)
            job.finish()
