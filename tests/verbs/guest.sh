#!/usr/bin/env bash
# usage: guest.sh DIRECTORY COMMAND...
# Runs a command as root in an emulated machine, and exits with its status. The machine has two NUMA
# nodes and two Soft-RoCE devices, rxe0 and rxe1, at the ends of one virtual cable. It has no network
# card. It sees /usr, /etc and DIRECTORY read-only, and starts there. GUEST_TIMEOUT is in seconds.
set -euo pipefail
directory=$(readlink -f "$1")
shift
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lamellar-guest
if [ ! -d "$cache/kernel" ]; then
  mkdir -p "$cache"
  (
    cd "$cache"
    rm -rf unpacked ./*.deb
    apt-get download -qq "$(apt-cache depends linux-image-amd64 | awk '/Depends/ && !found++ { print $2 }')"
    dpkg-deb -x linux-image-*.deb unpacked
    PATH=$PATH:/usr/sbin depmod -b unpacked "$(ls unpacked/lib/modules)"
    rm ./*.deb
    mv unpacked kernel
  )
fi
version=$(ls "$cache/kernel/lib/modules")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$root"/{boot,usr,etc,proc,sys,dev,tmp,run}
cp /bin/busybox "$root/boot/"
for name in bin sbin lib lib64; do ln -s "usr/$name" "$root/$name"; done
for module in virtio_pci 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm veth dummy nfsd nfsv4; do
  PATH=$PATH:/usr/sbin modprobe -d "$cache/kernel" -S "$version" --show-depends "$module"
done | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r file; do
  cp "$file" "$root/boot/"
  basename "$file"
done >"$root/boot/modules"
printf '%q ' "$@" >"$root/boot/command"
printf '%s\n' "$directory" >"$root/boot/directory"
cat >"$root/init" <<'INIT'
#!/boot/busybox sh
b=/boot/busybox directory=$(/boot/busybox cat /boot/directory)
$b mount -t proc proc /proc; $b mount -t sysfs sys /sys; $b mount -t devtmpfs dev /dev
$b mkdir -p /dev/shm "$directory"; $b mount -t tmpfs shm /dev/shm; $b ln -s /proc/self/fd /dev/fd
$b mount -t cgroup2 cgroup /sys/fs/cgroup
for module in $($b cat /boot/modules); do $b insmod "/boot/$module"; done
share() { $b mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 "$1" "$2"; }
share usr /usr; share etc /etc; share work "$directory"
export PATH=/usr/sbin:/usr/bin HOME=/tmp
$b chmod 1777 /tmp
echo "guest ready"
ip() { /usr/bin/ip "$@"; }  # not BusyBox's
ip link set lo up
ip link add cable0 mtu 4200 type veth peer name cable1 mtu 4200
for end in 0 1; do
  # Both ends have addresses of this machine, whose packets it would otherwise drop as forged.
  echo 1 >/proc/sys/net/ipv4/conf/cable$end/accept_local
  echo 1 >/proc/sys/net/ipv4/conf/cable$end/arp_ignore
  ip address add 192.0.2.$((end + 1))/24 dev cable$end; ip link set cable$end up
done
for end in 0 1; do rdma link add rxe$end type rxe netdev cable$end; done
$b chmod 666 /dev/infiniband/*
ulimit -l unlimited; cd "$directory"
bash /boot/command 2>&1 | $b cat; echo "guest status $($b cat /run/status)"
$b poweroff -f
INIT
echo '; echo $? >/run/status' >>"$root/boot/command"
chmod +x "$root/init"
(cd "$root" && find . | cpio -o -H newc --quiet) >"$work/initrd"

machine=(-accel tcg -cpu max -smp "2,sockets=2" -m 3G -nic none -nographic -vga none -no-reboot)
for node in 0 1; do
  machine+=(-object "memory-backend-ram,id=ram$node,size=1536M" -numa "node,cpus=$node,memdev=ram$node")
done
for share in usr:/usr etc:/etc "work:$directory"; do
  path=${share#*:}
  machine+=(-virtfs "local,mount_tag=${share%%:*},path=${path//,/,,},security_model=none,readonly=on")
done
timeout "${GUEST_TIMEOUT:-3600}" qemu-system-x86_64 "${machine[@]}" \
  -kernel "$cache/kernel/boot/vmlinuz-$version" -initrd "$work/initrd" \
  -append 'console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off' </dev/null |
  stdbuf -oL tr -d '\r' | tee "$work/log" | sed -nu '/guest ready$/,/^guest status/ { //!p }'
status=$(sed -n 's/^guest status //p' "$work/log")
[ -n "$status" ] || { cat -v "$work/log" >&2; exit 125; }
exit "$status"
