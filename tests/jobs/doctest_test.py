"""The doctest programs: each unit file, and each SPMD suite in each configuration."""

import re

from harness.launch import SOURCE, JobTest, add_test, built, launched

# Back end, PEs, threads, and other settings.
CONFIGURATIONS = [
    ("local", 1, 1, {}),
    ("local", 1, 3, {"CMD_QUEUE": "get"}),
    ("shmem", 1, 2, {"HEAP_SIZE": "1M"}),
    ("shmem", 2, 1, {}),
    ("shmem", 2, 2, {"CMD_QUEUE": "batched", "CMD_BUF_LEN": 3, "ARRAY_INDEX_SIZE": "static"}),
    ("shmem", 3, 1, {"CMD_QUEUE": "getslots", "BUFFER_BUDGET": "256K"}),
    ("shmem", 3, 3, {"BUFFER_BUDGET": "1M", "AM_SIZE_THRESHOLD": 500}),
    ("shmem", 4, 2, {"CMD_QUEUE": "get", "BARRIER_DISSEMINATION_FACTOR": 1}),
    ("shmem", 5, 1, {"BUFFER_BUDGET": "4M"}),
]


class Unit(JobTest):
    def check(self, file):
        result = self.succeeds([built("tests/unit"), f"--source-file=*/{file.name}"])
        self.assertRegex(result.out, r"assertions: +[1-9]")


class Spmd(JobTest):
    def check(self, suite, backend, pes, threads, settings):
        command = [built("tests/spmd"), f"--test-suite={suite}", "--no-intro"]
        result = self.succeeds(launched(pes, command, "-t", threads, "--backend", backend), **settings)
        self.assertEqual(len(re.findall(r"test cases: +[1-9]", result.out)), pes, result)


for source in sorted((SOURCE / "tests/unit").glob("*.cpp")):
    if source.name != "main.cpp":
        add_test(Unit, source.stem, Unit.check, source)

for source in sorted((SOURCE / "tests/spmd").glob("*.cpp")):
    for configuration in CONFIGURATIONS:
        name = "{}_{}_{}x{}".format(source.stem, *configuration)
        add_test(Spmd, name, Spmd.check, source.stem, *configuration)
