"""How much a forest's out-of-bag loss rises when a column is shuffled."""

from typing import Any

import numpy as np

from cartcore._core.pool import stop_if_unwanted
from cartcore._data.rows import Data, Features, count_rows, is_sparse, take_features
from cartcore.estimators.answers import Answers
from cartcore.estimators.fitted_forest import FittedForest
from cartcore.estimators.out_of_bag import in_bag_bits, matched_to_rows
from cartcore.estimators.unwrapping import unwrap
from cartcore.inputs.weights import read_weights, relative
from cartcore.pruning.losses import row_losses
from cartcore.reading._shuffling import Detours
from cartcore.tree.blocks import over_blocks
from cartcore.tree.conditions import feature_name

N_FOLDS = 25  # of rows, or of whole groups. The standard error comes from their spread
# Of more rows, down to one in so many is scored. Scoring all could take longer than the fit.
ENOUGH_ROWS, MOST_THINNING = 10_000, 4
VALUES_PER_BLOCK = 1 << 18
CHECKED_TREES = 4  # against the rows. Even one would tell other rows, but some may be stumps
STEPS_PER_TREE = 50  # what a row costs, as over_blocks counts


def oob_importances(forest: Any, X: Any, y: Any, sample_weight: Any = None) -> dict[str, Any]:
    """How much the out-of-bag loss rises when each column is shuffled, on `n_jobs` threads.

    The result is a dict of `column`, `importance` and `se`, each with an item per column, for
    pandas or Polars to take. The loss is the weighted mean of the criterion's, or for classes the
    Brier score. A column whose importance is within about two `se` of 0 adds nothing to the others.
    From 10,000 rows on, a random half to a quarter of them is scored.

    Args:
        forest: A fitted forest whose trees drew their rows, a search over one, or a pipeline that
            ends in one.
        X: The rows that it was fitted on, in the same order. Other rows are refused.
        y: Their targets.
        sample_weight: Their weights, as `fit` was given them.
    """
    fitted = unwrap(forest, pipelines=True, forests=True)
    if not isinstance(fitted, FittedForest):
        raise TypeError(f"oob_importances needs a forest, not a {fitted.owner}.")
    if all(batch.sampling.n_draws is None for batch in fitted.batches):
        raise ValueError("No row is out of bag without a bootstrap. Fit with bootstrap=True.")
    data, n_jobs = _training_rows(fitted, X, y, sample_weight), fitted.estimator.n_jobs
    matched = matched_to_rows(fitted, data, n_jobs, 1 + len(fitted.forest.trees) // CHECKED_TREES)
    if matched is None:
        raise ValueError(
            "oob_importances needs the rows, targets and weights that the forest was fitted on, in "
            "the same order, and these are not they."
        )

    schema = fitted.shown_schema
    importance, se = np.zeros((2, len(schema.columns)))
    if len(asked := fitted.forest.asked_features):
        importance[asked], se[asked] = _mean_and_error(*Shuffling(matched, data).by_fold())
    names = [feature_name(schema, at) for at in range(len(schema.columns))]
    return {"column": names, "importance": importance, "se": se}


def _training_rows(fitted: FittedForest, X: Any, y: Any, sample_weight: Any) -> Data:
    features, class_weight = fitted.encode(fitted.transform(X)), fitted.estimator.class_weight
    if isinstance(class_weight, str) and class_weight == "balanced_subsample":
        class_weight = None  # it weighed each tree's draw, and not the rows
    n_rows = count_rows(features)
    y, weights = fitted.encode_targets(y, n_rows, read_weights(sample_weight, n_rows), class_weight)
    return Data(features, y, weights)


def _mean_and_error(totals: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (folds, columns) totals with a weight for each fold. Too few folds give NaN."""
    n_folds = np.int64(np.count_nonzero(weights))
    with np.errstate(invalid="ignore", divide="ignore"):
        means = totals.sum(axis=0) / weights.sum()
        spread = np.hypot.reduce(totals - weights[:, None] * means, axis=0)
        return means, spread / weights.sum() * np.sqrt(n_folds / (n_folds - 1))


class Shuffling:
    """Each row is paired with another, from which it takes one column at a time."""

    def __init__(self, fitted: FittedForest, data: Data) -> None:
        self._fitted, self._data, self._n_jobs = fitted, data, fitted.estimator.n_jobs
        self._asked, n_rows = fitted.forest.asked_features, len(data.y)
        self._places = np.zeros(len(fitted.schema.columns), np.int32)
        self._places[self._asked] = np.arange(len(self._asked))
        self._in_bag = in_bag_bits(fitted, n_rows, self._n_jobs)
        weights = relative(data.weights)
        self._weights = np.ones(n_rows) if weights is None else weights

        last, present = fitted.batches[-1], np.flatnonzero(self._weights)
        rng = np.random.default_rng(last.seeds[0])
        self._others = np.arange(n_rows)
        self._others[present] = rng.permutation(present)
        thinning = min(1 + last.sampling.n_groups // ENOUGH_ROWS, MOST_THINNING)
        folds = last.sampling.deal(N_FOLDS * thinning, rng)  # only the first N_FOLDS are scored
        self._folds = np.where(self._weights, folds, -1)

    def by_fold(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted rise in loss for each asked feature, and the weight of the scored rows."""
        forest, n_rows = self._fitted.forest, len(self._folds)
        totals, weights = np.zeros((N_FOLDS, len(self._asked))), np.zeros(N_FOLDS)
        values_per_row = len(self._asked) * int(np.prod(forest.shape)) + len(forest.trees)
        block = 1 + VALUES_PER_BLOCK // values_per_row

        def add_folds(first: int, last: int) -> None:
            for fold in range(first, last):
                rows = np.flatnonzero(self._folds == fold)
                for start in range(0, len(rows), block):
                    stop_if_unwanted()
                    rises, weight = self._rises(rows[start : start + block])
                    totals[fold] += rises
                    weights[fold] += weight

        steps = 1 + STEPS_PER_TREE * len(forest.trees) * n_rows // N_FOLDS
        over_blocks(add_folds, N_FOLDS, steps, self._n_jobs)
        return totals, weights

    def _rises(self, rows: np.ndarray) -> tuple[np.ndarray, float]:
        forest, shares = self._fitted.forest, self._shares(rows)
        pair = [_dense(self._data.X, at, self._asked) for at in (rows, self._others[rows])]
        means = np.zeros((len(rows), int(np.prod(forest.shape))))
        changes = np.zeros((len(rows), len(self._asked), means.shape[1]))
        detours = Detours(self._places, np.ascontiguousarray(np.stack(pair, axis=2), float))
        detours.add_trees([tree.forks for tree in forest.packed], shares, means, changes)

        scored, (at, places) = np.flatnonzero(shares.any(axis=0)), np.nonzero(changes.any(axis=2))
        before = np.zeros(len(rows))
        before[scored] = self._losses(rows[scored], means[scored])
        rises = self._losses(rows[at], means[at] + changes[at, places]) - before[at]
        weights = self._weights[rows]
        return np.bincount(places, rises * weights[at], len(self._asked)), weights[scored].sum()

    def _shares(self, rows: np.ndarray) -> np.ndarray:
        """(trees, rows): each tree's part in a row's out-of-bag mean.

        A batch keeps its part whichever of its trees are left, since a tuned forest's differ.
        """
        is_out = 1 - (self._in_bag[:, rows >> 3] >> (rows & 7).astype(np.uint8) & 1)
        ends = np.cumsum([len(batch.seeds) for batch in self._fitted.batches])
        batches = np.split(is_out, ends[:-1])
        shares = np.vstack([own * (len(own) / own.sum(axis=0).clip(1)) for own in batches])
        return np.divide(shares, shares.sum(axis=0).clip(1), order="C")

    def _losses(self, rows: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Averaged over the outputs, and after a tuned forest's link."""
        fitted, y = self._fitted, self._data.y[rows]
        values = fitted.answer(Answers.shares, means.reshape(len(rows), *fitted.forest.shape))
        if fitted.classes:
            is_own = y[:, :, None] == np.arange(values.shape[2])
            return ((values - is_own) ** 2).sum(axis=2).mean(axis=1)
        return row_losses(y.ravel(), values.ravel(), fitted.criterion).reshape(y.shape).mean(axis=1)


def _dense(X: Features, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
    """These rows and features as a matrix."""
    block: Any = take_features(X, rows)
    if is_sparse(block):
        return block[:, features].toarray()
    columns = block.T if isinstance(block, np.ndarray) else np.array(block, float)
    return columns[features].T
