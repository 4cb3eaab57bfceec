#!/usr/bin/env python3
"""Draws the traffic matrix of a LAMELLAR_STATS file. Needs Debian's python3-matplotlib."""

import argparse
import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("stats", type=Path)
parser.add_argument("picture", type=Path, help="its suffix gives the format")
parser.add_argument("--of", choices=["messages", "bytes"], default="messages")
options = parser.parse_args()
try:
    matrix = json.loads(options.stats.read_bytes())["traffic"][options.of]
except (OSError, ValueError, LookupError, TypeError) as error:
    sys.exit(f"plot_traffic: {options.stats} is not the file of a finished job's LAMELLAR_STATS: {error}")

figure = Figure(figsize=(5, 4), layout="constrained")
axes = figure.subplots(subplot_kw={"xlabel": "to PE", "ylabel": "from PE"})
figure.colorbar(axes.pcolormesh(range(len(matrix)), range(len(matrix)), matrix, cmap="Blues", vmin=0), label=options.of)
axes.invert_yaxis()
axes.locator_params(integer=True)
figure.savefig(options.picture)
