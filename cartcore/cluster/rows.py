"""The rows as the engine sees them when they are elsewhere: _remote.pyx calls these methods."""

import math
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._core.pool import ThreadPool
from cartcore._core.tuning import BIN_SAMPLE_ROWS
from cartcore._data.binning import fit_mappers
from cartcore._data.dataset import Dataset
from cartcore._data.rows import Binning, Data, columns_of, count_levels, join_rows, take_rows
from cartcore.cluster import binned, tasks
from cartcore.cluster.rounds import ask
from cartcore.cluster.shards import Shards
from cartcore.cluster.tasks import Question

MIN_SLICED_ROWS = 1 << 17  # fewer candidate rows are fetched sooner than all the rows are sliced

Outline = tuple[Any, ...]


def with_remote_rows(shards: Shards, n_rows: int) -> Data:
    """A sample of the shards' rows, which stands for all `n_rows` of them."""
    found = shards.on_each_partition(_draw_sample, BIN_SAMPLE_ROWS / n_rows)
    samples, counts = zip(*found, strict=True)
    sample = join_rows(samples)
    return sample._replace(remote=RemoteRows(shards, sum(counts), sample))


def _draw_sample(data: Data, share: float) -> tuple[Data, int]:
    """At least one row, so that every type of column shows; and how many rows have weight."""
    n = len(data.y)
    rows = np.random.default_rng(n).choice(n, min(n, math.ceil(share * n)), replace=False)
    count = n if data.weights is None else int(np.count_nonzero(data.weights))
    return take_rows(data, np.sort(rows)), count


