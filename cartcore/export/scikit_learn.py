"""A fitted model as a real scikit-learn tree. Only this file knows its private layout."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cartcore._data.rows import is_sparse
from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.unwrapping import unwrap
from cartcore.inputs.arrays import as_matrix
from cartcore.inputs.parameters import signs_by_position
from cartcore.tree import Tree
from cartcore.tree.conditions import feature_name, had_gaps

_FITTED = "classes_ n_classes_ n_outputs_ n_features_in_ feature_names_in_ max_features_"
_TOLERATED_RISK = 0.01
_SPLIT_LEAF, _SPLIT_NUMERIC = -1, 0
_CURE = "Shift, scale or round the values until float32 holds them, and fit again"


def to_sklearn(model: Any, X: Any = None) -> Any:
    """The same tree as a fitted `sklearn.tree` estimator, for tools that accept nothing else.

    scikit-learn casts its input to float32, so the thresholds are rounded to suit.
    docs/deploying.md lists what is refused. Other parameters are as in `export_sql`.

    Args:
        X: Rows to check. The tree is refused unless each reaches the same leaf in both libraries.
    """
    fitted = unwrap(model)
    model = fitted.estimator
    _check_representable(fitted, has_rows=X is not None)
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    twin = DecisionTreeClassifier() if fitted.classes else DecisionTreeRegressor()
    shared = twin.get_params().keys() - {"categorical_features"}  # the twin has no categories
    twin.set_params(**{name: value for name, value in model.get_params().items() if name in shared})
    if isinstance(signs := model.monotonic_cst, Mapping):  # its trees take only one per column
        twin.monotonic_cst = signs_by_position(signs, fitted.schema)
    if "categorical_features" in twin.get_params():
        twin.is_categorical_ = None
    for name in _FITTED.split():
        if hasattr(model, name):
            setattr(twin, name, getattr(model, name))
    twin.tree_ = _sklearn_tree(fitted)
    rows = None if X is None else fitted.encode(X)
    narrowed = None if rows is None else _as_float32(rows)
    if _meets_gaps(fitted.tree, narrowed):
        _allow_gaps(twin)
    if rows is not None:
        _check_rows(twin, narrowed, fitted.tree.apply(rows))
    return twin


def _meets_gaps(tree: Tree, rows: Any) -> bool:
    in_rows = isinstance(rows, np.ndarray) and np.isnan(rows).any()
    return bool(in_rows or had_gaps(tree, np.flatnonzero(tree.feature >= 0)).any())


def _allow_gaps(twin: Any) -> None:
    """Reset the parameters under which scikit-learn would refuse to predict a row with NaN."""
    defaults = type(twin)().get_params()
    for name in "monotonic_cst", "splitter", "criterion":
        trial = type(twin)(**{name: getattr(twin, name)})
        if not trial._support_missing_values(np.zeros((1, 1))):  # noqa: SLF001
            setattr(twin, name, defaults[name])


def _check_rows(twin: Any, rows: Any, leaves: np.ndarray) -> None:
    is_refused = ~np.isfinite(rows.data) if is_sparse(rows) else np.isinf(rows)
    if is_refused.any():
        raise ValueError(
            "scikit-learn would refuse X: it holds an infinity, a value beyond float32's range, "
            "or NaN in a sparse matrix. Replace those values."
        )
    if strays := np.count_nonzero(twin.tree_.apply(rows) != leaves):
        raise ValueError(
            f"In scikit-learn's float32, {strays:,} of the rows of X would reach another leaf. "
            f"{_CURE}."
        )


def _as_float32(rows: Any) -> Any:
    if not is_sparse(rows):
        return as_matrix(rows).astype(np.float32)
    rows = rows.astype(np.float32)
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return rows


def _check_representable(fitted: FittedModel, has_rows: bool) -> None:
    tree, schema = fitted.tree, fitted.schema
    if tree.equations is not None:
        raise ValueError("scikit-learn has no trees with equations in their leaves.")
    if tree.costs is not None:
        raise ValueError("scikit-learn's trees cannot predict by costs. Fit without costs.")
    for feature, column in enumerate(schema.columns):
        if column.kind not in ("number", "boolean"):
            raise ValueError(
                f"scikit-learn's trees read numbers only, and {feature_name(schema, feature)!r} "
                f"is of kind {column.kind!r}. Encode it as numbers and fit again."
            )
    for node in _lost_cuts(tree)[:1]:
        raise ValueError(f"{_cannot_hold(fitted, node)}.")
    for node in [] if has_rows else _doubtful_cuts(tree)[:1]:
        raise ValueError(
            f"{_cannot_hold(fitted, node)}, or pass the training rows as X to show that none is "
            "affected."
        )


def _cannot_hold(fitted: FittedModel, node: int) -> str:
    name, cut = feature_name(fitted.schema, fitted.tree.feature[node]), fitted.tree.threshold[node]
    return f"scikit-learn's float32 cannot hold the cut of {name!r} at {cut}. {_CURE}"


def _sklearn_tree(fitted: FittedModel) -> Any:
    import sklearn
    from sklearn.tree import _tree

    tree = fitted.tree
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
    n_classes = [len(labels) for labels in fitted.classes] or [1] * tree.n_outputs
    shape = [tree.n_features, np.array(n_classes, np.intp), tree.n_outputs]
    layout = getattr(_tree, "NODE_DTYPE", np.dtype([]))
    if "split_kind" in (layout.names or ()):  # from 1.10, which can split categories
        fields["split_kind"] = np.where(tree.feature < 0, _SPLIT_LEAF, _SPLIT_NUMERIC)
        fields["left_cat_bitset"] = np.zeros(1)
        shape.append(np.full(tree.n_features, -1, np.intp))
    version = tuple(map(int, sklearn.__version__.split(".")[:2]))
    if set(layout.names or ()) != set(fields) or version < (1, 4):  # before, `value` held counts
        raise RuntimeError(
            f"to_sklearn does not know how scikit-learn {sklearn.__version__} lays out a tree. "
            'Install a release that it knows: pip install "scikit-learn>=1.6,<1.11".'
        )
    nodes = np.zeros(tree.node_count, layout)
    for name, values in fields.items():
        nodes[name] = values
    twin = _tree.Tree(*shape)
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


def _lost_cuts(tree: Tree) -> np.ndarray:
    """The splits whose cuts leave float32's range, or meet one above them and empty a branch."""
    splits = np.flatnonzero((tree.feature >= 0) & (tree.threshold != np.inf))
    splits = splits[np.lexsort((_to_float32(tree.threshold[splits]), tree.feature[splits]))]
    rounded, feature = _to_float32(tree.threshold[splits]), tree.feature[splits]
    lost = np.isinf(rounded)
    meets = (feature[1:] == feature[:-1]) & (rounded[1:] == rounded[:-1])
    lost[1:][meets] |= splits[1:][meets] < tree.subtree_ends(splits[:-1][meets])
    return splits[lost]


