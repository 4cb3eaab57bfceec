"""The network back ends and the key-value store, on pretend hosts that share loopback."""

import json
import re
import shutil
import signal
import socket
import struct
from pathlib import Path

from harness.launch import JobTest, add_test, built, features, launched, on_hosts, scenario

NETWORKS = {"ucx": "libucp", "libfabric": "libfabric"}


def loopback_bytes():
    return int(re.search(r"lo: *(\d+)", Path("/proc/net/dev").read_text())[1])


class Choice(JobTest):
    def backends(self, command, **settings):
        result = self.succeeds(launched(2, command), **settings)
        return {line.split()[2] for line in result.out.splitlines()}

    def test_unset_is_shmem_on_one_host_and_the_first_network_between_hosts(self):
        self.need_namespaces()
        self.assertEqual(self.backends(scenario("describe")), {"shmem"})
        spread = on_hosts(1, scenario("describe"))
        networks = [name for name in NETWORKS if name in features()]
        if networks:
            self.assertEqual(self.backends(spread), {networks[0]})
        else:
            self.all_fail([self.start(launched(2, spread))], "build lamellar with UCX or libfabric")

    def test_shmem_across_hosts_is_one_error(self):
        self.need_namespaces()
        job = self.start(launched(4, on_hosts(2, scenario("describe"))), BACKEND="shmem")
        self.all_fail([job], "PE 0 is on host0 and PE 2 on host1")

    def test_a_back_end_that_is_not_built_is_refused(self):
        for name in NETWORKS:
            result = self.run_job(scenario("describe"), BACKEND=name)
            self.assertEqual("is not in this build; allowed: local, shmem" in result.err, name not in features())

    def test_libfabric_takes_the_provider_and_the_domain_that_are_named(self):
        self.need("libfabric")
        command = ["env", "LAMELLAR_DISABLE_ON_NODE_SHMEM=1", *launched(2, scenario("describe"))]
        for settings, chosen in (({}, "tcp(;ofi_rxm)? on lo"), ({"ROFI_PROVIDER": " Sockets", "ROFI_DOMAIN": "LO"}, "sockets on lo")):
            self.assertRegex(self.succeeds(command, BACKEND="rofi_c", LOG="info", **settings).err, chosen)
        environment = {"FI_PROVIDER": "sockets"}
        self.assertIn("sockets on lo", self.succeeds(command, BACKEND="rofi", LOG="info", environment=environment).err)
        for name in ("ROFI_PROVIDER", "ROFI_DOMAIN"):
            job = self.start(command, BACKEND="libfabric", **{name: "nonesuch"})
            self.all_fail([job], f"LAMELLAR_{name}=nonesuch with reliable messages and RMA; it has: ", "tcp;ofi_rxm on lo")

    def test_a_shmem_job_loads_no_network_library(self):
        self.assertNotRegex(self.succeeds(launched(2, scenario("footprint"))).out, r"/lib(uc[pts]|fabric)\.so")

    def test_a_job_on_one_host_needs_no_network_at_all(self):
        self.need_namespaces()
        self.succeeds(["unshare", "--net", *launched(3, [built("examples/histogram")])], INTERFACE="")

    def test_a_host_may_have_more_pes_than_a_socket_has_backlog(self):
        self.need_root()
        narrow = ["unshare", "--net", "sh", "-c", 'echo 1 >/proc/sys/net/core/somaxconn && exec "$@"', "-"]
        result = self.succeeds([*narrow, *launched(8, scenario("describe"))], INTERFACE="")
        self.assertEqual(len(result.out.splitlines()), 8, result)


