"""A forest's predictions for its own training rows, each by the trees that did not draw it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cartcore._data.rows import Data, Features, count_rows
from cartcore._grow.batches import count_portable_trees, leaves_by_tree, map_rows, without_sums
from cartcore.estimators.answers import Answers
from cartcore.estimators.fitted_forest import Batch, FittedForest, OutOfBag
from cartcore.estimators.fitted_tuned import FittedTunedForest
from cartcore.estimators.regressor import mean_r_squared
from cartcore.inputs.notices import warn
from cartcore.inputs.weights import balancing_weights, relative
from cartcore.tree.blocks import over_blocks
from cartcore.tree.forest import Forest
from cartcore.tree.packing import PackedTree
from cartcore.tree.sampling import ALL_ROWS
from cartcore.tree.schema import UNSEEN
from cartcore.tree.state import Classes, not_in_file

STEPS_PER_DRAW = 8  # a draw takes about as long as so many steps down a tree
# A score misleads if weights put more than this share of the rows out of its reach,
MOST_OUT_OF_REACH = 0.02
# or if it misses this much more of one class, or of the variance of y, than of the rows at large.
MOST_TILT = 0.05


def score_out_of_bag(
    fitted: FittedForest, data: Data, metric: Callable[[Any, Any], float] | None, n_jobs: int | None
) -> OutOfBag:
    """The score leaves out rows of weight zero, and rows that every tree drew."""
    values = _predict(fitted, data, n_jobs)
    is_scored = ~np.isnan(values[:, 0, 0])
    is_present = np.ones(len(values), bool) if data.weights is None else data.weights > 0
    misleads = not is_scored.all() and _report_missed_rows(fitted, data, ~is_scored, is_present)
    is_scored &= is_present
    if misleads or not is_scored.any():
        return OutOfBag(np.nan, values)
    return OutOfBag(_score(fitted, data.y[is_scored], values[is_scored], metric), values)


def _predict(fitted: FittedForest, data: Data, n_jobs: int | None) -> np.ndarray:
    """A forest that is too large for a cluster's workers goes to them in parts."""
    parts = _in_parts(fitted, count_portable_trees(fitted.forest, data))
    means = (map_rows(data, partial(_average, part), n_jobs) for part in parts)
    if len(parts) == 1:
        return next(means)
    totals, shares = np.zeros((len(data.y), *fitted.forest.shape)), np.zeros((len(data.y), 1, 1))
    for part, own in zip(parts, means, strict=True):
        share = np.zeros(len(data.y))  # of all the trees, so that no total overflows
        for bits in in_bag_bits(part, len(data.y), n_jobs):
            share += np.unpackbits(~bits, count=len(data.y), bitorder="little")
        share = share[:, None, None] / len(fitted.forest.trees)
        totals += np.nan_to_num(own) * share
        shares += share
    with np.errstate(invalid="ignore"):
        return totals / shares


def _in_parts(fitted: FittedForest, size: int) -> list[FittedForest]:
    """Forests of so many trees each, with no more than it takes to predict out of bag."""
    trees, labels = fitted.forest.packed, (fitted.schema, fitted.classes, fitted.kind)
    batches = tuple(batch._replace(seeds=np.array([seed])) for batch, seed in fitted.origins())
    return [
        FittedForest(without_sums(trees[at : at + size]), *labels, batches[at : at + size])
        for at in range(0, len(trees), size)
    ]


def _average(fitted: FittedForest, X: Features, rows: slice, n_jobs: int | None) -> np.ndarray:
    return fitted.forest.average(X, n_jobs, in_bag_bits(fitted, count_rows(X), n_jobs, rows))


