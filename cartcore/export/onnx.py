"""A tree or a forest as an ONNX model.

One TreeEnsemble finds the leaf of each tree, and the answers are then looked up by leaf. So they
are the estimator's own, to the bit, however many classes or outputs there are.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from cartcore.estimators.fitted_tree import FittedTree
from cartcore.export.fitted import fitted_model, members
from cartcore.export.onnx_graph import Graph
from cartcore.export.onnx_inputs import input_names, read_inputs
from cartcore.tree.conditions import walk
from cartcore.tree.nodes import Equations

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6

Answer = tuple[str, np.ndarray]  # a value in the graph, and an array of its type and width


def export_onnx(model: Any) -> Any:
    """An `onnx.ModelProto` that gives `label` and `probabilities`, or `prediction`.

    A model fitted on a numeric array has one float64 input, `X`. One fitted on a table has an input
    per column, with text as text. It needs the `onnx` extra. See docs/deploying.md.

    Args:
        model: A fitted tree or forest, a `PrunedTreeCV`, or a scikit-learn search over one.
    """
    trees = members(fitted_model(model))
    schema, n_class_outputs = trees[0].schema, len(trees[0].classes)
    tags = [""] if n_class_outputs == 1 else [f"_{at}" for at in range(n_class_outputs)]
    outputs = [name + tag for tag in tags for name in ("label", "probabilities")] or ["prediction"]
    inputs = input_names(schema)
    for name in inputs:
        if not name or "\0" in name or name in outputs:
            raise ValueError(
                f"ONNX cannot name an input {name!r}: it is empty, holds a NUL character or is "
                "the name of an output. Rename the column and refit."
            )

    graph = Graph(reserved=inputs + outputs)
    used = {feature for fitted in trees for feature in np.unique(fitted.tree.feature).tolist()}
    features = read_inputs(graph, schema, used)
    found = graph.cast(graph.apply("TreeEnsemble", features, **_ensemble(trees)), np.int64)
    leaves = [graph.apply("Gather", found, at, axis=1) for at in range(len(trees))]
    if n_class_outputs:
        answers = list(_labels_and_probabilities(graph, trees, leaves))
    else:
        answers = [_prediction(graph, trees, leaves, features)]
    for name, (value, like) in zip(outputs, answers, strict=True):
        graph.output(name, value, like)
    return graph.model()


def _leaves_of(fitted: FittedTree) -> np.ndarray:
    return np.flatnonzero(fitted.tree.feature < 0)


def _ensemble(trees: Sequence[FittedTree]) -> dict[str, Any]:
    """The attributes of a TreeEnsemble whose target t is the rank of a row's leaf in tree t."""
    lists: dict[str, list[Any]] = defaultdict(list)
    for target, fitted in enumerate(trees):
        is_leaf = fitted.tree.feature < 0
        first_split, first_leaf = len(lists["nodes_modes"]), len(lists["leaf_weights"])
        # Splits and leaves are numbered apart, each through all the trees.
        ids = (
            np.where(is_leaf, first_leaf + is_leaf.cumsum(), first_split + (~is_leaf).cumsum()) - 1
        )
        lists["tree_roots"].append(first_split)
        lists["leaf_weights"] += range(fitted.tree.n_leaves)
        lists["leaf_targetids"] += [target] * fitted.tree.n_leaves
        for feature, bound, codes, missing, *children in _questions(fitted):
            lists["nodes_featureids"].append(feature)
            lists["nodes_modes"].append(_BRANCH_MEMBER if codes else _BRANCH_LEQ)
            lists["nodes_splits"].append(bound)
            lists["membership_values"] += [*codes, math.nan] if codes else []
            lists["nodes_missing_value_tracks_true"].append(int(missing))
            for side, child in zip(("true", "false"), children, strict=True):
                lists[f"nodes_{side}nodeids"].append(int(ids[child]))
                lists[f"nodes_{side}leafs"].append(int(is_leaf[child]))
    attributes: dict[str, Any] = {name: values for name, values in lists.items() if values}
    attributes["nodes_modes"] = np.array(lists["nodes_modes"], np.uint8)
    for name in attributes.keys() & {"nodes_splits", "leaf_weights", "membership_values"}:
        attributes[name] = np.array(lists[name], float)
    return attributes | {"n_targets": len(trees)}


