"""Jobs on the Slurm cluster of two nodes."""

import itertools
import shlex

from harness import deaths
from harness.launch import SOURCE, add_test, built, scenario
from harness.slurm import SlurmTest, words

SRUN = "srun -Q -N2 --ntasks-per-node=2"
MPIRUN = "salloc -Q -N2 --ntasks-per-node=2 mpirun.openmpi --allow-run-as-root --oversubscribe -n 4"

# What the launcher needs of the build, and the shell words that start a command as 4 PEs.
LAUNCHERS = {
    "srun_pmi2": ("PMI-2", f"{SRUN} --mpi=pmi2"),
    "srun_pmix": ("PMIx", f"{SRUN} --mpi=pmix"),
    "mpirun": ("PMIx", MPIRUN),
    "hydra": ("PMI-2", "salloc -Q -N2 --ntasks-per-node=2 mpiexec.hydra -n 4 -ppn 2"),
    "store": (
        "key-value store",
        f"{SRUN} --mpi=none sh -c 'LAMELLAR_KVS_ADDRESS=n1:7000 LAMELLAR_JOB_ID=secret "
        'LAMELLAR_NUM_PES=4 LAMELLAR_PE_ID=$SLURM_PROCID exec "$@"\' -',
    ),
}
NETWORKS = ("ucx", "libfabric")


