#!/usr/bin/env bash
# Lints the scripts, checks the format of all C++ files, and runs clang-tidy on all that `tools/test.sh` builds.
# usage: tools/lint.sh [FILE...]     only these sources, for clang-tidy
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
source tools/packages.sh
install_packages clang-19 clang-format-19 clang-tidy-19 flake8 mypy shellcheck "${build_packages[@]}" \
  "${network_packages[@]}" "${test_packages[@]}"

flake8 benchmarks/compare benchmarks tests tools
mypy benchmarks/compare benchmarks/*.py tools/*.py
shellcheck -x .ci/run examples/*.sbatch tests/*/*.sh tools/*.sh

find backends benchmarks examples executor include lib tests tools -name '*.[ch]pp' -print0 |
  xargs -0 clang-format-19 --dry-run --Werror

# Configured for clang, so this also holds the sources to its warnings. Most of clang-tidy's time
# goes into the standard headers, so for the whole tree it reads many sources at once.
unity=$([ $# = 0 ] && echo on || echo off)
CXX=clang++-19 configure build-lint -Dtests=true -Dchecks=true -Dwerror=true "-Dunity=$unity" -Dunity_size=27
python3 - "$@" <<'PYTHON' | xargs -d '\n' -P "$(nproc)" -n 1 clang-tidy-19 --quiet -p build-lint/once
import json, os, sys
def sources(entry):
    text = open(os.path.join("build-lint", entry["file"])).read()
    return text if "-unity" in entry["file"] else entry["file"]
# Some sources are built into several targets; once is enough.
commands = {sources(entry): entry for entry in reversed(json.load(open("build-lint/compile_commands.json")))
            if "simulate-planted" not in entry["output"]}
os.makedirs("build-lint/once", exist_ok=True)
json.dump(list(commands.values()), open("build-lint/once/compile_commands.json", "w"))
longest_first = (commands[text]["file"] for text in sorted(commands, key=len, reverse=True))
print(*sys.argv[1:] or (os.path.join("build-lint", name) for name in longest_first), sep="\n")
PYTHON
