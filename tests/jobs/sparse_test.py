"""Sparse matrices and their examples, against SciPy and NetworkX."""

import gzip
import random

from harness.launch import JobTest, add_test, built, launched, scenario
from harness.reading import Read, ReadingTest
from harness.with_numpy import NumpyTest


def mtx(kind, body):
    return f"%%MatrixMarket matrix {kind}\n{body}"


class MatrixMarket(ReadingTest):
    def test_every_form_is_read(self):
        forms = {
            mtx("coordinate real general", "2 3 3\n1 3 1.5\n2 1 0\n1 3 1\n"): ["0|2|2.5", "1|0|0"],
            mtx("Coordinate Integer Symmetric", "%\n\n2 2 2\r\n1 1 4\r\n2\t1  -5\r\n\r\n"): ["0|0|4", "1|0|-5", "0|1|-5"],
            mtx("coordinate pattern skew-symmetric", "2 2 1\n2 1"): ["1|0|1", "0|1|-1"],
            mtx("coordinate real general", "0 0 0\n"): [],
            mtx("coordinate real general", f"1 {2**40} 1\n1 {2**40} +1E0\n"): [f"0|{2**40 - 1}|1"],
            mtx("array real general", "2 3\n1\n2\n0\n4\n5\n6\n"): ["0|0|1", "1|0|2", "1|1|4", "0|2|5", "1|2|6"],
            mtx("array integer symmetric", "2 2\n1\n2\n3\n"): ["0|0|1", "1|0|2", "0|1|2", "1|1|3"],
            mtx("array real skew-symmetric", "3 3\n1\n0\n3\n"): ["1|0|1", "0|1|-1", "2|1|3", "1|2|-3"],
        }
        reads = [Read("matrix", source, entries) for text, entries in forms.items() for source in (text, gzip.compress(text.encode()))]
        values = [f"{k}.00000000000000\n" for k in range(1, 60_001)]
        dense, entries = mtx("array real general", "300 200\n"), [f"{k % 300}|{k // 300}|{k + 1}" for k in range(60_000)]
        reads += [Read("matrix", gzip.compress((dense + "".join(values)).encode(), 1), entries)]
        self.check([*reads, Read("matrix", self.parts(dense + "".join(values[:999]), "".join(values[999:])), entries)], (1, 2, 5))

    def test_a_fault_is_named_with_its_line(self):
        real = "coordinate real general"
        faults = {
            "": ":1: it is empty",
            "1 2 3\n": ":1: it does not begin with a %%MatrixMarket banner",
            mtx("coordinate complex general", "1 1 1\n1 1 0 1\n"): ":1: its values are complex",
            mtx("coordinate real upper", "1 1 0\n"): ':1: the banner\'s symmetry is "upper"',
            mtx("coordinate real symmetric", "%\n2 3 0\n"): ":3: the matrix has a symmetry, but is not square",
            mtx(real, "2 2 2\n1 1 1\n1 3 1\n"): ":4: column 2: the index 3 is out of range: it must be from 1 to 2",
            mtx(real, "2 2 1\n0 1 1\n"): ":3: column 1: the index 0 is out of range",
            mtx(real, "2 2 2\n1 1 1\n"): ":2: the size line promises 2 entries, but there are 1: the file is cut short",
            mtx(real, "2 2 2\n1 1 1\n1 2"): ":4: column 3: the row ends",
            mtx(real, "2 2 1\n1 1 1 7\n"): ":3: column 4: this line has 4 numbers",
            mtx(real, "2 2 1\n1 1 x\n"): ':3: column 3: "x" is not a number',
            mtx(real, f"2 2 {10**15}\n1 1 x\n"): f":2: 2 rows and {10**15} entries need",
            mtx(real, f"{10**15} 2 1\n1 1 x\n"): f":2: {10**15} rows and 1 entries need",
            mtx("array real general", f"{2**40} {2**40}\n"): "GB of memory",
            mtx("array real general", "2 2\n1\n2\n3\n"): "cut short",
        }
        reads = [Read("matrix", text, part) for text, part in faults.items()]
        reads += [Read("counts", mtx(real, "1 1 1\n1 1 0.5\n"), "is not a whole number")]
        reads += [Read("counts", mtx(real, "1 1 2\n1 1 4294967295\n1 1 1\n"), "cannot hold their sum")]
        reads += [Read("counts", mtx("coordinate integer skew-symmetric", "2 2 1\n2 1 7\n"), ":3: the type of the values cannot hold the negative of 7")]
        self.check([*reads, Read("matrix", self.parts(mtx(real, "1 1 0\n"), mtx(real, "2 1 0\n")), "part-001:2: it is not a part of the same matrix")])


class Rounding(JobTest):
    def test_no_term_is_fused_with_its_sum(self):
        for pes in (1, 3):
            self.assertEqual(self.succeeds(launched(pes, [built("tests/fused")])).out, "0 0\n")


