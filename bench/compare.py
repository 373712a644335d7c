"""Compare two runs of the same cases, such as those of two builds of cartcore."""

from argparse import ArgumentParser, Namespace
from math import isclose
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from contenders import PEERS
from report import duration
from results import Results, require_same


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("before", type=Path, help="the --json of one run")
    parser.add_argument("after", type=Path, help="the --json of the other")


def run(options: Namespace) -> None:
    runs = [Results.read(options.before), Results.read(options.after)]
    require_same(runs, "scale", "trees in an ensemble")
    before, after = map(own_timings, runs)
    ratios = {n: after[n]["seconds"] / before[n]["seconds"] for n in before if n in after}
    if not ratios:
        raise ValueError("the two runs have no case in common")
    width = max(map(len, ratios))
    print(f"{'':{width}}{'before':>11}{'after':>11}  after over before: below 1 is faster")
    for name, ratio in ratios.items():
        old, new = before[name], after[name]
        remark = "" if isclose(old["loss"] or 0, new["loss"] or 0) else "  the loss differs"
        times = duration(old["seconds"]) + duration(new["seconds"])
        print(f"{name:{width}}{times}{ratio:8.3f}{remark}")
    common = {before[name]["case"] for name in ratios}
    if alone := sorted((runs[0].cases() | runs[1].cases()) - common):
        print("\nnot timed in both:", *alone, sep="\n  ")
    worst = max(ratios, key=ratios.__getitem__)
    print(f"\nworst: {ratios[worst]:.3f} ({worst})")
    print(f"geometric mean of {len(ratios)}: {geometric_mean(ratios.values()):.3f}")


def own_timings(results: Results) -> dict[str, dict[str, Any]]:
    ours = (timing for timing in results.timings if not timing["name"].startswith(tuple(PEERS)))
    return {f"{timing['case']}: {timing['name']}": timing for timing in ours}
