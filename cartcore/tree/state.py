"""A fitted model as plain values and arrays. Pickles and model files both hold it.

The kernels run without bounds checks, so `unpack` checks everything that they trust.
"""

import sys
from collections.abc import Sized
from dataclasses import fields
from typing import Any, get_args

import numpy as np

from cartcore.tree.levels import Level, LevelType
from cartcore.tree.nodes import ARRAYS, NO_CHILD, UNDEFINED, Equations, Tree
from cartcore.tree.schema import Column, Kind, Schema

State = dict[str, Any]
Classes = tuple[np.ndarray, ...]

LARGEST = float(np.finfo(float).max)
_MOST_MICROSECONDS = 2.0**63 * 1e6  # NumPy counts seconds in 64 bits


def pack_labels(schema: Schema, classes: Classes) -> State:
    """What the trees of a forest have in common. Columns that are alike are listed once."""
    columns, order = schema.distinct
    state: State = {"columns": list(map(_pack_column, columns)), "classes": list(classes)}
    if len(columns) < len(order):
        state["column_order"] = order.astype(_order_type(columns))
    return state


def _order_type(columns: Sized) -> type:
    return np.uint8 if len(columns) <= 256 else np.uint32


def _pack_column(column: Column) -> State:
    return {**column._asdict(), "levels": list(column.levels)}


def pack_tree(tree: Tree) -> State:
    arrays = _fields_of(tree)
    del arrays["n_features"], arrays["equations"]
    return {"tree": arrays, "equations": tree.equations and _fields_of(tree.equations)}


def _fields_of(record: Tree | Equations) -> State:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def unpack(state: State) -> tuple[Tree, Schema, Classes]:
    """The tree that was packed with its labels, or a ValueError that names the damaged part."""
    schema, classes = unpack_labels(state)
    return unpack_tree(state, schema, classes), schema, classes


def unpack_labels(state: State) -> tuple[Schema, Classes]:
    schema, classes = _unpack_schema(state), tuple(state["classes"])
    require(all(map(_are_labels, classes)), "classes")
    return schema, classes


def unpack_tree(state: State, schema: Schema, classes: Classes) -> Tree:
    saved = state["tree"]
    n_nodes = len(saved["feature"])
    value_shape = (len(classes), max(map(len, classes))) if classes else (None, 1)
    shapes: dict[str, tuple[int | None, ...]] = {
        "node": (n_nodes,),
        "split": (n_nodes,),
        "value": (n_nodes, *value_shape),
        "levels": (None,),
        "offsets": (n_nodes + 1,),
        "costs": (value_shape[1], value_shape[1]),
    }
    optional = {field.name for field in fields(Tree) if field.default is None}
    arrays = {
        name: take_array(saved, name, layout.dtype, *shapes[layout.shape])
        for name, layout in ARRAYS.items()
        if name not in optional or saved.get(name) is not None
    }
    equations = state["equations"]
    tree = Tree(
        n_features=len(schema.columns),
        equations=None if equations is None else _unpack_equations(equations, n_nodes, schema),
        shrinkage=saved.get("shrinkage", 0.0),
        **arrays,
    )
    require(equations is None or (not classes and tree.n_outputs == 1), "equations")
    splits = _check_preorder(tree)
    _check_splits(tree, splits, schema)
    check_statistics(tree, classes)
    return tree


def not_in_file(name: str) -> AttributeError:
    return AttributeError(
        f"This model came from a file, and a file does not hold {name}, which tells of single "
        "training rows. A pickle keeps it. Or fit the model again."
    )


def require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"the model is damaged: invalid {part}.")


