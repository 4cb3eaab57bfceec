"""The core suites of a build for aarch64, under qemu-user."""

from harness.launch import SOURCE, add_test, built, launched, scenario
from harness.suites import ParallelCases, spmd_suite
from harness.with_numpy import NumpyTest

# Back end, PEs, threads, and other settings.
CONFIGURATIONS = [("local", 1, 3, {"BATCH_OP_THREADS": 3}), ("shmem", 3, 2, {"BUFFER_BUDGET": "4M"})]
# The others count this host's memory, or need what the emulator lacks.
UNITS = "layout npy_header plan ring simd_partitioner task_deque task_queue"


class Core(ParallelCases):
    def suite(self, name, backend, pes, threads, settings):
        command, needed = spmd_suite(name)
        self.passes_everywhere(command, backend, pes, THREADS=threads, deadline=900, **needed | settings)

    def unit(self, name):
        self.assertRegex(self.succeeds([built("tests/unit"), f"--source-file=*/{name}.cpp"], deadline=900).out, r"assertions: +[1-9]")

    def test_conformance(self):
        self.passes_everywhere([built("tests/conformance")], "shmem", 3, deadline=900)

    def test_a_mix_of_all_features(self):
        self.succeeds(launched(3, [built("tests/chaos-mix"), 1], "-t", 2), deadline=900)


class FilesFromX86(NumpyTest):
    def test_chars_load_and_long_doubles_are_refused(self):
        self.numpy('np.save("ch", np.arange(-3, 3, dtype="i1")); np.save("ld", np.arange(5, dtype=np.longdouble))')
        result = self.succeeds(scenario("npy_copy", "ch.npy", "ld.npy"), cwd=self.scratch)
        self.assertRegex(result.out, r"\Acannot load ld.npy: its long doubles are in the format of another kind of CPU.*\n\Z")


for source in sorted((SOURCE / "tests/spmd").glob("*.cpp")):
    for configuration in CONFIGURATIONS:
        add_test(Core, "{}_{}_{}x{}".format(source.stem, *configuration), Core.suite, source.stem, *configuration)
for unit in UNITS.split():
    add_test(Core, f"unit_{unit}", Core.unit, unit)
