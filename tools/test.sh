#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests.
# usage: tools/test.sh [--cluster] [--no-skips] [--slow] [-DMESON_OPTION=VALUE...] [PART_OF_A_TEST_NAME...]
#   --cluster   also installs Slurm, Open MPI and MPICH, for the tests on two nodes; those need root
#   --no-skips  fails if a test is skipped
#   --slow      runs the slow suite instead: every combination of messaging settings, and huge sizes
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
source tools/packages.sh

packages=("${build_packages[@]}" "${network_packages[@]}" "${test_packages[@]}")
options=() for_runner=()
for argument; do
  case $argument in
    --cluster) packages+=("${cluster_packages[@]}") ;;
    -D*) options+=("$argument") ;;
    *) for_runner+=("$argument") ;;
  esac
done

install_packages "${packages[@]}"
configure build -Dtests=true -Dexamples=true "${options[@]}"
compile build
exec python3 tests/run.py "${for_runner[@]}"