class Cluster(SlurmTest):
    def setUp(self):
        super().setUp()
        # The complete graph on 120 vertices, in enough bytes for every PE to read some.
        self.graph = self.scratch / "graph.txt"
        self.graph.write_text("".join(f"{u} {v}\n" for u, v in itertools.combinations(range(120), 2)))
        self.triangles = "triangles: 280840\n"

    def runs_the_examples(self, launcher, network):
        feature, launch = LAUNCHERS[launcher]
        self.need(feature, network)
        result = self.on_cluster(
            f"{launch} {words(built('examples/triangle_count'), self.graph)}\n"
            f"{launch} {words(built('examples/histogram'))}\n"
            f"{launch} {words(built('tests/spmd'), '--test-suite=paths', '--no-colors')}\n",
            BACKEND=network,
        )
        self.assertEqual((result.status, result.err), (0, ""), result)
        self.assertEqual(result.out.count(self.triangles), 1, result)
        self.assertIn("histogram: 4000000 updates on 4 PEs", result.out)
        self.assertEqual(result.out.count("Status: SUCCESS"), 4, result)

    def runs_on_the_grid(self, launcher, network):
        """The nodes have 3 and 2 PEs, or with pmix the ranks are dealt in turn."""
        self.need(LAUNCHERS[launcher][0], network)
        launch = f"srun -Q -N2 -n5 -O --mpi={launcher.removeprefix('srun_')} -m {'cyclic' if launcher == 'srun_pmix' else 'block'}"
        suites = words(built("tests/spmd"), "--test-suite=messages,completion,darcs,teams,collectives,arrays", "--no-colors")
        script = f"{launch} {suites}\n{launch} {words(built('tests/chaos-mix'), 1)}\n"
        result = self.on_cluster(script, BACKEND=network, ROUTING="grid", THREADS=1, LOG="error")
        self.assertEqual((result.status, result.out.count("Status: SUCCESS")), (0, 5), result)

    def test_a_killed_forwarder_ends_the_job(self):
        self.end_in_time("ucx", [["env", "LAMELLAR_ROUTING=grid", *scenario("victim_in", "flood", 1, 9)]], 1)

    def runs_the_batch_script(self, network):
        self.need("PMIx", network)
        script = words(SOURCE / "examples/triangle_count.sbatch", self.graph, built())
        result = self.on_cluster(f"sbatch -Q -W -o out {script}", BACKEND=network)
        self.assertEqual((result.status, (self.scratch / "out").read_text()), (0, self.triangles), result)

    def makes_one_world_after_another(self, launcher):
        feature, launch = LAUNCHERS[launcher]
        self.need(feature, "ucx")
        result = self.on_cluster(f"{launch} {words(*scenario('worlds_in_turn'))}")
        self.assertEqual(result.status, 0, result)

    def runs_a_program_from_a_pe(self, launcher):
        feature, launch = LAUNCHERS[launcher]
        self.need(feature, "ucx")
        result = self.on_cluster(f"{launch} {words(*scenario('runs_a_command', words(*scenario('prints_its_size'))))}")
        self.assertEqual((result.status, result.out), (0, "a job of 1\n"), result)

    def fails_with_one_error(self, launcher, command, part, **settings):
        feature, launch = LAUNCHERS[launcher]
        self.need(feature)
        result = self.on_cluster(f"{launch} {words(*command)}", **settings)
        self.assertNotEqual(result.status, 0)
        errors = [line for line in result.err.splitlines() if line.startswith("lamellar:")]
        self.assertEqual(len(errors), 1, result)
        self.assertIn(part, errors[0])

    def gives_up_on_a_pe_that_never_arrives(self, launcher):
        all_but_one = ["sh", "-c", '[ "${PMIX_RANK:-$PMI_RANK}" != 2 ] || exec sleep 600; exec "$@"', "-"]
        self.fails_with_one_error(launcher, all_but_one + scenario("describe"), "did not arrive", STARTUP_TIMEOUT=2)

    def end_in_time(self, network, commands, culprit, delay=0, meanwhile=":"):
        """Each job fails, names the culprit, and leaves no process. There is no `-K`."""
        self.need("PMI-2", network)
        script = "".join(
            f"{SRUN} --mpi=pmi2 {words(*command)} >out 2>&1 & {meanwhile}\n"
            "status=0; wait $! || status=$?\n"
            'echo "ended $(date +%s.%N) $status $(cat /proc/[0-9]*/comm 2>/dev/null | grep -c scenarios)"; cat out; rm out\n'
            for command in commands
        )
        result = self.on_cluster(script, BACKEND=network, THREADS=1)
        reports = f"\n{result.out}".split("\nended ")[1:]
        self.assertEqual(len(reports), len(commands), result)
        for report in reports:
            ended, status, left = report.split()[:3]
            self.assertEqual((status != "0", left), (True, "0"), report)
            self.assertRegex(report, f"PE {culprit} (ended|has been silent)")
            self.assertLess(float(ended) - deaths.fault_time(report), deaths.BOUND + delay, report)

    def test_a_killed_pe_0_ends_the_job(self):
        self.end_in_time("ucx", deaths.killings(0, [1, 5]), 0)

    def test_a_killed_pe_of_the_other_node_ends_the_job(self):
        self.end_in_time("libfabric", deaths.killings(3, [1, 5]), 3)

    def test_a_frozen_pe_ends_the_job(self):
        self.end_in_time("ucx", [deaths.freezing(2)], 2, deaths.HEARTBEAT)

    def test_a_link_that_goes_down_ends_the_job(self):
        # Isolated ports reach the head node and not each other.
        cut = "until grep -qs fault out; do sleep 0.01; done; for port in v1 v2; do bridge link set dev $port isolated on; done"
        command = ["env", f"LAMELLAR_HEARTBEAT_TIMEOUT={deaths.HEARTBEAT}", *scenario("victim_in", "barrier", 0, 0)]
        self.end_in_time("ucx", [command], "[02]", deaths.HEARTBEAT, cut)

    def test_abort_with_status_0_ends_the_job_with_0(self):
        self.need("PMI-2", "ucx")
        result = self.on_cluster(f"{SRUN} --mpi=pmi2 {words(*scenario('aborts', 0))}")
        self.assertEqual((result.status, result.out), (0, ""), result)

    def test_shmem_across_nodes_is_one_error(self):
        self.fails_with_one_error("srun_pmi2", scenario("describe"), "PE 0 is on n1 and PE 2 on n2", BACKEND="shmem")

    def test_an_exception_on_one_node_ends_the_other_under_pmi2(self):
        self.need("ucx")
        self.fails_with_one_error("srun_pmi2", scenario("main_throws"), "the original text")

    def test_srun_with_no_pmi_fails_naming_the_fix(self):
        result = self.on_cluster(f"{SRUN} --mpi=none {words(*scenario('describe'))}")
        self.assertEqual((result.status != 0, result.out), (True, ""), result)
        self.assertEqual(result.err.count("one of 4 tasks"), 1, result)
        self.assertIn("LAMELLAR_KVS_ADDRESS", result.err)

    def test_a_program_run_directly_in_a_batch_script_is_one_pe(self):
        result = self.on_cluster(f"sbatch -Q -W -N2 -n4 -o out --wrap {shlex.quote(words(*scenario('describe')))}")
        self.assertEqual((self.scratch / "out").read_text().split()[:3], ["0", "1", "local"], result)

    def test_hydra_is_not_taken_for_the_pmix_that_started_its_proxies(self):
        self.need("PMI-2", "PMIx", "ucx")
        result = self.on_cluster(f"SLURM_MPI_TYPE=pmix {LAUNCHERS['hydra'][1]} {words(built('examples/histogram'))}")
        self.assertIn("updates on 4 PEs", result.out, result)

    def test_a_second_program_in_a_pmi2_task_says_why_it_cannot_start(self):
        self.need("PMI-2")
        result = self.on_cluster(f"""srun -Q -n1 --mpi=pmi2 sh -c '"$0" && "$0"' {words(built('examples/hello'))}""")
        self.assertIn("only one program in a task can use it", result.err, result)

    def test_lamellar_check_sees_both_nodes(self):
        self.need("PMIx", "ucx")
        result = self.on_cluster(f"{SRUN} --mpi=pmix {words(built('tools/lamellar-check'))}")
        self.assertEqual(result.status, 0, result)
        self.assertRegex(result.out, r"(?s)4 PEs on 2 hosts.*PEs 0-3: UCX .*, tcp on .*between hosts, PE 2")

    def test_mpi_and_lamellar_share_a_process(self):
        self.need("ucx")
        if not built("examples/with_mpi").exists():
            self.skipTest("built without MPI")
        result = self.on_cluster(f"{MPIRUN} {words(built('examples/with_mpi'))}")
        self.assertEqual((result.status, result.out), (0, "with_mpi: 4 ranks added 10\n"), result)


for network_name in NETWORKS:
    add_test(Cluster, f"sbatch_over_{network_name}", Cluster.runs_the_batch_script, network_name)
    for name in LAUNCHERS:
        add_test(Cluster, f"{name}_over_{network_name}", Cluster.runs_the_examples, name, network_name)
for name, network_name in zip(("srun_pmi2", "srun_pmix"), NETWORKS):
    add_test(Cluster, f"{name}_on_the_grid", Cluster.runs_on_the_grid, name, network_name)
for name in ("srun_pmi2", "srun_pmix", "mpirun", "hydra"):
    for body in (Cluster.makes_one_world_after_another, Cluster.runs_a_program_from_a_pe, Cluster.gives_up_on_a_pe_that_never_arrives):
        add_test(Cluster, f"{name}_{body.__name__}", body, name)
