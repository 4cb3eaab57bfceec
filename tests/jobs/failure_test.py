"""A failure on one PE ends the job, with its reason and its status."""

from harness.launch import JobTest, built, launched, scenario


class Failures(JobTest):
    def test_an_exception_that_nobody_receives_ends_the_job_with_its_text(self):
        for name in ("post_throws", "dropped_future_throws", "unread_future_throws", "main_throws"):
            for pes in (1, 3):
                with self.subTest(name, pes=pes):
                    result = self.fails(launched(pes, scenario(name)), "the original text")
                    self.assertEqual((result.status, len(result.err.splitlines())), (1, 1), result)

    def test_unwinding_through_the_world_ends_the_job(self):
        self.fails(launched(3, scenario("unwinds_world")), "PE 2: error: an exception is leaving")

    def test_an_error_of_the_transport_ends_the_job_with_its_text(self):
        self.fails(launched(2, scenario("transport_fails")), "PE 1: error: cannot map")

    def test_the_failing_pes_status_reaches_the_shell(self):
        self.assertEqual(self.fails(launched(3, scenario("exits", 3)), "PE 2 ended", "exit(3)").status, 3)
        self.assertEqual(self.fails(launched(3, scenario("is_killed")), "PE 2", "signal 9").status, 137)
        self.fails(launched(3, scenario("exits", 0)), "PE 2 ended")

    def test_pes_end_with_no_launcher_to_end_them(self):
        results = [pe.finish() for pe in self.shell_loop(scenario("is_killed"), 3)]
        self.assertEqual([result.status for result in results], [113, 113, -9])
        self.assertIn("PE 2 ended", results[0].err)

    def test_a_barrier_that_meets_the_end_of_the_world_is_named(self):
        self.fails(launched(2, scenario("skips_a_barrier")), "PE 0 called barrier but PE 1 called ~World")


class Modules(JobTest):
    def host(self, name, *modules):
        paths = [built(f"tests/lib{module}.so") for module in modules]
        return launched(3, scenario(name, *paths, program="tests/modules-host"))

    def test_handlers_run_from_modules_loaded_in_different_orders(self):
        self.succeeds(self.host("any_order", "first", "second", "plugin"))

    def test_a_module_that_the_receiver_lacks_is_named(self):
        self.fails(self.host("loaded_on_one_pe", "plugin"), "PE 1: error: unknown handler id")

    def test_modules_with_one_id_are_named(self):
        self.fails(self.host("loaded_on_one_pe", "plugin", "twin"), "collide", "libplugin.so", "libtwin.so")
