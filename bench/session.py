"""What a suite is given: the cases chosen, a timer, and a place for its ratios."""

import sys
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import Any, TypeAlias

import report
import targets
from contenders import PEERS, cartcore_tree, fit_job, peer_fit, sklearn_tree
from generated import Table
from plugins import Plugin
from real_tables import FEW, TUNED_ON, Loaders, find_tables
from results import Ratio, Results, judge, matches
from timing import Job, Timer, Timing

Suites: TypeAlias = Mapping[str, Callable[["Session"], None]]

TASKS = {"classification": 2, "regression": 0}  # as a number of classes
DEPTHS = {"depth-8": 8, "full": None}
SELECTIONS = {"targets": targets.CASES}

# Whatever takes scikit-learn longer than this many seconds should be this many times faster.
NOTICEABLE, GENERAL_TARGET = 0.01, 3


class Session:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.peers = [peer for peer in options.peers if find_spec(PEERS[peer])]
        self.plugins = [Plugin(path) for path in options.plugin]
        self.results = Results({}, sys.argv[1:])
        loaders = find_tables(options.tables, options.scale)
        self.tables: Loaders = {name: partial(self._load, name, loaders[name]) for name in loaders}
        self.few_tables = {
            name: self.tables[name] for name in FEW if name in loaders
        } or self.tables
        self._timer = Timer(options.repeats, options.budget)
        self._suite = self._case = ""
        self._names: list[str] = []
        self._pending: set[str] = set()

    def choose(self, suites: Suites) -> list[str]:
        """Learn the cases' names from a run in which none is chosen, then apply the patterns."""
        self.run(suites)
        self._pending = self._matching(self.options.cases) - self._matching(self.options.skip)
        return [name for name in self._names if name in self._pending]

    def _matching(self, patterns: list[str]) -> set[str]:
        names = set()
        for pattern in patterns:
            selection = SELECTIONS.get(pattern, [pattern])
            if not (found := {name for name in self._names if matches(name, *selection)}):
                raise ValueError(f"no case matches {pattern!r}: see --list")
            names |= found
        return names

    def run(self, suites: Suites) -> None:
        for self._suite, suite in suites.items():
            while not self._finishes(suite):
                pass  # the suite starts again, with the cases that are still pending

    def _finishes(self, suite: Callable[["Session"], None]) -> bool:
        """A case that raises is put on record, so that it does not cost the rest of a long run."""
        n_pending = len(self._pending)
        try:
            suite(self)
        except Exception as error:
            if len(self._pending) == n_pending:  # no case began, so another try would be the same
                raise
            traceback.print_exc(limit=-2)
            self.results.forget({self._case})
            self.results.skipped[self._case] = f"{type(error).__name__}: {error}"
            return False
        return True

    def each(self, *axes: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
        """The chosen combinations of the axes' values. Their keys make up the case's name."""
        for keys in product(*axes):
            name = "/".join([self._suite, *keys])
            self._names.append(name)
            if name in self._pending:
                self._pending.remove(name)
                self.begin(*keys)
                yield tuple(axis[key] for axis, key in zip(axes, keys, strict=True))

    def begin(self, *keys: str) -> None:
        self._case = "/".join([self._suite, *keys])
        report.print_case(self._case)

    def note(self, **facts: Any) -> None:
        """Keep facts about this case, for the summaries and the pictures."""
        self.results.facts.setdefault(self._case, {}).update(facts)

    def _load(self, name: str, load: Callable[[], Table]) -> Table:
        table = load()
        self.note(table=name, tuned_on=name in TUNED_ON, large=table.large, **table.shape)
        return table

    def rows(self, full_size: int) -> int:
        return max(50, round(full_size * self.options.scale))

    def ensemble_size(self) -> int:
        self.note(trees=self.options.ensemble_size)
        print(f"  {self.options.ensemble_size} trees")
        return self.options.ensemble_size

    def peer(self, name: str, table: Table, depth: int | None, threads: int = 1) -> Job | None:
        return peer_fit(name, table, depth, threads) if name in self.peers else None

    def trees(self, table: Table, **params: Any) -> dict[str, Any]:
        """cartcore's estimator, then scikit-learn's if it takes part."""
        both = {"cartcore": cartcore_tree(table, **params)}
        if "scikit-learn" in self.peers:
            both["scikit-learn"] = sklearn_tree(table, **params)
        return both

    def fits(self, table: Table, **params: Any) -> list[Job]:
        return [fit_job(name, tree, table) for name, tree in self.trees(table, **params).items()]

    def measure(self, *jobs: Job | None) -> list[Any]:
        """A Timing for each job, and None for each None."""
        timings = self._timer.measure([job for job in jobs if job])
        for timing in timings:
            report.print_timing(timing)
            record = {"case": self._case, "seconds": timing.seconds, **asdict(timing)}
            self.results.timings.append(record)
        remaining = iter(timings)
        return [job and next(remaining) for job in jobs]

    def race(self, jobs: Iterable[Job]) -> None:
        """Time cartcore's job, and scikit-learn's if it follows, against the general target."""
        ours, *sklearn = self.measure(*jobs)
        noticeable = any(timing.seconds > NOTICEABLE for timing in sklearn)
        self.speedup(ours, sklearn, GENERAL_TARGET if noticeable else None)

    def predictions(
        self, models: dict[str, Any], X: Any, bulk_target: float, row_target: float | None
    ) -> None:
        """Time `predict` of cartcore's model, and of scikit-learn's if it follows."""
        for rows, size, target in (X, "all rows", bulk_target), (X[:1], "one row", row_target):
            jobs = (Job(f"{name}, {size}", partial(models[name].predict, rows)) for name in models)
            ours, *sklearn = self.measure(*jobs)
            self.speedup(ours, sklearn, target)

    def speedup(self, ours: Timing, rivals: Iterable[Timing | None], target: float | None) -> None:
        """How many times faster `ours` is than the fastest rival, if any ran."""
        if rival := min(filter(None, rivals), key=lambda timing: timing.seconds, default=None):
            self.add(f"{ours.name}: speed over {rival.name}", rival.seconds / ours.seconds, target)

    def cost(self, ours: Timing, parts: list[Timing], limit: float) -> None:
        """How many times longer `ours` takes than the parts together."""
        label = f"{ours.name}: time over {' + '.join(part.name for part in parts)}"
        self.add(label, ours.seconds / sum(part.seconds for part in parts), limit, at_most=True)

    def add(self, label: str, value: float, target: float | None, at_most: bool = False) -> None:
        met = judge(value, target, at_most, self.options.scale)
        ratio = Ratio(self._case, label, float(value), target, at_most, met)
        self.results.ratios.append(ratio)
        print(report.describe(ratio), flush=True)
