"""What each column adds to each prediction of a tree or a forest. _shap.pyx derives the method."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from cartcore._core.pool import stop_if_unwanted
from cartcore._data.rows import Features, count_rows
from cartcore.estimators.unwrapping import unwrap
from cartcore.reading._shap import TreeShap
from cartcore.tree.blocks import MOST_STEPS_PER_BLOCK, over_blocks
from cartcore.tree.nodes import NO_CHILD, Tree

STEPS_PER_NODE = 16  # a row takes about as long at one node as it takes for so many steps down
LEAST_ROWS, MOST_ROWS = 8, 2048  # of a block; more rows would push their totals out of the cache


def shap_values(model: Any, X: Any) -> tuple[Any, Any]:
    """Exact path-dependent TreeSHAP, as `(values, base)`, on the model's `n_jobs` threads.

    `values` is (rows, features), with a last axis for the classes or for several numeric outputs.
    `base + values.sum(axis=1)` is `predict`, or `predict_proba`. Where that gives a list, with one
    item per output, `values` and `base` are lists too. Model trees are refused.

    Parameters are as in `export_onnx` and `DecisionTreeClassifier.predict`.
    """
    fitted = unwrap(model, forests=True)
    trees, n_jobs = fitted.forest.trees, fitted.estimator.n_jobs
    if trees[0].equations is not None:
        raise ValueError(
            f"shap_values does not support {fitted.owner}: TreeSHAP needs a constant in "
            "each leaf. Use explain to see a row's equation."
        )
    if any(tree.weighted_n_node_samples[0] == np.inf for tree in trees):
        raise ValueError("The total weight overflows float64. Rescale sample_weight and fit again.")

    features, counts = fitted.encode(X), list(map(len, fitted.classes))
    flat = [tree.value.reshape(tree.node_count, -1) for tree in trees]
    values = np.empty((count_rows(features), trees[0].n_features, flat[0].shape[1]))
    if counts == [2]:  # the two probabilities add up to 1, so one's gain is the other's loss
        second = [shares[:, 1:] for shares in flat]
        base = _average_shap(trees, second, features, values[:, :, 1:], n_jobs)
        np.subtract(0.0, values[:, :, 1], out=values[:, :, 0])
        return values, np.append(1 - base, base)
    base = _average_shap(trees, flat, features, values, n_jobs)
    if len(counts) > 1:
        parts = [slice(at * max(counts), at * max(counts) + n) for at, n in enumerate(counts)]
        return [values[:, :, part] for part in parts], [base[part] for part in parts]
    return (values, base) if counts or len(base) > 1 else (values[:, :, 0], float(base[0]))


def _average_shap(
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

    def add_rows(start: int, stop: int) -> None:
        totals[start:stop] = 0
        for tree, splits, kernel in kernels:
            stop_if_unwanted()
            kernel.add(tree.turns(X, splits, start, stop), totals[start:stop])

    # Ctrl-C is heard between trees, so the largest one sets the size of a block.
    steps = [STEPS_PER_NODE * tree.node_count for tree in trees]
    most_rows = max(min(MOST_STEPS_PER_BLOCK // max(steps), MOST_ROWS), LEAST_ROWS)
    over_blocks(add_rows, count_rows(X), sum(steps), n_jobs, most_rows)
    return base


@cache
def _quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points and weights for the interval from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2
