"""Includes point down the layers of docs/architecture.md."""

import re

from harness.launch import SOURCE, JobTest

LAYERS = ["lib/support", "lib/bootstrap", "backends", "executor", "lib/messaging", "lib/collectives", "lib/objects", "lib/containers", "lib/world"]


def includes(directory):
    for path in sorted((SOURCE / directory).rglob("*.[ch]pp")):
        for name in re.findall(r'^#include ["<](.*)[">]', path.read_text(), re.MULTILINE):
            yield str(path.relative_to(SOURCE)), name


class Layers(JobTest):
    def test_every_directory_has_its_place(self):
        self.assertLessEqual({f"lib/{each.name}" for each in (SOURCE / "lib").iterdir() if each.is_dir()}, set(LAYERS))

    def test_no_layer_includes_one_above_it(self):
        for rank, layer in enumerate(LAYERS[:-1]):
            above = (*(f"{higher}/" for higher in LAYERS[rank + 1 :]), "lamellar/world.hpp", "lamellar/lamellar.hpp")
            self.assertEqual([each for each in includes(layer) if each[1].startswith(above)], [])

    def test_no_public_header_includes_a_layer(self):
        self.assertEqual([each for each in includes("include") if each[1].startswith(tuple(f"{layer}/" for layer in LAYERS))], [])