def _report_missed_rows(
    fitted: FittedForest, data: Data, is_missed: np.ndarray, is_present: np.ndarray
) -> bool:
    """Warn of the rows that every tree drew, and say whether a score of the others would mislead.

    Rows that are missed by chance are a fair sample. Those that are missed for their weight are
    not, and nothing can stand in for them: no tree has a prediction that has not seen them.
    """
    is_weighted = any(batch.sampling.weights is not None for batch in fitted.batches)
    out_of_reach, misleads = 0.0, False
    if is_weighted:
        chances = np.prod([_chances_to_miss(batch) for batch in fitted.batches], axis=0)
        ordinary = (1 - np.exp(-1)) ** len(fitted.forest.trees)  # the chance without weights
        is_out_of_reach = is_missed & (chances > max(0.5, 3 * ordinary))
        out_of_reach = float(is_out_of_reach[is_present].mean())
        tilt = _tilt(chances[is_present], data.y[is_present], bool(fitted.classes))
        misleads = out_of_reach > MOST_OUT_OF_REACH or tilt > MOST_TILT

    cause, cure = "", "Use more trees."
    if out_of_reach or misleads:
        cause = ", since sample_weight and class_weight make heavy rows likelier to be drawn"
        shares = relative(data.weights)
        n_draws = len(data.y) if shares is None else int(shares.sum())
        balance = 'To balance classes, use class_weight="balanced_subsample". Otherwise set'
        cure = (
            f"{balance if fitted.classes else 'Set'} max_samples={n_draws}, so that a tree draws "
            "the heaviest row once on average, or score by cross-validation."
        )
    outcome = "so is oob_score_, as the other rows would mislead"
    warn(
        f"Some inputs do not have OOB scores: every tree drew {is_missed.sum():,} of the "
        f"rows{cause}. Their predictions are NaN, and "
        f"{outcome if misleads else 'oob_score_ leaves them out'}. {cure}"
    )
    return misleads


def _chances_to_miss(batch: Batch) -> np.ndarray:
    """Per row, the chance that every tree of the batch draws it."""
    sampling = batch.sampling
    if sampling.n_draws is None:
        return np.ones(sampling.n_rows)
    weights = np.ones(sampling.n_rows) if sampling.weights is None else sampling.weights
    shares = weights / weights.max()
    undrawn = (1 - shares / shares.sum()) ** sampling.n_draws
    return (1 - undrawn) ** len(batch.seeds)


def _tilt(chances: np.ndarray, y: np.ndarray, are_classes: bool) -> float:
    """The greatest mean chance of a class, or of y's squared deviations, less that of all rows."""
    means = [chances.mean()]
    for output in y.T:
        if are_classes:
            means.append((np.bincount(output, chances) / np.bincount(output).clip(1)).max())
        elif output.min() < output.max():
            scaled = output / abs(output).max()
            means.append(np.average(chances, weights=(scaled - scaled.mean()) ** 2))
    return float(max(means) - means[0])


def matched_to_rows(
    fitted: FittedForest, data: Data, n_jobs: int | None, step: int = 1
) -> FittedForest | None:
    """A forest of an earlier fit, ready to score these rows; or None if they have changed.

    A seed tells only the positions that a tree drew. Its nodes tell whether the rows that are now
    there are the ones that it grew on, so no record of the rows is needed. Weights that a file left
    out are taken from `data`, and are tested along with the rows. Trees are tested `step` apart.
    """
    is_tuned = isinstance(fitted, FittedTunedForest)
    if is_tuned and fitted.batches[0].sampling.lacks_weights:
        raise not_in_file("the groups, or the rows of weight 0, that the trees were drawn by")
    if fitted.classes and (data.y == UNSEEN).any():
        return None
    weights = None if data.weights is None else data.weights.copy()
    batches = tuple(
        batch._replace(sampling=replace(batch.sampling, weights=weights, lacks_weights=False))
        if batch.sampling.lacks_weights
        else batch
        for batch in fitted.batches
    )
    fitted = replace(fitted, batches=batches)
    routed = leaves_by_tree(Forest(fitted.forest.trees[::step]), data, n_jobs)
    for (tree, leaves), (batch, seed) in zip(routed, list(fitted.origins())[::step], strict=True):
        if batch.sampling.n_rows != len(data.y):
            return None
        counts = batch.sampling.counts(seed)
        if counts is None:  # without a bootstrap, the tree scores no row
            continue
        if not _fill_leaves(tree, leaves, counts > 0, tree.sums.counts):
            return None
        loss = batch.params["criterion"]
        if not (is_tuned or _give_root(tree, leaves, data.y, counts, fitted.classes, loss)):
            return None
    if isinstance(fitted, FittedTunedForest) and not _give_scaled_roots(fitted, data):
        return None
    return fitted