class Networks(JobTest):
    def carries_the_bytes_only_when_it_should(self, name):
        """By the kernel's count. The histogram sends a megabyte each way."""
        self.need(name)
        self.need_namespaces()
        for disabled in (False, True):
            before = loopback_bytes()
            self.succeeds(launched(2, [built("examples/histogram")]), BACKEND=name, DISABLE_ON_NODE_SHMEM=disabled)
            self.assertEqual(loopback_bytes() - before > 1_900_000, disabled)

    def is_not_opened_for_one_host(self, name):
        self.need(name)
        result = self.succeeds(launched(2, scenario("footprint")), BACKEND=name, LOG="info")
        self.assertEqual((f"/{NETWORKS[name]}.so" in result.out, result.err.count("no network is opened")), (False, 1))

    def a_device_that_cannot_be_opened_is_one_error(self, name):
        self.need(name)
        options = {"BACKEND": name, "DISABLE_ON_NODE_SHMEM": 1, "ROFI_DOMAIN": "mlx5_9", "environment": {"UCX_NET_DEVICES": "mlx5_9:1"}}
        self.all_fail([self.start(launched(3, scenario("describe")), **options)], "mlx5_9", "lamellar-info" if name == "ucx" else "it has: ")

    def a_firewall_is_one_error(self, name):
        """The runtime's own sockets get through, and no other."""
        self.need(name)
        self.need_root()
        firewall = (
            "ip link set lo up && ip rule add pref 1 dport 7000 lookup local && ip rule add pref 1 sport 7000 lookup local && "
            'ip rule add pref 2 ipproto tcp blackhole && ip rule add pref 3 lookup local && ip rule del pref 0 && exec "$@"'
        )
        command = ["unshare", "--net", "sh", "-c", firewall, "-", *launched(2, on_hosts(1, scenario("describe")))]
        job = self.start(command, BACKEND=name, PORT_RANGE=7000, STARTUP_TIMEOUT=10)
        self.all_fail([job], "is out of reach over", " on lo", "the firewall")

    def test_ucx_unpacks_a_key_once(self):
        self.need("ucx")
        command = ["env", f"LD_PRELOAD={built('tests/libcounting.so')}", built("tests/spmd"), "--test-case=*many gets*"]
        result = self.succeeds(launched(2, command), BACKEND="ucx", DISABLE_ON_NODE_SHMEM=1)
        self.assertEqual(result.out.count("unpacked a key"), 2, result)

    def test_large_buffers_stay_registered(self):
        self.need("ucx")
        command = ["env", f"LD_PRELOAD={built('tests/libcounting.so')}", *scenario("sends_large_messages_in_turn")]
        result = self.succeeds(launched(2, command), BACKEND="ucx", DISABLE_ON_NODE_SHMEM=1)
        # One on each side, and a second if a message leaves before the last one's buffer is back.
        self.assertIn(result.out.count("registered a block"), (2, 3, 4), result)

    def test_libfabric_ranks_efa_above_tcp_and_psm3_below(self):
        self.need("libfabric")
        for name, chosen in (("psm3", "tcp;ofi_rxm on lo"), ("efa", "efa on lo")):
            command = ["env", f"LD_PRELOAD={built('tests/libimpostor.so')}", f"IMPOSTOR={name}", *scenario("describe")]
            self.assertIn(chosen, self.run_job(command, BACKEND="libfabric", DISABLE_ON_NODE_SHMEM=1, LOG="info").err)

    def leaves_signals_and_the_environment_alone(self, name):
        self.need(name)

        def footprint(backend, **environment):
            return self.succeeds(scenario("footprint"), BACKEND=backend, DISABLE_ON_NODE_SHMEM=1, environment=environment).out

        def traces(text):
            return re.findall(r"^(?:SigCgt:|SigIgn:|UCX_|FI_|IPATH_|HFI_).*", text, re.MULTILINE)

        loaded = footprint(name)
        self.assertIn(f"/{NETWORKS[name]}.so", loaded)
        self.assertEqual(traces(loaded), traces(footprint("shmem")))
        if name == "ucx":
            users = footprint(name, UCX_DEBUG_SIGNO="SIGUSR2")
            self.assertNotEqual(re.findall("SigCgt.*", users), re.findall("SigCgt.*", loaded))

    def test_ucx_has_no_unused_setting_to_warn_of(self):
        self.need("ucx")
        for environment in ({"UCX_TLS": "self"}, {"UCX_TLS": "^tcp"}, {"UCX_TCP_RX_SEG_SIZE": "64k"}):
            options = {"BACKEND": "ucx", "DISABLE_ON_NODE_SHMEM": 1, "environment": {"UCX_NET_DEVICES": None} | environment}
            self.need_namespaces()
            self.assertEqual(self.succeeds(scenario("describe"), **options).err, "")

    def test_ucx_segments_too_small_for_a_header_are_refused(self):
        self.need("ucx")
        self.need_namespaces()
        small = {"UCX_NET_DEVICES": None, "UCX_TLS": "self", "UCX_SELF_SEG_SIZE": "96"}
        job = self.start(scenario("describe"), BACKEND="ucx", DISABLE_ON_NODE_SHMEM=1, environment=small)
        self.all_fail([job], "bytes of header", "SEG_SIZE")

    def missing_plug_in_is_one_error(self, name):
        """Also where only one PE lacks it."""
        self.need(name)
        bare = self.directory()
        shutil.copy(built("liblamellar.so.0"), bare)
        only_last = ["sh", "-c", '[ $LAMELLAR_PE_ID != 2 ] || export LD_LIBRARY_PATH="$0"; exec "$@"', bare]
        for command, environment in (([], {"LD_LIBRARY_PATH": str(bare)}), (only_last, {})):
            job = self.start(launched(3, command + scenario("describe")), BACKEND=name, DISABLE_ON_NODE_SHMEM=1, environment=environment)
            self.all_fail([job], f"cannot load the {name} back end: {bare}/liblamellar-{name}.so")

    def test_an_abort_inside_ucx_does_not_hide_the_death_that_caused_it(self):
        self.need("ucx")
        command = ["env", f"LD_PRELOAD={built('tests/libbrittle.so')}", *scenario("names_a_victim")]
        pes = self.shell_loop(command, 2, BACKEND="ucx", DISABLE_ON_NODE_SHMEM=1, THREADS=1)
        self.assertIn("PE 1 ended before the job did", pes[0].finish().err)
        self.assertEqual(pes[1].finish().status, -signal.SIGKILL)

    def a_death_on_another_host_ends_the_job(self, name):
        self.need(name)
        self.need_namespaces()
        results = [pe.finish() for pe in self.shell_loop(on_hosts(2, scenario("is_killed")), 5, BACKEND=name)]
        self.assertEqual([result.status != 0 for result in results], [True] * 5)
        self.assertIn("PE 4", "".join(result.err for result in results))


