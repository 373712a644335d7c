"""What each column adds to each prediction of a tree or a forest. _shap.pyx derives the method."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from cartcore._core.progress import progress_bar
from cartcore._data.rows import Features, count_rows
from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.unwrapping import unwrap
from cartcore.reading._shap import TreeShap
from cartcore.reading.one_row import is_lone_row, read_row
from cartcore.tree.blocks import MOST_STEPS_PER_BLOCK, over_blocks
from cartcore.tree.nodes import Tree

STEPS_PER_NODE = 16  # a row takes about as long at one node as it takes for so many steps down
LEAST_ROWS, MOST_ROWS = 8, 2048  # of a block; more rows would push their totals out of the cache
LONG_WORK = 1 << 32  # steps that take some seconds, and so get a progress bar


def shap_values(model: Any, X: Any) -> tuple[Any, Any]:
    """Exact path-dependent TreeSHAP, as `(values, base)`, on the model's `n_jobs` threads.

    `values` is (rows, features), with a last axis for the classes or for several numeric outputs.
    `base + values.sum(axis=1)` is `predict`, or `predict_proba`. Where that gives a list, with one
    item per output, `values` and `base` are lists too. A tuned forest's add up to its trees' mean,
    before calibration or a floor. Model trees are refused.

    Work of more than a few seconds shows its progress on standard error, as any does if the model
    is `verbose`.

    Args:
        model: A fitted tree or forest, a `PrunedTreeCV`, a scikit-learn search over one, or a
            pipeline that ends in one. A pipeline's features are those that its last step gets.
        X: Rows as `predict` takes them, or one row as `explain` does, which counts as a table of
            one row.
    """
    fitted = unwrap(model, pipelines=True, forests=True)
    features = (
        read_row(fitted, X).features if is_lone_row(X) else fitted.encode(fitted.transform(X))
    )
    values, base = attribute(fitted, features)
    if not fitted.classes:
        return (values[..., 0], base[:, 0]) if len(base) > 1 else (values[..., 0, 0], base.item())
    outputs = [
        (values[:, :, at, : len(labels)], base[at, : len(labels)])
        for at, labels in enumerate(fitted.classes)
    ]
    return outputs[0] if len(outputs) == 1 else ([v for v, _ in outputs], [b for _, b in outputs])


def attribute(fitted: FittedModel, X: Features) -> tuple[np.ndarray, np.ndarray]:
    """(rows, features, outputs, classes) SHAP values, and their (outputs, classes) base."""
    trees, n_rows, n_jobs = fitted.forest.trees, count_rows(X), fitted.estimator.n_jobs
    first = trees[0]
    if first.equations is not None:
        raise ValueError(
            f"shap_values does not support {fitted.owner}: TreeSHAP needs a constant in "
            "each leaf. Use explain to see a row's equation."
        )
    shape = first.value.shape[1:]
    totals, base = np.zeros((n_rows, first.n_features, np.prod(shape))), np.zeros(np.prod(shape))
    # Two probabilities add up to 1, so one's gain is the other's loss.
    is_pair = shape == (1, 2)
    wanted = slice(1 if is_pair else 0, None)
    is_long = n_rows * len(trees) * first.node_count * STEPS_PER_NODE > LONG_WORK
    is_shown = is_long or bool(fitted.estimator.verbose)
    with progress_bar(n_rows * len(trees), is_shown, "SHAP values") as show:

        def show_rows(n_trees_done: int, n_rows_done: int) -> None:
            show(n_trees_done * n_rows + n_rows_done)

        for at, tree in enumerate(trees):  # in turn, so that the number of threads changes no bit
            values = tree.value.reshape(tree.node_count, -1)[:, wanted]
            # A value that all the nodes share would only cancel, and take precision with it.
            offset = np.clip(0, values.min(axis=0), values.max(axis=0))
            values = np.ascontiguousarray((values - offset) / len(trees))
            mean = _add_tree(tree, values, X, totals[..., wanted], n_jobs, partial(show_rows, at))
            base[wanted] += mean + offset / len(trees)
    if is_pair:
        base[0] = 1 - base[1]
        np.subtract(0.0, totals[..., 1], out=totals[..., 0])
    return totals.reshape(n_rows, -1, *shape), base.reshape(shape)


def _add_tree(
    tree: Tree,
    values: np.ndarray,
    X: Features,
    totals: np.ndarray,
    n_jobs: int | None,
    show_rows: Callable[[int], None],
) -> np.ndarray:
    """Add the SHAP values of (nodes, k) `values` to (rows, features, k) `totals`; give the base."""
    if tree.weighted_n_node_samples[0] == np.inf:
        raise ValueError("The total weight overflows float64. Rescale sample_weight and fit again.")
    kernel, splits = TreeShap(tree, values, _quadrature), np.flatnonzero(tree.feature >= 0)

    def add_rows(start: int, stop: int) -> None:
        kernel.add(tree.turns(X, splits, start, stop), totals[start:stop])
        show_rows(stop)

    steps = STEPS_PER_NODE * tree.node_count
    most_rows = max(min(MOST_STEPS_PER_BLOCK // steps, MOST_ROWS), LEAST_ROWS)
    over_blocks(add_rows, len(totals), steps, n_jobs, most_rows)
    return np.einsum("i,ij->j", kernel.leaf_shares, values)


@cache
def _quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points and weights for the interval from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2
