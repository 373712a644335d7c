"""What else a node could have asked: rpart's competitors and surrogates."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cartcore._core.best_split import TIE_TOLERANCE
from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data, columns_of, count_rows, take_rows
from cartcore.estimators.base import BaseTree
from cartcore.export.unwrapping import unwrap
from cartcore.inputs.features import relearn_levels
from cartcore.inputs.weights import read_weights, relative
from cartcore.tree import Tree
from cartcore.tree.conditions import Condition, branches, feature_name, had_gaps
from cartcore.tree.notation import number_text
from cartcore.tree.schema import UNSEEN, Schema
from cartcore.tree.surrogates import best_surrogate


class Competitor(NamedTuple):
    split: str | None = None
    gain: float = 0.0
    gain_share: float = 0.0
    left_rows: int = 0


class Surrogate(NamedTuple):
    surrogate: str | None = None
    agreement: float = math.nan
    adjusted_agreement: float = math.nan


def alternatives(
    model: Any, X: Any, y: Any, node: int = 0, sample_weight: Any = None
) -> dict[str, Any]:
    """A table of every column's best split of the rows that reach a node, greatest gain first.

    It also says how well each column can imitate the split that the node took. Pass the training
    rows. The result is a dict of columns, which docs/segments.md lists. Model trees are refused.

    Other parameters are as in `rules` and `DecisionTreeClassifier.fit`.

    Args:
        node: The number of the node to look at. The root is 0.
    """
    unwrapped = unwrap(model)
    estimator, subject = unwrapped.estimator, unwrapped.subject
    tree, schema, node = subject.tree, subject.schema, subject.check_node(node)
    if tree.equations is not None:
        raise ValueError(
            f"alternatives does not support {type(estimator).__name__}: "
            "its gains depend on all the columns of its equations."
        )
    X = unwrapped.prepare(X)
    learnt = relearn_levels(X, estimator.schema_, type(estimator).__name__)
    estimator = estimator._snapshot()._adopt(tree, learnt, estimator._classes)
    data, growth, leaves = _rows_at(estimator, node, X, y, sample_weight)
    pull = np.where(leaves < tree.children_right[node], 1.0, -1.0)
    if (weights := relative(data.weights)) is not None:
        pull *= weights

    competitors, surrogates = [], []
    for feature, values in enumerate(columns_of(data.X)):
        blank = Condition(feature, feature_name(schema, feature), learnt.columns[feature], False)
        if n_levels := data.n_levels and data.n_levels[feature : feature + 1]:
            # A tree sends a level that it never saw where it sends what it knows nothing of.
            values = np.where(values == UNSEEN, np.nan, values) if n_levels[0] else values
        alone = data._replace(X=[values], n_levels=n_levels if any(n_levels) else ())
        signs = growth.monotonic[feature : feature + 1]
        stump = estimator._grow(alone, growth._replace(monotonic=signs if any(signs) else ()))
        competitors.append(_competitor(stump, blank))
        is_leaf = tree.feature[node] < 0
        surrogates.append(Surrogate() if is_leaf else _surrogate(blank, values, pull))

    is_taken = np.arange(tree.n_features) == tree.feature[node]
    shares = np.array([competitor.gain_share for competitor in competitors])
    order = np.argsort(-(shares + TIE_TOLERANCE * is_taken), kind="stable")
    table: dict[str, Any] = {
        "column": [feature_name(schema, feature) for feature in order],
        "taken": is_taken[order],
    }
    for records in competitors, surrogates:
        for at, name in enumerate(records[0]._fields):
            cells = [records[feature][at] for feature in order]
            table[name] = cells if name in ("split", "surrogate") else np.array(cells)
    return table


def _rows_at(
    estimator: BaseTree, node: int, X: Any, y: Any, sample_weight: Any
) -> tuple[Data, GrowthParameters, np.ndarray]:
    """The rows that reach the node, the rules for one split of them, and each one's leaf."""
    tree, schema, features = estimator.tree_, estimator.schema_, estimator._encode(X)
    n_rows = count_rows(features)
    y, weights, classes = estimator._learn_targets(y, read_weights(sample_weight, n_rows), n_rows)
    data = Data(features, y, weights, tuple(map(len, classes)), schema.n_levels)
    leaves = tree.apply(features, estimator.n_jobs)
    arrives = (node <= leaves) & (leaves < tree.subtree_ends(np.array([node])))
    counted = np.ones(n_rows) if (shares := relative(weights)) is None else shares
    rows = np.flatnonzero(arrives & (counted > 0))
    if not len(rows):
        raise ValueError(f"No row of X reaches node {node}. Pass the training rows.")
    growth = estimator._growth_parameters(estimator.schema_, data)
    least_weight = growth.min_weight_fraction_leaf * counted.sum()
    growth = growth._replace(
        max_depth=1,
        min_samples_split=2,
        min_weight_fraction_leaf=least_weight / counted[rows].sum(),
        min_impurity_decrease=0.0,
        max_leaf_nodes=None,
        max_features=None,
        random_cuts=False,
    )
    return take_rows(data, rows), growth, leaves[rows]


def _competitor(stump: Tree, blank: Condition) -> Competitor:
    if stump.node_count == 1:
        return Competitor()
    (_, left), _ = branches(stump, Schema((blank.column,)), 0)
    missing = left.missing and bool(had_gaps(stump, np.array([0]))[0])
    loss, share = stump.impurity[0] * stump.weighted_n_node_samples[0], float(stump.gain_share[0])
    words = _words(replace(left, name=blank.name, missing=missing))
    return Competitor(words, float(loss * share), share, int(stump.n_node_samples[1]))


def _surrogate(blank: Condition, values: np.ndarray, pull: np.ndarray) -> Surrogate:
    """Adjusted agreement is the share made good of what the majority's way would get wrong."""
    condition, passed = best_surrogate(blank, values.astype(float), pull)
    left, right = pull[pull > 0].sum(), -pull[pull < 0].sum()
    agreed, majority = right + passed, max(left, right)
    if agreed <= majority * (1 + TIE_TOLERANCE):
        return Surrogate(None, majority / (left + right), 0.0)
    adjusted = (agreed - majority) / min(left, right)
    return Surrogate(_words(condition), min(agreed / (left + right), 1.0), min(adjusted, 1.0))


def _words(condition: Condition) -> str:
    return condition.shorter_side().text(number_text)
