"""The protocols on a network that delays, reorders and refuses by seed."""

import re

from harness.launch import JobTest, add_test, built
from simulator.plant import BUGS


class Simulator(JobTest):
    def passes(self, first, count):
        self.assertEqual(len(self.succeeds([built("tests/simulate"), first, count]).out.splitlines()), count)

    def test_a_seed_decides_the_whole_run(self):
        first, again = (self.succeeds([built("tests/simulate"), 0, 10]).out for _ in range(2))
        self.assertEqual(first, again)
        self.assertEqual(len(set(re.findall(r"digest (\w+)", first))), 10)

    def catches(self, bug):
        planted = ["env", f"PLANTED_BUG={bug}", built("tests/simulate-planted")]
        found = self.fails([*planted, 0, 200], "to replay it")
        seed = re.search(r"seed (\d+) failed", found.err)[1]
        self.assertEqual(self.fails([*planted, seed]).err, found.err)
        self.succeeds(["env", "PLANTED_BUG=", planted[-1], seed])


for first in range(0, 300, 100):
    add_test(Simulator, f"seeds_from_{first}", Simulator.passes, first, 100)
for bug in BUGS:
    add_test(Simulator, f"catches_and_replays_a_bug_in_{bug}", Simulator.catches, bug)
