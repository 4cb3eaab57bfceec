"""The core suites in a build with a sanitizer, which must stay silent but for planted faults."""

from chaos import campaign, restarts
from harness.launch import JobTest, add_test, build_option, built, launched, scenario
from harness.suites import ParallelCases, spmd_suite

# Back end, PEs, threads, and other settings.
CONFIGURATIONS = [
    ("local", 1, 3, {"EXECUTOR": "asio", "BATCH_OP_THREADS": 3}),
    ("shmem", 3, 2, {"BUFFER_BUDGET": "1M"}),
    ("shmem", 2, 1, {"CMD_QUEUE": "putslots", "BATCHER": "team_am"}),
]
SUITES = "arrays collective_errors collectives completion darcs floods flow_control groups large_exchanges lock_scopes locks"
SUITES += " combined_batches lines map_updates messages promises regions rw_darcs sparse_matrices stripes tasks teams"


class Core(ParallelCases):
    def check(self, suite, backend, pes, threads, settings):
        command, needed = spmd_suite(suite)
        result = self.passes_everywhere(command, backend, pes, THREADS=threads, deadline=600, **needed | settings)
        self.assertNotIn("Sanitizer", result.err)

    def test_a_mix_of_all_features_with_every_report_on(self):
        files = {"STATS": self.directory() / "stats", "TRACE": self.directory() / "trace"}
        for seed in range(3):
            result = self.succeeds(launched(3, campaign.mix(seed), "-t", 2), DEADLOCK_WARNING_TIMEOUT=0.2, **files)
            self.assertNotIn("Sanitizer", result.err)

    def test_checkpoints_through_a_restart(self):
        for store in ("memory", self.directory()):
            command = launched(3, restarts.iterate(store, (0, 1, "work", 3, 0, 9)), "-t", 2, "--max-restarts", 1)
            self.assertNotIn("Sanitizer", self.succeeds(command).err)

    def test_the_protocols_on_the_simulator(self):
        self.assertEqual(self.succeeds([built("tests/simulate"), 0, 20], deadline=600).err, "")


class Fibers(JobTest):
    def test_that_throw_are_clean(self):
        command = scenario("fibers_keep_their_exceptions", program="tests/planted")
        self.assertEqual(self.succeeds(launched(2, command, "-t", 1)).err, "")

    def test_a_planted_fault_is_reported(self):
        if "thread" in build_option("b_sanitize"):
            self.fails(scenario("races", program="tests/planted"), "data race", THREADS=2)
        else:
            self.succeeds(scenario("overruns_an_array", 3, program="tests/planted"))
            self.fails(scenario("overruns_an_array", 5, program="tests/planted"), "stack-buffer-overflow")


for name in SUITES.split():
    for configuration in CONFIGURATIONS:
        add_test(Core, "{}_{}_{}x{}".format(name, *configuration), Core.check, name, *configuration)
for name in "arrays completion darcs lock_scopes messages teams".split():
    add_test(Core, f"{name}_on_the_grid", Core.check, name, "shmem", 4, 2, {"ROUTING": "grid", "BUFFER_BUDGET": "1M"})