for network in NETWORKS:
    for body in (
        Networks.carries_the_bytes_only_when_it_should,
        Networks.is_not_opened_for_one_host,
        Networks.a_device_that_cannot_be_opened_is_one_error,
        Networks.a_firewall_is_one_error,
        Networks.leaves_signals_and_the_environment_alone,
        Networks.missing_plug_in_is_one_error,
        Networks.a_death_on_another_host_ends_the_job,
    ):
        add_test(Networks, f"{network}_{body.__name__}", body, network)


class Store(JobTest):
    def held_port(self):
        holder = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(holder.close)
        return holder, f"127.0.0.1:{holder.getsockname()[1]}"

    def free_address(self):
        holder, address = self.held_port()
        holder.close()
        return address

    def test_forms_a_job_from_its_address_in_any_order(self):
        for pe in self.shell_loop(scenario("worlds_in_turn"), 3, [2, 1, 0], KVS_ADDRESS=self.free_address()):
            result = pe.finish()
            self.assertEqual(result.status, 0, result)

    def test_forms_one_job_after_another_from_a_store_that_the_program_made(self):
        first = self.start(scenario("from_store", 0))
        address = first.read_line()
        for pe in [self.start(scenario("from_store", rank, address)) for rank in (1, 2)] + [first]:
            result = pe.finish()
            self.assertEqual(result.status, 0, result)

    def test_serves_more_pes_than_its_soft_limit_on_files(self):
        first = self.start(["sh", "-c", 'ulimit -Sn 64; exec "$@"', "-", *scenario("from_store", 0)])
        address = first.read_line()
        host, port, token = re.split("[:/]", address.strip())
        for _ in range(100):
            client = socket.create_connection((host, port), timeout=30)
            self.addCleanup(client.close)
            client.sendall(struct.pack("<cIII", b"H", len(token), 0, 0) + token.encode())
            self.assertEqual(client.recv(1), b"K")
        for pe in [self.start(scenario("from_store", rank, address)) for rank in (1, 2)] + [first]:
            self.assertEqual(pe.finish().status, 0)

    def test_takes_a_free_port_of_the_range(self):
        _, address = self.held_port()
        held = int(address.split(":")[1])
        job = self.start(scenario("from_store", 0), PORT_RANGE=f"{held} - {held + 50}")
        self.assertIn(int(re.split("[:/]", job.read_line())[1]), range(held + 1, held + 51))
        job.kill()
        job.finish()
        self.fails(scenario("from_store", 0), f"no port of LAMELLAR_PORT_RANGE={held}-{held} is free", PORT_RANGE=held)

    def test_absent_pes_are_named_with_the_address(self):
        address = self.free_address()
        for ranks, timeout, missing in (([0, 2], 3, "PEs 1, 3"), ([1], 0.3, "PE 0")):
            pes = self.shell_loop(scenario("describe"), 4, ranks, KVS_ADDRESS=address, STARTUP_TIMEOUT=timeout)
            self.all_fail(pes, f"{missing} did not arrive", address)

    def test_a_port_that_something_else_holds_is_named(self):
        _, address = self.held_port()
        first, second = self.shell_loop(scenario("describe"), 2, KVS_ADDRESS=address, STARTUP_TIMEOUT=0.5)
        self.all_fail([first], f"{address}: Address already in use")
        self.all_fail([second], "PE 0 did not arrive", f"{address}: it does not answer")

    def test_a_pe_with_another_job_id_is_refused(self):
        options = {"KVS_ADDRESS": self.free_address(), "JOB_ID": "ours"}
        first = self.shell_loop(scenario("describe"), 2, [0], **options)
        self.all_fail(self.shell_loop(scenario("describe"), 2, [1], **options | {"JOB_ID": "theirs"}), "same LAMELLAR_JOB_ID")
        for pe in first + self.shell_loop(scenario("describe"), 2, [1], **options):
            self.assertEqual(pe.finish().status, 0)


