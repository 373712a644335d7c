"""Compare two builds of cartcore: from the JSON of a run of each, or by timing two checkouts."""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from math import isclose
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

from contenders import PEERS
from report import duration
from results import Results, require_same

N_WORST = 8
BRIEF_RUN = ["--peers", "--repeats", "3", "--budget", "0.4", "--ensemble-size", "8"]


def add_arguments(parser: ArgumentParser) -> None:
    for name in "before", "after":
        parser.add_argument(name, type=Path, help="a --json file, or a folder that holds cartcore")
    add = parser.add_argument_group("for two folders").add_argument
    add("--cases", nargs="+", default=["engine"], help="default: engine")
    add("--tables", nargs="+", default=["packaged"], help="as for any run")
    add("--scale", default="1", help="as for any run")
    add("--rounds", type=int, default=2, help="runs of each build; the best counts (default: 2)")


def run(options: Namespace) -> None:
    paths = [options.before, options.after]
    if any(path.is_dir() for path in paths):
        before, after = take_turns(paths, options)
    else:
        before, after = ([Results.read(path)] for path in paths)
    require_same(before + after, "scale", "trees in an ensemble")
    print_comparison(before, after)


def take_turns(builds: list[Path], options: Namespace) -> list[list[Results]]:
    """Each build's runs. Their order alternates, so that the machine's drift touches both alike."""
    for build in builds:
        if not (build / "cartcore" / "__init__.py").is_file():
            raise ValueError(f"{build} is not a folder that holds the package cartcore")
    arguments = [*options.cases, *BRIEF_RUN, "--scale", options.scale, "--tables", *options.tables]
    runs: list[list[Results]] = [[], []]
    for turn in range(options.rounds):
        for side in (1, 0) if turn % 2 else (0, 1):
            print(f"round {turn + 1} of {options.rounds}: {builds[side]}", flush=True)
            runs[side].append(run_build(builds[side].resolve(), arguments))
    return runs


def run_build(build: Path, arguments: list[str]) -> Results:
    with TemporaryDirectory() as folder:
        output = Path(folder, "run.json")
        child = subprocess.run(
            [sys.executable, Path(__file__).parent, *arguments, "--json", output],
            env=os.environ | {"PYTHONPATH": str(build)},
            stdout=subprocess.PIPE,
            text=True,
        )
        if not output.exists():
            raise ValueError(f"the run of {build} failed, with the message above")
        if (origin := child.stdout.partition("\n")[0]) != f"cartcore from {build / 'cartcore'}":
            raise ValueError(f"the run of {build} imported {origin}")
        return Results.read(output)


def print_comparison(old_runs: list[Results], new_runs: list[Results]) -> None:
    before, after = best_timings(old_runs), best_timings(new_runs)
    ratios = {n: after[n]["seconds"] / before[n]["seconds"] for n in before if n in after}
    if not ratios:
        raise ValueError("the two runs have no case in common")
    width = max(map(len, ratios))
    print(f"{'':{width}}{'before':>11}{'after':>11}  after over before: below 1 is faster")
    groups = defaultdict(list)
    for name, ratio in ratios.items():
        old, new = before[name], after[name]
        remark = "" if isclose(old["loss"] or 0, new["loss"] or 0) else "  the loss differs"
        times = duration(old["seconds"]) + duration(new["seconds"])
        print(f"{name:{width}}{times}{ratio:8.3f}{remark}")
        suite = old["case"].partition("/")[0]
        groups[suite + ", predict" * name.endswith(("all rows", "one row"))].append(ratio)
    cases = {case for run in old_runs + new_runs for case in run.cases()}
    if alone := sorted(cases - {before[name]["case"] for name in ratios}):
        print("\nnot timed in both:", *alone, sep="\n  ")
    print("\ngeometric mean by suite:")
    for suite, values in groups.items():
        print(f"  {geometric_mean(values):.3f} ({suite})")
    print()
    for name in sorted(ratios, key=ratios.__getitem__, reverse=True)[:N_WORST]:
        print(f"worst: {ratios[name]:.3f} ({name})")
    print(f"geometric mean of {len(ratios)}: {geometric_mean(ratios.values()):.3f}")


def best_timings(runs: list[Results]) -> dict[str, dict[str, Any]]:
    """The quickest timing of each of cartcore's jobs."""
    best: dict[str, dict[str, Any]] = {}
    timings = (timing for run in runs for timing in run.timings)
    for timing in (t for t in timings if not t["name"].lower().startswith((*PEERS,))):
        name = f"{timing['case']}: {timing['name']}"
        best[name] = min(best.get(name, timing), timing, key=lambda t: t["seconds"])
    return best
