"""LAMELLAR_HANDLER_THREAD=main."""

from harness.launch import JobTest, add_test, launched, scenario


class MainThread(JobTest):
    def check(self, name, pes, threads, backend, budget):
        self.need(backend)
        options = {"BACKEND": backend, "DISABLE_ON_NODE_SHMEM": 1, "BUFFER_BUDGET": budget}
        self.succeeds(launched(pes, scenario(name), "-t", threads), HANDLER_THREAD="main", **options)

    def test_lone_requests_wait_for_a_pe_that_starts_none(self):
        self.check("lone_requests_wait_for_a_pe_that_starts_none", 2, 1, "shmem", "1M")


for case, size in (
    ("handlers_share_plain_data", 3),
    ("arrays_progress_beside_waiting_handlers", 2),
    ("inputs_are_read_before_handlers_change_them", 2),
):
    for row in ((1, "shmem", "64M"), (2, "shmem", "4M"), (1, "ucx", "4M")):
        add_test(MainThread, "{}_{}_{}".format(case, *row), MainThread.check, case, size, *row)
