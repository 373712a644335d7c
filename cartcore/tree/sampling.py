"""Which rows each tree of a forest is grown on. A tree's seed tells, so no sample is kept."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cartcore.tree._bootstrap import Bootstrap


@dataclass(frozen=True, eq=False)
class Sampling:
    n_rows: int
    n_draws: int | None = None  # with replacement; None takes every row once
    weights: np.ndarray | None = None  # a row's chance to be drawn is in proportion to its own
    lacks_weights: bool = False  # there were some, but a file left them out: it cannot draw

    def rows(self, seed: int) -> np.ndarray:
        if self.n_draws is None:
            return np.arange(self.n_rows, dtype=np.int32)
        return self._bootstrap.draw(seed, self.n_draws, as_counts=False)

    def counts(self, seed: int) -> np.ndarray | None:
        """How often each row is among `rows(seed)`; None without a bootstrap."""
        if self.n_draws is None:
            return None
        return self._bootstrap.draw(seed, self.n_draws, as_counts=True)

    def in_bag(self, seed: int) -> np.ndarray:
        """Whether each row is among `rows(seed)`, as the bits that `Forest.average` takes."""
        counts = self.counts(seed)
        is_drawn = np.ones(self.n_rows, bool) if counts is None else counts > 0
        return np.packbits(is_drawn, bitorder="little")

    def without_weights(self) -> "Sampling":
        return self if self.weights is None else replace(self, weights=None, lacks_weights=True)

    def is_like(self, other: "Sampling") -> bool:
        if (self.n_rows, self.n_draws) != (other.n_rows, other.n_draws) or self.lacks_weights:
            return False
        if self.weights is None or other.weights is None:
            return self.weights is other.weights
        return np.array_equal(self.weights, other.weights)

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.n_rows, self.weights)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Sampling, (self.n_rows, self.n_draws, self.weights, self.lacks_weights)
