"""A fitted model as scikit-learn's own tree or forest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.fitted_forest import FittedForest
from cartcore.estimators.forests import ExtraTreesClassifier, ExtraTreesRegressor
from cartcore.estimators.unwrapping import unwrap
from cartcore.export.scikit_learn_nodes import twin_nodes
from cartcore.inputs.parameters import signs_by_position
from cartcore.tree.conditions import feature_name

_FITTED = "classes_ n_classes_ n_outputs_ n_features_in_ feature_names_in_ max_features_"


def to_sklearn(model: Any, X: Any = None) -> Any:
    """The same tree or forest as a fitted scikit-learn estimator, for tools that take no other.

    scikit-learn casts its input to float32, so the thresholds are rounded to suit.
    docs/deploying.md lists what is refused. Other parameters are as in `export_sql`.

    Args:
        X: Rows to check. The model is refused unless each reaches the same leaves in both
            libraries.
    """
    fitted = unwrap(model, forests=True)
    _check_representable(fitted)
    twins, meets_gaps = twin_nodes(fitted, X)
    if isinstance(fitted, FittedForest):
        return _forest_estimator(fitted, twins, meets_gaps)
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    kind = DecisionTreeClassifier if fitted.classes else DecisionTreeRegressor
    return _tree_estimator(_like(kind, fitted, meets_gaps), twins[0])


def _like(kind: Any, fitted: FittedModel, meets_gaps: bool) -> Any:
    """An estimator of scikit-learn's, with the model's parameters and fitted attributes."""
    twin, model = kind(), fitted.estimator
    shared = twin.get_params().keys() - {"categorical_features"}  # the twin has no categories
    twin.set_params(**{name: value for name, value in model.get_params().items() if name in shared})
    if isinstance(signs := model.monotonic_cst, Mapping):  # its trees take only one per column
        twin.monotonic_cst = signs_by_position(signs, fitted.schema)
    if meets_gaps:
        _allow_gaps(twin)
    for name in _FITTED.split():
        if hasattr(model, name):
            setattr(twin, name, getattr(model, name))
    return twin


def _allow_gaps(twin: Any) -> None:
    """Reset the parameters under which scikit-learn would refuse to predict a row with NaN."""
    kind, defaults = type(getattr(twin, "estimator", twin)), type(twin)().get_params()
    for name in defaults.keys() & {"monotonic_cst", "splitter", "criterion"}:
        trial = kind(**{name: getattr(twin, name)})
        if not trial._support_missing_values(np.zeros((1, 1))):  # noqa: SLF001
            setattr(twin, name, defaults[name])


def _tree_estimator(estimator: Any, nodes: Any) -> Any:
    estimator.tree_ = nodes
    if "categorical_features" in estimator.get_params():
        estimator.is_categorical_ = None
    return estimator


def _forest_estimator(fitted: FittedForest, twins: list[Any], meets_gaps: bool) -> Any:
    from sklearn import ensemble

    is_extra = isinstance(fitted.estimator, ExtraTreesClassifier | ExtraTreesRegressor)
    name = "ExtraTrees" if is_extra else "RandomForest"
    name += "Classifier" if fitted.classes else "Regressor"
    forest = _like(getattr(ensemble, name), fitted, meets_gaps)
    forest.n_estimators, forest.estimator_, forest.estimators_ = len(twins), forest.estimator, []
    for nodes, (_, seed) in zip(twins, fitted.origins(), strict=True):
        member = _tree_estimator(forest._make_estimator(), nodes)  # noqa: SLF001
        member.random_state = seed
        member.n_features_in_, member.n_outputs_ = forest.n_features_in_, forest.n_outputs_
        if fitted.classes:  # its trees predict positions in the forest's classes_
            codes = [np.arange(len(labels), dtype=float) for labels in fitted.classes]
            member.classes_ = codes if len(codes) > 1 else codes[0]
            member.n_classes_ = forest.n_classes_
    return forest


def _check_representable(fitted: FittedModel) -> None:
    tree, schema = fitted.forest.trees[0], fitted.schema
    if isinstance(fitted, FittedForest) and type(fitted) is not FittedForest:
        raise ValueError(
            f"scikit-learn has nothing like a {fitted.owner}. Use shap_values or export_onnx, or "
            "fit a random forest."
        )
    if tree.equations is not None:
        raise ValueError("scikit-learn has no trees with equations in their leaves.")
    if tree.costs is not None:
        raise ValueError("scikit-learn's trees cannot predict by costs. Fit without costs.")
    for feature in sorted(fitted.asked_features.intersection(schema.encoded_columns)):
        raise ValueError(
            f"scikit-learn's trees read numbers only, and {feature_name(schema, feature)!r} "
            f"is of kind {schema.columns[feature].kind!r}. Encode it as numbers and fit again."
        )
