"""Sizes past 2 and 4 GiB. They need about 18 GB of memory."""

from harness.launch import JobTest, add_test, launched, scenario


class Huge(JobTest):
    def check(self, name, size, backend):
        self.need(backend)
        command = launched(1 if backend == "local" else 2, scenario(name, size))
        self.succeeds(command, deadline=900, BACKEND=backend, DISABLE_ON_NODE_SHMEM=1)


for backend in ("local", "shmem", "ucx", "libfabric"):
    for gib in (2, 4):
        for name in ("huge_messages", "huge_transfers", "huge_array", "wide_product"):
            add_test(Huge, f"{name}_over_{gib}_gib_on_{backend}", Huge.check, name, (gib << 30) + 1, backend)
