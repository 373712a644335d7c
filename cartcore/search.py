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
    """Rows with `X[:, feature] <= threshold` go left; for a category, those in `left_levels`."""

    feature: int
    threshold: float  # NaN for a categorical feature
    missing_go_to_left: bool
    n_left: int
    loss: float  # the total over both sides: squared error, or weight times impurity
    gain: float  # the loss before the split, less `loss`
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
    """The split of least loss over every column, or None if y is pure or no cut is legal."""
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
    """Every threshold of one column, ascending, and the total loss of cutting there."""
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
