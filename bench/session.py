"""What a suite is given: the cases chosen, a timer, and a place for its ratios."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from fnmatch import fnmatchcase
from importlib.util import find_spec
from itertools import product
from typing import Any, TypeAlias

import report
from contenders import PEERS, cartcore_tree, peer_fit, sklearn_tree
from generated import Table
from report import Ratio
from timing import Job, Timer, Timing

Suites: TypeAlias = Mapping[str, Callable[["Session"], None]]

TASKS = {"classification": 2, "regression": 0}  # as a number of classes
DEPTHS = {"depth-8": 8, "full": None}


class Session:
    def __init__(self, options: Namespace, tables: dict[str, Callable[[], Table]]) -> None:
        self.options = options
        self.tables = tables
        self.peers = [peer for peer in options.peers if find_spec(PEERS[peer])]
        self.ratios: list[Ratio] = []
        self._timings: list[tuple[str, Timing]] = []
        self._timer = Timer(options.repeats, options.budget)
        self._suite = self._case = ""
        self._names: list[str] = []
        self._chosen: set[str] = set()

    def choose(self, suites: Suites) -> list[str]:
        """Learn the cases' names from a run in which none is chosen, then apply the patterns."""
        self.run(suites)
        for pattern in self.options.cases:
            matches = {name for name in self._names if fnmatchcase(f"{name}/", f"{pattern}/*")}
            if not matches:
                raise ValueError(f"no case matches {pattern!r}: see --list")
            self._chosen |= matches
        return [name for name in self._names if name in self._chosen]

    def run(self, suites: Suites) -> None:
        for name, suite in suites.items():
            self._suite = name
            suite(self)

    def each(self, *axes: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
        """The chosen combinations of the axes' values. Their keys make up the case's name."""
        for keys in product(*axes):
            name = "/".join([self._suite, *keys])
            self._names.append(name)
            if name in self._chosen:
                self.begin(*keys)
                yield tuple(axis[key] for axis, key in zip(axes, keys, strict=True))

    def begin(self, *keys: str) -> None:
        self._case = "/".join([self._suite, *keys])
        report.print_case(self._case)

    def rows(self, full_size: int) -> int:
        return max(50, round(full_size * self.options.scale))

    def peer(self, name: str, table: Table, depth: int | None, threads: int = 1) -> Job | None:
        return peer_fit(name, table, depth, threads) if name in self.peers else None

    def trees(self, table: Table, **params: Any) -> dict[str, Any]:
        """cartcore's estimator, then scikit-learn's if it takes part."""
        both = {"cartcore": cartcore_tree(table, **params)}
        if "scikit-learn" in self.peers:
            both["scikit-learn"] = sklearn_tree(table, **params)
        return both

    def measure(self, *jobs: Job | None) -> list[Any]:
        """A Timing for each job, and None for each None."""
        timings = self._timer.measure([job for job in jobs if job])
        for timing in timings:
            report.print_timing(timing)
            self._timings.append((self._case, timing))
        remaining = iter(timings)
        return [job and next(remaining) for job in jobs]

    def speedup(self, ours: Timing, rivals: Iterable[Timing | None], target: float | None) -> None:
        """How many times faster `ours` is than the fastest rival, if any ran."""
        if rival := min(filter(None, rivals), key=lambda timing: timing.seconds, default=None):
            self.add(f"{ours.name}: speed over {rival.name}", rival.seconds / ours.seconds, target)

    def cost(self, ours: Timing, parts: list[Timing], limit: float) -> None:
        """How many times longer `ours` takes than the parts together."""
        label = f"{ours.name}: time over {' + '.join(part.name for part in parts)}"
        self.add(label, ours.seconds / sum(part.seconds for part in parts), limit, at_most=True)

    def add(self, label: str, value: float, target: float | None, at_most: bool = False) -> None:
        met = None
        if target is not None and self.options.scale == 1:
            met = value <= target if at_most else value >= target
        self.ratios.append(Ratio(self._case, label, value, target, at_most, met))
        report.print_ratio(self.ratios[-1])

    def record(self) -> dict[str, Any]:
        return {
            "timings": [{"case": c, "seconds": t.seconds, **asdict(t)} for c, t in self._timings],
            "ratios": [ratio._asdict() for ratio in self.ratios],
        }
