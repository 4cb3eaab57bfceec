#!/usr/bin/env python3
"""Draws the tables `shmem`, `ucx` and `libfabric` of `compare --json`. Needs Debian's python3-matplotlib."""

import argparse
import json

import matplotlib
from matplotlib.figure import Figure

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results", type=argparse.FileType())
parser.add_argument("picture", help="its suffix gives the format")
options = parser.parse_args()
results = json.load(options.results)

matplotlib.rcParams["svg.fonttype"] = "none"
titles = {"shmem": "Shared memory", "ucx": "UCX over TCP", "libfabric": "libfabric over TCP"}
figure = Figure(figsize=(11, 4.2), layout="constrained")
for axes, (name, title) in zip(figure.subplots(1, len(titles), sharey=True), titles.items()):
    rows = [row for row in reversed(results[name]) if not row["kernel"].endswith("_block") and not row["kernel"].startswith("limit_")]
    for row in rows:
        median, *rounds = [1 / ratio if row["unit"] == "us" else ratio for ratio in (row["ratio"], *row["ratios"])]
        axes.plot([min(rounds), max(rounds)], [row["kernel"]] * 2, color="silver")
        axes.plot(median, row["kernel"], "o", color="tab:blue" if median >= 1 else "tab:red")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(title=title, xscale="log", xlabel="speed over MPI's: median and range")
    axes.xaxis.set_major_formatter("{x:g}x")
figure.savefig(options.picture)
