"""The `cv` parameter of PrunedTreeCV, as (train, test) pairs of row numbers."""

from __future__ import annotations  # or they would load numpy.random on import

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from cartcore._data.rows import Data
from cartcore.inputs.parameters import draw_seed, is_integer
from cartcore.inputs.targets import read_outputs

Fold: TypeAlias = tuple[np.ndarray, np.ndarray]


def number_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's group as a number from 0."""
    if groups is None:
        return None
    column, *others = read_outputs(groups, "groups", n_rows)
    if others:
        raise ValueError("groups has several columns. Give one label for each row of X.")
    column, _, codes = column.factorize()
    if column.missing is not None:
        raise ValueError("groups has missing values. Give each of those rows a group of its own.")
    return codes


def make_folds(
    cv: Any, given: tuple[Any, ...], data: Data, groups: np.ndarray | None, random_state: Any
) -> Iterator[Fold]:
    """The folds, made one at a time. Rows of weight zero are in none of them.

    `given` is what a splitter takes: X, y and any groups, as the caller gave them.
    """
    present = np.ones(len(data.y), bool) if data.weights is None else data.weights > 0
    if is_integer(cv, 2):
        rng, rows = np.random.default_rng(draw_seed(random_state)), np.flatnonzero(present)
        if groups is None:
            fold = _deal_rows(int(cv), rows, data, rng)
        else:
            fold = _deal_groups(int(cv), rows, data, groups, rng)
        return ((rows[fold != k], rows[fold == k]) for k in range(cv))
    if isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            "cv must be a number of folds that is at least 2, a splitter, or (train, test) pairs "
            f"of row numbers, but got {cv!r}."
        )
    pairs = cv.split(*given) if hasattr(cv, "split") else cv
    return (_checked(pair, present, groups) for pair in pairs)


def _deal_rows(count: int, rows: np.ndarray, data: Data, rng: np.random.Generator) -> np.ndarray:
    """Shuffle the rows and deal them out like cards, class by class. Returns each row's fold."""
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
    return fold


def _deal_groups(
    count: int, rows: np.ndarray, data: Data, groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Deal whole groups, so that the folds are alike in size and share out the rare classes."""
    # Groups go by first row, not by label, so that renaming them changes nothing.
    _, firsts, group_of, sizes = np.unique(
        groups[rows], return_index=True, return_inverse=True, return_counts=True
    )
    if count > len(sizes):
        raise ValueError(
            f"cv={count} needs at least {count} groups, but groups has {len(sizes)}"
            f"{' of positive weight' * (len(rows) < len(data.y))}. Use fewer folds or more groups."
        )
    rarest = np.zeros(len(sizes), np.intp)  # the rank of the rarest class in each group
    if data.n_classes:
        labels = data.y[rows, 0]
        np.maximum.at(rarest, group_of, np.argsort(np.argsort(-np.bincount(labels)))[labels])
    order = rng.permutation(np.argsort(firsts))
    order = order[np.lexsort((-sizes[order], rarest[order]))]
    # The deal goes to and fro, or the first fold would get the largest group of every round.
    rounds, seats = np.divmod(np.arange(len(order)), count)
    fold = np.empty(len(order), np.int32)
    fold[order] = np.where(rounds % 2, count - 1 - seats, seats)
    return fold[group_of]


def _checked(pair: Any, present: np.ndarray, groups: np.ndarray | None) -> Fold:
    try:
        train, test = (_row_numbers(part, present) for part in pair)
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"Each fold of cv must be a (train, test) pair of row numbers below {len(present)}, "
            f"or of boolean masks: {error}."
        ) from None
    if not len(train):
        raise ValueError("A fold of cv has no training row of positive weight. Use other folds.")
    if groups is not None and np.isin(groups[test], groups[train]).any():
        raise ValueError(
            "A fold of cv has rows of one group on both sides, so it would flatter large trees. "
            "With groups, give cv a number of folds or a splitter such as GroupKFold."
        )
    return train, test


def _row_numbers(part: Any, present: np.ndarray) -> np.ndarray:
    index = np.asarray(part)
    if index.ndim != 1:
        raise ValueError(f"got an array of {index.ndim} dimensions")
    rows = np.arange(len(present))[index if len(index) else slice(0)]
    return rows[present[rows]]