def _questions(fitted: FittedTree) -> Iterator[tuple[int, float, list[int], bool, int, int]]:
    """Per split: feature, upper bound or codes, whether NaN passes, and the yes and no children."""
    if fitted.tree.node_count == 1:  # a tree must have a split
        yield 0, 0.0, [], False, 0, 0
    for visit in walk(fitted.tree, fitted.schema):
        if not visit.branches:
            continue
        yes, no = visit.branches
        asked = yes.condition
        # ONNX asks "in these codes?", but never of no codes: then it asks "present?".
        if asked.column.kind == "category" and asked.negated == bool(asked.codes):
            yes, no, asked = no, yes, no.condition
        bound = math.inf if asked.high is None else asked.high
        yield asked.feature, bound, sorted(asked.codes), asked.missing, yes.child, no.child


def _labels_and_probabilities(
    graph: Graph, trees: Sequence[FittedTree], leaves: list[str]
) -> Iterator[Answer]:
    for output, classes in enumerate(trees[0].classes):
        labels = _as_tensor(classes)
        tables = [fitted.shares(_leaves_of(fitted))[:, output, : len(labels)] for fitted in trees]
        shares = _mean(
            graph, [graph.apply("Gather", *pair) for pair in zip(tables, leaves, strict=True)]
        )
        if len(trees) == 1:
            winners = trees[0].class_codes(_leaves_of(trees[0]))[:, output]
            codes = graph.apply("Gather", winners.astype(np.int64), leaves[0])
        else:
            codes = graph.apply("ArgMax", shares, axis=1, keepdims=0)
        yield graph.apply("Gather", labels, codes), labels
        yield shares, tables[0]


def _as_tensor(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind in "biuf" and labels.itemsize <= 8:
        return labels
    if labels.dtype.kind in "Mm" or not all(isinstance(label, str) for label in labels):
        raise ValueError(
            f"ONNX cannot hold the label {labels[0]!r}. Refit with labels that are numbers or text."
        )
    return labels.astype(object)


def _prediction(
    graph: Graph, trees: Sequence[FittedTree], leaves: list[str], features: str
) -> Answer:
    predictions = []
    for fitted, leaf in zip(trees, leaves, strict=True):
        nodes, equations = _leaves_of(fitted), fitted.tree.equations
        table = fitted.predictions(nodes)
        if equations is None:
            predictions.append(graph.apply("Gather", table, leaf))
        else:
            predictions.append(
                _equation(graph, equations, graph.apply("Gather", nodes, leaf), features)
            )
    return _mean(graph, predictions), table


def _equation(graph: Graph, equations: Equations, node: str, features: str) -> str:
    """A model tree's prediction, with the terms added in the order that `predict` adds them."""
    total = graph.apply("Gather", equations.intercept, node)
    for feature, coefs, fill in zip(
        equations.features, equations.coef.T, equations.fill, strict=True
    ):
        x = graph.apply("Gather", features, int(feature), axis=1)
        x = graph.apply("Where", graph.apply("IsNaN", x), fill, x)
        coef = graph.apply("Gather", coefs, node)
        x = graph.apply("Where", graph.apply("Equal", coef, 0.0), 0.0, x)  # 0 * inf would be NaN
        total = graph.apply("Add", total, graph.apply("Mul", coef, x))
    total = graph.apply("Max", total, graph.apply("Gather", equations.low, node))
    return graph.apply("Min", total, graph.apply("Gather", equations.high, node))


def _mean(graph: Graph, values: list[str]) -> str:
    total = reduce(lambda left, right: graph.apply("Add", left, right), values)
    return total if len(values) == 1 else graph.apply("Div", total, float(len(values)))
