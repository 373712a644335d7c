"""Each tree's nodes in scikit-learn's private layout, checked against what float32 would change."""

from typing import Any

import numpy as np

from cartcore._data.rows import is_sparse
from cartcore.estimators.fitted import FittedModel
from cartcore.export import float32_cuts
from cartcore.inputs.arrays import as_matrix
from cartcore.tree import Tree
from cartcore.tree.conditions import feature_name, had_gaps

_SPLIT_LEAF, _SPLIT_NUMERIC = -1, 0
_CURE = "Cast the values to float32, after shifting or scaling any that it cannot hold, and refit"


def twin_nodes(fitted: FittedModel, X: Any) -> tuple[list[Any], bool]:
    """The `tree_` of each twin, and whether X or the splits' training rows have gaps."""
    if X is None:
        _check_spacing(fitted)
    rows = None if X is None else _Rows(fitted, X)
    twins, meets_gaps = [], rows is not None and rows.have_gaps
    for tree in fitted.forest.trees:
        for node in float32_cuts.lost_cuts(tree)[:1]:
            raise ValueError(f"{_cannot_hold(fitted, tree.feature[node], tree.threshold[node])}.")
        twin = _sklearn_tree(tree, fitted, float32_cuts.likely_thresholds(tree.threshold))
        twins.append(twin if rows is None else rows.suited(twin, tree))
        meets_gaps |= bool(had_gaps(tree, np.flatnonzero(tree.feature >= 0)).any())
    return twins, meets_gaps


class _Rows:
    """The caller's rows, as each of the two libraries reads them."""

    def __init__(self, fitted: FittedModel, X: Any) -> None:
        self._fitted, self._exact = fitted, fitted.encode(X)
        self._narrow = rows = _as_float32(self._exact)
        if is_sparse(rows):
            refused = rows.indices[~np.isfinite(rows.data)]
        else:
            refused = np.flatnonzero(np.isinf(rows).any(axis=0))
        if fitted.asked_features.intersection(refused.tolist()):
            raise ValueError(
                "scikit-learn would refuse X: it holds an infinity, a value beyond float32's "
                "range, or NaN in a sparse matrix. Replace those values."
            )
        self.have_gaps = not is_sparse(rows) and bool(np.isnan(rows).any())

    def suited(self, twin: Any, tree: Tree) -> Any:
        """A twin in which each row reaches its leaf, with a few thresholds moved if need be."""
        leaves = tree.apply(self._exact)
        if (twin.apply(self._narrow) == leaves).all():
            return twin
        thresholds = float32_cuts.to_float32(tree.threshold)
        float32_cuts.lower_for_rows(thresholds, tree, self._narrow, leaves)
        twin = _sklearn_tree(tree, self._fitted, thresholds)
        if strays := np.count_nonzero(twin.apply(self._narrow) != leaves):
            raise ValueError(
                f"In scikit-learn's float32, {strays:,} of the rows of X would reach another leaf. "
                f"{_CURE}."
            )
        return twin


def _as_float32(rows: Any) -> Any:
    with np.errstate(over="ignore"):
        rows = (rows if is_sparse(rows) else as_matrix(rows)).astype(np.float32)
    if is_sparse(rows):
        rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return rows


def _check_spacing(fitted: FittedModel) -> None:
    """Without rows, each column is judged by its cuts in all the trees."""
    parts = []
    for tree in fitted.forest.trees:
        is_cut = (tree.feature >= 0) & (abs(tree.threshold) <= np.finfo(np.float32).max)
        parts.append([own[is_cut] for own in (tree.feature, tree.threshold, tree.n_node_samples)])
    features, cuts, n_rows = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(features, kind="stable")
    asked, starts = np.unique(features[order], return_index=True)
    for feature, own in zip(asked, np.split(order, starts)[1:], strict=True):
        if (cut := float32_cuts.doubtful_cut(cuts[own], n_rows[own] / len(parts))) is not None:
            raise ValueError(
                f"{_cannot_hold(fitted, feature, cut)}, or pass the training rows as X to show "
                "that none is affected."
            )
        # A lone tree has no training row between the two that make a cut. A forest's trees do.
        if len(parts) > 1 and float32_cuts.may_meet_values(cuts[own]):
            raise ValueError(
                f"Values of {feature_name(fitted.schema, feature)!r} may lie on its cuts, where "
                "scikit-learn's float32 could send them the other way. Pass the training rows as "
                "X, to have the thresholds suited to them."
            )


def _cannot_hold(fitted: FittedModel, feature: int, cut: float) -> str:
    name = feature_name(fitted.schema, feature)
    return f"scikit-learn's float32 cannot hold the cut of {name!r} at {cut}. {_CURE}"


def _sklearn_tree(tree: Tree, fitted: FittedModel, thresholds: np.ndarray) -> Any:
    import sklearn
    from sklearn.tree import _tree

    fields = {
        "left_child": tree.children_left,
        "right_child": tree.children_right,
        "feature": tree.feature,
        "threshold": thresholds,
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