def take_array(saved: State, name: str, dtype: type, *shape: int | None) -> np.ndarray:
    """saved[name] as the kernels read it, if it has this dtype and shape. None is any length."""
    array: Any = saved.get(name)
    require(isinstance(array, np.ndarray) and array.ndim == len(shape), name)
    require(np.can_cast(array.dtype, dtype, "equiv"), name)
    require(all(n in (None, actual) for n, actual in zip(shape, array.shape, strict=True)), name)
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def within(values: np.ndarray, low: float, high: float) -> bool:
    """Whether all values lie in [low, high]. NaN does not."""
    return not values.size or bool(low <= values.min() and values.max() <= high)


def _are_labels(labels: Any) -> bool:
    if not (isinstance(labels, np.ndarray) and labels.ndim == 1 and len(labels)):
        return False
    if labels.dtype.kind != "U":
        return True
    code_points = labels.astype(labels.dtype.newbyteorder("=")).view(np.uint32)
    return within(code_points, 0, sys.maxunicode)


def _unpack_schema(saved: State) -> Schema:
    columns = tuple(Column(**each | {"levels": tuple(each["levels"])}) for each in saved["columns"])
    names = [column.name for column in columns if column.name is not None]
    require(columns and all(isinstance(name, str) for name in names), "columns")
    require(not names or len(set(names)) == len(columns), "column names")
    kinds, level_types = get_args(Kind), get_args(LevelType)
    for column in {Column(None, *column[1:]) for column in columns}:
        require(column.kind in kinds and isinstance(column.zoned, bool), "column kinds")
        require(column.level_type in level_types, "column kinds")
        require(column.has_levels or not (column.levels or column.omitted_levels), "column levels")
        omissions = (None,) if column.levels else (None, "text", "numbers")
        require(column.omitted_levels in omissions, "column levels")
        require(all(isinstance(level, Level) for level in column.levels), "column levels")
        require(len(set(column.levels)) == len(column.levels), "column levels")
    if "column_order" not in saved:
        return Schema(columns)
    order = take_array(saved, "column_order", _order_type(columns), None)
    require(len(order) and order.max() < len(columns) and not names, "column_order")
    return Schema(tuple(np.fromiter(columns, object).take(order).tolist()))


def _unpack_equations(saved: State, n_nodes: int, schema: Schema) -> Equations:
    features = take_array(saved, "features", np.int32, None)
    require(within(features, 0, len(schema.columns) - 1), "features")
    require(not any(schema.columns[at].has_levels for at in features), "features")
    equations = Equations(
        features=features,
        fill=take_array(saved, "fill", np.float64, len(features)),
        coef=take_array(saved, "coef", np.float64, n_nodes, len(features)),
        intercept=take_array(saved, "intercept", np.float64, n_nodes),
        low=take_array(saved, "low", np.float64, n_nodes),
        high=take_array(saved, "high", np.float64, n_nodes),
    )
    require((equations.low <= equations.high).all(), "low and high")
    for name in "fill", "coef", "intercept":
        require(not np.isnan(getattr(equations, name)).any(), name)
    return equations


def _check_preorder(tree: Tree) -> np.ndarray:
    """Check that the nodes form one binary tree in preorder, and return its splits."""
    is_split = tree.children_right != NO_CHILD
    splits = np.flatnonzero(is_split)
    right = tree.children_right[splits]
    require(tree.node_count == 2 * len(splits) + 1, "number of nodes")
    require(np.array_equal(tree.children_left != NO_CHILD, is_split), "children_left")
    require(np.array_equal(tree.children_left[splits], splits + 1), "children_left")
    require(((splits + 1 < right) & (right < tree.node_count)).all(), "children_right")

    # Children come after their parents, and n - 1 links reach n - 1 nodes: so it is a tree.
    is_child = np.zeros(tree.node_count, bool)
    is_child[splits + 1] = is_child[right] = True
    require(is_child[1:].all(), "children_right")
    # In preorder, a whole subtree lies between a split and its right child: as many leaves as
    # splits, counting the split itself.
    balance = np.cumsum(2 * is_split.astype(np.int8) - 1, dtype=np.int32)
    require(np.array_equal(balance[right - 1], balance[splits] - 1), "order of nodes")
    return splits


