#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests.
# usage: tools/test.sh [-DMESON_OPTION=VALUE...] [PART_OF_A_TEST_NAME...]
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
source tools/packages.sh

options=() patterns=()
for argument; do
  if [[ $argument == -D* ]]; then options+=("$argument"); else patterns+=("$argument"); fi
done

install_packages "${build_packages[@]}" "${test_packages[@]}"
configure build -Dtests=true -Dexamples=true "${options[@]}"
compile build
exec python3 tests/run.py "${patterns[@]}"