class StaleLaunchers(JobTest):
    def test_a_task_of_several_never_runs_as_a_job_of_one(self):
        for environment in (
            {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"},
            {"PMI_SIZE": "4", "PMI_RANK": "0"},
            {"PMI_SIZE": "4", "PMI_RANK": "0", "PMI_FD": "99"},
            {"OMPI_COMM_WORLD_SIZE": "4", "PMIX_RANK": "0", "PMIX_NAMESPACE": "gone"},
        ):
            with self.subTest(environment):
                self.assertEqual(self.fails(scenario("describe"), "lamellar: ", environment=environment).out, "")

    def test_pmix_of_an_earlier_step_gives_way_to_pmi2(self):
        self.need("PMIx", "PMI-2")
        step = {"SLURM_JOB_ID": "8", "SLURM_STEP_ID": "1", "PMI_FD": "99", "PMIX_RANK": "0"}
        for name, launcher in (("slurm.pmix.7.0", "PMI-2"), ("slurm.pmix.8.1", "PMIx"), ("prterun@1", "PMIx")):
            result = self.succeeds([built("tools/lamellar-info"), "--json"], environment=step | {"PMIX_NAMESPACE": name})
            self.assertEqual(json.loads(result.out)["launcher"]["name"], launcher)

    def test_a_batch_script_or_a_step_of_one_is_one_pe(self):
        for environment in ({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, {"SLURM_STEP_NUM_TASKS": "1"}):
            self.assertEqual(self.succeeds(scenario("describe"), environment=environment).out.split()[:2], ["0", "1"])


class Info(JobTest):
    def report(self, **options):
        result = self.run_job([built("tools/lamellar-info"), "--json"], **options)
        return result.status, json.loads(result.out)

    def test_lists_devices_and_where_each_value_came_from(self):
        status, report = self.report(HEAP_SIZE="2048 mb", JOB_ID="secret", THRAEDS=1, NUM_PES=2, PE_ID=1)
        self.assertEqual(status, 0)
        settings = report["settings"]
        self.assertEqual(settings["LAMELLAR_HEAP_SIZE"], {"value": "2G", "source": "environment", "error": None})
        self.assertEqual(settings["LAMELLAR_STACK_SIZE"], {"value": "8M", "source": "default", "error": None})
        self.assertNotIn("secret", json.dumps(report))
        self.assertIn("LAMELLAR_THREADS", report["warnings"][0])
        self.assertEqual(report["launcher"]["name"], "lamellar-run or a loop")
        for name, device in (("ucx", "tcp on lo"), ("libfabric", "tcp;ofi_rxm on lo")):
            self.assertEqual(device in report["backends"].get(name, {"devices": []})["devices"], name in features())
        self.assertRegex(self.succeeds([built("tools/lamellar-info")], THREADS=3).out, r"LAMELLAR_THREADS +environment +3")

    def test_reports_a_bad_value_as_text_and_fails(self):
        status, report = self.report(THREADS='"},\n\udcff', environment={"SLURM_STEP_NUM_TASKS": "2"})
        self.assertEqual(status, 1)
        self.assertEqual(report["settings"]["LAMELLAR_THREADS"]["value"], '"},\n\ufffd')
        self.assertIn("is not valid", report["settings"]["LAMELLAR_THREADS"]["error"])
        self.assertIn("one of 2 tasks", report["launcher"]["error"])
