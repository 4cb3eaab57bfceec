"""Arrays in .npy files, against NumPy."""

import os

from harness.launch import launched, scenario
from harness.with_numpy import NumpyTest


class Npy(NumpyTest):
    def test_what_numpy_writes_comes_back_the_same(self):
        self.numpy("""
random = np.random.default_rng(1)
for i, name in enumerate(["b1", "i1", "u2", "i8", "f4", "f8", "c8"]):
    for version, size in ((1, 0), (2, 2), (3, 1001), (1, 700_001 if name == "f8" else 7)):
        for order in "<>":
            values = random.integers(0, 2 if name == "b1" else 120, size) * (1 - 2j if name == "c8" else 1)
            with open(f"{name} {version}{order}{size}.npy", "wb") as file:
                np.lib.format.write_array(file, values.astype(order + name), (version, 0))
""")
        self.assertEqual(self.succeeds(launched(3, scenario("npy_copy", *self.files())), cwd=self.scratch).out, "")
        self.numpy("""
names = glob.glob("*.npy")
assert len(names) == 56
for name in names:
    given, copy = np.load(name), np.load(name + ".copy")
    assert copy.dtype == given.dtype.newbyteorder("=") and np.array_equal(given, copy), name
""")

    def test_chars_of_either_sign_and_long_doubles_of_this_cpu_only(self):
        self.numpy("""
for name, values in {"ch signed": np.int8([-1, 2]), "ch unsigned": np.uint8([255, 2]), "ld": np.arange(9, dtype=np.longdouble) / 7}.items():
    np.save(name, values)
""")
        self.assertEqual(self.succeeds(launched(2, scenario("npy_copy", *self.files())), cwd=self.scratch).out, "")
        self.numpy("""
assert np.array_equal(np.load("ld.npy.copy"), np.load("ld.npy"))
assert np.load("ch unsigned.npy.copy").tobytes() == np.load("ch signed.npy.copy").tobytes() == bytes([255, 2])
open("ld foreign", "wb").write(open("ld.npy.copy", "rb").read().replace(b"bits: ", b"bits:1"))
""")
        self.assertIn("another kind of CPU", self.succeeds(scenario("npy_copy", "ld foreign"), cwd=self.scratch).out)

    def test_a_file_saved_by_3_pes_loads_on_5(self):
        path = self.scratch / "i8.npy"
        self.assertEqual(self.succeeds(launched(3, scenario("npy_squares", path, 1000))).out, "")
        self.assertEqual(self.succeeds(launched(5, scenario("npy_copy", path))).out, "")
        self.numpy('assert np.array_equal(np.load("i8.npy.copy"), np.arange(1, 1001) ** 2)')

    def test_a_bad_file_gives_every_pe_the_same_error(self):
        self.numpy("""
np.save("f8 type", np.zeros(3, "i4"))
np.save("f8 rank", np.zeros((2, 2)))
np.save("f8 text", np.array(["a"]))
np.save("f8 records", np.zeros(2, "f4,f4"))
np.savez(open("f8 archive.npy", "wb"), np.zeros(1))
whole = open("f8 rank.npy", "rb").read()
open("f8 short.npy", "wb").write(whole.replace(b"(2, 2)", b"(4,  )")[:-1])
open("f8 claims.npy", "wb").write(whole.replace(b"(2, 2), }" + b" " * 16, b"(18446744073709551615,),}"))
open("f8 header.npy", "wb").write(whole[:40])
open("f8 empty.npy", "wb")
""")
        os.mkfifo(self.scratch / "f8 pipe.npy")
        causes = {
            "type": "its elements are int32, and the array's are float64",
            "rank": "it has 2 dimensions",
            "text": 'the type "<U1"',
            "records": "records",
            "archive": ".npz",
            "short": "claims 4 elements, and it holds 3",
            "claims": "claims 18446744073709551615 elements",
            "header": "cut off within its header",
            "empty": "not a .npy file",
            "pipe": "not a regular file",
            "absent": "No such file",
        }
        lines = self.succeeds(launched(3, scenario("npy_copy", *(f"f8 {name}.npy" for name in causes))), cwd=self.scratch).out.splitlines()
        for name, cause in causes.items():
            own = [line for line in lines if line.startswith(f"cannot load f8 {name}.npy: ")]
            self.assertEqual((len(own), len(set(own))), (3, 1), name)
            self.assertIn(cause, own[0])

    def test_a_job_killed_while_it_saves_leaves_the_old_file_whole(self):
        path = self.scratch / "squares.npy"
        self.succeeds(launched(2, scenario("npy_squares", path, 10)))
        old = path.read_bytes()
        self.fails(launched(2, scenario("npy_squares", path, 100_000, "killed")), "signal 9")
        self.assertEqual(path.read_bytes(), old)

    def test_a_full_disk_gives_every_pe_the_same_error_and_loses_nothing(self):
        self.need_namespaces()
        script = 'mount -t tmpfs -o size=64k tmpfs "$0" && cd "$0" && echo old >a.npy && "$@" && ls -A && cat a.npy'
        command = ["unshare", "--mount", "sh", "-c", script, self.scratch, *launched(3, scenario("npy_squares", "a.npy", 100_000))]
        *errors, listing, contents = self.succeeds(command).out.splitlines()
        self.assertEqual((len(errors), len(set(errors)), listing, contents), (3, 1, "a.npy", "old"), errors)
        self.assertIn("cannot save a.npy: No space left on device", errors[0])

    def test_a_link_keeps_pointing_at_the_file_and_the_file_keeps_its_mode(self):
        target, link = self.scratch / "target.npy", self.scratch / "link.npy"
        target.touch(0o600)
        link.symlink_to(target)
        self.succeeds(launched(2, scenario("npy_squares", link, 8)))
        self.assertEqual((link.is_symlink(), target.stat().st_size, target.stat().st_mode & 0o777), (True, 128 + 64, 0o600))
        self.assertEqual(self.files(), ["link.npy", "target.npy"])
