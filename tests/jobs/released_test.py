"""Programs that were written for a release still work, and the files that it wrote still load."""

import re
import shlex
import sys

from harness.launch import SOURCE, JobTest, add_test, built, launched, scenario

# The release's own tests of its examples.
EXAMPLE_TESTS = ("examples_test", "WordCount", "test_column_stats", "test_the_loss_of_the_regression_falls")


class Released(JobTest):
    def examples_pass_their_tests(self, commit):
        if self.run_job(["git", "-C", SOURCE, "cat-file", "-e", f"{commit}^{{commit}}"]).status != 0:
            self.skipTest(f"needs commit {commit} in the git history")
        root = self.directory()
        self.succeeds(["git", "-C", SOURCE, "archive", "-o", root / "old.tar", commit, "examples", "tests"])
        self.succeeds(["tar", "-xf", "old.tar"], cwd=root)
        self.succeeds(["meson", "install", "-C", built(), "--no-rebuild", "--destdir", root / "install"])
        search = {"PKG_CONFIG_PATH": str(next(root.rglob("lamellar.pc")).parent)}
        flags = shlex.split(self.succeeds(["pkg-config", "--cflags", "--libs", "lamellar"], environment=search).out)

        # Laid out as a build directory is.
        (root / "build/examples").mkdir(parents=True)
        (root / "build/tools").symlink_to(next(root.rglob("lamellar-run")).parent)
        for source in sorted(root.glob("examples/*.cpp")):
            if source.stem != "with_mpi":
                self.succeeds(["c++", "-std=c++20", source, *flags, "-o", root / "build/examples" / source.stem])
            elif built("examples/with_mpi").exists():
                self.succeeds(["mpicxx", "-std=c++20", "-fsyntax-only", source, *flags])
        result = self.succeeds([sys.executable, root / "tests/run.py", "--no-skips", *EXAMPLE_TESTS], deadline=600)
        for name in EXAMPLE_TESTS:
            self.assertRegex(result.out, re.compile(f"^passed .*{name}", re.MULTILINE))

    def corners_compile(self, directory):
        self.succeeds(["c++", "-std=c++20", "-fsyntax-only", f"-I{SOURCE / 'include'}", directory / "corners.cpp"])

    def files_load(self, directory):
        for pes in (1, 2):
            self.succeeds(launched(pes, scenario("loads_stored_files", directory)))


for release in sorted((SOURCE / "tests/released").iterdir()):
    add_test(Released, f"the_examples_of_{release.name}", Released.examples_pass_their_tests, release.name)
    add_test(Released, f"the_corners_of_{release.name}", Released.corners_compile, release)
    add_test(Released, f"the_files_of_{release.name}", Released.files_load, release)
