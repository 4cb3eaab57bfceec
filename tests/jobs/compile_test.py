"""What a user's compiler makes of the headers and of an installation."""

import json
import shlex

from harness.launch import SOURCE, JobTest, add_test, built


def introspect(name):
    return json.loads(built(f"meson-info/intro-{name}.json").read_text())


def compiler():
    return [*introspect("targets")[0]["target_sources"][0]["compiler"], "-std=c++20"]


def check_syntax(*arguments):
    return [*compiler(), "-fsyntax-only", f"-I{SOURCE / 'include'}", *arguments]


class MustNotCompile(JobTest):
    """A file's first line is the sentence that it must be refused with, as the only error."""

    def check(self, source):
        sentence = source.read_text().splitlines()[0].removeprefix("// ")
        result = self.fails(check_syntax(source))
        errors = [line for line in result.err.splitlines() if "error: " in line]
        self.assertEqual(len(errors), 1, errors)
        self.assertIn(f"lamellar: {sentence}", errors[0])


class Headers(JobTest):
    def stands_alone_and_is_in_the_umbrella(self, name):
        text = f"#include <lamellar/{name}>\n"
        self.assertTrue(name == "lamellar.hpp" or text in (SOURCE / "include/lamellar/lamellar.hpp").read_text())
        self.succeeds(check_syntax("-Wall", "-Wextra", "-Wpedantic", "-Werror", "-xc++", "-"), text=text)

    def test_none_reaches_a_private_dependency(self):
        result = self.succeeds(check_syntax("-H", "-xc++", "-"), text="#include <lamellar/lamellar.hpp>\n")
        self.assertIn("lamellar/world.hpp", result.err)
        self.assertNotRegex(result.err, r"include/(boost|fmt|hwloc|nlohmann|ucp|rdma|pmi)")


class Installation(JobTest):
    def test_the_readme_program_builds_with_pkg_config_and_runs(self):
        root = self.directory()
        self.succeeds(["meson", "install", "-C", built(), "--no-rebuild", "--destdir", root])
        package = next(root.rglob("lamellar.pc"))
        libraries = package.parents[1]
        environment = {
            "PKG_CONFIG_PATH": str(package.parent),
            "PKG_CONFIG_SYSROOT_DIR": str(root),
            "PKG_CONFIG_ALLOW_SYSTEM_CFLAGS": "1",
            "PKG_CONFIG_ALLOW_SYSTEM_LIBS": "1",
            "LD_LIBRARY_PATH": str(libraries),
        }
        flags = self.succeeds(["pkg-config", "--cflags", "--libs", "lamellar"], environment=environment).out
        readme = (SOURCE / "README.md").read_text()
        (root / "main.cpp").write_text(readme.split("```cpp\n")[1].split("```")[0])
        self.succeeds([*compiler(), root / "main.cpp", *shlex.split(flags), "-o", root / "main"])
        result = self.succeeds([next(root.rglob("lamellar-run")), "-n", 2, root / "main"], environment=environment)
        self.assertEqual(result.out, "49 5 6\n" * 2)
        report = self.succeeds([next(root.rglob("lamellar-info")), "--json"], environment=environment).out
        self.assertEqual({backend["error"] for backend in json.loads(report)["backends"].values()}, {None})


for case in sorted((SOURCE / "tests/must_not_compile").glob("*.cpp")):
    add_test(MustNotCompile, case.stem, MustNotCompile.check, case)
for header in sorted((SOURCE / "include/lamellar").glob("*.hpp")):
    add_test(Headers, f"{header.stem}_stands_alone", Headers.stands_alone_and_is_in_the_umbrella, header.name)
