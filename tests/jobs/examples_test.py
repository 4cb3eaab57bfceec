"""The example programs."""

import itertools
import random

from harness.launch import JobTest, built, launched

K4 = list(itertools.combinations(range(1, 5), 2))


def edge_lines(edges, form="{} {}\n"):
    return "".join(form.format(*edge) for edge in edges)


class Examples(JobTest):
    def test_each_checks_its_own_result(self):
        for name, part in (
            ("hello", "hello from PE 0"),
            ("histogram", "updates"),
            ("index_gather", " 0 wrong"),
            ("matrix_product", " 0 elements differ"),
            ("random_permutation", "appear once"),
            ("recursive", "987"),
            ("sample_sort", "are in order"),
            ("stencil", "the same as"),
            ("teams", "rows add up"),
        ):
            for pes in (1, 3):
                self.assertIn(part, self.succeeds(launched(pes, [built(f"examples/{name}")])).out)


class Search(JobTest):
    def test_agrees_with_a_serial_search(self):
        chance = random.Random(2)
        edges = [(chance.randrange(3000), chance.randrange(3000)) for _ in range(4000)]
        path = self.directory() / "graph.txt"
        path.write_text(edge_lines(edges))
        frontier, seen, lines = {edges[0][0]}, set(), ""
        while frontier:
            lines += f"distance {lines.count(':')}: {len(frontier)}\n"
            seen |= frontier
            frontier = {v for edge in edges for u, v in (edge, edge[::-1]) if u in frontier} - seen
        for pes in (1, 2, 5):
            self.assertEqual(self.succeeds(launched(pes, [built("examples/bfs"), path, edges[0][0]])).out, lines)
        self.fails(launched(2, [built("examples/bfs"), path, 3000]), "the start has no edge")


class Graph500(JobTest):
    def figures(self, pes, scale):
        lines = self.succeeds(launched(pes, [built("examples/graph500"), scale])).out.splitlines()
        return {name: float(value) for name, value in (line.split(": ") for line in lines)}

    def test_validates_the_same_graph_on_any_number_of_pes(self):
        one, three = self.figures(1, 9), self.figures(3, 9)
        self.assertEqual((three["NBFS"], three["bfs_max_nedge"]), (64, one["bfs_max_nedge"]))
        self.assertTrue(0.99 * 16 * 512 < one["bfs_max_nedge"] <= 16 * 512, one)
        self.assertEqual(self.figures(3, 1)["NBFS"], 2)

    def test_refuses_a_bad_scale(self):
        for scale in ("0", "9x", "49"):
            self.fails(launched(2, [built("examples/graph500"), scale]), "a scale from 1 to 48")


class TriangleCount(JobTest):
    def command(self, text, pes=3):
        path = self.directory() / "a graph.txt"
        if text is not None:
            path.write_bytes(text.encode())
        return launched(pes, [built("examples/triangle_count"), path])

    def assert_count(self, text, count, pes=3):
        result = self.succeeds(self.command(text, pes))
        self.assertEqual((result.out, result.err), (f"triangles: {count}\n", ""))

    def test_agrees_with_a_serial_count(self):
        chance = random.Random(1)
        ids = [chance.getrandbits(64) for _ in range(400)] + [0, 2**64 - 1]
        edges = [(chance.choice(ids[-40:] if i % 2 else ids), chance.choice(ids)) for i in range(12_000)]
        near = {u: set() for u in ids}
        for u, v in edges:
            near[min(u, v)] |= {max(u, v)} - {min(u, v)}
        count = sum(len(near[u] & near[v]) for u in ids for v in near[u])
        for pes in (1, 2, 3, 4, 7):
            self.assert_count(edge_lines(edges), count, pes)

    def test_skips_repeats_and_loops(self):
        self.assert_count(edge_lines(K4 + K4 + [(2, 1), (3, 3)]), 4)
        self.assert_count("", 0)

    def test_reads_a_pipe(self):
        command = launched(2, [built("examples/triangle_count"), "/dev/stdin"])
        self.assertEqual(self.succeeds(command, text=edge_lines(K4)).out, "triangles: 4\n")

    def test_a_hub_costs_no_more_than_its_edges(self):
        self.assert_count(edge_lines((0, leaf) for leaf in range(1, 200_000)) + "1 2\n", 1, pes=2)

    def test_bad_input_gives_one_message(self):
        good = edge_lines(K4) * 50
        for text, part in (
            (None, "a graph.txt: No such file"),
            (good + "1 x\n" + good + "y\n", 'a graph.txt:301: column 2: "x" is not a number'),
        ):
            with self.subTest(part):
                result = self.fails(self.command(text), part)
                self.assertEqual((result.out, len(result.err.splitlines())), ("", 1), result)
