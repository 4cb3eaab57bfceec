"""Jobs finish however their PEs are scheduled, and cost little while they wait."""

from pathlib import Path

from harness.launch import CPUS, JobTest, add_test, built, launched, scenario


class Progress(JobTest):
    def test_10000_oversubscribed_rounds_stay_apart(self):
        self.succeeds(launched(5, scenario("rounds_stay_apart")), cpus=CPUS[:2])

    def passes_barriers(self, sizes):
        """At every factor, with and without PE 0."""
        for pes in sizes:
            # From one less than the size, all factors give the same single round.
            for factor in range(1, max(pes, 2)):
                with self.subTest(pes=pes, factor=factor):
                    self.succeeds(launched(pes, scenario("barriers"), "-t", 1), BARRIER_DISSEMINATION_FACTOR=factor)

    def test_a_pe_that_never_has_to_wait_still_serves_messages(self):
        for calls in ("barriers", "requests"):
            for thread, most in (("any", 32), ("main", 4)):
                with self.subTest(calls=calls, thread=thread):
                    result = self.succeeds(launched(2, scenario("never_has_to_wait", calls), "-t", 1), HANDLER_THREAD=thread)
                    self.assertLessEqual(int(result.out), most)

    def test_a_request_after_one_that_was_waited_for_passes_through_no_buffer(self):
        self.assertGreater(int(self.succeeds(launched(2, scenario("lone_requests_leave_at_once"), "-t", 1)).out), 90)

    def test_main_runs_handlers_in_a_collective_whose_steps_all_came_early(self):
        self.succeeds(launched(2, scenario("steps_come_early"), "-t", 1), HANDLER_THREAD="main")


add_test(Progress, "barriers_of_up_to_10_pes", Progress.passes_barriers, range(1, 11))
add_test(Progress, "barriers_of_11_to_18_pes", Progress.passes_barriers, range(11, 19), slow=True)


class BusyMain(JobTest):
    alone = True  # a thread that is preempted looks as if it were away

    def test_a_sleeping_task_resumes_between_barriers_that_end_at_once(self):
        self.succeeds(launched(1, scenario("sleeper_beside_barriers"), "-t", 1))

    def test_a_task_starts_although_main_never_waits(self):
        for calls in ("barriers", "posts"):
            with self.subTest(calls=calls):
                self.assertLess(float(self.succeeds(launched(1, scenario("task_beside_busy_main", calls), "-t", 1)).out), 0.02)

    def test_a_sender_with_a_backlog_serves_no_longer_than_it_sends(self):
        result = self.succeeds(launched(2, scenario("sends_with_a_backlog"), "-t", 1), HANDLER_THREAD="main", AM_SIZE_THRESHOLD=1000)
        self.assertIn(int(result.out), (1, 2, 3))


class Crowded(JobTest):
    alone = True

    def test_16_pes_share_2_cpus_with_no_setting(self):
        result = self.succeeds(launched(16, scenario("crowded_host")), cpus=CPUS[:2], deadline=30)
        self.assertEqual(result.err, "")


class Large(JobTest):
    def test_64_pes_give_right_answers(self):
        self.assertIn("on 64 PEs", self.succeeds(launched(64, [built("examples/histogram")])).out)

    def pass_a_mix_of_all_features(self, pes):
        self.succeeds(launched(pes, [built("tests/chaos-mix"), 1]), deadline=600)


for size in (24, 64):
    add_test(Large, f"{size}_pes_pass_a_mix_of_all_features", Large.pass_a_mix_of_all_features, size, slow=size > 24)


