"""The held-out risk of every subtree on a pruning path, and its standard errors.

A fold's tree is pruned at each candidate's alpha. A node is then a leaf for one range of
candidates, so its rows are scored once for that whole range.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cartcore._data.rows import Data
from cartcore.pruning._loops import GroupMoments, RangeSums, add_row_moments
from cartcore.pruning.cost_complexity import WeakestLinks
from cartcore.pruning.losses import HeldOut, Scale


class _Fold(NamedTuple):
    held_out: HeldOut
    ranges: np.ndarray  # (nodes, 2): the candidates that have each node as a leaf
    leaves: np.ndarray  # the nodes whose range is not empty

    def leaves_of(self, candidate: int) -> np.ndarray:
        """One tree's leaves. In this preorder, they list every held-out row once and in order."""
        return np.flatnonzero((self.ranges[:, 0] <= candidate) & (candidate < self.ranges[:, 1]))


class PathScores:
    """Collects folds. Results are per candidate, scaled by `scale`, and summed over outputs."""

    def __init__(self, data: Data, alphas: np.ndarray, loss: str, scale: Scale) -> None:
        """`alphas` ascend, one for each candidate."""
        self._data, self._alphas, self._loss, self._scale = data, alphas, loss, scale
        self._folds: list[_Fold] = []

    def add_fold(self, links: WeakestLinks, rows: np.ndarray, n_jobs: int | None) -> None:
        """A tree grown without these rows. Only the part that they reach is kept."""
        held_out = HeldOut(links.tree, self._data, rows, self._loss, self._scale, n_jobs)
        if links.tree.node_count == 1 and np.isinf(held_out.totals(held_out.nodes)[0]):
            return  # such as a rate of 0, from rows without events: it would hide the other folds
        # A node is a leaf from its own collapse until its parent's.
        ranges = np.empty((len(held_out.nodes), 2), np.int32)
        ranges[:, 0] = links.first_to_collapse(held_out.nodes, self._alphas)
        ranges[:, 1] = ranges[held_out.models.parents, 0]
        ranges[0, 1] = len(self._alphas)
        self._folds.append(_Fold(held_out, ranges, np.flatnonzero(ranges[:, 0] < ranges[:, 1])))

    def __bool__(self) -> bool:
        return bool(self._folds)

    def risks(self, strengths: np.ndarray) -> np.ndarray:
        """(candidates, strengths): the weighted mean loss under each strength of shrinkage."""
        sums = RangeSums(len(self._alphas), len(strengths))
        for held_out, ranges, leaves in self._folds:
            totals = [held_out.totals(leaves, strength) for strength in strengths]
            sums.add(leaves, ranges, np.column_stack(totals))
        return sums.finish() / sum(fold.held_out.weights.sum() for fold in self._folds)

    def standard_errors(
        self, risks: np.ndarray, strength: float, best: int, groups: np.ndarray | None
    ) -> np.ndarray:
        """(2, candidates): that of each risk, and that of its excess over the best candidate's.

        The independent units are the rows, or the groups. If a unit has the weight W and the
        weighted loss L, the mean m = sum(L) / sum(W) has the variance sum((L - m W)²) / sum(W)².
        """
        sums = RangeSums(len(self._alphas))
        weights = np.concatenate(
            [_add_moments(fold, strength, best, groups, sums) for fold in self._folds]
        )
        products, squares = sums.finish().reshape(-1, 2, 2).T
        with np.errstate(invalid="ignore", over="ignore"):  # a loss may be infinite
            means = np.array([risks, risks - risks[best]])
            spread = squares - 2 * means * products + means**2 * (weights @ weights)
        spread[~np.isfinite(spread)] = 0  # so that no rule accepts an infinite risk
        return np.sqrt(spread.clip(0) * self._repeats()) / weights.sum()

    def held_out_shares(
        self, candidate: int, strength: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Per fold: its rows, and the first output's class shares that its tree gives them."""
        for fold in self._folds:
            held_out, leaves = fold.held_out, fold.leaves_of(candidate)
            shares = held_out.models.shrunk(strength).value[leaves, 0]
            yield held_out.rows, shares.repeat(held_out.counts[leaves], axis=0)

    def _repeats(self) -> float:
        """How often a row is held out, on average. It is still only one observation."""
        times = np.bincount(np.concatenate([fold.held_out.rows for fold in self._folds]))
        return times.sum() / np.count_nonzero(times)


def _add_moments(
    fold: _Fold, strength: float, best: int, groups: np.ndarray | None, sums: RangeSums
) -> np.ndarray:
    """Add the sums over a fold's units, and return the units' weights."""
    held_out, ranges, leaves = fold
    models, spans, weights = held_out.models.shrunk(strength), held_out.spans, held_out.weights
    best_leaves = fold.leaves_of(best)
    best_losses = np.concatenate([losses for _, losses in held_out.losses(best_leaves, models)])
    if groups is None:
        for batch, losses in held_out.losses(leaves, models):
            add_row_moments(leaves[batch], spans, ranges, weights, losses, best_losses, sums)
        return weights

    groups = np.unique(groups[held_out.rows], return_inverse=True)[1]
    moments = GroupMoments(groups, weights, best_losses, sums)
    leaves = leaves[np.argsort(-ranges[leaves, 1])]
    for batch, losses in held_out.losses(leaves, models):
        moments.visit(leaves[batch], spans, ranges, losses)
    moments.finish()
    return np.bincount(groups, weights)