def _fill_leaves(
    tree: PackedTree, leaves: np.ndarray, amounts: np.ndarray, recorded: np.ndarray
) -> bool:
    """Whether the rows' amounts add up to what each leaf has recorded."""
    is_leaf = tree.forks.preorder()[1] < 0
    found = np.bincount(leaves, amounts, len(is_leaf)).compress(is_leaf)
    return bool((abs(found - recorded) <= 1e-9 * found).all())


def _give_root(
    tree: PackedTree,
    leaves: np.ndarray,
    y: np.ndarray,
    counts: np.ndarray,
    classes: Classes,
    loss: str,
) -> bool:
    """Whether rows drawn so often give the root its value, and for classes each leaf its weight."""
    nodes = tree.statistics()
    root = nodes.value[0]

    def give_classes(weights: np.ndarray) -> bool:
        totals = [np.bincount(output, weights, root.shape[1]) for output in y.T]
        same_shares = abs(totals / weights.sum() - root).max() <= 1e-8
        return same_shares and _fill_leaves(tree, leaves, weights, tree.sums.weights)

    if classes:  # each draw may have been balanced
        return give_classes(counts) or give_classes(counts * balancing_weights(y, classes, counts))
    shares, tolerance = counts / counts.sum(), 1e-9 * abs(y).max()
    if loss == "absolute_error":
        return bool(abs((shares @ abs(y - root[:, 0])).mean() - nodes.impurity[0]) <= tolerance)
    return bool(abs(shares @ y - root[:, 0]).max() <= tolerance)


def _give_scaled_roots(fitted: FittedTunedForest, data: Data) -> bool:
    """Whether the targets and weights give the first root of each part that was fitted to y.

    That is centre + factor * (the mean of its draw - centre). Medians are taken on trust.
    """
    if fitted.criterion == "absolute_error":
        return True
    y, weights = data.y[:, 0], relative(data.weights)
    trees, first = fitted.forest.packed, 0

    def mean(counts: Any) -> np.ndarray:
        shares = counts if weights is None else counts * weights
        shares = shares / shares.sum()
        return np.bincount(y, shares, len(fitted.classes[0])) if fitted.classes else shares @ y

    centre, tolerance = mean(np.ones(len(y))), 1e-8 * (1 if fitted.classes else abs(y).max())
    for batch, weight in zip(fitted.batches[:2], fitted.tuning["weight"].values(), strict=False):
        factor = weight * len(trees) / len(batch.seeds)
        expected = centre + factor * (mean(batch.sampling.counts(int(batch.seeds[0]))) - centre)
        if abs(trees[first].statistics().value[0, 0] - expected).max() > tolerance:
            return False
        first += len(batch.seeds)
    return True


def in_bag_bits(
    fitted: FittedForest, n_rows: int, n_jobs: int | None, among: slice = ALL_ROWS
) -> np.ndarray:
    """(trees, bytes): whether each tree drew each row, as `Forest.average` takes it."""
    origins = list(fitted.origins())
    in_bag = np.empty((len(origins), (n_rows + 7) // 8), np.uint8)

    def draw_again(start: int, stop: int) -> None:
        for at, (batch, seed) in enumerate(origins[start:stop], start):
            in_bag[at] = batch.sampling.in_bag(seed, among)

    over_blocks(draw_again, len(origins), STEPS_PER_DRAW * n_rows, n_jobs)
    return in_bag


def _score(
    fitted: FittedForest,
    y: np.ndarray,
    values: np.ndarray,
    metric: Callable[[Any, Any], float] | None,
) -> float:
    """As in scikit-learn, a metric gets the classes as their positions in `classes_`."""
    predicted = fitted.answer(Answers.class_codes, values) if fitted.classes else values[:, :, 0]
    if metric is not None:
        return float(metric(y[:, 0], predicted[:, 0]) if y.shape[1] == 1 else metric(y, predicted))
    if fitted.classes:
        return float((predicted == y).all(axis=1).mean())
    return mean_r_squared(y, predicted, None)
