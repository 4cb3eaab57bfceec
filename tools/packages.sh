# Sourced by the scripts that build: finds what is missing, and installs it with apt.
# shellcheck shell=bash disable=SC2034  # those scripts use the lists

# Without dpkg-dev, Meson installs into lib64, where neither pkg-config nor CMake looks.
build_packages=(g++ dpkg-dev meson ninja-build pkg-config libarchive-dev libboost-context-dev libcereal-dev
  libcli11-dev libdeflate-dev libfmt-dev libhwloc-dev libhwy-dev nlohmann-json3-dev zlib1g-dev)
network_packages=(libucx-dev libfabric-dev libibverbs-dev libpmix-dev libpmi2-0-dev)
test_packages=(doctest-dev librapidcheck-dev python3 python3-numpy python3-scipy python3-networkx
  util-linux iproute2 hostname binutils cmake doxygen git make xz-utils zstd)
guest_packages=(qemu-system-x86 busybox-static cpio kmod ibverbs-providers)
cluster_packages=(slurmctld slurmd slurm-client munge openmpi-bin libopenmpi-dev mpich libtbb-dev libabsl-dev)

# Installs those of the Debian packages that are missing. Where there is no apt it lists them all,
# and leaves it to the build to say which are absent.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt here. Install your system's equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -cx installed)" != 0 ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} != 0 ] || return 0
  if [ "$(id -u)" != 0 ]; then
    if ! command -v sudo >/dev/null; then
      echo "There is no sudo here. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  # One broken source of packages must not stop an install from the others.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  # Meson remembers the libraries that it did not find.
  on_reuse=--wipe
}

# Configures the build directory $1, new or not, with the Meson options that follow.
configure() {
  local directory=$1 again=() log
  shift
  [ ! -f "$directory/build.ninja" ] || again=("${on_reuse:---reconfigure}")
  log=$(meson setup "${again[@]}" "$directory" "$@" 2>&1) || { echo "$log" >&2; return 1; }
}

# A compiler takes up to about a gigabyte, and Ninja's default would also oversubscribe the CPUs.
compile() {
  local by_memory
  by_memory=$(awk '/^MemAvailable/ { print int($2 / 1e6) + 1 }' /proc/meminfo)
  ninja -j "$(($(nproc) < by_memory ? $(nproc) : by_memory))" -C "$@"
}
