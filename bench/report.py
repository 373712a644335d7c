"""Results as lines of text, as JSON and as a picture."""

import json
import os
import platform
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from contenders import PEERS
from timing import Timing


class Ratio(NamedTuple):
    case: str
    label: str
    value: float
    target: float | None
    at_most: bool  # the target is a ceiling
    met: bool | None  # None without a target, or away from the size that it is set for


def setting(peers: list[str], scale: float) -> dict[str, Any]:
    modules = ["numpy", *(PEERS[peer] for peer in peers)]
    return {
        "machine": platform.platform(),
        "cpus": os.cpu_count(),
        "python": platform.python_version(),
        **{name: import_module(name).__version__ for name in modules},
        "scale": scale,
    }


def print_setting(peers: list[str], scale: float) -> None:
    print(", ".join(f"{name} {value}" for name, value in setting(peers, scale).items()))


def print_case(name: str) -> None:
    print(f"\n{name}", flush=True)


def print_timing(timing: Timing) -> None:
    units = [("s", 1), ("ms", 1e-3), ("us", 1e-6)]
    unit, size = next((pair for pair in units if timing.seconds >= pair[1]), units[-1])
    line = f"  {timing.name:30}{timing.seconds / size:8.2f} {unit:2}  n={len(timing.samples):<2}"
    if timing.peak_bytes is not None:
        line += f"{timing.peak_bytes / 1e6:9.1f} MB"
    if timing.loss is not None:
        line += f"  loss {timing.loss:.10g}"
    print(line, flush=True)


def print_ratio(ratio: Ratio) -> None:
    line = f"  > {ratio.label:58}{ratio.value:8.2f}"
    if ratio.target is not None:
        line += f"  target {'<=' if ratio.at_most else '>='} {ratio.target:g}"
    if ratio.met is not None:
        line += "  met" if ratio.met else "  MISSED"
    print(line, flush=True)


def print_summary(ratios: list[Ratio]) -> None:
    judged = [ratio for ratio in ratios if ratio.met is not None]
    if judged:
        print(f"\n{sum(bool(ratio.met) for ratio in judged)} of {len(judged)} targets met")
    for ratio in judged:
        if not ratio.met:
            print(ratio.case)
            print_ratio(ratio)


def write_json(path: Path, peers: list[str], scale: float, record: dict[str, Any]) -> None:
    header = {"arguments": sys.argv[1:], "setting": setting(peers, scale)}
    path.write_text(json.dumps(header | record, indent=1) + "\n")


def plot(path: Path, ratios: list[Ratio]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 1.2 + 0.25 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    axes.use_sticky_edges = False
    places = range(len(ratios))
    colours = ["tab:orange" if ratio.met is False else "tab:blue" for ratio in ratios]
    bars = axes.barh(places, [r.value - 1 for r in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio.value:.3g}" for ratio in ratios], padding=3, fontsize=8)
    for at_most, marker, label in (False, ">", "target: at least"), (True, "<", "target: at most"):
        marks = [(r.target, i) for i, r in enumerate(ratios) if r.target and r.at_most == at_most]
        if marks:
            axes.plot(*zip(*marks, strict=True), f"k{marker}", markersize=5, label=label)
            axes.legend()
    names = [f"{ratio.case}   {ratio.label}" for ratio in ratios]
    axes.set_yticks(places, names, fontsize=8, parse_math=False)
    axes.set(xlabel="ratio", xscale="log", ylim=(len(ratios), -1))
    figure.savefig(path)
