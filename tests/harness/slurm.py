"""A real Slurm cluster of two nodes, which each test starts in namespaces of its own."""

import shlex
import shutil

from harness.launch import PINS, SOURCE, JobTest


def words(*command):
    return shlex.join(map(str, command))


class SlurmTest(JobTest):
    def setUp(self):
        self.need_root()
        for program in ("slurmctld", "munged", "mpirun.openmpi", "mpiexec.hydra"):
            if not shutil.which(program):
                self.skipTest(f"needs {program}; tools/test.sh --cluster installs it")
        self.scratch = self.directory()

    def on_cluster(self, script, **settings):
        """The cluster has no way out, so every library chooses its interface as it would for a user."""
        command = [SOURCE / "tests/cluster/two-nodes.sh", "sh", "-ec", script]
        return self.run_job(command, cwd=self.scratch, environment=dict.fromkeys(PINS), **settings)
