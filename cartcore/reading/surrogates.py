"""The split of one column that best imitates a given division of the rows."""

import math
from dataclasses import replace

import numpy as np

from cartcore.tree.conditions import Condition


def best_surrogate(
    blank: Condition, values: np.ndarray, pull: np.ndarray
) -> tuple[Condition, float]:
    """The condition for going left that agrees on the most weight, and the pull of those it passes.

    `pull` is a row's weight if it went left, and minus its weight if it went right. The weight
    that agrees is that which went right, plus the pull of the rows that pass.
    `blank` names the column, and passes every value.
    """
    is_gap = np.isnan(values)
    gap_pull = float(pull[is_gap].sum())
    blank = replace(blank, missing=gap_pull > 0)
    distinct, ranks = np.unique(values[~is_gap], return_inverse=True)
    pulls = np.bincount(ranks, pull[~is_gap], len(distinct))
    if blank.column.kind == "category":
        codes = frozenset(distinct[pulls > 0].astype(int).tolist())
        passed, total = replace(blank, codes=codes, negated=False), pulls[pulls > 0].sum()
    else:
        passed, total = _best_range(blank, distinct, pulls)
    return passed, float(total) + max(gap_pull, 0.0)


def _best_range(
    blank: Condition, distinct: np.ndarray, pulls: np.ndarray
) -> tuple[Condition, float]:
    """Of no value, every value, and those below or above a cut: the ones of greatest pull."""
    below, total = pulls.cumsum()[:-1], pulls.sum()
    candidates = [(replace(blank, low=math.inf), 0.0), (blank, total)]
    if len(below):
        first, last = below.argmax(), below.argmin()
        candidates += [
            (replace(blank, high=_between(*distinct[first : first + 2].tolist())), below[first]),
            (
                replace(blank, low=_between(*distinct[last : last + 2].tolist())),
                total - below[last],
            ),
        ]
    return max(candidates, key=lambda candidate: candidate[1])


def _between(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low
