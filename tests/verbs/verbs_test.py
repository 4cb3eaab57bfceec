"""Both network back ends over real verbs, on the Soft-RoCE devices of guest.sh."""

import json
import re
import signal
import subprocess
import time
from pathlib import Path

from harness import deaths
from harness.launch import add_test, built, launched, scenario
from harness.suites import ParallelCases, spmd_suite

# Soft-RoCE's first address is link-local, and UCX drops its looped-back datagrams.
UCX = {"UCX_TLS": "rc", "UCX_NET_DEVICES": None, "UCX_IB_GID_INDEX": "1", "UCX_UD_VERBS_ETH_DGID_CHECK": "n"}
# Soft-RoCE is so slow that UCX would otherwise copy every message.
AS_ON_A_REAL_CARD = {"UCX_ZCOPY_THRESH": "4k", "UCX_RNDV_THRESH": "32k"}
NETWORKS = ("ucx", "libfabric")


def packets():
    """What each device has received."""
    return [int(Path(f"/sys/class/infiniband/rxe{end}/ports/1/hw_counters/rcvd_pkts").read_text()) for end in (0, 1)]


def shell(command):
    subprocess.run(command, shell=True, check=True)


def mend_cable():
    """The devices are made anew: after a cut, Soft-RoCE's connection manager stays dead."""
    shell("ip link set cable1 up")
    for end in (0, 1):
        shell(f"rdma link delete rxe{end} && rdma link add rxe{end} type rxe netdev cable{end}")
    shell("chmod 666 /dev/infiniband/*; until [ $(rdma link show | grep -c ACTIVE) = 2 ]; do sleep 1; done")


class OverVerbs(ParallelCases):
    def start(self, command, environment=None, **options):
        settings = {"DISABLE_ON_NODE_SHMEM": 1, "THREADS": 1, "ROFI_PROVIDER": "verbs", "deadline": 900} | options
        return super().start(command, environment=UCX | (environment or {}), **settings)

    def passes(self, backend, command, pes=2, **settings):
        before = packets()
        self.passes_everywhere(command, backend, pes, **settings)
        for earlier, later in zip(before, packets()):
            self.assertGreater(later - earlier, 100)

    def suite(self, backend, name, pes=2, settings=None):
        command, needed = spmd_suite(name)
        self.passes(backend, command, pes, **needed | (settings or {}))


class Quick(OverVerbs):
    """What CI runs."""

    def regions(self, backend):
        self.suite(backend, "regions")

    def wakes_a_sleeper_with_no_timer(self, backend):
        self.passes(backend, [built("tests/conformance"), "--test-case=*wakes*"])

    def a_stopped_pe_is_reached(self, backend):
        self.succeeds(launched(2, scenario("reaches_a_stopped_pe")), BACKEND=backend)

    def a_pe_out_of_reach_is_one_message(self, backend):
        shell("ip link add nowhere type dummy && ip address add 198.51.100.1/24 dev nowhere && ip link set nowhere up")
        self.addCleanup(shell, "rdma link delete rxe2; ip link delete nowhere")
        shell("rdma link add rxe2 type rxe netdev nowhere")
        own = 'device=rxe$((2 * LAMELLAR_PE_ID)); UCX_NET_DEVICES=$device:1 LAMELLAR_ROFI_DOMAIN=$device exec "$@"'
        pes = self.shell_loop(["sh", "-c", own, "-", *scenario("describe")], 2, BACKEND=backend, STARTUP_TIMEOUT=20)
        self.all_fail(pes, "is out of reach over", " on rxe", "choose a device that all hosts reach")


class Suites(OverVerbs):
    def conformance(self, backend):
        self.passes(backend, [built("tests/conformance")], 3)

    def a_killed_pe_ends_the_job(self, backend):
        for phase in deaths.PHASES:
            pes = self.shell_loop(scenario("victim_in", phase, 1, signal.SIGKILL.value), 3, BACKEND=backend)
            results = [pe.finish() for pe in pes]
            self.assertNotIn(0, [result.status for result in results])
            self.assertIn("PE 1 ended", "".join(result.err for result in results), results)
            self.assertLess(time.time() - deaths.fault_time(results[1].out), deaths.BOUND)

    def no_ping_is_lost(self, backend):
        self.assertEqual(self.succeeds(launched(2, scenario("pings_a_sleeper")), BACKEND=backend).out, "1500 answers\n")

    def an_idle_pe_uses_under_5_percent_of_a_core(self, backend):
        shares = self.succeeds(launched(3, scenario("idle")), BACKEND=backend).out.split()[::2]
        self.assertLess(max(map(float, shares)), 0.05)

    def test_libfabric_with_shared_receives(self):
        shared = {"FI_OFI_RXM_USE_SRX": "1", "FI_OFI_RXM_MSG_RX_SIZE": "2048"}
        self.suite("libfabric", "messages", 3, {"environment": shared})


