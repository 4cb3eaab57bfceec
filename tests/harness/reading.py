"""Has one job read many sources, as tests/scenarios/text_files.cpp does."""

import bz2
import gzip
import itertools
import lzma
import subprocess
from dataclasses import dataclass

from harness.launch import JobTest, launched, scenario

COMPRESSORS = {
    "gz": lambda data: gzip.compress(data, 1),
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": lambda data: subprocess.run(["zstd", "-1c"], input=data, stdout=subprocess.PIPE, check=True).stdout,
}


@dataclass
class Read:
    """`source` is a file's contents or path, or a list of those. `expected` is the records in any order, or a part of the error."""

    kind: str
    source: object
    expected: object
    names: str = ""
    form: str = "___"  # the separator, the decimal mark, and y or n for the heading


class ReadingTest(JobTest):
    def setUp(self):
        self.scratch, self.numbers = self.directory(), itertools.count()

    def file(self, contents, name=None):
        if not isinstance(contents, (str, bytes)):
            return contents
        path = self.scratch / (name or f"{next(self.numbers)}/in put")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def parts(self, *contents):
        directory = f"parts{next(self.numbers)}"
        return [self.file(each, f"{directory}/part-{number:03}") for number, each in enumerate(contents)][0].parent

    def check(self, reads, sizes=(1, 3), **options):
        """Gives what each PE got in each read of the last job."""
        lines = ""
        for read in reads:
            paths = [str(self.file(each)) for each in (read.source if isinstance(read.source, list) else [read.source])]
            lines += "\x1f".join([read.kind, read.names, read.form, *paths]) + "\n"
        for pes in sizes:
            result = self.succeeds(launched(pes, scenario("reads_files", self.file(lines))), **options)
            *outcomes, rest = result.out.split("\x1d")
            self.assertEqual((len(outcomes), rest, result.err), (len(reads), "", ""))
            for read, outcome in zip(reads, outcomes):
                with self.subTest(pes=pes, read=str(read)[:300]):
                    if isinstance(read.expected, str):
                        self.assertRegex(outcome[:500], "^error: ")
                        self.assertIn(read.expected, outcome)
                    else:
                        got = sorted(outcome.replace("\x1c", "").split("\x1e")[:-1])
                        self.assertTrue(got == sorted(read.expected) and not outcome.startswith("error: "), (len(got), outcome[:500]))
        return [[share.split("\x1e")[:-1] for share in outcome.split("\x1c")[:-1]] for outcome in outcomes]
