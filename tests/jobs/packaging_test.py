"""Each way to use the library from outside the checkout. Those that build it take what is committed."""

import json
import re
import shlex
import shutil

from harness.launch import SOURCE, JobTest, add_test, built, features

CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(user CXX)
find_package(lamellar 0.1 REQUIRED)
add_executable(main main.cpp)
target_link_libraries(main PRIVATE lamellar::lamellar)
"""
MESON = """
project('user', 'cpp', default_options: ['cpp_std=c++20'])
executable('main', 'main.cpp', dependencies: dependency('lamellar'))
"""


class Outside(JobTest):
    def setUp(self):
        if not (SOURCE / ".git").exists():
            self.skipTest("needs a git checkout")
        self.need("ucx")
        self.root = self.directory()
        self.user = self.root / "user"
        self.user.mkdir()
        (self.user / "main.cpp").write_text((SOURCE / "README.md").read_text().split("```cpp\n")[1].split("```")[0])

    def do(self, *command, **options):
        return self.succeeds(command, deadline=1200, cwd=self.root, **options).out

    def runs(self, launcher, program):
        for backend in ("shmem", "ucx"):
            self.assertEqual(self.do(launcher, "-n", 2, program, BACKEND=backend, DISABLE_ON_NODE_SHMEM=1), "49 5 6\n" * 2)

    def test_an_install_is_moved_and_used_by_pkg_config_and_cmake(self):
        self.do("meson", "install", "-C", built(), "--no-rebuild", "--destdir", self.root / "made")
        self.moves_and_uses(next(self.root.glob("made/**/bin/lamellar-run")).parents[1])

    def from_a_tarball(self):
        self.do("git", "clone", "-q", SOURCE, "made/clone")
        self.do("meson", "setup", "made/dist", "made/clone")
        self.do("meson", "dist", "-C", "made/dist", "--no-tests", "--formats", "gztar")
        shutil.unpack_archive(next(self.root.glob("made/dist/meson-dist/*.tar.gz")), self.root / "made")
        options = [f"--prefix={self.root}/made/prefix", "-Dexamples=false", "-Dbenchmarks=false", "-Dbuildtype=plain", "-Dunity=on", "-Dunity_size=50"]
        self.do("meson", "setup", "made/build", next(self.root.glob("made/lamellar-*")), *options)
        self.do("ninja", "-C", "made/build", "-j2", "install")
        self.moves_and_uses(self.root / "made/prefix")

    def moves_and_uses(self, installed):
        prefix = installed.rename(self.root / "moved")
        shutil.rmtree(self.root / "made")

        report = json.loads(self.do(prefix / "bin/lamellar-info", "--json"))["backends"]
        self.assertEqual({report[name]["error"] for name in features() & set(report)}, {None})
        search = {"PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig")))}
        flags = shlex.split(self.do("pkg-config", "--cflags", "--libs", "lamellar", environment=search))
        self.do("c++", "-std=c++20", "user/main.cpp", *flags, "-o", "main")
        self.runs(prefix / "bin/lamellar-run", self.root / "main")

        (self.user / "CMakeLists.txt").write_text(CMAKE)
        self.do("cmake", "-S", "user", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.do("cmake", "--build", "build")
        self.runs(prefix / "bin/lamellar-run", self.root / "build/main")

    def as_a_meson_subproject(self):
        (self.user / "meson.build").write_text(MESON)
        (self.user / "subprojects").mkdir()
        revision = self.do("git", "-C", SOURCE, "rev-parse", "HEAD").strip()
        wrap = f"[wrap-git]\nurl = {SOURCE.as_uri()}\nrevision = {revision}\n[provide]\ndependency_names = lamellar\n"
        (self.user / "subprojects/lamellar.wrap").write_text(wrap)
        # No unity build, so this also shows that each source compiles alone.
        self.do("meson", "setup", "build", "user", "--force-fallback-for=lamellar", "-Dbuildtype=plain")
        self.do("ninja", "-C", "build", "-j2")
        self.runs(self.root / "build/subprojects/lamellar/tools/lamellar-run", self.root / "build/main")


add_test(Outside, "a_tarball", Outside.from_a_tarball, slow=True)
add_test(Outside, "a_meson_subproject", Outside.as_a_meson_subproject, slow=True)


class Library(JobTest):
    def test_has_a_soname_and_exports_only_what_the_headers_name(self):
        library = built("liblamellar.so")
        self.assertIn("[liblamellar.so.0]", self.succeeds(["readelf", "-d", library]).out)
        headers = "".join(path.read_text() for path in [*(SOURCE / "include").rglob("*.hpp"), SOURCE / "lib/runtime/system_report.hpp"])
        words = set(re.findall(r"\w+", headers))
        for symbol in self.succeeds(["nm", "-DCj", "--defined-only", library]).out.splitlines():
            name = re.match(r"(?:[\w -]+ (?:for|to) )?(lamellar::[\w:]+)", symbol)
            self.assertTrue(name and set(filter(None, name[1].split("::"))) <= words, symbol)
