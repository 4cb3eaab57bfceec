"""The stall report, the statistics and the trace."""

import collections
import json
import re

from harness.launch import JobTest, add_test, built, launched, on_hosts, scenario

# What PE 1 must say, with `{}` for the program's file and line. PEs 0 and 2 keep it waiting.
STALLS = {
    "barrier": "main has waited .* in barrier at {}; PEs 0, 2 have not arrived at barrier ",
    "team": "main has waited .* in all_gather at {}; PEs 0, 2 have not arrived at all_gather on a team ",
    "array": "main has waited .* at {}; PEs 0, 2 have not arrived at an array's constructor ",
    "future": r"main has waited .* in Future::get at {}; PE 2 has not answered \(.*; pending here: 1 x request",
    "tasks": "3 tasks or handlers have waited .* in Event::wait at {} ",
    "thread": "a thread has waited .* in Event::wait at {} ",
    "signal": "main has waited .* in a region's wait_until at {} ",
}


class Stalls(JobTest):
    def is_reported(self, kind, hosts=False):
        command = scenario("stalls_in", kind)
        if hosts:
            self.need_namespaces()
            self.need("ucx")
            command = on_hosts(2, command)
        job = self.start(launched(4, command, "-t", 1), DEADLOCK_WARNING_TIMEOUT=0.5)
        pattern = "PE 1: warning: " + STALLS[kind].format(f"\\S*{job.read_line().strip()}")
        # On a busy machine an earlier wait can last long enough to be reported too.
        lines = []
        while not lines or (lines[-1] and not re.search(pattern, lines[-1])):
            lines.append(job.popen.stderr.readline())
        self.assertTrue(lines[-1], (pattern, lines))
        self.assertEqual(job.finish().status, 0)

    def test_across_hosts(self):
        self.is_reported("barrier", hosts=True)

    def test_in_a_network_that_never_drains(self):
        self.need("ucx")
        command = ["env", f"LD_PRELOAD={built('tests/libunflushed.so')}", *scenario("describe")]
        job = self.start(command, BACKEND="ucx", DISABLE_ON_NODE_SHMEM=1, DEADLOCK_WARNING_TIMEOUT=0.5)
        reports = [next((line for line in job.popen.stderr if "~World" in line), "") for _ in range(2)]
        job.kill()
        self.assertRegex(reports[1], "main has waited .* in ~World", job.finish())

    def test_zero_turns_it_off(self):
        self.assertEqual(self.succeeds(launched(2, scenario("is_observed", 0), "-t", 1), DEADLOCK_WARNING_TIMEOUT=0).err, "")


for name in STALLS:
    add_test(Stalls, f"in_{name}", Stalls.is_reported, name)


class Files(JobTest):
    def observe(self, setting, spans=0, pes=3):
        directory = self.directory()
        (directory / "a file.json").write_text("x" * 10**6)
        self.succeeds(launched(pes, scenario("is_observed", spans), "-t", 2), cwd=directory, **{setting: "a file.json"})
        return json.loads((directory / "a file.json").read_text())

    def test_statistics_count_what_was_sent(self):
        stats = self.observe("STATS")
        self.assertEqual(stats["traffic"]["messages"], [[0, 100, 0], [0, 0, 200], [300, 0, 0]])
        for pe, own in enumerate(stats["pes"]):
            (handler,) = own["handlers"]
            sent = 100 * (pe + 1)
            self.assertGreater(handler.pop("seconds"), 0)
            self.assertEqual(handler, {"name": "Tick", "sent": sent, "bytes_sent": 8 * sent, "received": (300, 100, 200)[pe]})
            self.assertEqual(sum(stats["traffic"]["bytes"][pe]), own["bytes_sent"])
            self.assertGreater(sum(size["up_to"] * size["count"] for size in own["batch_sizes"]), 8 * sent)
            self.assertEqual(own["waits"]["barrier"]["count"], 1)
            self.assertLess(0, own["waits"]["barrier"]["seconds"])
            self.assertLess(sum(wait["seconds"] for wait in own["waits"].values()), own["seconds"])

    def test_a_trace_has_nested_spans_on_named_tracks(self):
        events = self.observe("TRACE")["traceEvents"]
        tracks = {(event["pid"], event["args"]["name"]) for event in events if event["name"] == "thread_name"}
        self.assertLessEqual({(pe, f"lam-work-{worker}") for pe in range(3) for worker in range(2)}, tracks)
        spans = [event for event in events if event["ph"] == "X"]
        counts = collections.Counter(span["name"] for span in spans)
        self.assertEqual([counts[name] for name in ("in a handler", "own thread", "barrier", "before the World")], [600, 3, 3, 0])
        self.assertGreaterEqual(min(counts["suspends"] - 23, counts["Tick"]), 1)
        self.assertEqual(counts['a "quoted" name\n\ufffd'], 3)
        open_until = collections.defaultdict(list)
        for span in sorted(spans, key=lambda span: (span["ts"], -span["dur"])):
            ends, end = open_until[span["pid"], span["tid"]], round(span["ts"] + span["dur"], 3)
            while ends and ends[-1] <= span["ts"]:
                ends.pop()
            self.assertTrue(0 <= span["ts"] and (not ends or end <= ends[-1]), span)
            ends.append(end)

    def test_a_trace_keeps_the_newest_and_counts_the_rest(self):
        events = self.observe("TRACE", spans=10**6, pes=1)["traceEvents"]
        self.assertEqual(sum(event.get("cat") == "user" and event["tid"] == 0 for event in events), 32768)
        self.assertGreater(max(event.get("args", {}).get("dropped", 0) for event in events), 10**6 - 32768)

    def test_a_path_that_cannot_be_written_stops_the_start(self):
        directory = self.directory()
        for setting in ("STATS", "TRACE"):
            for path, cause in ((directory / "no/file", "No such file"), (directory, "Is a directory")):
                self.all_fail(self.shell_loop(scenario("describe"), 2, **{setting: path}), f"LAMELLAR_{setting}", str(path), cause)
        self.fails(scenario("describe"), "the same file", STATS=directory / "one", TRACE=directory / "one")
        self.fails(scenario("describe"), "No space left", STATS="/dev/full")

    def test_a_path_through_a_link_means_what_it_does_to_the_kernel(self):
        directory = self.directory()
        (directory / "far/run").mkdir(parents=True)
        (directory / "run").symlink_to("far/run")
        self.succeeds(scenario("describe"), STATS=directory / "run/../stats")
        self.assertEqual([(directory / name).exists() for name in ("far/stats", "stats")], [True, False])
        self.fails(scenario("describe"), "the same file", STATS=directory / "run/new", TRACE=directory / "far/run/new")

    def test_a_file_may_be_a_pipe(self):
        for setting, word in (("STATS", "messages_sent"), ("TRACE", "traceEvents")):
            self.assertIn(word, self.succeeds(launched(2, scenario("describe")), **{setting: "/dev/stdout"}).out)
        self.succeeds(launched(2, scenario("describe")), STATS="/dev/stdout", TRACE="/dev/stderr")
        self.fails(launched(2, scenario("describe")), "the same file", STATS="/dev/stdout", TRACE="/dev/stdout")

    def test_a_job_that_fails_leaves_the_old_file(self):
        path = self.directory() / "stats"
        path.write_text("old")
        self.fails(scenario("main_throws"), STATS=path, TRACE=path.with_name("trace"))
        self.assertEqual([file.read_text() for file in path.parent.iterdir()], ["old"])