class Devices(OverVerbs):
    def report(self, pes, **options):
        return json.loads(self.succeeds(launched(pes, [built("tools/lamellar-check"), "--json", "--directory=/tmp"]), **options).out)

    def pes_are_spread_over_the_cards(self, backend):
        report = self.report(2, BACKEND=backend)
        self.assertEqual([pe["device"][:4] for pe in report["pes"]], ["rxe0", "rxe1"])
        self.assertEqual({pe["transport"] for pe in report["pes"]}, {"rc_verbs" if backend == "ucx" else "verbs;ofi_rxm"})
        self.assertEqual((report["checks"]["network atomics"]["passed"], report["warnings"]), (True, []))

    def test_libfabric_takes_the_card_of_the_interface(self):
        result = self.succeeds(launched(2, scenario("describe")), BACKEND="libfabric", INTERFACE="cable1", LOG="info")
        self.assertEqual(result.err.count("verbs;ofi_rxm on rxe1"), 2, result)

    def test_tcp_beside_a_card_is_warned_of(self):
        report = self.report(2, BACKEND="ucx", environment={"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"})
        self.assertIn("runs on sockets although rxe0 is up", report["warnings"][0])

    def test_ucx_has_no_unused_setting_to_warn_of(self):
        only_card = {"UCX_TLS": None, "UCX_NET_DEVICES": "rxe0:1"}
        self.assertEqual(self.succeeds(scenario("describe"), BACKEND="ucx", environment=only_card).err, "")

    def a_registration_outlasts_its_put(self, backend):
        result = self.succeeds(launched(2, scenario("puts_from_its_own_memory", 3_000_000, 2, "rdma resource show mr")), BACKEND=backend)
        # PE 0's own block and PE 1's region.
        self.assertEqual(len(re.findall(r"mrlen 300\d{4} ", result.out)), 2, result)

    def limited(self, size, command):
        return ["prlimit", f"--memlock={size}", "setpriv", "--bounding-set=-all", "--inh-caps=-all", *launched(2, command)]

    def a_collectives_memory_is_lent_unless_that_is_limited(self, backend):
        command = scenario("large_collectives", "nothing")
        self.assertEqual(self.succeeds(launched(3, command), BACKEND=backend).out, "direct\n")
        self.assertEqual(self.succeeds(self.limited(1 << 30, command), BACKEND=backend).out, "through buffers\n")

    def an_exchange_stages_only_memory_that_is_read_only(self, backend):
        for more, warnings in (([], 0), (["read-only"], 3)):
            command = launched(3, scenario("large_exchanges", 1_500_001, "rooted", *more))
            result = self.succeeds(command, BACKEND=backend, environment=AS_ON_A_REAL_CARD)
            self.assertEqual(result.out, "direct\n")
            self.assertEqual(["passes through buffers" in line for line in result.err.splitlines()], [True] * warnings, result)

    def test_ucx_pins_the_memory_of_an_exchange_once(self):
        def pinned(pes, block):
            command = launched(pes, ["env", f"LD_PRELOAD={built('tests/libpinning.so')}", *scenario("large_exchanges", block)])
            return sum(map(int, re.findall(r"pins (\d+)", self.succeeds(command, BACKEND="ucx").err)))

        # With an odd number of bytes, blocks and their pieces meet inside one unit of UCX's cache.
        for pes, block in ((2, 16_000_001), (6, 1_000_001)):
            inputs_and_results = pes * 3 * pes * block
            self.assertAlmostEqual((pinned(pes, block) - pinned(pes, 1)) / inputs_and_results, 0.8, delta=0.4)

    def test_ucx_exchanges_between_pes_with_and_without_a_card(self):
        choosing = '[ "$LAMELLAR_PE_ID" = 1 ] && export UCX_TLS=tcp UCX_NET_DEVICES=lo; exec "$@"'
        command = launched(3, ["sh", "-c", choosing, "-", *scenario("large_exchanges", 1_500_001, "rooted")])
        both = {"UCX_TLS": "rc,tcp", "UCX_NET_DEVICES": "rxe0:1,lo"}
        self.assertEqual(self.succeeds(command, BACKEND="ucx", environment=both).out, "direct\n")

    def test_libfabric_names_a_limit_that_is_too_low_to_open(self):
        self.all_fail([self.start(self.limited(65536, scenario("describe")), BACKEND="libfabric")], "rxe", "`ulimit -l`")

    def test_ucx_is_not_waited_for_under_a_limit_that_is_too_low_to_open(self):
        command = self.limited(65536, scenario("describe"))
        self.fails(command, "ucx has not opened its devices in 10 s", "`ulimit -l`", BACKEND="ucx", STARTUP_TIMEOUT=10, deadline=120)

    def a_low_limit_on_locked_memory_is_named(self, backend):
        command = self.limited(64 << 20, scenario("puts_from_its_own_memory", 80 << 20, 1, "true"))
        self.fails(command, "cannot register", "(`ulimit -l`) is 67108864 bytes", BACKEND=backend, deadline=120)

    def a_link_that_goes_down_ends_the_job(self, backend):
        self.addCleanup(mend_cable)
        command = launched(2, scenario("talks_across_a_command", "ip link set cable1 down"))
        self.assertRegex(self.fails(command, BACKEND=backend, STARTUP_TIMEOUT=20, deadline=120).err, r"error: the link of rxe.* has been down for 20 s")


for network in NETWORKS:
    for case, bodies in {
        Quick: (Quick.regions, Quick.wakes_a_sleeper_with_no_timer, Quick.a_stopped_pe_is_reached,
                Quick.a_pe_out_of_reach_is_one_message),
        Suites: (Suites.conformance, Suites.no_ping_is_lost, Suites.a_killed_pe_ends_the_job, Suites.an_idle_pe_uses_under_5_percent_of_a_core),
        Devices: (Devices.pes_are_spread_over_the_cards, Devices.a_registration_outlasts_its_put,
                  Devices.a_collectives_memory_is_lent_unless_that_is_limited, Devices.an_exchange_stages_only_memory_that_is_read_only,
                  Devices.a_low_limit_on_locked_memory_is_named, Devices.a_link_that_goes_down_ends_the_job),
    }.items():
        for body in bodies:
            add_test(case, f"{body.__name__}_on_{network}", body, network)
    for suite in ("arrays", "array_operations", "collectives", "large_exchanges", "flow_control", "messages"):
        add_test(Suites, f"{suite}_on_{network}", Suites.suite, network, suite)
    add_test(Suites, f"put_queue_on_{network}", Suites.suite, network, "messages", 3, {"CMD_QUEUE": "putslots"})
