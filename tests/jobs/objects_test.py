"""Distributed objects over a long life, under contention, and at the end of the job."""

from harness.launch import JobTest, add_test, launched, on_hosts, scenario


class Objects(JobTest):
    def options(self, backend):
        self.need(backend)
        return {"BACKEND": backend, "DISABLE_ON_NODE_SHMEM": 1}

    def leave_memory_flat(self, backend, pes, count):
        early, late = map(int, self.succeeds(launched(pes, scenario("churn", count)), **self.options(backend)).out.split())
        self.assertLess(late - early, 1024)

    def share_one_word_with_a_neighbour_and_a_far_pe(self, backend):
        self.need(backend)
        self.need_namespaces()
        self.succeeds(launched(3, on_hosts(2, scenario("one_word"))), BACKEND=backend)

    def are_served_by_a_pe_that_computes(self, backend):
        self.succeeds(launched(2, scenario("region_target_computes"), "-t", 1), **self.options(backend))

    def outlive_the_exit_callbacks_and_the_world(self, backend):
        self.assertEqual(self.succeeds(launched(3, scenario("exit_callbacks")), **self.options(backend)).err, "")


for case in (("local", 1, 100_000), ("shmem", 2, 100_000), ("ucx", 2, 10_000)):
    add_test(Objects, f"leave_memory_flat_on_{case[0]}", Objects.leave_memory_flat, *case)
for name in ("shmem", "ucx", "libfabric"):
    bodies = [Objects.are_served_by_a_pe_that_computes, Objects.outlive_the_exit_callbacks_and_the_world]
    for body in bodies + [Objects.share_one_word_with_a_neighbour_and_a_far_pe] * (name != "shmem"):
        add_test(Objects, f"{body.__name__}_on_{name}", body, name)
