#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests.
# usage: tools/test.sh [OPTION...] [-DMESON_OPTION=VALUE...] [PART_OF_A_TEST_NAME...]
#   --aarch64          runs the core suites instead, cross-built and under qemu-user
#   --cluster          also installs Slurm, Open MPI and MPICH, for the tests on two nodes; those need root
#   --no-skips         fails if a test is skipped
#   --omit=PART        leaves out the tests whose names hold this
#   --slow             runs the slow suite instead: every combination of messaging settings, and huge sizes
#   --sanitize=KIND    runs the core suites instead, built under `address` (with UBSan) or `thread`
#   --verbs            runs the tests over software RDMA devices instead, in an emulated machine
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
source tools/packages.sh

packages=("${build_packages[@]}" "${network_packages[@]}" "${test_packages[@]}")
# Compiling several sources as one saves much time; -Dunity=off is better for editing.
build=build-test targets=() options=() for_runner=() python=(python3) unity=(-Dunity=on -Dunity_size=14)
for argument; do
  case $argument in
    --cluster) packages+=("${cluster_packages[@]}") ;;
    --slow) for_runner+=(--suite=slow) ;;
    --verbs)
      packages+=("${guest_packages[@]}")
      python=(tests/verbs/guest.sh . python3)
      for_runner+=(--suite=verbs)
      ;;
    --aarch64)
      build=build-aarch64 targets=(core-suites)
      packages+=(g++-aarch64-linux-gnu qemu-user)
      options+=(--cross-file "$build/cross.ini")
      for_runner+=(--suite=aarch64)
      ;;
    --sanitize=address | --sanitize=thread)
      build=build-${argument#*=} targets=(sanitized)
      packages+=(clang-19 libclang-rt-19-dev llvm-19)
      options+=(--native-file tools/sanitizers/common.ini --native-file "tools/sanitizers/${argument#*=}.ini")
      for_runner+=(--suite=sanitized)
      ;;
    -D*) options+=("$argument") ;;
    *) for_runner+=("$argument") ;;
  esac
done

install_packages "${packages[@]}"
[ "$build" != build-aarch64 ] || tests/aarch64/sysroot.sh "$build"
configure "$build" -Dtests=true -Dchecks=true -Dexamples=true "${unity[@]}" "${options[@]}"
compile "$build" "${targets[@]}"
exec "${python[@]}" tests/run.py --build "$build" "${for_runner[@]}"
