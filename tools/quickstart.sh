#!/usr/bin/env bash
# Installs what is missing, builds two examples and runs them on two PEs.
# usage: tools/quickstart.sh [GRAPH]     an edge list or a Matrix Market file
set -euo pipefail
if [ $# -gt 1 ] || [[ ${1:-} == -* ]]; then
  echo "usage: $0 [GRAPH]" >&2
  exit 2
fi
if [ $# = 1 ] && [ ! -r "$1" ]; then
  echo "$0: cannot read $1" >&2
  exit 1
fi
root=$(dirname "$(dirname "$(readlink -f "$0")")")
source "$root/tools/packages.sh"

install_packages "${build_packages[@]}"
(cd "$root" && configure build -Dunity=on -Dunity_size=27)
echo "Building the library and two examples"
# On a terminal Ninja counts its steps in one line, but elsewhere it would print a line for each.
quiet=()
[ -t 1 ] || quiet=(--quiet)
compile "$root/build" "${quiet[@]}" tools/lamellar-run examples/histogram examples/triangle_count

run=("$root/build/tools/lamellar-run" -n 2)
"${run[@]}" "$root/build/examples/histogram"
"${run[@]}" "$root/build/examples/triangle_count" "${1:-$root/examples/icosahedron.txt}"
