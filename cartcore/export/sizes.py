"""What to tell the owner of a model that is too large for a format."""

from cartcore.estimators.fitted import FittedModel


def smaller_settings(fitted: FittedModel, n_leaves: float, n_trees: float) -> str:
    """The parameters that give trees of at most so many leaves, or else so many trees."""
    # A tree has no more leaves than rows.
    limit = "max_leaf_nodes" if "max_leaf_nodes" in fitted.estimator.get_params() else "max_samples"
    sizes = (limit, n_leaves, 2), ("n_estimators", n_trees, 1)
    settings = [f"{name}={int(size)}" for name, size, least in sizes if size >= least]
    return " or ".join(settings) or f"{limit}=2 and fewer trees"
