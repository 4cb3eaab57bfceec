"""Jobs that outlive a loss on the Slurm cluster of two nodes."""

from chaos.restarts import iterate, results_in, undisturbed
from harness.launch import SOURCE, add_test, built, launched
from harness.slurm import SlurmTest, words

FEATURES = {"pmi2": "PMI-2", "pmix": "PMIx"}


def joined(mpi, *faults):
    return f"srun -Q -N2 --ntasks-per-node=1 -c2 --mpi={mpi} {words(*launched(2, iterate('memory', *faults), '--join', '--max-restarts', 1))}"


class RestartsOnSlurm(SlurmTest):
    def a_killed_pe_is_restarted(self, mpi, network):
        self.need(FEATURES[mpi], network)
        result = self.on_cluster(joined(mpi, (0, 3, "save", 4, 300, 9)), BACKEND=network, THREADS=1)
        self.assertEqual((result.status, results_in(result.out)), (0, {undisturbed()}), result)
        self.assertIn("lamellar-run: PE 3 was ended by signal 9 (Killed); restart 1 of 1\n", result.err)

    def the_first_node_goes_on_alone(self, fault):
        """srun would wait for the second node until Slurm gives that up, so the script watches the processes."""
        self.need("PMI-2", "ucx")
        script = (
            f"{joined('pmi2', (0, 2, 'work', 4, 0, 'touch now; sleep 600'))} >out 2>&1 &\n"
            f"until [ -e now ]; do sleep 0.05; done; {fault}\n"
            "until grep -q result out && ! grep -qs -e lamellar-run -e chaos-iterate /proc/[0-9]*/comm; do sleep 0.1; done; cat out\n"
        )
        result = self.on_cluster(script, BACKEND="ucx", THREADS=1, HEARTBEAT_TIMEOUT=2)
        self.assertEqual(results_in(result.out), {undisturbed()}, result)
        self.assertIn("the host n2 was lost with PEs 2, 3; restart 1 of 1, on 2 PEs", result.out)
        self.assertIn("attempt 1 on 2 from 4", result.out)

    def the_batch_script_saves_and_requeues_on_a_warning(self):
        """Slurm holds a requeued job back for two minutes. One that is hurried may be killed for its revoked credential."""
        self.need("PMIx", "ucx")
        script = (
            f"sbatch -Q -o out {words(SOURCE / 'examples/logistic_regression.sbatch', 'ckpt', 1_000_000, built())}\n"
            "until grep -qs epoch out; do sleep 0.05; done; scancel --signal=USR1 1\n"
            "until [ $(squeue -h -o %t) = PD ]; do sleep 0.1; done; cp out before\n"
            "until [ $(grep -c epoch out) -gt $(grep -c epoch before) ]; do sleep 0.1; done; scancel 1; grep epoch out\n"
        )
        epochs = [int(line.split()[1].strip(":")) for line in self.on_cluster(script, THREADS=1, deadline=400).out.splitlines()]
        self.assertGreater(len(epochs), 1)
        self.assertEqual(epochs, list(range(1, len(epochs) + 1)))


for launcher, name in (("pmi2", "libfabric"), ("pmix", "ucx")):
    add_test(RestartsOnSlurm, f"a_killed_pe_under_{launcher}", RestartsOnSlurm.a_killed_pe_is_restarted, launcher, name)
for name, command in (("a_killed_node", "kill -9 $(ip netns pids n2) || :"), ("a_cut_link", "ip link set v2 down")):
    add_test(RestartsOnSlurm, name, RestartsOnSlurm.the_first_node_goes_on_alone, command)
add_test(RestartsOnSlurm, "requeue", RestartsOnSlurm.the_batch_script_saves_and_requeues_on_a_warning, slow=True)
