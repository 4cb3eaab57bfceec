"""Every suite, the floods and the kill tests, on the grid over two Slurm nodes with 3 and 2 PEs."""

import itertools
import signal

from harness import deaths
from harness.launch import SOURCE, add_test, scenario
from harness.slurm import SlurmTest, words
from harness.suites import spmd_suite

MEBIBYTE = 1 << 20


class GridOnSlurm(SlurmTest):
    def on_five(self, command, network, **settings):
        self.need("PMI-2", network)
        options = {"BACKEND": network, "ROUTING": "grid", "THREADS": 1, "LOG": "error", "deadline": 900} | settings
        return self.on_cluster(f"srun -Q -N2 -n5 -O --mpi=pmi2 {words(*command)}", **options)

    def passes(self, suite, network):
        command, needed = spmd_suite(suite)
        result = self.on_five([*command, "--no-colors"], network, **needed)
        self.assertEqual((result.status, result.out.count("Status: SUCCESS")), (0, 5), result)

    def stays_bounded(self, kind, network):
        result = self.on_five(scenario("floods", kind, 20), network, BUFFER_BUDGET=16 * MEBIBYTE)
        self.assertEqual(result.status, 0, result)
        self.assertLess(int(result.out), 3 * 16 * MEBIBYTE)

    def ends_with_its_victim(self, phase, victim, network):
        result = self.on_five(scenario("victim_in", phase, victim, signal.SIGKILL.value), network)
        self.assertNotEqual(result.status, 0)
        self.assertIn(f"PE {victim} ended", result.err)


networks = itertools.cycle(("ucx", "libfabric"))
for source in sorted((SOURCE / "tests/spmd").glob("*.cpp")):
    add_test(GridOnSlurm, source.stem, GridOnSlurm.passes, source.stem, next(networks))
for flood, name in itertools.product(("slow_pe", "chain", "replies"), ("ucx", "libfabric")):
    add_test(GridOnSlurm, f"flood_of_{flood}_on_{name}", GridOnSlurm.stays_bounded, flood, name)
for pe, moment in enumerate(deaths.PHASES):
    add_test(GridOnSlurm, f"death_in_{moment}", GridOnSlurm.ends_with_its_victim, moment, pe, next(networks))
