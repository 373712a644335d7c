"""The columns that an export has to read."""

from cartcore.estimators.fitted import FittedModel


def used_features(fitted: FittedModel) -> set[int]:
    """Those that a split asks about, or that a leaf's equation reads."""
    features, tree = fitted.asked_features, fitted.forest.trees[0]
    if tree.equations is None:
        return features
    is_used = tree.equations.coef[tree.feature < 0].any(axis=0)
    return features.union(tree.equations.features[is_used].tolist())
