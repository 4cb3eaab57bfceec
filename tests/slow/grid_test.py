"""The behaviour suites on the grid at several sizes, and the simulator on the smallest budget."""

import itertools

from harness.launch import SOURCE, add_test, built
from harness.suites import CHOICES, ParallelCases, spmd_suite


class Grid(ParallelCases):
    def check(self, suite, pes, backend, settings):
        command, needed = spmd_suite(suite)
        self.passes_everywhere(command, backend, pes, ROUTING="grid", deadline=900, **needed | settings)

    def simulates(self, first):
        self.succeeds([built("tests/simulate"), first, 1000], ROUTING="grid", BUFFER_BUDGET="256K", deadline=900)


# PEs, back end, and other settings. Each test takes the next queue and batcher.
JOBS = [
    (4, "libfabric", {"pes_per_host": 2, "THREADS": 1}),
    (5, "shmem", {"THREADS": 2}),
    (7, "ucx", {"pes_per_host": 3, "THREADS": 1}),
    (12, "shmem", {"THREADS": 1}),
]
choices = zip(itertools.cycle(CHOICES[0]), itertools.cycle(CHOICES[1]))
for source in sorted((SOURCE / "tests/spmd").glob("*.cpp")):
    for size, network, others in JOBS:
        queue, batcher = next(choices)
        add_test(Grid, f"{source.stem}_on_{size}", Grid.check, source.stem, size, network, others | {"CMD_QUEUE": queue, "BATCHER": batcher})
for seed in range(0, 10_000, 1000):
    add_test(Grid, f"simulated_from_seed_{seed}", Grid.simulates, seed)
