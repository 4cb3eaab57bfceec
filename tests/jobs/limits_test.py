"""Floods and crowds stay within their bounds."""

import random

from harness.launch import JobTest, add_test, launched, scenario

MEBIBYTE = 1 << 20


class Floods(JobTest):
    def growth(self, kind, backend, budget, budgets, grid=None):
        """`grid` is the number of PEs for a run on the grid."""
        self.need(backend)
        command = launched(grid or (5 if kind == "chain" else 3), scenario("floods", kind, budgets), "-t", 1)
        routing = "grid" if grid else "direct"
        return int(self.succeeds(command, BUFFER_BUDGET=budget, BACKEND=backend, ROUTING=routing, DISABLE_ON_NODE_SHMEM=1).out)

    def stays_bounded(self, kind, backend, grid=None):
        # Each thread that answers holds a few copies of a reply, and libfabric's pools grow by 4 MiB.
        budget, most = (16 * MEBIBYTE, 20) if kind == "replies" else ((8 if backend == "libfabric" else 4) * MEBIBYTE, 100)
        tenth, whole = (self.growth(kind, backend, budget, budgets, grid) for budgets in (most // 10, most))
        self.assertLess(whole, 3 * budget)
        # How far the buffers fill depends on the scheduling, but the extra messages are 18 budgets or more.
        self.assertLess(whole, tenth + 2 * budget)

    def test_none_deadlocks_at_the_smallest_budget(self):
        for kind in KINDS:
            for grid in (None, 7):
                self.growth(kind, "shmem", "256K", 100, grid)


KINDS = ("slow_pe", "chain", "replies")
for name in KINDS:
    for network in ("shmem", "ucx", "libfabric"):
        add_test(Floods, f"{name}_on_{network}", Floods.stays_bounded, name, network, slow=(name, network) == ("chain", "libfabric"))
    for size in (4, 5, 7, 12):
        add_test(Floods, f"{name}_on_a_grid_of_{size}", Floods.stays_bounded, name, "shmem", size, slow=size > 5)


class Queues(JobTest):
    """Each flood is of ten budgets or more."""

    BUDGET = 8 * MEBIBYTE

    def stays_bounded(self, backend, pes, threads, *command, budgets=3, **settings):
        self.need(backend)
        # libfabric's own pools grow by up to 20 MiB.
        budget = 2 * self.BUDGET if backend == "libfabric" else self.BUDGET
        options = {"BUFFER_BUDGET": budget, "BACKEND": backend, "DISABLE_ON_NODE_SHMEM": 1} | settings
        growth = int(self.succeeds(launched(pes, scenario(*command), "-t", threads), **options).out)
        self.assertLess(growth, budgets * budget)

    def of_a_collective(self, call, backend):
        self.stays_bounded(backend, 4, 1, "moves_large_blocks", call, 4 * self.BUDGET, budgets=1)

    def test_of_posts_behind_a_guard_on_the_grid(self):
        for sender in ("main", "handlers"):
            self.stays_bounded("shmem", 4, 1, "floods_a_locked_array", "local", "post", sender, 4_000_000, ROUTING="grid")

    def test_of_a_sort_beside_one_copy_of_the_array(self):
        for layout in ("block", "cyclic"):
            self.stays_bounded("shmem", 3, 2, "sorts_an_array", layout, 4 * self.BUDGET, budgets=1)

    def test_of_a_few_updates_between_waits(self):
        for waits in ("yields", "barriers"):
            self.stays_bounded("shmem", 2, 1, "floods_with_updates", 40_000, waits)

    def test_of_one_large_message_to_each_pe(self):
        self.stays_bounded("shmem", 20, 1, "sends_to_stopped_pes", "posts")

    def test_of_signals(self):
        self.stays_bounded("shmem", 2, 1, "sends_to_stopped_pes", "signals", budgets=1)

    def test_of_loads_of_repeated_indices(self):
        self.stays_bounded("shmem", 2, 1, "loads_from_a_stopped_pe")

    def test_of_posts_from_one_entry_of_a_loop(self):
        self.stays_bounded("shmem", 2, 1, "floods_from_a_loop", 8_000_000)

    def test_of_a_first_put_from_a_loop(self):
        self.stays_bounded("ucx", 2, 1, "puts_from_a_loop", 10 * self.BUDGET)

    def test_of_a_loop_whose_entries_are_all_wanted(self):
        for backend, calls in (("shmem", "posts"), ("ucx", "puts")):
            self.stays_bounded(backend, 2, 1, "floods_from_wanted_entries", calls)

    def test_wait_all_covers_posts_behind_a_guard(self):
        self.succeeds(launched(2, scenario("wait_all_covers_posts_behind_a_guard")))

    def test_a_spawner_is_not_held_up_by_tasks_that_wait_for_it(self):
        self.succeeds(scenario("spawns_tasks_that_wait_for_their_spawner"), BUFFER_BUDGET=self.BUDGET, THREADS=1)


for sender in ("main", "handlers", "visitors"):
    for lock, call, count in (("local", "post", 4_000_000), ("local", "post_visit", 1_000_000), ("local", "fetch_add", 200_000), ("global", "post", 200_000)):
        flood = ("floods_a_locked_array", lock, call, sender, count)
        add_test(Queues, f"of_{call}_on_a_{lock}_lock_from_{sender}", Queues.stays_bounded, "shmem", 2, 1, *flood)
    for network in ("ucx", "libfabric"):
        add_test(Queues, f"of_puts_from_{sender}_on_{network}", Queues.stays_bounded, network, 2, 1, "floods_with_puts", sender, 25_000)
for sender in ("buckets", "repeats", "loop"):
    flood = ("floods_a_locked_array", "local", "post_visit", sender, 1_000_000)
    add_test(Queues, f"of_post_visit_on_a_local_lock_from_{sender}", Queues.stays_bounded, "shmem", 2, 1, *flood)
    add_test(Queues, f"of_puts_from_{sender}_on_ucx", Queues.stays_bounded, "ucx", 2, 1, "floods_with_puts", sender, 25_000)
for spawner in ("main", "loop", "task", "thread"):
    add_test(Queues, f"of_tasks_from_{spawner}", Queues.stays_bounded, "local", 1, 1, "floods_with_tasks", spawner, 2_000_000)
for name in ("all_gatherv", "all_gather", "gatherv", "gather", "scatter", "broadcast", "all_to_all", "all_to_allv"):
    add_test(Queues, f"of_{name}", Queues.of_a_collective, name, "shmem")
add_test(Queues, "of_all_to_all_on_ucx", Queues.of_a_collective, "all_to_all", "ucx")


class Stacks(JobTest):
    def waiters_on_a_lock_leave_some(self, kind, threads):
        self.succeeds(launched(2, scenario("many_wait_for_one_lock", kind), "-t", threads))

    def test_a_holder_gets_the_message_behind_all_that_wait(self):
        self.succeeds(launched(2, scenario("holder_needs_the_last_of_many"), "-t", 1))

    def test_a_holder_gets_the_message_behind_all_that_wait_on_the_grid(self):
        self.succeeds(launched(4, scenario("holder_needs_the_last_of_many"), "-t", 1), ROUTING="grid")

    def test_a_holder_gets_a_message_behind_more_than_may_be_copied(self):
        self.succeeds(launched(2, scenario("holder_needs_another_handler"), "-t", 1), BUFFER_BUDGET="8M")

    def a_holder_gets_what_follows_a_loops_flood(self):
        self.succeeds(launched(2, scenario("holder_needs_the_end_of_a_loop"), "-t", 1), BUFFER_BUDGET="8M")

    def test_one_large_operation_does_not_wait_for_a_guard(self):
        self.succeeds(launched(2, scenario("large_operation_behind_a_guard")), BUFFER_BUDGET="8M")

    def a_long_chain_needs_none_for_each_step(self, kind, pes, steps):
        self.succeeds(launched(pes, scenario("chains_futures", kind, steps), "-t", 1), STACK_SIZE="128K")

    def test_the_default_is_as_deep_as_a_threads(self):
        self.succeeds(scenario("uses_a_deep_stack"))

    def test_queued_tasks_take_none(self):
        self.succeeds(scenario("queues_a_million_tasks"), THREADS=2)

    def test_thousands_that_wait_for_one_event_finish(self):
        self.succeeds(launched(2, scenario("many_wait_for_one_event", 10_000), "-t", 1))

    def test_they_do_under_a_limit_on_addresses_too(self):
        self.succeeds(["prlimit", f"--as={12 << 30}", *launched(2, scenario("many_wait_for_one_event", 2000), "-t", 1)], HEAP_SIZE="1G")

    def a_stall_leaves_some(self, kind, threads):
        self.succeeds(launched(2, scenario("many_wait_for_a_while", kind), "-t", threads))

    def test_a_stall_leaves_some_though_a_flood_wants_a_lock(self):
        self.succeeds(launched(2, scenario("many_want_a_lock_in_a_stall"), "-t", 4))

    def a_few_that_finish_do_not_hold_up_the_rest(self):
        self.succeeds(launched(2, scenario("most_wait_for_the_last"), "-t", 1), deadline=120)

    def too_many_for_the_addresses_name_the_limit(self):
        command = ["prlimit", f"--as={12 << 30}", *launched(2, scenario("many_wait_for_one_event", 100_000), "-t", 1)]
        result = self.run_job(command, deadline=200, HEAP_SIZE="1G", STACK_SIZE="8M")
        self.assertEqual(result.status, 1, result)
        self.assertIn("lower LAMELLAR_STACK_SIZE", result.err)

    def test_100000_finish_or_name_the_limit(self):
        result = self.run_job(launched(2, scenario("many_wait_for_one_event", 100_000), "-t", 1), deadline=600)
        self.assertIn("vm.max_map_count" if result.status else "", result.err)
        self.assertIn(result.status, (0, 1), result)


for name in ("requests", "follow_ups", "tasks"):
    for workers in (1, 2):
        add_test(Stacks, f"{name}_on_one_lock_with_{workers}_workers", Stacks.waiters_on_a_lock_leave_some, name, workers)
add_test(Stacks, "a_holder_gets_what_follows_a_loops_flood", Stacks.a_holder_gets_what_follows_a_loops_flood, slow=True)
add_test(Stacks, "a_few_that_finish_do_not_hold_up_the_rest", Stacks.a_few_that_finish_do_not_hold_up_the_rest, slow=True)
add_test(Stacks, "too_many_for_the_addresses_name_the_limit", Stacks.too_many_for_the_addresses_name_the_limit, slow=True)
for name in ("tasks", "handlers"):
    add_test(Stacks, f"a_stall_of_{name}_on_32_workers_leaves_some", Stacks.a_stall_leaves_some, name, 32)
for chain in (("then", 1, 10**6), ("spawn", 1, 10**6), ("when_all", 1, 10**6), ("handler", 2, 10**5)):
    add_test(Stacks, f"a_chain_by_{chain[0]}", Stacks.a_long_chain_needs_none_for_each_step, *chain)


class MapMemory(JobTest):
    def test_is_little_more_than_the_entries_and_goes_back_to_the_system(self):
        for way, most in (("grown", 35), ("reserved", 25)):
            peak, left = map(int, self.succeeds(scenario("fills_a_map", way), THREADS=1).out.split())
            self.assertLess(peak, most)
            self.assertLess(left, 3)


class KeyOrder(JobTest):
    def test_the_order_of_an_earlier_run_costs_no_more_than_a_shuffled_one(self):
        def load(keys):
            comparisons, *order = self.succeeds(scenario("reloads_keys"), text="\n".join(keys), THREADS=1).out.split()
            return int(comparisons), order

        _, order = load(map(str, range(50_000)))
        self.assertLess(load(order)[0], 3 * load(random.Random(1).sample(order, len(order)))[0])
