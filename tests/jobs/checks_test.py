"""What a build with -Dchecks=true reports."""

from harness.launch import JobTest, build_option, scenario


class Checks(JobTest):
    def setUp(self):
        super().setUp()
        if not build_option("checks"):
            self.skipTest("needs -Dchecks=true")

    def test_a_lock_that_is_taken_twice(self):
        self.fails(scenario("takes_a_lock_twice"), "waits for a lock that it holds")

    def test_locks_that_are_taken_out_of_order(self):
        self.assertEqual(self.fails(scenario("takes_locks_out_of_order"), "while it holds one of rank").out, "in order\n")

    def test_a_wait_under_a_lock(self):
        self.fails(scenario("waits_under_a_lock"), "`held_locks::empty()` does not hold")
