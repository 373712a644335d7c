"""Which columns have so many levels that a subset of them could fit any noise."""

import numpy as np

from cartcore._data.rows import Data, count_levels

MAX_UNCHARGED_LEVELS = 12


def judge_levels(data: Data) -> tuple[tuple[bool, ...], tuple[bool, ...]]:
    """Per feature, whether it is charged for chance, and whether it holds names."""
    are_many, are_names = [False] * len(data.n_levels), [False] * len(data.n_levels)
    features = [j for j, n_levels in enumerate(data.n_levels) if n_levels > MAX_UNCHARGED_LEVELS]
    if features:
        count = data.remote.count_levels if data.remote else lambda of: count_levels(data, of)
        for feature, sizes in zip(features, count(features), strict=True):
            are_many[feature] = int(np.count_nonzero(sizes)) > MAX_UNCHARGED_LEVELS
            are_names[feature] = are_many[feature] and _are_names(sizes)
    return tuple(are_many), tuple(are_names)


def _are_names(sizes: np.ndarray) -> bool:
    """Most rows have a level to themselves, and nine in ten share theirs with two others at most.

    The commonest level is set aside, since it may stand for "unknown".
    """
    sizes = np.delete(sizes, sizes.argmax())
    n_rows = sizes.sum()
    return bool(2 * (sizes == 1).sum() > n_rows and 10 * sizes[sizes <= 3].sum() >= 9 * n_rows)
