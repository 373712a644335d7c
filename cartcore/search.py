"""The split search on its own. It runs the same scan as a tree's root."""

from typing import Any, NamedTuple

import numpy as np

from cartcore._criteria import CLASSIFICATION_CRITERIA, REGRESSION_CRITERIA
from cartcore._grow import builder
from cartcore.estimators.base import FitInputs
from cartcore.estimators.classifier import DecisionTreeClassifier
from cartcore.estimators.regressor import DecisionTreeRegressor
from cartcore.inputs.features import as_one_column
from cartcore.inputs.parameters import REQUIREMENTS, check_parameters, one_of
from cartcore.tree.schema import Level

_REQUIREMENTS = REQUIREMENTS | {"criterion": one_of(*CLASSIFICATION_CRITERIA, *REGRESSION_CRITERIA)}


class Split(NamedTuple):
    """One question about one column, and what it gains.

    Attributes:
        feature: The column's index.
        threshold: `x <= threshold` goes left. It is NaN for a categorical column.
        missing_go_to_left: Whether missing values go left.
        n_left: The number of rows that go left.
        loss: The total loss of both sides, which is each side's weight times its impurity.
        gain: The loss before the split, less `loss`.
        left_levels: For a categorical column, the levels that go left.
    """

    feature: int
    threshold: float
    missing_go_to_left: bool
    n_left: int
    loss: float
    gain: float
    left_levels: tuple[Level, ...] = ()


def best_split(
    X: Any,
    y: Any,
    *,
    criterion: str,
    sample_weight: Any = None,
    min_samples_leaf: int | float = 1,
    search: str = "auto",
    n_jobs: int | None = None,
) -> Split | None:
    """The `Split` that a tree's root would take, or None if y is pure or no cut is legal.

    Other parameters are as in `DecisionTreeClassifier` and `DecisionTreeClassifier.fit`.

    Args:
        criterion: Any criterion of a classifier or a regressor. It decides whether y holds labels
            or numbers.
    """
    options = {"min_samples_leaf": min_samples_leaf, "search": search, "n_jobs": n_jobs}
    data, growth, schema, _ = _pose("best_split", X, y, sample_weight, criterion, **options)
    stump = builder.grow(data, growth, n_jobs)
    if stump.node_count == 1:
        return None
    feature, threshold = int(stump.feature[0]), float(stump.threshold[0])
    root, left, right = (stump.impurity * stump.weighted_n_node_samples).tolist()
    left_levels: tuple[Level, ...] = ()
    if np.isnan(threshold):
        listed, levels = set(stump.levels_of(0).tolist()), schema.columns[feature].levels
        go_left = bool(stump.levels_go_left[0])
        left_levels = tuple(v for code, v in enumerate(levels) if (code in listed) == go_left)
    return Split(
        feature,
        threshold,
        bool(stump.missing_go_to_left[0]),
        int(stump.n_node_samples[1]),
        left + right,
        root * float(stump.gain_share[0]),
        left_levels,
    )


def split_profile(
    x: Any, y: Any, *, criterion: str, sample_weight: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays: every threshold of one column, ascending, and the total loss of cutting there.

    Missing rows join the better side of each cut. They also add a last threshold, inf, which sets
    missing against present. Other parameters are as in `best_split`.

    Args:
        x: One column, of any kind but an unordered category.
    """
    data, growth, schema, _ = _pose("split_profile", as_one_column(x), y, sample_weight, criterion)
    if len(schema.columns) != 1:
        raise ValueError(f"x has {len(schema.columns)} columns. Pass one column at a time.")
    if schema.n_levels:
        raise ValueError("x is categorical, so it has no thresholds. Use best_split.")
    return builder.cut_profile(data, growth)


def _pose(
    caller: str, X: Any, y: Any, sample_weight: Any, criterion: str, **options: Any
) -> FitInputs:
    options["criterion"] = criterion
    check_parameters(options, _REQUIREMENTS, caller)
    kind = DecisionTreeClassifier if criterion in CLASSIFICATION_CRITERIA else DecisionTreeRegressor
    return kind(max_depth=1, **options)._pose(X, y, sample_weight)
