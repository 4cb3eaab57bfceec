"""Text files as people have them: compressed, in parts, and as spreadsheets save them."""

import collections
import csv
import gzip
import io
import os
import pty
import random
import select
import shlex

from harness.launch import DEADLINE, built, launched, scenario
from harness.reading import COMPRESSORS, Read, ReadingTest

CLEAN = "id,name,price\n1,plain,1.5\n2,two words,\n-3,é,2500.25\n"
ROWS = ["1|plain|1.5", "2|two words|none", "-3|é|2500.25"]
NAMES = "id,name,price"
TRIANGLE = ["1|2", "2|3", "1|3"]
BANNER = "%%MatrixMarket matrix coordinate pattern general\n"


def numbered(count, form="{0},row {0},{0}.5\n"):
    return "".join(map(form.format, range(count)))


class Sources(ReadingTest):
    def test_compressed_files_read_as_their_contents(self):
        text = numbered(60_000).encode()
        reads = []
        for compress in COMPRESSORS.values():
            # The members of a stream may end anywhere, as bgzip's do.
            joined = compress(text[:70_001]) + compress(b"") + compress(text[70_001:])
            reads += [Read("lines", joined, text.decode().splitlines()), Read("lines", compress(b""), [])]
            reads += [Read("mixed", compress(b"\xef\xbb\xbf" + CLEAN.encode()), ROWS, NAMES)]
        shares = self.check(reads, (1, 2, 3))
        self.assertTrue(all(shares[0][1:]), "the stream is dealt out")

    def test_a_damaged_stream_is_refused(self):
        text = numbered(30_000).encode()
        reads = []
        for compress in COMPRESSORS.values():
            whole = compress(text)
            middle = len(whole) // 2
            flipped = whole[:middle] + bytes([whole[middle] ^ 4]) + whole[middle + 1 :]
            for damaged in (whole[:20], whole[:middle], whole[:-1], flipped, whole + whole[:middle], whole + b"?" + whole[1:]):
                reads.append(Read("lines", damaged, ": the compressed data is cut short or corrupt"))
        stored = gzip.compress(b"one\ntwo\n", 0)
        self.check([*reads, Read("lines", stored.replace(b"two", b"twp"), "in put:1: the compressed data")], (1, 2))

    def test_files_are_dealt_by_bytes_and_in_name_order(self):
        lines = [f"{number:05}" for number in range(3000)]
        directory = self.parts(*("\n".join(lines[begin:end]) for begin, end in ((0, 2990), (2990, 2990), (2990, 2995), (2995, 3000))))
        self.file("hidden\n", f"{directory.name}/.part.crc")
        self.file("below\n", f"{directory.name}/below/part")
        (shares,) = self.check([Read("lines", directory, lines)])
        self.assertEqual(sum(shares, []), lines)
        self.assertLessEqual({len(share) for share in shares}, {999, 1000, 1001})

    def test_a_source_may_mix_kinds(self):
        texts = [numbered(size, f"{size} {{}}\n") for size in (90_000, 7, 500, 20_000, 1, *range(10, 30))]
        files = [[lambda data: data, *COMPRESSORS.values()][(i + 1) % 5](text.encode()) for i, text in enumerate(texts)]
        self.check([Read("lines", [*files[:3], self.parts(*files[3:])], "".join(texts).splitlines()), Read("lines", [], [])], (1, 2, 7))

    def test_the_first_fault_is_named_on_any_number_of_pes(self):
        text = numbered(50_000) + "throw\n" + numbered(20_000) + "throw\n"
        packed = gzip.compress(text.encode(), 1)
        self.check(
            [
                Read("lines", text, "in put:50001: the program threw"),
                Read("lines", packed, "in put:50001: the program threw"),
                Read("lines", self.parts(numbered(9), text.replace("\n", "\r\n"), packed, "throw"), "part-001:50001: the program threw"),
                Read("lines", self.parts(packed, "throw"), "part-000:50001: the program threw"),
                Read("mixed", "a title\n\n" + CLEAN + numbered(50_000, '{0},"a\nb",1\n') + "x,y\n", 'in put:100007: column 1 ("id"): "x" is not'),
                Read("lines", self.scratch / "absent", "absent: No such file"),
                Read("lines", self.file("", "outer/inner").parent.parent / "outer/inner/x", "Not a directory"),
                Read("lines", "wide".encode("utf-16"), "in put:1: it is UTF-16"),
                Read("mixed", b"PK\x03\x04\x00\x00", "in put:1: it is not text"),
            ],
            (1, 2, 3, 7),
        )

    def test_a_pipe_may_be_compressed_and_have_a_heading(self):
        table = "a,b\n" + numbered(200_000, "{0},{0}\n")
        for contents in (table, gzip.compress(table.encode(), 1)):
            command = shlex.join(map(str, launched(3, scenario("counts_rows", "rows", "/dev/stdin"))))
            self.assertEqual(self.succeeds(["sh", "-c", f'cat "$0" | {command}', self.file(contents)]).out.split()[0], "200000")

    def test_records_that_are_cut_at_every_byte_arrive_once(self):
        chance = random.Random(3)
        rows = [(i, "".join(chance.choices('a,"\n ', k=6)), 0.5) for i in range(12)]
        table = io.StringIO()
        csv.writer(table).writerows([NAMES.split(","), *rows])
        records = [f"@r{i}\nACGT\n+\n{''.join(chance.choices('@+', k=4))}\n" for i in range(8)]
        reads = []
        for kind, text, expected in (("mixed", table.getvalue(), [f"{i}|{name}|0.5" for i, name, _ in rows]), ("fastq", "".join(records), records)):
            # Empty lines in a second file move the edges of the shares over the first.
            whole = self.file(text)
            reads += [Read(kind, [whole, "\n" * size], expected) for size in range(0, len(text), 2)]
            reads += [Read(kind, ["\n" * size, whole], expected) for size in range(0, len(text), 2)]
        self.check(reads, (2, 3))

    def counted(self, kind, contents):
        outcome, peak = self.succeeds(launched(2, scenario("counts_rows", kind, self.file(contents)))).out.splitlines()
        return outcome, int(peak)

    def test_memory_does_not_follow_the_size(self):
        block = numbered(100_000, "{0},{0}\n").encode()
        for contents in (block, gzip.compress(block, 1)):
            (few, small), (many, large) = self.counted("rows", contents * 4), self.counted("rows", contents * 40)
            self.assertEqual((few, many), ("400000", "4000000"))
            self.assertLess(large, small + (6 << 20))

    def test_rows_that_begin_like_comments_are_not_all_sampled(self):
        tags = COMPRESSORS["zst"](b"#tag,7\n" * 1_000_000)
        for heading in (b"", b"tag,count\n"):
            outcome, peak = self.counted("tags", COMPRESSORS["zst"](heading) + tags * 10)
            self.assertEqual(outcome, "10000000")
            self.assertLess(peak, 150 << 20)

    def test_a_record_over_the_limit_is_refused_in_bounded_memory(self):
        def bomb(start, filling):
            return COMPRESSORS["zst"](start) + COMPRESSORS["zst"](filling * ((16 << 20) // len(filling))) * 4000

        rows = b"1,2\n" * 50_000
        for kind, contents, part, most in (
            ("rows", bomb(rows, b"7"), ":50001: the row is longer than the limit of 64 MiB", 250),
            ("rows", bomb(rows + b'3,"', b"a line of the cell\n"), ":50001: column 2: its quote is not closed within a row's limit of 64 MiB", 350),
            ("rows", bomb(b"", b"7"), ":1: no row ends within the limit of 64 MiB", 150),
            ("lines", bomb(rows, b"7"), ":50001: the line is longer than the limit of 1024 MiB", 1200),
        ):
            outcome, peak = self.counted(kind, contents)
            self.assertIn(part, outcome)
            self.assertLess(peak, most << 20)


class Tables(ReadingTest):
    def test_variants_give_the_clean_result(self):
        german = CLEAN.replace(",", ";").replace(".", ",")
        variants = [
            CLEAN,
            CLEAN.rstrip(),
            CLEAN.upper()[:14] + CLEAN[14:],
            "\ufeff" + CLEAN.replace("\n", "\r\n"),
            CLEAN.replace("\n", "\r"),
            CLEAN.replace(",", "\t"),
            CLEAN.replace(",", "|"),
            CLEAN.replace(",", ", "),
            CLEAN.replace(",", ";"),
            german,
            german.replace(";", "\t"),
            "sep=;\n" + german,
            CLEAN.replace("1.5", '"1,5"').replace("2500.25", '"2500,25"'),
            "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
            'Prices, "new" in 2024\n\n' + CLEAN,
            "Prices;;\n;;\nFrom the shop;;\n" + german,
            "# made by a script\n# " + CLEAN,
            CLEAN.replace("\n", ",,\n"),
            "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
            " id , name , price\n +1 ,plain, 15e-1\n2.0,two words\n-3e0,é,2500.25 \n",
        ]
        reads = [Read("mixed", text, ROWS, names) for text in variants for names in ("", NAMES)]
        reads += [Read("mixed", "Price,x,ID,Name\n1.5,,1,plain\n,,2,two words\n2500.25,0,-3,é", ROWS, NAMES), Read("mixed", CLEAN[14:], ROWS)]
        self.check([*reads, *(Read("mixed", text, [], names) for text in ("", "\n\n", ",,\n", CLEAN[:14]) for names in ("", NAMES))])

    def test_a_row_of_missing_values_is_given_where_all_types_are_optional(self):
        tables = ('x\n1.5\n""\n\n2.5\n', "x,y\r\n1.5,1\r\n,\r\n \r\n2.5,2\r\n", "x\ty\n1.5\t1\n\t\n\n2.5\t2")
        self.check([Read("optional", text, ["1.5", "none", "2.5"], names) for text in tables for names in ("", "x")])
        self.check([Read("optional", self.parts("x,y\n1.5,1\n", "", "\n", ",\n,\n"), ["1.5", "none", "none"], names) for names in ("", "x")])

    def test_a_table_in_a_markdown_fence(self):
        self.check([Read("optional", f"```csv\nx,y\n1,1.5\n2,\n```{end}", ["1.5", "none"], "y") for end in ("", "\n", " \r\n\r\n")])
        self.check([Read("mixed", f"```\n{CLEAN}```\n", ROWS, names) for names in ("", NAMES)])
        self.check([Read("optional", "Here it is:\n\n```csv\nx,y\n1.5,2\n```\n", ["1.5"]), Read("optional", "```\n1.5,2\n2.5,3\n```", ["1.5", "2.5"])])
        self.check([Read("texts", "```\nname,age\nann,3\n```\n", ["ann|3"]), Read("texts", "a\n```\nb\n", ["a|none", "```|none", "b|none"])])

    def test_quotes(self):
        text = 'id,name\n1,"a,b"\n2,"say ""hi"""\n3,"two\r\nlines"\n4,5" disk\n5, "padded" \n6,""\n'
        self.check([Read("mixed", text, ["1|a,b|none", '2|say "hi"|none', "3|two~\nlines|none", '4|5" disk|none', "5|padded|none", "6||none"])])

    def test_a_heading_is_told_from_values(self):
        self.check(
            [
                Read("texts", "a,b\nc,\n", ["a|b", "c|none"]),
                Read("texts", "a,b\nc,\n", ["c|none"], form="__y"),
                Read("texts", "name,city,age\nAl Bo,New York,3\n", ["Al Bo|New York"]),
                Read("texts", "1,a;b\n2,c\n3,d\n", ["1|a;b", "2|c", "3|d"]),
                Read("texts", "a:b,c\n", ["a|b,c"], form=":__"),
                Read("reals", "# x y\n 1   2.5\n3\t4\n", ["1|2.5", "3|4"]),
                Read("reals", "1,5;2,5\n", ["1.5|2.5"]),
                Read("reals", "1,234;2\n", ["1.234|2"]),
                Read("reals", "1.234;2\n", ["1.234|2"], form="_._"),
                Read("reals", "nan,inf\n", ["nan|inf"]),
                Read("reals", "x,y\n1,2\n", ':1: column 1: "x" is not a number', form="__n"),
                Read("reals", "1,x\n1,2\n", ':1: column 2: "x" is not a number'),
                Read("reals", "NA,NA\n1,2\n", ':1: column 1: "NA" is not a number'),
                Read("reals", "x,y\nbad,bad\n1,2\n", ':2: column 1 ("x"): "bad" is not a number'),
                Read("reals", "# x y z\n1 2 3\n", ["2|3"], "y,z"),
                Read("reals", ",value\n0,1.5\n1,2\n", ["0|1.5", "1|2"], form="__y"),
                Read("texts", "#chrom\tname\nchr1\ta\n", ["chr1|a"], form="__y"),
                Read("texts", "first name,home city\nAnn Lee,New York\n", 'no column "first"', "first,city"),
                Read("mixed", "1,a,NA\n", ["1|a|none"]),
                Read("mixed", '1,"say \\"hi\\"",2\n', ":1: column 2: its quote is not closed, or a quote inside it is not doubled"),
                Read("real", "#DIV/0!\n2\n", ':1: column 1: "#DIV/0!" is not a number'),
                Read("real", "x\n1,5\n2,5\n", ["1.5", "2.5"], "x"),
                Read("real", "x\n1,5\n2,5\n", ":2: the comma may be the separator or the decimal mark"),
            ]
        )

    def test_a_part_may_have_its_own_heading_or_none(self):
        first, second, third = CLEAN[:26], "2,two words,\n", "PRICE;name;id\n2500,25;é;-3\n"
        reads = [Read("mixed", self.parts("", first, second, gzip.compress(third.encode())), ROWS, names) for names in ("", NAMES)]
        reads += [
            Read("texts", self.parts("x,y\na,b\n", "c,d\n"), ["a|b", "c|d"], form="__y"),
            Read("texts", self.parts("a,x\nb,y\n", "c,p;q\n"), ["a|x", "b|y", "c|p;q"]),
            Read("reals", self.parts("x,y\n1,2\n", "3,4,5\n"), "part-001:1: column 3: the heading ends"),
            Read("mixed", self.parts(first, "2,b,NA\n3,c,4\n"), [ROWS[0], "2|b|none", "3|c|4"], form="__y"),
            Read("reals", self.parts("x,y\n1,2\n", "3,2O\n4,5\n"), "part-001:1: column 2", form="__y"),
            Read("reals", self.parts("x,2020\n1,2\n", "x,2021\n3,4\n"), ["1|2", "3|4"], form="__y"),
            Read("texts", self.parts(*["Sales, March\nitem,city,qty\ntea,Rome,1\n"] * 2), ["tea|Rome"] * 2, "item,city"),
            Read("texts", self.parts("x,y,z\na,b,c\n", "d,e,\nx,y,f\n"), ["a|b", "d|e", "x|y"], "x,y"),
            Read("texts", self.parts("x,y,z\na,b,c\n", "d,e,\nx,y,z\n"), ["a|b", "d|e", "x|y"], "x,y"),
            Read("reals", self.parts("x,y\n1,2\n", "3,4\n\nx,y\n5,6\n"), "part-001:3: column 1"),
            Read("reals", self.parts("x,total\n1,2\n", "x,2021\n3,4\n"), ["1|2", "3|4"], form="__y"),
            Read("texts", self.parts("Sales, March\nx,y,z\na,b,c\n", "d,e,f\nx,y,z\n"), ["a|b", "d|e", "x|y"], "x,y"),
            Read("reals", self.parts("x,y\n1,2\n", ",5\n3,4\n"), "part-001:1: column 1", form="__y"),
            Read("reals", self.parts(",2020\n0,1\n", ",2021\n1,2\n"), ["0|1", "1|2"], form="__y"),
            Read("texts", self.parts("x,y\na,b\n", "c,d\nx,y\n"), ["a|b", "c|d", "x|y"], "x,y"),
        ]
        self.check([*reads, Read("mixed", self.parts(first, "id,label,price\n2,b,3\n"), 'part-001:1: the heading has no column "name"', NAMES)])

    def test_a_bad_cell_is_named(self):
        faults = {
            "x,a,1": ':5: column 1 ("id"): "x" is not a number',
            ",a,1": ':5: column 1 ("id"): the cell is empty',
            "4": ':5: column 2 ("name"): the row ends at column 1',
            "4.5,a,1": '"4.5" is not a whole number',
            "9223372036854775808,a,1": "is not from -9223372036854775808 to 9223372036854775807",
            "1.23457E+11,a,1": "has lost its last digits",
            '4,"a\nb",1x': ':6: column 3 ("price"): "1x" is not a number',
            "4,a,1e999": "is out of the range",
            '4,a,"1,234.5"': "may hold a thousands separator",
            '4,a,"1,5"': "is not a number with the decimal mark '.'",
            "4,a,1,5": ":5: column 4: the heading ends at column 3",
            '4,"open,1\n5,b,2': ':5: column 2 ("name"): its quote is not closed',
            '4,"open,1\n5,"b",2': ':5: column 2 ("name"): its quote is not closed',
            "4,a,\x1b[2J": '"\\x1b[2J" is not a number',
        }
        reads = [Read("mixed", CLEAN + row + "\n", part) for row, part in faults.items()]
        reads += [
            Read("mixed", CLEAN, ':1: the heading has no column "cost"; it holds "id", "name", "price"', "id,name,cost"),
            Read("mixed", "id,name,price,price\n", '"price" fits more than one column', NAMES),
            Read("mixed", CLEAN, "2 names for 3 types", "id,name"),
            Read("mixed", CLEAN, "has no heading", NAMES, "__n"),
            Read("mixed", CLEAN, "separator cannot be", form='"__'),
            Read("reals", "1.234;2\n", "may hold a thousands separator"),
            Read("short", "32768\n", "is not from -32768 to 32767"),
        ]
        self.check(reads)


class Edges(ReadingTest):
    def test_are_read_as_people_save_them(self):
        texts = [
            "# SNAP, \"quoted\r\n# From\tTo\r\n1\t2\r\n2\t3\r\n% more\r\n1 3\r\n",
            "from,to\n1,2\n2,3\n1,3\n",
            '1,2\n# from Smith, "A study\n2,3\n1,3,"a\nb"\n',
            "Target;Source;Type\n2;1;a\n3;2;\"b\nc\"\n3;1;d\n",
            ",u,v\n0,1,2\n1,2,3\n2,1,3\n",
            "A graph\n\nu v\n1 2\n2 3\n1 3\n",
            '"1", "2"\r"2", "3"\r"1", "3"',
            "1 2 {}\n2 3 {'a': 1, 'b': 2}\n1 3 # last\n",
            "".join(f"{u:.18e} {v:.18e}\n" for u, v in ((1, 2), (2, 3), (1, 3))),
            BANNER + "% comment\n\n3 3 3\n1 2\n2 3\n1 3\n",
            BANNER.lower()[1:] + "%3 3 3\n1 2\n2 3\n1 3\n",
            BANNER.replace("pattern", "complex") + "3 3 3\n1 2 0 1\n2 3 0 1\n1 3 0 1\n",
        ]
        in_parts = [
            self.parts("from,to\n1,2\n", "2,3\n", "to,from\n3,1\n"),
            self.parts("follower,followee\n1,2\n", "followee,follower\n3,2\n", "follower,followee\n1,3\n"),
            self.parts("to,x,from\n2,0,1\n", "3,0,2\n3,0,1\n"),
            self.parts(BANNER + "3 3 3\n1 2\n", "2 3\n1 3\n"),
            self.parts(BANNER + "3 3 1\n1 2\n", BANNER + "3 3 2\n2 3\n1 3\n"),
        ]
        self.check([*(Read("edges", source, TRIANGLE) for source in texts + in_parts), Read("edges", f"0 {2**64 - 1}", [f"0|{2**64 - 1}"])])

    def test_weights(self):
        texts = ["1 2 0.5\n", "1;2;0,5\n", "weight,source,target\n0.5,1,2\n", BANNER.replace("pattern", "real") + "2 2 1\n1 2 5e-1\n"]
        reads = [Read("weighted", text, ["1|2|0.5"]) for text in texts]
        reads += [Read("weighted", text, ["1|2|1"]) for text in ("1 2\n", "1 2 {}\n", "1,2,\n", BANNER + "2 2 1\n1 2\n")]
        late = ("1,2,\n" * 99 + "3,4,7\n", "from to weight\n" + "1 2\n" * 99 + "3 4 7\n")
        reads += [Read("weighted", text, ["1|2|1"] * 99 + ["3|4|7"]) for text in late]
        reads += [Read("weighted", BANNER.replace("pattern", "integer") + "% 3 3 2\n2 2 1\n1 2 5\n", ["2|2|1", "1|2|5"])]
        self.check([*reads, Read("weighted", "1,2,3\n2,3,\n", ":2: column 3: the cell is empty"), Read("weighted", "1 2 {'weight': 3}", "not a number")])

    def test_what_is_not_an_edge_list_is_refused(self):
        faults = {
            "1,000\t2,000\n": ':1: column 1: "1,000" may hold a thousands separator',
            "1 000\t2 000\n": "may hold a thousands separator",
            "3 3 1\n2 5 3 5\n": ":2: column 4: this line has 4 numbers, and the first has 3; an adjacency list",
            "1\t2\t3\n2\t1\n": ":2: column 3: this line has 2 numbers",
            "1\t2\n" * 99 + "5\t6\t7\t8\n": ":100: column 3: this line has 4 numbers",
            "# one\n7\n": ":2: column 2: the row ends",
            "1,,2\n": ":1: column 2: the cell is empty",
            "1 -2\n": '"-2" is not from 0 to',
            "#N/A,2\n": '"#N/A" is not a number',
            "al,bo\ncy,di\n": ':2: column 1 ("al"): "cy" is not a number',
            BANNER[1:] + "3 3 3\n2 1\n3 1\n": ":2: the size line promises 3 entries, but there are 2: the file is cut short",
            BANNER + "3 3 1\n2 1\n3 1\n": ":2: the size line promises 1 entries, but there are 2",
            BANNER + "3 3 1\n4 1\n": ":3: column 1: the index 4 is out of range",
            BANNER + "3 4 1\n1 1\n": ":2: a graph's matrix is square",
            BANNER + "1 2\n": ":2: the size line should give",
            "%%MatrixMarket matrix array real general\n2 2\n": ":1: only the coordinate form",
        }
        general, symmetric = (BANNER.replace("general", kind) + "2 2 1\n2 1\n" for kind in ("general", "symmetric"))
        for texts in ((general, symmetric), (symmetric, general), ("1 2\n", symmetric)):
            faults[self.parts(*texts)] = "part-001:1: only one of it and the first file is symmetric"
        self.check([Read("edges", text, part) for text, part in faults.items()])


class Kmers(ReadingTest):
    def count(self, pes, k, *contents):
        return self.run_job(launched(pes, [built("examples/kmer_count"), k, *map(self.file, contents)]))

    def test_agrees_with_a_serial_count(self):
        chance = random.Random(5)
        genome = "".join(chance.choices("ACGT", k=30_000)) + "A" * 11_000
        chromosome = genome[:9000].lower() + "NNN" + genome[8000:]
        reads = [genome[at : at + chance.randrange(1, 300)] for at in chance.choices(range(30_000), k=3000)]
        fasta = ">empty\n>one\r\n" + "\r\n".join(chromosome[at : at + 60] for at in range(0, len(chromosome), 60)) + "\n>last ACGTACGT\n"
        fastq = "".join(f"@read\n{read}\n+\n{''.join(chance.choices('@>+I', k=len(read)))}\n" for read in reads)
        for k, pes in ((1, 1), (21, 3), (32, 2)):
            kmers = (text[at : at + k] for text in [chromosome.upper(), *reads] for at in range(len(text) - k + 1))
            counts = collections.Counter(min(kmer, kmer[::-1].translate(str.maketrans("ACGT", "TGCA"))) for kmer in kmers if "N" not in kmer)
            histogram = sorted(collections.Counter(min(count, 10_001) for count in counts.values()).items())
            for files in ((fasta, fastq), (gzip.compress(fasta.encode()), gzip.compress(fastq.encode()))):
                self.assertEqual(self.count(pes, k, *files).out, "".join(f"{count} {kinds}\n" for count, kinds in histogram))

    def test_bad_input_gives_one_message(self):
        cut_short = "@a\nAC\n+\nII\n@b\nACGT\n+\nII"
        for k, text, part in ((33, "", "from 1 to 32"), (3, "ACGT\n", ":1: a record of FASTA begins"), (3, cut_short, ":5: this record")):
            result = self.count(2, k, text)
            self.assertEqual((result.status, result.out, len(result.err.splitlines())), (1, "", 1), result)
            self.assertIn(part, result.err)


class Progress(ReadingTest):
    def on_terminal(self, command):
        """Gives the job, and the other end of the terminal that is its standard error."""
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        return self.start(["sh", "-c", 'exec "$@" 2>"$0"', os.ttyname(terminal), *command]), screen

    def test_is_shown_on_a_terminal_while_the_read_lasts(self):
        program = scenario("reads_slowly", self.file("wait\n"))
        for job, screen in [self.on_terminal(command) for command in (program, launched(2, program))]:
            self.assertRegex(self.shown_until(screen, b" s\r"), rb"^lamellar: reading .*in put: \d+%, \d+ s\r")
            self.assertEqual(job.finish("\n").status, 0)
            self.assertNotIn(b"\n", self.shown_until(screen, b" \r"))

    def test_is_shown_while_a_save_lasts(self):
        slowly = ["env", f"LD_PRELOAD={built('tests/libslow_disk.so')}"]
        saves = scenario("npy_squares", self.scratch / "a.npy", 9), scenario("saves_a_state", self.scratch / "state", 9, 1)
        for job, screen in [self.on_terminal([*slowly, *save]) for save in saves]:
            self.assertRegex(self.shown_until(screen, b" s\r"), rb"^lamellar: saving .*(a\.npy|state): \d+%, \d+ s\r")
            self.assertEqual(job.finish("\n").status, 0)

    def shown_until(self, screen, end):
        shown = b""
        while not shown.endswith(end):
            self.assertTrue(select.select([screen], [], [], DEADLINE)[0], shown)
            shown += os.read(screen, 4096)
        return shown

    def test_is_shown_nowhere_else(self):
        program, log = scenario("reads_slowly", self.file("sleep\n")), self.scratch / "log"
        redirected, screen = self.on_terminal(launched(2, ["sh", "-c", '"$@" 2>>"$0"', log, *program]))
        self.assertEqual((self.succeeds(launched(2, program)).err, redirected.finish().status, log.read_text()), ("", 0, ""))
        self.assertFalse(select.select([screen], [], [], 0)[0])
