"""The doctest programs: each unit file, and each SPMD suite in each configuration."""

import itertools

from harness.launch import SOURCE, JobTest, add_test, built, launched
from harness.suites import CHOICES, NETWORK_ONLY, ParallelCases, spmd_suite

# Back end, PEs, threads, and other settings.
CONFIGURATIONS = [
    ("local", 1, 1, {}),
    ("local", 1, 3, {"CMD_QUEUE": "get", "EXECUTOR": "asio"}),
    ("shmem", 1, 2, {"HEAP_SIZE": "1M"}),
    ("shmem", 2, 1, {}),
    ("shmem", 2, 2, {"CMD_QUEUE": "batched", "CMD_BUF_LEN": 3, "ARRAY_INDEX_SIZE": "static"}),
    ("shmem", 3, 1, {"CMD_QUEUE": "putslots", "BUFFER_BUDGET": "256K", "BATCHER": "direct"}),
    ("shmem", 3, 3, {"BUFFER_BUDGET": "1M", "AM_SIZE_THRESHOLD": 500, "BATCH_OP_THREADS": 3}),
    ("shmem", 4, 2, {"CMD_QUEUE": "put", "BARRIER_DISSEMINATION_FACTOR": 1, "BATCHER": "team_am"}),
    ("shmem", 3, 2, {"HANDLER_THREAD": "main", "BUFFER_BUDGET": "1M"}),
    ("shmem", 5, 1, {"BUFFER_BUDGET": "4M", "AM_GROUP_BATCH_SIZE": 700}),
    ("shmem", 4, 3, {"ROUTING": "grid", "CMD_QUEUE": "put", "BATCHER": "team_am", "HANDLER_THREAD": "main"}),
    ("shmem", 7, 1, {"ROUTING": "grid", "BUFFER_BUDGET": "256K"}),
]

# With no shared memory, and then with it inside each of two hosts.
for network in ("ucx", "libfabric"):
    CONFIGURATIONS += [
        (network, 1, 2, NETWORK_ONLY),
        (network, 2, 1, NETWORK_ONLY | {"CMD_QUEUE": "putslots", "EXECUTOR": "asio"}),
        (network, 3, 2, NETWORK_ONLY | {"BUFFER_BUDGET": "1M"}),
        (network, 4, 1, {"pes_per_host": 2} | ({"ROUTING": "grid"} if network == "ucx" else {})),
    ]

# Back end, and libfabric's provider. `shm` addresses memory by its virtual address.
LAMELLAE = [
    ("local", ""),
    ("shmem", ""),
    ("ucx", ""),
    ("libfabric", "tcp;ofi_rxm"),
    ("libfabric", "sockets"),
    ("libfabric", "shm"),
]


class Unit(JobTest):
    def check(self, file):
        result = self.succeeds([built("tests/unit"), f"--source-file=*/{file.name}"])
        self.assertRegex(result.out, r"assertions: +[1-9]")


class Spmd(ParallelCases):
    def check(self, suite, backend, pes, threads, settings):
        command, needed = spmd_suite(suite)
        self.passes_everywhere(command, backend, pes, THREADS=threads, **needed | settings)


class Pairwise(ParallelCases):
    """The messaging suites with every pair of choices."""

    COVER = [
        (queue, CHOICES[1][(i + j) % 3], CHOICES[2][(i + j) % 2], backend)
        for i, queue in enumerate(CHOICES[0])
        for j, backend in enumerate(CHOICES[3])
    ]

    def test_the_cover_is_complete(self):
        for a, b in itertools.combinations(range(len(CHOICES)), 2):
            self.assertEqual({(row[a], row[b]) for row in self.COVER}, set(itertools.product(CHOICES[a], CHOICES[b])))


class Conformance(ParallelCases):
    def check(self, backend, provider, settings=NETWORK_ONLY):
        pes = 1 if backend == "local" else 3
        result = self.passes_everywhere([built("tests/conformance")], backend, pes, ROFI_PROVIDER=provider, **settings)
        self.assertEqual(result.err, "")

    def never_fills_the_window(self, case, buffer):
        self.need("libfabric")
        self.need_namespaces()
        # The buffers would grow if the receiver kept up.
        fixed = f'ip link set lo up && for way in r w; do echo 4096 {buffer} {buffer} >/proc/sys/net/ipv4/tcp_${{way}}mem || exit; done && exec "$@"'
        flood = launched(3, [built("tests/conformance"), "--no-skip", f"--test-case={case}*"])
        result = self.succeeds(["unshare", "--net", "sh", "-c", fixed, "-", *flood], BACKEND="libfabric", ROFI_PROVIDER="sockets", **NETWORK_ONLY)
        self.assertEqual(result.out.count(" 1 passed"), 3, result)


for choice in Pairwise.COVER:
    add_test(Pairwise, "_".join(choice), Pairwise.passes_messaging_suites, *choice)

add_test(Conformance, "commands_never_fill_the_window_of_the_sockets_provider", Conformance.never_fills_the_window, "commands of every size", 128 << 10)
add_test(Conformance, "transfers_never_fill_the_window_of_the_sockets_provider", Conformance.never_fills_the_window, "transfers may be", 64 << 10, slow=True)
for lamella in LAMELLAE:
    add_test(Conformance, "_".join(lamella).replace(";", "_").strip("_"), Conformance.check, *lamella)
for network in ("ucx", "libfabric"):
    add_test(Conformance, f"{network}_routed", Conformance.check, network, "", {"pes_per_host": 2})
for lamella in LAMELLAE[2:]:
    name = "_".join(lamella).replace(";", "_").strip("_")
    add_test(Conformance, f"{name}_looking_up_addresses", Conformance.check, *lamella, NETWORK_ONLY | {"ROUTING": "grid"}, slow="sockets" in name)

for source in sorted((SOURCE / "tests/unit").glob("*.cpp")):
    if source.name != "main.cpp":
        add_test(Unit, source.stem, Unit.check, source)

for source in sorted((SOURCE / "tests/spmd").glob("*.cpp")):
    for configuration in CONFIGURATIONS:
        name = "{}_{}_{}x{}".format(source.stem, *configuration)
        add_test(Spmd, name, Spmd.check, source.stem, *configuration)
for size in range(6, 10):
    add_test(Spmd, f"every_collective_shmem_{size}x1", Spmd.check, "every_collective", "shmem", size, 1, {})
