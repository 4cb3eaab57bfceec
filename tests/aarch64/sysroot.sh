#!/usr/bin/env bash
# usage: sysroot.sh DIRECTORY
# Unpacks Debian's arm64 libraries into DIRECTORY/sysroot, and describes them to Meson in
# DIRECTORY/cross.ini. The system's own packages are left as they are.
set -euo pipefail
mkdir -p "$1"
cd "$1"
[ ! -f cross.ini ] || exit 0
mkdir -p apt/lists/partial apt/cache sysroot
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State::Lists="$PWD/apt/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD/apt/cache")
"${apt[@]}" update || true  # one broken source of packages must not stop the others
boost=$(apt-cache depends libboost-context-dev | sed -n 's/.*libboost-context\(.*\)-dev$/\1/p' | tail -1)
fmt=$(apt-cache depends libfmt-dev | awk '/Depends: libfmt/ { print $2 }')
icu=$(apt-cache depends libxml2 | awk '/Depends: libicu/ { print $2 }')
(cd apt && "${apt[@]}" download "libboost-context$boost"{-dev,.0} libfmt-dev "$fmt" libhwloc{-dev,15} libudev1 \
  libhwy{-dev,1} librapidcheck-dev libdeflate{-dev,0} zlib1g{-dev,} libarchive{-dev,13} \
  lib{acl1,bz2-1.0,lz4-1,lzma5,nettle8,xml2,zstd1} "$icu")
for package in apt/*.deb; do dpkg-deb -x "$package" sysroot; done
rm -r apt

# Headers that are the same for all machines are the host's.
cat >cross.ini <<INI
[constants]
root = '$PWD/sysroot'
libraries = root / 'usr/lib/aarch64-linux-gnu'

[binaries]
cpp = 'aarch64-linux-gnu-g++'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'

[properties]
pkg_config_libdir = [libraries / 'pkgconfig', '/usr/share/pkgconfig']
boost_includedir = '/usr/include'
boost_librarydir = libraries

[built-in options]
optimization = '2'
cpp_args = ['-Wno-psabi', '-isystem', root / 'usr/include/aarch64-linux-gnu']
cpp_link_args = ['-L' + libraries, '-Wl,-rpath-link,' + libraries + ':' + root / 'lib/aarch64-linux-gnu']

[project options]
ucx = 'disabled'
libfabric = 'disabled'
verbs = 'disabled'
pmix = 'disabled'
pmi2 = 'disabled'
mpi = 'disabled'
INI
