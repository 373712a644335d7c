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
from contenders import PEERS, cartcore_tree, fit_job, peer_fit, sklearn_tree
from generated import Table
from plugins import Plugin
from real_tables import FEW, TUNED_ON, Loaders, find_tables
from results import Ratio, Results, matches
from timing import Job, Timer, Timing

Suites: TypeAlias = Mapping[str, Callable[["Session"], None]]

TASKS = {"classification": 2, "regression": 0}  # as a number of classes
DEPTHS = {"depth-8": 8, "full": None}
TREES = {8: "a depth-8 tree", None: "a full tree"}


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
        self.keys: tuple[str, ...] = ()  # the parts of this case's name, after the suite's
        self._suite = self._case = ""
        self._names: list[str] = []
        self._pending: set[str] = set()

    def choose(self, suites: Suites, sets: Mapping[str, list[str]], done: set[str]) -> list[str]:
        """Learn the cases' names from a run in which none is chosen, then apply the patterns.

        A case that is done is left out of a set, but is still chosen by a pattern of its own.
        """
        self.run(suites)

        def matching(pattern: str) -> set[str]:
            found = {name for name in self._names if matches(name, *sets.get(pattern, [pattern]))}
            if not found:
                raise ValueError(f"no case matches {pattern!r}: see --list")
            return found - done if pattern in sets else found

        for pattern in self.options.cases:
            self._pending |= matching(pattern)
        for pattern in self.options.skip:
            self._pending -= matching(pattern)
        return [name for name in self._names if name in self._pending]

    def run(self, suites: Suites) -> None:
        for self._suite, suite in suites.items():
            while not self._finishes(suite):
                pass  # the suite starts again, with the cases that are still pending

    def _finishes(self, suite: Callable[["Session"], None]) -> bool:
        """A case that raises is put on record, so that it does not cost the rest of a long run."""
        n_pending = len(self._pending)
        try:
            suite(self)
        except KeyboardInterrupt:
            self.results.forget({self._case})  # half a case must not pass for a whole one
            raise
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
                self.keys, self._case = keys, name
                report.print_case(name)
                yield tuple(axis[key] for axis, key in zip(axes, keys, strict=True))

    def note(self, **facts: Any) -> None:
        """Keep facts about this case, for the tables and the pictures.

        `model` and `action` say in words what is timed. The action is fitting unless it is given.
        """
        self.results.facts.setdefault(self._case, {}).update(facts)

    def _load(self, name: str, load: Callable[[], Table]) -> Table:
        table = load()
        self.note(table=name, tuned_on=name in TUNED_ON, **table.shape)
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

    def race(self, jobs: Iterable[Job | None]) -> list[Any]:
        """Time the jobs, and record how many times faster the first is than each other."""
        ours, *rivals = timings = self.measure(*jobs)
        self.speedups(ours, *rivals)
        return timings

    def predictions(self, models: dict[str, Any], X: Any) -> None:
        """Time `predict` of cartcore's model, and of scikit-learn's if it follows."""
        for rows, size in (X, "all rows"), (X[:1], "one row"):
            self.race(Job(f"{n}, {size}", partial(models[n].predict, rows)) for n in models)

    def speedups(self, ours: Timing, *rivals: Timing | None) -> None:
        """How many times faster `ours` is than each rival that ran."""
        for rival in filter(None, rivals):
            self.add(f"{ours.name}: speed over {rival.name}", rival.seconds / ours.seconds)

    def cost(self, ours: Timing, *parts: Timing) -> None:
        """How many times longer `ours` takes than the parts together."""
        label = f"{ours.name}: time over {' + '.join(part.name for part in parts)}"
        self.add(label, ours.seconds / sum(part.seconds for part in parts))

    def add(self, label: str, value: float) -> None:
        ratio = Ratio(self._case, label, float(value))
        self.results.ratios.append(ratio)
        report.print_ratio(ratio)
