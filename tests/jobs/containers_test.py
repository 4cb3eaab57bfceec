"""Matrices against NumPy, the hash map against coreutils, and the parameter server's memory."""

import random

from harness.launch import JobTest, add_test, built, launched, scenario
from harness.with_numpy import NumpyTest

WRITE_MATRICES = """
random = np.random.default_rng(1)
def ties(*shape):
    return random.choice([-2, -0.5, 0.5, 1, 2], shape)
def planted(values, *specials):
    for special in specials:
        values.flat[random.integers(0, values.size, 4)] = special
    return values
nans = ties(6, 9)
nans[:3, :5] = nans[4] = np.nan
for name, values in {
    "empty": np.zeros((0, 0)),
    "no_rows": np.zeros((0, 3)),
    "no_cols": np.zeros((3, 0)),
    "one": np.full((1, 1), -np.inf),
    "row": ties(1, 11),
    "column": ties(11, 1).astype("f4"),
    "few_rows": np.asfortranarray(ties(2, 13).astype(">f8")),
    "nans": nans,
    "infinities": planted(ties(9, 8), np.inf, -np.inf),
    "wide": planted(ties(5, 2100), np.nan, 3),
    "tall": np.asfortranarray(random.normal(1, 0.01, (70_001, 3)).astype("f4"))[: 70_001 if LARGE else 301],
    "square": random.normal(1, 0.01, (211, 601 if LARGE else 31)),
}.items():
    np.save(name, values)
"""

CHECK_AGGREGATES = """
import functools, warnings
warnings.simplefilter("ignore")
load = functools.cache(np.load)
own = {
    "sum_sq": lambda values, axis: np.sum(values * values, axis),
    "var": lambda values, axis: np.var(values, axis, ddof=1) + (np.nan if values.size == 0 else 0),
    "stddev": lambda values, axis: np.sqrt(own["var"](values, axis)),
}
lines = sys.stdin.read().splitlines()
assert len(lines) == 12 * 2 * 28
for line in lines:
    label, name, axis, *results = line.split()
    given = load(label[:-5])
    np.testing.assert_array_equal(load(label), given)
    try:
        expected = own.get(name, getattr(np, name, None))(given.astype("f8"), eval(axis))
    except ValueError:
        assert results == ["error"], line[:80]
    else:
        assert len(results) == np.size(expected), line[:80]
        np.testing.assert_allclose(np.array(results, "f8"), np.ravel(expected), 1e-10, 1e-300, err_msg=line[:80])
"""


class Matrices(NumpyTest):
    def agree_with_numpy(self, pes, threads):
        self.numpy(f"LARGE = {threads > 1}" + WRITE_MATRICES)
        job = self.succeeds(launched(pes, scenario("matrix_aggregates", *self.files())), cwd=self.scratch, THREADS=threads)
        self.numpy(CHECK_AGGREGATES, job.out)

    def test_a_file_of_many_chunks_loads_in_either_order(self):
        self.numpy('values = np.arange(1_200_600.0).reshape(2001, 600) % 977\nnp.save("c", values)\nnp.save("f", values.T)')
        self.succeeds(launched(2, scenario("matrix_aggregates", "c.npy", "f.npy")), cwd=self.scratch)
        self.numpy('for name in glob.glob("*.npy.*"): assert np.array_equal(np.load(name), np.load(name[:-5])), name')

    def test_column_stats(self):
        self.numpy("""
values = np.random.default_rng(2).normal(50, 3, (1000, 4))
for name, each in {"a": values, "b": values.astype("f4").T, "ints": np.ones((2, 2), "i8"), "flat": values[0], "none": values[:0]}.items():
    np.save(name, each)
open("short.npy", "wb").write(open("a.npy", "rb").read()[:-1])
""")
        for name in "ab":
            table = self.succeeds(launched(3, [built("examples/column_stats"), f"{name}.npy"]), cwd=self.scratch).out
            self.numpy(f"""
values = np.load("{name}.npy").astype("f8")
expected = [np.arange(values.shape[1]), values.mean(0), values.std(0, ddof=1), values.min(0), values.max(0)]
np.testing.assert_allclose(np.loadtxt(sys.stdin, skiprows=1).T, expected, 1e-10)
""", table)
        causes = {"ints": "elements are int64", "flat": "has 1 dimension,", "none": "no rows", "short": "claims 1000 by 4 elements, and it holds 3999"}
        for name, cause in causes.items():
            result = self.fails(launched(3, [built("examples/column_stats"), f"{name}.npy"]), f"{name}.npy", cause, cwd=self.scratch)
            self.assertEqual(len(result.err.splitlines()), 1, result)


for count in range(1, 8):
    add_test(Matrices, f"aggregates_agree_with_numpy_on_{count}_pes", Matrices.agree_with_numpy, count, 3 if count in (1, 3) else 1)


class WordCount(JobTest):
    def test_agrees_with_coreutils(self):
        chance = random.Random(3)
        words = ["naïve", "Naïve", "日本語", "🙂", "a\u00a0b", "x" * 70_000, "end.", *map(str, range(500))]
        path = self.directory() / "a text.txt"
        spaces = [" ", "\t", "\r\n", "\n\n", "  \f"]
        text = "".join(chance.choice(words[: chance.choice([5, 5, 507])]) + chance.choice(spaces) for _ in range(20_000))
        path.write_bytes((text + "last").encode())
        script = """export LC_ALL=C; tr -s '[:space:]' '\\n' <"$0" | sort | uniq -c | sort -k1,1nr -k2 | sed 's/^ *//'"""
        counts = self.succeeds(["sh", "-c", script, path]).out
        expected = f"words: 20001\ndistinct: {counts.count(chr(10))}\n{counts}"
        for pes in (1, 2, 3, 7):
            self.assertEqual(self.succeeds(launched(pes, [built("examples/word_count"), path, 1000])).out, expected)
        self.assertEqual(self.succeeds(launched(2, [built("examples/word_count"), path])).out.split("\n")[:-1], expected.split("\n")[:12])
        self.fails(launched(2, [built("examples/word_count"), path, "ten"]), "'ten' is not a number")


class Bags(JobTest):
    def test_lose_nothing_for_want_of_memory(self):
        self.assertEqual(self.succeeds(scenario("takes_a_bag_with_no_memory")).out, "kept 32768\nthen 0\n")


class ParameterServer(JobTest):
    def test_memory_follows_the_keys_that_were_pushed(self):
        self.assertLess(int(self.succeeds(launched(2, scenario("sparse_parameters"))).out), 40_000)

    def test_the_loss_of_the_regression_falls(self):
        for pes in (2, 4):
            self.assertIn("epoch 8: loss 0.", self.succeeds(launched(pes, [built("examples/logistic_regression")])).out)