def _check_splits(tree: Tree, splits: np.ndarray, schema: Schema) -> None:
    require(np.count_nonzero(tree.feature == UNDEFINED) == tree.n_leaves, "feature")
    for name in "missing_go_to_left", "levels_go_left":
        require(within(getattr(tree, name), 0, 1), name)
    offsets, by_level = tree.level_offsets, np.isnan(tree.threshold)
    require(offsets[0] == 0 and offsets[-1] == len(tree.levels), "level_offsets")
    require(within(offsets, 0, len(tree.levels)), "level_offsets")
    n_listed = np.diff(offsets)
    require(not (n_listed * ~by_level).any(), "level_offsets")
    questions = tree.feature.take(splits), tree.threshold.take(splits)
    check_questions(*questions, n_listed[by_level], tree.levels, schema)


def check_questions(
    features: np.ndarray,
    thresholds: np.ndarray,
    n_listed: np.ndarray,
    levels: np.ndarray,
    schema: Schema,
) -> None:
    """Of some splits. Each categorical one lists the next `n_listed` of the levels."""
    require(within(features, 0, len(schema.columns) - 1), "feature")
    if schema.omitted_columns:
        require(not np.isin(features, schema.omitted_columns).any(), "feature")

    by_level, n_levels = np.isnan(thresholds), np.array(schema.n_levels, int)
    is_categorical = n_levels.take(features) > 0 if len(n_levels) else False
    require((by_level == is_categorical).all(), "threshold")
    require(len(n_listed) == np.count_nonzero(by_level), "threshold")
    require(within(n_listed, 0, np.inf) and n_listed.sum(dtype=np.int64) == len(levels), "levels")
    if len(levels):
        lists = np.repeat(np.arange(len(n_listed)), n_listed)
        require(((levels >= 0) & (levels < n_levels[features[by_level]][lists])).all(), "levels")
        require(((np.diff(levels) > 0) | (np.diff(lists) > 0)).all(), "levels")

    # A cut lies between values that its column can hold, or at inf, to set the missing apart.
    if any(column.kind != "number" for column in schema.distinct[0]):
        least, greatest = schema.each(_range_of).T
        is_outside = (thresholds < least.take(features)) | (thresholds >= greatest.take(features))
        require(not (is_outside & (thresholds < np.inf)).any(), "threshold")


def _range_of(column: Column) -> tuple[float, float]:
    if column.kind in ("datetime", "duration"):
        return -_MOST_MICROSECONDS, _MOST_MICROSECONDS
    if column.kind == "ordered":
        return 0, len(column.levels) - 1
    return (0, 1) if column.kind == "boolean" else (-np.inf, np.inf)


def check_statistics(tree: Tree, classes: Classes) -> None:
    require(within(tree.n_node_samples, 1, np.inf), "n_node_samples")
    require(within(tree.weighted_n_node_samples, 0, np.inf), "weighted_n_node_samples")
    require(tree.weighted_n_node_samples[0] > 0, "weighted_n_node_samples")
    require(within(tree.gain_share, 0, LARGEST), "gain_share")
    # A tuned forest's tree may give a class less than 0. With several outputs, padding would win.
    least = 0 if len(classes) > 1 else -LARGEST
    require(tree.n_outputs and within(tree.value, least, LARGEST), "value")
    for name in "observed_value", "unshrunk_value":
        if (values := getattr(tree, name)) is not None:
            require(values.shape == tree.value.shape, name)
            require(within(values, 0 if classes else -LARGEST, LARGEST), name)
    require(isinstance(tree.shrinkage, float) and 0 <= tree.shrinkage <= LARGEST, "shrinkage")
    require(tree.costs is None or (len(classes) == 1 and within(tree.costs, 0, LARGEST)), "costs")
    for output, labels in enumerate(classes):
        require(not tree.value[:, output, len(labels) :].any(), "value")