class RemoteRows:
    """The engine names a node by its first row, which no two leaves share."""

    def __init__(self, shards: Shards, n_rows: int, sample: Data) -> None:
        self.shards, self.n_rows = shards, n_rows
        self._placements = shards.submit(binned.place_in_root)
        self._nodes = {0: binned.ROOT}  # by first row
        self._known: defaultdict[int, dict[Any, Any]] = defaultdict(dict)  # replies, by first row
        self._unbinned = [j for j, n in enumerate(sample.n_levels) if n > 255]

        columns = list(columns_of(sample.X))
        target_bytes = (1 if sample.n_classes else 8) + 8 * (sample.weights is not None)
        self.row_bytes = sum(column.itemsize for column in columns) + target_bytes
        self._slice_bits = 0  # once a node has asked for slices
        self._slice_ranges: np.ndarray | None = None

    def prepare(self, sample: Data, criterion: str) -> Dataset:
        """Bin every value where it lies. The sample's dataset gets the ranges of them all."""
        self._criterion = criterion
        dataset = Dataset(sample.X, sample.n_levels)
        mappers, _ = fit_mappers(dataset, ThreadPool(), len(sample.y))
        self._binned = self.shards.submit(binned.bin_shard, mappers=mappers)
        self._merged = self._merge_ranges()
        dataset.adopt(self._merged)
        return dataset

    def _merge_ranges(self) -> Binning:
        merged = self.shards.runner.map(binned.merge_ranges, self._binned)
        return binned.merge_ranges(self.shards.runner.gather(merged)).binning

    def group_by_node(self) -> None:
        """Between two rounds, have every partition put each node's rows together."""
        submit, in_place = self.shards.submit, not self.shards.runner.may_repeat_tasks
        self._binned = submit(
            binned.group_by_node, self._binned, self._placements, in_place=in_place
        )
        self._placements = submit(binned.place_in_groups, self._placements)

    def count_levels(self, features: list[int]) -> list[np.ndarray]:
        counted = self.shards.on_each_partition(count_levels, features)
        return [np.sum(sizes, axis=0) for sizes in zip(*counted, strict=True)]

    def tally(self, first_row: int, outline: Outline) -> tuple[Outline, Any]:
        known = self._known[first_row].pop("tally", None)
        return known or (outline, self._ask("tally", first_row, outline))

    def sum_bins(self, first_row: int, outline: Outline) -> np.ndarray:
        return self._ask("sum_bins", first_row, outline)

    def sum_levels(self, first_row: int, outline: Outline, feature: int, squared: bool) -> Any:
        """Plain sums are asked for all the features at once, and kept until the node is split."""
        if squared:
            return self._ask("sum_levels", first_row, outline, feature, True)
        known, node = self._known[first_row], self._nodes[first_row]
        if feature not in known:
            questions = [("sum_levels", node, (outline, j, False)) for j in self._unbinned]
            known.update(zip(self._unbinned, self._ask_all(questions), strict=True))
        return known[feature]

    def slice_bins(self, slice_bits: int, n_to_sort: int) -> np.ndarray | None:
        """The ranges of the slices, made on the next round trip; None if fetching is cheaper."""
        if n_to_sort <= max(MIN_SLICED_ROWS, self.n_rows // 16):
            return None
        self._slice_bits = slice_bits
        self._ask_all([])
        return self._slice_ranges

    def fetch(
        self, first_row: int, outline: Outline, pieces: list[bytes], blanks: list[list[np.ndarray]]
    ) -> None:
        """Fill in each piece's values, targets and weights."""
        for arrays, room in zip(
            self._ask("find_candidate_rows", first_row, outline, pieces), blanks, strict=True
        ):
            for array, blank in zip(arrays, room, strict=True):
                blank[:] = array.reshape(blank.shape)

    def partition(self, first_row: int, outline: Outline, split: tuple[Any, ...]) -> int:
        """Carry out a split, tally the children on the same trip, and count the left one's rows."""
        node = self._nodes[first_row]
        questions = [("tally", child, (outline,)) for child in (2 * node, 2 * node + 1)]
        left, right = self._ask_all(questions, {node: split})
        n_left = int(left[0][0])
        for at, child, tally in (
            (first_row, 2 * node, left),
            (first_row + n_left, 2 * node + 1, right),
        ):
            self._nodes[at], self._known[at] = child, {"tally": (outline, tally)}
        return n_left

    def finish(self, first_rows: list[int], growth: list[GrowthParameters]) -> Any:
        """The future of these leaves' subtrees. Their rows go from worker to worker, not here."""
        nodes = [self._nodes[first_row] for first_row in first_rows]
        extracts = self.shards.submit(tasks.extract, self._binned, self._placements, nodes=nodes)
        one_task = ([extract] for extract in extracts)
        return self.shards.runner.map(partial(tasks.finish, growth=growth), *one_task)[0]

    def _ask(self, kind: str, first_row: int, *arguments: Any) -> Any:
        return self._ask_all([(kind, self._nodes[first_row], arguments)])[0]

    def _ask_all(self, questions: list[Question], splits: dict[int, Any] | None = None) -> Any:
        replies = ask((questions, splits or {}), self.exchange)
        return [
            tasks.merge(kind, each) for (kind, _, _), each in zip(questions, replies, strict=True)
        ]

    def exchange(self, letters: list[tuple[list[Question], dict[int, Any]]]) -> list[Any]:
        """One round trip: make the letters' splits, then get every shard's replies."""
        submit = partial(self.shards.submit, criterion=self._criterion)
        if self._slice_bits and self._slice_ranges is None:
            settings = {"ranges": self._merged.ranges, "slice_bits": self._slice_bits}
            self._binned = self.shards.submit(binned.slice_shard, self._binned, **settings)
            self._slice_ranges = self._merge_ranges().slice_ranges
        if splits := {node: split for _, some in letters for node, split in some.items()}:
            self._placements = submit(tasks.divide, self._binned, self._placements, splits=splits)
        asked = [question for questions, _ in letters for question in questions]
        answers = submit(tasks.answer, self._binned, self._placements, questions=asked)
        replies = zip(*self.shards.runner.gather(answers), strict=True)
        return [[next(replies) for _ in questions] for questions, _ in letters]
