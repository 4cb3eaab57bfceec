"""Each setting has the effect that the manual gives it."""

import uuid

from harness.launch import JobTest, add_test, built, launched, on_hosts, scenario

MIB = 1 << 20
BACKENDS = ("shmem", "ucx", "libfabric")


class Effects(JobTest):
    def observe(self, *words, pes=2, backend="shmem", **settings):
        """The "name value" lines of a scenario."""
        self.need(backend)
        settings = {"THREADS": 1, "BACKEND": backend, "DISABLE_ON_NODE_SHMEM": "TRUE", **settings}
        result = self.succeeds(launched(pes, scenario(*words)), **settings)
        return {name: int(value) for name, value in map(str.split, result.out.splitlines())}


class Queues(Effects):
    def eight_buffers(self, size, *names, **settings):
        seen = self.observe("to_a_stopped_pe", 8, size, AM_SIZE_THRESHOLD=0, **settings)
        return tuple(seen[name] for name in names)

    def move_buffers_as_their_names_say(self, backend):
        for queue, in_flight in {"get": 1, "getslots": 4, "geteager": 4, "put": 1, "putslots": 4, "puteager": 4}.items():
            with self.subTest(queue):
                *seen, moved = self.eight_buffers(10_000, "announced_at_once", "gets", "puts", "moved", backend=backend, CMD_QUEUE=queue)
                self.assertEqual(seen, [in_flight, *((8, 0) if queue.startswith("get") else (0, 8))])
                self.assertEqual(moved // 10_000, 0 if backend == "shmem" else 8)

    def test_eager_payloads_need_no_transfer(self):
        for queue, expected in {"geteager": (0, 0), "puteager": (0, 0), "getslots": (8, 0), "putslots": (0, 8)}.items():
            self.assertEqual(self.eight_buffers(4000, "gets", "puts", CMD_QUEUE=queue), expected, queue)

    def test_batched_announces_several_buffers_at_once(self):
        names = ("announced_at_once", "announced", "gets")
        for settings, expected in (({}, (2, 3, 8)), ({"CMD_BUF_CNT": 5}, (5, 6, 8)), ({"CMD_BUF_LEN": 2}, (2, 5, 8))):
            self.assertEqual(self.eight_buffers(10_000, *names, CMD_QUEUE="batched", **settings), expected, settings)


class Batchers(Effects):
    def test_team_am_sends_fewer_header_bytes_for_interleaved_handlers(self):
        sent = {name: self.observe("interleaved", 10_000, 8, BATCHER=name)["bytes"] for name in ("simple", "direct", "team_am")}
        self.assertEqual(sent["simple"], sent["direct"])
        self.assertLess(sent["team_am"], 0.6 * sent["simple"])

    def test_only_simple_writes_into_transport_memory(self):
        for name, in_heap in (("simple", True), ("direct", False), ("team_am", False)):
            self.assertEqual(self.observe("interleaved", 2, 8, BATCHER=name)["heap_peak"] > 0, in_heap, name)

    def test_a_message_over_the_threshold_travels_alone(self):
        self.assertLess(self.observe("interleaved", 200, 1000, AM_SIZE_THRESHOLD=1016)["batches"], 100)
        self.assertEqual(self.observe("interleaved", 200, 1000, AM_SIZE_THRESHOLD=1007, CMD_QUEUE="getslots")["batches"], 200)
        self.assertGreater(self.observe("mixed_replies", AM_SIZE_THRESHOLD=2000)["batches"], 100)
        for routing in ("direct", "grid"):
            self.assertGreater(self.observe("mixed_texts", AM_SIZE_THRESHOLD=157, ROUTING=routing, CMD_QUEUE="getslots")["batches"], 100)
            self.assertLess(self.observe("mixed_texts", AM_SIZE_THRESHOLD=158, ROUTING=routing)["batches"], 100)

    def fill_larger_buffers_only_over_tcp(self, backend):
        def shares_buffers(**settings):
            return self.observe("interleaved", 200, 70_000, backend=backend, ROFI_PROVIDER="tcp", **settings)["batches"] < 200

        self.assertEqual(shares_buffers(), backend != "shmem")
        self.assertFalse(shares_buffers(HEAP_MODE="static"))
        self.assertFalse(shares_buffers(BUFFER_BUDGET="2M"))

    def test_a_large_message_is_copied_once(self):
        for name in ("simple", "direct", "team_am"):
            seen = self.observe("interleaved", 1, 64 * MIB, BATCHER=name)
            self.assertLess(seen["heap_peak"], 65 * MIB, name)
            self.assertLess(seen["resident_peak"], 2.5 * 64 * MIB, name)


class Others(Effects):
    def test_asio_has_one_queue_and_so_no_steals(self):
        for name, steals in (("lamellar", 1), ("asio", 0), ("tokio", 0), ("Async_Std", 0)):
            self.assertEqual(self.observe("task_for_another_thread", pes=1, EXECUTOR=name), {"steals": steals}, name)

    def test_static_offsets_take_eight_bytes(self):
        for size, width in (("dynamic", 1), ("static", 8)):
            self.assertEqual(self.observe("batch_of_offsets", ARRAY_INDEX_SIZE=size)["bytes"] // 10_000, width)

    def test_tasks_share_the_bucketing_of_a_large_batch(self):
        """The indices are checked and then bucketed, or counted and then sent, each by the helpers."""
        for settings, helpers in (({"THREADS": 1}, 0), ({"THREADS": 4}, 3), ({"THREADS": 4, "BATCH_OP_THREADS": 2}, 1)):
            self.assertEqual(self.observe("large_batch", pes=1, **settings), {"helpers": 2 * helpers, "combining": 2 * helpers}, settings)

    def test_the_dissemination_factor_sets_the_partners_in_a_round(self):
        for factor, signals in ((1, 3), (2, 4), (6, 6)):
            self.assertEqual(self.observe("one_barrier", pes=7, BARRIER_DISSEMINATION_FACTOR=factor)["batches"], signals)

    def test_the_stack_has_the_size_given(self):
        self.succeeds(scenario("megabyte_of_stack"), STACK_SIZE="1.25M")
        self.assertNotEqual(self.run_job(scenario("megabyte_of_stack"), STACK_SIZE="768K").status, 0)

    def test_the_log_level_hides_and_shows_lines(self):
        for level, kinds in (("error", set()), ("warn", {"warning"}), ("info", {"warning", "info"})):
            lines = self.succeeds(scenario("warnings"), LOG=level).err.splitlines()
            self.assertEqual({line.split(": ")[2] for line in lines}, kinds)

    def test_those_without_effect_are_accepted_in_silence(self):
        self.assertEqual(self.succeeds(scenario("describe"), ALLOC="lamellae", UCC_OOB_INIT_BUFFER_SIZE=32768).err, "")

    def test_a_back_end_in_capitals(self):
        self.assertGreater(self.observe("to_a_stopped_pe", 1, 200_000, backend="ucx", BACKEND="UCX")["moved"], 0)

    def test_a_bad_number_is_one_line_with_what_is_allowed(self):
        for value in (0, -1, "four"):
            self.all_fail([self.start(scenario("describe"), THREADS=value)], f'LAMELLAR_THREADS="{value}"', "from 1 to 4096")
        for value in ("99999999999999999999", "17179869184G"):
            self.all_fail([self.start(scenario("describe"), HEAP_SIZE=value)], "LAMELLAR_HEAP_SIZE", "from 1M to 32T")

    def test_pes_must_share_each_job_wide_setting(self):
        for name, value in (("CMD_QUEUE", "put"), ("BARRIER_DISSEMINATION_FACTOR", 3), ("DISABLE_ON_NODE_SHMEM", "true"), ("BACKEND", "local")):
            job = {"JOB_ID": uuid.uuid4()}
            pes = self.shell_loop(scenario("describe"), 2, [0], **job) + self.shell_loop(scenario("describe"), 2, [1], **job, **{name: value})
            self.all_fail(pes, f"PE 1 has LAMELLAR_{name}={value}")


class Heap(Effects):
    def test_pages_cost_only_between_their_first_touch_and_their_release(self):
        seen = self.observe("heap_use", pes=3, HEAP_SIZE=" 2 GiB")
        self.assertEqual([seen[name] // (16 * MIB) for name in ("untouched", "touched", "freed")], [0, 1, 0])
        self.assertEqual((seen["capacity"], seen["job_capacity"]), (2 << 30, 6 << 30))
        self.assertEqual([seen[name] // (16 * MIB) for name in ("job_used", "job_peak")], [3, 1])

    def grows_on_one_pe_while_the_other_is_stopped(self, backend):
        seen = self.observe("to_a_stopped_pe", 1, 3 * MIB, backend=backend, HEAP_SIZE="1M")
        self.assertEqual((seen["pools_at_once"], seen["peer_pools"]), (2, 1 if backend == "shmem" else 2))

    def test_a_small_heap_grows_or_refuses_as_its_mode_says(self):
        command = launched(2, scenario("too_large", 3 * MIB))
        result = self.succeeds(command, HEAP_SIZE="1M")
        self.assertEqual((result.out, result.err.count("the heap grew to 2 pools; LAMELLAR_HEAP_SIZE=4M")), ("", 2))
        self.assertEqual(self.succeeds(command, HEAP_SIZE="4M", HEAP_MODE="static").out, "")
        self.assertEqual(self.succeeds(command, HEAP_SIZE="1M", HEAP_MODE="static").out.count("raise LAMELLAR_HEAP_SIZE"), 2)

    def test_an_allocation_that_fails_on_one_pe_fails_on_all(self):
        command, job = scenario("too_large", 3 * MIB), {"JOB_ID": uuid.uuid4(), "HEAP_MODE": "static"}
        for pe in self.shell_loop(command, 3, [0, 2], **job) + self.shell_loop(command, 3, [1], HEAP_SIZE="2M", **job):
            result = pe.finish()
            self.assertEqual(result.status, 0, result)
            self.assertRegex(result.out, f"allocate {3 * MIB} bytes: the heap holds {2 * MIB} .*LAMELLAR_HEAP_SIZE")

    def test_what_cannot_be_backed_fails_at_allocation(self):
        out = self.succeeds(launched(2, scenario("too_large", 16 << 40))).out
        self.assertEqual(out.count(f"cannot allocate {16 << 40} bytes: the host and the job's memory limit"), 2)
        limited = ["prlimit", f"--fsize={64 * MIB}", *scenario("too_large", 100 * MIB)]
        self.assertRegex(self.succeeds(limited, HEAP_SIZE="1M").out, r"\d+ bytes of shared memory exceed .*ulimit -f")

    def test_4_pes_run_with_a_small_dev_shm_and_no_ptrace_right(self):
        self.need_namespaces()
        container = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec setpriv --bounding-set=-all --inh-caps=-all "$@"'
        self.succeeds(["unshare", "--mount", "sh", "-c", container, "-", *launched(4, scenario("unreadable"))])

    def test_a_neighbours_put_and_a_cpus_atomic_pin_nothing(self):
        self.need("ucx", "libfabric")
        command = ["env", f"LD_PRELOAD={built('tests/libunregistrable.so')}", *scenario("needs_no_pinning")]
        self.succeeds(launched(4, on_hosts(2, command)), BACKEND="ucx")

    def shows_the_memlock_limit_when_registration_fails(self, backend):
        self.need("ucx", "libfabric")
        command = ["prlimit", "--memlock=65536", "env", f"LD_PRELOAD={built('tests/libunregistrable.so')}", *scenario("interleaved", 1, 2 * MIB)]
        self.fails(launched(2, command), "cannot register", "(`ulimit -l`) is 65536 bytes", BACKEND=backend, DISABLE_ON_NODE_SHMEM=1)


for name in BACKENDS:
    for case, body in (
        (Queues, Queues.move_buffers_as_their_names_say),
        (Batchers, Batchers.fill_larger_buffers_only_over_tcp),
        (Heap, Heap.grows_on_one_pe_while_the_other_is_stopped),
    ):
        add_test(case, f"{body.__name__}_on_{name}", body, name)
for name in BACKENDS[1:]:
    add_test(Heap, f"{name}_shows_the_memlock_limit", Heap.shows_the_memlock_limit_when_registration_fails, name)
