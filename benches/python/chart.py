"""Draw the ratios that `compare --json` saved."""

import argparse
import json
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reports", type=Path, nargs="+", help="a later file's case replaces an earlier"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/images/ratios.png"))


def run_benchmark(arguments: argparse.Namespace) -> None:
    groups: dict[str, dict[str, float]] = {}
    for path in arguments.reports:
        for result in json.loads(path.read_text())["results"]:
            groups.setdefault(result["group"], {})[result["name"]] = result["ratio"]
    names = [name for ratios in groups.values() for name in ratios]
    figure = Figure(figsize=(8, 1.2 + 0.19 * len(names)), layout="constrained")
    ax, start = figure.subplots(), 0
    ax.set_prop_cycle(color=colormaps["tab20"].colors[::2] + colormaps["tab20"].colors[1::2])
    for group, ratios in groups.items():
        bars = ax.barh(range(start, start := start + len(ratios)), [*ratios.values()], label=group)
        ax.bar_label(bars, fmt="{:.1f}x", padding=2, fontsize=8)
    ax.set_yticks(range(len(names)), names, fontsize=8)
    ax.set(xlabel="the fastest baseline's time over gridscan's", ylim=(len(names) - 0.4, -0.6))
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=6, frameon=False, fontsize=8)
    figure.savefig(arguments.output, dpi=100)
