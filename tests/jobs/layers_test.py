"""Includes point down the layers of docs/architecture.md."""

import re

from harness.launch import SOURCE, JobTest

# From the bottom up, each with its public headers.
LAYERS = {
    "support": "arch atomics config distribution error exchanged files hash op partition pe schedule stats trace values_and_counts version",
    "memory": "",
    "bootstrap": "kvs",
    "backends": "",
    "executor": "future promise sync task",
    "link": "",
    "messaging": "context reply",
    "rma": "",
    "collectives": "collectives",
    "objects": "am_group darc rw_darc team",
    "io": "npy",
    "containers": "array array_elements array_local bag disjoint_set hash_map hash_set hash_table iterators matrix onesided_range sparse_matrix",
    "checkpoint": "",
    "membership": "",
    "diagnostics": "",
    "runtime": "checkpoint lamellar memory_region parameter_server per_worker roles task_group world",
}
OWN = ("lib/", "backends/", "executor/", "lamellar/")


def rank_of(name):
    """Of a header or source, named as an include names it. Raises for one that is in no layer."""
    public = re.fullmatch(r"lamellar/(\w+)\.hpp", name)
    if public:
        (layer,) = (layer for layer, headers in LAYERS.items() if public[1] in headers.split())
    else:
        layer = re.sub(r"^(lib|lamellar/detail)/", "", name).split("/")[0]
    return list(LAYERS).index(layer)


def includes():
    for directory in ("include", "lib", "backends", "executor"):
        for path in sorted((SOURCE / directory).rglob("*.[ch]pp")):
            name = str(path.relative_to(SOURCE)).removeprefix("include/")
            for included in re.findall(r'^#include ["<](.*)[">]', path.read_text(), re.MULTILINE):
                if included.startswith(OWN):
                    yield name, included


class Layers(JobTest):
    def test_no_file_includes_a_layer_above_its_own(self):
        pairs = list(includes())
        self.assertGreater(len(pairs), 100)
        self.assertEqual([pair for pair in pairs if rank_of(pair[0]) < rank_of(pair[1])], [])

    def test_no_installed_header_includes_one_that_is_not_installed(self):
        self.assertEqual([pair for pair in includes() if pair[0].startswith("lamellar/") > pair[1].startswith("lamellar/")], [])
