"""Results as lines of text."""

import os
import platform
import re
from argparse import Namespace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cartcore
from contenders import PEERS
from results import Ratio, Results
from timing import Timing


def setting(options: Namespace, peers: list[str]) -> dict[str, Any]:
    modules = {name: import_module(PEERS.get(name, name)) for name in ["numpy", *peers]}
    cpu_file = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpu_file.read_text()) if cpu_file.exists() else []
    return {
        "machine": f"{platform.system()} {platform.machine()}",
        "processor": models[0] if models else platform.processor(),
        "cpus": os.cpu_count(),
        "python": platform.python_version(),
        **{name: getattr(m, "__version__", None) or version(name) for name, m in modules.items()},
        "scale": options.scale,
        "timings of each call, at most": options.repeats,
        "seconds after which a call is not repeated": options.budget,
        "trees in an ensemble": options.ensemble_size,
    }


def print_setting(results: Results) -> None:
    print(f"cartcore from {Path(cartcore.__file__).parent}")
    print(", ".join(f"{name} {value}" for name, value in results.setting.items()))


def print_case(name: str) -> None:
    print(f"\n{name}", flush=True)


def duration(seconds: float) -> str:
    units = [("s", 1), ("ms", 1e-3), ("us", 1e-6)]
    unit, size = next((pair for pair in units if seconds >= pair[1]), units[-1])
    return f"{seconds / size:8.2f} {unit:2}"


def print_timing(timing: Timing) -> None:
    line = f"  {timing.name:30}{duration(timing.seconds)}  n={len(timing.samples):<2}"
    if timing.peak_bytes is not None:
        line += f"{timing.peak_bytes / 1e6:9.1f} MB"
    if timing.loss is not None:
        line += f"  loss {timing.loss:.10g}"
    print(line, flush=True)


def print_ratio(ratio: Ratio) -> None:
    print(f"  > {ratio.label:64}{ratio.value:9.3f}", flush=True)


def print_skipped(results: Results) -> None:
    if results.skipped:
        print_case("cases that could not run")
    for case, error in results.skipped.items():
        print(f"  {case}: {error}")
