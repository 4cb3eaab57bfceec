"""What a user's compiler makes of the headers and of the manual's snippets."""

import json
import re

from harness.launch import SOURCE, JobTest, add_test, built, launched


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
    def stands_alone(self, name):
        self.succeeds(check_syntax("-Wall", "-Wextra", "-Wpedantic", "-Werror", "-xc++", "-"), text=f"#include <lamellar/{name}>\n")

    def test_all_are_in_the_umbrella(self):
        included = re.findall(r"#include <lamellar/(\w+\.hpp)>", (SOURCE / "include/lamellar/lamellar.hpp").read_text())
        self.assertEqual({*included, "lamellar.hpp"}, {header.name for header in HEADERS})

    def test_wide_keys_are_hashed_whole_in_every_dialect(self):
        text = "#include <lamellar/hash.hpp>\nint main() { lamellar::Hash<__int128> hash; return hash(0) == hash(__int128{1} << 64); }"
        program = self.directory() / "main"
        for dialect in ("c++20", "gnu++20"):
            self.succeeds([*compiler(), f"-std={dialect}", f"-I{SOURCE / 'include'}", "-xc++", "-", "-o", program], text=text)
            self.succeeds([program])

    def test_none_reaches_a_private_dependency(self):
        result = self.succeeds(check_syntax("-H", "-xc++", "-"), text="#include <lamellar/lamellar.hpp>\n")
        self.assertIn("lamellar/world.hpp", result.err)
        self.assertNotRegex(result.err, r"include/(boost|fmt|hwloc|nlohmann|ucp|rdma|pmi)")


class Manual(JobTest):
    """A snippet with a `main` is run on three PEs. Any other is compiled as the body of a function."""

    def check(self, snippet):
        if "int main(" not in snippet:
            body = f"#include <lamellar/lamellar.hpp>\nvoid use(const lamellar::World& world) {{\n{snippet}}}"
            return self.succeeds(check_syntax("-xc++", "-"), text=body)
        scratch = self.directory()
        library = [f"-L{built()}", "-llamellar", f"-Wl,--build-id,-rpath,{built()}"]
        self.succeeds([*compiler(), f"-I{SOURCE / 'include'}", "-xc++", "-", *library, "-o", scratch / "main"], text=snippet)
        result = self.succeeds(launched(3, [scratch / "main", SOURCE / "examples/icosahedron.txt"]), cwd=scratch)
        for line in re.findall("// On three PEs: (.*)", snippet):
            self.assertIn(line, result.out.splitlines())

    def test_the_reference_builds_with_no_warning(self):
        self.succeeds(["doxygen", built("docs/Doxyfile")])
        self.assertIn("dead_pes", built("reference/classlamellar_1_1World.html").read_text())

    def test_every_link_leads_to_a_file(self):
        for page in PAGES:
            for target in re.findall(r"\]\((?!https:)([\w./-]+\.(?:md|svg))", page.read_text()):
                self.assertTrue((page.parent / target).exists(), (page, target))


PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]
HEADERS = sorted((SOURCE / "include/lamellar").glob("*.hpp"))
for path in PAGES:
    for number, text in enumerate(re.findall(r"```cpp\n(.*?)```", path.read_text(), re.DOTALL)):
        add_test(Manual, f"{path.stem}_snippet_{number}", Manual.check, text)
for case in sorted((SOURCE / "tests/must_not_compile").glob("*.cpp")):
    add_test(MustNotCompile, case.stem, MustNotCompile.check, case)
for header in HEADERS:
    add_test(Headers, f"{header.stem}_stands_alone", Headers.stands_alone, header.name, slow=header.stem != "lamellar")