class AgainstScipy(NumpyTest):
    def scipy(self, program):
        self.numpy("import networkx as nx, scipy.io as io, scipy.sparse as sp, scipy.sparse.linalg\n" + program)

    def files_products_and_transposes_have_the_same_bits(self, backend):
        self.need(backend)
        options = {"BACKEND": backend, "DISABLE_ON_NODE_SHMEM": 1}
        self.scipy("""
r = np.random.default_rng(1)
a = sp.random(300, 170, 0.05, random_state=1).tolil()
a[7, :], a[20:60, :] = r.normal(size=170) * 10.0 ** r.integers(-200, 200, 170), 0
io.mmwrite("0.mtx", a.tocoo(), precision=17)
s = sp.random(90, 90, 0.1, random_state=2)
io.mmwrite("1.mtx", (s + s.T).astype("float32"), precision=17)
io.mmwrite("2.mtx", ((s - s.T) * 2**62).astype("int64"))
io.mmwrite("3.mtx", sp.coo_matrix(np.array([[2**64 - 1, 0, 3]], "uint64")))
io.mmwrite("4.mtx", r.normal(size=(3, 4)), precision=17)
""")
        types, suffixes = ["float64", "float32", "int64", "uint64", "float64"], ["", ".gz", ".bz2", "", ""]
        for pes in range(1, 6):
            words = [word for i, kind in enumerate(types) for word in (kind, f"{i}.mtx", f"out{pes}-{i}.mtx{suffixes[i]}")]
            self.succeeds(launched(pes, scenario("multiplies_files", *words), "-t", 1 + pes % 2), cwd=self.scratch, **options)
        self.scipy(f"""
for i, (kind, suffix) in enumerate(zip({types}, {suffixes})):
    a = sp.csr_matrix(io.mmread(f"{{i}}.mtx")).astype(kind)
    for pes in range(1, 6):
        name = f"out{{pes}}-{{i}}.mtx{{suffix}}"
        assert (io.mmread(name) != a).nnz == 0 and (io.mmread(open(name + ".transposed", "rb")) != a.T).nnz == 0, name
        y = np.load(name + ".npy")
        np.testing.assert_allclose(y, a @ (1 / np.arange(1, a.shape[1] + 1)), 1e-12)
        assert y.tobytes() == np.load(name.replace(f"out{{pes}}", "out1") + ".npy").tobytes()
""")

    def example(self, pes, name, *arguments):
        return self.run_job(launched(pes, [built(f"examples/{name}"), *arguments]), cwd=self.scratch)

    def test_the_examples_agree(self):
        chance = random.Random(4)
        edges = {(chance.randrange(300) * 3, chance.randrange(400) * 3): chance.randrange(100) / 8 for _ in range(900)} | {(0, 3): 1, (3, 3): 1}
        (self.scratch / "graph.csv").write_text("from,to,weight\n0,3,9\n" + "".join(f"{u},{v},{w}\n" for (u, v), w in edges.items()))
        self.scipy("""
s = sp.random(200, 200, 0.02, random_state=3)
io.mmwrite("a.mtx", s + s.T + 9 * sp.eye(200), precision=17)
np.save("b.npy", np.arange(200.0))
""")
        for pes in (1, 2, 5):
            for name, *arguments in (
                ("pagerank", "graph.csv", f"ranks{pes}"),
                ("pagerank", "a.mtx", f"undirected{pes}"),
                ("shortest_paths", "graph.csv", 0, f"distances{pes}.gz"),
                ("conjugate_gradient", "a.mtx", f"x{pes}", "b.npy"),
            ):
                result = self.example(pes, name, *arguments)
                self.assertEqual((result.status, result.err), (0, ""))
        self.scipy("""
graph = nx.DiGraph()
graph.add_weighted_edges_from((int(u), int(v), w) for u, v, w in np.loadtxt("graph.csv", delimiter=",", skiprows=1))
a = io.mmread("a.mtx").tocsc()
ranks = lambda g: sorted(nx.pagerank(g, weight=None, tol=1e-15, max_iter=999).items())
for pes in (1, 2, 5):
    np.testing.assert_allclose(np.loadtxt(f"ranks{pes}"), ranks(graph), 1e-8)
    np.testing.assert_allclose(np.loadtxt(f"undirected{pes}") - [1, 0], ranks(nx.from_scipy_sparse_array(a)), 1e-8)
    np.testing.assert_equal(np.loadtxt(f"distances{pes}.gz"), sorted(nx.single_source_dijkstra_path_length(graph, 0).items()))
    np.testing.assert_allclose(np.loadtxt(f"x{pes}"), sp.linalg.spsolve(a, np.arange(200.0)), atol=1e-7)
""")

    def test_the_examples_refuse_what_they_cannot_solve(self):
        (self.scratch / "a.mtx").write_text(mtx("coordinate real general", "2 2 2\n1 1 1\n2 2 -3\n"))
        for name, *arguments, part in (
            ("conjugate_gradient", "a.mtx", "out", "not positive definite"),
            ("shortest_paths", "a.mtx", 1, "out", "a.mtx:4: the length of an edge must be 0 or more"),
            ("pagerank", "a.mtx", "absent/out", "cannot save absent/out"),
        ):
            result = self.example(2, name, *arguments)
            self.assertEqual((result.status, len(result.err.splitlines()), self.files()), (1, 1, ["a.mtx"]), result)
            self.assertIn(part, result.err)


for name in ("shmem", "ucx", "libfabric"):
    add_test(AgainstScipy, f"files_and_products_on_{name}", AgainstScipy.files_products_and_transposes_have_the_same_bits, name)
