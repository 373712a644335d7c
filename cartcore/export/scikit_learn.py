"""A fitted model as a real scikit-learn tree. Only this file knows its private layout."""

from typing import Any

import numpy as np

from cartcore.estimators.base import BaseTree
from cartcore.export.fitted import as_matrix, fitted_tree
from cartcore.tree import Tree
from cartcore.tree.conditions import feature_name

_FITTED = "classes_ n_classes_ n_outputs_ n_features_in_ feature_names_in_ max_features_"
_CURE = "Shift, scale or round the values until float32 holds them, and fit again"


def to_sklearn(model: Any, X: Any = None) -> Any:
    """The same tree as a fitted `sklearn.tree` estimator, for SHAP, dtreeviz and the like.

    scikit-learn casts its input to float32, so the thresholds are rounded to suit. With `X`, the
    tree is refused unless every row of it reaches the same leaf in both libraries.
    """
    model = fitted_tree(model)
    _check_representable(model, trust_whole_numbers=X is not None)
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    twin = DecisionTreeClassifier() if model._classes else DecisionTreeRegressor()
    twin.set_params(**{k: v for k, v in model.get_params().items() if k in twin.get_params()})
    for name in _FITTED.split():
        if hasattr(model, name):
            setattr(twin, name, getattr(model, name))
    twin.tree_ = _sklearn_tree(model)
    if X is not None:
        rows = model._encode(X)
        leaves = twin.tree_.apply(as_matrix(rows).astype(np.float32))
        if strays := np.count_nonzero(leaves != model.tree_.apply(rows)):
            raise ValueError(
                f"In scikit-learn's float32, {strays:,} of the rows of X would reach another leaf. "
                f"{_CURE}."
            )
    return twin


def _check_representable(model: BaseTree, trust_whole_numbers: bool) -> None:
    tree, schema = model.tree_, model.schema_
    if tree.equations is not None:
        raise ValueError("scikit-learn has no trees with equations in their leaves.")
    for feature, column in enumerate(schema.columns):
        if column.kind not in ("number", "boolean"):
            raise ValueError(
                f"scikit-learn's trees read numbers only, and {feature_name(schema, feature)!r} "
                f"is of kind {column.kind!r}. Encode it as numbers and fit again."
            )
    if len(blurred := _blurred_splits(tree, trust_whole_numbers)):
        name, threshold = feature_name(schema, tree.feature[blurred[0]]), tree.threshold[blurred[0]]
        can_check = not len(_blurred_splits(tree, trust_whole_numbers=True))
        raise ValueError(
            f"scikit-learn's float32 cannot hold the cut of {name!r} at {threshold}. {_CURE}"
            + (
                ", or pass the training rows as X to show that none is affected."
                if can_check
                else "."
            )
        )


def _sklearn_tree(model: BaseTree) -> Any:
    import sklearn
    from sklearn.tree import _tree

    tree = model.tree_
    fields = {
        "left_child": tree.children_left,
        "right_child": tree.children_right,
        "feature": tree.feature,
        "threshold": _to_float32(tree.threshold),
        "impurity": tree.impurity,
        "n_node_samples": tree.n_node_samples,
        "weighted_n_node_samples": tree.weighted_n_node_samples,
        "missing_go_to_left": tree.missing_go_to_left,
    }
    layout = getattr(_tree, "NODE_DTYPE", np.dtype([]))
    version = tuple(map(int, sklearn.__version__.split(".")[:2]))
    if set(layout.names or ()) != set(fields) or version < (1, 4):  # before, `value` held counts
        raise RuntimeError(
            f"to_sklearn does not know how scikit-learn {sklearn.__version__} lays out a tree. "
            'Install a release that it knows: pip install "scikit-learn>=1.4,<1.10".'
        )
    nodes = np.zeros(tree.node_count, layout)
    for name, values in fields.items():
        nodes[name] = values
    n_classes = [len(labels) for labels in model._classes] or [1] * tree.n_outputs
    twin = _tree.Tree(tree.n_features, np.array(n_classes, np.intp), tree.n_outputs)
    state = {"max_depth": tree.max_depth, "node_count": tree.node_count}
    twin.__setstate__(state | {"nodes": nodes, "values": np.ascontiguousarray(tree.value)})
    return twin


def _to_float32(thresholds: np.ndarray) -> np.ndarray:
    """Rounded as X will be, so that x <= threshold still holds after the cast."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.nextafter(nearest, np.float32(-np.inf))
    # Halfway between two float32s, the upper one may be a training value that must go right.
    return np.where((nearest.astype(float) + below) / 2 == thresholds, below, nearest)


def _blurred_splits(tree: Tree, trust_whole_numbers: bool) -> np.ndarray:
    """The nodes whose cuts are lost in float32, as far as the tree alone can tell."""
    splits = np.flatnonzero((tree.feature >= 0) & (tree.threshold != np.inf))
    splits = splits[np.lexsort((_to_float32(tree.threshold[splits]), tree.feature[splits]))]
    exact, feature = tree.threshold[splits], tree.feature[splits]
    rounded = _to_float32(exact)
    blurred = np.isinf(rounded)

    # A cut that meets one above it leaves a branch empty. A subtree ends at its rightmost leaf.
    last = np.where(tree.feature >= 0, tree.children_right, np.arange(tree.node_count))
    for _ in range(tree.max_depth.bit_length()):
        last = last[last]
    meets = (feature[1:] == feature[:-1]) & (rounded[1:] == rounded[:-1])
    blurred[1:] |= meets & (splits[1:] <= last[splits[:-1]])

    if not trust_whole_numbers:
        # Midpoints of whole numbers too long for float32, such as seconds since 1970.
        with np.errstate(invalid="ignore"):
            is_finer = exact % (np.spacing(rounded) / 4) != 0
            blurred |= (np.abs(exact) > 2**24) & (exact % 0.5 == 0) & is_finer
    return splits[blurred]
