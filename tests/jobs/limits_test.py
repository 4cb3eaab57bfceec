"""Floods and crowds stay within their bounds."""

from harness.launch import JobTest, add_test, launched, scenario

MEBIBYTE = 1 << 20


class Floods(JobTest):
    def growth(self, kind, backend, budget, budgets):
        self.need(backend)
        command = launched(5 if kind == "chain" else 3, scenario("floods", kind, budgets), "-t", 1)
        return int(self.succeeds(command, BUFFER_BUDGET=budget, BACKEND=backend, DISABLE_ON_NODE_SHMEM=1).out)

    def stays_bounded(self, kind, backend):
        # Each thread that answers holds a few copies of a reply, and libfabric's pools grow by 4 MiB.
        budget, most = (16 * MEBIBYTE, 20) if kind == "replies" else ((8 if backend == "libfabric" else 4) * MEBIBYTE, 100)
        tenth, whole = (self.growth(kind, backend, budget, budgets) for budgets in (most // 10, most))
        self.assertLess(whole, 3 * budget)
        # How far the buffers fill depends on the scheduling, but the extra messages are 18 budgets or more.
        self.assertLess(whole, tenth + 2 * budget)

    def test_none_deadlocks_at_the_smallest_budget(self):
        for kind in KINDS:
            self.growth(kind, "shmem", "256K", 100)


KINDS = ("slow_pe", "chain", "replies")
for name in KINDS:
    for network in ("shmem", "ucx", "libfabric"):
        add_test(Floods, f"{name}_on_{network}", Floods.stays_bounded, name, network)


class Stacks(JobTest):
    def test_queued_tasks_take_none(self):
        self.succeeds(scenario("queues_a_million_tasks"), THREADS=2)

    def test_thousands_that_wait_for_one_event_finish(self):
        self.succeeds(launched(2, scenario("many_wait_for_one_event", 10_000), "-t", 1))

    def test_100000_finish_or_name_the_limit(self):
        result = self.run_job(launched(2, scenario("many_wait_for_one_event", 100_000), "-t", 1), deadline=600)
        self.assertIn("vm.max_map_count" if result.status else "", result.err)
        self.assertIn(result.status, (0, 1), result)
