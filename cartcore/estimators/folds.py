"""The `cv` parameter of PrunedTreeCV, as (train, test) pairs of row numbers."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from cartcore._data.rows import Data
from cartcore.inputs.parameters import draw_seed, is_integer

Fold: TypeAlias = tuple[np.ndarray, np.ndarray]


def make_folds(cv: Any, X: Any, y: Any, data: Data, random_state: Any) -> Iterator[Fold]:
    """The folds, made one at a time. Rows of weight zero are in none of them."""
    present = np.ones(len(data.y), bool) if data.weights is None else data.weights > 0
    if is_integer(cv, 2):
        rng = np.random.default_rng(draw_seed(random_state))
        return _deal(int(cv), np.flatnonzero(present), data, rng)
    if isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            "cv must be a number of folds that is at least 2, a splitter, or (train, test) pairs "
            f"of row numbers, but got {cv!r}."
        )
    return (_checked(pair, present) for pair in (cv.split(X, y) if hasattr(cv, "split") else cv))


def _deal(count: int, rows: np.ndarray, data: Data, rng: np.random.Generator) -> Iterator[Fold]:
    """Shuffle the rows and deal them out like cards, class by class."""
    if count > len(rows):
        among = " of positive weight" if len(rows) < len(data.y) else ""
        if data.n_classes:
            n_classes = len(np.unique(data.y[rows], axis=0))
            among += f" in {n_classes} class{'es' * (n_classes > 1)}"
        raise ValueError(
            f"cv={count} needs at least {count} rows, but got n_samples={len(rows)}{among}. "
            "Use fewer folds or more rows."
        )
    order = rng.permutation(len(rows))
    if data.n_classes:
        order = order[np.lexsort(data.y[rows[order]].T[::-1])]
    fold = np.empty(len(rows), np.int32)
    fold[order] = np.arange(len(rows)) % count
    return ((rows[fold != k], rows[fold == k]) for k in range(count))


def _checked(pair: Any, present: np.ndarray) -> Fold:
    try:
        train, test = (_row_numbers(part, present) for part in pair)
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"Each fold of cv must be a (train, test) pair of row numbers below {len(present)}, "
            f"or of boolean masks: {error}."
        ) from None
    if not len(train):
        raise ValueError("A fold of cv has no training row of positive weight. Use other folds.")
    return train, test


def _row_numbers(part: Any, present: np.ndarray) -> np.ndarray:
    index = np.asarray(part)
    if index.ndim != 1:
        raise ValueError(f"got an array of {index.ndim} dimensions")
    rows = np.arange(len(present))[index if len(index) else slice(0)]
    return rows[present[rows]]
