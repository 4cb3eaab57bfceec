"""The first runs of the chaos campaign."""

from chaos import campaign
from harness.launch import JobTest, add_test


class Chaos(JobTest):
    def check(self, seed):
        campaign.run(seed)


for number in range(30):
    add_test(Chaos, f"seed_{number:02}", Chaos.check, number)
