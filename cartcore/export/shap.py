"""What each column adds to each prediction of a tree or a forest."""

from typing import Any

import numpy as np

from cartcore._data.rows import count_rows
from cartcore.export.fitted import fitted_model, members
from cartcore.tree.shap import average_shap


def shap_values(model: Any, X: Any) -> tuple[Any, Any]:
    """Exact path-dependent TreeSHAP, as `(values, base)`, on the model's `n_jobs` threads.

    `values` is (rows, features), with a last axis for the classes or for several numeric outputs.
    `base + values.sum(axis=1)` is `predict`, or `predict_proba`. Where that gives a list, with one
    item per output, `values` and `base` are lists too. Model trees are refused.

    Parameters are as in `export_onnx` and `DecisionTreeClassifier.predict`.
    """
    model = fitted_model(model)
    trees = [fitted.tree for fitted in members(model)]
    if trees[0].equations is not None:
        raise ValueError(
            f"shap_values does not support {type(model).__name__}: TreeSHAP needs a constant in "
            "each leaf. Use explain to see a row's equation."
        )
    if any(tree.weighted_n_node_samples[0] == np.inf for tree in trees):
        raise ValueError("The total weight overflows float64. Rescale sample_weight and fit again.")

    features, counts = model._encode(X), list(map(len, model._classes))
    flat = [tree.value.reshape(tree.node_count, -1) for tree in trees]
    values = np.empty((count_rows(features), model.n_features_in_, flat[0].shape[1]))
    if counts == [2]:  # the two probabilities add up to 1, so one's gain is the other's loss
        second = [shares[:, 1:] for shares in flat]
        base = average_shap(trees, second, features, values[:, :, 1:], model.n_jobs)
        np.subtract(0.0, values[:, :, 1], out=values[:, :, 0])
        return values, np.append(1 - base, base)
    base = average_shap(trees, flat, features, values, model.n_jobs)
    if len(counts) > 1:
        parts = [slice(at * max(counts), at * max(counts) + n) for at, n in enumerate(counts)]
        return [values[:, :, part] for part in parts], [base[part] for part in parts]
    return (values, base) if counts or len(base) > 1 else (values[:, :, 0], float(base[0]))
