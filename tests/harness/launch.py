"""Starts jobs for the tests. Every process is in a group of its own and under a deadline."""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
import uuid
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
DEADLINE = 120
SLOW = "_in_the_slow_suite"
CPUS = sorted(os.sched_getaffinity(0))

_build = None


# Every library stays on loopback, whether or not there is a namespace to keep it there.
PINS = {
    "LAMELLAR_INTERFACE": "lo",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": "lo",
    "FI_TCP_IFACE": "lo",
    "FI_NET_IFACE": "lo",
    "FI_SOCKETS_IFACE": "lo",
    "FI_UDP_IFACE": "lo",
}
ISOLATED = "TESTS_ISOLATED_AS"


def isolate():
    """Starts this program again in a network of its own, if the system allows one."""
    if ISOLATED in os.environ:
        return
    unshare = ["unshare", "--net", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    prepare = "ip link set lo up && mount -t sysfs sysfs /sys && mount -t tmpfs tmpfs /dev/shm"
    if subprocess.run([*unshare, "sh", "-c", prepare], capture_output=True, check=False).returncode == 0:
        os.environ[ISOLATED] = os.environ.get("TESTS_STARTED_BY", str(os.geteuid()))
        os.execvp("unshare", [*unshare, "sh", "-c", prepare + ' && exec "$@"', "-", sys.executable, *sys.argv])


def set_up(build):
    global _build
    _build = build
    # The caller's own job or settings must not reach the jobs under test.
    for name in list(os.environ):
        if name.startswith(("LAMELLAR_", "SLURM_", "PMI_", "PMIX_", "OMPI_", "UCX_", "FI_")):
            del os.environ[name]
    os.environ.update(PINS)
    # A shell ignores these in a background job, and so would every process started from here.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


@functools.cache
def features():
    """The names of the back ends and the launchers that the build has."""
    report = json.loads(Process([built("tools/lamellar-info"), "--json"]).finish().out)
    return {*report["backends"], *report["bootstraps"]}


def build_option(name):
    options = json.loads(built("meson-info/intro-buildoptions.json").read_text())
    return next(option["value"] for option in options if option["name"] == name)


def on_hosts(pes_per_host, command):
    """Gives each run of PEs a host name of its own, which keeps them out of each other's memory."""
    name = f'hostname "host$((LAMELLAR_PE_ID / {pes_per_host}))" && exec "$@"'
    return ["unshare", "--uts", "sh", "-c", name, "-", *command]


def built(name=""):
    return _build / name


def scenario(name, *arguments, program="tests/scenarios"):
    return [built(program), name, *arguments]


def launched(pes, command, *options):
    return [built("tools/lamellar-run"), "-n", pes, *options, *command]


def emulated(word):
    """The words that run a program of a cross build; any other word is left as it is."""
    is_foreign = isinstance(word, Path) and word.is_relative_to(_build) and (_build / "sysroot").exists()
    libraries = f"LD_LIBRARY_PATH={_build}/sysroot/usr/lib/aarch64-linux-gnu:{_build}/sysroot/lib/aarch64-linux-gnu"
    return ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu", "-E", libraries, word] if is_foreign else [word]


@dataclass
class Result:
    status: int
    out: str
    err: str

    def __str__(self):
        return f"status {self.status}\n--- stdout\n{self.out[-4000:]}--- stderr\n{self.err[-4000:]}"


class Process:
    """Keyword arguments in capitals are LAMELLAR_ settings; the others go to Popen."""

    def __init__(self, command, deadline=DEADLINE, cpus=None, environment=None, **options):
        settings = {f"LAMELLAR_{k}": str(options.pop(k)) for k in list(options) if k.isupper()}
        command = [word for given in command for word in emulated(given)]
        if cpus:
            command = ["taskset", "-c", ",".join(map(str, cpus)), *command]
        self.popen = subprocess.Popen(
            [str(word) for word in command],
            env={k: v for k, v in (os.environ | settings | (environment or {})).items() if v is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
            **options,
        )
        self.late = False
        self.timer = threading.Timer(deadline, self._expire)
        self.timer.daemon = True
        self.timer.start()

    def _expire(self):
        self.late = True
        self.kill()

    def kill(self):
        if self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)

    def read_line(self):
        return self.popen.stdout.readline()

    def finish(self, text=""):
        out, err = self.popen.communicate(text)
        self.timer.cancel()
        result = Result(self.popen.returncode, out, err)
        if self.late:
            raise AssertionError(f"{self.popen.args} passed its deadline\n{result}")
        return result


class JobTest(unittest.TestCase):
    def need(self, *names):
        for name in set(names) - features():
            self.skipTest(f"built without {name}")

    def need_namespaces(self):
        if ISOLATED not in os.environ:
            self.skipTest("needs network namespaces")

    def need_root(self):
        if os.environ.get(ISOLATED) != "0":
            self.skipTest("needs root")

    def start(self, command, **options):
        process = Process(command, **options)
        self.addCleanup(process.kill)
        return process

    def run_job(self, command, text="", **options):
        return self.start(command, **options).finish(text)

    def succeeds(self, command, **options):
        result = self.run_job(command, **options)
        self.assertEqual(result.status, 0, result)
        return result

    def fails(self, command, *parts, **options):
        """The job fails, and its standard error holds each of the parts."""
        result = self.run_job(command, **options)
        self.assertGreater(result.status, 0, result)
        for part in parts:
            self.assertIn(part, result.err)
        return result

    def shell_loop(self, command, pes, ranks=None, **options):
        """Starts PEs with no launcher."""
        options = {"JOB_ID": uuid.uuid4(), **options}
        return [self.start(command, NUM_PES=pes, PE_ID=pe, **options) for pe in ranks or range(pes)]

    def all_fail(self, pes, *parts):
        """Every PE fails, and one line among them all gives the reason."""
        results = [pe.finish() for pe in pes]
        self.assertLessEqual({result.status for result in results}, {1, 113}, results)
        # UCX has lines of its own for a peer that ends while they connect: an error, or an assertion.
        lines = [line for result in results for line in result.err.splitlines() if not re.match(r"\[.*( UCX |UCP_WIREUP_MSG)", line)]
        self.assertEqual(len(lines), 1, lines)
        for part in parts:
            self.assertIn(part, lines[0])

    def directory(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        return Path(directory.name)


def add_test(case, name, body, *arguments, slow=False):
    """A slow one runs with the slow suite instead."""
    setattr(case, f"test_{name}{SLOW if slow else ''}", lambda self: body(self, *arguments))
