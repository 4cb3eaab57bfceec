"""Large jobs, and what is particular to the grid. The other suites run on it too."""

import json
import re

from harness.launch import JobTest, built, launched, on_hosts, scenario


class Choice(JobTest):
    def routing(self, pes, *options, **settings):
        result = self.succeeds(launched(pes, scenario("prints_its_size"), *options), LOG="info", **settings)
        (chosen,) = re.findall(r"the routing is (\w+)", result.err)
        return chosen

    def test_auto_takes_the_grid_once_buffers_would_be_small(self):
        self.assertEqual(self.routing(20, "-t", 1), "direct")
        self.assertEqual(self.routing(20, "-t", 1, BUFFER_BUDGET="2M"), "grid")
        self.assertEqual(self.routing(20, "-t", 1, BUFFER_BUDGET="2M", ROUTING="direct"), "direct")
        self.assertEqual(self.routing(4, "-t", 1, BUFFER_BUDGET="256K"), "direct")

    def test_one_poor_pe_decides_for_all(self):
        poor = ["sh", "-c", '[ "$LAMELLAR_PE_ID" != 13 ] || export LAMELLAR_BUFFER_BUDGET=1M; exec "$@"', "-"]
        self.assertIn("the routing is grid", self.succeeds(launched(20, [*poor, *scenario("prints_its_size")]), LOG="info").err)

    def test_pes_that_differ_are_an_error(self):
        odd = ["sh", "-c", '[ "$LAMELLAR_PE_ID" != 1 ] || export LAMELLAR_ROUTING=grid; exec "$@"', "-"]
        self.fails(launched(2, [*odd, *scenario("prints_its_size")]), "PE 1 has LAMELLAR_ROUTING=grid")


class Grid(JobTest):
    def on_nine(self, name, **settings):
        self.succeeds(launched(9, scenario(name), "-t", 1), ROUTING="grid", **settings)

    def test_a_pe_forwards_while_it_computes(self):
        self.on_nine("forwards_while_it_computes")

    def test_a_pe_that_is_stuck_holds_up_only_its_senders(self):
        self.on_nine("passes_a_pe_that_is_stuck", HANDLER_THREAD="main", BUFFER_BUDGET="1M")

    def test_an_object_goes_only_to_the_members_of_its_team(self):
        self.on_nine("sends_a_small_teams_object_beside_others")

    def test_the_traffic_matrix_is_end_to_end(self):
        matrices = {}
        for routing in ("direct", "grid"):
            path = self.directory() / "stats.json"
            self.succeeds(launched(9, [built("benchmarks/random_posts"), 5000]), ROUTING=routing, STATS=path)
            stats = json.loads(path.read_text())
            matrices[routing] = stats["traffic"]["messages"]
            self.assertEqual(stats["routing"], routing)
            self.assertEqual({pe["forwarded_bytes"] > 0 for pe in stats["pes"]}, {routing == "grid"})
            self.assertEqual(min(pe["peers_contacted"] for pe in stats["pes"]) < 8, routing == "grid")
        self.assertEqual(matrices["grid"], matrices["direct"])
        self.assertEqual([sum(row) for row in matrices["grid"]], [5000] * 9)


class ManyPes(JobTest):
    def test_64_fill_their_batches_on_a_small_budget(self):
        result = self.succeeds(launched(64, [built("benchmarks/random_posts")]), BUFFER_BUDGET="4M")
        self.assertGreaterEqual(float(re.search(r"posts_per_batch (\S+)", result.out)[1]), 150)

    def test_100_write_their_traffic_matrix(self):
        path = self.directory() / "stats.json"
        self.succeeds(launched(100, [built("benchmarks/random_posts"), 1000]), ROUTING="grid", STATS=path)
        self.assertEqual([(len(row), sum(row)) for row in json.loads(path.read_text())["traffic"]["messages"]], [(100, 1000)] * 100)

    def test_256_all_talk_to_each_other_with_1024_descriptors(self):
        # Without the right to pass the limit, descriptors in transit count against it too.
        limited = ["prlimit", "--nofile=1024:1024", "unshare", "--map-root-user"]
        self.need_namespaces()
        self.succeeds([*limited, *launched(256, [built("benchmarks/random_posts"), 2000])], ROUTING="direct", deadline=600)

    def test_70_on_hosts_start_in_blocks_and_look_up_addresses(self):
        self.need_namespaces()
        self.need("ucx")
        command = launched(70, on_hosts(7, [built("benchmarks/random_posts"), 300]))
        self.assertEqual(self.succeeds(command, ROUTING="direct", deadline=600).err, "")
