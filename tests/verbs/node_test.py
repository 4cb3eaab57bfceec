"""What needs a kernel of one's own: NFS, Yama, cgroups and NUMA nodes."""

import json
import struct
import subprocess
from pathlib import Path

from harness.launch import JobTest, built, launched, scenario

# The kernel's server, with the answers that rpc.mountd would give written into its caches.
SERVE_NFS = """
mkdir -p /run/export /run/nfs /var/lib/nfs/v4recovery && mount -t tmpfs export /run/export && mount -t nfsd nfsd /proc/fs/nfsd
never=2000000000 caches=/proc/net/rpc
echo "nfsd 127.0.0.1 $never here" >$caches/auth.unix.ip/channel
echo "here /run/export $never 9218 65534 65534 0" >$caches/nfsd.export/channel
printf 'here 1 \\\\x00000000 %s /run/export\\n' $never >$caches/nfsd.fh/channel
echo -3 +4 >/proc/fs/nfsd/versions
echo tcp 2049 >/proc/fs/nfsd/portlist
echo 2 >/proc/fs/nfsd/threads
echo Y >/proc/fs/nfsd/v4_end_grace
"""


class Quick(JobTest):
    def test_hosts_that_share_pages_of_a_file_on_nfs_lose_nothing(self):
        subprocess.run(["bash", "-ec", SERVE_NFS], check=True)
        mount = '/boot/busybox mount -t nfs4 -o nosharecache,vers=4.1,addr=127.0.0.1 127.0.0.1:/ /run/nfs && exec "$@"'
        for size in (1000, 5000):
            command = ["unshare", "--mount", "--propagation=unchanged", "sh", "-c", mount, "-", *scenario("npy_squares", "/run/nfs/a.npy", size)]
            self.assertEqual(self.succeeds(launched(3, command)).out, "")
            stored = struct.unpack(f"<{size}q", Path("/run/export/a.npy").read_bytes()[128:])
            self.assertEqual([i for i, square in enumerate(stored, 1) if square != i * i], [])

    def test_under_yama_the_pes_of_a_job_may_copy_from_each_other(self):
        scope = Path("/proc/sys/kernel/yama/ptrace_scope")
        self.addCleanup(scope.write_text, "0")
        wrapped = ["sh", "-c", '"$@"; exit', "-", *scenario("large_collectives", "nothing")]
        for level, way in (("1", "direct"), ("2", "through buffers")):
            scope.write_text(level)
            result = self.succeeds(["setpriv", "--bounding-set=-all", "--inh-caps=-all", *launched(3, wrapped, "-t", 1)])
            self.assertEqual(result.out.strip(), way)

    def test_a_heap_is_on_its_pes_numa_node_whoever_touches_it_first(self):
        self.assertEqual(sorted(self.succeeds(launched(2, scenario("is_touched_by_its_neighbour"))).out.split()), ["0:0", "1:1"])


class Cgroups(JobTest):
    def within(self, file, value):
        """The words that start a command in a cgroup with that setting."""
        Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+cpu +memory")
        cgroup = Path("/sys/fs/cgroup/job")
        cgroup.mkdir()
        self.addCleanup(cgroup.rmdir)
        (cgroup / file).write_text(value)
        return ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "-"]

    def test_a_quota_caps_the_workers(self):
        check = [built("tools/lamellar-check"), "--json", "--directory=/tmp"]
        reports = [json.loads(self.succeeds(start + check).out) for start in ([], self.within("cpu.max", "100000 100000"))]
        self.assertEqual([report["pes"][0]["threads"] for report in reports], [2, 1])
        self.assertIn("several NUMA domains", reports[0]["warnings"][0])

    def test_a_memory_limit_counts_for_all_pes_under_it(self):
        result = self.succeeds(self.within("memory.max", "1G") + launched(3, scenario("allocates_in_turn", 400 << 20)))
        self.assertEqual(sorted(result.out.splitlines()), ["0 yes", "1 yes", "2 no"])