class LargeCollectives(JobTest):
    def way(self, refused="nothing", **settings):
        result = self.succeeds(launched(3, scenario("large_collectives", refused), "-t", 1), LOG="info", **settings)
        return result.out.strip(), result.err.count("refuses process_vm_readv")

    def test_a_host_copies_directly_or_says_that_it_may_not(self):
        yama = Path("/proc/sys/kernel/yama/ptrace_scope")
        allowed = [("direct", 0), *([("through buffers", 1)] if yama.exists() and int(yama.read_text()) else [])]
        way = self.way()
        self.assertIn(way, allowed)
        self.assertEqual(self.succeeds(launched(3, scenario("large_exchanges", 4_500_001, "read-only"))).out.strip(), way[0])

    def test_all_use_buffers_if_one_pe_is_refused(self):
        for call in ("read", "write"):
            self.assertEqual(self.way(call), ("through buffers", 1))

    def test_a_reduction_that_one_pe_cannot_stage_throws_on_all(self):
        result = self.succeeds(launched(4, scenario("reduction_with_full_heap")), HEAP_SIZE="4M", HEAP_MODE="static")
        self.assertEqual(result.out.count("raise LAMELLAR_HEAP_SIZE"), 4 * 30, result)

    def test_memory_that_libfabric_refuses_is_staged_on_either_side(self):
        self.need("ucx", "libfabric")
        refusing = f'[ "$LAMELLAR_PE_ID" = 2 ] || export REFUSE_PRIVATE=1 LD_PRELOAD={built("tests/libunregistrable.so")}; exec "$@"'
        command = ["sh", "-c", refusing, "-", *scenario("large_collectives", "nothing")]
        result = self.succeeds(launched(3, command), BACKEND="libfabric", DISABLE_ON_NODE_SHMEM=1)
        self.assertEqual(result.err.count("a large transfer passes through buffers"), 2, result)

    def needs_no_buffers(self, backend, provider):
        self.need(backend)
        self.assertEqual(self.way(BACKEND=backend, ROFI_PROVIDER=provider, DISABLE_ON_NODE_SHMEM=1), ("direct", 0))
        command = launched(3, scenario("large_exchanges", 4_500_001, "read-only", "rooted"))
        self.assertEqual(self.succeeds(command, BACKEND=backend, ROFI_PROVIDER=provider, DISABLE_ON_NODE_SHMEM=1).out, "direct\n")


for network, provider in (("ucx", ""), ("libfabric", "tcp"), ("libfabric", "sockets"), ("libfabric", "shm")):
    add_test(LargeCollectives, f"need_no_buffers_on_{network}_{provider}".strip("_"), LargeCollectives.needs_no_buffers, network, provider)


class Waiting(JobTest):
    def options(self, backend):
        self.need(backend)
        return {"BACKEND": backend, "DISABLE_ON_NODE_SHMEM": 1}

    def uses_under_5_percent_of_a_core(self, backend):
        jobs = [self.start(launched(3, scenario("idle"), "-t", threads), **self.options(backend)) for threads in (1, 2)]
        for job in jobs:
            result = job.finish()
            figures = [float(figure) for figure in result.out.split()]
            self.assertEqual(len(figures), 6, result)
            self.assertLess(max(figures[::2]), 0.05)
            # Twenty ticks a second, ten heartbeats sent or heard, and a few more as the PE settles.
            self.assertLess(max(figures[1::2]), 48, result)

    def outlives_lost_wake_ups(self, backend):
        command = ["env", f"LD_PRELOAD={built('tests/libdeaf.so')}", *scenario("pings_a_long_sleeper")]
        self.assertIn("deaf", self.succeeds(launched(2, command, "-t", 1), **self.options(backend)).out)

    def loses_no_ping_around_the_sleep_threshold(self, backend):
        self.succeeds(launched(2, scenario("pings_around_sleep"), "-t", 1), **self.options(backend))

    def is_served_by_a_pe_that_computes(self, backend):
        """The target computes until it has been served, so a PE that needed it would hang."""
        for threads, busy in ((1, 1), (2, 1), (2, 2)):
            result = self.succeeds(launched(2, scenario("target_computes", busy), "-t", threads), **self.options(backend))
            self.assertEqual(result.out.split()[::2], ["put", "get", "atomic"])
        self.succeeds(launched(2, scenario("owner_computes"), "-t", 1), **self.options(backend))


for name in ("shmem", "ucx", "libfabric"):
    for body in (
        Waiting.uses_under_5_percent_of_a_core,
        Waiting.loses_no_ping_around_the_sleep_threshold,
        Waiting.is_served_by_a_pe_that_computes,
    ):
        add_test(Waiting, f"{body.__name__}_on_{name}", body, name)
for name in ("ucx", "libfabric"):
    add_test(Waiting, f"outlives_lost_wake_ups_on_{name}", Waiting.outlives_lost_wake_ups, name)


class Fibers(JobTest):
    def keep_exceptions(self, program):
        command = scenario("fibers_keep_their_exceptions", program=program)
        return int(self.succeeds(launched(2, command, "-t", 1)).out.split()[1])

    def test_keep_their_thread_in_an_lto_build(self):
        command = scenario("fibers_keep_their_thread", program="tests/fibers-lto")
        self.succeeds(launched(2, command, "-t", 3))

    def test_keep_their_exceptions(self):
        self.keep_exceptions("tests/fibers-lto")

    def test_keep_their_exceptions_on_a_newer_boost(self):
        if not built("tests/fibers-newer-boost").exists():
            self.skipTest("configure with -Dnewer_boost=PREFIX")
        self.assertGreaterEqual(self.keep_exceptions("tests/fibers-newer-boost"), 108800)
