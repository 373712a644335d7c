"""What an export needs of a fitted model, beside its trees."""

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.fitted_tuned import FittedTunedForest
from cartcore.tuning.links import Link


def used_features(fitted: FittedModel) -> set[int]:
    """Those that a split asks about, or that a leaf's equation reads."""
    features, tree = fitted.asked_features, fitted.forest.trees[0]
    if tree.equations is None:
        return features
    is_used = tree.equations.coef[tree.feature < 0].any(axis=0)
    return features.union(tree.equations.features[is_used].tolist())


def link_and_costs(fitted: FittedModel) -> tuple[Link, np.ndarray | None]:
    """What follows the mean of a forest's trees. Only a tuned forest has either."""
    return (fitted.link, fitted.costs) if isinstance(fitted, FittedTunedForest) else (None, None)
