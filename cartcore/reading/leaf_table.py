"""The leaves as a table of segments, which new rows can check."""

from typing import Any

import numpy as np

from cartcore.estimators.answers import Answers
from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.routing import at_labelled_leaves
from cartcore.estimators.unwrapping import unwrap
from cartcore.inputs.weights import relative
from cartcore.reading.equation_text import Equation
from cartcore.reading.outline import Outline
from cartcore.reading.shares import observed_shares, weight_shares
from cartcore.tree.conditions import conjunction, leaf_conditions

Table = dict[str, Any]

# A long list of levels would recur in the rule of every leaf below its split. So the leaves share
# an allowance for each column, and a rule counts the levels that it has no room to name.
LEVELS_IN_ALL, LEAST_LEVELS = 100_000, 10


def leaf_table(model: Any, X: Any = None, y: Any = None, sample_weight: Any = None) -> Table:
    """A dict of columns with an item per leaf, from left to right, for pandas or Polars to take.

    docs/segments.md lists the columns. Other parameters are as in `rules`.

    Args:
        X: Held-out rows. The table then says how many reach each leaf.
        y: Their targets. The table then says what is observed in each leaf.
        sample_weight: Their weights in the observed rates and means. `class_weight` plays no part.
    """
    if (y is not None and X is None) or (sample_weight is not None and y is None):
        raise ValueError("y needs X, and sample_weight needs both. Give the rows too.")
    fitted = unwrap(model, pipelines=True)
    tree, spelling = fitted.tree, Outline(fitted).spelling
    most_levels = max(LEVELS_IN_ALL // tree.n_leaves, LEAST_LEVELS)
    premises = {
        leaf: conjunction(conditions, spelling, most_levels) or "all"
        for leaf, conditions in leaf_conditions(tree, fitted.shown_schema, brief=True)
    }
    leaves = np.array(list(premises))
    rows = tree.n_node_samples[leaves].astype(np.int64)
    table = {"leaf": leaves, "rule": list(premises.values()), "rows": rows}
    table["share"] = rows / rows.sum()
    if (shares := weight_shares(tree, leaves)) is not None:
        table |= {"weight": tree.weighted_n_node_samples[leaves], "weight_share": shares}
    table |= _predictions(fitted, leaves)
    if fitted.classes:
        table |= _by_class("probability", fitted, tree.value[leaves])
        if fitted.adjustments and (observed := observed_shares(fitted)) is not None:
            table |= _by_class("rate", fitted, observed[leaves])
    return table if X is None else table | _held_out(fitted, leaves, X, y, sample_weight)


def _predictions(fitted: FittedModel, leaves: np.ndarray) -> Table:
    tree = fitted.tree
    if fitted.classes:
        pairs = zip(fitted.classes, list(fitted.answers.class_codes(leaves).T), strict=True)
        return _by_output("prediction", [_as_column(labels[codes]) for labels, codes in pairs])
    if tree.equations is None:
        return _by_output("prediction", list(tree.value[leaves, :, 0].T))
    equations = [str(Equation.of_node(tree, fitted.shown_schema, leaf)) for leaf in leaves]
    return {"prediction": equations, "mean": tree.value[leaves, 0, 0]}


def _held_out(fitted: FittedModel, leaves: np.ndarray, X: Any, y: Any, weights: Any) -> Table:
    estimator, X = fitted.estimator, fitted.transform(X)
    if y is None:
        reached = np.asarray(estimator.apply(X))
    else:
        reached, y, weights = at_labelled_leaves(estimator, fitted, Answers.numbers, X, y, weights)
    places = leaves.searchsorted(reached)
    rows = np.bincount(places, minlength=len(leaves))
    table = {"held_out_rows": rows, "held_out_share": rows / len(places)}
    if y is None:
        return table
    targets, _ = fitted.encode_targets(y, len(places))  # without class_weight
    given, weights = weights, np.ones(len(places)) if weights is None else relative(weights)
    totals = np.bincount(places, weights, len(leaves))
    if given is not None:
        table["held_out_weight"] = np.bincount(places, given, len(leaves))
        table["held_out_weight_share"] = totals / totals.sum()
    totals[totals == 0] = np.nan  # nothing is observed in a leaf that no row reaches
    if not fitted.classes:
        parts = weights / totals[places]
        sums = [np.bincount(places, parts * column, len(leaves)) for column in targets.T]
        means = [np.where(np.isnan(totals), np.nan, column) for column in sums]
        return table | _by_output("held_out_mean", means)
    # A class that training never saw has the code -1, and so falls in a spare last column.
    counts = np.zeros((len(leaves), len(fitted.classes), fitted.tree.value.shape[2] + 1))
    for output, codes in enumerate(targets.T):
        np.add.at(counts[:, output], (places, codes), weights)
    return table | _by_class("held_out_rate", fitted, counts / totals[:, None, None])


def _by_output(name: str, columns: list[Any]) -> Table:
    if len(columns) == 1:
        return {name: columns[0]}
    return {f"{name}_{output}": column for output, column in enumerate(columns)}


def _by_class(name: str, fitted: FittedModel, shares: np.ndarray) -> Table:
    return {
        f"{prefix}_{label}": shares[:, output, code]
        for output, (prefix, labels) in enumerate(_by_output(name, list(fitted.classes)).items())
        for code, label in enumerate(labels)
    }


def _as_column(labels: np.ndarray) -> Any:
    """Polars finds no type in an array of objects, and takes times in only a few units."""
    if labels.dtype.kind in "Mm" and np.datetime_data(labels.dtype)[0] != "ns":
        return labels.astype(f"{labels.dtype.kind}8[us]")
    return labels.tolist() if labels.dtype.kind in "OU" else labels