def _doubtful_cuts(tree: Tree) -> list[int]:
    """For each column whose values may lie closer than float32 tells apart, one of its splits."""
    doubtful = []
    for feature in np.unique(tree.feature[tree.feature >= 0]):
        splits = np.flatnonzero((tree.feature == feature) & (tree.threshold != np.inf))
        cuts = tree.threshold[splits]
        steps = np.spacing(abs(_to_float32(cuts))).astype(float)
        is_finer = cuts % (steps / 4) != 0  # than the midpoint of any two float32 values
        if is_finer.any() and _is_crowded(cuts, steps, tree.n_node_samples[splits]):
            doubtful.append(splits[is_finer.argmax()])
    return doubtful


def _is_crowded(cuts: np.ndarray, steps: np.ndarray, n_rows: np.ndarray) -> bool:
    """Judge a column by its cuts, as the tree keeps no values. `steps` are float32's at each."""
    unit = _last_digit(2 * cuts)
    if unit > 2 * steps.max() or (unit == 1 and steps.max() <= 1):
        return False
    if unit == 1:  # long whole numbers, such as seconds since 1970
        return True
    if (spread := np.ptp(cuts)) > steps.max():
        # A node's values lie about spread / rows apart, so this many cuts are likely to be lost.
        return bool((steps * n_rows / spread).sum() > _TOLERATED_RISK)
    # A lone cut shows it only by ending in a digit, or beside a value, that float32 would drop.
    return bool((unit > 0 and spread == 0) or (abs(cuts - _to_float32(cuts)) < steps / 1000).all())


def _last_digit(numbers: np.ndarray) -> float:
    """The unit of the last decimal place that these numbers use; 0 if they run past 12 digits."""
    if (numbers % 1 == 0).all():
        return 1.0
    for decimals in range(1, 12 - math.floor(math.log10(abs(numbers).max()))):
        if np.allclose(numbers.round(decimals), numbers, rtol=1e-15, atol=0):
            return 10.0**-decimals
    return 0.0
