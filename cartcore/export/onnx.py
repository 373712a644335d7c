"""A tree or a forest as an ONNX model.

The graph finds the leaf of each tree, and the answers are then looked up by leaf. So they are
the estimator's own, to the bit, however many classes or outputs there are. Only a tuned forest's
calibration may round otherwise.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from cartcore.estimators.answers import Answers
from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.fitted_forest import FittedForest
from cartcore.estimators.unwrapping import unwrap
from cartcore.export.onnx_graph import Graph
from cartcore.export.onnx_inputs import input_bytes, read_inputs
from cartcore.export.onnx_links import chosen_codes, linked
from cartcore.export.onnx_trees import ensemble_bytes, find_leaves
from cartcore.export.parts import link_and_costs, used_features
from cartcore.export.sizes import smaller_settings
from cartcore.tree.nodes import Equations, Tree

_MOST_BYTES = 2**31 - 1  # of a protobuf message
_LOOK_UP_BYTES = 200  # at most, for the operators that read one table of one tree
_LINK_BYTES = 2000  # at most, for the operators that follow the mean of a tuned forest

Answer = tuple[str, np.ndarray]  # a value in the graph, and an array of its type and width


def export_onnx(model: Any) -> Any:
    """An `onnx.ModelProto` that gives `label` and `probabilities`, or `prediction`.

    A model fitted on a numeric array has one float64 input, `X`. One fitted on a table has an input
    per column, with text as text, and needs only those that it reads. It needs the `onnx` extra.
    See docs/deploying.md.

    Args:
        model: A fitted tree or forest, a `PrunedTreeCV`, or a scikit-learn search over one.
    """
    fitted = unwrap(model, forests=True)
    n_class_outputs = len(fitted.classes)
    tags = [""] if n_class_outputs == 1 else [f"_{at}" for at in range(n_class_outputs)]
    outputs = [name + tag for tag in tags for name in ("label", "probabilities")] or ["prediction"]
    _check_size(fitted, used := used_features(fitted))
    # A model that asks nothing still needs one column, to count the rows.
    columns = sorted(used) or [0]

    schema = fitted.schema.with_levels_only_of(used)
    graph = Graph(reserved=[*(schema.names or ()), *outputs])
    features = read_inputs(graph, schema, columns, outputs)
    trees = list(fitted.forest.trees)
    found = find_leaves(graph, trees, features, columns)
    leaves = [graph.apply("Gather", found, at, axis=1) for at in range(len(trees))]
    if n_class_outputs:
        answers = list(_labels_and_probabilities(graph, fitted, trees, leaves))
    else:
        mean, like = _prediction(graph, trees, leaves, features, columns)
        answers = [(linked(graph, mean, link_and_costs(fitted)[0]), like)]
    for name, (value, like) in zip(outputs, answers, strict=True):
        graph.output(name, value, like)
    return graph.model()


def _leaves_of(tree: Tree) -> np.ndarray:
    return np.flatnonzero(tree.feature < 0)


def _check_size(fitted: FittedModel, used: set[int]) -> None:
    """Refuse what could not be written, before any time or memory goes into it."""
    size, trees = _model_bytes(fitted, used), fitted.forest.trees
    if size > _MOST_BYTES:
        share = 0.9 * _MOST_BYTES / size  # with room to spare, since trees and leaves differ
        n_leaves = np.mean([tree.n_leaves for tree in trees])
        cure = smaller_settings(fitted, max(share * n_leaves, 2), share * len(trees))
        raise ValueError(
            f"In ONNX this model would take {size / 2**30:.1f} GB, and the format holds at most "
            f"2 GB. Refit it with {cure}."
        )


def _model_bytes(fitted: FittedModel, used: set[int]) -> int:
    """A close upper bound on the size of the exported model."""
    trees = fitted.forest.trees
    if (equations := trees[0].equations) is not None:
        n_numbers = len(equations.features) + 3  # the slopes, the intercept and the two bounds
        n_look_ups = 3 * n_numbers
    else:
        n_numbers = sum(map(len, fitted.classes)) or fitted.n_outputs
        n_numbers += len(fitted.classes) if len(trees) == 1 else 0  # a lone tree's winners
        n_look_ups = max(len(fitted.classes), 1)
    n_leaves = sum(tree.n_leaves for tree in trees)
    labels = sum(len(str(label).encode()) + 8 for labels in fitted.classes for label in labels)
    return (
        ensemble_bytes(trees)
        + input_bytes(fitted.schema, used)
        + 8 * n_numbers * n_leaves
        + _LOOK_UP_BYTES * n_look_ups * (len(trees) + 5)  # five more for the outputs and headers
        + labels
        + _link_bytes(fitted)
    )


def _link_bytes(fitted: FittedModel) -> int:
    link, costs = link_and_costs(fitted)
    if link is None:
        return 0
    return _LINK_BYTES + np.hstack(link).nbytes + (0 if costs is None else costs.nbytes)


def _labels_and_probabilities(
    graph: Graph, fitted: FittedModel, trees: list[Tree], leaves: list[str]
) -> Iterator[Answer]:
    link, costs = link_and_costs(fitted)
    for output, classes in enumerate(fitted.classes):
        labels = _as_tensor(classes)
        tables = [tree.value[_leaves_of(tree), output, : len(labels)] for tree in trees]
        found = [graph.apply("Gather", *pair) for pair in zip(tables, leaves, strict=True)]
        shares = linked(graph, _mean(graph, found), link)
        if isinstance(fitted, FittedForest):
            codes = chosen_codes(graph, shares, costs)
        else:
            winners = fitted.answers.class_codes(_leaves_of(fitted.tree))[:, output]
            codes = graph.apply("Gather", winners.astype(np.int64), leaves[0])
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
    graph: Graph, trees: list[Tree], leaves: list[str], features: str, columns: list[int]
) -> Answer:
    predictions = []
    for tree, leaf in zip(trees, leaves, strict=True):
        nodes, equations = _leaves_of(tree), tree.equations
        table = Answers.of(tree, ()).predictions(nodes)
        if equations is None:
            predictions.append(graph.apply("Gather", table, leaf))
        else:
            predictions.append(_equation(graph, equations, nodes, leaf, features, columns))
    return _mean(graph, predictions), table


def _equation(
    graph: Graph,
    equations: Equations,
    leaves: np.ndarray,
    leaf: str,
    features: str,
    columns: list[int],
) -> str:
    """A model tree's prediction, with the terms added in the order that `predict` adds them."""
    total = graph.apply("Gather", equations.intercept[leaves], leaf)
    for feature, coefs, fill in zip(
        equations.features, equations.coef[leaves].T, equations.fill, strict=True
    ):
        if not coefs.any():
            continue
        x = graph.apply("Gather", features, columns.index(feature), axis=1)
        x = graph.apply("Where", graph.apply("IsNaN", x), fill, x)
        coef = graph.apply("Gather", coefs, leaf)
        x = graph.apply("Where", graph.apply("Equal", coef, 0.0), 0.0, x)  # 0 * inf would be NaN
        total = graph.apply("Add", total, graph.apply("Mul", coef, x))
    total = graph.apply("Max", total, graph.apply("Gather", equations.low[leaves], leaf))
    return graph.apply("Min", total, graph.apply("Gather", equations.high[leaves], leaf))


def _mean(graph: Graph, values: list[str]) -> str:
    total = reduce(lambda left, right: graph.apply("Add", left, right), values)
    return total if len(values) == 1 else graph.apply("Div", total, float(len(values)))
