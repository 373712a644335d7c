"""Which rows each tree of a forest is grown on. A tree's seed tells, so no sample is kept."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cartcore.tree._bootstrap import Bootstrap

ALL_ROWS = slice(None)


@dataclass(frozen=True, eq=False)
class Sampling:
    n_rows: int
    n_draws: int | None = None  # with replacement; None takes every row once
    weights: np.ndarray | None = None  # a row's chance to be drawn is in proportion to its own
    lacks_weights: bool = False  # a file left out the weights or the groups, so it cannot draw
    # If the draws are of whole groups: each row's, numbered from 0, or -1 for an absent row.
    groups: np.ndarray | None = None

    @cached_property
    def n_groups(self) -> int:
        """Without groups, each row is one."""
        return self.n_rows if self.groups is None else int(self.groups.max()) + 1

    def rows(self, seed: int) -> np.ndarray:
        if self.n_draws is None:
            return np.arange(self.n_rows, dtype=np.int32)
        if self.groups is not None:
            return np.arange(self.n_rows, dtype=np.int32).repeat(self._draw_counts(seed))
        return self._bootstrap.draw(seed, self.n_draws, as_counts=False)

    @property
    def rows_per_tree(self) -> float:
        """On average, with each repeat counted."""
        if self.n_draws is None:
            return self.n_rows
        if self.groups is None:
            return self.n_draws
        return self.n_draws * int(np.count_nonzero(self.groups >= 0)) / self.n_groups

    def distinct_rows(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """`rows(seed)` ascending and without repeats, and how often each was drawn."""
        rows, counts = np.unique(self.rows(seed), return_counts=True)
        return rows, counts.astype(np.int32)

    def counts(self, seed: int, among: slice = ALL_ROWS) -> np.ndarray | None:
        """How often each row of `among` is in `rows(seed)`; None without a bootstrap."""
        return None if self.n_draws is None else self._draw_counts(seed, among)

    def in_bag(self, seed: int, among: slice = ALL_ROWS) -> np.ndarray:
        """Whether each row of `among` is in `rows(seed)`, as bits for `Forest.average`."""
        counts = self.counts(seed, among)
        is_drawn = np.ones(len(range(self.n_rows)[among]), bool) if counts is None else counts > 0
        return np.packbits(is_drawn, bitorder="little")

    def deal(self, n_folds: int, rng: "np.random.Generator") -> np.ndarray:
        """A fold for each row, at random. A group lies in one fold."""
        folds = rng.permutation(self.n_groups) % n_folds
        return folds if self.groups is None else folds[self.groups]

    def without_weights(self) -> "Sampling":
        if self.weights is None and self.groups is None:
            return self
        return Sampling(self.n_rows, self.n_draws, lacks_weights=True)

    def is_like(self, other: "Sampling") -> bool:
        if (self.n_rows, self.n_draws) != (other.n_rows, other.n_draws) or self.lacks_weights:
            return False
        if self.weights is None or other.weights is None:
            return self.weights is other.weights
        return np.array_equal(self.weights, other.weights)

    def _draw_counts(self, seed: int, among: slice = ALL_ROWS) -> np.ndarray:
        assert self.n_draws is not None
        start, stop, _ = among.indices(self.n_rows)
        if self.groups is None and self.n_draws + stop - start < self.n_rows:
            rows = self.rows(seed)  # fewer than the rows that need no count
            own = rows[(rows >= start) & (rows < stop)] - start
            return np.bincount(own, minlength=stop - start).astype(np.int32)
        counts = self._bootstrap.draw(seed, self.n_draws, as_counts=True)
        if self.groups is None:
            return counts[among]
        return np.append(counts, np.int32(0))[self.groups[among]]

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.n_groups, self.weights)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Sampling, (self.n_rows, self.n_draws, self.weights, self.lacks_weights, self.groups)
