"""SHAP values of the average of some trees, on threads. _shap.pyx derives the method."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from cartcore._core.pool import ThreadPool, stop_if_unwanted
from cartcore._core.threads import count_threads
from cartcore._data.rows import Features, count_rows
from cartcore.tree._shap import TreeShap
from cartcore.tree.nodes import NO_CHILD, Tree

STEPS_PER_CALL = 1 << 21  # nodes times rows: some tens of milliseconds, so that Ctrl-C is heard
LEAST_ROWS, MOST_ROWS = 8, 2048  # of a call; more rows would push their totals out of the cache


def average_shap(
    trees: Sequence[Tree],
    values: Sequence[np.ndarray],
    X: Features,
    totals: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    """Fill in (rows, features, values) `totals`, and return their base.

    `values` has a (nodes, values) array per tree.
    One thread adds up all the trees for a row, so the number of threads changes no bit.
    """
    kernels, base = [], np.zeros(values[0].shape[1])
    for tree, own in zip(trees, values, strict=True):
        # A value that all the nodes share would only cancel, and take precision with it.
        offset = np.clip(0, own.min(axis=0), own.max(axis=0))
        own = np.ascontiguousarray((own - offset) / len(trees))
        kernel = TreeShap(tree, own, _quadrature)
        kernels.append((tree, np.flatnonzero(tree.children_right != NO_CHILD), kernel))
        base += np.einsum("i,ij->j", kernel.leaf_shares, own) + offset / len(trees)

    n_rows, largest = count_rows(X), max(tree.node_count for tree in trees)
    is_small = n_rows * sum(tree.node_count for tree in trees) < STEPS_PER_CALL // 8
    n_threads = 1 if is_small else count_threads(n_jobs)
    step = max(min(STEPS_PER_CALL // largest, MOST_ROWS, -(-n_rows // n_threads)), LEAST_ROWS)
    starts = range(0, n_rows, step)
    with ThreadPool(min(n_threads, len(starts))) as pool:

        def add_rows(_: int, block: int) -> None:
            start, stop = starts[block], min(starts[block] + step, n_rows)
            totals[start:stop] = 0
            for tree, splits, kernel in kernels:
                stop_if_unwanted()
                kernel.add(tree.turns(X, splits, start, stop), totals[start:stop])

        pool.map(add_rows, len(starts))
    return base


@cache
def _quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points and weights for the interval from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2
