"""Checkpoints in a directory, as they are seen from outside."""

import json
import shutil
import signal
import zlib

from chaos.restarts import iterate
from harness.launch import SOURCE, built, launched, scenario
from harness.with_numpy import NumpyTest

SMALL = 40
# Its files have several blocks, and several PEs check each.
LARGE = 200_000


class InDirectory(NumpyTest):
    def setUp(self):
        super().setUp()
        self.path = self.scratch / "run ckpt"

    def says(self, name, pes, *arguments):
        """What every PE printed, which is nothing if all went well."""
        lines = self.succeeds(launched(pes, scenario(name, self.path, *arguments))).out.splitlines()
        self.assertEqual(lines, lines[:1] * pes)
        return "".join(lines[:1])

    def save(self, pes=2, size=SMALL, salt=1):
        return self.says("saves_a_state", pes, size, salt)

    def restore(self, pes=2, size=SMALL, salt=1):
        return self.says("restores_a_state", pes, size, salt)

    def manifest(self):
        return json.loads((self.path / "manifest.json").read_text())

    def stored_files(self):
        return {str(path.relative_to(self.path)) for path in self.path.rglob("*") if path.is_file()}

    def test_any_number_of_pes_restores(self):
        for writers, readers, size in ((1, 3, LARGE), (3, 2, LARGE), (5, 1, 3), (2, 4, 0)):
            self.assertEqual((self.save(writers, size), self.restore(readers, size)), ("", ""))

    def test_a_server_restores_on_any_number_and_local_values_on_the_same(self):
        self.assertEqual(self.says("checkpoints_a_server", 3), "")
        self.assertEqual(self.says("checkpoints_a_server", 3), "0.5 1.5 0 0 2.5 3.5 ")
        lines = self.succeeds(launched(2, scenario("checkpoints_a_server", self.path))).out
        self.assertEqual(lines.count("0.5 1.5 0 0 2.5 3.5"), 2)
        self.assertEqual(lines.count("own.bin: it has a value for each of 3 PEs, and this job has 2"), 2)

    def test_format_1_opens(self):
        stored = SOURCE / "tests/formats/checkpoint-1"
        shutil.copytree(stored / "state", self.path)
        self.assertEqual((self.restore(1), self.restore(3)), ("", ""))
        self.path = shutil.copytree(stored / "server", self.scratch / "server")
        self.assertEqual(self.says("checkpoints_a_server", 2), "0.5 1.5 0 0 2.5 3.5 ")

    def test_the_format_is_as_the_manual_says(self):
        self.save(3)
        manifest = self.manifest()
        items = manifest["items"]
        for item in items.values():
            data = (self.path / item["file"]).read_bytes()
            self.assertEqual((zlib.crc32(data), len(data)), (item["crc32"], item["header"] + sum(item["parts"])))
        self.assertEqual(manifest.pop("crc32"), zlib.crc32(json.dumps(manifest, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()))
        self.assertEqual(items["settings"]["type"], "list<tuple<string,variant<int32,optional<float64>>>>")
        self.assertIn('../Words "é"', items)
        numbers, grid = (str(self.path / items[name]["file"]) for name in ("numbers", "grid"))
        self.numpy(f"assert (np.load({numbers!r}) == 3 * np.arange(40) - 1).all()\nassert (np.load({grid!r}) == np.arange(1, 36).reshape(5, 7)).all()")

    def test_a_damaged_file_is_named_and_changes_nothing(self):
        self.save()
        items = self.manifest()["items"]
        for name, damage, reason in (
            ("numbers", lambda data: data[:-1], "it is cut short"),
            ("grid", lambda data: data[:20] + b"?" + data[21:], "it has been altered"),
            ("squares", lambda data: data[:-1] + b"?", "it has been altered"),
            ("step", lambda data: data + b"?", "it has been altered"),
            ("label", None, "No such file"),
        ):
            with self.subTest(name):
                file = self.path / items[name]["file"]
                whole = file.read_bytes()
                file.write_bytes(damage(whole)) if damage else file.unlink()
                self.assertIn(f"cannot restore {file}: {reason}", self.restore())
                file.write_bytes(whole)

    def test_a_damaged_manifest_is_named_and_never_written_over(self):
        self.save()
        self.save()
        file = self.path / "manifest.json"
        whole, before = file.read_text(), self.stored_files()
        for text, reason in (
            (whole[:-20], "it is cut short or is not JSON"),
            (whole.replace('"int32"', '"int64"'), "it has been altered"),
            (whole.replace('"version": 1', '"version": 2'), "its format is version 2, and this release reads version 1"),
            ('{"name": "a web page"}', "it is not the manifest of a checkpoint"),
            (None, "it is missing"),
        ):
            with self.subTest(reason):
                file.write_text(text) if text else file.unlink()
                self.assertIn(f"cannot restore {file}: {reason}", self.restore())
                self.assertIn(f"cannot save {file}: {reason}", self.save())
        file.write_text("\ufeff" + json.dumps(json.loads(whole), indent=8), newline="\r\n")
        self.assertEqual((self.restore(), self.stored_files()), ("", before))

    def test_a_save_removes_only_its_own(self):
        self.save()
        first = self.manifest()["directory"]
        shutil.copytree(self.path / first, self.path / f"{first}.kept")
        for name in ("numbers.npy", f"{first}/mine.npy"):
            (self.path / name).write_text("mine")
        foreign = {name for name in self.stored_files() if name.endswith("mine.npy") or not name.startswith(f"{first}/")}
        for salt in (2, 3):
            self.assertEqual(self.save(salt=salt), "")
        self.assertEqual({name for name in self.stored_files() if not name.startswith("save-3-")}, foreign)
        self.assertEqual(self.restore(salt=3), "")

    def test_what_killed_saves_leave_is_removed(self):
        faults = [(attempt, 1, "save", step, 3000, signal.SIGKILL.value) for attempt in range(3) for step in range(8)]
        self.succeeds(launched(2, iterate(self.path, *faults), "--max-restarts", 3))
        self.assertEqual({path.name for path in self.path.iterdir()}, {".lamellar-lock", "manifest.json", self.manifest()["directory"]})

    def test_a_full_disk_fails_the_save_and_leaves_the_last(self):
        self.need_namespaces()
        self.path.mkdir()
        self.succeeds(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", self.path])
        self.addCleanup(self.succeeds, ["umount", self.path])
        self.save()
        before = self.stored_files()
        self.assertRegex(self.save(size=50_000, salt=2), r"^cannot save .*/save-2-\w+/\w+\.\w+: No space left on device")
        self.assertEqual((self.stored_files(), self.restore()), (before, ""))

    def test_a_lock_that_cannot_be_made_stops_only_a_save(self):
        self.need_namespaces()
        self.path.mkdir()
        self.succeeds(["mount", "-t", "tmpfs", "-o", "nr_inodes=100", "tmpfs", self.path])
        self.addCleanup(self.succeeds, ["umount", self.path])
        self.save()
        (self.path / ".lamellar-lock").unlink()
        with self.assertRaises(OSError):
            for number in range(100):
                (self.path / f"other-{number}").touch()
        self.assertEqual(self.restore(), "")
        self.assertIn(".lamellar-lock: No space left on device", self.save(salt=2))

    def test_two_jobs_cannot_share_a_directory(self):
        first = self.start(scenario("holds_a_checkpoint", self.path))
        self.assertEqual(first.read_line(), "held\n")
        self.assertIn(f"cannot use the checkpoint {self.path}: another job or Checkpoint is using it (process {first.popen.pid} on", self.save())
        first.kill()
        first.finish()
        self.assertEqual(self.restore(), "nothing to restore")

    def test_the_regression_goes_on_from_its_last_epoch(self):
        regression = [built("examples/logistic_regression"), self.path]
        self.assertIn("epoch 8: loss", self.succeeds(launched(2, regression)).out)
        self.assertRegex(self.succeeds(launched(4, [*regression, 9])).out, r"\Aepoch 9: loss 0\.[0-4]\d*\n\Z")
