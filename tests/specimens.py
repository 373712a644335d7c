"""Tables with every kind of column, and trees that fitting would take too long to make."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from cartcore import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ModelTreeRegressor,
    PrunedTreeCV,
    TunedForestClassifier,
    TunedForestRegressor,
)
from cartcore.tree import Tree

AWKWARD = ["it's", 'say "hi"', "$x^$", "_a, b", "back\\slash", "'); DROP TABLE t; --", "", "é\n"]
SIZES = ["XS", "S", "M", "L", "XL"]


def mixed_table(seed, n=300, unseen=False):
    """A tenth of each column is missing. With `unseen`, there are levels that training lacks."""
    rng = np.random.default_rng(seed)

    def draw(levels, *extra):
        return rng.choice([*levels, *extra] if unseen else levels, n)

    def microseconds(span, step):
        return pd.to_timedelta(rng.integers(-span, span, n) * step, "us")

    start = pd.Timestamp("2020-03-29")
    table = pd.DataFrame(
        {
            'a "number"': rng.normal(size=n),
            "single": (rng.integers(0, 30, n) / 10).astype(np.float32),
            "$word$": draw(AWKWARD, "new"),
            "code": pd.Categorical(draw([3, 10, 200], 7)),
            "size": pd.Categorical(draw(SIZES, "XXL"), [*SIZES, "XXL"][: 5 + unseen], ordered=True),
            "flag": pd.array(draw([False, True]), "boolean"),
            "day": start + microseconds(20, 86_400_000_000),
            "instant": start + microseconds(10**6, 1),
            "zoned": (start.tz_localize("UTC") + microseconds(10**11, 1)).tz_convert("Europe/Rome"),
            "wait": microseconds(10**6, 500_000),
        }
    )
    return table.mask(rng.random(table.shape) < 0.1)


def fit_on_noise(kind, X, seed=0, **params):
    """Targets without signal make a tree use every column, in every way."""
    rng = np.random.default_rng(seed)
    numbers, labels = rng.normal(size=(len(X), 2)), rng.choice(AWKWARD[:3], (len(X), 2))
    model, y = {
        "classes": (DecisionTreeClassifier(), labels[:, 0]),
        "one_vs_rest": (DecisionTreeClassifier(categorical_split="one_vs_rest"), numbers[:, 0] > 0),
        "regression": (DecisionTreeRegressor(), numbers[:, 0]),
        "several_classes": (DecisionTreeClassifier(), labels),
        "several_numbers": (DecisionTreeRegressor(), numbers),
        "equations": (ModelTreeRegressor(max_depth=4, min_samples_leaf=15), numbers[:, 0]),
        "pruned": (PrunedTreeCV(DecisionTreeClassifier(), cv=3), X.iloc[:, 0].isna()),
    }[kind]
    return model.set_params(**params).fit(X, y)


KINDS = [
    *("classes", "one_vs_rest", "regression", "several_classes", "several_numbers"),
    *("equations", "pruned"),
]


def tuned_table(seed, n=60):
    """X with gaps, and a number that depends on it."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n), "job": rng.choice(list("abc"), n)})
    return X.mask(rng.random(X.shape) < 0.1), X["x"] + (X["job"] == "a") + rng.normal(0, 0.2, n)


TUNED = ["numbers", "counts", "two_classes", "costs", "one_class"]


@cache
def tuned(kind):
    """A small tuned forest, for each thing that may follow the mean of its trees."""
    X, signal = tuned_table(0)
    grades = np.array(["low", "middle", "high"])[np.digitize(signal, [0, 1])]
    model, y = {
        "numbers": (TunedForestRegressor(), signal),
        "counts": (TunedForestRegressor(criterion="poisson"), signal.clip(0).round() ** 3),
        "two_classes": (TunedForestClassifier(criterion="entropy"), signal > 1),
        "costs": (TunedForestClassifier(costs={("high", "middle"): 30}), grades),
        "one_class": (TunedForestClassifier(), ["only"] * len(X)),
    }[kind]
    return model.set_params(n_estimators=12, random_state=0).fit(X, y)


def credit_table(n=400):
    """Few go bad, and only `income` has gaps."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "Records": rng.choice(["no", "yes"], n, p=[0.8, 0.2]),
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.integers(1, 100, n)),
            "job": rng.choice(list("abcde"), n),
        }
    )
    risk = 0.04 + 0.25 * (X["Records"] == "yes") + 0.1 * (X["income"] < 30)
    return X, np.where(rng.random(n) < risk, "bad", "good")


def recounted(model, X, y):
    """A classifier with the records for readers counted afresh, from its rows in a frame."""
    tree, reaches = model.tree_, model.decision_path(X).toarray().T.astype(bool)
    counts = reaches.astype(int) @ (np.asarray(y)[:, None] == model.classes_)
    gaps = (reaches & X.isna().to_numpy().T[tree.feature.clip(0)]).any(axis=1)
    tree = replace(
        tree,
        observed_value=(counts / counts.sum(axis=1, keepdims=True))[:, None],
        saw_missing=(gaps & (tree.feature >= 0)).astype(np.uint8),
    )
    return model._with_tree(tree)


def unrecorded(model):
    """The model as a file of format 1 holds it."""
    return model._with_tree(replace(model.tree_, observed_value=None, saw_missing=None))


def passes(condition, values):
    """A condition's documented meaning, applied to the user's own values."""
    kind = condition.column.kind
    missing = values.isna()
    if kind in ("category", "ordered", "boolean"):
        if kind == "ordered":
            missing |= ~values.isin(condition.column.levels)
        holds = values.isin(condition.levels) != condition.negated
    else:
        if kind == "datetime":
            values = values - pd.Timestamp(0, tz=values.dt.tz)
        x = values.astype(float) if kind == "number" else values / pd.Timedelta(1, "us")
        holds = x > (-np.inf if condition.low is None else condition.low)
        holds &= x <= (np.inf if condition.high is None else condition.high)
    return np.where(missing, condition.missing, holds).astype(bool)


def chain(depth, n_features=1):
    """Split i cuts feature i % n_features at depth - i - 0.5, and its right child is a leaf."""
    n_nodes, splits = 2 * depth + 1, np.arange(depth)

    def column(at_splits, at_leaves, dtype):
        return np.append(np.broadcast_to(at_splits, depth), [at_leaves] * (depth + 1)).astype(dtype)

    rows = column(depth + 1 - splits, 1, np.int32)
    tree = Tree(
        n_features,
        children_left=column(splits + 1, -1, np.int32),
        children_right=column(n_nodes - 1 - splits, -1, np.int32),
        feature=column(splits % n_features, -2, np.int32),
        threshold=column(depth - splits - 0.5, -2, float),
        missing_go_to_left=column(1, 0, np.uint8),
        impurity=column(1, 0, float),
        n_node_samples=rows,
        weighted_n_node_samples=rows.astype(float),
        value=np.arange(n_nodes, dtype=float).reshape(-1, 1, 1) - depth,
        gain_share=column(1 / max(depth, 1), 0, float),
        levels=np.zeros(0, np.int32),
        level_offsets=np.zeros(n_nodes + 1, np.int64),
        levels_go_left=np.zeros(n_nodes, np.uint8),
    )
    return DecisionTreeRegressor().fit(np.zeros((1, n_features)), [0])._with_tree(tree)
